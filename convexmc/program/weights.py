"""Convex sets of weights: those p with low ≤ p ≤ high and Σp = total.

A norm has one set for the rows and one for the columns, and ‖X‖ is the largest trace norm of
diag(p)^½ X diag(q)^½ over them.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Mask, Vector
from convexmc.linalg.rounding import SUM_ERROR, normalized


class Weights(ABC):
    """The weights p with `low` ≤ p ≤ `high` and Σp = `total`. `centre` is one of them."""

    #: Whether solvers may take the set for one point, `centre`.
    fixed: bool
    #: If so, the largest share by which a weight of the set can be below that point's.
    leeway: float = 0.0
    #: How many rows share each weight. It is 2 only for a complex X: see `Repeated`.
    copies: int = 1
    low: Vector
    high: Vector
    centre: Vector
    total: float

    @abstractmethod
    def support(self, a: Vector) -> float:
        """The largest ⟨p, a⟩ over the set, for an a that is not negative."""

    @abstractmethod
    def expression(self, cp: Any, a: Any) -> Any:
        """`support` for the SDP, given the module cvxpy: an expression to minimise."""

    @abstractmethod
    def feasible(self, p: Vector) -> Vector:
        """Weights w like p, such that some point of the set is at least w in every entry.

        That holds even after rounding, so the trace norm under w is at most the norm. Only the
        proportions of p count. But for rounding, w is the point with the least Σ p_i²/w_i.
        """

    @abstractmethod
    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        """The p in the set with the least Σ (p − point)²/scale. It is likely to be like `near`."""

    def restricted(self, kept: Indices) -> Weights:
        """The set that gives the same norm to a matrix that is 0 outside these rows."""
        return under_caps(self.high[kept])

    @property
    def capped(self) -> Indices:
        """The weights that can move, and whose upper bound does not follow from their sum."""
        return np.flatnonzero((self.low < self.high) & (self.high < self.total))

    def root_mean_square(self, lengths: Vector) -> float:
        """The largest √Σ p·lengths² over the set."""
        shares, unit = normalized(lengths * (self.high > 0))
        return unit * math.sqrt(self.support(np.square(shares)))

    def below_cap(self, p: Vector) -> Mask:
        """Where no cap holds p back, allowing for the margin that `feasible` leaves."""
        return p < self.high * (1 - 4 * SUM_ERROR)

    def level(self, p: Vector, a: Vector) -> float:
        """The multiplier of Σp = total, estimated as the mean of a where 0 < p < its cap.

        If p attains the support of a, then a is equal to this multiplier in all those rows.
        """
        free = p * self.below_cap(p)
        return float(free @ a / free.sum() if free.any() else a[p > 0].min())

    def levelled(self, p: Vector, a: Vector, value: float | None = None) -> Vector:
        """A vector b near a for which p is the best weights, so that ⟨p, b⟩ is `support`(b).

        That takes a b that is at one `level` where p is free, no lower where p is at its cap, and
        no higher where p is 0. If a `value` is given, b is scaled to have that support.
        """
        level = self.level(p, a)
        moved = np.where(self.below_cap(p), level, np.maximum(a, level))
        support = float(p @ moved)
        gain = value / support if value and support else 1.0
        return np.where(p > 0, gain * moved, np.minimum(a, gain * level))


#: The sets of a norm's row weights and of its column weights.
Sides = tuple[Weights, Weights]


class FixedWeights(Weights):
    """The one vector p."""

    fixed = True

    def __init__(self, p: Vector) -> None:
        self.low = self.high = self.centre = p
        self.total = float(p.sum())

    def support(self, a: Vector) -> float:
        return float(self.centre @ a)

    def expression(self, cp: Any, a: Any) -> Any:
        return self.centre @ a

    def feasible(self, p: Vector) -> Vector:
        return self.centre

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        return self.centre

    def restricted(self, kept: Indices) -> Weights:
        return FixedWeights(self.centre[kept])


class FullCaps(FixedWeights):
    """Caps whose sum is above 1 by no more than rounding, which leaves next to no choice.

    The caps themselves bound the norm from above, and `feasible` gives weights that bound it from
    below, so a proof is of the true set.
    """

    def __init__(self, caps: Vector, excess: float) -> None:
        super().__init__(caps)
        self.leeway = excess / float(caps[caps > 0].min())

    def feasible(self, p: Vector) -> Vector:
        return self.centre * (1 - 2 * SUM_ERROR)

    def restricted(self, kept: Indices) -> Weights:
        return under_caps(self.high[kept])


class CappedSimplex(Weights):
    """The probability vectors that are at most `caps`, which sum to more than 1."""

    fixed, total = False, 1.0

    def __init__(self, caps: Vector) -> None:
        self.low, self.high, self.centre = np.zeros(len(caps)), caps, caps / caps.sum()

    def support(self, a: Vector) -> float:
        """The least t + Σ cap·(a − t)₊. Every t gives an upper bound, so rounding in t is safe."""
        order = np.argsort(-a)
        # The best weights fill the caps of the largest a first, and t is the a where they run out.
        last_filled = np.searchsorted(np.cumsum(self.high[order[:-1]]), 1.0)
        t = a[order[last_filled]]
        return float(t + self.high @ np.maximum(a - t, 0))

    def expression(self, cp: Any, a: Any) -> Any:
        t = cp.Variable(nonneg=True)
        return t + self.high @ cp.pos(a - t)

    def feasible(self, p: Vector) -> Vector:
        """min(t·|p|, caps), with the t that makes the sum 1: water filling.

        Each round shares out what the full caps leave among the weights that are still rising.
        """
        caps, weights = self.high, self.low
        rising = np.abs(p) * (caps > 0)
        while rising.any():
            remaining = 1 - caps @ (weights >= caps)
            weights = np.maximum(weights, rising / rising.sum() * remaining)
            if not rising[full := weights >= caps].any():
                break
            rising[full] = 0
        weights = np.minimum(weights, caps)
        return weights / max(weights.sum(), 1.0) * (1 - SUM_ERROR)

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        """point − τ·scale, clipped to the caps, with the τ that makes the sum 1.

        Some weights are held at their caps, and the rest share what is left as in a simplex. That
        gives too high a τ, so after the first step the set that is held only grows.
        """
        caps, moved = self.high, near
        at_cap = near >= caps
        for _ in range(len(point) + 1):
            if not (positive := (moved > 0) & ~at_cap).any():
                positive = ~at_cap
            moved = _lowered(point, scale, 1 - float(caps @ at_cap), positive, ~at_cap)
            previous, at_cap = at_cap, moved >= caps
            if at_cap.tobytes() == previous.tobytes():
                break
        return np.clip(moved, 0, caps) if (moved > 0).any() else near  # an overflow leaves nothing


class Simplex(CappedSimplex):
    """Every probability vector of a given size. With caps of 1, the formulas are shorter."""

    def __init__(self, size: int) -> None:
        super().__init__(np.ones(size))

    def support(self, a: Vector) -> float:
        return float(a.max())

    def expression(self, cp: Any, a: Any) -> Any:
        return cp.max(a)

    def feasible(self, p: Vector) -> Vector:
        return np.abs(p) / np.abs(p).sum() * (1 - SUM_ERROR)

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        moved = np.maximum(_lowered(point, scale, 1.0, near > 0), 0)
        return moved if moved.max() > 0 else near

    def root_mean_square(self, lengths: Vector) -> float:
        return float(lengths.max())

    def below_cap(self, p: Vector) -> Mask:
        return np.ones(len(p), dtype=bool)

    def level(self, p: Vector, a: Vector) -> float:
        return float(p @ a)

    def levelled(self, p: Vector, a: Vector, value: float | None = None) -> Vector:
        level = value or self.level(p, a)
        return np.where(p > 0, level, np.minimum(a, level))


class Repeated(Weights):
    """The weights of an `inner` set, times a `factor`, and written out in several `copies`.

    A row of a complex factor is two real rows that share one weight, which takes two copies. The
    one factor of a semidefinite X stands for both of its sides, which takes a factor of 2. Both
    numbers are powers of two, so they round nothing.
    """

    def __init__(self, inner: Weights, copies: int, factor: float) -> None:
        self._inner, self.copies, self._factor = inner, copies, factor
        self.fixed, self.leeway = inner.fixed, inner.leeway
        self.low, self.high, self.centre = map(self._repeat, (inner.low, inner.high, inner.centre))
        self.total = inner.total * copies * factor

    def support(self, a: Vector) -> float:
        return self._factor * self._inner.support(self._sums(a))

    def expression(self, cp: Any, a: Any) -> Any:
        sums = cp.sum(cp.reshape(a, (self.copies, len(self._inner.centre)), order="C"), axis=0)
        return self._factor * self._inner.expression(cp, sums)

    def feasible(self, p: Vector) -> Vector:
        return self._repeat(self._inner.feasible(self._sums(np.abs(p))))

    def project(self, point: Vector, scale: Vector, near: Vector) -> Vector:
        """The copies of one weight pull it towards their mean, with the sum of their strengths."""
        strength = self._sums(1 / scale)
        mean = self._sums(point / scale) / strength / self._factor
        return self._repeat(self._inner.project(mean, 1 / strength, self._one_copy(near)))

    def below_cap(self, p: Vector) -> Mask:
        return np.tile(self._inner.below_cap(self._one_copy(p)), self.copies)

    def levelled(self, p: Vector, a: Vector, value: float | None = None) -> Vector:
        """Only the sum over the copies has a level, so they are scaled together."""
        sums = self._sums(a)
        levelled = self._inner.levelled(self._one_copy(p), sums, value and value / self._factor)
        return a * np.tile(levelled / np.where(sums > 0, sums, 1), self.copies)

    def _repeat(self, p: Vector) -> Vector:
        return np.tile(self._factor * p, self.copies)

    def _one_copy(self, p: Vector) -> Vector:
        return p[: len(self._inner.centre)] / self._factor

    def _sums(self, a: Vector) -> Vector:
        return a.reshape(self.copies, -1).sum(axis=0)


def under_caps(caps: Vector) -> Weights:
    """The weights from 0 to `caps` whose sum is 1, or the caps themselves if theirs is less."""
    if caps.min() >= 1:
        return Simplex(len(caps))
    caps = np.minimum(caps, 1)
    excess = math.fsum([-1.0, *caps.tolist()])  # its sign is exact
    if excess > SUM_ERROR:
        return CappedSimplex(caps)
    return FullCaps(caps, excess) if excess > 0 else FixedWeights(caps)


def _lowered(
    point: Vector,
    scale: Vector,
    total: float,
    positive: Mask,
    among: Mask | None = None,
) -> Vector:
    """point − τ·scale, whose positive entries `among` those given sum to `total`.

    Newton's method finds τ from a guess at which entries are `positive`. After the first step that
    set only shrinks. Masks are compared as bytes, which is quicker than as arrays.
    """
    for _ in range(len(point) + 1):
        tau = (point @ positive - total) / (scale @ positive)
        moved = point - tau * scale
        previous = positive.tobytes()
        positive = moved > 0 if among is None else (moved > 0) & among
        if positive.tobytes() == previous or not positive.any():
            break
    return moved
