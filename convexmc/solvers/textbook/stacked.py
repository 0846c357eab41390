"""What the methods on the stacked factors W = [U; V] of X = UVᵀ have in common."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.program.candidate import Candidate
from convexmc.program.operators import Entries, Operator
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings

#: The rank when no `max_rank` is given: the largest in the papers.
DEFAULT_RANK = 100

_SPREAD = 0.1  # the length of a random first row: not 0, which is a saddle point
_LEAST_WEIGHT = 1e-12  # of the mean, added to each of the norm's weights, since 0 proves nothing
_OVERSHOOT = 1e-10  # a projection may end this share outside the ball, which is well above rounding


def first_factors(start: Candidate, settings: Settings) -> Matrix:
    """The start, filled up to the rank with small random columns."""
    given = np.vstack([start.left, start.right])
    # After presolve X has no more columns than rows, so its columns limit its rank.
    rank = min(settings.max_rank or DEFAULT_RANK, len(start.right))
    noise = np.random.default_rng(0).normal(size=(len(given), max(rank - given.shape[1], 0)))
    return np.hstack([given, noise * _SPREAD / math.sqrt(rank)])


def gradients(
    program: Program, w: Matrix, batch: Indices | slice = slice(None)
) -> tuple[Vector, Matrix]:
    """The gradient of the loss on a `batch` of observations: z in their entries, and then in W."""
    observed: Any = program.operator
    cells = Entries(observed.rows[batch], observed.cols[batch], observed.shape)
    function = program.function if isinstance(batch, slice) else program.function.subset(batch)
    z = function.gradient(cells.apply(*program.norm.split(w)))
    return z, _in_factors(cells, w, z)


def prox(program: Program, w: Matrix, steps: Vector) -> Matrix:
    """The prox of the norm's penalty or ball, as a function of W, with a step size for each row.

    In W, the max norm is max_i |W_i|², and a trace norm with weights p is ½·Σ_i p_i·|W_i|².
    """
    radius, lam = program.form.radius, program.form.lam
    if not program.norm.fixed:
        return _clip(w, math.sqrt(radius)) if radius < math.inf else squash(w, steps * lam)
    p = program.norm.centre
    return project(w, p, steps, radius) if radius < math.inf else _decay(w, lam * steps * p)


def project(w: Matrix, p: Vector, steps: Vector, radius: float) -> Matrix:
    """argmin over A of Σ_i |A_i − W_i|²/steps_i, subject to ½·Σ_i p_i·|A_i|² ≤ radius.

    That is weight decay, with the least lam that brings that sum, the `size`, down to the radius.
    As in a trust-region step, 1/√size is concave and nearly linear in lam, so Newton's method
    climbs to that lam from 0.
    """
    if radius == 0:
        return 0 * w
    sizes = p * row_lengths(w) ** 2 / 2
    rates, lam = steps * p, 0.0
    while (size := float(sizes @ (1 + lam * rates) ** -2)) > radius * (1 + _OVERSHOOT):
        slope = float(sizes * rates @ (1 + lam * rates) ** -3)  # −½ of size's derivative in lam
        lam += (math.sqrt(size / radius) - 1) * size / slope
    return _decay(w, lam * rates)


def squash(w: Matrix, beta: Vector) -> Matrix:
    """argmin over A of max_i |A_i|² + Σ_i |A_i − W_i|²/(2β_i).

    It cuts the longest rows down to one length t, which solves Σ_i max(|W_i| − t, 0)/β_i = 2t.
    Supposing that just the j longest are cut gives a trial t for each j. None of those is too
    large, and one is right, so t is the largest.
    """
    lengths = row_lengths(w)
    order = np.argsort(-lengths)
    trials = np.cumsum(lengths[order] / beta[order]) / (np.cumsum(1 / beta[order]) + 2)
    return _clip(w, float(trials.max()))


def candidate(program: Program, w: Matrix, z: Vector) -> Candidate:
    """The candidate with the factors W and the dual z.

    Weights that are not fixed are the multipliers of the row lengths. At an optimum each is in
    proportion to the length of the loss's gradient in its row.
    """
    weights = row_lengths(_in_factors(program.operator, w, z))
    weights += _LEAST_WEIGHT * weights.mean()
    return Candidate(*program.norm.split(w), z, program.norm.split(weights))


def _in_factors(cells: Operator, w: Matrix, z: Vector) -> Matrix:
    """[ZV; ZᵀU], the gradient in W of a loss whose gradient in X is Z = A*(z)."""
    n = cells.shape[0]
    return np.vstack(cells.products(z, w[:n], w[n:]))


def _decay(w: Matrix, rates: Vector) -> Matrix:
    """Weight decay: the prox of ½·Σ_i rates_i·|W_i|²."""
    return w / (1 + rates)[:, None]


def _clip(w: Matrix, length: float) -> Matrix:
    """The nearest matrix to W with no row longer than `length`."""
    return w * (length / np.maximum(row_lengths(w), length or 1))[:, None]
