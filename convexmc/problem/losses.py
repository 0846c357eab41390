"""The losses ℓ(x, y) of predicting x where y was observed. Each is convex in x, never negative."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from convexmc.linalg.arrays import EPS, Vector, nonnegative, require
from convexmc.linalg.errors import OptionError

Interval = tuple[Vector | float, Vector | float]

# No dual number of the Huber loss exceeds delta, and a proof needs them well clear of underflow.
_SMALLEST_DELTA = 1e-260


class Loss(ABC):
    """What the certificate and the solvers need of a loss. Every method works entry by entry."""

    #: The largest second derivative in x: infinite for a loss with a kink.
    curvature: ClassVar[float] = math.inf
    #: Whether the values are labels ±1, of which x is a score and not an estimate.
    takes_labels: ClassVar[bool] = False
    #: Whether ℓ is (x − y)²/2, so that fits are means and least squares applies.
    quadratic: ClassVar[bool] = False
    #: Whether an error costs as much in one direction as in the other.
    symmetric: ClassVar[bool] = True

    @property
    def name(self) -> str:
        """The loss's name in messages, and its key in `LOSSES` if it has one."""
        return type(self).__name__.lower()

    @property
    def shipped(self) -> bool:
        """Whether this is the package's own loss, which its tests check, so a problem need not."""
        return type(self).__module__ == __name__

    @abstractmethod
    def value(self, x: Vector, y: Vector) -> Vector:
        """ℓ(x, y)."""

    @abstractmethod
    def derivative(self, x: Vector, y: Vector) -> Vector:
        """The derivative of ℓ in x; at a kink, a subgradient."""

    @abstractmethod
    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        """argmin over u of step·ℓ(u, y) + (u − x)²/2."""

    @abstractmethod
    def slopes(self, y: Vector) -> Interval:
        """The range of the derivative, which is where the conjugate is finite."""

    @abstractmethod
    def conjugate(self, z: Vector, y: Vector) -> Vector:
        """ℓ*(z) = sup over x of zx − ℓ(x, y), for z within `slopes`."""

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        """The interval of x where ℓ(x, y) = 0. Both ends are infinite if it only tends to 0.

        A loss need not define this if it is 0 at x = y alone, which its derivative shows.
        """
        below, above = (self.derivative(np.nextafter(y, end), y) for end in (-np.inf, np.inf))
        if self.value(y, y).any() or not (below.max() < 0 < above.min()):
            raise ValueError(
                f"{type(self).__name__}.zeros must be defined, since the loss is not seen to be 0 "
                "at x = y and nowhere else"
            )
        return y, y

    def rescaled(self, unit: float) -> tuple[Loss, float] | None:
        """The loss ℓ′ and the factor c with ℓ(unit·x, unit·y) = c·ℓ′(x, y), if there are any.

        Solvers then work on values of size 1. No proof rests on this.
        """
        return None

    def validate(self, y: Vector) -> None:  # noqa: B027 - most losses accept any finite value
        """Raise ValueError if `y` holds a value that this loss is not defined for."""


class _Residual(Loss):
    """A function of the residual x − y that is 0 only where that is."""

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return y, y


class _Pinball(_Residual):
    """A loss that is linear on each side of x = y."""

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * y

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        return self, unit


@dataclass(frozen=True)
class Squared(_Residual):
    """(x − y)²/2."""

    curvature, quadratic = 1.0, True

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.square(x - y) / 2

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return x - y

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return y + (x - y) / (1 + step)

    def slopes(self, y: Vector) -> Interval:
        return -math.inf, math.inf

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * (y + z / 2)

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        return self, unit**2


@dataclass(frozen=True)
class Absolute(_Pinball):
    """|x − y|: the loss that shrugs off outliers."""

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.abs(x - y)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return np.sign(x - y)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return np.minimum(np.maximum(y, x - step), x + step)

    def slopes(self, y: Vector) -> Interval:
        return -1.0, 1.0


