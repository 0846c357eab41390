"""Compare a matrix with the optimum, entry by entry, where that has a meaning."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import nonnegative
from convexmc.oracle.answers import Given, read_answer
from convexmc.oracle.report import require_reference
from convexmc.problem.forms import Problem
from convexmc.problem.rounding import Bounds
from convexmc.truth import GroundTruth, ground_truth, proven


def assert_close_to_optimum(
    problem: Problem, candidate: Given, rtol: float = 1e-6, *, reference: GroundTruth | None = None
) -> Bounds:
    """Assert that ‖X − X*‖ ≤ rtol·‖X*‖ is proven for the only optimum X*, in the Frobenius norm.

    Returns bounds on that distance. If X* is 0, `rtol` is relative to the values. A `reference`
    from `ground_truth` saves the solve, and is proven anew against `problem`.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    rtol, answer = nonnegative("rtol", rtol), read_answer(problem, candidate)
    require_reference(problem, reference)
    truth = ground_truth(problem) if reference is None else proven(reference, problem)
    instead = "use assert_optimal, which compares objectives"
    if not truth.unique:
        if truth.distance < np.inf:
            instead += ", or check(..., reference=truth).distance, which holds for every optimum"
        raise AssertionError(
            "entries cannot be compared, since the optimum is not proven unique "
            f"({truth.reason}); {instead}"
        )
    distance = truth.distance_from(answer.left, answer.right)
    zero = truth.distance_from(answer.left[:, :0], answer.right[:, :0])
    values = float(np.linalg.norm(problem.fit.targets[problem.data.weights > 0]))
    size = zero if truth.rank else Bounds(values, values)
    if distance.upper <= rtol * size.lower:
        return distance
    if distance.lower > rtol * size.upper:
        raise AssertionError(
            f"the candidate is {distance.lower:.3g} from the optimum, whose size is "
            f"{size.upper:.3g}: proven to be above rtol={rtol:g}"
        )
    raise AssertionError(
        f"entries cannot be compared to rtol={rtol:g}, since the optimum is only proven to within "
        f"{truth.distance:.1e}; {instead}"
    )
