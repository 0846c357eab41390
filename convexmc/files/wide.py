"""The wide layout: the matrix itself, perhaps with labels and columns of text beside it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.files.cells import Notation, as_text, distinct
from convexmc.files.grid import Grid
from convexmc.files.layout import Outline, is_key
from convexmc.files.options import Options, items
from convexmc.files.table import Source, Table
from convexmc.files.values import refuse_stand_ins, require_numbers
from convexmc.linalg.arrays import Matrix
from convexmc.problem.observations import Observations

# A number with a unit, a currency or brackets: to be refused, not passed over as text.
_DRESSED_NUMBER = re.compile(r"[^\w#]*\d[\d.,' ]*(\W*|\s[^\W\d]{1,3})").fullmatch
_PADDED = re.compile(r"0\d+").fullmatch
_TOTAL = re.compile(r"((grand )?totals?|sum|average|avg|mean):?", re.IGNORECASE).fullmatch
# So many whole numbers seldom rise from row to row, or all differ, unless they are ids.
_RISING_IDS, _DISTINCT_IDS = 4, 30
# A column with more than this many different words for each different number is text.
_WORDS_PER_NUMBER = 3


def read_wide(
    grid: Grid,
    outline: Outline,
    options: Options,
    notation: Notation,
    axes: tuple[Sequence[Hashable] | None, Sequence[Hashable]] | None = None,
) -> Table:
    """The observations in every column of numbers. `axes` are a DataFrame's own labels."""
    frame = grid.body(outline.start, outline.width)
    cells, lines = frame.to_numpy(), frame.index.to_numpy()
    label, ignored = _set_aside(outline, options)
    columns = [j for j in range(outline.width) if j != label and j not in ignored]
    words = [j for j in columns if _holds_text(cells[:, j], j == 0, notation)]
    columns = sorted({*columns} - {*words})
    values = notation.parse(cells[:, columns], lines) if columns else np.empty((len(cells), 0))
    names = [outline.name(j) for j in columns]
    remedy = 'ignore="{name}" to leave the column out, or skip=N for a header of several lines'
    require_numbers(values, cells[:, columns], lines, names, notation, remedy)

    if axes is None:  # a file's blank margins are no part of its table
        has_text = len(columns) < outline.width
        keep = _filled_rows(cells, values, has_text)
        cells, lines, values = cells[keep], lines[keep], values[keep]
        used = _filled_columns(outline, columns, values)
    else:  # nor is a DataFrame's column with no values, unless its type says numbers
        numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])[columns]
        used = numeric | ~np.isnan(values).all(axis=0)
    columns, values = [j for j, u in zip(columns, used, strict=True) if u], values[:, used]
    if np.isnan(values).all() or (len(columns) == 1 and options.layout is None):
        raise ValueError(
            'found fewer than two columns of numbers; pass columns="ROW,COLUMN,VALUE" if each '
            'line is one observation, codes="low=1,high=2" if words stand for numbers, sep=";" to '
            'name the separator, or layout="wide" for a matrix of one column'
        )
    if options.labels is None and label is None and not (axes and axes[0]):
        label = next((j for j in words[:1] if _can_label(cells[:, j])), None)
    if not notation.missing:
        refuse_stand_ins(values, lines)
    row_labels = axes[0] if axes else None
    if options.labels is None and options.ignore is None:
        _refuse_other_numbers(outline, columns, values, label is None and row_labels is None)
    if label is not None:
        row_labels = frame[label].tolist() if axes else [*map(as_text, cells[:, label])]
        if options.labels is None and _TOTAL(as_text(row_labels[-1])):
            raise ValueError(
                f"line {lines[-1]} ({row_labels[-1]!r}) looks like a summary of the rows above; "
                f'remove it, or pass labels="{outline.name(label)}" to read it as one more row'
            )

    header = axes[1] if axes else outline.header
    rows, cols = np.nonzero(~np.isnan(values))
    data = Observations(
        rows,
        cols,
        values[rows, cols],
        (len(values), len(columns)),
        row_labels=row_labels,
        col_labels=None if header is None else [header[j] for j in columns],
    )
    notes = [] if label is None else [f"row labels from column {outline.name(label)}"]
    if others := sorted({*words, *ignored} - {label}):
        notes.append(f"left out: {', '.join(map(outline.name, others))}")
    corner = outline.header[label] if outline.header and label is not None else ""
    source = Source(outline.header, cells, np.array(columns))
    return Table(data, "wide", "; ".join(notes), (corner or "row", "column", "value"), source)


