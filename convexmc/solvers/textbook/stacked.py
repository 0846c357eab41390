"""What the methods on the stacked factors W = [U; V] of X = UVᵀ have in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.forms import Problem
from convexmc.problem.norms import MaxNorm
from convexmc.problem.operator import Cells
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings

#: The rank when no `max_rank` is given: the largest in the papers.
DEFAULT_RANK = 100
#: Steps between two proofs, each of which costs about as much as ten steps.
STEPS = 25

_SPREAD = 0.1  # the length of a random first row: not 0, which is a saddle point
_GROWTH = 1.1  # a step that worked is tried this much longer, and one that failed half as long


def first_factors(start: Candidate, settings: Settings) -> Matrix:
    """The start, filled up to the rank with small random columns."""
    given = np.vstack([start.left, start.right])
    rank = min(settings.max_rank or DEFAULT_RANK, len(start.right))
    noise = np.random.default_rng(0).normal(size=(len(given), max(rank - given.shape[1], 0)))
    return np.hstack([given, noise * _SPREAD / math.sqrt(rank)])


def slopes(problem: Problem, w: Matrix, batch: Indices | slice = slice(None)) -> Vector:
    """The derivative z_t of the weighted loss of each observation in `batch`."""
    data, n = problem.data, problem.data.shape[0]
    x = Cells(data.rows[batch], data.cols[batch], data.shape).apply(w[:n], w[n:])
    return data.weights[batch] * problem.loss.derivative(x, data.values[batch])


def gradient(
    problem: Problem, w: Matrix, z: Vector, batch: Indices | slice = slice(None)
) -> Matrix:
    """[ZV; ZᵀU]: the gradient in W of Σ_t z_t·X[i_t, j_t] over `batch`."""
    data, n = problem.data, problem.data.shape[0]
    matrix = sp.coo_array((z, (data.rows[batch], data.cols[batch])), data.shape)
    return np.vstack([matrix @ w[n:], matrix.T @ w[:n]])


def clip(w: Matrix, length: float) -> Matrix:
    """The nearest matrix to W with no row longer than `length`."""
    return w * (length / np.maximum(row_lengths(w), length or 1))[:, None]


def as_iterate(problem: Problem, w: Matrix, z: Vector) -> Iterate:
    """W and the dual z, for the driver.

    The max norm's weights are the multipliers of the row lengths. At an optimum each is in
    proportion to how hard the loss pulls on its row.
    """
    n, weights = problem.data.shape[0], None
    if isinstance(problem.norm, MaxNorm):
        pull = row_lengths(gradient(problem, w, z))
        pull += 1e-12 * pull.mean()  # a weight of 0 would prove nothing
        weights = pull[:n], pull[n:]
    return Iterate(Candidate(w[:n], w[n:], z, weights))


def require_smooth(problem: Problem) -> None:
    """Refuse a loss that has no gradient."""
    if problem.loss.curvature == math.inf:
        raise ValueError(f'{problem.loss} has a kink, so no gradient; use solver="factored"')


def descend(
    problem: Problem, w: Matrix, prox: Callable[[Matrix, float], Matrix]
) -> Iterator[Iterate]:
    """Repeat W ← prox(W − η·∇loss, η), with η below the inverse curvature along the move."""
    step, z = 1 / len(w), slopes(problem, w)
    g = gradient(problem, w, z)
    for k in count(1):
        trial = prox(w - step * g, step)
        trial_z = slopes(problem, trial)
        trial_g = gradient(problem, trial, trial_z)
        if step * np.linalg.norm(trial_g - g) <= np.linalg.norm(trial - w):
            w, z, g, step = trial, trial_z, trial_g, min(step * _GROWTH, 1e6)
        else:
            step /= 2
        if k % STEPS == 0:
            yield as_iterate(problem, w, z)
