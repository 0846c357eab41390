"""How far an answer is from every optimum: in X, and in what it predicts."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Vector
from convexmc.oracle.answers import Answer
from convexmc.problem.design import Design
from convexmc.problem.effects import NO_EFFECTS, Effects
from convexmc.problem.features import Features
from convexmc.problem.operator import Cells
from convexmc.problem.rounding import Bounds
from convexmc.proof.entries.verified import norm_bound
from convexmc.truth import GroundTruth

_SAFE = 1 + 1e-6  # far above the relative error of the sums of positive terms in an allowance


def distances(truth: GroundTruth, answer: Answer) -> dict[str, Bounds]:
    """Bounds on the Frobenius distance of each part of `answer` from that of any optimum, by name.

    The parts are X; with effects or features, the prediction for every cell; and with covariates,
    the fitted value of every observation. Free effects can leave a cell open, as in an empty row.
    The optima differ there, so it is left out.
    """
    problem, optima, data = truth.problem, truth.optima, truth.problem.data
    found = {"X": truth.distance_from(answer.left, answer.right)}
    if not (problem.effects or problem.features):
        return found
    if optima.drift is None or optima.null is None:
        return found | {"the prediction": Bounds(0.0, math.inf)}

    rows, cols = np.indices(data.shape).reshape(2, -1)
    cells, effects = Cells(rows, cols, data.shape), cast(Effects, problem.effects or NO_EFFECTS)
    design = replace(effects, covariates=None).design(cells)
    moved = design.matrix @ sp.csr_array(optima.null[: len(design.ridge)])
    found["the prediction"] = _distance(truth, answer, cells, design, abs(moved).sum(axis=1) == 0)
    if len(truth.effects.coefficients):
        found["the fit"] = _distance(truth, answer, data.cells, problem.design, data.weights > 0)
    return found


def largest(found: dict[str, Bounds]) -> Bounds:
    """Bounds on the largest of some `distances`."""
    return Bounds(*map(max, zip(*found.values(), strict=True)))


@np.errstate(all="ignore")  # overflow and NaN end as the trivial bounds, 0 and inf
def _distance(
    truth: GroundTruth, answer: Answer, cells: Cells, design: Design, compared: Any
) -> Bounds:
    """The distance of the entries x = A(X) + Cθ in those of these cells that are `compared`.

    Every optimum's entries are within ‖A‖·distance + ‖|C|·drift‖ of those of `truth`. ‖A‖ is at
    most the product of the features' spectral norms and the root of a cell's most repeats.
    """
    features, own = truth.problem.features, Answer.of(truth.problem, truth.certificate.candidate)
    operator, width = features.through(cells) if features else cells, len(design.ridge)

    def length(entries: Vector) -> float:
        return float(np.hypot.reduce(entries[compared], initial=0.0))

    left, right, _ = answer.plus(-own.left, own.right)
    theta = (answer.effects - own.effects)[:width]
    apart = length(operator.apply(left, right) + design.matrix @ theta)
    sizes = (np.abs(answer.effects) + np.abs(own.effects))[:width]
    error = length(operator.rounding(left, right) + design.rounding(sizes) + UNDERFLOW)

    sides = (side for side in (features or Features()).sides if side is not None)
    gain = math.prod(map(norm_bound, sides)) * math.sqrt(np.bincount(cells.flat).max())
    drift = length(abs(design.matrix) @ np.asarray(truth.optima.drift)[:width])
    radius = _SAFE * (gain * truth.distance + drift + error) + (len(compared) + 4) * EPS * apart
    return Bounds(max(0.0, apart - radius), min(math.inf, apart + radius)).widened(2 * EPS)
