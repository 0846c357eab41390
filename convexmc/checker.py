"""The exact checker: it proves lower ≤ optimum ≤ upper for a solution that convexmc saved.

    python checker.py solution.npz

This file needs only NumPy, and shares no code with the package on purpose. The manual's page
"The exact checker" explains the proof and the archive.

The unknowns are a real matrix X, which may have to have a structure, and a vector θ of effects. The
table is T = A X Bᵀ, where A and B are given features, or identities. Each term t of the problem has
a row M_t of coefficients on the cells of T, a row C_t of coefficients on θ, a weight w_t > 0 and a
convex loss ℓ_t ≥ 0, which is infinite where a constraint fails. Its prediction x_t and the total
loss f are

    x_t = ⟨M_t, A X Bᵀ⟩ + C_t·θ,        f(X, θ) = Σ_t w_t·ℓ_t(x_t).

    minimise f + lam·‖X‖    |    f subject to ‖X‖ ≤ radius    |    ‖X‖ subject to f ≤ budget

Parts 1 to 4 prove the two bounds in integers and fractions. Part 5 defines their gap, and part 6
states the problem of an archive in this form. Part 7 finds hints, mostly in floating point. The
proof holds whatever a hint is, so a wrong one can only widen the gap.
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
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate
from math import inf
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Number: TypeAlias = Any  # a Fraction or ±inf, and never a finite float
Array: TypeAlias = Any  # a NumPy array of such numbers, or of Python's unbounded integers
Floats: TypeAlias = Any  # a NumPy array of float64
Changes: TypeAlias = dict[int, Fraction]  # what a correction to X adds to some terms' entries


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


def inverse_roots(squares: Iterable[Fraction]) -> tuple[Array, int]:
    """Numbers ≥ 1/√x, or 0 where x is, as integers over one denominator."""
    return integers(np.array([sqrt_up(ONE / x) if x else ZERO for x in squares]))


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

    def where(self, kept: Any) -> Sparse:
        """The matrix of only those entries that the mask marks."""
        return Sparse(self.rows[kept], self.cols[kept], self.values[kept], self.shape)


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
        case "poisson" | "softmax" if y >= 0:  # for the softmax, see `stated_normalisers`
            return poisson(y)
    raise ValueError(f"there is no {name!r} loss with {parameters} for the value {float(y):g}")


class ExactTerm(NamedTuple):
    """An observation, a constraint, the bounds on a cell, or a ridge on one effect.

    Its *entry* is ⟨M_t, A X Bᵀ⟩. Terms that have the same `entry` number, which is that of the
    first of them, have the same entry for every X, as the observations and the bounds of one cell
    do.
    """

    name: str  # that of an observation's loss, "unused" if its weight is 0, or the kind of term
    entry: int
    weight: Fraction
    loss: ExactLoss

    @property
    def is_limit(self) -> bool:
        return self.name in ("constraint", "bounds")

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


class Structure(NamedTuple):
    """The X with X[i, j] = signs[i, j]·ξ[classes[i, j]] for some vector ξ, which form a subspace.

    Without a structure, each cell is a class. The signs are ±1, or are 0 in the whole of a class.
    """

    classes: Any
    signs: Any
    is_semidefinite: bool  # whether X must also be so

    @property
    def ties_cells(self) -> bool:
        return bool(self.classes.max(initial=-1) + 1 < self.classes.size)

    def sums(self, matrix: Array) -> Array:
        """The sum of each class, with its signs."""
        result = np.zeros(self.classes.max(initial=-1) + 1, dtype=object)
        np.add.at(result, self.classes, self.signs * matrix)
        return result

    def shares(self) -> tuple[Array, int]:
        """The inverse of the size of each class, as integers over one denominator."""
        sizes = np.bincount(self.classes.ravel()).astype(object)
        return (common := math.lcm(*{*sizes})) // sizes, common

    def projected(self, matrix: Array) -> tuple[Array, int]:
        """P(matrix), the orthogonal projection onto the subspace: each class takes its mean."""
        shares, denominator = self.shares()
        return self.signs * (self.sums(matrix) * shares)[self.classes], denominator


@dataclass(frozen=True)
class Problem:
    """The problem at the top of this file.

    A row of M picks one cell of the table, or else combines distinct cells that are cells of X.
    """

    terms: list[ExactTerm]
    operator: Sparse  # M, as integers over `operator_denominator`; the cells of T go by rows
    operator_denominator: int
    effects: Sparse  # C, as integers over `effects_denominator`
    effects_denominator: int
    twins: dict[int, int]  # for an observation, the term of its cell's bounds if x is the same
    sides: tuple[Side, Side]
    structure: Structure
    has_features: bool  # if not, A and B are identities
    form: str  # "lam", "radius" or "budget"
    parameter: Fraction  # its value
    is_exact: bool  # whether it has a budget of 0

    @cached_property
    def observed(self) -> dict[int, ExactTerm]:
        """The terms that are observations and count, by their number."""
        others = "constraint", "bounds", "ridge", "unused"
        return {t: term for t, term in enumerate(self.terms) if term.name not in others}

    @cached_property
    def features(self) -> tuple[Array, Array, int]:
        """A and B as integers, and the product of their denominators."""
        (a, a_denominator), (b, b_denominator) = (integers(side.features) for side in self.sides)
        return a, b, a_denominator * b_denominator

    def rows_and_columns(self, cells: Any) -> Any:
        """Where these cells are in the table."""
        return np.divmod(cells, len(self.sides[1].features))

    @cached_property
    def picked(self) -> dict[int, int]:
        """The cell that each entry is, if the entries with coefficients are all distinct cells."""
        t, cells, values, _ = self.operator
        if (values != self.operator_denominator).any() or len(np.unique(t)) < len(t):
            return {}
        return {
            k: cell for k, cell in zip(t.tolist(), cells, strict=True) if self.terms[k].entry == k
        }

    @cached_property
    def is_separable(self) -> bool:
        """Whether each entry is a cell of X in a class of its own, and so can be changed alone."""
        cells, (classes, signs, _) = [*self.picked.values()], self.structure
        if self.has_features or not cells:
            return False
        return bool(len(np.unique(classes.flat[cells])) == len(cells) and signs.flat[cells].all())

    @cached_property
    def squared_lengths(self) -> Array:
        """For each term, |AᵀM_tB|², the sum of the squares of its coefficients on X."""
        (a, b, denominator), (t, cells, values, shape) = self.features, self.operator
        i, j = self.rows_and_columns(cells)
        squares = Sparse(t, j, values**2 * (a * a).sum(axis=1)[i], shape).times((b * b).sum(axis=1))
        return squares * Fraction(1, denominator * self.operator_denominator) ** 2

    @cached_property
    def prices(self) -> Callable[[tuple[int, ...]], Array | None]:
        """`inverse_gram_bound`, which is slow, with its results kept."""
        return cache(partial(inverse_gram_bound, self))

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
    """The point P(X) for X = left @ right.T, with the effects θ. ‖P(X)‖ ≤ ‖X‖ + ‖P(X) − X‖."""
    norm, distance, scale = norm_of_factors(problem, left, right), ZERO, 1
    if problem.structure.ties_cells:
        matrix, denominator = product(left, right.T)
        means, common = problem.structure.projected(matrix)
        if distance := norm_of_matrix(problem, means - common * matrix) / (denominator * common):
            left, right, scale = means, np.eye(len(right), dtype=object), denominator * common
    a, b, of_features = problem.features
    (u, u_denominator), (v, v_denominator) = product(a, left), product(b, right)
    cells, places = np.unique(problem.operator.cols, return_inverse=True)
    table = [u[i] @ v[j] for i, j in zip(*problem.rows_and_columns(cells), strict=True)]
    entries = problem.operator._replace(cols=places).times(np.array(table, dtype=object))
    of_x = u_denominator * v_denominator * of_features * scale * problem.operator_denominator
    theta, theta_denominator = integers(theta)
    of_theta = theta_denominator * problem.effects_denominator
    numerators = entries * of_theta + problem.effects.times(theta) * of_x
    x = np.array([Fraction(numerator, of_x * of_theta) for numerator in numerators], dtype=object)
    losses = [term.loss.value(x_t) for term, x_t in zip(problem.terms, x, strict=True)]
    return ExactPoint(x, losses, norm + distance, distance)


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


def norm_of_matrix(problem: Problem, matrix: Array) -> Fraction:
    """An upper bound on the norm of any E with entries of these sizes, as E·I or as I·E."""
    of_rows, of_cols = (np.eye(size, dtype=object) for size in matrix.shape)
    by_cols = norm_of_factors(problem, matrix, of_cols)
    return min(by_cols, norm_of_factors(problem, of_rows, matrix.T))


def corrected(
    problem: Problem, point: ExactPoint, factor: Fraction, changes: Changes
) -> ExactPoint:
    """The point (factor·X + E, factor·θ), for an E with the structure that makes these changes.

    ‖factor·X + E‖ ≤ factor·‖X‖ + ‖E‖. E may also spill into the entries that are not among the
    changes, and a convex loss is largest at an end of the interval that this leaves. An exact fit
    of a count y needs x = log y, for which a fraction stands in, so E also makes up that error.
    """
    factor, lengths = abs(Fraction(factor)), problem.squared_lengths
    errors = {t.entry: t.loss.error for t in problem.terms if problem.is_exact and t.loss.error}
    changes = {entry: Fraction(change) for entry, change in changes.items() if lengths[entry]}
    sizes = {e: abs(changes.get(e, ZERO)) + errors.get(e, 0) for e in changes | errors}
    norm, frobenius = size_of_correction(problem, sizes)
    if norm == inf:
        return point._replace(norm=inf, distance=inf)
    x, losses = point.x.copy() if factor == 1 else factor * point.x, list(point.losses)
    for t, (_, entry, _, loss) in enumerate(problem.terms):
        if entry in changes:
            x[t] += changes[entry]
        if entry in sizes:
            radius = 0 if loss.error else errors.get(entry, 0)
        else:
            radius = frobenius and frobenius * sqrt_up(lengths[t])  # by Cauchy–Schwarz
        if radius:
            losses[t] = max(loss.value(x[t] - radius), loss.value(x[t] + radius))
        elif x[t] != point.x[t]:
            losses[t] = loss.value(x[t])
    distance = point.distance + abs(factor - 1) * point.norm + norm
    return ExactPoint(x, losses, factor * point.norm + norm, distance)


def size_of_correction(problem: Problem, sizes: Changes) -> tuple[Number, Number]:
    """Bounds on ‖E‖ and ‖E‖_F, for some E with the structure that makes changes of these sizes.

    The second is given as 0 if E changes no other entry. Both are inf if no E is proven to exist,
    as when X must stay semidefinite.
    """
    if not any(sizes.values()):
        return ZERO, ZERO
    if problem.structure.is_semidefinite or not problem.squared_lengths[[*sizes]].all():
        return inf, inf
    if problem.is_separable:
        return norm_of_classes(problem, sizes), ZERO
    entries = tuple(sorted(sizes))
    if (prices := problem.prices(entries)) is None:
        return inf, inf
    frobenius = sqrt_up(weighted_sum(prices, [sizes[entry] ** 2 for entry in entries]))
    return over_frobenius(problem) * frobenius, frobenius


def norm_of_classes(problem: Problem, sizes: Changes) -> Fraction:
    """An upper bound on the norm of an E that holds a change of each size in that entry's class."""
    classes = problem.structure.classes
    by_class = np.zeros(classes.size, dtype=object)
    by_class[classes.flat[[problem.picked[entry] for entry in sizes]]] = [*sizes.values()]
    return norm_of_matrix(problem, by_class[classes])


