"""A model: every choice that `complete` makes, except lam."""

from __future__ import annotations

from dataclasses import dataclass

from convexmc.completion.readout import Readout
from convexmc.linalg.errors import OptionError
from convexmc.problem.forms import Penalized
from convexmc.problem.losses import Loss
from convexmc.problem.norms import named_norm, takes_alpha
from convexmc.problem.observations import Observations


@dataclass(frozen=True)
class Model:
    """A model names a norm, its smoothing `alpha` if it has one, a loss and a centring."""

    norm: str
    alpha: float | None
    loss: Loss
    center: str = "none"
    scale: bool = False

    def __post_init__(self) -> None:
        if takes_alpha(self.norm) != (self.alpha is not None):
            raise OptionError('{alpha} belongs to {norm:"weighted"} or {norm:"local"}')
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an object such as Squared(), got {self.loss!r:.60}")
        if not (self.loss.estimates or self.loss.takes_labels):
            raise ValueError(
                f"predictions under the {self.loss.name} loss are not on the scale of the values, "
                "so they cannot be filled in; state a Penalized problem and solve it"
            )
        if self.loss.takes_labels and (self.center != "none" or self.scale):
            raise ValueError(
                f"the {self.loss.name} loss needs its labels to stay -1 and +1, "
                "so they cannot be centred or scaled; leave out center and scale"
            )

    def prepare(self, data: Observations, lam: float = 1.0) -> tuple[Penalized, Readout]:
        """The problem to solve, and the way from its solution to predictions, from `data` alone."""
        readout = Readout.fit(data, self.loss, self.center, self.scale)
        norm = named_norm(self.norm, data, self.alpha)
        return Penalized(readout.centering.apply(data), norm, lam, self.loss), readout

    def __str__(self) -> str:
        parts = [f"{self.norm} norm" + ("" if self.alpha is None else f", alpha {self.alpha:g}")]
        parts += [f"center {self.center}"] * (not self.loss.takes_labels)
        return ", ".join(parts + ["scaled columns"] * self.scale)
