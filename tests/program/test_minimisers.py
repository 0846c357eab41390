"""The best entries for each cell, against closed forms and brute force."""

import numpy as np
import pytest

import convexmc as cm
from convexmc.program.losses.margin import MarginLoss
from tests.problems import skewed_data


def program_of(data, loss):
    return cm.Penalized(data, cm.TraceNorm(), 1, loss).program


@pytest.mark.parametrize(
    ("loss", "values", "weights", "interval"),
    [
        (cm.Squared(), [1, 4], [2, 1], (2, 2)),
        (cm.Squared(), [1, 4], [1, 0], (1, 1)),
        (cm.Absolute(), [1, 2, 9], [1, 1, 1], (2, 2)),
        (cm.Absolute(), [1, 3], [1, 1], (1, 3)),
        (cm.Huber(1), [0, 5], [1, 1], (1, 4)),
        (cm.Hinge(), [1, 1], [1, 1], (1, np.inf)),
        (cm.Hinge(), [1, -1], [1, 1], (-1, 1)),
        (cm.Poisson(), [0, 9], [2, 1], (np.log(3), np.log(3))),
        (cm.Logistic(), [1, -1], [3, 1], (np.log(3), np.log(3))),
    ],
)
def test_a_repeated_cell_gets_the_whole_interval_of_least_loss(loss, values, weights, interval):
    cell = [0] * len(values)
    best = program_of(cm.Observations(cell, cell, values, weights=weights), loss).minimisers.ranges
    assert (best.low[-1], best.high[-1]) == pytest.approx(interval, rel=1e-14)


@pytest.mark.parametrize("name", cm.LOSSES)
def test_no_entry_fits_a_cell_better(name):
    loss = cm.LOSSES[name]()
    data = skewed_data(0, (3, 3), 25, labels=isinstance(loss, MarginLoss), noise=2)
    if isinstance(loss, cm.Poisson):
        data = data.with_values(data.values.round().clip(0))
    program = program_of(data, loss)
    best, distinct = program.minimisers.ranges, program.groups.first
    assert len(distinct) == len(set(zip(data.rows, data.cols, strict=True)))
    for t in distinct:
        same = (data.rows == data.rows[t]) & (data.cols == data.cols[t])
        entries = np.append(np.linspace(-9, 9, 1801), best.nearest(np.zeros(25))[t])
        costs = loss.value(entries[:, None], data.values[same]) @ data.weights[same]
        assert costs[-1] <= costs.min() + 1e-12
