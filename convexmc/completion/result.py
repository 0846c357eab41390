"""A chosen model, fitted to all the data: its predictions, and the filled table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.completion.centering import Centering
from convexmc.completion.model import Model
from convexmc.completion.readout import Readout
from convexmc.completion.validation import Validation
from convexmc.linalg.arrays import Indices, Matrix
from convexmc.problem.observations import Observations
from convexmc.solvers.solution import Solution

_BLOCK_CELLS = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """The model that `validation` chose, fitted to all of `data`.

    `solution` is the certified solution X of the centred problem, and `readout` makes predictions
    of it. If the data came from a wide DataFrame, that is `frame`, and `frame_columns` are the
    positions in it of the matrix's columns.
    """

    data: Observations
    validation: Validation
    solution: Solution
    readout: Readout
    frame: Any = None
    frame_columns: Sequence[int] = ()

    @property
    def model(self) -> Model:
        """The chosen `norm`, `alpha`, `loss`, `center` and `scale`."""
        return self.validation.best.model

    @property
    def lam(self) -> float:
        """The chosen lam."""
        return self.validation.lam

    @property
    def gain(self) -> float:
        """The factor on X in predictions, at least 1: a norm shrinks the signal with the noise."""
        return self.readout.gain

    @property
    def centering(self) -> Centering:
        """The offsets and scales that were taken out before the solve."""
        return self.readout.centering

    @property
    def error(self) -> float:
        """The held-out error of the chosen model. `validation.metric` names it."""
        return self.validation.error

    @property
    def baselines(self) -> dict[str, float]:
        """The held-out errors of the "column means" and of the "offsets" alone."""
        return self.validation.baselines

    @property
    def unfilled_cols(self) -> Indices:
        """The columns that are left empty: those with no observation, if units are mixed."""
        return self.data.empty_cols if self.validation.mixed_units else np.zeros(0, dtype=int)

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Predictions in the data's units, or labels ±1. The indices broadcast, as in NumPy.

        They are positions from 0, not labels. An index past the end stands for a new row or
        column. There, and in an empty one, the prediction comes from the offsets alone.
        """
        return self.readout.predict(self.solution, rows, cols)

    def seen(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Whether each cell's row and column have observations. If not, `predict` falls back."""
        return self.readout.seen(rows, cols)

    def to_dense(self) -> Matrix:
        """The n × m table: the observed values, and predictions in the other cells.

        Among columns of mixed units an empty one stays NaN, since nothing tells its unit.
        """
        table, data = self.solution.to_dense(), self.data  # which refuses a table too large
        n, m = data.shape
        for rows in row_blocks(np.arange(n), m):
            table[rows] = self.predict(rows[:, None], np.arange(m))
        table[:, self.unfilled_cols] = np.nan
        counts = data.weights > 0
        table[data.rows[counts], data.cols[counts]] = data.values[counts]
        return table

    def to_frame(self) -> Any:
        """`to_dense` as a DataFrame, with the data's labels and a wide frame's other columns."""
        import pandas as pd

        data, table = self.data, self.to_dense()
        if self.frame is None:
            return pd.DataFrame(table, data.row_labels, data.col_labels)
        holed = np.flatnonzero(data.col_totals < data.shape[0])
        return filled_frame(self.frame, self.frame_columns, table, holed)

    def __repr__(self) -> str:
        means = self.baselines["column means"]
        return (
            f"Completion({self.model}, lam {self.lam:.4g}, rank {self.solution.rank}: held-out "
            f"{self.validation.metric} {self.error:.4g}, column means {means:.4g})"
        )


def row_blocks(rows: Indices, m: int) -> list[Indices]:
    """`rows`, each of m cells, in blocks whose temporary arrays stay small beside the table."""
    return np.array_split(rows, len(rows) * m // _BLOCK_CELLS + 1)


def filled_frame(frame: Any, positions: Sequence[int], table: Matrix, holed: Indices) -> Any:
    """A copy of `frame`, with column j of `table` at positions[j] for each j in `holed`."""
    if hasattr(frame, "with_columns"):  # polars
        return frame.with_columns(**{frame.columns[positions[j]]: table[:, j] for j in holed})
    filled = frame.copy()
    for j in holed:
        filled.isetitem(positions[j], table[:, j])
    return filled
