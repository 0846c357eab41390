"""The exact checker: it proves lower ≤ optimum ≤ upper for a solution that convexmc saved.

    python checker.py solution.npz

This file needs only NumPy, and shares no code with the package on purpose. The manual's page
"The exact checker" explains the proof and the archive.

The unknowns are a matrix X and a vector θ of effects. A and B are given features, or identities.
Each term t of the problem has a cell (i_t, j_t), a row C_t of a given matrix C, a weight w_t > 0
and a convex loss ℓ_t ≥ 0. Its prediction x_t and the total loss f are

    x_t = (A X Bᵀ)[i_t, j_t] + C_t·θ,        f(X, θ) = Σ_t w_t·ℓ_t(x_t).

    minimise f + lam·‖X‖    |    f subject to ‖X‖ ≤ radius    |    ‖X‖ subject to f ≤ budget

Parts 1 to 4 prove the two bounds in integers and fractions. Part 5 defines their gap, and part 6
reads the input. Part 7 finds hints, mostly in floating point. The proof holds whatever a hint is,
so a wrong one can only widen the gap.
"""

from __future__ import annotations

import argparse
import decimal
import json
import math
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from math import inf
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Number: TypeAlias = Any  # a Fraction or ±inf, and never a finite float
Array: TypeAlias = Any  # a NumPy array of such numbers, or of Python's unbounded integers
Floats: TypeAlias = Any  # a NumPy array of float64
Cell: TypeAlias = tuple[int, int]
Changes: TypeAlias = dict[Cell, Fraction]  # what a correction to X adds to each cell


# 1. Arithmetic. A number that is irrational, or too long, is replaced by a bound on the safe side.

ZERO, ONE = Fraction(0), Fraction(1)
BITS, GRID_BITS = 100, 59  # the lengths of such bounds, which affect only how tight they are
UPWARDS = decimal.Context(prec=30, rounding=decimal.ROUND_CEILING)
EXP_RANGE = 2000  # exp(±2000) is far outside the range of a float

exactly: Any = np.frompyfunc(Fraction, 1, 1)  # an array of floats, as the fractions that they are


