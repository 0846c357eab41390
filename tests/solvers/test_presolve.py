"""A lam, radius or budget far out of scale with the data survives the rescaling."""

import numpy as np
import pytest

import convexmc as cm
from tests.problems import NORMS, norm_named

TABLE = np.array([[1, 2], [2, np.nan]])


@pytest.mark.parametrize("solver", ["auto", "sdp"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("scale", [1e-100, 1])
@pytest.mark.parametrize(
    ("form", "parameter", "optimum"),
    [(cm.Penalized, 1e300, 4.5), (cm.NormBall, 1e-300, 4.5), (cm.MinNorm, 1e300, 0)],
)
def test_extreme_regularisation_gives_zero_in_silence(
    form, parameter, optimum, scale, norm, solver, capsys
):
    data = cm.Observations.from_dense(scale * TABLE)
    solution = cm.solve(form(data, norm_named(norm, data), parameter), solver)
    assert solution.objective / scale**2 == pytest.approx(optimum)
    assert np.abs(solution.to_dense()).max() < 1e-299  # a ball of radius 1e-300 holds no more
    assert capsys.readouterr().out == ""


def test_a_lam_that_rounding_hides_is_uncertified_and_not_called_zero():
    problem = cm.Penalized(cm.Observations.from_dense(1e100 * TABLE), cm.TraceNorm(), 1e-300)
    with pytest.raises(cm.NotCertifiedError):
        cm.solve(problem, max_iter=3)


@pytest.mark.parametrize(
    ("delta", "scale", "lam", "optimum"),
    [(1e300, 1e-100, 1e-100, 2.5e-200), (1e-250, 1e100, 5e-251, 1.5e-150)],
)
def test_a_huber_delta_far_from_the_values_leaves_one_piece(delta, scale, lam, optimum):
    data = cm.Observations.from_dense([[3 * scale]])
    solution = cm.solve(cm.Penalized(data, cm.TraceNorm(), lam, cm.Huber(delta)))
    assert solution.objective / optimum == pytest.approx(1)
