import numpy as np
import pytest

import convexmc as cm
from convexmc.theory import rank_constrained


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_with_every_cell_seen_the_best_fit_is_the_truncated_svd(scale):
    y = scale * np.random.default_rng(0).normal(size=(7, 5))
    u, s, vt = np.linalg.svd(y)
    fit = rank_constrained(cm.Observations.from_dense(y), 2)
    assert fit.to_dense() == pytest.approx(u[:, :2] * s[:2] @ vt[:2], abs=1e-4 * scale)
    assert fit.losses[0] == pytest.approx(s[2:] @ s[2:] / 2)


def test_rank_one_fills_a_hole_where_the_trace_norm_would_not_and_says_it_is_unproven():
    fit = rank_constrained(cm.Observations([0, 0, 1], [0, 1, 0], [1, 2, 2], (3, 2)), 1)
    assert fit.to_dense() == pytest.approx(np.array([[1, 2], [2, 4], [0, 0]]), abs=1e-4)
    assert repr(fit).startswith("Unproven(")


def test_the_absolute_loss_ignores_an_outlier():
    y = np.ones((8, 8))
    y[0, 0] = 5
    fit = rank_constrained(cm.Observations.from_dense(y), 1, cm.Absolute())
    assert fit.to_dense() == pytest.approx(np.ones((8, 8)), abs=0.05)


@pytest.mark.parametrize("options", [{"rank": 0}, {"rank": 1, "starts": 0}])
def test_a_count_below_one_is_refused_by_name(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        rank_constrained(cm.Observations.from_dense([[1.0]]), **options)
