"""The form with a limit on the norm."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from convexmc.linalg.arrays import EPS, Vector
from convexmc.problem.fit import Fit
from convexmc.problem.forms.base import Conjugate, Form, Measured, overshoot, ratio
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations
from convexmc.problem.rounding import Bounds
from convexmc.problem.sdp import Term

# A ball this many times the size of the values holds a best fit, even for the logistic loss, whose
# best margin is 750. In a larger one the norm would be lost to rounding beside the radius.
_AMPLE = 1000.0


@dataclass(frozen=True, eq=False)
class NormBall(Form):
    """Minimise loss(X) subject to ‖X‖ ≤ radius."""

    data: Observations
    norm: Norm
    radius: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name, bounded = "ball", "radius", "norm"

    @property
    def norm_term(self) -> Term:
        return Term(self.radius, 0.0, math.inf)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−c(z) − radius·d."""
        return -conjugate(z) - self.radius * d * (1 + 2 * EPS)

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        return ratio(-self.conjugate(z) - lower, self.radius)

    def violation(self, answer: Measured, loss: Bounds, norm: Bounds) -> Bounds:
        """‖X‖/radius − 1."""
        return overshoot(norm, self.radius)

    def upper_after_move(self, answer: Measured, upper: float) -> float:
        """The loss left by a move of X to entries that have none, if the ball holds it."""
        x, error, norm, ridge = answer
        if norm < self.radius and upper < self.gap_scale(0.0) and not ridge:
            sizes, left = self.fit.perfected(x, error)
            move = self.norm_of_move(sizes)
            if not len(self.fit.imperfect):
                move = min(move, self.norm_of_scaling(x, error, norm))
            if (norm + move) * (1 + 2 * EPS) <= self.radius:
                return min(left, upper)
        return upper

    def rescaled(self, fit: Fit, loss_unit: float, norm_unit: float, **parts: Any) -> Self:
        radius, data = self.radius / norm_unit, fit.data
        if self.plain:
            ample = _AMPLE * parts["norm"].of_cells(data.rows, data.cols, fit.targets, data.shape)
            radius = min(radius, ample or 1.0)
        return replace(self, data=data, loss=fit.loss, radius=radius, **parts)
