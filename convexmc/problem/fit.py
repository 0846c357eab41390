"""A loss bound to the observations: f(x) = Σ_t w_t·ℓ(x_t, y_t), a function of the entries x."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from convexmc.linalg.arrays import EPS, UNDERFLOW, Indices, Vector, blocks
from convexmc.linalg.errors import InfeasibleError
from convexmc.problem.best_fit import BestFit, best_fit
from convexmc.problem.losses import Loss
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells
from convexmc.problem.rounding import SUM_ERROR

# Of one step between sorted values, the spread counts no more than this many times the range that
# all steps would span at their median size. The rest comes from an outlier, or from another level.
_JUMP = 10.0
_BLOCK = 2**14  # observations at a time, so that a chain of NumPy operations stays in cache


class Fit:
    """f(x) = Σ_t w_t·ℓ(x_t, y_t), with what solvers and proofs need of it."""

    #: Whether f is the indicator of the loss's zeros, and not the loss.
    exact = False

    def __init__(self, data: Observations, loss: Loss, cells: Cells | None = None) -> None:
        #: Observations of one of these cells have the same entry.
        self.cells = cells or data.cells
        self.data, self.y, self.w = data, data.values, data.weights
        #: The loss, bound to the observations. Take its `subset` to use it on only some of them.
        self.loss = loss = loss.bound(data)
        self._losses = [loss.subset(slice(t, t + _BLOCK)) for t in range(0, len(data), _BLOCK)]
        #: The largest second derivative, before the observation weights: infinite for a kink.
        self.curvature = math.inf if self.exact else loss.curvature

    @property
    def unbounded(self) -> Fit:
        """This fit without any bounds on the entries."""
        return self

    def astype(self, dtype: DTypeLike) -> Fit:
        """The same f, whose `value`, `gradient` and `prox` work in another precision."""
        other = copy.copy(self)
        other.y, other.w = self.y.astype(dtype, copy=False), self.w.astype(dtype, copy=False)
        return other

    def total_loss(self, x: Vector) -> float:
        """Σ_t w_t·ℓ(x_t, y_t)."""
        return self._sum(lambda loss, y, w, u: w * loss.value(u, y), x)

    def value(self, x: Vector) -> float:
        """f(x), for solvers: `total_loss` is the sum whose rounding the proofs allow for."""
        if len(x) <= _BLOCK:  # a small problem's time goes on calls
            return float((self.w * self.loss.value(x, self.y)).sum())
        parts = self._blocks(x, self.y, self.w)
        return sum(float((w * loss.value(u, y)).sum()) for loss, u, y, w in parts)

    def gradient(self, x: Vector) -> Vector:
        """z_t = w_t·ℓ′(x_t, y_t): a subgradient of f, wherever f is finite."""
        return self.w * self.loss.derivative(x, self.y)

    def prox(self, x: Vector, step: Vector) -> Vector:
        """argmin over u of f(u) + Σ_t (u_t − x_t)²/(2·step_t)."""
        return self.loss.prox(x, self.y, step * self.w)

    def feasible_dual(self, z: Vector) -> Vector:
        """z, moved into the range where the conjugate is finite."""
        moved = np.empty_like(z)
        for loss, y, w, z_t, out in self._blocks(self.data.values, self.data.weights, z, moved):
            low, high = loss.slopes(y)
            out[:] = np.where(w > 0, np.minimum(np.maximum(z_t, w * low), w * high), 0.0)
        return moved

    def conjugates(self, z: Vector) -> Vector:
        """The terms of c(z), one for each observation."""
        return np.concatenate([terms for terms, *_ in self._conjugates(z)])

    def conjugate(self, z: Vector) -> float:
        """c(z) = sup over x of ⟨z, x⟩ − f(x), for a feasible z."""
        return float(np.add.reduce([terms.sum() for terms, *_ in self._conjugates(z)]))

    def conjugate_bound(self, z: Vector) -> float:
        """c(z), rounded up. Dividing z_t by w_t moves a term by about ε·|z_t·x_t|."""
        sums = []
        for terms, loss, z_t, y, w in self._conjugates(z):
            x = np.abs(loss.targets(y))
            size = np.abs(terms).sum() + np.abs(z_t) @ (x + loss.rounding(y) / SUM_ERROR)
            sums.append((terms.sum(), size, w @ (1 + x)))
        total, size, tiny = (np.add.reduce(column) for column in zip(*sums, strict=True))
        return float(total + SUM_ERROR * size + UNDERFLOW * (1 + tiny))

    def least_loss(self, x: Vector, error: Vector) -> float:
        """A lower bound on the loss of entries x ± error. It is convex, so above its tangent."""

        def terms(loss: Loss, y: Vector, w: Vector, u: Vector, e: Vector) -> Vector:
            drop = np.abs(loss.derivative(u, y)) * (e + loss.rounding(y))
            return w * np.maximum(loss.value(u, y) * (1 - SUM_ERROR) - drop, 0)

        return self._sum(terms, x, error) * (1 - SUM_ERROR)

    def most_loss(self, x: Vector, error: Vector) -> float:
        """An upper bound on the loss of entries x ± error."""
        if self.zero_is_perfect and not (x.any() or error.any()):
            return 0.0
        return self._sum(_most, x, error) * (1 + SUM_ERROR)

    def perfected(self, x: Vector, error: Vector) -> tuple[Vector, float]:
        """How far entries x ± error must move to have no loss, and the most loss that is left.

        A cell stays where it is if no entry fits it perfectly.
        """
        best, cell = self.best, self.cells.groups.cell
        stays = np.isin(cell, cell[self.imperfect])
        move = np.abs(best.nearest(x) - x) + error + self.loss.rounding(self.y)
        left = self._sum(lambda *part: _most(*part[:-1])[part[-1]], x, error, stays)
        return np.where(stays, 0.0, move), left * (1 + SUM_ERROR)

    @cached_property
    def zero_is_perfect(self) -> bool:
        """Whether the loss of x = 0 is truly 0, and not by underflow."""
        at_zero = self._sum(lambda loss, y, w: np.abs(loss.derivative(0 * y, y))[w > 0])
        return not at_zero and not self.total_loss(np.zeros(len(self.data)))

    @cached_property
    def targets(self) -> Vector:
        """The values on the scale of x: themselves, or for counts their logarithms."""
        return self.loss.targets(self.data.values)

    @property
    def centre(self) -> Vector:
        """The offset of the targets: their mean, among those with the same loss."""
        return self._by_loss(_centre)

    @cached_property
    def offsets(self) -> Vector:
        """What the spread is measured from: `centre`, moved by any jumps between the targets."""
        return self.centre + self._by_loss(_jumps)

    @cached_property
    def deviation(self) -> float:
        """The mean distance of the targets from their offsets, or else their size, or else 1."""
        counted = self.data.weights > 0
        distances = (np.abs(self.targets - origin)[counted].mean() for origin in (self.offsets, 0))
        return float(next(filter(None, distances), 1.0))

    @cached_property
    def best(self) -> BestFit:
        """The entries that make the loss least, which a repair moves towards."""
        return best_fit(self.data, self.loss, self.cells)

    @property
    def imperfect(self) -> Indices:
        """Observations of the cells where even the best entry has a loss."""
        return np.append(self.best.unattained, self.best.conflicts)

    def meets(self, x: Vector, budget: float) -> bool:
        """Whether the loss of these very entries is proven to be within the budget.

        Where rounding could decide that, the loss is summed in fractions.
        """
        no_error = np.broadcast_to(0.0, x.shape)
        if self.most_loss(x, no_error) <= budget:
            return True
        if not self.least_loss(x, no_error) <= budget:
            return False
        total = Fraction(0)
        for loss, t in self.loss.parts:
            start, end = loss.zeros(y := self.y[t])
            is_zero = (start <= x[t]) & (x[t] <= end) & (loss.rounding(y) == 0)
            terms = np.column_stack([x[t], y, self.w[t]])[~is_zero]
            for (entry, observed, weight), count in Counter(map(tuple, terms.tolist())).items():
                if (value := loss.exact_value(Fraction(entry), Fraction(observed))) is None:
                    return False
                total += count * Fraction(weight) * value
        return total <= budget

    def require(self, budget: float) -> None:
        """Raise InfeasibleError if it is certain that no entries meet the budget."""
        if self._out_of_reach(budget):
            least = self.total_loss(self.best.nearest(np.zeros(len(self.data))))
            if not len(self.best.conflicts):  # the loss tends to 0, but too slowly to follow
                raise ValueError(f"the budget must be at least {least:.12g} for this loss")
            raise InfeasibleError(
                "the budget is {:g}, but repeated cells that disagree, such as {}, keep the loss "
                "of every matrix at {:.12g} or more; raise the budget, or use Penalized with {lam}",
                *(budget, self.data.cell_name(self.best.conflicts[0, 0]), least),
            )

    def repaired(self, x: Vector, budget: float) -> Vector:
        """Entries on the way from x to the nearest best fit, which meet the budget if that does."""
        best, no_error = self.best.nearest(x), np.broadcast_to(0.0, x.shape)
        excess = self.most_loss(x, no_error) - budget
        if excess <= 0:
            return x
        slope = float(self.gradient(x) @ (x - best))
        step = max(1.05 * excess / slope, EPS) if slope > 0 else 1.0  # by convexity, none less
        while step < 1:
            if self.most_loss(moved := x + step * (best - x), no_error) <= budget:
                return moved
            step *= 2
        return best

    def distances_to_budget(self, x: Vector, budget: float) -> Vector | None:
        """How far each entry is from entries that are proven to meet the budget, if any are."""
        target = self.repaired(x, budget)
        return np.abs(target - x) if self.meets(target, budget) else None

    def _out_of_reach(self, budget: float) -> bool:
        """Whether even the best entries, which are known to a few ε, are above the budget."""
        best = self.best.nearest(np.zeros(len(self.data)))
        return self.least_loss(best, 4 * EPS * np.abs(best)) > budget

    def _conjugates(self, dual: Vector) -> Iterator[tuple[Vector, Loss, Vector, Vector, Vector]]:
        """The terms of c(z) in blocks, each with its loss, z, y and w."""
        for loss, z, y, w in self._blocks(dual, self.data.values, self.data.weights):
            low, high = loss.slopes(y)
            slope = np.minimum(np.maximum(z / np.where(w > 0, w, 1), low), high)
            yield w * loss.conjugate(slope, y), loss, z, y, w

    def _by_loss(self, level: Callable[[Loss, Vector, Vector], Vector | float]) -> Vector:
        """level(loss, targets, shares of the weight) for the observations of each plain loss."""
        levels = np.zeros(len(self.data))
        for loss, t in self.loss.parts:
            w = self.data.weights[t] > 0 if self.exact else self.data.weights[t]
            if w.any():
                levels[t] = level(loss, self.targets[t], w / w.sum())
        return levels

    def _blocks(self, *vectors: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
        """Each block's loss, followed by its piece of each vector."""
        for loss, pieces in zip(self._losses, blocks(*vectors, size=_BLOCK), strict=True):
            yield loss, *pieces

    def _sum(self, terms: Callable[..., Vector], *vectors: NDArray[Any]) -> float:
        parts = self._blocks(self.y, self.w, *vectors)
        return float(np.add.reduce([terms(*part).sum() for part in parts]))


