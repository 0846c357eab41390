"""The text of a cell: whether it is a number, and how it is kept from running as a formula."""

import re
from typing import Any

import pandas as pd

from convexmc.linalg.arrays import Indices
from convexmc.problem.labels import tidy_text

_GROUPING = " '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _GROUPING),
    ",": str.maketrans("−,", "-.", "." + _GROUPING),
}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    ).fullmatch
    for mark, other in (".,", ",.")
}
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL).match


def numbers(text: str, marks: str = ".,") -> dict[str, float]:
    """The number that `text` is under each of these decimal marks, for those that it fits."""
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark in marks if _NUMBER[mark](text)}


def as_text(cell: Any) -> str:
    """A cell as `tidy_text` gives it, but empty if it is missing, and with `as_inert` undone."""
    text = tidy_text(cell) if isinstance(cell, str) or pd.isna(cell) is not True else ""
    return text[1:] if text[:1] == "'" and _FORMULA(text, 1) else text


def as_inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA(text) and not numbers(text.strip()) else text


def distinct(cells: Any) -> tuple[Indices, list[Any]]:
    """Each cell's place among the distinct cells of a vector, and those in order of appearance."""
    places, found = pd.factorize(cells, use_na_sentinel=False)
    return places, list(found) if cells.dtype.kind in "mM" else found.tolist()
