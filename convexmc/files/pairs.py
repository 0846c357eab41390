"""A file of cells to predict: a row label and a column label on each line."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from convexmc.files.atomic import FilePath
from convexmc.files.cells import as_text
from convexmc.files.layout import role
from convexmc.files.options import Options
from convexmc.files.reader import errors_from, open_source
from convexmc.files.table import Table
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices
from convexmc.problem.labels import LabelIndex, label_text


class Pairs(NamedTuple):
    """The labels on each line, and their indices: past the end for a label that the data lack."""

    labels: list[list[str]]
    rows: Indices
    cols: Indices


def read_pairs(
    path: FilePath, table: Table, header: bool | None = None, encoding: str = "utf-8-sig"
) -> Pairs:
    """The columns named as in `table`, or else the first two. Unlabelled data count from 1."""
    known = [[*map(label_text, labels)] for labels in table.labels()]
    with errors_from(path):
        grid = open_source(Path(path), Options(encoding=encoding))
        if isinstance(grid, str) or not grid.head or len(grid.head[0].cells) < 2:
            raise ValueError("each line must hold a row label and a column label")
        first = grid.head[0]
        names, wanted = [*map(str.casefold, first.cells)], [*map(str.casefold, table.names[:2])]
        named = set(wanted) <= set(names)
        if header is None and (header := named or _is_header(first.cells, known)) is None:
            message = "{} could name the columns or be new labels; pass {pairs_header:True} or "
            raise OptionError(message + "{pairs_header:False}", first)
        if header and len(grid.head) == 1:
            raise ValueError(f"there are no pairs below {first}")
        try:
            frame = grid.body(grid.head[header].number, len(names))
        except OptionError as error:  # whose way out may be a flag for the data's file
            raise ValueError(f"{error.cause}; correct that line, or remove it") from None
        frame = frame[[*map(names.index, wanted)] if named else [0, 1]].map(as_text)
        frame = frame[(frame != "").any(axis=1)]
        if (short := (frame == "").any(axis=1)).any():
            raise ValueError(f"line {short.idxmax()} needs both a row label and a column label")
        labels = frame.to_numpy().T.tolist()
        case = table.options.case
        rows, cols = (np.array(LabelIndex(known[k]).find(labels[k], case)) for k in (0, 1))
        if (rows == len(known[0])).all() and (cols == len(known[1])).all():
            raise ValueError(
                f"none of its labels occurs in the data, whose rows are like {known[0][0]!r} and "
                f"columns like {known[1][0]!r}; give the row first, then the column"
            )
    return Pairs(labels, rows, cols)


def _is_header(cells: list[str], known: list[list[str]]) -> bool | None:
    """A header has no known label, and has a usual name or a word where the data have numbers."""
    first = [*map(label_text, cells)]
    if any(cell in labels or cell.isdecimal() for cell, labels in zip(first, known, strict=False)):
        return False
    return any(all(map(str.isdecimal, labels)) for labels in known) or role(first[1]) == 1 or None