def over_frobenius(problem: Problem) -> Fraction:
    """A number c with ‖E‖ ≤ c·‖E‖_F. By `norm_of_factors`, I·E has c² = Σp·max q."""
    orders = problem.sides, problem.sides[::-1]
    return sqrt_up(min(min(p.caps.sum(), p.total) * q.caps.max() for p, q in orders))


def inverse_gram_bound(problem: Problem, entries: tuple[int, ...]) -> Array | None:
    """Prices π such that some E with ‖E‖_F² ≤ Σ π_t·c_t² makes any changes c to these entries.

    On the subspace, entry t has the coefficients P(AᵀM_tB). If their Gram matrix K is invertible,
    the least E has ‖E‖_F² = cᵀK⁻¹c. So π = r²/κ will do, if diag(r)·K·diag(r) ⪰ κ·I with κ > 0.

    For cells (i, j) and (k, l) of the table, and no structure, K holds (AAᵀ)[i, k]·(BBᵀ)[j, l].
    That is a principal submatrix of AAᵀ ⊗ BBᵀ. So if A and B have independent rows, the product of
    their least eigenvalues is a κ for r = 1, and a large K need not be formed.
    """
    (a, b, denominator), structure = problem.features, problem.structure
    cells = [] if structure.ties_cells or not problem.picked else map(problem.picked.get, entries)
    i, j = problem.rows_and_columns(np.array([*cells], dtype=np.int64))
    if len(entries) > min(most_corrected(problem), structure.classes.max() + 1):
        if not (i.size and len(a) <= a.shape[1] and len(b) <= b.shape[1]):
            return None
        kappa = math.prod(max(-largest_eigenvalue(-side @ side.T), ZERO) for side in (a, b))
        return np.full(len(entries), denominator**2 / kappa) if kappa else None
    if i.size:
        gram, denominator = (a[i] @ a[i].T) * (b[j] @ b[j].T), denominator**2
    else:
        operator, (shares, common) = problem.operator, structure.shares()
        rows = (operator.where(operator.rows == entry) for entry in entries)
        sums = np.array([structure.sums(on_x(problem, row.cols, row.values)) for row in rows])
        gram = (sums * shares) @ sums.T
        denominator = (denominator * problem.operator_denominator) ** 2 * common
    r, _ = inverse_roots(problem.squared_lengths[[*entries]])
    kappa = -largest_eigenvalue(-r[:, None] * gram * r) / denominator
    return r * r / kappa if kappa > 0 else None


