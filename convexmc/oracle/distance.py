"""How far an answer is from every optimum: in X, and in what it predicts."""

from __future__ import annotations

import numpy as np

from convexmc.interface.checks import require_room
from convexmc.linalg.rounding import Interval
from convexmc.oracle.answers import Answer
from convexmc.problem.measurements import Measurements
from convexmc.problem.ranges import predictions_at
from convexmc.problem.truth import GroundTruth
from convexmc.proof.entries.distances import entries_distance


def distances(truth: GroundTruth, answer: Answer) -> dict[str, Interval]:
    """Bounds on the Frobenius distance of each part of `answer` from that of any optimum, by name.

    The parts are X; with effects or features, the prediction for every cell; and with covariates,
    or the mean of measurements, the fitted value of every observation. Free effects can leave a
    cell open, as in an empty row. The optima differ there, so it is left out.
    """
    problem, own = truth.problem, truth.certificate.candidate
    columns, (n, m) = problem.effect_columns, problem.data.shape
    found = {"X": truth.distance_from(*problem.space.outward(answer.left, answer.right))}
    is_measured = isinstance(problem.data, Measurements)
    if (problem.effects or problem.features) and not is_measured:
        require_room(n, m, "compare the factors, with the truth's distance_from")
        cells = problem.prediction.cells(np.arange(n * m))
        operator, design = predictions_at(problem, cells)
        if problem.effects:  # that design leaves out the effects that an exact fit holds at 0
            by_row, by_col = columns.by_row_and_column((n, m))
            design = by_row[cells.rows] + by_col[cells.cols]
        found["the prediction"] = entries_distance(truth.optima, own, answer, operator, design)
    if columns.sizes[-1] or (problem.effects and is_measured):
        # The normalisers of a softmax are first made the best for this answer.
        theta, normalisers = answer.effects.copy(), columns.slices[1]
        theta[normalisers] += problem.normalisers.best(answer.entries(problem))
        observed = problem.operator, columns.matrix, problem.fit.w > 0
        found["the fit"] = entries_distance(
            truth.optima, own, answer._replace(effects=theta), *observed
        )
    return found


def largest(found: dict[str, Interval]) -> Interval:
    """Bounds on the largest of some `distances`."""
    return Interval(*map(max, zip(*found.values(), strict=True)))