class ExactFit(Fit):
    """f(x) = 0 where the loss is 0, and infinite elsewhere: what a budget of 0 stands for.

    The constraint "loss ≤ 0" has no interior, so it need have no multiplier. This f has one.
    """

    exact = True

    def value(self, x: Vector) -> float:
        return 0.0 if np.array_equal(self.best.nearest(x), x) else math.inf

    def prox(self, x: Vector, step: Vector) -> Vector:
        return self.best.nearest(x).astype(x.dtype, copy=False)

    def feasible_dual(self, z: Vector) -> Vector:
        return np.where(np.isfinite(np.where(z > 0, self.best.high, self.best.low)), z, 0.0)

    def require(self, budget: float) -> None:
        data = self.data
        for first, second in self.best.conflicts[:1]:
            raise InfeasibleError(
                "cell {} was observed as {} and as {}, so no matrix fits with {budget:0}; raise "
                "the budget, or use Penalized with {lam}",
                *(data.cell_name(first), data.values[first], data.values[second]),
            )
        for t in self.best.unattained[:1]:
            loss = self.loss.subset(slice(t, t + 1))
            raise InfeasibleError(
                "the {} loss is never 0 for the value {:g} in cell {}, so no matrix fits with "
                "{budget:0}; raise the budget{}",
                *(loss.name, data.values[t], data.cell_name(t)),
                ", or use the hinge loss" * loss.takes_labels,
            )

    def repaired(self, x: Vector, budget: float) -> Vector:
        return self.best.nearest(x)

    def meets(self, x: Vector, budget: float) -> bool:
        return self.zero_is_perfect and not x.any()

    def distances_to_budget(self, x: Vector, budget: float) -> Vector | None:
        if not self._is_consistent:
            return None
        return np.abs(self.best.nearest(x) - x) + self._zero_error

    @cached_property
    def _zero_error(self) -> Vector:
        """How far the loss's true zeros may be from their computed values, as log y is."""
        return self.loss.rounding(self.y) * ((self.targets != 0) & (self.w > 0))

    @cached_property
    def _is_consistent(self) -> bool:
        """Whether the true zeros leave an entry for each cell, as their computed values do."""
        inexact = np.flatnonzero(self._zero_error)
        first, cell = self.cells.groups
        one_value = np.zeros(len(first))
        one_value[cell[inexact]] = self.y[inexact]
        return bool((one_value[cell[inexact]] == self.y[inexact]).all())

    def _conjugates(self, dual: Vector) -> Iterator[tuple[Vector, Loss, Vector, Vector, Vector]]:
        vectors = dual, self.data.values, self.data.weights, self.best.low, self.best.high
        for loss, z, y, w, low, high in self._blocks(*vectors):
            yield z * np.where(z == 0, 0.0, np.where(z > 0, high, low)), loss, z, y, w


def _most(loss: Loss, y: Vector, w: Vector, x: Vector, error: Vector) -> Vector:
    """The terms of the loss within x ± error. Each is convex, so largest at an end."""
    error = error + loss.rounding(y)
    return w * np.maximum(loss.value(x + error, y), loss.value(x - error, y))


def _centre(loss: Loss, y: Vector, shares: Vector) -> float:
    """The mean of y. Labels have no offset, and a constant is all signal."""
    counted = y[shares > 0]
    if loss.takes_labels or np.ptp(counted) <= SUM_ERROR * np.abs(counted).max():
        return 0.0
    return float(shares @ y)


def _jumps(loss: Loss, y: Vector, shares: Vector) -> Vector:
    """The total of the jumps below each y, less its mean."""
    levels = np.unique(y[shares > 0])
    steps = np.diff(levels)
    real = np.sort(steps[steps > SUM_ERROR * np.abs(levels).max()])
    jumps = steps - (_JUMP * len(real) * real[len(real) // 2] if real.size else math.inf)
    below = np.append(0.0, jumps[jumps > 0].cumsum())[levels[:-1][jumps > 0].searchsorted(y)]
    return below - shares @ below
