import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexmc as cm
from tests.completion.samples import low_rank, noisy_data

DATA = noisy_data(shape=(8, 6))
NORMS = [cm.TraceNorm(), cm.WeightedTraceNorm.empirical(DATA), cm.MaxNorm()]


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Logistic()], ids=str)
@pytest.mark.parametrize("norm", NORMS, ids=str)
def test_lam_max_is_where_zero_stops_being_optimal(norm, loss):
    data = DATA.with_values(np.sign(DATA.values))
    lam, at_zero = cm.lam_max(data, norm, loss), loss.value(0 * data.values, data.values).sum()
    above, below = (cm.solve(cm.Penalized(data, norm, c * lam, loss)) for c in (1.0, 0.95))
    assert above.lower_bound >= at_zero * (1 - 2e-6)
    assert below.objective < at_zero * (1 - 1e-5)


def test_lam_max_adds_up_weighted_repeats():
    data = cm.Observations([0, 0], [0, 0], [1.0, 2.0], weights=[3, 1])
    assert cm.lam_max(data, cm.TraceNorm()) == pytest.approx(5)


def test_the_path_of_a_full_table_soft_thresholds_its_singular_values():
    table = low_rank(shape=(8, 6), share=1)[1]
    u, s, vt = np.linalg.svd(table, full_matrices=False)
    solutions = cm.path(cm.Observations.from_dense(table), cm.TraceNorm(), 4, tol=1e-9)
    lams = [solution.problem.lam for solution in solutions]
    assert_allclose(lams, s[0] * np.geomspace(1, 0.1, 4), rtol=2e-3)
    for lam, solution in zip(lams, solutions, strict=True):
        assert_allclose(solution.to_dense(), u * np.maximum(s - lam, 0) @ vt, atol=1e-3)


@pytest.mark.parametrize("norm", NORMS, ids=str)
def test_a_path_starts_at_zero_and_is_certified_throughout(norm):
    solutions = cm.path(DATA, norm, 3)
    assert solutions[0].rank == 0 < solutions[1].rank
    assert all(solution.gap <= 1e-6 for solution in solutions)


def test_given_lams_are_solved_largest_first():
    assert [s.problem.lam for s in cm.path(DATA, cm.TraceNorm(), [1, 3, 2])] == [3, 2, 1]


def test_the_path_of_all_zeros_is_zero():
    assert [s.rank for s in cm.path(DATA.with_values(0 * DATA.values), NORMS[0], 2)] == [0, 0]


@pytest.mark.parametrize(
    ("lams", "cause"), [(0, "at least 1"), ([], "empty"), ([1, 0], "must be positive")]
)
def test_bad_lams_are_refused(lams, cause):
    with pytest.raises(ValueError, match=cause):
        cm.path(DATA, cm.TraceNorm(), lams)
