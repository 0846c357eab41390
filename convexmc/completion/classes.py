"""The softmax that turns a category's indicators into a choice of class.

Least squares predicts each indicator by a plane. That of a middle class is flat, so it is seldom
the largest, and the class is lost. A softmax regression on the held-out predictions of the
indicators gives each one the slope and the intercept with which its class gets its due.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from convexmc.completion.coding import Coding
from convexmc.completion.curves import Curve
from convexmc.completion.holdout import Holdout
from convexmc.completion.model import Setup
from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.effects import Effects
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations
from convexmc.problem.solving import solve
from convexmc.program.losses.softmax import Softmax

_SMOOTHING = 0.02  # the chance that is spread over all classes, which keeps every slope finite
_TOL = 1e-3


def with_softmax(holdout: Holdout, curve: Curve, coding: Coding) -> tuple[Coding, Vector]:
    """The coding with a softmax's `links`, if those clearly win, and the held-out predictions."""
    classes = np.diff(coding.starts)
    cells = np.flatnonzero(classes[holdout.cols] > 1)
    if not cells.size or np.isnan(curve.error):
        return coding, curve.predictions

    def indicators(k: int, rows: Indices, cols: Indices) -> Vector:
        setup = Setup(curve.model, holdout, k)
        problem, start = setup.at(curve.lam, curve.start)
        readout = replace(setup.readout, gain=curve.gain)
        entries = readout.entries(solve(problem, tol=_TOL, start=start, strict=False))
        wanted = classes[cols] > 1
        t, coded = coding.expanded(cols[wanted])
        return readout.scores(entries, rows[wanted][t], coded)

    x, cols = holdout.gather(indicators), holdout.cols[cells]
    t, coded = coding.expanded(cols)
    is_class = holdout.values[cells][t] == coding.levels[coded]
    chances = (1 - _SMOOTHING) * is_class + _SMOOTHING / classes[cols[t]]
    data = Observations(t, coded, chances, (len(cells), len(coding.levels)))
    own_score = sp.csr_array((x, (np.arange(len(x)), coded)), (len(x), data.shape[1]))
    # No singular value of the gradient exceeds the number of values, so this lam leaves X at 0.
    effects = Effects(mean=False, rows=False, cols=True, covariates=own_score)
    problem = Penalized(data, TraceNorm(), len(x), Softmax(), effects=effects)
    fitted = solve(problem, tol=_TOL, strict=False).effects
    links = np.where(data.col_totals > 0, [fitted.coefficients, fitted.cols], coding.links)
    linked, predictions = replace(coding, links=links), curve.predictions.copy()
    predictions[cells] = linked.decode(lambda *_: x, cells, cols)
    wins = holdout.wins(predictions, curve.predictions)
    return (linked, predictions) if wins else (coding, curve.predictions)
