"""The candidate that a solver starts from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.effects import least_squares


@dataclass(frozen=True, eq=False)
class Guess:
    """What is known of an optimum. The fields are those of a `Candidate`, or else None."""

    left: Matrix
    right: Matrix
    dual: Vector | None = None
    weights: tuple[Vector, Vector] | None = None
    effects: Vector | None = None
    binding: sp.coo_array | None = None


def starting_candidate(program: Program, guess: Guess | None, max_rank: int | None) -> Candidate:
    """A whole candidate, with at most `max_rank` columns, from a guess or else from X = 0.

    A guess that is far too large is ignored. The factors are balanced, unless the guess has usable
    weights of the norm to go with them. Missing effects are fitted by least squares, and a missing
    dual is the gradient of the loss.
    """
    if guess is None or _is_hopeless(program, guess.left, guess.right):
        guess = Guess(program.zero().left, program.zero().right)
    left, right, dual, weights, theta, binding = vars(guess).values()
    if weights is not None and not _weighs_every_row(program, weights):
        weights = None
    if left.size and weights is None:
        left, right = program.norm.balanced(left, right)
    # The size of each rank-one term of X. The negligible ones are dropped.
    sizes = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:max_rank])
    keep = largest[sizes[largest] > tuning.NEGLIGIBLE_VALUE * sizes.max(initial=0)]
    left, right = left[:, keep], right[:, keep]
    x = program.operator.apply(left, right)
    if theta is None:
        theta = program.design.centred(least_squares(program, x), has_bounds=bool(program.bounds))
    if dual is None or not dual.any():
        dual, binding = slopes_at(program, program.design.added(x, theta)), None
    return Candidate(left, right, dual, weights, theta, binding)


def slopes_at(program: Program, x: Vector) -> Vector:
    """A guess at the dual near the entries x: the gradient of f, plus x's excess over any bounds.

    That excess is normal to the domain of f, so it has the sign of the bound's multiplier.
    """
    z = program.function.gradient(x) + (x - program.function.domain.nearest(x))
    return z[: len(program.operator)]


def _is_hopeless(program: Program, left: Matrix, right: Matrix) -> bool:
    """Whether the factors are far too large for the targets, the loss or the ball."""
    with np.errstate(all="ignore"):
        # With each column replaced by its largest size, the factors bound every entry of A(X).
        peaks = (np.abs(side).max(axis=0) + np.zeros_like(side) for side in (left, right))
        largest = program.operator.absolute.apply(*peaks).max()
        largest_target, rank = np.abs(program.function.targets).max() or 1.0, left.shape[1]
        if not largest <= tuning.HOPELESS * largest_target * rank:
            return True
        loss = program.function.value(program.design.padded(program.operator.apply(left, right)))
        if not loss <= tuning.HOPELESS**2 * program.loss_at_zero:  # it can grow exponentially
            return True
        return program.norm.of_factors(left, right) > tuning.HOPELESS * program.form.radius


def _weighs_every_row(program: Program, weights: tuple[Vector, Vector]) -> bool:
    """Whether each row and column of X that the loss sees has a positive weight."""
    loads = program.operator.loads(program.function.weights[: len(program.operator)])
    return all(own[load > 0].all() for own, load in zip(weights, loads, strict=True))
