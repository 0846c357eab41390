"""A chosen model, fitted to all the data: its predictions, and the filled table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.completion.centering import Centering
from convexmc.completion.coding import Words
from convexmc.completion.columns import Columns
from convexmc.completion.frames import filled_frame
from convexmc.completion.kinds import KINDS, column_name
from convexmc.completion.model import Model
from convexmc.completion.readout import Readout, refuse_ids
from convexmc.completion.scales import row_blocks
from convexmc.completion.validation import Validation
from convexmc.interface.checks import index_vector, require_count, require_room
from convexmc.interface.display import html_table
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.problem.labels import LabelIndex
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution

_NAMED = 5  # the rows, columns or cells that a note names


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """The model that `validation` chose, fitted to all of `data` but the observations `typos`.

    `solution` is the certified solution X of the centred problem, and `readout` makes predictions
    of it. `error` is what to expect of them in the holes, in `validation.metric`, or NaN if that is
    unknown. `errors` has it for each column, never in standard deviations. If the data came from a
    wide DataFrame, that is `frame`, and `frame_columns` are the positions in it of the matrix's
    columns. In a column j of text, the value k is words[j][k].
    """

    data: Observations
    validation: Validation
    solution: Solution
    readout: Readout
    error: float
    errors: Vector
    typos: Indices
    columns: Columns
    frame: Any = None
    frame_columns: Sequence[int] = ()
    words: Mapping[int, Words] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        """The chosen `norm`, `alpha`, `loss`, `center`, `scale`, `log` and `features`."""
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
    def kinds(self) -> list[str]:
        """Whether each column was filled as a "number", a "count" or a "category"."""
        return [KINDS[k] for k in self.columns.count[:-1] + 2 * self.columns.category]

    @property
    def baselines(self) -> dict[str, float]:
        """The held-out errors of the "column means" and of the "offsets" alone."""
        return self.validation.baselines

    @property
    def unfilled_rows(self) -> Indices:
        """The rows that stay empty, since they have no value and the table's scale implies none."""
        return self.data.empty_rows[: None if self.readout.abstains else 0]

    @property
    def unfilled_cols(self) -> Indices:
        """The columns that stay empty."""
        return self.data.empty_cols[: None if self.readout.abstains else 0]

    def at(self, row_labels: Any, col_labels: Any, *, case: str | None = None) -> Any:
        """Predictions for the cells with these labels, which broadcast, as in NumPy.

        Labels are compared as text, so 103 finds "103". An unknown one is a new row or column, as
        in `predict`. `case` is "keep" or "ignore", for one that differs only in letter case. Rows
        or columns that have no labels go by those that `to_frame` gives them.
        """
        return self.predict(*self._find(row_labels, col_labels, case))

    def interval_at(
        self, row_labels: Any, col_labels: Any, level: float = 0.9, *, case: str | None = None
    ) -> tuple[Any, Any]:
        """`interval` for the cells with these labels, which are those of `at`."""
        return self.interval(*self._find(row_labels, col_labels, case), level)

    def _find(self, row_labels: Any, col_labels: Any, case: str | None) -> tuple[Any, Any]:
        rows, cols = self._label_indexes
        return rows.find(row_labels, case), cols.find(col_labels, case)

    @cached_property
    def _label_indexes(self) -> tuple[LabelIndex, LabelIndex]:
        data, (n, m) = self.data, self.data.shape
        unlabelled_rows = range(n) if self.frame is None else self.frame.index
        rows, cols = data.row_labels or unlabelled_rows, data.col_labels or range(m)
        return LabelIndex(rows), LabelIndex(cols)

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Predictions in the data's units, at positions from 0, which broadcast. `at` takes labels.

        The position one past the end stands for a new row or column. There, and in an empty one,
        the offsets predict alone if the table's scale supports that. Otherwise the prediction is
        NaN. A later position is new too, but with labelled data it is refused as a likely id.
        """
        refuse_ids(self.data, self.data.shape, rows, cols)
        return self.readout.predict(self.solution, rows, cols)

    def interval(self, rows: ArrayLike, cols: ArrayLike, level: float = 0.9) -> tuple[Any, Any]:
        """The low and high ends of ranges that should hold a share `level` of the holes' values.

        They come from the held-out misses by conformal prediction, and so assume that the holes are
        like the held-out cells. They are infinite where the error is unknown and in an empty or new
        row or column, and NaN for a category. Positions are those of `predict`.
        """
        return self.readout.interval(self.solution, rows, cols, level)

    def seen(self, rows: ArrayLike, cols: ArrayLike) -> Any:
        """Whether each cell's row and column have observations. If not, `predict` falls back."""
        refuse_ids(self.data, self.data.shape, rows, cols)
        return self.readout.seen(rows, cols)

    def top(self, row: int, n: int = 10) -> tuple[Indices, Vector]:
        """The n columns in which `row` has a hole and the highest prediction, and the predictions.

        They are ranked by value, and not by the chance of a hit. That is before any clipping, so
        few tie. Empty columns are passed over.
        """
        return next(self.tops(n, [row]))[1:]

    def tops(self, n: int, rows: ArrayLike) -> Iterator[tuple[Indices, Indices, Vector]]:
        """The rows, columns and predictions of the `top` cells of `rows`, a block at a time."""
        require_count("top", n)
        refuse_ids(self.data, self.data.shape, rows, 0)
        data, readout, m = self.data, self.readout, self.data.shape[1]
        coding, category = readout.coding, self.columns.category
        # Beside numbers, a category can be ranked only if it is two numbers, fitted as they are.
        is_numeric = self.model.loss.estimates and not self.words.keys() & np.flatnonzero(category)
        if len(coding.owners) > m or not (category.all() or not category.any() or is_numeric):
            message = "{top} ranks the columns, so they must all be in one unit; {} is a category"
            raise OptionError(message, "column " + column_name(data, int(category.argmax())))
        entries, known = readout.entries(self.solution), data.cells.totals(data.weights)
        known.resize(data.shape[0] + 1, m)  # a new row has nothing
        for block in row_blocks(index_vector("rows", rows), m):
            i, j = np.broadcast_arrays(np.minimum(block, data.shape[0])[:, None], np.arange(m))
            scores = readout.scores(entries, i.ravel(), j.ravel()).reshape(i.shape)
            wanted = (known[i[:, 0]].toarray() == 0) & (data.col_totals > 0)
            best = np.argsort(np.where(wanted, -coding.expected(scores, j), np.inf))[:, :n]
            values = self.predict(block[:, None], best)
            k, place = np.nonzero(np.take_along_axis(wanted, best, 1) & ~np.isnan(values))
            yield block[k], best[k, place], values[k, place]

    def to_dense(self) -> Matrix:
        """The n × m table: the observed values, and predictions in the other cells."""
        data, (n, m) = self.data, self.data.shape
        require_room(n, m, "use predict(rows, cols), or top(row, n)")
        table = np.empty((n, m))
        for rows in row_blocks(np.arange(n), m):
            table[rows] = self.predict(rows[:, None], np.arange(m))
        counts = data.weights > 0
        table[data.rows[counts], data.cols[counts]] = data.values[counts]
        return table

    def to_frame(self) -> Any:
        """`to_dense` as a DataFrame, with the data's labels and a wide frame's other columns."""
        import pandas as pd

        data, table = self.data, self.to_dense()
        if self.frame is None:
            return pd.DataFrame(table, data.row_labels, data.col_labels)
        holes = data.cells.totals(data.weights).toarray() == 0
        return filled_frame(self.frame, self.frame_columns, table, holes, self.words, typed=True)

    @property
    def notes(self) -> list[OptionError]:
        """What the user should know of the fills. Each note's `str` names the options that help."""
        data, notes = self.data, []
        if np.ptp(data.values) == 0:
            message = (
                "every value is {:g}, and so is every fill; if the values are in another column, "
                'read the table with {columns:"ROW,COLUMN,VALUE"}, and if a hole means 0, list '
                "some cells as 0"
            )
            notes.append(OptionError(message, data.values[0]))
        if len(data.cells.groups.first) == math.prod(data.shape):
            message = "the table has no hole; if a number marks one, name it, as in {missing:{:g}}"
            # A mark stands outside the values, as the only negative number of a table does.
            negative = np.unique(data.values[data.values < 0])
            notes.append(OptionError(message, negative[0] if len(negative) == 1 else 0))
        if self.typos.size:
            cells = [f"{data.cell_name(t)} is {data.values[t]:g}" for t in self.typos[:_NAMED]]
            message = (
                "suspected typos are kept, but left out of the fit and of its error: {}; correct "
                "them, or pass {screen:False}"
            )
            notes.append(OptionError(message, _listed(cells, len(self.typos))))
        for name, lines, labels in (
            ("rows", self.unfilled_rows, data.row_labels),
            ("columns", self.unfilled_cols, data.col_labels),
        ):
            if lines.size:
                prefix = "" if labels or data.first_number else "index "
                names = [prefix + data.name(labels, k) for k in lines[:_NAMED]]
                message = "{} with no value stay empty, since nothing tells their level: {}"
                notes.append(OptionError(message, name, _listed(names, len(lines))))
        if math.isnan(self.error) and not math.isnan(self.validation.error):
            message = (
                "the error is unknown: many holes are further from the data than any known cell"
            )
            notes.append(OptionError(message))
        return notes

    def summary(self) -> dict[str, str]:
        """The model and its error, as lines of text by name."""
        validation, kinds = self.validation, self.kinds
        plain = ", ".join(f"{name} {error:.4g}" for name, error in self.baselines.items())
        held = f"{validation.error:.4g} on {validation.held_out:,} values {validation.pattern}"
        lines = {"model": f"{self.model}, lam {self.lam:.4g}, gain {self.gain:.4g}"}
        if set(kinds) != {"number"}:
            lines["columns"] = ", ".join(f"{kinds.count(k):,} {k}" for k in dict.fromkeys(kinds))
        lines["held out"] = f"{held} ({plain})" if validation.held_out else "too few values"
        return lines | {"error": self._error_text}

    @property
    def _error_text(self) -> str:
        return "unknown" if math.isnan(self.error) else f"{self.validation.metric} {self.error:.4g}"

    def __repr__(self) -> str:
        fit = f"lam {self.lam:.4g}, rank {self.solution.rank}, {self.solution.status}"
        head = f"Completion({self.model}, {fit}; error: {self._error_text})"
        return "\n  ".join([head, *(note.cause[:200] for note in self.notes)])

    def _repr_html_(self) -> str:
        rows = self.summary() | {"last fit": f"rank {self.solution.rank}, {self.solution.status}"}
        rows |= {f"note {k}": str(note) for k, note in enumerate(self.notes, 1)}
        return html_table("Completion of {:,} x {:,}".format(*self.data.shape), rows)


def _listed(first: list[str], count: int) -> str:
    return ", ".join(first) + (f" and {count - len(first):,} more" if count > len(first) else "")
