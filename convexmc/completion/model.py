"""A model: every choice that `complete` makes, except lam."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexmc.completion.covariance import Covariance
from convexmc.completion.features import FEATURES, with_features
from convexmc.completion.holdout import Holdout
from convexmc.completion.kinds import each_loss
from convexmc.completion.readout import Readout
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Vector
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import TraceNorm, named_norm, takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.paths import top_lam
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

#: What the features "covariance" imply of the other choices.
WITH_COVARIANCE: dict[str, Any] = {
    "features": "covariance",
    "alpha": 0.0,
    "center": "mean",
    "scale": True,
    "loss": Squared(),
}

# The ridges of the rows' and columns' effects under a link. The second only keeps them finite.
_LINK_RIDGES = 1.0, 0.01
_PATTERN_RIDGE = 5.0  # that of both with the pattern as features, in observations
# lam/lam_max. Noisy data has its best lam among the short steps. Only nearly exact data reaches the
# long ones, where the error falls in proportion to lam.
_SHARES = np.cumprod([1.0] + [0.7] * 10 + [0.5] * 4 + [0.25] * 3)


@dataclass(frozen=True)
class Model:
    """A model names a norm, its smoothing `alpha` if it has one, a loss and a centring.

    With `log`, the columns that are never negative are fitted by their logarithms. `features` is
    one of `FEATURES`. With the pattern, the offsets are fitted jointly with X. So are those of a
    column whose loss does not estimate its values, since these cannot be centred. `structure` is
    that of a problem.
    """

    norm: str
    alpha: float | None
    loss: Loss
    center: str = "none"
    scale: bool = False
    log: bool = False
    features: str = "none"
    structure: str | None = None

    def __post_init__(self) -> None:
        if takes_alpha(self.norm) != (self.alpha is not None):
            raise OptionError('{alpha} belongs to {norm:"weighted"} or {norm:"local"}')
        if self.features not in FEATURES:
            raise OptionError("{features} must be one of {}", ", ".join(FEATURES))
        if self.features != "none" and self.norm != "weighted":
            raise OptionError('{features} needs {norm:"weighted"}')

    def __str__(self) -> str:
        parts = [f"{self.norm} norm" + ("" if self.alpha is None else f", alpha {self.alpha:g}")]
        optional = {
            f"center {self.center}": True,
            "scaled columns": self.scale,
            "logarithms": self.log,
            f"{self.features} as features": self.features != "none",
            str(self.structure): self.structure,
            f"{self.loss_name} loss": True,
        }
        return ", ".join(parts + [text for text, holds in optional.items() if holds])

    @property
    def loss_name(self) -> str:
        """The name of the loss, or those of the columns' losses."""
        return " and ".join(dict.fromkeys(own.name for own in each_loss(self.loss, 1)))


class Setup:
    """A model's `problem` for the data outside fold k, and the `readout` from its solution.

    Both come from those data alone. `effects` and `features` are a user's own. With them, the
    solution predicts every cell as it stands.
    """

    def __init__(
        self,
        model: Model,
        holdout: Holdout,
        k: int | None = None,
        effects: Effects | None = None,
        features: Features | None = None,
    ) -> None:
        loss, data, columns = model.loss, holdout.training(k), holdout.columns
        self.share, self.stated = len(data) / len(holdout.data), bool(effects or features)
        joint = model.center != "none" and (model.features == "pattern" or not loss.estimates)
        center = "mean" if joint else model.center
        self.readout = Readout.fit(data, columns, loss, center, model.scale, model.log)
        coded = self.coded(data)
        norm = named_norm(model.norm, coded, model.alpha)
        if effects and effects.covariates is not None:
            effects = replace(effects, covariates=effects.covariates[holdout.fold != k])
        if joint and not effects:
            ridge = np.array((_PATTERN_RIDGE,) * 2 if loss.estimates else _LINK_RIDGES)
            typical = data.weights[data.weights > 0].mean()
            effects = Effects(False, model.center == "offsets", ridge=typical * ridge)
        self._covariance = Covariance(coded) if model.features == "covariance" else None
        if model.features != "none" and not self._covariance:
            norm, features = with_features(model.features, coded, norm)
        self.problem = Penalized(
            coded, norm, 1.0, loss, effects=effects, features=features, structure=model.structure
        )
        self._centering = self.readout.centering

    def coded(self, data: Observations) -> Observations:
        """Observations of the table, as the problem's values."""
        return self.readout.centering.apply(self.readout.coding.encode(data))

    def lams(self) -> Vector:
        """The values of lam that are worth trying, from the largest down."""
        problem = self.problem
        if self._covariance:
            return self._covariance.lams
        return _SHARES * top_lam(
            problem.data,
            problem.norm,
            problem.loss,
            effects=problem.effects,
            features=problem.features,
        )

    def at(self, lam: float, start: Any) -> tuple[Penalized, Any]:
        """The problem at this lam, and where to start its solve. `readout` then goes with it.

        lam has to outweigh the dual norm of the noise, which grows as the square root of the number
        of observations. So a fold gets the root of its share of lam.
        """
        lam *= math.sqrt(self.share)
        if not self._covariance:
            return replace(self.problem, lam=lam), start
        features, optimum = self._covariance.solved(lam)
        mean, coded, old = self._covariance.mean, self.problem.data, self._centering
        centering = replace(old, col_offsets=old.col_offsets + old.col_scales * mean)
        self.readout = replace(self.readout, centering=centering)
        centred = coded.with_values(coded.values - mean[coded.cols])
        return Penalized(centred, TraceNorm(), lam, features=Features(cols=features)), optimum
