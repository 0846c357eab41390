"""The exact checker: it proves lower ≤ optimum ≤ upper for a solution that convexmc saved.

    python checker.py solution.npz

This file needs only NumPy, and shares no code with the package on purpose. It states the problem
again, and proves both bounds in integers and fractions. The manual's page "The exact checker"
explains the proof and the archive.

The unknowns are a matrix X and a vector θ of effects. Each term t of the problem has a prediction
x_t and a convex function f_t ≥ 0 of it:

    x_t = (A X Bᵀ)[i_t, j_t] + C_t·θ,        f(X, θ) = Σ_t f_t(x_t).

    minimise f + lam·‖X‖    |    f subject to ‖X‖ ≤ radius    |    ‖X‖ subject to f ≤ budget

Parts 1 to 5 are the proof, and part 6 reads its input. Part 7 finds hints, mostly in floating
point. The proof holds whatever a hint is, so a wrong one can only widen the gap.
"""

from __future__ import annotations

import argparse
import decimal
import json
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from math import inf
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

#: A Fraction, or ±inf. No finite float is ever one.
Number: TypeAlias = Any
#: A NumPy array of such numbers, or of Python's unbounded integers.
Array: TypeAlias = Any
Cell: TypeAlias = tuple[int, int]
#: How much a correction to X adds to the predictions in each cell.
Moves: TypeAlias = dict[Cell, Fraction]

ZERO, ONE = Fraction(0), Fraction(1)


# 1. Arithmetic. A number that is irrational, or too long, is replaced by a bound on the safe side.

# The lengths of such bounds, which affect only how tight the results are.
BITS, GRID_BITS = 100, 59
UPWARDS = decimal.Context(prec=30, rounding=decimal.ROUND_CEILING)
EXP_RANGE = Fraction(2000)  # exp(±2000) is far outside the range of a float


