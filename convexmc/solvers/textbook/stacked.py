"""What the methods on the stacked factors W = [U; V] of X = UVᵀ have in common."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.forms import Problem
from convexmc.problem.operator import Cells
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings

#: The rank when no `max_rank` is given: the largest in the papers.
DEFAULT_RANK = 100

_SPREAD = 0.1  # the length of a random first row: not 0, which is a saddle point


def first_factors(start: Candidate, settings: Settings) -> Matrix:
    """The start, filled up to the rank with small random columns."""
    given = np.vstack([start.left, start.right])
    rank = min(settings.max_rank or DEFAULT_RANK, len(start.right))
    noise = np.random.default_rng(0).normal(size=(len(given), max(rank - given.shape[1], 0)))
    return np.hstack([given, noise * _SPREAD / math.sqrt(rank)])


def gradients(
    problem: Problem, w: Matrix, batch: Indices | slice = slice(None)
) -> tuple[Vector, Matrix]:
    """The gradient of the loss on `batch`: z in its entries, and [ZV; ZᵀU] in W."""
    data, whole, n = problem.data, problem.operator, problem.data.shape[0]
    cells = Cells(whole.rows[batch], whole.cols[batch], whole.shape)
    z = data.weights[batch] * problem.loss.derivative(cells.apply(w[:n], w[n:]), data.values[batch])
    return z, _in_factors(cells, w, z)


def prox(problem: Problem, w: Matrix, steps: Vector) -> Matrix:
    """The prox of the norm's term, as a function of W, with a step size for each row."""
    if problem.largest_norm < math.inf:
        return _clip(w, math.sqrt(problem.largest_norm))
    beta = steps * problem.norm_term.low
    if problem.norm.fixed:  # weight decay
        return w / (1 + beta * np.hstack([side.centre for side in problem.weight_set]))[:, None]
    return squash(w, beta)


def squash(w: Matrix, beta: Vector) -> Matrix:
    """argmin over A of max_i |A_i|² + Σ_i |A_i − W_i|²/(2β_i).

    The common length t solves Σ_i max(|W_i| − t, 0)/β_i = 2t. Counting only the j longest rows
    gives a t that is too small, or right for the right j.
    """
    lengths = row_lengths(w)
    order = np.argsort(-lengths)
    trials = np.cumsum(lengths[order] / beta[order]) / (np.cumsum(1 / beta[order]) + 2)
    return _clip(w, float(trials.max()))


def as_iterate(problem: Problem, w: Matrix, z: Vector) -> Iterate:
    """W and the dual z, for the driver.

    Weights that are not fixed are the multipliers of the row lengths. At an optimum each is in
    proportion to the length of the loss's gradient in its row.
    """
    n, weights = problem.data.shape[0], row_lengths(_in_factors(problem.operator, w, z))
    weights += 1e-12 * weights.mean()  # a weight of 0 would prove nothing
    return Iterate(Candidate(w[:n], w[n:], z, (weights[:n], weights[n:])))


def _in_factors(cells: Cells, w: Matrix, z: Vector) -> Matrix:
    matrix, n = cells.adjoint(z), cells.shape[0]
    return np.vstack([matrix @ w[n:], matrix.T @ w[:n]])


def _clip(w: Matrix, length: float) -> Matrix:
    """The nearest matrix to W with no row longer than `length`."""
    return w * (length / np.maximum(row_lengths(w), length or 1))[:, None]