def on_x(problem: Problem, cells: Any, values: Array) -> Array:
    """AᵀZB for the integers A and B, where Z holds the sum of the values in each of its cells."""
    (a, b, _), (i, j) = problem.features, problem.rows_and_columns(cells)
    if not problem.has_features:
        np.add.at(matrix := np.zeros((len(a), len(b)), dtype=object), (i, j), values)
        return matrix
    used, place = np.unique(j, return_inverse=True)
    half = np.zeros((a.shape[1], len(used)), dtype=object)  # AᵀZ, without columns of zeros
    for row, column, value in zip(i, place, values, strict=True):
        half[:, column] += value * a[row]
    return half @ b[used]


# 4. The lower bound: weak duality.


def lower_bound(problem: Problem, z: Array, h: Array, p: Array, q: Array) -> Fraction:
    """A lower bound on the optimum, from any z_t for each term, matrix H, and weights p and q.

    Let G be the `adjoint` of z, and let ⟨G, X⟩ ≥ −d·‖X‖ for every X with the structure. If Cᵀz = 0,
    then Σ z_t·x_t = ⟨G, X⟩. By the definition of the conjugate,
    w_t·ℓ_t(x_t) ≥ z_t·x_t − w_t·ℓ_t*(z_t/w_t). Add these up, with c = Σ w_t·ℓ_t*(z_t/w_t):

        f(X, θ) + d·‖X‖ ≥ −c        for every X and θ.

    Divide by d, or put in d ≤ lam or ‖X‖ ≤ radius, for the bound on each form. No objective is
    negative, so 0 is the bound wherever this one fails.
    """
    (rows, cols), z = problem.sides, exactly(z)
    if problem.effects.transposed().times(integers(z)[0]).any():
        return ZERO
    p, q = rows.member(p), None if problem.structure.is_semidefinite else cols.member(q)
    d = dual_norm(*adjoint(problem, z, h), p, q)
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


def adjoint(problem: Problem, z: Array, h: Array) -> tuple[Array, int]:
    """G = P(AᵀZB) + H − P(H) for Z = Σ z_t·M_t, as integers over one denominator.

    H − P(H) is orthogonal to the subspace, so ⟨G, X⟩ = ⟨Z, A X Bᵀ⟩ for each X in it.
    """
    (z, z_denominator), (h, h_denominator) = integers(z), integers(h)
    t, cells, values, _ = problem.operator.where((z != 0)[problem.operator.rows])
    denominator = z_denominator * problem.operator_denominator * problem.features[2]
    matrix, h = on_x(problem, cells, values * z[t]) * h_denominator, h * denominator
    projected, common = problem.structure.projected(matrix - h)
    return projected + common * h, common * denominator * h_denominator


def dual_norm(matrix: Array, denominator: int, p: Array, q: Array | None) -> Number:
    """A d ≥ 0 with ⟨G, X⟩ ≥ −d·‖X‖, for G = matrix/denominator. q is None if X is semidefinite.

    The spectral norm is the dual of the trace norm, so that of S = −diag(p)^−½·G·diag(q)^−½ will
    do. For a semidefinite X and a symmetric G, so will the largest eigenvalue of S with q = p,
    since G + d·diag(p) ⪰ 0 and Σ p_i·X_ii ≤ ‖X‖. Rounding p^−½ and q^−½ up cannot lower either. To
    keep the numbers short, S is then rounded to N, a matrix of whole units. That changes either by
    at most ‖S − N‖_F, and no entry of S − N exceeds one unit. ‖N‖₂² is the largest eigenvalue of
    NᵀN.
    """
    (a, a_denominator), (b, b_denominator) = inverse_roots(p), inverse_roots(p if q is None else q)
    if matrix[a == 0].any() or matrix[:, b == 0].any():
        return inf
    if not matrix.any():
        return ZERO
    scaled = -a[:, None] * matrix * b
    unit = Fraction(abs(scaled).max(), 2**GRID_BITS)
    whole = (scaled if len(a) >= len(b) else scaled.T) * unit.denominator // unit.numerator
    top = largest_eigenvalue(whole) if q is None else sqrt_up(largest_eigenvalue(whole.T @ whole))
    in_units = max(top + sqrt_up(Fraction(whole.size)), ZERO)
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
    if point.norm == inf and not problem.is_separable:
        what = "equalities that share cells or features"
        require_at_most(most_corrected(problem), len(equalities(problem)), what)
    p, q = map(hint_weights, problem.sides, claim.weights)
    z = hint_dual(problem, claim.dual, p, q)
    if problem.structure.is_semidefinite:
        p = hint_mixture(problem, z, p)
    lower = lower_bound(problem, z, claim.normal, p, q)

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


