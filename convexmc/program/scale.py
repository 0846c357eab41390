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

from convexmc.linalg.arrays import EPS, Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.functions import Fit
from convexmc.program.losses import Loss
from convexmc.program.minimisers import FAR, intersected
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
    #: The norm of the residual of an exact fit is relative to this.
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


def deviation(fit: Fit, origin: Vector) -> float:
    """The mean distance of the targets from their offsets, or else their size, or else 1."""
    distances = (np.abs(fit.targets - point)[fit.w > 0].mean() for point in (origin, 0))
    return float(next(filter(None, distances), 1.0))  # the first that is not 0


def loss_scale(fit: Fit, origin: Vector, absorbed: bool, clipping_cost: float) -> Scale:
    """The scale of an objective that is a loss. Its spread is f at `origin`, or f(0) if less.

    `origin` is `offsets(fit)`. What counts as 0 is the loss of residuals that are `NEGLIGIBLE`
    times those at the origin, and at most that share of the spread.

    `absorbed` says that the program has effects, which can take up a large offset. The residuals
    still have the rounding of that offset, so its loss counts as 0 too. So does the penalty for
    correcting that rounding to meet bounds, where `clipping_cost` is the penalty for correcting
    each entry by its whole size.
    """
    spread = min(fit.value(np.zeros(len(fit))), fit.value(origin))
    perfect = np.clip(origin, *fit.loss.zeros(fit.y))  # the nearest entries that have no loss
    unattained = np.isinf(perfect)
    nearly_perfect = perfect + NEGLIGIBLE * (origin - perfect)
    near = np.where(unattained, np.sign(perfect) * FAR, nearly_perfect)
    # A loss that only tends to 0 counts as 0 once it is lost in the rounding of the spread.
    least_visible = unattained.any() * EPS / 2 * spread
    negligible = min(NEGLIGIBLE * spread, fit.value(near) + least_visible)
    if absorbed:
        negligible += fit.value_bound(near, SUM_ERROR * np.abs(near) * ~unattained)
        negligible += min(SUM_ERROR * clipping_cost, NEGLIGIBLE * spread)
    return Scale(spread, negligible)


def norm_scale(
    fit: Fit, origin: Vector, operator: Operator, norm: BlockNorm, exact: bool, absorbed: bool
) -> Scale:
    """The scale of an objective that is a norm: that of the targets' distances from the offsets.

    `origin` is `offsets(fit)`, `exact` says that the budget is 0, and `absorbed` that the program
    has effects. An exact fit of targets that are not 0 can have a norm of 0 only through effects,
    so without them it gets no spread. It always gets a `residual_norm`, for its violation: that of
    the residuals at the origin.
    """

    def size(distances: Vector) -> float:
        return operator.move_size(np.abs(distances), norm).lower

    spread, scale = size((fit.targets - origin) * (fit.w > 0)), Scale()
    if absorbed or not exact:
        scale = Scale(spread, NEGLIGIBLE * spread + SUM_ERROR * size(fit.targets * (fit.w > 0)))
    if not exact:
        return scale
    ranges = intersected(fit.zeros, operator.groups)
    return scale._replace(residual_norm=size(ranges.nearest(origin) - origin) or math.inf)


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
