"""The parts of a problem that are of the wrong type, or that make no sense together."""

from __future__ import annotations

from typing import Any

from convexmc.interface.errors import OptionError
from convexmc.problem.constraints import Constraints
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.measurements import Measurements
from convexmc.problem.norms.base import Norm
from convexmc.problem.observations import require_observations
from convexmc.program.losses.base import Loss


def check_types(problem: Any) -> None:
    """Refuse a field of a `Statement` that is not the kind of object it should be."""
    if not isinstance(problem.data, Measurements):
        require_observations(problem.data, allow_complex=True)
    for name, kind, example in (
        ("norm", Norm, "TraceNorm()"),
        ("loss", Loss, "Squared()"),
        ("effects", Effects | None, "Effects()"),
        ("features", Features | None, "Features(rows=A)"),
        ("constraints", Constraints | None, "Constraints(operator, low, high)"),
    ):
        if not isinstance(given := getattr(problem, name), kind):
            raise ValueError(f"{name} must be an object such as {example}, got {given!r:.60}")
    if problem.slack >= 1:
        raise OptionError("{slack} is a share, and must be below 1, got {}", problem.slack)


def check_combination(problem: Any) -> None:
    """Refuse what measurements, or a complex X, cannot be combined with."""
    loss, effects = problem.loss, problem.effects
    if isinstance(problem.data, Measurements):
        if problem.features:
            raise OptionError(
                "Measurements act on X itself, so they take no {features}; multiply the features "
                "into the operator"
            )
        if effects and (effects.rows or effects.cols):
            raise OptionError(
                "a measurement belongs to no row or column, so {effects} can have only a mean and "
                "covariates; use Effects(rows=False, cols=False)"
            )
        if loss.needs_cells:
            raise OptionError(
                "the {} loss needs the row or column of each value, and Measurements have none; "
                "use Observations, with {features} if need be",
                loss.name,
            )
    if problem.is_complex:
        if not loss.quadratic:
            raise OptionError(
                "a complex X takes the squared loss |x - y|^2/2, or an exact fit, but not the {} "
                "loss; leave out {loss}",
                loss.name,
            )
        if effects:
            raise OptionError("a complex X takes no {effects}; subtract them from the values")
        if problem.bounds is not None:
            raise OptionError("complex numbers have no order, so a complex X takes no {bounds}")


def check_pinned_bounds(problem: Any) -> None:
    """Refuse bounds with low = high, unless the proof can correct that one cell alone.

    A rounded prediction meets an equality only after such a correction.
    """
    beside = {
        "features": problem.features,
        "covariates": problem.effects and problem.effects.covariates is not None,
        "a semidefinite X": problem.space.is_semidefinite,
    }
    for name in (name for name, given in beside.items() if given):
        if (problem.bounds.low == problem.bounds.high).any():
            raise OptionError(
                "{bounds} with low = high leave no room for rounding, which a proof needs "
                "beside {}; move the two a little apart",
                name,
            )