def norm_of_residuals(problem: Problem, residuals: dict[int, Fraction]) -> Fraction:
    """About the norm of an X that gives these observations these values.

    An entry's first observation stands for any repeats. Entries that cannot be changed alone are
    taken to be orthogonal, so that no nearly dependent ones can inflate the result.
    """
    lengths, pairs = problem.squared_lengths, reversed(residuals.items())
    sizes = {problem.terms[t].entry: abs(r) for t, r in pairs if lengths[t]}
    if problem.is_separable:
        return norm_of_classes(problem, sizes)
    squares = (rounded_up(size**2 / lengths[entry]) for entry, size in sizes.items())
    return over_frobenius(problem) * sqrt_up(sum(squares, ZERO))


def cost(problem: Problem, residuals: dict[int, Fraction]) -> Number:
    """What it adds to the objective if these observations are predicted that much too low."""
    if problem.form == "budget":
        return norm_of_residuals(problem, residuals)
    pairs = [(problem.terms[t], r) for t, r in residuals.items()]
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
    measures the distance against the spread. With a structure or constraints, it is also measured
    against ‖X‖, or the norm of the values if that is more. A bound's overshoot is over the mean
    deviation.
    """
    terms, deviation, shares = problem.terms, deviations(problem), [ZERO]
    bounds = {t for t, term in enumerate(terms) if term.name == "bounds"}
    if problem.structure.ties_cells or any(term.name == "constraint" for term in terms):
        values = {t: term.loss.target for t, term in problem.observed.items()}
        shares.append(ratio(distance, max(stored.norm, norm_of_residuals(problem, values))))
    if problem.form == "budget":
        shares.append(ratio(distance, upper))
        if problem.is_exact:
            return max(*shares, ratio(distance, cost(problem, deviation) or inf))
        losses = [ZERO if terms[t].is_limit else loss for t, loss in enumerate(stored.losses)]
        shares.append(problem.weighted_total(losses) / problem.parameter - 1)
    mean_deviation = ratio(sum(map(abs, deviation.values())), len(deviation)) or ONE
    outside = ((stored.x[t], terms[t].loss.zeros) for t in bounds if stored.losses[t])
    return max(shares + [abs(clip(x, *ends) - x) / mean_deviation for x, ends in outside])


# 6. Reading the archive.

FORMAT, VERSIONS = "convexmc solution", (1, 2, 3)
MAX_SIDES, MAX_OBSERVATIONS = 600, 40_000  # as for the SDP
FEATURES = "row_features", "col_features"
# These keep a check within a minute.
MAX_EFFECTS, MAX_COVARIATES, MAX_NUMBERS, MAX_BOUNDS = 10_000, 30, 500_000, 90_000


class LimitError(ValueError):
    """The archive is sound, but is past one of the checker's limits."""


