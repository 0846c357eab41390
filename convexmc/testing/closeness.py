"""Compare an answer with the optimum, entry by entry, where that has a meaning."""

from __future__ import annotations

import numpy as np

from convexmc.interface.checks import nonnegative
from convexmc.linalg.rounding import Interval
from convexmc.oracle.answers import Answer, Given, Named, read_answer
from convexmc.oracle.distance import distances, largest
from convexmc.oracle.report import require_reference
from convexmc.problem.forms import Problem
from convexmc.problem.truth import GroundTruth, ground_truth, proven


def assert_close_to_optimum(
    problem: Problem,
    candidate: Given,
    rtol: float = 1e-6,
    *,
    effects: Named | None = None,
    reference: GroundTruth | None = None,
) -> Interval:
    """Assert that ‖X − X*‖ ≤ rtol·‖X*‖ is proven for every optimum X*, in the Frobenius norm.

    With effects or features, the same must hold for the predicted matrix, and with covariates for
    the fitted values of the observations. `candidate` and `effects` are read as `check` reads them.

    Returns bounds on the largest of those distances. If X* is 0, no size counts as less than that
    of the values. A `reference` from `ground_truth` saves the solve, and is proven anew.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    rtol, answer = nonnegative("rtol", rtol), read_answer(problem, candidate, effects)
    require_reference(problem, reference)
    truth = ground_truth(problem) if reference is None else proven(reference, problem)
    instead = "use assert_optimal, which compares objectives"
    if truth.distance == np.inf:
        raise AssertionError(
            "entries cannot be compared, since no distance from the optima is proven "
            f"({truth.reason}); {instead}"
        )
    found, sizes = distances(truth, answer), _sizes(truth)
    for part, distance in found.items():
        if distance.lower > rtol * sizes[part].upper:
            raise AssertionError(
                f"{part} is {distance.lower:.3g} from the optimum, whose size is "
                f"{sizes[part].upper:.3g}: proven to be above rtol={rtol:g}"
            )
    for part, distance in found.items():
        if not distance.upper <= rtol * sizes[part].lower:
            raise AssertionError(
                f"entries cannot be compared to rtol={rtol:g}, since {part} is only proven to "
                f"within {distance.upper:.1e} of the optimum; {instead}"
            )
    return largest(found)


def _sizes(truth: GroundTruth) -> dict[str, Interval]:
    """The size of each part of the optimum, which is its distance from 0."""
    problem = truth.problem
    own = Answer.of(problem, truth.certificate.candidate)
    zero = Answer(own.left[:, :0], own.right[:, :0], 0 * own.effects)
    values = float(np.linalg.norm(problem.fit.targets[problem.fit.w > 0]))
    least = 0.0 if truth.rank else values
    return {
        part: Interval(max(size.lower, least), max(size.upper, least))
        for part, size in distances(truth, zero).items()
    }
