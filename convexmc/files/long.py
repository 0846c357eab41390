"""The long layout: each line gives a row label, a column label and a value."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd

from convexmc.files.cells import Notation, as_text, distinct, needs_point
from convexmc.files.grid import FrameGrid, Grid
from convexmc.files.layout import Outline
from convexmc.files.table import Table
from convexmc.files.values import refuse_stand_ins, require_numbers
from convexmc.linalg.arrays import Indices
from convexmc.problem.observations import Observations

# Past this many bytes, a fixed width for every label takes more memory than Python strings do.
_WIDEST_LABEL = 64
_MOST_DIGITS = 18  # any number this long fits in 64 bits


def read_long(grid: Grid, outline: Outline, columns: list[int], notation: Notation) -> Table:
    """The observations in `columns`. A line with a missing value only adds its labels."""
    names = [outline.name(j) for j in columns]
    frame = grid.body(outline.start, outline.width, _quick_types(grid, outline, columns, notation))
    lines, cells = frame.index, frame[columns[2]].to_numpy()[:, None]
    values = notation.parse(cells, lines)
    remedy = 'columns="ROW,COLUMN,VALUE", or skip=N for a header of several lines'
    require_numbers(values, cells, lines, names[2:], notation, remedy)
    if not notation.missing:
        refuse_stand_ins(values, lines)
    with ThreadPoolExecutor() as pool:
        (rows, row_labels), (cols, col_labels) = pool.map(labelled, (frame[j] for j in columns[:2]))
    observed = ~np.isnan(values[:, 0])
    for name, places in zip(names[:2], (rows, cols), strict=True):
        if (nameless := observed & (places < 0)).any():
            i = np.argmax(nameless)
            raise ValueError(
                f"line {lines[i]} has the value {as_text(cells[i, 0])!r} but no label in column "
                f"{name}; give it one, or remove the line"
            )
    if not observed.any():
        raise ValueError(f'column {names[2]} has no values; pass columns="ROW,COLUMN,VALUE"')
    notes = [f"rows from column {names[0]}, columns from {names[1]}, values from {names[2]}"]
    if others := [outline.name(j) for j in range(outline.width) if j not in columns]:
        notes.append(f"left out: {', '.join(others)}")
    for labels in (row_labels, col_labels):
        words = [*filterfalse(str.isdecimal, map(str, labels))]
        if twins := len(words) - len({*map(str.casefold, words)}):
            notes.append(f"labels kept apart that differ only in letter case: {twins:,}")
    if not observed.all():
        if valueless := np.count_nonzero(~observed & (rows >= 0)):
            notes.append(f"lines with no value: {valueless:,}")
        rows, cols, values = rows[observed], cols[observed], values[observed]
    copy = isinstance(grid, FrameGrid)  # the values may then still be the user's own
    shape = len(row_labels), len(col_labels)
    data = Observations(
        rows, cols, values[:, 0], shape, row_labels=row_labels, col_labels=col_labels, copy=copy
    )
    return Table(data, "long", "; ".join(notes), tuple(names) if outline.header else Table.names)


def labelled(column: pd.Series) -> tuple[Indices, list[Hashable]]:
    """Each cell's place among the distinct labels, or −1 if it is empty, and those labels.

    They are in numerical order if all are whole numbers, and otherwise in order of appearance.
    """
    places, found = distinct(column)
    if _are_plain_numbers(found):  # nothing to tidy, so no Python step for each label
        ids = np.array(found, dtype=object)
        by_size = np.argsort(ids.astype(np.int64), kind="stable")
        return np.argsort(by_size)[places], ids[by_size].tolist()
    texts = [*map(as_text, found)]
    # Only text is tidied: the labels of a DataFrame keep their type.
    labels = {t: t if isinstance(c, str) else c for t, c in zip(texts, found, strict=True) if t}
    order = sorted(labels, key=int) if all(map(str.isdecimal, labels)) else list(labels)
    return pd.Index(order, dtype=object).get_indexer(texts)[places], [labels[t] for t in order]


def _are_plain_numbers(labels: list[Any]) -> bool:
    """Whether every label is a text of digits that fits in 64 bits."""
    return (
        {*map(type, labels)} == {str}
        and all(map(str.isdecimal, labels))
        and max(map(len, labels)) <= _MOST_DIGITS
    )


def _quick_types(
    grid: Grid, outline: Outline, columns: list[int], notation: Notation
) -> dict[int, str]:
    """Labels as bytes with room to spare, values as numbers, and one byte of each other column."""
    types = dict.fromkeys(range(outline.width), "S1")
    for j in columns:
        longest = max((cells[j].encode() for cells in outline.sample), key=len)
        size = (len(longest) + (9 if longest.isdigit() else 14)) // 8 * 8
        types[j] = f"S{size}" if size <= _WIDEST_LABEL and j != columns[2] else "object"
    # Points need a closer look only where they might group thousands, or a word is a code.
    sure = grid.sep != ";" or any(needs_point(cells[columns[2]]) for cells in outline.sample)
    if sure and notation.decimal != "," and not notation.codes:
        types[columns[2]] = "float64"
    return types