def most_corrected(problem: Problem) -> int:
    """The most entries whose Gram matrix is formed. In general it takes entries²·classes steps."""
    if problem.picked and not problem.structure.ties_cells:
        return MAX_SIDES
    return min(MAX_SIDES, math.isqrt(MAX_SIDES**3 // int(problem.structure.classes.max() + 1)))


class Claim(NamedTuple):
    """What the solver claims: a point, and the z, H, p and q of `lower_bound`, for this tol."""

    left: Floats
    right: Floats
    theta: Floats
    dual: Floats
    normal: Floats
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

    @cached_property
    def parts(self) -> tuple[Any, ...]:
        """The functions that give the parts of a number. X is complex if any array is."""
        is_complex = any(map(np.iscomplexobj, self.values()))
        return (np.real, np.imag) if is_complex else (np.real,)

    def numbers(self, name: str, *shape: int) -> Any:
        """An array of finite real or complex numbers, of this shape."""
        array = self[name]
        is_sound = array.dtype in (float, complex) and array.shape == shape
        require(is_sound, f"{name} must be {shape} floats")
        require(np.isfinite(array).all(), f"{name} is out of range")
        return array

    def floats(self, name: str, *shape: int, least: float = -inf) -> Floats:
        """An array of finite real numbers, of this shape."""
        array = self.numbers(name, *shape)
        require(array.dtype == float and (array >= least).all(), f"{name} is out of range")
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
            dense = self.numbers(name, height, width) if width else np.zeros((height, 0))
            (i, j), values = dense.nonzero(), dense[dense != 0]
        else:
            stored_height, width = self[f"{name}_shape"].tolist()
            require(stored_height == height, f"{name} must have {height} rows")
            i, j = self.indices(f"{name}_rows", height), self.indices(f"{name}_cols", width)
            values = self.numbers(f"{name}_values", len(i))
        require_at_most(MAX_NUMBERS, len(values), f"numbers in {name}")
        return Sparse(i, j, values, (height, width))


def real_form(matrix: Sparse) -> Sparse:
    """R(M) = [[Re M, −Im M], [Im M, Re M]], which multiplies and transposes as M and Mᴴ do.

    It has each singular value of M twice. So a complex X is stated as the real matrix R(X), with
    half of each weight for each of its two rows, and its form is part of the `Structure`.
    """
    i, j, values, (n, m) = matrix
    values = np.r_[values.real, -values.imag, values.imag, values.real]
    return Sparse(np.r_[i, i, i + n, i + n], np.r_[j, j + m, j, j + m], values, (2 * n, 2 * m))


def real_form_of_parts(stacked: Floats) -> Floats:
    """R(M), from Re M stacked on Im M."""
    real, imaginary = np.split(stacked, 2)
    return np.block([[real, -imaginary], [imaginary, real]])


def stated_structure(name: str | None, n: int, m: int, is_complex: bool) -> Structure:
    """The structure of an n × m matrix X, or that of R(X) if it is complex."""
    (i, j), is_hermitian = np.indices((n, m)), name in ("symmetric", "semidefinite")
    require(n == m or not is_hermitian, f"a {name} matrix must be square")
    lines = {None: i * m + j, "hankel": i + j, "toeplitz": i - j}
    line = np.minimum(i, j) * m + np.maximum(i, j) if is_hermitian else lines[name]
    signs = np.ones((n, m), dtype=int)
    if is_complex:
        line = np.block([[2 * line, 2 * line + 1], [2 * line + 1, 2 * line]])
        signs = real_form_of_parts(np.r_[signs, np.sign(i - j) if is_hermitian else signs])
    classes = np.unique(line, return_inverse=True)[1].reshape(line.shape)
    return Structure(classes, signs.astype(object), name == "semidefinite")


def stated_side(
    archive: Archive, header: Any, axis: int, given: Sparse, lines: Any
) -> tuple[Side, Any, Floats, Floats]:
    """The rows (axis 0) or the columns; new numbers for `lines`; the claimed factor and weights.

    A is the `given` features, if any, stacked on the identity, so X is a part of the table. Only
    its rows among the `lines` are kept. Without features or a structure, a row of X is left out too
    if it is in no term and is stored as 0. The optimum stays the same: dropping a row raises no
    norm, and nor does adding a row of zeros.
    """
    side, factor_name, p = (("row", "left", "p"), ("col", "right", "q"))[axis]
    (height, length), copies = given.shape, len(archive.parts)
    factor = archive.floats(factor_name, copies * length, archive["left"].shape[1])
    used, kept = np.unique(lines), np.arange(length)
    if not height:
        in_use = np.flatnonzero(factor.any(axis=1)) % length
        used = kept = kept if header.get("structure") else np.union1d(used, in_use)
    require_at_most(MAX_SIDES, copies * len(kept), what := ("rows", "columns")[axis])
    require_at_most(
        MAX_NUMBERS, copies * len(used) * len(kept), f"numbers in the features of the {what}"
    )
    (i, k, values, _), own = given.where(np.isin(given.rows, used)), used[used >= height]
    i, k = used.searchsorted(np.r_[i, own]), kept.searchsorted(np.r_[k, own - height])
    values = np.r_[values.conj() if axis else values, np.ones(len(own))]  # Bᵀ is (conj B)ᴴ
    entries = Sparse(i, k, values, (len(used), len(kept)))

    caps_name, total = {
        "trace": (None, inf),
        "weighted": (p, inf),
        "max": (None, ONE),
        "local": (f"{side}_caps", ONE),
    }[header["norm"]]
    caps = archive.floats(caps_name, length, least=0) if caps_name else np.ones(length)
    caps, kept = np.tile(caps, copies), np.r_[kept, kept + length] if copies > 1 else kept
    best = archive.floats(f"dual_{p}", len(caps)) if f"dual_{p}" in archive else caps
    factor = factor[kept]
    if copies > 1:
        entries, factor = real_form(entries), real_form_of_parts(factor)
    features = np.zeros(entries.shape, dtype=object)
    np.add.at(features, entries[:2], exactly(entries.values))
    result = Side(features, exactly(caps[kept]) / copies, total)
    return result, used.searchsorted(lines), factor, best[kept]


def stated_cells(archive: Archive, header: Any) -> tuple[list[Sparse], Any, Any, Any, Any]:
    """Any features of the two sides, and the term, row, column and value of each number in M.

    The terms are the observations, the constraints, and the bounds of each cell. The rows and
    columns are those of the table in `stated_side`. Rank-one measurements are the diagonal cells of
    a table whose features are their two sides.
    """
    count, shape = len(archive["values"]), header["shape"]
    each, is_rank_one = np.arange(count), archive.holds("measurement_left")
    names = ("measurement_left", "measurement_right") if is_rank_one else FEATURES
    given = [
        archive.matrix(name, count if is_rank_one else size)
        if archive.holds(name)
        else Sparse(each[:0], each[:0], np.zeros(0), (0, size))
        for name, size in zip(names, shape, strict=True)
    ]
    (top, n), (side, m) = (features.shape for features in given)
    is_measured = is_rank_one or archive.holds("operator")
    is_mixed = any(map(archive.holds, ("rows", *FEATURES))) or [n, m] != shape
    require(not (is_measured and is_mixed), "its measurements are not of X")

    def on_cells_of_x(name: str, height: int, first: int) -> tuple[Any, ...]:
        t, cells, values, (_, width) = archive.matrix(name, height)
        require(width == n * m, f"{name} must have {n * m} columns")
        return first + t, top + cells // m, side + cells % m, values

    if is_rank_one:
        blocks = [(each, each, each, np.ones(count))]
    elif is_measured:
        blocks = [on_cells_of_x("operator", count, 0)]
    else:
        cells = archive.indices("rows", shape[0]), archive.indices("cols", shape[1])
        require(len(cells[0]) == len(cells[1]) == count, "each value must have one cell")
        blocks = [(each, *cells, np.ones(count))]
    if constraints := len(archive.get("constraint_low", ())):
        blocks.append(on_cells_of_x("constraint_operator", constraints, count))
    require(constraints or not archive.holds("constraint_operator"), "its constraints have no ends")
    if has_bounds(archive):
        require_at_most(MAX_BOUNDS, math.prod(shape), "cells with bounds")
        i, j = np.indices(shape).reshape(2, -1) + is_measured * np.array([[top], [side]])
        blocks.append((count + constraints + np.arange(len(i)), i, j, np.ones(len(i))))
    t, i, j, values = map(np.concatenate, zip(*blocks, strict=True))
    return given, t, i, j, values


def has_bounds(archive: Archive) -> bool:
    """Whether either of the two arrays of bounds is present."""
    return "lower_bounds" in archive or "upper_bounds" in archive


def stated_losses(archive: Archive, header: Any) -> list[Any]:
    """The fields that name the loss of each observation."""
    if header["loss"] != "bycolumn":
        return [header] * len(archive["values"])
    return [header["loss_parameters"]["losses"][j] for j in archive["cols"]]


def stated_observations(archive: Archive, header: Any, part: Any) -> Iterator[ExactTerm]:
    """A term for this part of each observation. One of weight 0 has no loss anywhere."""
    losses = stated_losses(archive, header)
    values = exactly(part(archive.numbers("values", len(losses))))
    weights = exactly(archive.floats("weights", len(losses), least=0))
    for own, y, weight in zip(losses, values, weights, strict=True):
        term = ExactTerm(
            own["loss"], 0, weight, stated_loss(own["loss"], own["loss_parameters"], y)
        )
        yield term if weight else ExactTerm("unused", 0, ONE, between(-inf, inf))


@lru_cache(maxsize=16)
def between(low: float, high: float) -> ExactLoss:
    """The constraint low ≤ x ≤ high, which many cells may share."""
    start, end = (x if math.isinf(x) else Fraction(x) for x in (low, high))
    return piecewise(start, end, -inf, inf)


def stated_limits(name: str, low: Floats, high: Floats) -> list[ExactTerm]:
    """A term for each interval."""
    require(low.dtype == high.dtype == float, f"its {name} must be floats")
    require(((low <= high) & (low < inf) & (high > -inf)).all(), f"its {name} cross")
    return [ExactTerm(name, 0, ONE, loss) for loss in map(between, low.flat, high.flat)]


def stated_constraints(archive: Archive, slack: float, size: float, part: Any) -> list[ExactTerm]:
    """A term for this part of each constraint, with its ends moved out in floating point.

    They move by `slack` times the largest part of a finite end, or of a coefficient times `size`.
    """
    if "constraint_low" not in archive:
        return []
    low, high = ends = np.array([archive["constraint_low"], archive["constraint_high"]])
    require(len(archive.parts) == 1 or (low == high).all(), "complex numbers have no order")
    t, _, values, _ = archive.matrix("constraint_operator", len(low))
    scale = np.nan_to_num(np.abs([*ends.real, *ends.imag]), posinf=0).max(axis=0)
    np.maximum.at(scale, t, np.maximum(abs(values.real), abs(values.imag)) * size)
    return stated_limits("constraint", part(low) - slack * scale, part(high) + slack * scale)


def stated_bounds(archive: Archive, n: int, m: int) -> tuple[list[ExactTerm], Floats]:
    """A term for each cell, if there are bounds, and the claimed multipliers of those bounds."""
    if not has_bounds(archive):
        return [], np.zeros(0)
    low, high = (np.broadcast_to(archive[f"{end}_bounds"], (n, m)) for end in ("lower", "upper"))
    binding, multipliers = archive.matrix("binding", n), np.zeros((n, m))
    np.add.at(multipliers, (binding.rows, binding.cols), binding.values)
    return stated_limits("bounds", low, high), multipliers.ravel()


def stated_normalisers(archive: Archive, header: Any) -> tuple[Any, Any]:
    """The observations under a softmax, and the number of the free effect c that each of them has.

    The observations of one row and group share a c. With s = Σ y, the least Σ poisson(x + c, y) has
    exp(c)·Σ exp(x) = s, and so is the softmax loss s·logsumexp(x) − ⟨y, x⟩ + Σ y·log(y/s).
    """
    losses, weights = stated_losses(archive, header), archive["weights"]
    columns = header["loss_parameters"].get("losses", [header])
    groups = [own["loss_parameters"].get("group") for own in columns if own["loss"] == "softmax"]
    seen = np.flatnonzero([own["loss"] == "softmax" for own in losses] * weights)
    keys = [
        (groups.index(losses[t]["loss_parameters"].get("group")), archive["rows"][t]) for t in seen
    ]
    _, first, number = np.unique(np.reshape(keys, (-1, 2)), True, True, axis=0)
    require((weights[seen] == weights[seen[first]][number]).all(), "a softmax has two weights")
    return seen, number


def stated_effects(
    archive: Archive, header: Any, count: int, cells: Any
) -> tuple[Sparse, Floats, list[ExactTerm]]:
    """C, the claimed θ = (μ, c, a, b, β), and the ridges' terms, which follow the `count` others.

    `cells` has the number, the row and the column of each term that has μ, a and b. Only an
    observation has a normaliser c or covariates. An effect that is in no term, and is stored as 0,
    is left out with its ridge.
    """
    (n, m), (t, i, j), names = header["shape"], cells, header.get("effects", [])
    allowed = {"mean", "rows", "cols"} if "rows" in archive else {"mean"}
    require({*names} <= allowed, f"its effects are {names!r}")
    seen, number = stated_normalisers(archive, header)
    entries, ridges = [], np.zeros(0)  # those of C, and a ridge for each of its columns so far
    for name, terms, index, width, member in (
        ("mean", t, 0 * t, 1, None),
        ("normalisers", seen, number, number.max(initial=-1) + 1, None),
        ("rows", t, i, n, "row_ridge"),
        ("cols", t, j, m, "col_ridge"),
    ):
        if name in (*names, "normalisers"):
            entries.append((terms, len(ridges) + index, np.ones(len(terms))))
            ridge = archive.floats(member, *archive[member].shape, least=0) if member else 0.0
            ridges = np.append(ridges, np.broadcast_to(ridge, width))
    t, k, c, (_, width) = archive.matrix("covariates", len(archive["values"]))
    require_at_most(MAX_COVARIATES, np.bincount(t, minlength=1).max(), "covariates")
    entries.append((t, len(ridges) + k, c))
    ridges = np.append(ridges, np.zeros(width))

    theta = archive.floats("theta", len(ridges)) if "theta" in archive else np.zeros(len(ridges))
    used = np.union1d(np.concatenate([k for _, k, _ in entries]), np.flatnonzero(theta))
    require_at_most(MAX_EFFECTS, len(used), "effects")
    ridged = used[ridges[used] > 0]
    entries.append((count + np.arange(len(ridged)), ridged, np.ones(len(ridged))))
    t, k, c = map(np.concatenate, zip(*entries, strict=True))
    effects = Sparse(t, np.searchsorted(used, k), c, (count + len(ridged), len(used)))
    square = stated_loss("squared", {}, ZERO)
    return effects, theta[used], [ExactTerm("ridge", 0, w, square) for w in exactly(ridges[ridged])]


def exact_fit(terms: list[ExactTerm], margin: float = 0.0) -> Iterator[ExactTerm]:
    """The terms under a budget of 0, which confines each prediction to the zeros of its loss.

    A `margin` moves the ends of each observation's zeros out, in floating point.
    """
    counts: dict[int, Fraction] = {}  # a correction can reach only one logarithm in an entry
    for term in terms:
        name, entry, _, loss = term
        require(loss.reaches_zero, "no matrix fits it exactly")
        constraint = piecewise(*loss.zeros, -inf, inf)._replace(error=loss.error)
        if margin and not (term.is_limit or name == "ridge"):
            constraint = between(float(loss.zeros[0]) - margin, float(loss.zeros[1]) + margin)
        is_alone = (
            not constraint.error or counts.setdefault(entry, loss.domain[0]) == loss.domain[0]
        )
        require(is_alone, "no matrix is proven to fit it")
        yield ExactTerm(name, entry, ONE, constraint._replace(target=loss.target))


def stated_operator(coefficients: Sparse, count: int) -> tuple[Sparse, int]:
    """M for `count` terms, as integers over one denominator, with no repeats and no zeros."""
    (t, cells, values, (_, width)) = coefficients
    values, denominator = integers(values)
    places, place = np.unique(t * width + cells, return_inverse=True)
    np.add.at(sums := np.zeros(len(places), dtype=object), place, values)
    return Sparse(*np.divmod(places, width), sums, (count, width)).where(sums != 0), denominator


def entry_numbers(operator: Sparse, denominator: int, structure: Structure | None) -> list[int]:
    """For each term, the first that picks the same cell, or one that the structure makes equal."""
    alone = np.bincount(operator.rows)[operator.rows] == 1
    t, cells, _, (count, _) = operator.where(alone & (operator.values == denominator))
    keys = (structure.signs * (structure.classes + 1)).flat[cells] if structure else cells
    _, first, number = np.unique(keys.astype(np.int64), return_index=True, return_inverse=True)
    entries = np.arange(count)
    entries[t] = t[first[number]]
    return [*map(int, entries)]


def stated(archive: Archive) -> tuple[Problem, Claim]:
    """The problem that an archive states, and the solver's claim about it.

    The terms are the observations and the constraints, the imaginary parts of both if X is complex,
    the bounds, and the ridges.
    """
    header = json.loads(archive["header"].item())
    require(header["format"] == FORMAT, f"its format is {header['format']!r}")
    if header["version"] not in VERSIONS:
        raise LimitError(f"format version {header['version']} needs a newer checker")
    ((form, parameter),) = header["form"].items()
    require(form in ("lam", "radius", "budget") and parameter >= 0, "its form is unknown")
    slack, name = header.get("slack", 0.0), header.get("structure")
    require(0 <= header["tol"] < inf and 0 <= slack < 1, "its tol or its slack is out of range")
    count, constraints = len(archive["values"]), len(archive.get("constraint_low", ()))
    copies = len(archive.parts)
    require_at_most(MAX_OBSERVATIONS, copies * count, "observations")
    require_at_most(MAX_OBSERVATIONS, copies * constraints, "constraints")
    is_plain = header["loss"] == "squared" and not ("effects" in header or has_bounds(archive))
    require(copies == 1 or is_plain, "a complex X takes the squared loss, and no effects or bounds")

    given, t, i, j, values = stated_cells(archive, header)
    rows, new_i, left, p = stated_side(archive, header, 0, given[0], i)
    cols, new_j, right, q = stated_side(archive, header, 1, given[1], j)
    n, m = len(left), len(right)
    require_at_most(MAX_SIDES, n + m, "rows and columns")
    structure = stated_structure(name, n // copies, m // copies, copies > 1)
    if structure.is_semidefinite:
        is_gram = np.array_equal(left, right) and np.array_equal(rows.caps, cols.caps)
        require(is_gram, "a semidefinite X must have the same factor and weights on both sides")

    observations = [[*stated_observations(archive, header, part)] for part in archive.parts]
    targets = (term.loss.target for own in observations for term in own if term.name != "unused")
    size, terms = float(max(map(abs, targets), default=0)), []
    for part, own in zip(archive.parts, observations, strict=True):
        terms += own + stated_constraints(archive, slack, size or 1.0, part)
    bounds, multipliers = stated_bounds(archive, *header["shape"])
    cells, twins = np.tile(np.arange(count), (3, 1)), {}  # a mean is that of the measurements
    if "rows" in archive:
        cells = np.array([t, i, j])[:, (t < count) | (t >= count + constraints)]
    effects, theta, ridges = stated_effects(archive, header, len(terms) + len(bounds), cells)
    if bounds and "rows" in archive:
        lengths = np.bincount(effects.rows, minlength=effects.shape[0])  # of the rows of C
        pairs = enumerate((len(terms) + i[:count] * header["shape"][1] + j[:count]).tolist())
        twins = {own: twin for own, twin in pairs if lengths[own] == lengths[twin]}
    terms += bounds + ridges

    height, width = len(rows.features) // copies, len(cols.features)
    coefficients = Sparse(t, new_i * width + new_j, values, (count + constraints, height * width))
    coefficients = real_form(coefficients) if copies > 1 else coefficients
    operator, denominator = stated_operator(coefficients, len(terms))
    has_features = any(features.shape[0] for features in given)
    entries = entry_numbers(operator, denominator, None if has_features else structure)
    terms = [term._replace(entry=entry) for term, entry in zip(terms, entries, strict=True)]
    numerators, effects_denominator = integers(effects.values)
    is_exact = form == "budget" and parameter == 0
    problem = Problem(
        terms=list(exact_fit(terms, slack * size)) if is_exact else terms,
        operator=operator,
        operator_denominator=denominator,
        effects=effects._replace(values=numerators),
        effects_denominator=effects_denominator,
        twins=twins,
        sides=(rows, cols),
        structure=structure,
        has_features=has_features,
        form=form,
        parameter=Fraction(parameter),
        is_exact=is_exact,
    )

    # The stored dual has all the parts of the observations, of the constraints, and of H, in turn.
    ends = copies * np.array([count, count + constraints])
    has_normal = name not in (None, "semidefinite")
    stored = archive.floats("dual", ends[1] + has_normal * n * m // copies)
    *of_terms, normal = np.split(stored, ends)
    dual = np.hstack([own.reshape(copies, -1) for own in of_terms]).ravel()
    normal = normal.reshape(n, -1) if has_normal else np.zeros((n, m // copies))
    normal = real_form_of_parts(normal) / 2 if copies > 1 else normal
    dual = np.r_[dual, multipliers, np.zeros(len(ridges))]
    return problem, Claim(left, right, theta, dual, normal, (p, q), header["tol"])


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


def hint_mixture(problem: Problem, z: Array, p: Floats) -> Floats:
    """p mixed with the central weights, in the share that gives a semidefinite X the least d.

    A weight near 0 makes an eigenvalue very negative, and the largest one is lost in its rounding.
    """
    matrix, _ = adjoint(problem, z, np.zeros(problem.structure.signs.shape))
    matrix, side = (matrix / (abs(matrix).max() or 1)).astype(float), problem.sides[0]
    centre = hint_weights(side, side.caps.astype(float))

    def d(weights: Floats) -> Any:
        roots = np.sqrt(weights)
        values = np.linalg.eigvalsh(
            np.nan_to_num(-matrix / roots / roots[:, None], posinf=0, neginf=0)
        )
        return values[-1] - 1e-15 * len(p) * values[0]

    return min((p + share * (centre - p) for share in np.logspace(-12, 0, 25)), key=d)


def equalities(problem: Problem) -> Changes:
    """No change in each entry that must have one value, so that no correction spills into it."""
    limits = (term for term in problem.terms if term.is_limit or problem.is_exact)
    return {term.entry: ZERO for term in limits if term.loss.zeros[0] == term.loss.zeros[1]}


def confined(
    problem: Problem, point: ExactPoint, changes: Changes, all_terms: bool = False
) -> Changes:
    """The changes nearest to these that meet the limits, or that make all losses 0."""
    changes = dict(changes)
    for term, x, loss in zip(problem.terms, point.x, point.losses, strict=True):
        is_confined = term.is_limit or (all_terms and term.loss.reaches_zero)
        if is_confined and (loss or term.entry in changes):
            changes[term.entry] = clip(x + changes.get(term.entry, 0), *term.loss.zeros) - x
    return changes


def hint_fits(problem: Problem, point: ExactPoint) -> list[tuple[Fraction, Changes]]:
    """Corrections that make the loss 0: scale until all margins are met, or change each entry."""
    held = {term.entry: ZERO for term in problem.observed.values()} | equalities(problem)
    fits = [(ONE, confined(problem, point, held, all_terms=True))]
    if {term.name for term in problem.observed.values()} == {"hinge"}:
        margin = min(
            point.x[t] / clip(ZERO, *own.loss.zeros) for t, own in problem.observed.items()
        )
        fits = [(rounded_up(max(ONE, 1 / margin)), {}), *fits] if margin > 0 else fits
    return fits


def hint_corrections(problem: Problem, point: ExactPoint) -> Iterator[tuple[Fraction, Changes]]:
    """Factors and changes that may make the point feasible, the most promising first."""
    if problem.is_exact:
        fits = hint_fits(problem, point)
        if len(fits) > 1 and problem.is_separable:
            fits.sort(key=lambda hint: corrected(problem, point, *hint).norm)
        yield from fits
    yield ONE, (start := confined(problem, point, equalities(problem), problem.is_exact))
    if problem.is_separable and problem.form != "budget":
        return
    for names in ("constraint",), ("constraint", "bounds"):  # a spill may have broken these
        yield ONE, {term.entry: ZERO for term in problem.terms if term.name in names} | start
    inside = corrected(problem, point, ONE, start)
    if problem.form != "budget" or problem.is_exact or inside.norm == inf:
        return

    # Each loss pulls its entry towards its nearest zero, like a spring with the loss's own slope.
    gradient, stiffness = defaultdict[int, float](float), defaultdict[int, float](float)
    for t, (_, entry, weight, loss) in problem.observed.items():
        x, force = inside.x[t], float(weight) * loss.slope(inside.x[t])
        gradient[entry] += force
        length = float(x - clip(x, *loss.zeros)) if loss.reaches_zero else FAR
        stiffness[entry] += abs(force / length) if length else 0
    way = {e: Fraction(-gradient[e] / k) if k else ZERO for e, k in stiffness.items()}
    way = confined(problem, inside, way)
    # By convexity, no step shorter than the tangent's meets the budget.
    descent = -sum(gradient[entry] * float(change) for entry, change in way.items())
    excess = problem.weighted_total(inside.losses) - problem.parameter
    step = rounded_up(excess / Fraction(descent / 1.02)) if descent > 0 and excess < inf else ONE
    while 0 < step < 2:
        steps = downhill(problem, inside, {entry: min(step, ONE) * way[entry] for entry in way})
        yield ONE, steps | {entry: change + steps.get(entry, 0) for entry, change in start.items()}
        step *= 2


def downhill(problem: Problem, point: ExactPoint, changes: Changes) -> Changes:
    """The changes, but for those that raise an entry's loss, as when its observations disagree."""
    counts = Counter(term.entry for term in problem.observed.values())
    rises = defaultdict[int, Number](Fraction)
    for t, (_, entry, weight, loss) in problem.observed.items():
        if counts[entry] > 1 and entry in changes:
            rises[entry] += weight * (loss.value(point.x[t] + changes[entry]) - point.losses[t])
    return {entry: change if rises[entry] <= 0 else ZERO for entry, change in changes.items()}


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
    shares: Floats = np.ones(len(z))
    signed, signs = (low == 0) | (high == 0), np.sign(floats)
    if problem.is_separable:
        i, j = problem.rows_and_columns(problem.operator.cols)
        shares = np.bincount(problem.operator.rows, np.sqrt(p[i] * q[j]), len(z))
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
