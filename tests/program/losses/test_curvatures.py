"""What the proof of entries takes on trust from each of the package's losses."""

import numpy as np
import pytest

import convexmc as cm

random = np.random.default_rng(0)
LOW = random.uniform(-4, 4, 500)
HIGH, Y = LOW + random.uniform(0.01, 2, 500), random.choice([-1.0, 1.0], 500)


@pytest.mark.parametrize("loss", [kind() for kind in cm.LOSSES.values()], ids=list(cm.LOSSES))
def test_the_slope_changes_as_the_loss_says(loss):
    y = Y if loss.takes_labels else Y + 1
    points = np.linspace(LOW, HIGH, 50)
    slopes = np.array([loss.derivative(x, y) for x in points])
    if loss.piecewise_linear:
        start, end = loss.zeros(y)
        low, high = loss.slopes(y)
        assert (
            slopes == np.where(points < np.where(np.isfinite(start), start, end), low, high)
        ).all()
        return
    secants = np.diff(slopes, axis=0) / np.diff(points, axis=0)
    least, most = loss.curvatures(LOW, HIGH, y)
    assert ((least - 1e-9 <= secants) & (secants <= most + 1e-9)).all()
    assert np.median(secants.min(axis=0) - least) < 0.02