def rounded_up(x: Number) -> Number:
    """A short binary fraction ≥ x. A sum of many of them is still short."""
    if x == inf:
        return inf
    shift = max(BITS + x.denominator.bit_length() - x.numerator.bit_length(), 0)
    return Fraction(-(-x.numerator * 2**shift // x.denominator), 2**shift)


def sqrt_up(x: Fraction) -> Fraction:
    """A fraction ≥ √x, for x ≥ 0."""
    shift = max(BITS + (x.denominator.bit_length() - x.numerator.bit_length()) // 2, 0)
    square = -(-x.numerator * 4**shift // x.denominator)
    return Fraction(math.isqrt(square - 1) + 1, 2**shift) if x else ZERO


def exp_up(x: Fraction) -> Number:
    """A number ≥ exp(x). `decimal` rounds exp to the nearest, so its next number is above."""
    if x > EXP_RANGE:
        return inf
    above = UPWARDS.divide(*max(x, -EXP_RANGE).as_integer_ratio())
    return Fraction(UPWARDS.next_plus(UPWARDS.exp(above)))


@lru_cache(maxsize=1024)
def log_up(x: Fraction) -> Fraction:
    """A fraction ≥ log x, for x > 0, in the same way. Very near 1, log x ≤ x − 1 is tighter."""
    logarithm = UPWARDS.ln(UPWARDS.divide(*x.as_integer_ratio()))
    return min(Fraction(UPWARDS.next_plus(logarithm)) if logarithm else ZERO, x - 1)


def x_log_x_up(x: Fraction) -> Fraction:
    """A fraction ≥ x·log x, which is 0 at 0."""
    return x * log_up(x) if x else ZERO


def clip(x: Number, low: Number, high: Number) -> Number:
    """The point of [low, high] that is nearest to x."""
    return low if x < low else high if x > high else x


def integers(array: Array) -> tuple[Array, int]:
    """An array of fractions, as integers over one denominator."""
    common = math.lcm(*{x.denominator for x in array.flat})
    numerators = [x.numerator * (common // x.denominator) for x in array.flat]
    return np.array(numerators, dtype=object).reshape(array.shape), common


def dot(pairs: Iterable[tuple[Fraction, Fraction]]) -> Fraction:
    """Σ a·b. It is formed in integers, which is far quicker than in fractions."""
    parts = [(a.numerator * b.numerator, a.denominator * b.denominator) for a, b in pairs]
    common = math.lcm(*{below for _, below in parts})
    return Fraction(sum(above * (common // below) for above, below in parts), common)


def product(a: Array, b: Array) -> tuple[Array, int]:
    """The matrix product, as integers over one denominator."""
    (a, a_denominator), (b, b_denominator) = integers(a), integers(b)
    return a @ b, a_denominator * b_denominator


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


# 2. The problem.


class Loss(NamedTuple):
    """A loss ℓ(x) ≥ 0 for predicting x where y was observed."""

    name: str
    #: An upper bound on ℓ(x).
    value: Callable[[Fraction], Number]
    #: The interval on which the conjugate ℓ*(s) = sup over x of s·x − ℓ(x) is finite.
    slopes: tuple[Number, Number]
    #: An upper bound on ℓ*(s) there.
    conjugate: Callable[[Fraction], Fraction]
    #: The interval on which ℓ is 0. It lies at infinity if ℓ only tends to 0.
    zeros: tuple[Number, Number]
    #: y on the scale of x.
    target: Fraction
    #: How far `zeros` may be from the truth, which for a count is irrational.
    zeros_error: Fraction = ZERO

    @property
    def reaches_zero(self) -> bool:
        """Whether ℓ is 0 somewhere."""
        return self.zeros[0] < inf and self.zeros[1] > -inf


def stated_loss(name: str, parameters: Mapping[str, Any], y: Fraction) -> Loss:
    """The manual's table of losses, with their conjugates."""

    def piecewise_linear(low: Fraction, high: Fraction) -> Loss:
        """max(low·r, high·r) with r = x − y. The hinge max(0, 1 − yx) is one, since y² = 1."""
        return Loss(
            name,
            value=lambda x: (high if x > y else low) * (x - y),
            slopes=(low, high),
            conjugate=lambda s: s * y,
            zeros=(y if low else -inf, y if high else inf),
            target=y,
        )

    def huber(delta: Number) -> Loss:
        """r²/2 up to |r| = delta, and delta·(|r| − delta/2) beyond."""

        def value(x: Fraction) -> Fraction:
            r = abs(x - y)
            return r * r / 2 if r <= delta else delta * (r - delta / 2)

        return Loss(name, value, (-delta, delta), lambda s: s * (y + s / 2), (y, y), y)

    def logistic() -> Loss:
        """log(1 + exp(−yx)), whose conjugate is the negative entropy of the probability −ys."""
        return Loss(
            name,
            value=lambda x: max(-y * x, ZERO) + log_up(1 + exp_up(-abs(x))),
            slopes=(min(-y, ZERO), max(-y, ZERO)),
            conjugate=lambda s: x_log_x_up(-y * s) + x_log_x_up(1 + y * s),
            zeros=(y * inf, y * inf),
            target=y,
        )

    def poisson() -> Loss:
        """exp(x) − yx − (y − y·log y). The true log y is between `below` and `above`."""
        below, above = (-log_up(1 / y), log_up(y)) if y else (-ONE, -ONE)
        return Loss(
            name,
            value=lambda x: exp_up(x) - y * (x + 1 - above),
            slopes=(-y, inf),
            conjugate=lambda s: x_log_x_up(y + s) - y * below - s,
            zeros=(above, above) if y else (-inf, -inf),
            target=above,
            zeros_error=above - below,
        )

    match name:
        case "squared":
            return huber(inf)
        case "huber" if (delta := Fraction(parameters["delta"])) > 0:
            return huber(delta)
        case "absolute":
            return piecewise_linear(-ONE, ONE)
        case "quantile" if 0 < (tau := Fraction(parameters["tau"])) < 1:
            return piecewise_linear(-tau, 1 - tau)
        case "hinge" if abs(y) == 1:
            return piecewise_linear(min(-y, ZERO), max(-y, ZERO))
        case "logistic" if abs(y) == 1:
            return logistic()
        case "poisson" if y >= 0:
            return poisson()
    raise ValueError(f"there is no {name!r} loss with {parameters} for the value {float(y):g}")


class Term(NamedTuple):
    """f_t(x) = weight·ℓ(x) for low ≤ x ≤ high, and infinity elsewhere.

    An observation is a term. So is a bound on a cell that was not observed, with weight 0, and a
    ridge, which is a squared loss on one effect. An exact fit has weight 0 and narrow bounds.
    """

    #: (i_t, j_t), or None if the term does not involve X.
    cell: Cell | None
    #: The entries of C_t that are not 0, by column.
    effects: dict[int, Fraction]
    loss: Loss
    weight: Fraction
    low: Number = -inf
    high: Number = inf
    #: The true bounds are `low` and `high` shifted by at most this, the same for the whole cell.
    error: Fraction = ZERO

    def value(self, x: Fraction) -> Number:
        """An upper bound on f_t(x)."""
        if not self.low <= x <= self.high:
            return inf
        return self.weight * self.loss.value(x) if self.weight else ZERO

    def conjugate(self, z: Fraction) -> Number:
        """An upper bound on f_t*(z) = sup over x of z·x − f_t(x).

        For any s, z·x − w·ℓ(x) = w·(s·x − ℓ(x)) + (z − w·s)·x ≤ w·ℓ*(s) + (z − w·s)·(a bound).
        """
        total, rest = abs(z) * self.error, z
        if self.weight:
            s = clip(hint_slope(self, z), *self.loss.slopes)
            total, rest = total + self.weight * self.loss.conjugate(s), z - self.weight * s
        bound = self.high if rest > 0 else self.low if rest < 0 else ZERO
        return inf if abs(bound) == inf else rounded_up(total + rest * bound)


class Weights(NamedTuple):
    """The set {p : 0 ≤ p ≤ caps, Σp ≤ total}. The total is 1 for a max norm, and otherwise inf.

    ‖X‖ is the largest trace norm of diag(p)^½ X diag(q)^½, for p and q in two such sets.
    """

    caps: Array
    total: Number

    def support(self, a: Array) -> Fraction:
        """The largest Σ p_i·a_i over the set, for a ≥ 0: the largest a_i get their caps first."""
        if self.total == inf:
            return dot(zip(self.caps, a, strict=True))
        result, unspent = ZERO, self.total
        for value, cap in sorted(zip(a, self.caps, strict=True), reverse=True):
            weight = min(cap, unspent)
            result, unspent = result + weight * value, unspent - weight
        return result

    def member(self, p: Array) -> Array:
        """Any vector p, moved into the set."""
        p = np.minimum(abs(p), self.caps)
        return p if p.sum() <= self.total else p * (self.total / p.sum())


@dataclass(frozen=True)
class Problem:
    """The terms, the matrices A and B, the norm's two sets of weights, and the form."""

    terms: list[Term]
    #: A and B. They are identities unless `has_features`.
    features: tuple[Array, Array]
    has_features: bool
    weights: tuple[Weights, Weights]
    #: "lam", "radius" or "budget", and its value.
    form: str
    parameter: Fraction
    #: The weights of the observations, which are the first terms. Only part 5 uses them.
    observed: Array

    @cached_property
    def cells(self) -> dict[Cell, list[int]]:
        """The terms of each cell, without those that are 0 for every x."""
        cells = defaultdict(list)
        for t, term in enumerate(self.terms):
            if term.cell and (term.weight or term.low > -inf or term.high < inf):
                cells[term.cell].append(t)
        return dict(cells)

    @cached_property
    def kappa(self) -> Fraction:
        """The κ of `norm_of_correction`, which is slow to find."""
        return least_gram_eigenvalue(self)

    def loss(self, x: Iterable[Fraction]) -> Number:
        """An upper bound on f, given the predictions x."""
        return sum((term.value(x_t) for term, x_t in zip(self.terms, x, strict=True)), ZERO)

    def objective(self, loss: Number, norm: Number) -> Number:
        """The objective, or inf if the constraint fails. It rises with both its arguments."""
        if self.form == "lam":
            return loss + self.parameter * norm
        if self.form == "radius":
            return loss if norm <= self.parameter else inf
        return norm if loss <= self.parameter else inf


class Answer(NamedTuple):
    """A point (X, θ), known by its predictions x and an upper bound on ‖X‖."""

    x: list[Fraction]
    norm: Number


# 3. The upper bound: the objective of any feasible point is at least the optimum.


def stored_answer(problem: Problem, left: Array, right: Array, theta: Mapping[int, Any]) -> Answer:
    """The point X = left @ right.T, with the effects θ."""
    a, b = problem.features
    (u, u_denominator), (v, v_denominator) = product(a, left), product(b, right)
    x = []
    for term in problem.terms:
        entry = u[term.cell[0]] @ v[term.cell[1]] if term.cell else 0
        effects = dot((c, theta[k]) for k, c in term.effects.items())
        x.append(Fraction(entry, u_denominator * v_denominator) + effects)
    return Answer(x, norm_of_factors(problem, left, right))


def norm_of_factors(problem: Problem, left: Array, right: Array) -> Fraction:
    """An upper bound on ‖UVᵀ‖.

    The trace norm of diag(p)^½ UVᵀ diag(q)^½ is at most √(Σ p_i·|U_i|² · Σ q_j·|V_j|²). For fixed
    weights, it is tighter to add up that bound over the columns, by the triangle inequality.
    """
    rows, cols = problem.weights
    (u, u_denominator), (v, v_denominator) = integers(left), integers(right)
    u, v = u * u, v * v
    if rows.total == inf:
        squares = [rows.support(a) * cols.support(b) for a, b in zip(u.T, v.T, strict=True)]
    else:
        squares = [rows.support(u.sum(axis=1)) * cols.support(v.sum(axis=1))]
    return sum(map(sqrt_up, squares), ZERO) / (u_denominator * v_denominator)


def corrected(problem: Problem, answer: Answer, moves: Moves) -> Answer:
    """The point X + E, for a matrix E that moves each cell's predictions by `moves`.

    ‖X + E‖ ≤ ‖X‖ + ‖E‖. Where a term's bounds have an error, E makes up for that too.
    """
    x, sizes = list(answer.x), {}
    for cell, terms in problem.cells.items():
        move = moves.get(cell, ZERO)
        sizes[cell] = abs(move) + max(problem.terms[t].error for t in terms)
        for t in terms:
            x[t] += move
    return Answer(x, answer.norm + norm_of_correction(problem, sizes))


def norm_of_correction(problem: Problem, sizes: Mapping[Cell, Fraction]) -> Number:
    """A norm that is enough for E to move these cells by any amounts up to their `sizes`.

    Without features E holds the moves themselves, and has the factorisations E·I and I·E.

    With features, let K be the Gram matrix of the map from E to the cells. If K ⪰ κ·I with κ > 0,
    the least E has ‖E‖_F² ≤ Σ sizes²/κ, and ‖E‖² ≤ rank·max p·max q·‖E‖_F².
    """
    rows, cols = problem.weights
    n, m = len(rows.caps), len(cols.caps)
    if not any(sizes.values()):
        return ZERO
    if not problem.has_features:
        matrix = np.zeros((n, m), dtype=object)
        for cell, size in sizes.items():
            matrix[cell] = size
        by_rows = norm_of_factors(problem, matrix, np.eye(m, dtype=object))
        return min(by_rows, norm_of_factors(problem, np.eye(n, dtype=object), matrix.T))
    if problem.kappa <= 0:
        return inf
    frobenius_squared = sum(size * size for size in sizes.values()) / problem.kappa
    return sqrt_up(min(n, m) * max(rows.caps) * max(cols.caps) * frobenius_squared)


def least_gram_eigenvalue(problem: Problem) -> Fraction:
    """A lower bound on the eigenvalues of K, where K[(i, j), (k, l)] = (AAᵀ)[i, k]·(BBᵀ)[j, l].

    K is a principal submatrix of AAᵀ ⊗ BBᵀ. So if A and B have independent rows, the product of the
    least eigenvalues of AAᵀ and BBᵀ will do, and a large K need not be formed.
    """
    (a, a_denominator), (b, b_denominator) = map(integers, problem.features)
    cells, denominator = problem.cells, (a_denominator * b_denominator) ** 2
    if len(cells) <= min(MAX_SIDES, a.shape[1] * b.shape[1]):
        a, b = a[[i for i, _ in cells]], b[[j for _, j in cells]]
        return -largest_eigenvalue(-(a @ a.T) * (b @ b.T)) / denominator
    if len(a) <= a.shape[1] and len(b) <= b.shape[1]:
        of_rows, of_cols = (max(-largest_eigenvalue(-side @ side.T), ZERO) for side in (a, b))
        return of_rows * of_cols / denominator
    return ZERO


def within_bounds(problem: Problem, x: Sequence[Fraction], moves: Moves) -> Moves:
    """The moves nearest to these that leave each prediction within its bounds."""
    result = {}
    for cell, terms in problem.cells.items():
        result[cell] = moves.get(cell, ZERO)
        for t in terms:
            term = problem.terms[t]
            result[cell] = clip(x[t] + result[cell], term.low, term.high) - x[t]
    return result


def upper_bound(
    problem: Problem, answer: Answer, factor: Fraction, moves: Moves
) -> tuple[Number, Number]:
    """The objective after multiplying (X, θ) by `factor` and making `moves`; how far X went."""
    scaled = Answer([factor * x_t for x_t in answer.x], abs(factor) * answer.norm)
    x, norm = corrected(problem, scaled, moves)
    distance = abs(factor - 1) * answer.norm + (norm - scaled.norm)
    return problem.objective(problem.loss(x), norm), distance


# 4. The lower bound: weak duality.


def lower_bound(problem: Problem, z: Sequence[Fraction], p: Array, q: Array) -> Fraction:
    """A lower bound on the optimum, from one number z_t for each term, and weights p and q.

    Let Z hold the z_t in their cells, let d be at least the dual norm of AᵀZB, and let
    c(z) = Σ f_t*(z_t). If Cᵀz = 0, then Σ z_t·x_t = ⟨AᵀZB, X⟩ ≥ −d·‖X‖. Fenchel's inequality says
    that f_t(x_t) ≥ z_t·x_t − f_t*(z_t). Adding it up over the terms gives, for every X and θ,

        f(X, θ) + d·‖X‖ ≥ −c(z).

    No objective is negative, so 0 is the bound wherever this one fails.
    """
    if any(effect_sums(problem, z).values()):
        return ZERO
    rows, cols = problem.weights
    matrix, denominator = adjoint(problem, z)
    d = dual_norm(matrix, rows.member(p), cols.member(q))
    if d == inf:
        return ZERO
    d = rounded_up(d / denominator)
    if problem.form == "lam" and d > problem.parameter:
        shrink = problem.parameter / d  # which keeps Cᵀz = 0, and makes d = lam
        z = [shrink * z_t for z_t in z]
    c = sum((term.conjugate(z_t) for term, z_t in zip(problem.terms, z, strict=True)), ZERO)
    if problem.form == "lam":
        return max(ZERO, -c)
    if problem.form == "radius":
        return max(ZERO, -c - problem.parameter * d)
    return max(ZERO, (-c - problem.parameter) / d) if d else ZERO


def effect_sums(problem: Problem, z: Sequence[Fraction]) -> dict[int, Fraction]:
    """Cᵀz."""
    columns = defaultdict(list)
    for term, z_t in zip(problem.terms, z, strict=True):
        for k, c in term.effects.items():
            columns[k].append((c, z_t))
    return {k: dot(pairs) for k, pairs in columns.items()}


def adjoint(problem: Problem, z: Sequence[Fraction]) -> tuple[Array, int]:
    """AᵀZB, as integers over one denominator."""
    (a, a_denominator), (b, b_denominator) = map(integers, problem.features)
    numerators, z_denominator = integers(np.array(z, dtype=object))
    half = np.zeros((len(b), a.shape[1]), dtype=object)  # ZᵀA
    for term, z_t in zip(problem.terms, numerators, strict=True):
        if term.cell and z_t:
            i, j = term.cell
            half[j] += z_t * a[i]
    return half.T @ b, a_denominator * z_denominator * b_denominator


def dual_norm(matrix: Array, p: Array, q: Array) -> Number:
    """An upper bound d on the spectral norm of M = diag(p)^−½·matrix·diag(q)^−½.

    Then |⟨matrix, X⟩| ≤ d·(the trace norm of diag(p)^½ X diag(q)^½) ≤ d·‖X‖. Rounding p^−½ and q^−½
    up cannot lower the spectral norm. M is then cut down to N, a matrix of whole units, so that
    ‖M‖₂ ≤ ‖N‖₂ + ‖M − N‖_F, where ‖N‖₂² is the largest eigenvalue of NᵀN.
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
    return in_units * unit / (a_denominator * b_denominator)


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


def ratio(part: Number, whole: Number) -> Number:
    """part/whole, where 0/0 is 0."""
    if not part or whole == inf:
        return ZERO
    return part / whole if whole else inf


def deviations(problem: Problem) -> dict[int, Fraction]:
    """How far each observed value is above the mean of those with its loss.

    Each step between the sorted values is first cut to 10 times the range that all would span at
    their median size. Labels, and values that are all equal, are measured from 0.
    """
    groups: dict[str, dict[int, Fraction]] = defaultdict(dict)
    for t in np.flatnonzero(problem.observed).tolist():
        groups[problem.terms[t].loss.name][t] = problem.terms[t].loss.target
    result: dict[int, Fraction] = {}
    for name, values in groups.items():
        levels = sorted(set(values.values()))
        steps = [high - low for low, high in pairwise(levels)]
        if steps and name not in ("hinge", "logistic"):
            longest = 10 * len(steps) * sorted(steps)[len(steps) // 2]
            heights = accumulate((min(step, longest) for step in steps), initial=ZERO)
            height, weights = dict(zip(levels, heights, strict=True)), problem.observed[[*values]]
            mean = weights @ [height[y] for y in values.values()] / weights.sum()
            values = {t: height[y] - mean for t, y in values.items()}
        result |= values
    return result


def cost(problem: Problem, residuals: Mapping[int, Fraction]) -> Number:
    """What it adds to the objective if these observations are predicted that much too low."""
    terms = problem.terms
    if problem.form != "budget":
        losses = ((terms[t].weight, terms[t].loss, r) for t, r in residuals.items())
        return sum(weight * loss.value(loss.target - r) for weight, loss, r in losses)
    sizes = {cell: abs(residuals.get(own[0], ZERO)) for cell, own in problem.cells.items()}
    return norm_of_correction(problem, sizes)


def scale_of_zero(problem: Problem, answer: Answer, upper: Number) -> Fraction:
    """A thousandth of the spread if the optimum is proven to be 0 to double precision, or else 0.

    No gap can be relative to 0, which a ball, a budget or effects can make the optimum.
    """
    has_effects = any(term.effects for term in problem.terms)
    is_norm = problem.form == "budget"  # the objective is then a norm, and otherwise a loss
    if problem.form == "lam" and not has_effects:
        return ZERO
    deviation = deviations(problem)
    losses = {t: problem.terms[t].loss for t in deviation}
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
    if upper > negligible and problem.form == "radius":
        upper = min(upper_bound(problem, answer, *hint)[0] for hint in hint_fits(problem, answer))
    return spread / 1000 if upper <= negligible else ZERO


def violation(problem: Problem, answer: Answer, distance: Number, objective: Number) -> Number:
    """How far the stored answer is from the feasible point that gave the upper bound, relatively.

    Under a budget this is their `distance` over the objective, and loss/budget − 1. An exact fit
    also measures the distance against the spread. A bound's overshoot is over the mean deviation.
    """
    if not distance or objective == inf:
        return ZERO
    pairs, shares = list(zip(problem.terms, answer.x, strict=True)), [ZERO]
    deviation = deviations(problem)
    if problem.form == "budget":
        shares.append(ratio(distance, objective))
        if not problem.parameter:
            return max(*shares, ratio(distance, cost(problem, deviation) or inf))
        loss = sum(term.weight * term.loss.value(x) for term, x in pairs if term.weight)
        shares.append(loss / problem.parameter - 1)
    overshoot = max(abs(clip(x, term.low, term.high) - x) for term, x in pairs)
    mean_deviation = ratio(sum(map(abs, deviation.values())), len(deviation)) or ONE
    return max(*shares, overshoot / mean_deviation)


def proven(problem: Problem, stored: Stored, tol: float) -> Verification:
    """The whole proof: both bounds, and then their gap."""
    answer = stored_answer(problem, stored.left, stored.right, stored.theta)
    factor, moves = ONE, within_bounds(problem, answer.x, {})
    if problem.form == "budget":
        factor, moves = hint_correction(problem, answer, moves)
    upper, distance = upper_bound(problem, answer, factor, moves)
    if distance == inf and not problem.parameter:
        require_at_most(MAX_SIDES, len(problem.cells), "exact cells under dependent features")
    p, q = map(hint_weights, problem.weights, stored.weights)
    lower = lower_bound(problem, hint_dual(problem, stored.dual, p, q), p, q)

    is_tight = upper == inf or upper - lower <= Fraction(tol) * upper
    scale = ZERO if is_tight else scale_of_zero(problem, answer, upper)
    share = violation(problem, answer, distance, max(upper, scale))
    return Verification(-rounded_up(-lower), rounded_up(upper), share, scale, tol)


# 6. Reading the archive.

FORMAT, VERSIONS = "convexmc solution", (1, 2)
MAX_SIDES, MAX_OBSERVATIONS = 600, 40_000  # as for the SDP
MAX_EFFECTS, MAX_COVARIATES, MAX_NUMBERS = 10_000, 30, 500_000  # so that it ends within a minute
HALF_SQUARE = stated_loss("squared", {}, ZERO)


class LimitError(ValueError):
    """The archive is sound, but is past one of the checker's limits."""


class Stored(NamedTuple):
    """What the solver claims: a point, a number for each term, a norm's best weights, and a tol."""

    left: Array
    right: Array
    theta: dict[int, Fraction]
    dual: list[Fraction]
    weights: list[Array]
    tol: float


def require(condition: Any, message: str) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError(message)


def require_at_most(limit: int, count: int, what: str) -> None:
    """Raise LimitError if there are too many of something."""
    if count > limit:
        raise LimitError(f"{count:,} {what} are past the exact checker's limit of {limit:,}")


def exactly(floats: Any) -> Array:
    """Floats as the fractions that they are. Infinities stay."""
    flat = [x if math.isinf(x) else Fraction(x) for x in np.ravel(floats).tolist()]
    return np.array(flat, dtype=object).reshape(np.shape(floats))


class Archive(dict[str, Any]):
    """The arrays of an archive, by name, with checked ways to read them."""

    def floats(self, name: str, *shape: int, least: float = -inf) -> Any:
        """An array of finite numbers, of this shape."""
        array = self[name]
        require(array.dtype == float and array.shape == shape, f"{name} must be {shape} floats")
        require(np.isfinite(array).all() and (array >= least).all(), f"{name} is out of range")
        return array

    def indices(self, name: str, size: int) -> list[int]:
        """A vector of integers from 0 to size − 1."""
        array = self[name]
        require(array.dtype.kind in "iu" and array.ndim == 1, f"{name} must be integers")
        require(((array >= 0) & (array < size)).all(), f"{name} is out of range")
        return array.tolist()

    def matrix(self, name: str, height: int) -> tuple[dict[int, dict[int, Fraction]], int]:
        """A dense or sparse matrix as {row: {column: entry}}, and its width: 0 if it is absent."""
        rows: dict[int, dict[int, Fraction]] = defaultdict(dict)
        if f"{name}_shape" in self:
            stored_height, width = self[f"{name}_shape"].tolist()
            require(stored_height == height, f"{name} must have {height} rows")
            i, j = self.indices(f"{name}_rows", height), self.indices(f"{name}_cols", width)
            values = self.floats(f"{name}_values", len(i))
        elif name in self:
            dense = self.floats(name, height, width := self[name].shape[1])
            (i, j), values = np.argwhere(dense).T.tolist(), dense[dense != 0]
        else:
            return rows, 0
        require_at_most(MAX_NUMBERS, len(values), f"numbers in {name}")
        for row, column, value in zip(i, j, exactly(values), strict=True):
            entries = rows[row]  # repeats add up
            entries[column] = entries[column] + value if column in entries else value
        return rows, width


class Side(NamedTuple):
    """What an archive says of the rows, or of the columns."""

    #: The new number of each row of the data that is kept.
    place: dict[int, int]
    features: Array
    has_features: bool
    weights: Weights
    factor: Array
    best_weights: Array


def stated_side(archive: Archive, header: Any, axis: int) -> Side:
    """The rows, for axis 0, or the columns, without those that have no term and are 0 in X.

    The optimum stays the same: dropping a row raises no norm, and nor does adding a row of zeros.
    """
    line, factor_name, p = (("row", "left", "p"), ("col", "right", "q"))[axis]
    size = header["shape"][axis]
    entries, width = archive.matrix(f"{line}_features", size)
    length = width or size
    factor = archive.floats(factor_name, length, archive["left"].shape[1])
    used = set(range(size) if "lower_bounds" in archive else archive.indices(f"{line}s", size))
    lines = sorted(used if width else used.union(np.flatnonzero(factor.any(axis=1)).tolist()))
    kept = list(range(width)) if width else lines
    require_at_most(MAX_SIDES, len(kept), ("rows", "columns")[axis])
    require_at_most(MAX_NUMBERS, len(lines) * width, f"numbers in {line}_features")
    features = np.eye(len(lines), len(kept), dtype=object)
    if width:
        features[:] = [[entries[i].get(k, 0) for k in kept] for i in lines]

    caps_name, total = {
        "trace": (None, inf),
        "weighted": (p, inf),
        "max": (None, ONE),
        "local": (f"{line}_caps", ONE),
    }[header["norm"]]
    caps = archive.floats(caps_name, length, least=0) if caps_name else np.ones(length)
    best = archive.floats(f"dual_{p}", length) if f"dual_{p}" in archive else caps
    place, weights = {i: k for k, i in enumerate(lines)}, Weights(exactly(caps[kept]), total)
    return Side(place, features, bool(width), weights, exactly(factor[kept]), best[kept])


def stated_terms(archive: Archive, header: Any, rows: Side, cols: Side) -> tuple[list[Term], Any]:
    """The terms of the observations and of any bounds, and their stored dual numbers."""
    (n, m), count = header["shape"], len(archive["rows"])
    cells = list(zip(archive.indices("rows", n), archive.indices("cols", m), strict=True))
    values = exactly(archive.floats("values", count))
    weights = exactly(archive.floats("weights", count, least=0))
    dual = list(exactly(archive.floats("dual", count)))
    covariates, width = archive.matrix("covariates", count)
    require_at_most(MAX_COVARIATES, max(map(len, covariates.values()), default=0), "covariates")

    bounds = []
    if "lower_bounds" in archive or "upper_bounds" in archive:
        require(not (width or rows.has_features or cols.has_features), "bounds must be on X itself")
        low, high = archive["lower_bounds"], archive["upper_bounds"]
        require((low <= high).all(), "its bounds cross")
        bounds = [np.broadcast_to(exactly(end), (n, m)) for end in (low, high)]
        binding, seen = archive.matrix("binding", n)[0], set(cells)
        cells += [(i, j) for i in range(n) for j in range(m) if (i, j) not in seen]
        dual += [binding[i].get(j, ZERO) for i, j in cells[count:]]

    terms, (a, b, beta) = [], effect_starts(header)
    for t, (i, j) in enumerate(cells):
        loss, weight, named = HALF_SQUARE, ZERO, header
        if header["loss"] == "bycolumn":
            named = header["loss_parameters"]["losses"][j]
        if t < count:
            loss = stated_loss(named["loss"], named["loss_parameters"], values[t])
            weight = weights[t]
        places = {"mean": 0, "rows": a + i, "cols": b + j}
        effects = {places[name]: ONE for name in header.get("effects", ())}
        effects |= {beta + k: c for k, c in covariates[t].items() if c}
        cell = rows.place[i], cols.place[j]
        terms.append(Term(cell, effects, loss, weight, *(end[i, j] for end in bounds)))
    return terms, dual


def effect_starts(header: Any) -> list[int]:
    """Where a, b and β start in θ = (μ, a, b, β). Effects that are absent take no room."""
    lengths = zip(("mean", "rows", "cols"), (1, *header["shape"]), strict=True)
    return list(accumulate(size * (name in header.get("effects", ())) for name, size in lengths))


def stated(archive: Archive) -> tuple[Problem, Stored]:
    """The problem that an archive states, and the solver's claims about it."""
    header = json.loads(archive["header"].item())
    require(header["format"] == FORMAT, f"its format is {header['format']!r}")
    if header["version"] not in VERSIONS:
        raise LimitError(f"format version {header['version']} needs a newer checker")
    ((form, parameter),) = header["form"].items()
    require(form in ("lam", "radius", "budget") and parameter >= 0, "its form is unknown")
    require(0 <= header["tol"] < inf, "its tol is out of range")
    require_at_most(MAX_OBSERVATIONS, len(archive["rows"]), "observations")
    rows, cols = (stated_side(archive, header, axis) for axis in (0, 1))
    require_at_most(MAX_SIDES, len(rows.factor) + len(cols.factor), "rows and columns")
    terms, dual = stated_terms(archive, header, rows, cols)

    # An effect that is in no term, and is stored as 0, can be left out with its ridge.
    theta = {k: ZERO for term in terms for k in term.effects}
    if "theta" in archive:
        stored = archive.floats("theta", len(archive["theta"]))
        theta |= {k: Fraction(stored[k]) for k in np.flatnonzero(stored).tolist()}
    require_at_most(MAX_EFFECTS, len(theta), "effects")
    a, b, beta = effect_starts(header)
    for name, start, end in ("row_ridge", a, b), ("col_ridge", b, beta):
        if start < end:
            ridge = archive.floats(name, *archive[name].shape, least=0) * np.ones(end - start)
            for k in theta:
                if start <= k < end and ridge[k - start]:
                    terms.append(Term(None, {k: ONE}, HALF_SQUARE, Fraction(ridge[k - start])))
                    dual.append(ZERO)

    is_exact = form == "budget" and parameter == 0
    problem = Problem(
        terms=exact_fit(terms) if is_exact else terms,
        features=(rows.features, cols.features),
        has_features=rows.has_features or cols.has_features,
        weights=(rows.weights, cols.weights),
        form=form,
        parameter=Fraction(parameter),
        observed=exactly(np.sign(archive["weights"]) if is_exact else archive["weights"]),
    )
    best_weights = [rows.best_weights, cols.best_weights]
    return problem, Stored(rows.factor, cols.factor, theta, dual, best_weights, header["tol"])


def exact_fit(terms: Sequence[Term]) -> list[Term]:
    """The terms under a budget of 0, which confines each prediction to the zeros of its loss."""
    confined, counts = [], dict[Cell | None, Fraction]()
    for term in terms:
        if term.weight:
            (start, end), error = term.loss.zeros, term.loss.zeros_error
            low, high = max(term.low, start), min(term.high, end)
            require(low <= high and term.loss.reaches_zero, "no matrix fits it exactly")
            if term.loss.name == "poisson":  # the true log y must suit its bounds and its cell too
                y = -term.loss.slopes[0]
                agrees = counts.setdefault(term.cell, y) == y
                require(agrees and term.low <= start - error, "no matrix is proven to fit it")
            term = term._replace(weight=ZERO, low=low, high=high, error=error)
        confined.append(term)
    return confined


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
        problem, stored = stated(Archive(arrays))
        with np.errstate(all="ignore"):  # a hint may overflow
            return proven(problem, stored, stored.tol if tol is None else float(tol))
    except LimitError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"missing or not understood: {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is no {FORMAT}: {reason}") from None


# 7. Hints. Nothing from here on needs to be believed.

FAR = 750  # a margin at which a loss that only tends to 0 is below every float
BISECTIONS, CG_STEPS, SIGN_ROUNDS = 64, 200, 8


def hint_root(matrix: Array) -> Array:
    """An L with LLᵀ ≈ λ·I − matrix, where λ is the largest eigenvalue."""
    values, vectors = np.linalg.eigh(matrix.astype(float))
    return exactly(np.round(vectors * np.sqrt(values[-1] - values) * 2**55) / 2**55)


def hint_weights(weights: Weights, p: Any) -> Array:
    """min(t·|p|, caps), with the t that makes the sum reach the total."""
    if weights.caps.sum() <= weights.total:
        return weights.caps
    caps, p, is_full = weights.caps.astype(float), np.abs(p), np.zeros(len(p), dtype=bool)
    while rest := p[~is_full].sum():
        p = np.where(is_full, caps, p / rest * (1 - caps[is_full].sum()))
        if not (p > caps).any():
            break
        is_full |= p > caps
    return exactly(np.minimum(p, caps))


def derivative(loss: Loss, x: float) -> float:
    """ℓ′(x), or at a kink a subgradient."""
    y, low, high = float(loss.target), float(loss.slopes[0]), float(loss.slopes[1])
    if loss.name == "logistic":
        return -y / (1 + math.exp(min(y * x, 700)))
    if loss.name == "poisson":
        return math.exp(min(x, 700)) + low
    if loss.name in ("squared", "huber"):
        return clip(x - y, low, high)
    return high if x > y else low if x < y else 0.0


def hint_slope(term: Term, z: Fraction) -> Fraction:
    """The loss's part of z, over its weight. Beyond its slope at a bound, the bound takes over."""
    s = z / term.weight
    if term.low > -inf:
        s = max(s, Fraction(derivative(term.loss, float(term.low))))
    if term.high < inf:
        s = min(s, Fraction(derivative(term.loss, float(term.high))))
    return s


def best_move(pairs: Sequence[tuple[Term, Fraction]]) -> Fraction:
    """The least move of a cell that minimises its loss, given its terms and their predictions."""
    starts, ends = [], []
    for term, x in pairs:
        start, end = term.loss.zeros
        starts.append((FAR if start == inf else start) - x)
        ends.append((-FAR if end == -inf else end) - x)
    low, high = max(starts), min(ends)
    if low <= high:
        return clip(ZERO, low, high)
    floats = [(float(term.weight), term.loss, float(x)) for term, x in pairs]

    def slope(move: float) -> float:
        return sum(weight * derivative(loss, x + move) for weight, loss, x in floats)

    sign = np.sign(slope(0.0))
    near, far = 0.0, float(high if sign > 0 else low)
    for _ in range(BISECTIONS):
        middle = (near + far) / 2
        near, far = (middle, far) if sign * slope(middle) > 0 else (near, middle)
    return Fraction(far)


def hint_fits(problem: Problem, answer: Answer) -> list[tuple[Fraction, Moves]]:
    """Corrections that make the loss least: move each cell, or scale until all margins are 1."""
    moves = {}
    for cell, terms in problem.cells.items():
        pairs = [(problem.terms[t], answer.x[t]) for t in terms if problem.terms[t].weight]
        # A ball has no room for the long way towards a zero at infinity.
        if pairs and (problem.form == "budget" or all(term.loss.reaches_zero for term, _ in pairs)):
            moves[cell] = best_move(pairs)
    fits = [(ONE, within_bounds(problem, answer.x, moves))]
    labels = [(problem.terms[t].loss, answer.x[t]) for t in np.flatnonzero(problem.observed)]
    if all(loss.name == "hinge" and loss.target * x > 0 for loss, x in labels):
        fits.append((rounded_up(max(ONE, *(1 / abs(x) for _, x in labels))), {}))
    return fits


def hint_correction(problem: Problem, answer: Answer, start: Moves) -> tuple[Fraction, Moves]:
    """A factor and moves that meet the budget, near the moves that only meet the bounds."""
    if not problem.parameter:
        fits = hint_fits(problem, answer)
        if problem.has_features or len(fits) == 1:
            return fits[-1]
        return min(fits, key=lambda hint: upper_bound(problem, answer, *hint)[0])

    def excess(moves: Mapping[Any, Fraction]) -> Number:
        pairs = zip(problem.terms, answer.x, strict=True)
        return problem.loss(x + moves.get(term.cell, 0) for term, x in pairs) - problem.parameter

    if not 0 < (over := excess(start)) < inf:
        return ONE, start
    # Go towards the best fit. By convexity, no step shorter than the tangent's meets the budget.
    end, descent = hint_fits(problem, answer)[0][1], 0.0
    for cell, terms in problem.cells.items():
        for t in terms:
            slope = derivative(problem.terms[t].loss, float(answer.x[t] + start[cell]))
            descent -= problem.terms[t].weight * slope * (end[cell] - start[cell])
    step = rounded_up(over / Fraction(descent / 1.02)) if descent > 0 else ONE
    while step < 1:
        moves = {cell: start[cell] + step * (end[cell] - start[cell]) for cell in start}
        if excess(moves) <= 0:
            return ONE, moves
        step *= 2
    return ONE, end


def hint_dual(problem: Problem, claim: Sequence[Fraction], p: Array, q: Array) -> list[Fraction]:
    """A z near the stored one, with Cᵀz = 0 and with every conjugate finite."""
    terms, domains = problem.terms, [domain(term) for term in problem.terms]
    z = [clip(z_t, *ends) for z_t, ends in zip(claim, domains, strict=True)]
    if not any(term.effects for term in terms):
        return z

    # An entry can bear more change if its row and column are heavy, and it is far from its ends.
    floats, (low, high) = np.array(z, dtype=float), np.array(domains, dtype=float).T
    shares, signed, signs = np.ones(len(z)), (low == 0) | (high == 0), np.sign(floats)
    if not problem.has_features:
        a, b = (np.sqrt(side.astype(float)) for side in (p, q))
        shares = np.array([a[term.cell[0]] * b[term.cell[1]] if term.cell else 0 for term in terms])
        shares = np.fmax(shares / shares.max(), 1e-8)
    shares[len(problem.observed) :] *= floats[len(problem.observed) :] != 0  # inactive bounds
    for _ in range(SIGN_ROUNDS):
        room = np.where(signed, np.abs(floats) / (np.abs(floats).max() or 1), 1.0)
        for end in low, high:
            room = np.fmin(room, np.abs(1 - floats / end) + 0.01)
        z = balanced(problem, projected(problem, floats, room * shares), room * shares)
        crossed = signed & (np.sign(np.array(z, dtype=object)) * signs < 0)
        if not crossed.any():  # scaling keeps Cᵀz = 0, and brings z within the other ends
            pairs = zip(z, domains, strict=True)
            shrink = min(clip(z_t, *ends) / z_t if z_t else ONE for z_t, ends in pairs)
            return [shrink * z_t for z_t in z] if shrink < 1 else z
        # An entry that crossed an end at 0 is likely 0 at the optimum, as is any with less room.
        floats = np.where(crossed | (signed & (room < room[crossed].max())), 0.0, floats)
    return z


def domain(term: Term) -> tuple[Number, Number]:
    """The interval on which the term's conjugate is finite."""
    low, high = (term.weight * end if term.weight else ZERO for end in term.loss.slopes)
    return -inf if term.low > -inf else low, inf if term.high < inf else high


def projected(problem: Problem, z: Any, room: Any) -> list[Fraction]:
    """Roughly the nearest z with Cᵀz = 0, by Σ change²/room, from conjugate gradients.

    An effect with a ridge is left out, since the ridge's own term can take up its sum.
    """
    ridged = {k for term in problem.terms if not term.cell for k in term.effects}
    triples = [
        (t, k, float(c))
        for t, term in enumerate(problem.terms)
        for k, c in term.effects.items()
        if k not in ridged
    ]
    if not triples or not z.any():
        return list(exactly(z))
    t, k, c = map(np.array, zip(*triples, strict=True))
    unit = np.abs(z).max()
    totals = np.bincount(k, room[t] * c * c)
    c, z = c / np.sqrt(np.where(totals > 0, totals, inf))[k], z / unit
    residual = np.bincount(k, c * z[t])
    direction: Any = residual
    noise = 1e-14 * np.linalg.norm(np.bincount(k, np.abs(c * z[t])))
    for _ in range(CG_STEPS):
        if not (size := residual @ residual) > noise**2:
            break
        image = np.bincount(t, c * direction[k], len(z))
        z = z - size / (room * image @ image) * room * image
        residual = np.bincount(k, c * z[t])
        direction = residual + float(residual @ residual / size) * direction
    return list(exactly(np.nan_to_num(z * unit, posinf=0, neginf=0)))


def balanced(problem: Problem, z: list[Fraction], room: Any) -> list[Fraction]:
    """z with Cᵀz = 0 exactly. Only the few terms with the most room for each effect change."""
    sums, columns = effect_sums(problem, z), defaultdict(list)
    room = [own if term.cell else inf for term, own in zip(problem.terms, room, strict=True)]
    for t, term in enumerate(problem.terms):
        for k, c in term.effects.items() if room[t] else ():
            columns[k].append((abs(float(c)) * room[t], t))
    for count in 2, 16, len(z):
        chosen = {t for column in columns.values() for _, t in sorted(column)[-count:]}
        equations = [
            {t: problem.terms[t].effects[k] for _, t in column if t in chosen} | {-1: sums[k]}
            for k, column in columns.items()
        ]
        if (change := solved(equations, room)) is not None:
            return [z_t + change[t] if t in change else z_t for t, z_t in enumerate(z)]
    return z


def solved(equations: list[dict[int, Fraction]], room: Any) -> dict[int, Fraction] | None:
    """A solution u of the equations Σ_t e[t]·u[t] = 0 with u[−1] = 1, or None if there is none.

    This is Gaussian elimination. Taking the shortest equation first keeps the others sparse.
    """
    eliminated = []
    while equations:
        equation = equations.pop(np.argmin([*map(len, equations)]))
        if not (unknowns := equation.keys() - {-1}):
            if equation.get(-1):
                return None
            continue
        pivot = max(unknowns, key=lambda t: abs(float(equation[t])) * room[t])
        eliminated.append((pivot, equation))
        for other in (other for other in equations if pivot in other):
            multiple = other[pivot] / equation[pivot]
            for t, c in equation.items():
                other[t] = other.get(t, 0) - multiple * c
                if not other[t]:
                    del other[t]
    solution = {-1: ONE}
    for pivot, equation in reversed(eliminated):
        known = sum(c * solution[t] for t, c in equation.items() if t in solution)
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
