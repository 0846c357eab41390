"""A model: every choice that `complete` makes, except lam."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.columns import Columns
from convexmc.completion.features import FEATURES, with_features
from convexmc.completion.kinds import each_loss
from convexmc.completion.readout import Readout
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Vector
from convexmc.problem.effects import Effects
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import WeightedTraceNorm, named_norm, takes_alpha
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss

# The ridges of the rows' and columns' effects under a link. The second only keeps them finite.
_LINK_RIDGES = 1.0, 0.01
_PATTERN_RIDGE = 5.0  # that of both with the pattern as features, in observations


@dataclass(frozen=True)
class Model:
    """A model names a norm, its smoothing `alpha` if it has one, a loss and a centring.

    With `log`, skewed columns are fitted by their logarithms. `features` is "none", "pattern",
    "row-order" or "column-order". With the pattern, the offsets are fitted jointly with X. So are
    those of a column whose loss does not estimate its values, since these cannot be centred.
    """

    norm: str
    alpha: float | None
    loss: Loss
    center: str = "none"
    scale: bool = False
    log: bool = False
    features: str = "none"

    def __post_init__(self) -> None:
        if takes_alpha(self.norm) != (self.alpha is not None):
            raise OptionError('{alpha} belongs to {norm:"weighted"} or {norm:"local"}')
        if self.features not in FEATURES:
            raise OptionError("{features} must be one of {}", ", ".join(FEATURES))
        if self.features != "none" and self.norm != "weighted":
            raise OptionError('{features} needs {norm:"weighted"}')

    @property
    def joint(self) -> bool:
        """Whether the problem has effects of its own."""
        return self.center != "none" and (self.features == "pattern" or not self.loss.estimates)

    def prepare(
        self, data: Observations, columns: Columns, lam: float = 1.0
    ) -> tuple[Penalized, Readout]:
        """The problem to solve, and the way from its solution to predictions, from `data` alone."""
        center = "mean" if self.joint else self.center
        readout = Readout.fit(data, columns, self.loss, center, self.scale, self.log)
        coded = readout.centering.apply(readout.coding.encode(data))
        norm = named_norm(self.norm, coded, self.alpha)
        parts: dict[str, Any] = {}
        if self.scale and not self.loss.estimates and norm.fixed:
            coded, curvatures = _standardised_links(coded, self.loss)
            p, q = norm.weights(coded.shape)
            norm = WeightedTraceNorm(p, q * curvatures)
        if self.joint:
            typical = float(data.weights[data.weights > 0].mean())
            ridge = (_PATTERN_RIDGE,) * 2 if self.loss.estimates else _LINK_RIDGES
            rows = self.center == "offsets"
            parts["effects"] = Effects(False, rows, ridge=[typical * own for own in ridge])
        if self.features != "none":
            norm, parts["features"] = with_features(self.features, coded, norm)
        return Penalized(coded, norm, lam, self.loss, **parts), readout

    def __str__(self) -> str:
        parts = [f"{self.norm} norm" + ("" if self.alpha is None else f", alpha {self.alpha:g}")]
        parts += [f"center {self.center}"] + ["scaled columns"] * self.scale
        parts += ["logarithms"] * self.log + [f"{self.features} as features"] * (
            self.features != "none"
        )
        return ", ".join([*parts, f"{self.loss_name} loss"])

    @property
    def loss_name(self) -> str:
        """The name of the loss, or those of the columns' losses."""
        return " and ".join(dict.fromkeys(own.name for own in each_loss(self.loss, 1)))


def _standardised_links(data: Observations, loss: Loss) -> tuple[Observations, Vector]:
    """Weights for the observations and for the norm, which put every column on one footing.

    About its best constant, a column's loss is h·x²/2, where h is the variance of a label or the
    mean of a count. Counts are weighed down by their overdispersion, and the norm sees √h·x.
    """
    losses, moments = each_loss(loss, data.shape[1]), Centering.fit(data, "mean", scale=True)
    labels = np.array([own.takes_labels for own in losses])
    counts = ~labels & ~np.array([own.estimates for own in losses])
    mean, variance = moments.col_offsets, np.square(moments.col_scales)
    weights = np.divide(mean, variance, np.ones(len(mean)), where=counts & (variance > mean))
    h = np.select([variance == 0, labels, counts], [1, variance / 4, weights * mean], 1)
    cells = data.rows, data.cols, data.values, data.shape, data.weights * weights[data.cols]
    return Observations(*cells, row_labels=data.row_labels, col_labels=data.col_labels), h
