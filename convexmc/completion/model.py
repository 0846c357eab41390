"""A model, which is every choice but lam, and the way from its solution to predictions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convexmc.completion.centering import Centering, without_outliers
from convexmc.linalg.arrays import Indices, Vector, index_vector
from convexmc.problem.losses import Loss, MarginLoss, Squared
from convexmc.problem.norms import NORMS, Norm, named_norm
from convexmc.problem.observations import Observations
from convexmc.solvers.solution import Solution

Mask = NDArray[np.bool_]

# Measurements reach their extreme once or twice. This many ties show the end of a scale.
_PILE = 5


@dataclass(frozen=True)
class Model:
    """A norm by name, its smoothing `alpha` if it is "weighted", a loss and a centring."""

    norm: str = "trace"
    alpha: float | None = None
    loss: Loss = field(default_factory=Squared)
    center: str = "none"
    scale: bool = False

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise ValueError(f"norm must be one of {', '.join(NORMS)}, got {self.norm!r}")
        if (self.alpha is None) == (self.norm == "weighted"):
            raise ValueError('alpha belongs to norm="weighted", and to no other norm')
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an object such as Squared(), got {self.loss!r:.60}")
        if self.labels and (self.center != "none" or self.scale):
            raise ValueError(
                f"the {type(self.loss).__name__.lower()} loss needs its labels to stay -1 and +1, "
                "so they cannot be centred or scaled; leave out center and scale"
            )

    @property
    def labels(self) -> bool:
        """Whether the values are labels ±1."""
        return isinstance(self.loss, MarginLoss)

    def prepare(self, data: Observations) -> tuple[Observations, Norm, Readout]:
        """The centred data, the norm, and the way back to predictions, from `data` alone."""
        typical = without_outliers(data, self.loss)
        centering = Centering.fit(typical, self.center, self.scale)
        fallback = (
            centering if self.center == "offsets" else Centering.fit(typical, "offsets", self.scale)
        )
        limits = _limits(data, self.scale)
        readout = Readout(centering, fallback, observed_lines(data), limits, self.labels)
        return centering.apply(data), named_norm(self.norm, data, self.alpha), readout

    def __str__(self) -> str:
        parts = [f"{self.norm} norm" + ("" if self.alpha is None else f", alpha {self.alpha:g}")]
        parts += [f"center {self.center}"] * (not self.labels) + ["scaled columns"] * self.scale
        return ", ".join(parts)


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """Turns a solver's X into predictions in the data's own units.

    `fallback` holds the offsets that stand in where a row or column has no observation.
    `limits` are the lowest and highest prediction for each column, then for an unseen one.
    With `labels`, predictions are signs. X is multiplied by `gain` first.
    """

    centering: Centering
    fallback: Centering
    observed: tuple[Mask, Mask]
    limits: tuple[Vector, Vector]
    labels: bool = False
    gain: float = 1.0

    @classmethod
    def plain(cls, data: Observations, centering: Centering) -> Readout:
        """The readout that only undoes `centering`."""
        endless = np.full(data.shape[1] + 1, np.inf)
        return cls(centering, centering, observed_lines(data), (-endless, endless))

    def predict(self, solution: Solution, rows: ArrayLike, cols: ArrayLike) -> Any:
        """The predictions at the cells (rows, cols), which broadcast and may lie past the end."""
        i, j, shape = _cells(rows, cols)
        return self.restore(i, j, self.gain * self.entries(solution, i, j)).reshape(shape)[()]

    def seen(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Whether each cell's row and column both have an observation."""
        i, j, shape = _cells(rows, cols)
        in_rows, in_cols = (np.append(lines, False) for lines in self.observed)
        return (in_rows.take(i, mode="clip") & in_cols.take(j, mode="clip")).reshape(shape)[()]

    def entries(self, solution: Solution, rows: Indices, cols: Indices) -> Vector:
        """The entries of X, with 0 at the cells that are not `seen`."""
        x, seen = np.zeros(len(rows)), self.seen(rows, cols)
        x[seen] = solution.predict(rows[seen], cols[seen])
        return x

    def restore(self, rows: Indices, cols: Indices, x: Vector) -> Vector:
        """The predictions at the cells (rows[t], cols[t]), where gain·X has entries x."""
        fallback = self.fallback.restore(rows, cols, 0)
        if self.labels:
            return np.where(np.where(x == 0, fallback, x) < 0, -1.0, 1.0)
        y = np.where(self.seen(rows, cols), self.centering.restore(rows, cols, x), fallback)
        low, high = self.limits
        return y.clip(low.take(cols, mode="clip"), high.take(cols, mode="clip"))


def observed_lines(data: Observations) -> tuple[Mask, Mask]:
    """Which rows, and which columns, have an observation."""
    return data.row_totals > 0, data.col_totals > 0


def _cells(rows: ArrayLike, cols: ArrayLike) -> tuple[Indices, Indices, tuple[int, ...]]:
    i, j = np.broadcast_arrays(rows, cols)
    return index_vector("rows", i.ravel()), index_vector("cols", j.ravel()), i.shape


def _limits(data: Observations, by_column: bool) -> tuple[Vector, Vector]:
    """The `_ends` of each column's own values, or of all values unless the column is constant."""
    m, counts = data.shape[1], data.weights > 0
    y, cols = data.values[counts], data.cols[counts]
    low, high = _ends(y, cols, m + 1)
    own, shared = by_column | (low == high), _ends(y, np.zeros_like(cols), 1)
    return np.where(own, low, shared[0]), np.where(own, high, shared[1])


def _ends(y: Vector, group: Indices, size: int) -> tuple[Vector, Vector]:
    """The two ends of each group's scale, infinite where it has none.

    The observed range is no limit in itself: a trend may well go on beyond it. An end counts if
    values pile up on it, as ratings do. Values that are never negative stay so.
    """
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, group, y)
    np.maximum.at(high, group, y)
    on_low, on_high = (np.bincount(group[y == end[group]], minlength=size) for end in (low, high))
    floor = np.where((low >= 0) & (on_low > 0), 0, -np.inf)
    return np.where(on_low >= _PILE, low, floor), np.where(on_high >= _PILE, high, np.inf)
