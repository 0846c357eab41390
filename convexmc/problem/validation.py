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
# The size at a trial point is at least this share of the largest value, so that the tolerances do
# not vanish where x = y = 0. It is the share at which the nearest of the `_DISTANCES` lies.
_LEAST_SIZE = 1e-3
# The derivative is tested over a step of this share of x − y. A slope changes little over so short
# a step, so a wrong one stands out, and yet the rise in the value is far above `_TOL`.
_STEP_SHARE = 1e-3
# Fenchel's equality joins four computed numbers: f, z, ℓ*(z) and z·x. Each may be off by SUM_ERROR.
_FENCHEL_ROUNDING = 4 * SUM_ERROR
# An end of the conjugate's domain is tried no further out than these multiples of the largest
# derivative. The first is well beyond every derivative seen, and the others try smaller scales.
_REACHES = np.array([4, 4e-3, 4e-6])
_LONGEST_STEP = 1e100  # keeps the step of the prox finite where the derivative is nearly 0
_UNDERFLOW = 1e-300  # a difference this small may come from underflow alone


def check_sizes(
    fit: Fit,
    at_zero: float,
    sides: Iterable[Vector],
    in_use: Iterable[Mask],
    use: str,
    first_number: int,
) -> None:
    """Refuse values, a loss or norm weights that double precision cannot work with.

    `at_zero` is the loss of X = 0. `sides` are the norm's row weights and its column weights.
    `in_use` marks the rows, and then the columns, that are in use. A message says how they
    are in the words `use`, and counts them from `first_number`.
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
                f"{side} {free[0] + first_number} {use} but norm weight 0, "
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
    around_zero = np.tile(shifts, (len(chosen), 1))
    points = np.hstack([chosen + shifts, around_zero])  # a row of predictions for each value
    x, y = points.ravel(), chosen.repeat(points.shape[1])
    with np.errstate(all="ignore"):
        usable = ~(np.isinf(loss.value(x, y)) | np.isinf(loss.derivative(x, y)))
        x, y = x[usable], y[usable]
        for method, fault, holds in _identities(loss, x, y):
            if not np.all(holds):
                t = np.argmin(holds)  # the first point that fails
                raise ValueError(
                    f"{type(loss).__name__}.{method} {fault}, near x = {x[t]:g} for y = {y[t]:g}; "
                    "no bound can be proven for a loss whose methods disagree"
                )


def _identities(loss: Loss, x: Vector, y: Vector) -> Iterator[tuple[str, str, Mask]]:
    """Yield for each test the method's name, the fault in words, and the points where it passes.

    Each test trusts the methods that were tested before it, so the first to fail names the method
    that is at fault.
    """
    trial = _LossProbe(loss, x, y)
    yield "value", "is negative or NaN", trial.f >= 0
    yield "derivative", "is not the slope of a convex value", trial.rises_by_its_slopes()
    yield (
        "conjugate",
        "breaks Fenchel's equality, value + conjugate = derivative·x",
        trial.meets_fenchels_equality(),
    )
    low, high = loss.slopes(y)
    yield "slopes", "leaves out a derivative", (low <= trial.z) & (trial.z <= high)
    # `slopes` must not be too wide either. Outside its true domain the conjugate is infinite, so a
    # finite formula there breaks Fenchel's inequality for some x.
    for end, reach in itertools.product((low, high), np.abs(trial.z).max() * _REACHES):
        holds = trial.meets_fenchels_inequality(np.clip(end, -reach, reach))
        yield "slopes", "reaches where the conjugate breaks Fenchel's inequality", holds
    yield "prox", "does not undo a step along the derivative", trial.prox_undoes_a_step()
    yield "zeros", "is not where the value is 0", trial.vanishes_just_on_its_zeros()


class _LossProbe:
    """A loss ℓ at some trial points (x, y), where its value is f and its derivative in x is z.

    Each test returns the points at which it passes.
    """

    def __init__(self, loss: Loss, x: Vector, y: Vector) -> None:
        self.loss, self.x, self.y = loss, x, y
        self.f, self.z = loss.value(x, y), loss.derivative(x, y)
        #: The size of the numbers at each point, which the tolerances are relative to.
        self.size = np.abs(x) + np.abs(y) + _LEAST_SIZE * (np.abs(y).max() or 1.0)

    def rises_by_its_slopes(self) -> Mask:
        """Over a step h, a convex function rises by between h times its slopes at the two ends."""
        x, y, f, z, size = self.x, self.y, self.f, self.z, self.size
        distance = np.where(x != y, np.abs(x - y), size)
        h = _STEP_SHARE * distance + _TOL * size  # the second term survives the rounding of x + h
        f_ahead, z_ahead = self.loss.value(x + h, y), self.loss.derivative(x + h, y)
        rise = f_ahead - f
        # Each value may be off by a share of itself, and by its slope times that share of x.
        noise = _TOL * (f + f_ahead + (np.abs(z) + np.abs(z_ahead)) * size)
        return _at_most(z * h, rise, noise) & _at_most(rise, z_ahead * h, noise)

    def meets_fenchels_equality(self) -> Mask:
        """f + ℓ*(z) = z·x, since z is a subgradient at x."""
        difference = self.f + self.loss.conjugate(self.z, self.y) - self.z * self.x
        return _at_most(np.abs(difference), 0.0, self._fenchel_noise(self.z))

    def meets_fenchels_inequality(self, slope: Vector) -> Mask:
        """s·x − f ≤ ℓ*(s), for any slope s."""
        s = slope + np.zeros_like(self.y)  # one for each point
        return _at_most(s * self.x - self.f, self.loss.conjugate(s, self.y), self._fenchel_noise(s))

    def prox_undoes_a_step(self) -> Mask:
        """The prox of x + step·z is x, since z is a subgradient at x."""
        x, z = self.x, self.z
        # The step is chosen to move x by its `size`.
        step = np.where(z != 0, self.size / np.abs(z), 1.0).clip(max=_LONGEST_STEP)
        miss = np.abs(self.loss.prox(x + step * z, self.y, step) - x)
        # A prox that overflows is let through, since no bound rests on it.
        return (miss <= _PROX_TOL * self.size) | ~np.isfinite(miss)

    def vanishes_just_on_its_zeros(self) -> Mask:
        """The loss is 0 on the interval of `zeros`, and every x where it is 0 lies in that."""
        loss, x, y, f = self.loss, self.x, self.y, self.f
        start, end = loss.zeros(y)
        attained = (start < np.inf) & (end > -np.inf)  # or else the loss only tends to 0
        nearest = np.where(attained, np.minimum(np.maximum(x, start), end), x)
        noise = _TOL * (f + loss.value(0 * y, y))
        vanishes = _at_most(loss.value(nearest, y), 0.0, noise)
        is_inside = np.abs(nearest - x) <= _TOL * self.size
        return ~attained | (vanishes & ((f > 0) | is_inside))

    def _fenchel_noise(self, slope: Vector) -> Vector:
        """The error allowed in f + ℓ*(slope) − slope·x: a share of f, and that of an error in x.

        If the values lie far from 0, a share _TOL of `size` could hide a slip. So the size is also
        measured from an origin c among the values, where |y − c| is at most their range:

            |x − c| + |y − c| ≤ |x − y| + 2·|y − c| ≤ |x − y| + 2·range.

        The share _TOL is taken of the smaller size, and the full one adds only its rounding.
        """
        centred_size = np.abs(self.x - self.y) + 2 * np.ptp(self.y)
        x_error = _TOL * np.minimum(self.size, centred_size) + _FENCHEL_ROUNDING * self.size
        return _TOL * self.f + np.abs(slope) * x_error


def _at_most(a: Vector, b: Vector | float, noise: Vector) -> Mask:
    """a ≤ b to within the noise, or the noise has overflowed."""
    return (a <= b + noise + _UNDERFLOW) | ~np.isfinite(noise)
