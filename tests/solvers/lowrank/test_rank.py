"""The rank steps."""

import numpy as np
import pytest

import convexmc as cm


@pytest.mark.parametrize("solver", ["proximal", "factored"])
def test_parts_that_share_no_row_or_column_share_columns_until_the_end(solver):
    # Each cell of a diagonal shrinks by lam on its own, so the singular vectors would be 200.
    values = np.random.default_rng(0).uniform(2, 5, 200)
    data = cm.Observations(range(200), range(200), values)
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), 1), solver)
    assert solution.objective == pytest.approx((values - 0.5).sum(), rel=1e-6)
    assert max(step.rank for step in solution.history if step.estimate > 1e-6) < 50
    np.testing.assert_allclose(solution.to_dense(), np.diag(values - 1), atol=1e-3)
