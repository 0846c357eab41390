"""What a loss is: ℓ(x, y) for predicting x where y was observed, convex in x and never negative."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Vector

Ends: TypeAlias = tuple[Vector | float, Vector | float]
#: Some of the observations.
Subset: TypeAlias = Indices | slice

# The distances from the targets at which an expression is compared with the value.
_PROBES = np.append(np.outer([1, -1], np.geomspace(10, 1e-3, 9)), 0)


class Loss(ABC):
    """What the certificate and the solvers need of a loss. Every method works entry by entry."""

    #: The largest second derivative in x: infinite if it has no bound, as at a kink.
    curvature: float = math.inf
    #: Whether the values are labels ±1, of which x is a score and not an estimate.
    takes_labels: bool = False
    #: Whether ℓ is (x − y)²/2, so that fits are means and least squares applies.
    quadratic: bool = False
    #: Whether an error costs as much in one direction as in the other.
    symmetric: bool = True
    #: Whether ℓ(x + c, y + c) = ℓ(x, y).
    shift_invariant: bool = False
    #: Whether ℓ is linear on each side of one kink, which is at the finite end of its `zeros`.
    piecewise_linear: bool = False
    #: Whether the x of a row's observations count only relative to each other, as in the softmax.
    normalised: bool = False
    #: Whether ℓ depends on the row or the column that a value is in.
    needs_cells: bool = False

    @property
    def estimates(self) -> bool:
        """Whether x is an estimate of y itself, and not a score or a logarithm."""
        return not self.takes_labels

    @property
    def name(self) -> str:
        """The loss's name in messages, and its key in `LOSSES` if it has one."""
        return type(self).__name__.lower()

    @property
    def shipped(self) -> bool:
        """Whether this is the package's own loss, which its tests check, so a problem need not."""
        return type(self).__module__.startswith("convexmc.")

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
    def slopes(self, y: Vector) -> Ends:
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

    def curvatures(self, low: Vector, high: Vector, y: Vector) -> Ends:
        """The least and the largest second derivative for x from `low` to `high`, to a few ε."""
        return 0.0, self.curvature

    def rounding(self, y: Vector) -> Vector | float:
        """A move in x that changes ℓ, and zx − ℓ, by more than rounding changes the formulas.

        It is 0 if `value` is right to a few ε of itself, and `conjugate` to a few ε of itself and
        of z·y. Proofs widen x by it.
        """
        return 0.0

    def exact_value(self, x: Fraction, y: Fraction) -> Fraction | None:
        """ℓ(x, y) with no rounding, if it is rational. It settles a tie with a budget."""
        return None

    def expression(self, cp: Any, x: Any, y: Vector) -> Any:
        """ℓ(x, y) for a cvxpy expression x, where `cp` is the cvxpy module. The SDP needs it."""
        message = (
            'the {} loss has no SDP expression; define `expression`, or use {solver:"factored"}'
        )
        raise OptionError(message, self.name)

    def check_expression(self, cp: Any, y: Vector) -> None:
        """Raise ValueError if a user's `expression`, which no proof uses, is not its `value`."""
        if self.shipped:
            return
        x = self.targets(y) + np.resize(_PROBES, len(y))
        found, value = self.expression(cp, cp.Constant(x), y).value, self.value(x, y)
        if np.shape(found) != x.shape or not np.allclose(found, value, 1e-4, 1e-6 * value.max()):
            raise ValueError(f"{type(self).__name__}.expression is not equal to its value")

    def targets(self, y: Vector) -> Vector:
        """Finite entries x that fit y well, from which solvers take the size of x."""
        return y

    def rescaled(self, unit: float) -> tuple[Loss, float] | None:
        """The loss ℓ′ and the factor c with ℓ(unit·x, unit·y) = c·ℓ′(x, y), if there are any.

        Solvers then work on values of size 1. No proof rests on this.
        """
        return None

    def validate(self, y: Vector) -> None:  # noqa: B027 - most losses accept any finite value
        """Raise ValueError if `y` holds a value that this loss is not defined for."""

    # A loss may differ between observations. These three are trivial for one that does not.

    def tied_to(self, data: Any) -> Loss:
        """The loss tied to these `Observations`: its methods take one x and one y for each."""
        return self

    def subset(self, which: Subset) -> Loss:
        """A tied loss for some of its observations, in the given order."""
        return self

    @property
    def parts(self) -> list[tuple[Loss, Subset]]:
        """Each plain loss within a tied one, with the observations that have it."""
        return [(self, slice(None))]
