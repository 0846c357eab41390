"""The long layout: each line gives a row label, a column label and a value."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from convexmc.files.cells import as_text, distinct, numbers
from convexmc.files.layout import Outline, refuse_closing_notes
from convexmc.files.table import Table
from convexmc.files.values import code_words
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices
from convexmc.problem.labels import CASE_QUESTION, label_text
from convexmc.problem.observations import Observations


def read_long(table: Outline, columns: list[int]) -> Table:
    """The observations in `columns`. A line with a missing value only adds its labels."""
    names, notation = [table.name(j) for j in columns], table.notation
    types = dict.fromkeys(range(table.width), "S1") | dict.fromkeys(columns, "category")
    # pandas can read the values, unless a point might group thousands or a word is a code.
    needs_point = any([*numbers(cells[columns[2]])] == ["."] for cells in table.sample)
    plain = (needs_point or not notation.point_may_group) and notation.decimal != ","
    types[columns[2]] = "float64" if plain and not notation.codes else "object"
    frame = table.grid.body(table.start, table.width, types)
    refuse_closing_notes(table, frame[columns])
    lines, cells = frame.index, frame[columns[2]].to_numpy()[:, None]
    way_out = '{columns:"ROW,COLUMN,VALUE"}, or {skip:N} for a header of several lines'
    values = notation.values(cells, lines, names[2:], way_out, table.grid.or_footer)[:, 0]
    rows, row_labels = _labelled(frame[columns[0]], table.options.case)
    cols, col_labels = _labelled(frame[columns[1]], table.options.case)
    observed = ~np.isnan(values)
    for name, places in zip(names[:2], (rows, cols), strict=True):
        if (nameless := np.flatnonzero(observed & (places < 0))).size:
            line, value = lines[nameless[0]], as_text(cells[nameless[0], 0])
            message = (
                "line {} has the value {!r} but no label in column {}; give it one, or remove "
                "the line{}"
            )
            raise OptionError(message, line, value, name, table.grid.or_footer(line))
    if not observed.any():
        raise OptionError('column {} has no values; pass {columns:"ROW,COLUMN,VALUE"}', names[2])
    notes = [f"rows from column {names[0]}, columns from {names[1]}, values from {names[2]}"]
    if others := [table.name(j) for j in range(table.width) if j not in columns]:
        notes.append(f"left out: {', '.join(others)}")
    if valueless := np.count_nonzero(~observed & (rows >= 0)):
        notes.append(f"lines with no value: {valueless:,}")
    keep = slice(None) if observed.all() else observed  # which spares copying the indices
    found = rows[keep], cols[keep], values[observed], (len(row_labels), len(col_labels))
    data = Observations(*found, row_labels=row_labels, col_labels=col_labels, copy=False)
    words = code_words(cells[:, 0], values) if notation.codes else {}
    codes = dict.fromkeys(range(len(col_labels) + 1), words) if words else {}
    titles = tuple(names) if table.header else Table.names
    return Table(data, "long", "; ".join(notes), titles, codes=codes)


def _labelled(column: pd.Series, case: str | None) -> tuple[Indices, list[Hashable]]:
    """Each cell's place among the distinct labels, or −1 if it is empty, and those labels.

    They are in numerical order if all are whole numbers, and otherwise in order of appearance.
    """
    places, found = distinct(column)
    keys = [label_text(as_text(cell)) for cell in found]
    whole = all(key.isdecimal() for key in keys if key)
    spellings: dict[str, str] = {}
    for k, key in enumerate([] if whole or case == "keep" else keys):
        keys[k] = spellings.setdefault(key.casefold(), key)
        if keys[k] != key and case is None:
            line = column.index[np.argmax(places == k)]
            raise OptionError(CASE_QUESTION, f"line {line}", key, keys[k])
    labels: dict[str, Hashable] = {}
    for key, cell in zip(keys, found, strict=True):
        if isinstance(cell, str):  # only text is tidied: the labels of a DataFrame keep their type
            cell = key if whole else as_text(cell)
        labels.setdefault(key, cell)
    labels.pop("", None)
    order = sorted(labels, key=int) if whole else list(labels)
    return pd.Index(order, dtype=object).get_indexer(keys)[places], [labels[key] for key in order]
