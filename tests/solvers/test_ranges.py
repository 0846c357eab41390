"""The search for a tilt is not begun where no tilt can prove anything."""

import numpy as np
import pytest

import convexmc as cm


def test_a_tilt_that_leaves_covariates_nearly_collinear_is_not_solved(monkeypatch):
    """The two covariates differ by the mean's column, so the prediction can be anything."""
    monkeypatch.setattr("convexmc.solvers.ranges.drive", lambda *_, **__: pytest.fail("solved"))
    data = cm.Observations.from_dense([[1, None, 2], [None, 1, 3]])
    large = 1e12 * np.array([1, 2, 4, 3])
    effects = cm.Effects(rows=False, cols=False, covariates=np.column_stack([large, large + 1]))
    problem = cm.Penalized(data, cm.TraceNorm(), 0.3, effects=effects)
    assert cm.entry_range(problem, 0, 1) == (-np.inf, np.inf)
