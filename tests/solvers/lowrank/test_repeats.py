"""The multipliers of a cell that was observed more than once, against closed forms."""

import numpy as np
from numpy.testing import assert_allclose

import convexmc as cm
from convexmc.solvers.lowrank.repeats import Repeats

DATA = cm.Observations([0, 0, 0, 1], [0, 0, 0, 1], [1.0, 2.0, 6.0, 4.0])
Z = np.array([0.5, -0.2, 0.3, 0.7])


def repeats(loss):
    return Repeats(cm.Penalized(DATA, cm.TraceNorm(), 1, loss).program)


def test_totals_put_each_cell_in_one_entry():
    assert_allclose(repeats(cm.Squared()).totals(Z), [0.6, 0, 0, 0.7])


def test_the_squared_loss_shares_a_total_as_the_residuals_at_one_value():
    # The residuals x − 1, x − 2 and x − 6 add up to 0.6 at x = 3.2.
    assert_allclose(repeats(cm.Squared()).shared(Z), [2.2, 1.2, -2.8, 0.7])


def test_the_absolute_loss_leaves_the_total_to_the_median():
    assert_allclose(repeats(cm.Absolute()).shared(Z), [1, 0.6, -1, 0.7])
