"""What a proof takes for granted of a problem: sizes within range, and a consistent loss."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from convexmc.linalg.arrays import Mask, Vector
from convexmc.linalg.rounding import SUM_ERROR
from convexmc.program.functions import Fit
from convexmc.program.losses.base import Loss

# Squares and products of numbers in this range neither overflow nor vanish in double precision.
_SMALLEST, _LARGEST = 1e-120, 1e120
# The loss at X = 0 must leave room below it for a gap, and above it for a poor iterate.
_SMALLEST_LOSS, _LARGEST_LOSS = 1e-260, 1e260

_VALUES = 256  # that a loss is tried on: the problem's own, from the least to the greatest
_DISTANCES = np.append(0, np.outer([-1, 1], np.geomspace(1e-3, 1e3, 13)))
_TOL = 1e-9  # relative: far above the rounding of a sound formula, and far below a slip in one


def check_sizes(fit: Fit, at_zero: float, sides: Iterable[Vector], in_use: Iterable[Mask]) -> None:
    """Refuse values, a loss(0) or norm weights that double precision cannot work with."""
    largest = float(np.abs(fit.y).max())
    if largest and not _SMALLEST <= largest <= _LARGEST:
        raise ValueError(
            f"the largest value has size {largest:g}, outside {_SMALLEST:g} to {_LARGEST:g}, "
            "where double precision can hold the loss; change the values' unit"
        )
    if not (_SMALLEST_LOSS <= at_zero <= _LARGEST_LOSS or fit.zero_is_perfect):
        raise ValueError(
            f"the loss of the zero matrix is {at_zero:g}, outside {_SMALLEST_LOSS:g} to "
            f"{_LARGEST_LOSS:g}, where double precision can hold it; rescale the observation "
            "weights or the values"
        )
    for line, weights, counts in zip(("row", "column"), sides, in_use, strict=True):
        if (free := np.flatnonzero((weights == 0) & counts)).size:
            raise ValueError(
                f"{line} {free[0]} has observations or bounds but norm weight 0, so nothing would "
                "hold it back; give it a positive weight, for example by smoothing with alpha < 1"
            )
        used = weights[counts]
        if used.size and not _SMALLEST <= used.min() <= used.max() <= _LARGEST:
            raise ValueError(
                f"the norm's {line} weights run from {used.min():g} to {used.max():g}, outside "
                f"{_SMALLEST:g} to {_LARGEST:g}, where double precision can hold the norm; "
                "rescale or smooth them"
            )


def check_loss(loss: Loss, values: Vector) -> None:
    """Raise ValueError, naming the method, if the loss contradicts itself near these values."""
    loss.validate(values)
    if loss.shipped:
        return
    distinct = np.unique(values)
    chosen = distinct[np.unique(np.linspace(0, len(distinct) - 1, _VALUES).astype(int))][:, None]
    # Around each value and around 0, at the scale of the values and at that of 1.
    moves = np.outer([np.abs(chosen).max() or 1.0, 1.0], _DISTANCES).ravel()
    points = np.hstack([chosen + moves, 0 * chosen + moves])
    x, y = points.ravel(), chosen.repeat(points.shape[1])
    with np.errstate(all="ignore"):
        usable = ~(np.isinf(loss.value(x, y)) | np.isinf(loss.derivative(x, y)))
        x, y = x[usable], y[usable]
        for method, fault, holds in _identities(loss, x, y):
            for t in np.flatnonzero(~np.broadcast_to(holds, x.shape))[:1]:
                raise ValueError(
                    f"{type(loss).__name__}.{method} {fault}, near x = {x[t]:g} for y = {y[t]:g}; "
                    "no bound can be proven for a loss whose methods disagree"
                )


def _identities(loss: Loss, x: Vector, y: Vector) -> Iterator[tuple[str, str, Mask]]:
    """Each method, what would be wrong with it, and where it is right. Earlier ones are trusted."""
    f, z = loss.value(x, y), loss.derivative(x, y)
    size = np.abs(x) + np.abs(y) + 1e-3 * (np.abs(y).max() or 1.0)
    yield "value", "is negative or NaN", f >= 0

    h = 1e-3 * np.where(x != y, np.abs(x - y), size) + _TOL * size
    ahead, slope = loss.value(x + h, y), loss.derivative(x + h, y)
    noise = _TOL * (f + ahead + (np.abs(z) + np.abs(slope)) * size)
    between = _at_most(z * h, ahead - f, noise) & _at_most(ahead - f, slope * h, noise)
    yield "derivative", "is not the slope of a convex value", between

    # An offset of the values excuses only the rounding of z·x, lest it hide a slip in the rest.
    doubt = _TOL * np.minimum(size, np.abs(x - y) + 2 * np.ptp(y)) + 4 * SUM_ERROR * size
    conjugate, noise = loss.conjugate(z, y), _TOL * f + np.abs(z) * doubt
    equal = _at_most(np.abs(f + conjugate - z * x), 0.0, noise)
    yield "conjugate", "breaks Fenchel's equality, value + conjugate = derivative·x", equal

    low, high = loss.slopes(y)
    yield "slopes", "leaves out a derivative", (low <= z) & (z <= high)
    # Past the true range, a formula for the conjugate falls short.
    for end, reach in itertools.product((low, high), np.abs(z).max() * np.array([4, 4e-3, 4e-6])):
        far = np.clip(end, -reach, reach) + 0 * y
        above = _at_most(far * x - f, loss.conjugate(far, y), _TOL * f + np.abs(far) * doubt)
        yield "slopes", "reaches where the conjugate breaks Fenchel's inequality", above

    step = np.where(z != 0, size / np.abs(z), 1.0).clip(max=1e100)
    miss = np.abs(loss.prox(x + step * z, y, step) - x)  # it may overflow: no bound rests on it
    yield (
        "prox",
        "does not undo a step along the derivative",
        ~(miss > 1e-4 * size) | np.isinf(miss),
    )

    start, end = loss.zeros(y)
    attained = (start < np.inf) & (end > -np.inf)
    nearest = np.where(attained, np.minimum(np.maximum(x, start), end), x)
    vanishes = _at_most(loss.value(nearest, y), 0.0, _TOL * (f + loss.value(0 * y, y)))
    whole = (f > 0) | (np.abs(nearest - x) <= _TOL * size)
    yield "zeros", "is not where the value is 0", ~attained | (vanishes & whole)


def _at_most(a: Vector, b: Vector | float, noise: Vector) -> Mask:
    """a ≤ b to within the noise, or the noise has overflowed."""
    return (a <= b + noise + 1e-300) | ~np.isfinite(noise)
