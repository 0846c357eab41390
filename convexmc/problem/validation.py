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

# A loss is tried on at most this many of the problem's values, from the least to the greatest.
_MAX_VALUES = 256
# The signed distances of the trial predictions from a value, or from 0, in units of a scale.
_DISTANCES = np.append(0, np.outer([-1, 1], np.geomspace(1e-3, 1e3, 13)))
_TOL = 1e-9  # relative: far above the rounding of a sound formula, and far below a slip in one
# The prox may miss by this share of the size of x and y. It can be loose: no bound rests on it.
_PROX_TOL = 1e-4
# An infinite end of the conjugate's domain is tried at these multiples of the largest derivative.
_REACHES = np.array([4, 4e-3, 4e-6])
_LONGEST_STEP = 1e100  # keeps the step of the prox finite where the derivative is nearly 0
_UNDERFLOW = 1e-300  # a difference this small may come from underflow alone


def check_sizes(
    fit: Fit, at_zero: float, sides: Iterable[Vector], in_use: Iterable[Mask], first_number: int
) -> None:
    """Refuse values, a loss or norm weights that double precision cannot work with.

    `at_zero` is the loss of X = 0. `sides` are the norm's row weights and its column weights.
    `in_use` marks the rows, and then the columns, that have an observation or a bound. A message
    counts them from `first_number`.
    """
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
    for side, weights, is_used in zip(("row", "column"), sides, in_use, strict=True):
        if (free := np.flatnonzero((weights == 0) & is_used)).size:
            raise ValueError(
                f"{side} {free[0] + first_number} has observations or bounds but norm weight 0, "
                "so nothing would hold it back; give it a positive weight, for example by "
                "smoothing with alpha < 1"
            )
        used = weights[is_used]
        if used.size and not _SMALLEST <= used.min() <= used.max() <= _LARGEST:
            raise ValueError(
                f"the norm's {side} weights run from {used.min():g} to {used.max():g}, outside "
                f"{_SMALLEST:g} to {_LARGEST:g}, where double precision can hold the norm; "
                "rescale or smooth them"
            )


def check_loss(loss: Loss, values: Vector) -> None:
    """Raise ValueError, naming the method, if the loss contradicts itself near these values.

    A proof trusts the loss's methods, so those of a user's own loss are tried against each other.
    That can find a slip in a formula, but cannot show that there is none.
    """
    loss.validate(values)
    if loss.shipped:
        return
    distinct = np.unique(values)
    evenly_spaced = np.unique(np.linspace(0, len(distinct) - 1, _MAX_VALUES).astype(int))
    chosen = distinct[evenly_spaced][:, None]
    # Predictions are tried around each value and around 0, at the values' scale and at that of 1.
    shifts = np.outer([np.abs(chosen).max() or 1.0, 1.0], _DISTANCES).ravel()
    points = np.hstack([chosen + shifts, 0 * chosen + shifts])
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
    """Yield for each test the method's name, the fault in words, and the points where it passes.

    Below, f is ℓ(x, y) and z is its derivative in x. Each test trusts the methods that were tested
    before it, so the first to fail names the method that is at fault.
    """
    f, z = loss.value(x, y), loss.derivative(x, y)
    # The size of the numbers at each point. The last term keeps it positive where x = y = 0.
    size = np.abs(x) + np.abs(y) + 1e-3 * (np.abs(y).max() or 1.0)
    yield "value", "is negative or NaN", f >= 0

    # Over a step h, a convex function rises by between h times its slopes at the two ends. The step
    # is short beside x − y, but long enough to survive the rounding of x + h.
    h = 1e-3 * np.where(x != y, np.abs(x - y), size) + _TOL * size
    f_ahead, z_ahead = loss.value(x + h, y), loss.derivative(x + h, y)
    rise = f_ahead - f
    noise = _TOL * (f + f_ahead + (np.abs(z) + np.abs(z_ahead)) * size)
    between = _at_most(z * h, rise, noise) & _at_most(rise, z_ahead * h, noise)
    yield "derivative", "is not the slope of a convex value", between

    # Fenchel's equality is f + ℓ*(z) = z·x, in which x is allowed an error of `x_error`. Values far
    # from 0 add only their rounding to it, since a share _TOL of their size could hide a slip.
    x_error = _TOL * np.minimum(size, np.abs(x - y) + 2 * np.ptp(y)) + 4 * SUM_ERROR * size
    conjugate, noise = loss.conjugate(z, y), _TOL * f + np.abs(z) * x_error
    equal = _at_most(np.abs(f + conjugate - z * x), 0.0, noise)
    yield "conjugate", "breaks Fenchel's equality, value + conjugate = derivative·x", equal

    low, high = loss.slopes(y)
    yield "slopes", "leaves out a derivative", (low <= z) & (z <= high)
    # `slopes` must not be too wide either. Outside its true domain the conjugate is infinite, so a
    # finite formula there breaks Fenchel's inequality, ℓ*(s) ≥ s·x − f, for some x.
    for end, reach in itertools.product((low, high), np.abs(z).max() * _REACHES):
        far = np.clip(end, -reach, reach) + 0 * y  # one slope s for each point
        above = _at_most(far * x - f, loss.conjugate(far, y), _TOL * f + np.abs(far) * x_error)
        yield "slopes", "reaches where the conjugate breaks Fenchel's inequality", above

    # Since z is a subgradient at x, the prox of x + step·z is x.
    step = np.where(z != 0, size / np.abs(z), 1.0).clip(max=_LONGEST_STEP)
    miss = np.abs(loss.prox(x + step * z, y, step) - x)  # it may overflow: no bound rests on it
    yield (
        "prox",
        "does not undo a step along the derivative",
        ~(miss > _PROX_TOL * size) | np.isinf(miss),
    )

    # The loss must vanish on the interval of `zeros`, and every x where it does must lie in it.
    start, end = loss.zeros(y)
    attained = (start < np.inf) & (end > -np.inf)
    nearest = np.where(attained, np.minimum(np.maximum(x, start), end), x)
    vanishes = _at_most(loss.value(nearest, y), 0.0, _TOL * (f + loss.value(0 * y, y)))
    complete = (f > 0) | (np.abs(nearest - x) <= _TOL * size)
    yield "zeros", "is not where the value is 0", ~attained | (vanishes & complete)


def _at_most(a: Vector, b: Vector | float, noise: Vector) -> Mask:
    """a ≤ b to within the noise, or the noise has overflowed."""
    return (a <= b + noise + _UNDERFLOW) | ~np.isfinite(noise)
