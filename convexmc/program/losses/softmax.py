"""The loss for classes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from convexmc.interface.checks import require
from convexmc.linalg.arrays import Vector
from convexmc.program.losses.poisson import Poisson


@dataclass(frozen=True)
class Softmax(Poisson):
    """logsumexp(x) − ⟨y, x⟩ + Σ y·log y, over the observed cells of a row.

    The columns are classes. A row of y holds their chances, usually one 1 among zeros, and the
    model's chances are the softmax of the scores x. In `ByColumn`, the columns that have the same
    `group` are the classes of one variable.

    This loss is the least Σ_k poisson(x_k + c, y_k) over a number c, which is then −logsumexp(x).
    So a problem gives each row a free effect c, its *normaliser*, and the methods here are those of
    the Poisson loss. If rounding leaves the sum s of y just off 1, the loss is exactly that least
    value: s·logsumexp(x) − ⟨y, x⟩ + Σ y·log(y/s).
    """

    group: Hashable = None
    normalised = needs_cells = True

    def __post_init__(self) -> None:
        if isinstance(self.group, np.generic):
            object.__setattr__(self, "group", self.group.item())
        if not isinstance(self.group, str | int | None):
            raise ValueError(f"group must be a name or a whole number, got {self.group!r:.60}")

    def validate(self, y: Vector) -> None:
        require("values", y, y >= 0, "must be chances, from 0 to 1, for the softmax")