def integers(array: Array) -> tuple[Array, int]:
    """An array as integers over one denominator. Sums and products are far quicker that way."""
    ratios = [x.as_integer_ratio() for x in array.ravel().tolist()]
    common = math.lcm(*{denominator for _, denominator in ratios})
    numerators = [numerator * (common // denominator) for numerator, denominator in ratios]
    return np.array(numerators, dtype=object).reshape(array.shape), common


def product(a: Array, b: Array) -> tuple[Array, int]:
    """The matrix product, as integers over one denominator."""
    (a, a_denominator), (b, b_denominator) = integers(a), integers(b)
    return a @ b, a_denominator * b_denominator


def rounded_up(x: Number) -> Number:
    """A short binary fraction ≥ x. A sum of many of them is still short."""
    if isinstance(x, float) and x == inf:
        return inf
    shift = max(BITS + x.denominator.bit_length() - x.numerator.bit_length(), 0)
    return Fraction(-(-x.numerator * 2**shift // x.denominator), 2**shift)


def weighted_sum(weights: Iterable[Fraction], values: list[Number]) -> Number:
    """Σ weight·value, or inf if a value is."""
    if any(isinstance(value, float) for value in values):
        return inf
    return Fraction(*product(np.array([*weights], dtype=object), np.array(values, dtype=object)))


def sqrt_up(x: Fraction) -> Fraction:
    """A fraction ≥ √x, for x ≥ 0."""
    shift = max(BITS + (x.denominator.bit_length() - x.numerator.bit_length()) // 2, 0)
    square = -(-x.numerator * 4**shift // x.denominator)
    return Fraction(math.isqrt(square - 1) + 1, 2**shift) if x else ZERO


def exp_up(x: Fraction) -> Number:
    """A number ≥ exp(x). `decimal` rounds exp to the nearest, so its next number is above."""
    above = max(UPWARDS.divide(*x.as_integer_ratio()), decimal.Decimal(-EXP_RANGE))
    return Fraction(UPWARDS.next_plus(UPWARDS.exp(above))) if above < EXP_RANGE else inf


def log_up(x: Fraction) -> Fraction:
    """A fraction ≥ log x, for x > 0. For any h, the tangent at exp(h) is x·exp(−h) + h − 1."""
    above = UPWARDS.divide(*x.as_integer_ratio())
    if not (h := UPWARDS.create_decimal_from_float(hint_log(above))):
        return x - 1
    slope = UPWARDS.next_plus(UPWARDS.exp(h.copy_negate()))
    return Fraction(UPWARDS.fma(above, slope, UPWARDS.subtract(h, 1)))


def x_log_x_up(x: Fraction) -> Fraction:
    """A fraction ≥ x·log x, which is 0 at 0."""
    return x * log_up(x) if x else ZERO


def clip(x: Number, low: Number, high: Number) -> Number:
    """The point of [low, high] that is nearest to x."""
    return low if x < low else high if x > high else x


def largest_eigenvalue(matrix: Array) -> Fraction:
    """An upper bound on the eigenvalues of a symmetric matrix G of integers.

    For any L and any s ≥ 0, G ⪯ H = G + s·LLᵀ. By Gershgorin's theorem, no eigenvalue of H exceeds
    the largest H_ii + Σ_{j≠i} |H_ij|. The hint L makes H nearly a multiple of the identity.
    """
    size = abs(matrix).max() or 1
    root = hint_root(matrix / size)
    square, denominator = product(root, root.T)
    above = matrix * denominator + size * square
    diagonal = above.diagonal()
    return Fraction(max(diagonal + abs(above).sum(axis=1) - abs(diagonal)), denominator)


class Sparse(NamedTuple):
    """A matrix as a list of its entries, where repeats add up."""

    rows: Any
    cols: Any
    values: Any
    shape: tuple[int, int]

    def transposed(self) -> Sparse:
        return Sparse(self.cols, self.rows, self.values, (self.shape[1], self.shape[0]))

    def times(self, vector: Any) -> Any:
        result = np.zeros(self.shape[0], dtype=vector.dtype)
        np.add.at(result, self.rows, self.values * vector[self.cols])
        return result


# 2. The problem.


class ExactLoss(NamedTuple):
    """A convex function ℓ(x) ≥ 0, and its conjugate ℓ*(s) = sup over x of s·x − ℓ(x)."""

    value: Callable[[Fraction], Number]  # an upper bound on ℓ(x)
    conjugate: Callable[[Fraction], Fraction]  # an upper bound on ℓ*(s), for s in `domain`
    domain: tuple[Number, Number]  # the interval on which ℓ* is finite
    zeros: tuple[Number, Number]  # the interval on which ℓ is 0; at infinity if ℓ only tends to 0
    slope: Callable[[Fraction], Any]  # roughly a subgradient of ℓ, which only the hints use
    target: Fraction  # the observed value on the scale of x
    error: Fraction = ZERO  # how far `zeros` may be from the truth, where that is irrational

    @property
    def reaches_zero(self) -> bool:
        return self.zeros[0] < inf and self.zeros[1] > -inf


def piecewise(
    start: Number, end: Number, low: Number, high: Number, curved: bool = False
) -> ExactLoss:
    """The loss ℓ(x) = sup over low ≤ s ≤ high of s·r, less s²/2 if it is `curved`.

    Here r is how far x is beyond [start, end], with its sign, and low ≤ 0 ≤ high. So ℓ is 0 on that
    interval, and its slope is `low` far to the left and `high` far to the right. Infinite slopes
    give the constraint start ≤ x ≤ end, or r²/2 if curved. Since ℓ(x) = sup of s·x − c(s),
    where c is the convex function `conjugate` below, c is indeed ℓ*.
    """

    def slope(x: Fraction) -> Number:  # the s that attains the sup
        s = low if x < start else high if x > end else ZERO
        return clip(x - clip(x, start, end), low, high) if curved else s

    def value(x: Fraction) -> Number:
        if isinstance(s := slope(x), float):  # an infinite slope
            return inf
        return s * x - conjugate(s) if s else ZERO

    def conjugate(s: Fraction) -> Fraction:
        return s * ((end if s > 0 else start) + (s / 2 if curved else 0)) if s else ZERO

    domain = low if start > -inf else ZERO, high if end < inf else ZERO
    zeros = start if low else -inf, end if high else inf
    return ExactLoss(value, conjugate, domain, zeros, slope, target=start)


@lru_cache
def logistic(y: int) -> ExactLoss:
    """log(1 + exp(−yx)), whose conjugate is the negative entropy of the probability |s|."""

    def value(x: Fraction) -> Fraction:
        at_right_sign = log_up(exp_up(-abs(x)) + ONE)
        return at_right_sign if (x > 0) == (y > 0) else at_right_sign + abs(x)

    return ExactLoss(
        value=value,
        conjugate=lambda s: x_log_x_up(abs(s)) + x_log_x_up(ONE - abs(s)),
        domain=(-ONE, ZERO) if y > 0 else (ZERO, ONE),
        zeros=(y * inf, y * inf),
        slope=lambda x: -y / (1 + math.exp(min(y * float(x), 700))),
        target=Fraction(y),
    )


def poisson(y: Fraction) -> ExactLoss:
    """exp(x) − yx − (y − y·log y). The true log y is between `below` and `above`, unless y = 0."""
    below, above = (-log_up(1 / y), log_up(y)) if y else (-ONE, -ONE)
    return ExactLoss(
        value=lambda x: exp_up(x) - y * (x + 1 - above),
        conjugate=lambda s: x_log_x_up(y + s) - y * below - s,
        domain=(-y, inf),
        zeros=(above, above) if y else (-inf, -inf),
        slope=lambda x: math.exp(min(float(x), 700)) - float(y),
        target=above,
        error=above - below,
    )


def stated_loss(name: str, parameters: dict[str, Any], y: Fraction) -> ExactLoss:
    """The manual's table of losses, for the observed value y."""
    match name:
        case "squared":
            return piecewise(y, y, -inf, inf, curved=True)
        case "huber" if (delta := Fraction(parameters["delta"])) > 0:
            return piecewise(y, y, -delta, delta, curved=True)
        case "absolute":
            return piecewise(y, y, -ONE, ONE)
        case "quantile" if 0 < (tau := Fraction(parameters["tau"])) < 1:
            return piecewise(y, y, -tau, 1 - tau)
        case "hinge" if abs(y) == 1:  # max(0, 1 − yx) = max(0, −y·(x − y))
            return piecewise(y, y, min(-y, ZERO), max(-y, ZERO))
        case "logistic" if abs(y) == 1:
            return logistic(int(y))
        case "poisson" if y >= 0:
            return poisson(y)
    raise ValueError(f"there is no {name!r} loss with {parameters} for the value {float(y):g}")


class ExactTerm(NamedTuple):
    """An observation, the bounds on a cell, or a ridge, which is a squared loss on one effect."""

    name: str  # "bounds", "ridge", the name of an observation's loss, or "unused" for a weight of 0
    cell: Any  # (i_t, j_t), or None for a ridge, which does not involve X
    weight: Fraction
    loss: ExactLoss

    def conjugate(self, z: Fraction) -> Number:
        """An upper bound on ℓ*(z/w). Shifting ℓ by its error adds at most |z/w|·error to that."""
        if not z:
            return ZERO  # since ℓ ≥ 0
        (low, high), s = self.loss.domain, z / self.weight
        margin = abs(s) * self.loss.error if self.loss.error else 0
        return rounded_up(self.loss.conjugate(s) + margin) if low <= s <= high else inf


class Side(NamedTuple):
    """The rows or the columns: A or B, and the set {p : 0 ≤ p ≤ caps, Σp ≤ total}.

    ‖X‖ is the largest trace norm of diag(p)^½ X diag(q)^½, for p and q in the two sides' sets. So a
    trace norm has its weights as caps and a total of inf, and a max norm has a total of 1.
    """

    features: Array
    caps: Array
    total: Number

    def support(self, a: Array) -> Fraction:
        """The largest Σ p_i·a_i over the set, for a ≥ 0: the largest a_i get their caps first."""
        if self.total == inf:
            return Fraction(*product(self.caps, a))
        result, unspent = ZERO, self.total
        for value, cap in sorted(zip(a, self.caps, strict=True), reverse=True):
            weight = min(cap, unspent)
            result, unspent = result + weight * value, unspent - weight
        return result

    def member(self, p: Array) -> Array:
        """Any vector p, moved into the set."""
        p = np.minimum(abs(exactly(p)), self.caps)
        return p if p.sum() <= self.total else p * (self.total / p.sum())


@dataclass(frozen=True)
class Problem:
    """The problem at the top of this file."""

    terms: list[ExactTerm]
    effects: Sparse  # C, as integers over `effects_denominator`
    effects_denominator: int
    sides: tuple[Side, Side]
    has_features: bool  # if not, A and B are identities
    form: str  # "lam", "radius" or "budget"
    parameter: Fraction  # its value
    is_exact: bool  # whether it has a budget of 0

    @cached_property
    def observed(self) -> dict[int, ExactTerm]:
        """The terms that are observations and count, by their number."""
        others = "bounds", "ridge", "unused"
        return {t: term for t, term in enumerate(self.terms) if term.name not in others}

    @cached_property
    def cells(self) -> set[Cell]:
        """The cells that a correction controls. With features, only the observed ones."""
        terms = self.observed.values() if self.has_features else self.terms
        return {term.cell for term in terms if term.cell}

    @cached_property
    def twins(self) -> dict[int, int]:
        """For a term without covariates, the term of its cell's bounds, which has the same x."""
        bounds = {term.cell: t for t, term in enumerate(self.terms) if term.name == "bounds"}
        lengths = np.bincount(self.effects.rows, minlength=len(self.terms))  # of the rows of C
        pairs = ((t, bounds.get(term.cell, t)) for t, term in enumerate(self.terms))
        return {t: twin for t, twin in pairs if t != twin and lengths[t] == lengths[twin]}

    @cached_property
    def kappa(self) -> Fraction:
        """The κ of `size_of_correction`, which is slow to find."""
        return least_gram_eigenvalue(self)

    def weighted_total(self, values: list[Number]) -> Number:
        """Σ w_t·values[t]."""
        return weighted_sum((term.weight for term in self.terms), values)


# 3. The upper bound: the objective of any feasible point is at least the optimum.


class ExactPoint(NamedTuple):
    """A point (X, θ), known by its predictions, and by upper bounds on each ℓ_t(x_t) and on ‖X‖."""

    x: Array
    losses: list[Number]
    norm: Number
    distance: Number = ZERO  # an upper bound on the norm of its difference from the stored X


def objective(problem: Problem, point: ExactPoint) -> Number:
    """An upper bound on the objective, or inf if the point is not proven to be feasible."""
    loss = problem.weighted_total(point.losses)
    if inf in (loss, point.norm):
        return inf
    if problem.form == "lam":
        return loss + problem.parameter * point.norm
    if problem.form == "radius":
        return loss if point.norm <= problem.parameter else inf
    return point.norm if loss <= problem.parameter else inf


def stored_point(problem: Problem, left: Array, right: Array, theta: Array) -> ExactPoint:
    """The point X = left @ right.T, with the effects θ."""
    a, b = (side.features for side in problem.sides)
    (u, u_denominator), (v, v_denominator) = product(a, left), product(b, right)
    entries = [u[term.cell[0]] @ v[term.cell[1]] if term.cell else 0 for term in problem.terms]
    theta, theta_denominator = integers(theta)
    of_x, of_theta = u_denominator * v_denominator, theta_denominator * problem.effects_denominator
    numerators = np.array(entries, dtype=object) * of_theta + problem.effects.times(theta) * of_x
    x = np.array([Fraction(numerator, of_x * of_theta) for numerator in numerators], dtype=object)
    losses = [term.loss.value(x_t) for term, x_t in zip(problem.terms, x, strict=True)]
    return ExactPoint(x, losses, norm_of_factors(problem, left, right))


def norm_of_factors(problem: Problem, left: Array, right: Array) -> Fraction:
    """An upper bound on ‖UVᵀ‖, where U is `left` and V is `right`.

    The trace norm of PQᵀ is at most ‖P‖_F·‖Q‖_F. So with U_i and V_j for the rows, that of
    diag(p)^½ UVᵀ diag(q)^½ is at most √(Σ p_i·|U_i|² · Σ q_j·|V_j|²). For a trace norm, it is
    tighter to bound each column's part of UVᵀ in this way, and to add the bounds up.
    """
    rows, cols = problem.sides
    (u, u_denominator), (v, v_denominator) = integers(left), integers(right)
    u, v = u * u, v * v
    parts = zip(u.T, v.T, strict=True) if rows.total == inf else [(u.sum(axis=1), v.sum(axis=1))]
    roots = (sqrt_up(rows.support(a) * cols.support(b)) for a, b in parts)
    return sum(roots, ZERO) / (u_denominator * v_denominator)


def corrected(
    problem: Problem, point: ExactPoint, factor: Fraction, changes: Changes
) -> ExactPoint:
    """The point (factor·X + E, factor·θ), for a matrix E that makes these changes to the cells.

    ‖factor·X + E‖ ≤ |factor|·‖X‖ + ‖E‖. An exact fit of a count y needs x = log y, for which a
    fraction stands in, so E also makes up that error. The cell's bounds must then hold to within
    the error, and those of a cell that E does not control must hold to within its `spill`.
    """
    factor = Fraction(factor)
    changes = {cell: Fraction(changes[cell]) for cell in changes.keys() & problem.cells}
    errors = {t.cell: t.loss.error for t in problem.terms if problem.is_exact and t.loss.error}
    sizes = {cell: abs(change) for cell, change in changes.items()}
    sizes |= {cell: sizes.get(cell, 0) + error for cell, error in errors.items()}
    norm, spill = size_of_correction(problem, sizes)
    if norm == inf:
        return point._replace(norm=inf, distance=inf)
    x, losses = point.x.copy() if factor == 1 else factor * point.x, list(point.losses)
    for t, term in enumerate(problem.terms):
        if term.cell in changes:
            x[t] += changes[term.cell]
        radius = errors.get(term.cell, 0) if term.cell in problem.cells else spill
        if radius and term.name == "bounds":
            losses[t] = max(term.loss.value(x[t] - radius), term.loss.value(x[t] + radius))
        elif x[t] != point.x[t]:
            losses[t] = term.loss.value(x[t])
    return ExactPoint(
        x, losses, abs(factor) * point.norm + norm, abs(factor - 1) * point.norm + norm
    )


def size_of_correction(problem: Problem, sizes: Changes) -> tuple[Number, Number]:
    """Bounds on ‖E‖, and on its spill into other cells, for an E that makes changes of these sizes.

    Without features E holds the changes themselves, and has the factorisations E·I and I·E.

    With features, let K be the Gram matrix of the linear map from E to the controlled cells. If
    K ⪰ κ·I with κ > 0, the least E has ‖E‖_F² ≤ Σ sizes²/κ. Then ‖E‖² ≤ rank·max p·max q·‖E‖_F²,
    and no cell (i, j) changes by more than |A_i|·|B_j|·‖E‖_F.
    """
    rows, cols = problem.sides
    n, m = len(rows.caps), len(cols.caps)
    if not any(sizes.values()):
        return ZERO, ZERO
    if not problem.has_features:
        matrix = np.zeros((n, m), dtype=object)
        for cell, size in sizes.items():
            matrix[cell] = size
        by_cols = norm_of_factors(problem, matrix, np.eye(m, dtype=object))
        return min(by_cols, norm_of_factors(problem, np.eye(n, dtype=object), matrix.T)), ZERO
    if problem.kappa <= 0:
        return inf, inf
    frobenius = sqrt_up(weighted_sum(sizes.values(), [*sizes.values()]) / problem.kappa)
    of_a, of_b = (sqrt_up((side.features**2).sum(axis=1).max()) for side in problem.sides)
    return sqrt_up(min(n, m) * max(rows.caps) * max(cols.caps)) * frobenius, of_a * of_b * frobenius


def least_gram_eigenvalue(problem: Problem) -> Fraction:
    """A lower bound on the eigenvalues of K, where K[(i, j), (k, l)] = (AAᵀ)[i, k]·(BBᵀ)[j, l].

    K is a principal submatrix of AAᵀ ⊗ BBᵀ. So if A and B have independent rows, the product of the
    least eigenvalues of AAᵀ and BBᵀ will do, and a large K need not be formed.
    """
    (a, a_denominator), (b, b_denominator) = (integers(side.features) for side in problem.sides)
    cells, denominator = problem.cells, (a_denominator * b_denominator) ** 2
    if len(cells) <= min(MAX_SIDES, a.shape[1] * b.shape[1]):
        a, b = a[[i for i, _ in cells]], b[[j for _, j in cells]]
        return -largest_eigenvalue(-(a @ a.T) * (b @ b.T)) / denominator
    if len(a) <= a.shape[1] and len(b) <= b.shape[1]:
        of_rows, of_cols = (max(-largest_eigenvalue(-side @ side.T), ZERO) for side in (a, b))
        return of_rows * of_cols / denominator
    return ZERO


# 4. The lower bound: weak duality.


def lower_bound(problem: Problem, z: Array, p: Array, q: Array) -> Fraction:
    """A lower bound on the optimum, from any number z_t for each term, and any weights p and q.

    Let Z hold the sum of the z_t in each cell, and let d be at least the dual norm of AᵀZB. If
    Cᵀz = 0, then Σ z_t·x_t = ⟨AᵀZB, X⟩ ≥ −d·‖X‖. By the definition of the conjugate,
    w_t·ℓ_t(x_t) ≥ z_t·x_t − w_t·ℓ_t*(z_t/w_t). Add these up, with c = Σ w_t·ℓ_t*(z_t/w_t):

        f(X, θ) + d·‖X‖ ≥ −c        for every X and θ.

    Divide by d, or put in d ≤ lam or ‖X‖ ≤ radius, for the bound on each form. No objective is
    negative, so 0 is the bound wherever this one fails.
    """
    (rows, cols), z = problem.sides, exactly(z)
    if problem.effects.transposed().times(integers(z)[0]).any():
        return ZERO
    d = dual_norm(*adjoint(problem, z), rows.member(p), cols.member(q))
    if d == inf:
        return ZERO
    if problem.form == "lam" and d > problem.parameter:
        z = z * -rounded_up(-problem.parameter / d)  # which keeps Cᵀz = 0, and makes d ≤ lam
    for t, twin in problem.twins.items():  # they have the same x, so only their sum matters above
        if excess := hint_excess(problem.terms[t], problem.terms[twin], z[t]):
            z[t], z[twin] = z[t] - Fraction(excess), z[twin] + Fraction(excess)
    conjugates = [term.conjugate(z_t) for term, z_t in zip(problem.terms, z, strict=True)]
    c = problem.weighted_total(conjugates)
    if c >= 0:
        return ZERO
    if problem.form == "lam":
        return -c
    if problem.form == "radius":
        return max(ZERO, -c - problem.parameter * d)
    return max(ZERO, (-c - problem.parameter) / d) if d else ZERO


def adjoint(problem: Problem, z: Array) -> tuple[Array, int]:
    """AᵀZB, as integers over one denominator."""
    (a, a_denominator), (b, b_denominator) = (integers(side.features) for side in problem.sides)
    z, z_denominator = integers(z)
    half = np.zeros((len(b), a.shape[1]), dtype=object)  # ZᵀA
    for term, z_t in zip(problem.terms, z, strict=True):
        if term.cell and z_t:
            i, j = term.cell
            half[j] += z_t * a[i]
    return half.T @ b, a_denominator * z_denominator * b_denominator


def dual_norm(matrix: Array, denominator: int, p: Array, q: Array) -> Number:
    """An upper bound d on the spectral norm of M = diag(p)^−½·G·diag(q)^−½, G = matrix/denominator.

    The spectral norm is the dual of the trace norm, so |⟨G, X⟩| ≤ d·‖X‖. Rounding p^−½ and q^−½ up
    cannot lower it. To keep the numbers short, M is then rounded to N, a matrix of whole units:
    ‖M‖₂ ≤ ‖N‖₂ + ‖M − N‖_F. Here ‖N‖₂² is the largest eigenvalue of NᵀN, and no entry of M − N
    exceeds one unit.
    """
    if matrix[p == 0].any() or matrix[:, q == 0].any():
        return inf
    if not matrix.any():
        return ZERO
    roots = ([sqrt_up(1 / weight) if weight else ZERO for weight in side] for side in (p, q))
    (a, a_denominator), (b, b_denominator) = (integers(np.array(side)) for side in roots)
    scaled = a[:, None] * matrix * b
    unit = Fraction(abs(scaled).max(), 2**GRID_BITS)
    whole = (scaled if len(p) >= len(q) else scaled.T) * unit.denominator // unit.numerator
    in_units = sqrt_up(largest_eigenvalue(whole.T @ whole)) + sqrt_up(Fraction(whole.size))
    return in_units * unit / (a_denominator * denominator * b_denominator)


# 5. The gap, as the manual's page "The certificate" defines it. Neither bound depends on this part.

# That page counts an optimum as 0 if it is below the cost of residuals that are these shares of the
# values' deviations and of the values, plus this share of the spread if a loss is never 0.
OF_DEVIATION, OF_VALUE, OF_SPREAD = Fraction(1, 10**12), Fraction(64, 2**52), Fraction(1, 2**53)


@dataclass(frozen=True)
class Verification:
    """lower ≤ optimum ≤ upper, exactly. `upper` is inf if no feasible point was found.

    `upper` is the objective of the stored answer, after any correction that makes it feasible.
    `violation` is that correction's relative size. `scale` is 0 unless the optimum counts as 0.
    """

    lower: Fraction
    upper: Fraction
    violation: Fraction
    scale: Fraction
    tol: float

    @property
    def gap(self) -> float:
        """(upper − lower)/max(upper, scale), or the violation if that is more, rounded up."""
        if self.upper == inf:
            return inf
        width = ratio(self.upper - self.lower, max(self.upper, self.scale))
        gap = max(width, min(self.violation, ONE))
        return float(gap) if float(gap) >= gap else math.nextafter(gap, inf)

    @property
    def confirmed(self) -> bool:
        """Whether the gap is at most `tol`."""
        return self.gap <= self.tol

    def __repr__(self) -> str:
        downwards = decimal.Context(prec=15, rounding=decimal.ROUND_FLOOR)
        upwards = decimal.Context(prec=15, rounding=decimal.ROUND_CEILING)
        lower = downwards.divide(*self.lower.as_integer_ratio())
        upper = upwards.divide(*self.upper.as_integer_ratio()) if self.upper < inf else inf
        verdict = "confirmed" if self.confirmed else "not confirmed"
        note = f", over {float(self.scale):.3g} since the optimum counts as 0" * bool(self.scale)
        bounds = f"{lower:g} <= optimum <= {upper:g}"
        return f"{verdict} at tol {self.tol:g}: {bounds}, a gap of {self.gap:.1e}{note}"


def proven(problem: Problem, claim: Claim, tol: float) -> Verification:
    """The whole proof: both bounds, and then their gap."""
    stored = stored_point(problem, claim.left, claim.right, claim.theta)
    for factor, changes in hint_corrections(problem, stored):
        point = corrected(problem, stored, factor, changes)
        if (upper := objective(problem, point)) < inf:
            break
    if point.norm == inf and problem.is_exact:
        require_at_most(MAX_SIDES, len(problem.cells), "exact cells under dependent features")
    p, q = map(hint_weights, problem.sides, claim.weights)
    lower = lower_bound(problem, hint_dual(problem, claim.dual, p, q), p, q)

    is_tight = upper == inf or upper - lower <= Fraction(tol) * upper
    scale = ZERO if is_tight else scale_of_zero(problem, stored, upper)
    is_moved = upper < inf and (point.distance or (point.x != stored.x).any())
    share = violation(problem, stored, point.distance, max(upper, scale)) if is_moved else ZERO
    return Verification(-rounded_up(-lower), rounded_up(upper), share, scale, tol)


def ratio(part: Number, whole: Number) -> Number:
    """part/whole, where 0/0 is 0."""
    if not part or whole == inf:
        return ZERO
    return part / whole if whole else inf


def deviations(problem: Problem) -> dict[int, Fraction]:
    """How far each observed value is above the mean of those with its loss.

    So that an outlier does not dominate, each step between the sorted values is first cut to 10
    times the range that all would span at their median size. Labels, and values that are all equal,
    are measured from 0.
    """
    result: dict[int, Fraction] = {}
    for name in {term.name for term in problem.observed.values()}:
        group = {t: term for t, term in problem.observed.items() if term.name == name}
        values, denominator = integers(np.array([term.loss.target for term in group.values()]))
        levels, level_of = np.unique(values, return_inverse=True)
        if len(levels) > 1 and name not in ("hinge", "logistic"):
            steps, weights = np.diff(levels), [term.weight for term in group.values()]
            longest = 10 * len(steps) * sorted(steps)[len(steps) // 2]
            values = np.array([0, *accumulate(min(x, longest) for x in steps)], object)[level_of]
            values = values - weighted_sum(weights, [*values]) / sum(weights)
        result |= zip(group, values * Fraction(1, denominator), strict=True)
    return result


def cost(problem: Problem, residuals: dict[int, Fraction]) -> Number:
    """What it adds to the objective if these observations are predicted that much too low."""
    pairs = [(problem.terms[t], r) for t, r in residuals.items()]
    if problem.form == "budget":  # a cell's first observation stands for any repeats
        return size_of_correction(problem, {term.cell: abs(r) for term, r in reversed(pairs)})[0]
    losses = [term.loss.value(term.loss.target - r) for term, r in pairs]
    return weighted_sum((term.weight for term, _ in pairs), losses)


def scale_of_zero(problem: Problem, stored: ExactPoint, upper: Number) -> Fraction:
    """A thousandth of the spread if the optimum is proven to be 0 to double precision, or else 0.

    No gap can be relative to 0, which a ball, a budget or effects can make the optimum. The spread
    is the cost of predicting each value by the mean.
    """
    has_effects, is_norm = problem.effects.values.any(), problem.form == "budget"
    if problem.form == "lam" and not has_effects:
        return ZERO
    deviation = deviations(problem)
    losses = {t: term.loss for t, term in problem.observed.items()}
    spread = cost(problem, deviation)
    if not is_norm:
        spread = min(spread, cost(problem, {t: loss.target for t, loss in losses.items()}))
    if not upper < spread / 1000 < inf:
        return ZERO
    of_value = OF_VALUE if has_effects or is_norm else ZERO
    rounding = {
        t: OF_DEVIATION * abs(deviation[t]) + of_value * abs(loss.target)
        for t, loss in losses.items()
        if is_norm or loss.reaches_zero
    }
    negligible = max(cost(problem, rounding), cost(problem, {t: -r for t, r in rounding.items()}))
    if len(rounding) < len(losses):  # some loss only tends to 0
        negligible += OF_SPREAD * spread
    if upper > negligible and problem.form == "radius":  # the ball may hold a better fit
        fits = (corrected(problem, stored, *hint) for hint in hint_fits(problem, stored))
        upper = min(objective(problem, point) for point in fits)
    return spread / 1000 if upper <= negligible else ZERO


def violation(problem: Problem, stored: ExactPoint, distance: Fraction, upper: Fraction) -> Number:
    """How far the stored point is from the feasible one that gave the upper bound, relatively.

    Under a budget this is their `distance` over that bound, and loss/budget − 1. An exact fit also
    measures the distance against the spread. A bound's overshoot is over the mean deviation.
    """
    terms, deviation, shares = problem.terms, deviations(problem), [ZERO]
    bounds = {t for t, term in enumerate(terms) if term.name == "bounds"}
    if problem.form == "budget":
        shares.append(ratio(distance, upper))
        if problem.is_exact:
            return max(*shares, ratio(distance, cost(problem, deviation) or inf))
        losses = [ZERO if t in bounds else loss for t, loss in enumerate(stored.losses)]
        shares.append(problem.weighted_total(losses) / problem.parameter - 1)
    mean_deviation = ratio(sum(map(abs, deviation.values())), len(deviation)) or ONE
    outside = ((stored.x[t], terms[t].loss.zeros) for t in bounds if stored.losses[t])
    return max(shares + [abs(clip(x, *ends) - x) / mean_deviation for x, ends in outside])


# 6. Reading the archive.

FORMAT, VERSIONS = "convexmc solution", (1, 2)
MAX_SIDES, MAX_OBSERVATIONS = 600, 40_000  # as for the SDP
# These keep a check within a minute.
MAX_EFFECTS, MAX_COVARIATES, MAX_NUMBERS, MAX_BOUNDS = 10_000, 30, 500_000, 90_000


class LimitError(ValueError):
    """The archive is sound, but is past one of the checker's limits."""


class Claim(NamedTuple):
    """What the solver claims: a point, a number for each term, a norm's best weights, and a tol."""

    left: Floats
    right: Floats
    theta: Floats
    dual: Floats
    weights: tuple[Floats, Floats]
    tol: float


def require(condition: Any, message: str) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError(message)


def require_at_most(limit: int, count: int, what: str) -> None:
    """Raise LimitError if there are too many of something."""
    if count > limit:
        raise LimitError(f"{count:,} {what} are past the exact checker's limit of {limit:,}")


class Archive(dict[str, Any]):
    """The arrays of an archive, by name, with checked ways to read them."""

    def floats(self, name: str, *shape: int, least: float = -inf) -> Floats:
        """An array of finite numbers, of this shape."""
        array = self[name]
        require(array.dtype == float and array.shape == shape, f"{name} must be {shape} floats")
        require(np.isfinite(array).all() and (array >= least).all(), f"{name} is out of range")
        return array

    def indices(self, name: str, size: int) -> Any:
        """A vector of integers from 0 to size − 1."""
        array = self[name]
        require(array.dtype.kind in "iu" and array.ndim == 1, f"{name} must be integers")
        require(((array >= 0) & (array < size)).all(), f"{name} is out of range")
        return array.astype(np.int64)

    def holds(self, name: str) -> bool:
        """Whether any part of this matrix is present, dense or sparse."""
        return any(name + part in self for part in ("", "_shape", "_rows", "_cols", "_values"))

    def matrix(self, name: str, height: int) -> Sparse:
        """A dense or sparse matrix. One that is absent has no columns."""
        if name in self or not self.holds(name):
            width = self[name].shape[1] if name in self else 0
            dense = self.floats(name, height, width) if width else np.zeros((height, 0))
            (i, j), values = dense.nonzero(), dense[dense != 0]
        else:
            stored_height, width = self[f"{name}_shape"].tolist()
            require(stored_height == height, f"{name} must have {height} rows")
            i, j = self.indices(f"{name}_rows", height), self.indices(f"{name}_cols", width)
            values = self.floats(f"{name}_values", len(i))
        require_at_most(MAX_NUMBERS, len(values), f"numbers in {name}")
        return Sparse(i, j, values, (height, width))


def stated_side(archive: Archive, header: Any, axis: int) -> tuple[Side, Any, Floats, Floats]:
    """The rows, for axis 0, or the columns; their new numbers; the claimed factor and weights.

    A row that has no term and is 0 in X is left out. The optimum stays the same: dropping a row
    raises no norm, and nor does adding a row of zeros.
    """
    side, factor_name, p = (("row", "left", "p"), ("col", "right", "q"))[axis]
    size, name = header["shape"][axis], f"{side}_features"
    entries = archive.matrix(name, size)
    length = entries.shape[1] if archive.holds(name) else size
    factor = archive.floats(factor_name, length, archive["left"].shape[1])
    used = np.arange(size) if "lower_bounds" in archive else archive.indices(f"{side}s", size)
    if archive.holds(name):
        used, kept = np.unique(used), np.arange(length)
        require_at_most(MAX_NUMBERS, len(used) * length, f"numbers in {name}")
    else:
        used = kept = np.union1d(used, np.flatnonzero(factor.any(axis=1)))
        entries = Sparse(used, np.arange(len(used)), np.ones(len(used)), (size, len(used)))
    require_at_most(MAX_SIDES, len(kept), ("rows", "columns")[axis])
    place = {i: k for k, i in enumerate(used.tolist())}
    features = np.zeros((len(used), len(kept)), dtype=object)
    for i, k, value in zip(entries.rows, entries.cols, exactly(entries.values), strict=True):
        if i in place:
            features[place[i], k] += value

    caps_name, total = {
        "trace": (None, inf),
        "weighted": (p, inf),
        "max": (None, ONE),
        "local": (f"{side}_caps", ONE),
    }[header["norm"]]
    caps = archive.floats(caps_name, length, least=0) if caps_name else np.ones(length)
    best = archive.floats(f"dual_{p}", length) if f"dual_{p}" in archive else caps
    return Side(features, exactly(caps[kept]), total), place, factor[kept], best[kept]


def stated_observations(archive: Archive, header: Any) -> Iterator[ExactTerm]:
    """A term for each observation. One of weight 0 gets a loss that is 0 everywhere."""
    (n, m), count = header["shape"], len(archive["rows"])
    rows, cols = archive.indices("rows", n).tolist(), archive.indices("cols", m).tolist()
    values, weights = archive.floats("values", count), archive.floats("weights", count, least=0)
    for i, j, y, weight in zip(rows, cols, exactly(values), exactly(weights), strict=True):
        own = header["loss_parameters"]["losses"][j] if header["loss"] == "bycolumn" else header
        loss = stated_loss(own["loss"], own["loss_parameters"], y)
        term = ExactTerm(own["loss"], (i, j), weight, loss)
        yield term if weight else ExactTerm("unused", (i, j), ONE, between(-inf, inf))


@lru_cache(maxsize=16)
def between(low: float, high: float) -> ExactLoss:
    """The constraint low ≤ x ≤ high, which many cells may share."""
    start, end = (x if math.isinf(x) else Fraction(x) for x in (low, high))
    return piecewise(start, end, -inf, inf)


def stated_bounds(archive: Archive, n: int, m: int) -> tuple[list[ExactTerm], Floats]:
    """A term for each cell, if there are bounds, and the claimed multipliers of those bounds."""
    if "lower_bounds" not in archive and "upper_bounds" not in archive:
        return [], np.zeros(0)
    require_at_most(MAX_BOUNDS, n * m, "cells with bounds")
    low, high = (np.broadcast_to(archive[f"{end}_bounds"], (n, m)) for end in ("lower", "upper"))
    require(low.dtype == high.dtype == float, "its bounds must be floats")
    require(((low <= high) & (low < inf) & (high > -inf)).all(), "its bounds cross")
    binding, multipliers = archive.matrix("binding", n), np.zeros((n, m))
    np.add.at(multipliers, (binding.rows, binding.cols), binding.values)
    losses = zip(np.ndindex(n, m), map(between, low.flat, high.flat), strict=True)
    return [ExactTerm("bounds", cell, ONE, loss) for cell, loss in losses], multipliers.ravel()


def stated_effects(
    archive: Archive, header: Any, terms: list[ExactTerm]
) -> tuple[Sparse, Floats, Any]:
    """C, the claimed θ = (μ, a, b, β), and the ridges' terms, whose rows of C come last.

    Only an observation has covariates, so the bounds are on the prediction without their part. An
    effect that is in no term, and is stored as 0, is left out with its ridge.
    """
    (n, m), names = header["shape"], header.get("effects", [])
    require({*names} <= {"mean", "rows", "cols"}, f"its effects are {names!r}")
    i, j = np.array([term.cell for term in terms], dtype=np.int64).reshape(-1, 2).T
    entries, ridges = [], np.zeros(0)  # those of C, and a ridge for each of its columns so far
    kinds = ("mean", 0 * i, 1, None), ("rows", i, n, "row_ridge"), ("cols", j, m, "col_ridge")
    for name, index, width, member in kinds:
        if name in names:
            entries.append((np.arange(len(i)), len(ridges) + index, np.ones(len(i))))
            ridge = archive.floats(member, *archive[member].shape, least=0) if member else 0.0
            ridges = np.append(ridges, np.broadcast_to(ridge, width))
    t, k, c, (_, width) = archive.matrix("covariates", len(archive["rows"]))
    require_at_most(MAX_COVARIATES, np.bincount(t, minlength=1).max(), "covariates")
    entries.append((t, len(ridges) + k, c))
    ridges = np.append(ridges, np.zeros(width))

    theta = archive.floats("theta", len(ridges)) if "theta" in archive else np.zeros(len(ridges))
    used = np.union1d(np.concatenate([k for _, k, _ in entries]), np.flatnonzero(theta))
    require_at_most(MAX_EFFECTS, len(used), "effects")
    ridged = used[ridges[used] > 0]
    entries.append((len(terms) + np.arange(len(ridged)), ridged, np.ones(len(ridged))))
    t, k, c = map(np.concatenate, zip(*entries, strict=True))
    effects = Sparse(t, np.searchsorted(used, k), c, (len(terms) + len(ridged), len(used)))
    square = stated_loss("squared", {}, ZERO)
    return (
        effects,
        theta[used],
        [ExactTerm("ridge", None, w, square) for w in exactly(ridges[ridged])],
    )


def exact_fit(terms: list[ExactTerm]) -> Iterator[ExactTerm]:
    """The terms under a budget of 0, which confines each prediction to the zeros of its loss."""
    counts: dict[Cell, Fraction] = {}  # a correction can reach only one logarithm in a cell
    for name, cell, _, loss in terms:
        require(loss.reaches_zero, "no matrix fits it exactly")
        is_alone = name != "poisson" or counts.setdefault(cell, loss.domain[0]) == loss.domain[0]
        require(is_alone, "no matrix is proven to fit it")
        constraint = piecewise(*loss.zeros, -inf, inf)
        yield ExactTerm(name, cell, ONE, constraint._replace(target=loss.target, error=loss.error))


def stated(archive: Archive) -> tuple[Problem, Claim]:
    """The problem that an archive states, and the solver's claim about it."""
    header = json.loads(archive["header"].item())
    require(header["format"] == FORMAT, f"its format is {header['format']!r}")
    if header["version"] not in VERSIONS:
        raise LimitError(f"format version {header['version']} needs a newer checker")
    ((form, parameter),) = header["form"].items()
    require(form in ("lam", "radius", "budget") and parameter >= 0, "its form is unknown")
    require(0 <= header["tol"] < inf, "its tol is out of range")
    require_at_most(MAX_OBSERVATIONS, len(archive["rows"]), "observations")
    rows, row_place, left, p = stated_side(archive, header, 0)
    cols, col_place, right, q = stated_side(archive, header, 1)
    require_at_most(MAX_SIDES, len(left) + len(right), "rows and columns")

    bounds, multipliers = stated_bounds(archive, *header["shape"])
    terms = [*stated_observations(archive, header), *bounds]
    effects, theta, ridges = stated_effects(archive, header, terms)
    terms = [
        ExactTerm(name, (row_place[i], col_place[j]), w, loss) for name, (i, j), w, loss in terms
    ]
    dual = np.r_[archive.floats("dual", len(archive["rows"])), multipliers, np.zeros(len(ridges))]
    numerators, denominator = integers(effects.values)
    is_exact = form == "budget" and parameter == 0
    problem = Problem(
        terms=list(exact_fit(terms + ridges)) if is_exact else terms + ridges,
        effects=effects._replace(values=numerators),
        effects_denominator=denominator,
        sides=(rows, cols),
        has_features=archive.holds("row_features") or archive.holds("col_features"),
        form=form,
        parameter=Fraction(parameter),
        is_exact=is_exact,
    )
    return problem, Claim(left, right, theta, dual, (p, q), header["tol"])


def read_archive(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Every array of an .npz archive, once each of its bytes has been checked."""
    with open(path, "rb") as file:
        try:
            arrays: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            # NumPy may stop reading a member short of its checksum, and zipfile does not compare
            # the members that it found with their number, which stands near the archive's end.
            file.seek(-12, os.SEEK_END)
            if int.from_bytes(file.read(2), "little") != len(arrays) or arrays.zip.testzip():
                raise ValueError("a member is lost, or fails its checksum")
            return dict(arrays)
        except Exception as error:  # damage fails in the zip, compression or array layer
            raise ValueError(f"{path} is damaged, or is no .npz archive: {error}") from None


def verify(source: Any, tol: float | None = None) -> Verification:
    """Prove bounds from an archive's path, or from a dict of its arrays.

    `tol` is the stored one unless it is given. Bad input raises ValueError.
    """
    is_valid = tol is None or (isinstance(tol, Real) and 0 <= tol < inf)
    require(is_valid, f"tol must be a finite number that is not negative, got {tol!r}")
    is_read = isinstance(source, dict)
    arrays, name = (source, "the archive") if is_read else (read_archive(source), source)
    try:
        problem, claim = stated(Archive(arrays))
        with np.errstate(all="ignore"):  # a hint may overflow
            return proven(problem, claim, claim.tol if tol is None else float(tol))
    except LimitError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"missing or not understood: {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is no {FORMAT}: {reason}") from None


# 7. Hints. Nothing from here on needs to be believed.

FAR = 750  # a margin at which a loss that only tends to 0 is below every float
CG_STEPS, SIGN_ROUNDS = 200, 8


def hint_log(x: decimal.Decimal) -> float:
    """Roughly log x."""
    return math.log(clip(float(x), 1e-308, 1e308))


def hint_root(matrix: Array) -> Floats:
    """An L with LLᵀ ≈ λ·I − matrix, where λ is the largest eigenvalue."""
    values, vectors = np.linalg.eigh(matrix.astype(float))
    return np.round(vectors * np.sqrt(values[-1] - values) * 2**55) / 2**55


def hint_weights(side: Side, p: Floats) -> Floats:
    """min(t·|p|, caps), with the t that makes the sum reach the total. It is piecewise linear."""
    caps, p = side.caps.astype(float), np.abs(p)
    knots = np.sort(np.append(0, caps[p > 0] / p[p > 0]))
    t = np.interp(1, np.minimum(np.outer(knots, p), caps).sum(axis=1), knots)
    return caps if side.caps.sum() <= side.total else np.fmin(t * p, caps)


def confined(
    problem: Problem, point: ExactPoint, changes: Changes, all_terms: bool = False
) -> Changes:
    """The changes nearest to these that meet the bounds, or that make all losses 0."""
    changes = dict(changes)
    for term, x, loss in zip(problem.terms, point.x, point.losses, strict=True):
        is_confined = term.name == "bounds" or (all_terms and term.loss.reaches_zero)
        if is_confined and (loss or term.cell in changes):
            changes[term.cell] = clip(x + changes.get(term.cell, 0), *term.loss.zeros) - x
    return changes


def hint_fits(problem: Problem, point: ExactPoint) -> list[tuple[Fraction, Changes]]:
    """Corrections that make the loss 0: scale until all margins are 1, or change each cell."""
    fits = [(ONE, confined(problem, point, {}, all_terms=True))]
    if {term.name for term in problem.observed.values()} == {"hinge"}:
        margin = min(term.loss.target * point.x[t] for t, term in problem.observed.items())
        fits = [(rounded_up(max(ONE, 1 / margin)), {}), *fits] if margin > 0 else fits
    return fits


def hint_corrections(problem: Problem, point: ExactPoint) -> Iterator[tuple[Fraction, Changes]]:
    """Factors and changes that may make the point feasible, the most promising first."""
    if problem.is_exact:
        fits = hint_fits(problem, point)
        if len(fits) > 1 and not problem.has_features:
            fits.sort(key=lambda hint: corrected(problem, point, *hint).norm)
        yield from fits
        return
    yield ONE, (start := confined(problem, point, {}))
    if problem.form != "budget" or (problem.has_features and problem.kappa <= 0):
        return

    # Each loss pulls its cell towards its nearest zero, like a spring with the loss's own slope.
    gradient, stiffness = defaultdict[Cell, float](float), defaultdict[Cell, float](float)
    inside = corrected(problem, point, ONE, start)
    for t, (_, cell, weight, loss) in problem.observed.items():
        x, force = inside.x[t], float(weight) * loss.slope(inside.x[t])
        gradient[cell] += force
        length = float(x - clip(x, *loss.zeros)) if loss.reaches_zero else FAR
        stiffness[cell] += abs(force / length) if length else 0
    way = {cell: Fraction(-gradient[cell] / k) for cell, k in stiffness.items() if k}
    way = confined(problem, inside, way)
    # By convexity, no step shorter than the tangent's meets the budget.
    descent = -sum(gradient[cell] * float(change) for cell, change in way.items())
    excess = problem.weighted_total(inside.losses) - problem.parameter
    step = rounded_up(excess / Fraction(descent / 1.02)) if descent > 0 else ONE
    while 0 < step < 2:
        steps = downhill(problem, inside, {cell: min(step, ONE) * way[cell] for cell in way})
        yield ONE, steps | {cell: change + steps.get(cell, 0) for cell, change in start.items()}
        step *= 2


def downhill(problem: Problem, point: ExactPoint, changes: Changes) -> Changes:
    """The changes, but for those that raise a cell's loss, as when its observations disagree."""
    counts = Counter(term.cell for term in problem.observed.values())
    rises = defaultdict[Cell, Number](Fraction)
    for t, (_, cell, weight, loss) in problem.observed.items():
        if counts[cell] > 1 and cell in changes:
            rises[cell] += weight * (loss.value(point.x[t] + changes[cell]) - point.losses[t])
    return {cell: change for cell, change in changes.items() if rises[cell] <= 0}


def hint_excess(term: ExactTerm, bounds: ExactTerm, z: Fraction) -> Fraction:
    """How far an observation's z is beyond its slopes at the bounds, which then take over."""
    low, high = (x if isinstance(x, float) else term.loss.slope(x) for x in bounds.loss.zeros)
    slope = clip(own := z / term.weight, low, high)
    return z - term.weight * Fraction(slope) if slope != own and abs(slope) < inf else ZERO


def hint_dual(problem: Problem, claim: Floats, p: Floats, q: Floats) -> Array:
    """A z near the stored one, with Cᵀz = 0 and with every conjugate finite."""
    terms = problem.terms
    domains = np.array([[term.weight * end for end in term.loss.domain] for term in terms], object)
    domains[[*problem.twins]] += domains[[*problem.twins.values()]]  # the bounds can take over
    domains = domains.reshape(-1, 2).T  # the lower ends, and the upper ends
    z = np.clip(exactly(claim), *domains)
    if not problem.effects.values.any():
        return z

    # An entry has room to change if its row and column are heavy, and it is far from its ends.
    floats, (low, high) = z.astype(float), domains.astype(float)
    shares, signed, signs = np.ones(len(z)), (low == 0) | (high == 0), np.sign(floats)
    if not problem.has_features:
        shares = np.sqrt([p[term.cell[0]] * q[term.cell[1]] if term.cell else 0 for term in terms])
        shares = np.fmax(shares / shares.max(), 1e-8)
    shares[(floats == 0) & [term.name == "bounds" for term in terms]] = 0  # inactive bounds
    for _ in range(SIGN_ROUNDS):
        room = np.where(signed, np.abs(floats) / (np.abs(floats).max() or 1), 1.0)
        for end in low, high:
            room = np.fmin(room, np.abs(1 - floats / end) + 0.01)
        z = balanced(problem, floats, room * shares)
        crossed = signed & (np.sign(z) * signs < 0)
        if not crossed.any():  # scaling keeps Cᵀz = 0, and brings z within the other ends
            inside = np.clip(z, *domains)
            shrink = min(inside[inside != z] / z[inside != z], default=ONE)
            return z * -rounded_up(-shrink) if shrink < 1 else z
        # An entry that crossed an end at 0 is likely 0 at the optimum, as is any with less room.
        floats = np.where(crossed | (signed & (room < room[crossed].max())), 0.0, floats)
    return z


def balanced(problem: Problem, z: Floats, room: Floats) -> Array:
    """Nearly the nearest z with Cᵀz = 0, by Σ change²/room.

    Conjugate gradients come close. Then the few terms with the most room for each effect make the
    equation exact. A ridge's term has all the room, and takes up the sum of its effect alone.
    """
    t, k, numerators, shape = problem.effects
    c = (numerators / problem.effects_denominator).astype(float)
    is_ridge = np.array([term.name == "ridge" for term in problem.terms])
    totals = np.bincount(k, np.where(is_ridge, inf, room)[t] * c * c)
    scaled = Sparse(t, k, c / np.sqrt(np.where(totals > 0, totals, inf))[k], shape)
    z, room = projected(scaled, z, room), np.where(is_ridge, inf, room)

    whole, denominator = integers(z)
    sums, merit = problem.effects.transposed().times(whole), np.abs(c) * room[t]
    order = np.flatnonzero(merit > 0)
    order = order[np.lexsort((-merit[order], k[order]))]  # by effect, and the most room first
    rank = np.arange(len(order)) - np.searchsorted(k[order], k[order])
    for count in 2, 16, len(z):
        equations = [defaultdict(int, {-1: total}) for total in sums]
        for entry in np.flatnonzero(np.isin(t, t[order[rank < count]])):
            equations[k[entry]][int(t[entry])] += numerators[entry]
        if (change := solved(equations, np.log(room))) is not None:
            z = exactly(z)
            for term in change.keys() - {-1}:
                z[term] += change[term] / denominator
            return z
    return exactly(z)


def projected(effects: Sparse, z: Floats, room: Floats) -> Floats:
    """z after conjugate gradients on the equations Cᵀ(z − room·Cu) = 0 for u."""
    transposed, unit = effects.transposed(), np.abs(z).max() or 1
    z = z / unit
    residual = direction = transposed.times(z)
    noise = 1e-14 * np.linalg.norm(transposed._replace(values=abs(effects.values)).times(abs(z)))
    for _ in range(CG_STEPS):
        if not (size := residual @ residual) > noise**2:
            break
        image = effects.times(direction)
        z = z - size / (room * image @ image) * room * image
        residual = transposed.times(z)
        direction = residual + residual @ residual / size * direction
    return np.nan_to_num(z * unit, posinf=0, neginf=0)


def solved(equations: list[Any], log_room: Floats) -> dict[int, Fraction] | None:
    """A solution u of the equations Σ_t e[t]·u[t] = 0 with u[−1] = 1, or None if there is none.

    This is Gaussian elimination in integers. Taking the shortest equation first keeps the others
    sparse, and dividing by common factors keeps their numbers short.
    """
    eliminated = []
    equations = [{t: c for t, c in equation.items() if c} for equation in equations]
    while equations:
        equation = equations.pop(np.argmin([*map(len, equations)]))
        if not (unknowns := equation.keys() - {-1}):
            if equation:
                return None
            continue
        divisor = math.gcd(*equation.values())
        equation = {t: c // divisor for t, c in equation.items()}
        pivot = max(unknowns, key=lambda t: math.log(abs(equation[t])) + log_room[t])
        eliminated.append((pivot, equation))
        for other in (other for other in equations if pivot in other):
            if other[pivot] % equation[pivot]:
                divisor = math.gcd(*other.values())
                other.update({t: c // divisor * equation[pivot] for t, c in other.items()})
            multiple = other[pivot] // equation[pivot]
            for t, c in equation.items():
                other[t] = other.get(t, 0) - multiple * c
                if not other[t]:
                    del other[t]
    solution = {-1: ONE}
    for pivot, equation in reversed(eliminated):
        known = sum((c * solution[t] for t, c in equation.items() if t in solution), ZERO)
        solution[pivot] = -known / equation[pivot]
    return solution


def main() -> int:
    """Check one file. The exit status is 0 if its tol is proven, 1 if not, and 2 for bad input."""
    parser = argparse.ArgumentParser(description="Confirm a saved solution in exact arithmetic.")
    parser.add_argument("file", help="an .npz archive that convexmc saved")
    parser.add_argument("--tol", type=float, help="the gap to confirm; by default the stored one")
    args = parser.parse_args()
    try:
        verification = verify(args.file, args.tol)
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 2
    print(verification)
    return 0 if verification.confirmed else 1


if __name__ == "__main__":
    sys.exit(main())