@dataclass(frozen=True)
class Huber(_Residual):
    """r²/2 up to |r| = delta, then delta·(|r| − delta/2), with r = x − y."""

    delta: float = 1.0
    curvature = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", nonnegative("delta", self.delta))
        if self.delta < _SMALLEST_DELTA:
            raise OptionError(
                "{delta} must be at least {:g}, got {:g}; as it shrinks, the Huber loss tends to "
                "delta times the absolute loss, so use that",
                *(_SMALLEST_DELTA, self.delta),
            )

    def value(self, x: Vector, y: Vector) -> Vector:
        slope = self.derivative(x, y)
        return slope * (x - y - slope / 2)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return (x - y).clip(-self.delta, self.delta)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return x - step * ((x - y) / (1 + step)).clip(-self.delta, self.delta)

    def slopes(self, y: Vector) -> Interval:
        return -self.delta, self.delta

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * (y + z / 2)

    def rescaled(self, unit: float) -> tuple[Loss, float]:
        # Far from the unit, delta/unit could leave the range of a float. Long before that, one of
        # the two pieces is lost to rounding.
        delta = self.delta / unit
        if delta < EPS**2:
            return Absolute(), self.delta * unit
        return Huber(delta) if delta < EPS**-2 else Squared(), unit**2


@dataclass(frozen=True)
class Quantile(_Pinball):
    """max(−tau·r, (1 − tau)·r), with r = x − y: the pinball loss, least at the tau-quantile."""

    tau: float = 0.75
    symmetric = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", nonnegative("tau", self.tau))
        if not 0 < self.tau < 1:
            raise OptionError("{tau} must be between 0 and 1, exclusive, got {}", self.tau)

    def value(self, x: Vector, y: Vector) -> Vector:
        return self.derivative(x, y) * (x - y)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return np.sign(x - y).clip(-self.tau, 1 - self.tau)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        return np.minimum(np.maximum(y, x - step * (1 - self.tau)), x + step * self.tau)

    def slopes(self, y: Vector) -> Interval:
        return -self.tau, 1 - self.tau


class MarginLoss(Loss):
    """A loss for labels y = ±1 that falls, with slope at most 1, as the margin yx grows."""

    takes_labels = True

    def slopes(self, y: Vector) -> Interval:
        return np.minimum(-y, 0), np.maximum(-y, 0)

    def validate(self, y: Vector) -> None:
        rule = f"must be labels -1 or +1 for the {self.name} loss"
        require("values", y, np.abs(y) == 1, rule)


@dataclass(frozen=True)
class Hinge(MarginLoss):
    """max(0, 1 − yx), for labels y = ±1."""

    def value(self, x: Vector, y: Vector) -> Vector:
        return np.maximum(1 - y * x, 0)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return -y * (y * x < 1)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        margin = y * x
        return y * np.maximum(margin, np.minimum(margin + step, 1))

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        return z * y

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return np.where(y > 0, 1.0, -np.inf), np.where(y > 0, np.inf, -1.0)


@dataclass(frozen=True)
class Logistic(MarginLoss):
    """log(1 + exp(−yx)), for labels y = ±1."""

    curvature = 0.25

    def value(self, x: Vector, y: Vector) -> Vector:
        margin = y * x
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)

    def derivative(self, x: Vector, y: Vector) -> Vector:
        return -y * _sigmoid(-y * x)

    def prox(self, x: Vector, y: Vector, step: Vector) -> Vector:
        # The margin u solves u = a + step·σ(−u), with a = yx. The equation is concave for u > 0
        # and convex for u < 0, so Newton's method is monotone from between 0 and the root.
        a = y * x
        u = np.minimum(np.maximum(a, 0), a + step)
        accuracy = math.sqrt(np.finfo(u.dtype).eps)  # the step after this one would be rounding
        for _ in range(_NEWTON_STEPS):
            s = _sigmoid(-u)
            change = (a + step * s - u) / (1 + step * s * (1 - s))
            u = u + change
            if np.abs(change).max() <= accuracy:
                break
        return y * u

    def conjugate(self, z: Vector, y: Vector) -> Vector:
        s = -y * z  # in [0, 1], where the conjugate is the negative entropy; 0·log 0 is 0
        return s * np.log(np.where(s > 0, s, 1)) + (1 - s) * np.log1p(-np.where(s < 1, s, 0))

    def zeros(self, y: Vector) -> tuple[Vector, Vector]:
        return y * np.inf, y * np.inf


# Far from its root the logistic prox gains about 1 in margin per step, and the root is below 745.
_NEWTON_STEPS = 800


def _sigmoid(x: Vector) -> Vector:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1, small) / (1 + small)


#: Every loss by name. The command line and the contract tests read this table.
LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "huber": Huber,
    "quantile": Quantile,
    "hinge": Hinge,
    "logistic": Logistic,
}
