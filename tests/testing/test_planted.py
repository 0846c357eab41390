import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import convexmc as cm
from convexmc.testing import planted_problem


@pytest.mark.parametrize("alpha", [None, 0.5])
@pytest.mark.parametrize("form", ["penalized", "ball", "budget", "exact"])
def test_a_solver_finds_the_planted_optimum(form, alpha):
    planted = planted_problem((50, 40), 2, 1200, form=form, alpha=alpha, skew=0.3, condition=3)
    solution = cm.solve(planted.problem, tol=1e-8)
    assert solution.objective == pytest.approx(planted.objective, rel=2e-8)
    assert np.allclose(solution.to_dense(), planted.left @ planted.right.T, atol=1e-3)
    assert cm.certify(planted.problem, planted.reference).gap < 1e-10


@pytest.mark.parametrize("seed", range(4))
def test_the_optimality_conditions_hold_by_dense_algebra(seed):
    planted = planted_problem((60, 80), 3, 3000, condition=100, noise=0.2, seed=seed)
    data, x = planted.problem.data, planted.left @ planted.right.T
    u, s, vt = np.linalg.svd(x)
    residual = np.zeros(data.shape)
    residual[data.rows, data.cols] = data.values - x[data.rows, data.cols]
    rest = residual / planted.problem.lam - u[:, :3] @ vt[:3]
    assert max(np.abs(u[:, :3].T @ rest).max(), np.abs(rest @ vt[:3].T).max()) < 1e-11
    assert np.linalg.norm(rest, 2) <= planted.off_tangent < 1
    assert s[0] / s[2] == pytest.approx(100)
    assert np.linalg.matrix_rank(x) == 3
    assert np.count_nonzero(residual) == len(data) == 3000
    assert np.linalg.norm(residual) == pytest.approx(0.2 * 3000**0.5)


def test_skew_favours_the_first_rows_and_columns():
    data = planted_problem((400, 400), 1, 30_000, skew=0.6).problem.data
    assert data.row_totals[:10].mean() > 4 * data.row_totals[-10:].mean()
    assert data.col_totals[:10].mean() > 4 * data.col_totals[-10:].mean()


def test_a_large_problem_is_planted_and_checked_with_no_dense_array():
    tracemalloc.start()
    planted = planted_problem((6000, 6000), 1)
    report = cm.check(planted.problem, (planted.left, planted.right))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.verdict == "optimal"
    assert "probabilistic" in str(report)
    assert peak < 6000 * 6000 * 8 / 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1)])
def test_a_single_line_can_be_planted(shape):
    planted = planted_problem(shape, 1)
    assert cm.certify(planted.problem, planted.reference).gap < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 100}, "too few .* has only"),
        ({"count": 1300}, "too few .* not below 1"),
        ({"count": 10_001}, "count must be"),
        ({"rank": 101}, "rank must be"),
        ({"form": "lasso"}, "unknown form"),
        ({"condition": 0.5}, "condition must be"),
        ({"noise": 0}, 'form="exact"'),
        ({"count": 2000, "skew": 6}, "skew"),
    ],
)
def test_an_optimum_that_cannot_be_planted_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        planted_problem(**{"shape": (100, 100), "rank": 3, **options})


def test_the_testing_package_does_not_need_pytest():
    code = "import sys; sys.modules['pytest'] = None; import convexmc.testing"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