def _set_aside(outline: Outline, options: Options) -> tuple[int | None, set[int]]:
    """The column of labels and the ignored columns, as far as options and names tell."""
    ignored = {outline.find(name) for name in items(options.ignore) if name != "none"}
    if options.labels is not None:
        return None if options.labels == "none" else outline.find(str(options.labels)), ignored
    if outline.header and 0 not in ignored and all(cells[0] for cells in outline.sample):
        return 0 if outline.header[0] == "" or is_key(outline.header[0]) else None, ignored
    return None, ignored


def _holds_text(cells: NDArray[Any], is_first: bool, notation: Notation) -> bool:
    """Whether a column is text. Some text is digits, and most so in the place of the labels."""
    if cells.dtype.kind in "biuf":
        return False
    found, numbers, words = distinct(cells)[1], 0, 0
    odds = 1 if is_first else _WORDS_PER_NUMBER
    for cell in found:
        if notation.is_missing(text := as_text(cell)):
            continue
        numeric = isinstance(cell, bool) or notation.is_value(text) or _DRESSED_NUMBER(text)
        if numeric and not (is_first and _PADDED(text)):
            numbers += 1
            if (odds + 1) * numbers > len(found):
                return False
        else:
            words += 1
    return words > odds * numbers


def _can_label(cells: NDArray[Any]) -> bool:
    return len({*map(as_text, cells)} - {""}) == len(cells)


def _filled_rows(cells: NDArray[Any], values: Matrix, has_text: bool) -> NDArray[np.bool_]:
    """All but the blank rows. Where only its place names a row, just those at the end go."""
    keep = np.ones(len(cells), dtype=bool)
    for i in np.flatnonzero(np.isnan(values).all(axis=1)):
        keep[i] = any(map(as_text, cells[i]))
    return keep if has_text else np.logical_or.accumulate(keep[::-1])[::-1]


def _filled_columns(outline: Outline, columns: list[int], values: Matrix) -> NDArray[np.bool_]:
    """All but the columns with no name and no value. With no header, just those at the end go."""
    used = ~np.isnan(values).all(axis=0)
    if outline.header:
        return used | np.array([outline.header[j] != "" for j in columns], dtype=bool)
    used |= np.array([any(cells[j] for cells in outline.sample) for j in columns], dtype=bool)
    return np.logical_or.accumulate(used[::-1])[::-1]


def _refuse_other_numbers(
    outline: Outline, columns: list[int], values: Matrix, unlabelled: bool
) -> None:
    """Refuse a column of numbers that looks like ids, dates, counts or totals."""

    def refuse(j: int, what: str) -> ValueError:
        name = outline.name(j)
        return ValueError(
            f'column {name} looks like {what}, not part of the matrix; pass labels="{name}" to '
            f'label the rows with it, ignore="{name}" to leave it out, or ignore="none" to keep it'
        )

    for j in columns if outline.header else []:
        if is_key(outline.name(j)) or _TOTAL(outline.name(j)):
            raise refuse(j, "totals" if _TOTAL(outline.name(j)) else "ids or dates")
    first, n = values[:, 0], len(values)
    if n < _RISING_IDS or (first % 1 > 0).any():
        return
    counts = np.isfinite(values[:, 1:]).sum(axis=1)
    if np.ptp(counts) > 0 and np.mean(first == counts) > 0.9:  # a count may equal a missing mark
        raise refuse(columns[0], "a count of the values in each row")
    steps = np.diff(first)
    ordered = (steps > 0).all() or (steps == -1).all()
    padded = any(_PADDED(cells[columns[0]]) for cells in outline.sample)
    if padded or (
        unlabelled and (ordered or len(np.unique(first[first > 0])) == n >= _DISTINCT_IDS)
    ):
        raise refuse(columns[0], "ids or years")
