"""The terms of the augmented Lagrangian: the fit and a constraint. The norm is in `norm_term`.

Each is a convex function g, which need not be differentiable, smoothed around a multiplier m₀ with
a penalty parameter ρ. With g* the conjugate of g, the smoothed function of h is

    max over m of ⟨m, h⟩ − g*(m) − Σ (m − m₀)²/2ρ.

The best m is both its gradient and the next multiplier, and m − m₀ is the multiplier step. If that
step is 0, then m₀ is a subgradient of g, and the smoothed function agrees with g.

The symbols for the terms and their arguments are those of `lagrangian`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.program.functions import Function, Separable
from convexmc.program.shared_bounds import Restricted

_Gradient = TypeVar("_Gradient", float, Vector)


class Smoothed(NamedTuple, Generic[_Gradient]):
    """A term's value, its gradient m, and Σ (m − m₀)²/ρ: its multiplier step, squared."""

    value: float
    gradient: _Gradient
    squared_step: float


class Envelope:
    """The fit f, smoothed: each of its parts is replaced by its Moreau envelope.

    Each of the `parts` is a function, with the slice of x that it takes. `multiplier` is z₀, for
    all of x. `penalties` has the penalty parameters of each part, or None for a smooth part that
    stays as it is. A part that is smoothed needs only the `value` and the `prox` of a separable
    function.
    """

    def __init__(
        self,
        parts: Sequence[tuple[Any, slice]],
        multiplier: Vector,
        penalties: Sequence[Vector | None],
    ) -> None:
        self.parts, self.multiplier, self.penalties = parts, multiplier, penalties
        self._parts = [
            (_Smooth(part) if penalty is None else _Moreau(part, multiplier[own], penalty), own)
            for (part, own), penalty in zip(parts, penalties, strict=True)
        ]

    def __call__(self, x: Vector) -> Smoothed[Vector]:
        if len(self._parts) == 1:  # on a small problem, joining would cost more than f does
            return self._parts[0][0](x)
        values, gradients, squared_steps = zip(
            *(part(x[own]) for part, own in self._parts), strict=True
        )
        return Smoothed(sum(values), np.concatenate(gradients), sum(squared_steps))

    def curvature(self, x: Vector, reach: float) -> Vector:
        """The second derivative in each x_t, averaged over x_t ± reach."""
        above, below = (
            np.concatenate([part.gradient(ends[own]) for part, own in self._parts])
            for ends in (x + reach, x - reach)
        )
        return (above - below) / (2 * reach)

    def held(self, gradient: Vector) -> Vector:
        """The z for the next descent, if the multiplier is to take no step.

        A smoothed part keeps its z₀. A smooth part has no multiplier, so it takes the `gradient`.
        """
        return np.concatenate([part.held(gradient[own]) for part, own in self._parts])


class _Smooth:
    """A smooth function, which needs no multiplier."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, x: Vector) -> Smoothed[Vector]:
        return Smoothed(self._function.value(x), self.gradient(x), 0.0)

    def gradient(self, x: Vector) -> Vector:
        return self._function.gradient(x).astype(x.dtype, copy=False)

    def held(self, gradient: Vector) -> Vector:
        return gradient


class _Moreau:
    """The Moreau envelope around the multiplier z₀.

    It is the least f(u) + ⟨z₀, x − u⟩ + Σ ρ_t·(x_t − u_t)²/2 over u. Completing the square shows
    that the best u is the prox of f at x + z₀/ρ, with the step 1/ρ. The gradient is z₀ + ρ·(x − u).
    """

    def __init__(
        self, function: Separable | Restricted, multiplier: Vector, penalty: Vector
    ) -> None:
        self._function, self._multiplier, self._penalty = function, multiplier, penalty
        self._step, self._shift = 1 / penalty, multiplier / penalty

    def __call__(self, x: Vector) -> Smoothed[Vector]:
        u, z = self._minimise(x)
        violation = x - u  # the multiplier step is ρ times this
        squared_step = float((z - self._multiplier) @ violation)
        # This is the class's formula, with z₀ = z − ρ·violation.
        value = self._function.value(u) + float(z @ violation) - squared_step / 2
        return Smoothed(value, z, max(squared_step, 0.0))

    def gradient(self, x: Vector) -> Vector:
        return self._minimise(x)[1]

    def held(self, gradient: Vector) -> Vector:
        return self._multiplier

    def _minimise(self, x: Vector) -> tuple[Vector, Vector]:
        """The best u, and the gradient."""
        shifted = x + self._shift
        u = self._function.prox(shifted, self._step)
        return u, self._penalty * (shifted - u)


class Constraint(NamedTuple):
    """The constraint h ≤ limit, smoothed, with its multiplier held between `low` and `high`.

    With low = high it is a part of the objective: that multiple of h.
    """

    limit: float
    multiplier: float
    penalty: float
    low: float
    high: float

    def __call__(self, h: float) -> Smoothed[float]:
        violation = h - self.limit
        m = min(max(self.multiplier + self.penalty * violation, self.low), self.high)
        squared_step = (m - self.multiplier) ** 2 / self.penalty
        # The last term is a constant. Near the limit the others are about 0, yet they carry the
        # rounding of m·h, and a line search judges rounding by the size of the value.
        value = m * violation - squared_step / 2 + self.high * self.limit
        return Smoothed(value, m, squared_step)

    def has_room(self, m: float) -> bool:
        """Whether the multiplier m is strictly inside its range, and so was not clipped."""
        return self.low < m < self.high

    def clips(self, m: float) -> bool:
        """Whether the multiplier is free to move, but was stopped at m by an end of its range."""
        return self.low < self.high and not self.has_room(m)
