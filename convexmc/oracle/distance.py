"""How far an answer is from every optimum: in X, and in what it predicts."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.rounding import Interval
from convexmc.oracle.answers import Answer
from convexmc.problem.truth import GroundTruth
from convexmc.program.cell_bounds import Prediction
from convexmc.proof.entries.distances import entries_distance


def distances(truth: GroundTruth, answer: Answer) -> dict[str, Interval]:
    """Bounds on the Frobenius distance of each part of `answer` from that of any optimum, by name.

    The parts are X; with effects or features, the prediction for every cell; and with covariates,
    the fitted value of every observation. Free effects can leave a cell open, as in an empty row.
    The optima differ there, so it is left out.
    """
    problem, own = truth.problem, truth.certificate.candidate
    found = {"X": truth.distance_from(answer.left, answer.right)}
    if problem.effects or problem.features:
        # `problem.prediction` leaves out the effects that an exact fit holds at 0.
        designs = problem.effect_columns.by_row_and_column(problem.data.shape)
        prediction = Prediction(problem.operator, *designs)
        every_cell = prediction.cells(np.arange(math.prod(prediction.shape)))
        found["the prediction"] = entries_distance(
            truth.optima, own, answer, *prediction.at(every_cell)
        )
    if len(truth.effects.coefficients):
        observed = problem.operator, problem.effect_columns.matrix, problem.data.weights > 0
        found["the fit"] = entries_distance(truth.optima, own, answer, *observed)
    return found


def largest(found: dict[str, Interval]) -> Interval:
    """Bounds on the largest of some `distances`."""
    return Interval(*map(max, zip(*found.values(), strict=True)))
