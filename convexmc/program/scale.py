"""What gaps and violations are relative to, where the objective itself will not do.

No gap can be relative to an optimum of 0, and no violation to a budget of 0. They are relative to
the *spread* instead, which is the objective of a trivial prediction. That prediction, the
*offsets*, is the mean of the targets, so a constant added to the data does not widen the spread.
Nor does an outlier, because the offsets jump wherever the sorted targets have a very large jump.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, Mask, Vector
from convexmc.linalg.rounding import SUM_ERROR, Interval
from convexmc.program.functions import FAR, Fit
from convexmc.program.losses import Loss
from convexmc.program.minimisers import intersected
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Operator

#: Residuals of this share of the spread are no more than the allowances for rounding can leave.
NEGLIGIBLE = 1e-12

# A gap at an optimum of 0 is relative to this share of the spread. A gap of 1e-6 of the whole
# spread would let a squared loss pass with residuals that are 1e-3 of the data.
_SHARE_OF_SPREAD = 1e-3
# Of one step between sorted values, the spread counts no more than this many times the range that
# all steps would span at their median size. The rest comes from an outlier, or from another level.
_JUMP = 10.0


class Scale(NamedTuple):
    """The sizes that gaps and violations are divided by.

    By default, every gap is relative to the objective, and no distance from a box is measured.
    """

    #: The objective of a constant prediction. A gap at an optimum of 0 is over a share of it.
    spread: float = 0.0
    #: An objective of at most this counts as 0.
    negligible: float = 0.0
    #: The distance of an entry from its bounds is relative to this.
    deviation: float = math.inf
    #: The norm of the correction for an exact fit, or for a constraint, is relative to this.
    residual_norm: float = math.inf

    def of_gap(self, optimum: float) -> float:
        """What a gap is measured against if an optimum this small counts as 0, and otherwise 0."""
        return _SHARE_OF_SPREAD * self.spread if optimum <= self.negligible else 0.0

    def rescaled(self, objective_unit: float, entry_unit: float, norm_unit: float) -> Scale:
        """The same scale in other units."""
        units = objective_unit, objective_unit, entry_unit, norm_unit
        return Scale(*(size / unit for size, unit in zip(self, units, strict=True)))


def offsets(fit: Fit) -> Vector:
    """What the spread is measured from: the targets' mean, moved by any jumps between them."""
    return fit.centre + fit.by_loss(_jumps)


class Spread:
    """How far the targets of a `fit` are from their `offsets`, in each unit that a scale needs.

    The operator and the norm say how a distance in the entries is measured as a norm of X.
    """

    def __init__(self, fit: Fit, operator: Operator, norm: BlockNorm) -> None:
        self._fit, self._operator, self._norm = fit, operator, norm
        self._origin = offsets(fit)

    def deviation(self) -> float:
        """The mean distance of the targets from their offsets, or else their size, or else 1."""
        fit = self._fit
        distances = (np.abs(fit.targets - point)[fit.w > 0].mean() for point in (self._origin, 0))
        return float(next(filter(None, distances), 1.0))  # the first that is not 0

    def of_loss(self) -> Scale:
        """The scale of an objective that is a loss.

        Its spread is f at the offsets, or f(0) if that is less. What counts as 0 is the loss of a
        nearly perfect fit, but no more than the share NEGLIGIBLE of the spread. A loss that only
        tends to 0 also counts as 0 once it is lost in the rounding of the spread.
        """
        fit, (nearly_perfect, unattained) = self._fit, self._nearly_perfect()
        spread = min(fit.value(np.zeros(len(fit))), fit.value(self._origin))
        lost_in_rounding = unattained.any() * EPS / 2 * spread
        return Scale(spread, min(NEGLIGIBLE * spread, fit.value(nearly_perfect) + lost_in_rounding))

    def of_loss_beside_offset(self, price: float) -> Scale:
        """`of_loss`, where effects can take up a large offset in the targets.

        The residuals still have the rounding of that offset, so its loss counts as 0 too. So does
        the cost of correcting that rounding in X, at a `price` for each unit of norm.
        """
        fit, scale = self._fit, self.of_loss()
        entries, unattained = self._nearly_perfect()
        loss_of_rounding = fit.value_bound(entries, SUM_ERROR * np.abs(entries) * ~unattained)
        correction = SUM_ERROR * self._size(fit.targets).upper if price else 0.0
        cost_of_correction = min(price * correction, NEGLIGIBLE * scale.spread)
        return Scale(scale.spread, scale.negligible + loss_of_rounding + cost_of_correction)

    def of_norm(self) -> Scale:
        """The scale of an objective that is a norm: that of the targets less their offsets.

        The share NEGLIGIBLE of that counts as 0, and so does the rounding of the targets
        themselves.
        """
        targets, counted = self._fit.targets, self._fit.w > 0
        spread = self._size((targets - self._origin) * counted).lower
        return Scale(spread, NEGLIGIBLE * spread + SUM_ERROR * self._size(targets * counted).lower)

    def residual_norm(self) -> float:
        """The norm of the least change that makes the offsets an exact fit, or inf if that is 0."""
        ranges = intersected(self._fit.zeros, self._operator.groups)
        return self._size(ranges.nearest(self._origin) - self._origin).lower or math.inf

    def norm_of_targets(self) -> float:
        """About the norm of an X that gives the targets, or inf if that is 0."""
        return self._size(self._fit.targets * (self._fit.w > 0)).lower or math.inf

    def _size(self, changes: Vector) -> Interval:
        return self._operator.move_size(np.abs(changes), self._norm)

    @np.errstate(invalid="ignore")  # an infinite zero gives NaN, which is not used
    def _nearly_perfect(self) -> tuple[Vector, Mask]:
        """Entries whose residuals are the share NEGLIGIBLE of those of the offsets.

        The mask marks the entries whose loss only tends to 0. Those are put FAR away instead.
        """
        fit = self._fit
        perfect = np.clip(self._origin, *fit.loss.zeros(fit.y))  # the nearest with no loss
        unattained = np.isinf(perfect)
        near = perfect + NEGLIGIBLE * (self._origin - perfect)
        return np.where(unattained, np.sign(perfect) * FAR, near), unattained


def _jumps(loss: Loss, y: Vector, w: Vector) -> Vector:
    """For each y, the total of the jumps below it, less the weighted mean of those totals.

    A jump is the part of a step between sorted values that is beyond the limit set by `_JUMP`.
    """
    levels = np.unique(y[w > 0])
    steps = np.diff(levels)
    above_rounding = np.sort(steps[steps > SUM_ERROR * np.abs(levels).max()])
    count = len(above_rounding)
    longest_step = _JUMP * count * above_rounding[count // 2] if count else math.inf
    jumps = steps - longest_step
    totals = np.append(0.0, jumps[jumps > 0].cumsum())
    levels_before_jumps = levels[:-1][jumps > 0]
    below = totals[levels_before_jumps.searchsorted(y)]
    return below - w @ below / w.sum()
