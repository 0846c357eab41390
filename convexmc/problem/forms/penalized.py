"""The penalised form."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from convexmc.linalg.arrays import EPS, Vector
from convexmc.linalg.errors import OptionError
from convexmc.problem.fit import Fit
from convexmc.problem.forms.base import Conjugate, Form
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations
from convexmc.problem.sdp import Term


@dataclass(frozen=True, eq=False)
class Penalized(Form):
    """Minimise loss(X) + lam·‖X‖."""

    data: Observations
    norm: Norm
    lam: float
    loss: Loss = field(default_factory=Squared)
    name, parameter_name = "penalized", "lam"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam == 0:
            raise OptionError(
                "{lam} is 0, which leaves the missing cells undetermined; for the matrix of least "
                "norm that fits the data exactly, use MinNorm with {budget:0}"
            )

    @property
    def norm_term(self) -> Term:
        return Term(0.0, self.lam, self.lam)

    def lower_bound(self, conjugate: Conjugate, z: Vector, d: float) -> float:
        """−c(z), after scaling z so that d ≤ lam."""
        return -conjugate(z if d <= self.lam else z / d * (self.lam * (1 - 2 * EPS)))

    def sufficient_dual_norm(self, z: Vector, lower: float) -> float:
        # −c(θz) is concave in θ, so it lies above its chord from θ = 1 to a little below.
        if not (slack := (value := -self.conjugate(z)) - lower) > 0:
            return 0.0
        back = min(64 * slack / value, 0.5)
        drop = value + self.conjugate((1 - back) * z)
        return self.lam / (1 - back * slack / max(slack, drop))

    def rescaled(self, fit: Fit, loss_unit: float, norm_unit: float, **parts: Any) -> Self:
        lam = self.lam * (norm_unit / loss_unit)
        if self.plain:
            # X = 0 is optimal from the dual norm of the loss's slope there, and this is above that.
            p, q = (math.sqrt(weights.min()) for weights in parts["norm"].weights(fit.data.shape))
            lam = min(lam, 2 * float(np.abs(fit.gradient(0 * fit.y)).sum()) / p / q or 1.0)
        lam = max(lam, sys.float_info.min)  # lest it be 0
        return replace(self, data=fit.data, loss=fit.loss, lam=lam, **parts)
