"""The effects, features and bounds that a case of the suite may have."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.observations import Observations
from convexmc.program.functions import Fit

#: A plus sign joins two parts.
MODELS = (
    "plain",
    "effects",
    "ridge",
    "covariates",
    "features",
    "bounds",
    "effects+features",
    "effects+bounds",
)

_TIGHT = 0.8  # a bound at this share of the typical value holds many cells back


def model_options(
    model: str, data: Observations, fit: Fit, must_fit: bool, random: Generator
) -> dict[str, Any]:
    """The keywords of a problem with this model. If it `must_fit` the data, it is able to."""
    parts, options = model.split("+"), dict[str, Any]()
    if "effects" in parts:
        options["effects"] = Effects()
    if "ridge" in parts:  # as strong as one observation, in any unit
        zero = fit.value(np.zeros(len(data)))
        options["effects"] = Effects(ridge=2 * zero / float(fit.targets @ fit.targets))
    if "covariates" in parts:
        per_cell = random.normal(size=(*data.shape, 2))
        options["effects"] = Effects(True, False, False, per_cell[data.rows, data.cols])
    if "features" in parts:
        sides = [random.normal(size=(size, size // 2)) for size in data.shape]
        options["features"] = Features(
            *(np.hstack([side, np.eye(len(side))]) if must_fit else side for side in sides)
        )
    if "bounds" in parts:
        high: Any = _TIGHT * float(np.abs(fit.targets).mean())
        if must_fit:  # so the bounds are only in the missing cells
            high = np.full(data.shape, high)
            high[data.rows, data.cols] = np.inf
        options["bounds"] = -high, high
    return options


def has_minimiser(model: str, data: Observations, fit: Fit) -> bool:
    """False if a free effect would run off, as for the logistic loss in a row of equal labels."""
    if model not in ("effects", "effects+features"):
        return True
    low, high = fit.loss.zeros(fit.y)
    runs = 1.0 * np.isposinf(low) - np.isneginf(high)  # the way in which each loss only tends to 0
    return not any(
        (np.abs(np.bincount(lines, runs * data.weights, len(totals))) >= totals)[totals > 0].any()
        for lines, totals in ((data.rows, data.row_totals), (data.cols, data.col_totals))
    )
