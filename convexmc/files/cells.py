"""What the content of a cell means: a number, a missing value, a label or other text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.labels import label_text

#: These mean a missing value in any letter case, but never in a label.
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null", "None", "<NA>", "?")

_MISSING = frozenset(mark.casefold() for mark in MISSING)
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


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return bool(_NUMBER["."](text) or _NUMBER[","](text))


def needs_point(text: str) -> bool:
    """Whether `text` is a number only if the point is the decimal mark."""
    return bool(_NUMBER["."](text)) and not _NUMBER[","](text)


def as_text(cell: Any) -> str:
    """A cell as `label_text` gives it, but empty if it is missing, and with `as_inert` undone."""
    if isinstance(cell, str):
        text = label_text(cell)
        return text[1:] if text[:1] == "'" and _FORMULA(text, 1) else text
    return "" if pd.isna(cell) is True else label_text(cell)


def as_inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA(text) and not is_number(text.strip()) else text


def distinct(cells: Any) -> tuple[Indices, list[Any]]:
    """Each cell's place among the distinct cells of a vector, and those in order of appearance."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and not cells.hasnans:
        return cells.array.codes, cells.array.categories.tolist()
    places, found = pd.factorize(cells, use_na_sentinel=False)
    return places, list(found) if cells.dtype.kind in "mM" else found.tolist()


@dataclass
class Notation:
    """How a file writes its values. `parse` settles `decimal` if that is None."""

    decimal: str | None = None
    missing: Sequence[str] = ()
    codes: Mapping[str, float] = field(default_factory=dict)
    #: Whether 1.234 may be meant as 1234, as in the places where semicolons separate fields.
    point_may_group: bool = False

    def __post_init__(self) -> None:
        self._words = dict.fromkeys(_MISSING, math.nan)
        self._words |= {w.casefold(): x for w, x in self.codes.items() if not is_number(w)}
        self._words |= {mark.casefold(): math.nan for mark in self.missing}

    def is_missing(self, text: str) -> bool:
        """Whether `text` is a mark for a missing value."""
        return math.isnan(self._words.get(text.casefold(), 0.0))

    def is_value(self, text: str) -> bool:
        """Whether `text` is a number or a code."""
        return not self.is_missing(text) and (text.casefold() in self._words or is_number(text))

    def parse(self, cells: NDArray[Any], lines: Indices) -> Vector:
        """The values in a block of cells: NaN where one is missing, inf where it is no number."""
        if cells.dtype.kind in "biuf":
            values = np.asarray(cells, dtype=float)
        else:
            places, found = distinct(cells.ravel())
            found = [c if isinstance(c, Real | Decimal) else as_text(c) for c in found]
            if self.decimal is None:
                self._settle_decimal(found, places.reshape(len(cells), -1), lines)
            values = np.array([self._value(cell) for cell in found])[places].reshape(cells.shape)
        # A mark or a code that is a number stands for that number however it is written.
        meanings = {**self.codes, **dict.fromkeys(self.missing, math.nan)}
        written = values
        for word in filter(is_number, meanings):
            number = float(word.translate(_TO_PYTHON["."]))
            values = np.where(written == number, meanings[word], values)
        return values

    def _value(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return float(cell)
        if (word := cell.casefold()) in self._words:
            return self._words[word]
        mark = self.decimal or "."
        return float(cell.translate(_TO_PYTHON[mark])) if _NUMBER[mark](cell) else math.inf

    def _settle_decimal(self, found: list[Any], places: Indices, lines: Indices) -> None:
        """The first number that can be read in only one way settles how all are read."""
        doubtful = None
        for place, cell in enumerate(found):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                marks = [mark for mark, fits in _NUMBER.items() if fits(cell)]
                if len(marks) == 1:
                    self.decimal = marks[0]
                    return
                if marks and doubtful is None and ("," in cell or self.point_may_group):
                    doubtful = place
        if doubtful is not None:
            line, text = lines[np.argmax((places == doubtful).any(axis=1))], found[doubtful]
            point, comma = (float(text.translate(_TO_PYTHON[mark])) for mark in ".,")
            raise ValueError(
                f'line {line}: {text!r} could be {point:.10g} (pass decimal=".") '
                f'or {comma:.10g} (pass decimal=",")'
            )
