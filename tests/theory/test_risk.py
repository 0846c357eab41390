import numpy as np
import pytest

import convexmc as cm
from convexmc.theory import Distribution, Truncated, best_in_class, erm, excess

UNIFORM, ONES = Distribution.uniform((3, 2)), np.ones((3, 2))


def test_the_truncated_loss_counts_no_miss_for_more_than_one():
    loss = Distribution([[1, 3]]).expected_loss([[9, 0.5]], [[0, 0]], Truncated())
    assert loss == pytest.approx(1 / 4 + 3 / 8)


def test_no_solver_takes_the_truncated_loss():
    with pytest.raises(ValueError, match=r"got Truncated\(\)"):
        erm(UNIFORM.population(ONES), cm.TraceNorm(), 1, Truncated())


@pytest.mark.parametrize("norm", [cm.TraceNorm(), UNIFORM.norm(), cm.MaxNorm()], ids=str)
def test_the_excess_leaves_out_what_the_class_cannot_reach(norm):
    # The best that W_4 can do for a target of fives is a matrix of twos.
    found = excess(UNIFORM, ONES / 2, 5 * ONES, norm, 4, cm.Absolute())
    assert found == pytest.approx((1.5, 1.5), abs=1e-3)
    assert found.lower <= 1.5 <= found.upper


def test_a_target_in_the_class_leaves_the_whole_loss_as_excess():
    assert excess(UNIFORM, 9 * ONES, ONES, cm.TraceNorm(), 2, Truncated()) == pytest.approx((1, 1))


@pytest.mark.parametrize("target", [(0.9, 0.8), (1.5, 1.2), (9.0, 1.0), (3.0, 3.0)])
def test_the_bounds_on_the_truncated_loss_hold_its_least_value_found_by_search(target):
    p, y, r = Distribution([[2, 1]]), np.array([target]), 0.5
    angles = np.linspace(0, np.pi / 2, 20_001)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])  # the edge of W_r: tc = |x|²/2
    least = (np.minimum(1, np.abs(circle - y)) @ p.chances[0]).min()
    lower, upper = best_in_class(p, y, cm.TraceNorm(), r, Truncated())
    assert 0 < lower <= least <= upper + 1e-4
