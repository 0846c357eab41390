"""A file of cells to predict: a row label and a column label on each line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from convexmc.files.atomic import FilePath
from convexmc.files.cells import as_text
from convexmc.files.layout import role
from convexmc.files.options import Options
from convexmc.files.reader import errors_from, open_source
from convexmc.files.table import Table
from convexmc.linalg.arrays import Indices


@dataclass(frozen=True, eq=False)
class Pairs:
    """The labels on each line, and their indices: past the end for a label that the data lack."""

    labels: tuple[list[str], list[str]]
    rows: Indices
    cols: Indices


def read_pairs(
    path: FilePath, table: Table, header: bool | None = None, encoding: str = "utf-8-sig"
) -> Pairs:
    """The columns named as in `table`, or else the first two. Unlabelled data count from 1."""
    known = table.labels()
    with errors_from(path, encoding):
        grid = open_source(Path(path), Options(encoding=encoding))
        if isinstance(grid, str) or not grid.head or len(grid.head[0].cells) < 2:
            raise ValueError("each line must hold a row label and a column label")
        first = grid.head[0]
        names = [name.casefold() for name in first.cells]
        wanted = [name.casefold() for name in table.names[:2]]
        named = set(wanted) <= set(names)
        columns = [names.index(name) for name in wanted] if named else [0, 1]
        if header is None:
            header = named or _is_header([line.cells for line in grid.head], known)
        if header is None:
            raise ValueError(
                f"{first} could name the columns (pass pairs_header=True) or be a pair of new "
                "labels (pass pairs_header=False)"
            )
        if header and len(grid.head) == 1:
            raise ValueError(f"there are no pairs below {first}")
        frame = grid.body(grid.head[header].number, len(names))
        labels = frame[columns].map(as_text)
        labels = labels[(labels != "").any(axis=1)]
        if (short := (labels == "").any(axis=1)).any():
            raise ValueError(f"line {short.idxmax()} needs both a row label and a column label")
        row_labels, col_labels = (labels[j].tolist() for j in columns)
        rows, cols = _indices(row_labels, known[0]), _indices(col_labels, known[1])
        if (rows == len(known[0])).all() and (cols == len(known[1])).all():
            raise ValueError(
                f"none of its labels occurs in the data, whose rows are like {known[0][0]!r} and "
                f"columns like {known[1][0]!r}; give the row first, then the column"
            )
    return Pairs((row_labels, col_labels), rows, cols)


def _is_header(lines: list[list[str]], known: Sequence[list[str]]) -> bool | None:
    """A header has no known label, and has a usual name or a word where the data have numbers."""
    first = lines[0]
    if any(cell in labels or cell.isdecimal() for cell, labels in zip(first, known, strict=False)):
        return False
    if any(all(map(str.isdecimal, labels)) for labels in known) or role(first[1]) == 1:
        return True
    return None


def _indices(wanted: list[str], known: list[str]) -> Indices:
    index = pd.Index(known, dtype=object)
    if not index.is_unique:
        raise ValueError(f"the data have the label {index[index.duplicated()][0]!r} more than once")
    places = index.get_indexer(wanted)
    return np.where(places < 0, len(known), places)
