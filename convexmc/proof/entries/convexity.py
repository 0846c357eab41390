"""The entries that a strongly convex loss holds near the candidate's, for any norm and any size.

Take a feasible dual z whose A*(z) has a dual norm of at most d. At every optimum, the terms of
Fenchel's inequality sum to at most a gap (22):

    Σ_t f_t(x*_t) + f_t*(z_t) − z_t·x*_t ≤ f(x*) + d·‖X*‖ + f*(z).

None is negative, and one whose f_t has the curvature c near x_t is at least about c·(x*_t −
x_t)²/2. A box that is as good as an equality holds its entry too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Mask, Vector, longest_row
from convexmc.linalg.lanczos import digest
from convexmc.program.program import Program
from convexmc.proof.answer import measure
from convexmc.proof.certificate import Certificate
from convexmc.proof.dual import feasible_dual
from convexmc.proof.entries.growth import DERIVATIVE_ERROR
from convexmc.proof.entries.verified import (
    MAX_NUMBERS,
    SAFETY,
    Spectra,
    coefficients,
    length,
    norm_bound,
)
from convexmc.proof.spectral import dual_norm_bound

_NARROW = 1e-8  # a box holds its entry if its width is at most this share of the largest entry


class Held(NamedTuple):
    """How far the entries of any optimum are from the candidate's."""

    #: A bound for each entry. It is infinite unless the entry is *held*.
    radii: Vector
    #: A bound on the Euclidean length over all the held entries.
    length: float
    #: Whether all optima share the held entries.
    shared: bool
    #: Whether d rests on a random start.
    probabilistic: bool


def held_entries(program: Program, proof: Certificate) -> Held:
    """The bounds (23) and (24), for a program whose second derivatives are proven."""
    candidate, form, function = proof.candidate, program.form, program.function
    relaxation, claim = program.relaxation(candidate)
    dual = feasible_dual(relaxation, claim, candidate.weights)
    d = dual_norm_bound(relaxation, candidate, dual)
    priced, ceiling = form.with_loss_in_objective(proof.upper)
    beyond_price = max(d.value + UNDERFLOW - priced.lam, 0) * form.largest_norm(proof.upper)
    parts = np.array([ceiling, beyond_price, relaxation.function.conjugate_bound(*dual)])
    gap = np.maximum(parts.sum() + 4 * EPS * abs(parts).sum(), 0) + UNDERFLOW

    # The relaxation's bounds come before the program's own terms.
    z, z_radius = (part[-len(function) :] for part in dual)
    x, error, _ = measure(program, candidate.left, candidate.right, program.effects_of(candidate))
    blur = function.rounding + 2 * EPS * abs(x)  # what the formulas, and x ± reach, lose
    slope, (curvature, most) = function.gradient(x), function.curvatures(x - blur, x + blur)
    zeta = abs(slope - z) + z_radius + DERIVATIVE_ERROR * abs(slope) + most * blur + UNDERFLOW

    def radius(curvature: Vector) -> Vector:
        return SAFETY * (2 * zeta / curvature + np.sqrt(2 * gap) / np.sqrt(curvature))

    # The curvature at x suggests how far to look, and that within this reach proves the radius.
    reach = np.nan_to_num(2 * radius(curvature), posinf=0.0)
    curvature = function.curvatures(x - reach - blur, x + reach + blur).low
    curved = radius(curvature) < reach
    roots = np.sqrt(curvature[curved])
    total = (2 * length(zeta[curved] / roots) + np.sqrt(2 * gap)) / roots.min(initial=math.inf)

    low, high = program.domain
    pinned = ~curved & (high - low <= _NARROW * abs(x).max())
    across = np.maximum(high - x, x - low) + function.rounding.max()
    radii = np.where(curved, radius(curvature), np.where(pinned, across, math.inf))
    total = (total if curved.any() else 0) + length(across[pinned])
    total += length(error[curved | pinned])

    # Between two optima that differ in a curved entry, f is lower. Under a budget that is a
    # contradiction only if the point can then shrink towards 0, and its norm with it.
    zeros = np.zeros(len(function))
    can_shrink = proof.lower > 0 and function.value_bound(zeros, zeros) < math.inf
    is_strict = not form.loss_multiplier.limit or (can_shrink and not program.bounds)
    shared = bool(is_strict and (low == high)[pinned].all())
    return Held(SAFETY * (radii + error), float(SAFETY * total), shared, d.probabilistic)


def determination(program: Program, held: Mask) -> tuple[float, bool]:
    """The ω of (25): at most the least singular value of the map from X and θ to these entries.

    The second result says whether it rests on a random start.
    """
    # A complex X can be held in the left half of the program's matrix alone.
    (n, m), copies = program.shape, program.norm.copies
    unknowns = n * m // copies + program.design.size
    if held.sum() < unknowns or program.operator.coefficient_count > MAX_NUMBERS:
        return 0.0, False
    matrix, errors = coefficients(program.operator)
    matrix = matrix[:, np.arange(n * m) % m < m // copies]
    matrix.resize(len(held), matrix.shape[1])
    rows, error = sp.hstack([matrix, program.design.matrix], "csr")[held], norm_bound(errors)
    if longest_row(rows) == 1:  # the columns are then orthogonal, as in a matrix that is fully seen
        return max(abs(rows).max(axis=0).toarray().min() / SAFETY - error, 0.0), False
    largest = SAFETY * norm_bound(rows) + error
    error += (sum(rows.shape) + 2) * EPS * largest
    spectra = Spectra(digest(rows.data, rows.indices, rows.indptr))
    omega = spectra.least_singular_value(lambda v: rows @ v @ rows, unknowns, largest, error)
    return omega, spectra.probabilistic
