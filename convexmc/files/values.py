"""From cells to values: numbers in the file's notation, codes, and marks for a missing value."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from convexmc.files.cells import as_text, distinct, numbers
from convexmc.files.options import Options
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Matrix, Vector

#: These mean a missing value in any letter case, but never in a label.
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null", "None", "<NA>", "?")
# A number is far from the others only if it is at least this many of their typical steps away.
_STEPS = 6
_FEW_COLUMNS = 10


class Notation:
    """How a file with the separator `sep` writes its values. `parse` settles `decimal`."""

    def __init__(self, options: Options, sep: str = ",") -> None:
        self.decimal, self.codes, self._given = options.decimal, options.codes, options.missing
        self.missing = [mark for mark in options.missing if mark != "none"]
        self.point_may_group = sep == ";"  # 1.234 is 1234 in the places that use semicolons
        # Where words are values, None may be one of them, as in None, Mild and Severe.
        in_words = not all(map(numbers, self.codes))
        marks = [mark for mark in MISSING if not (in_words and mark == "None")]
        meanings = dict.fromkeys(marks, math.nan) | self.codes
        meanings |= dict.fromkeys(self.missing, math.nan)
        # A mark or a code that is a number stands for that number however it is written.
        self._words = {_word(w): x for w, x in meanings.items() if not numbers(w)}
        self._numbers = {n: x for w, x in meanings.items() for n in [*numbers(w).values()][:1]}

    def is_missing(self, text: str) -> bool:
        """Whether `text` is a mark for a missing value."""
        return text in self.missing or math.isnan(self._words.get(_word(text), 0.0))

    def is_code(self, text: str) -> bool:
        """Whether `text` is a word that stands for a number."""
        return not math.isnan(self._words.get(_word(text), math.nan))

    def is_value(self, text: str) -> bool:
        """Whether `text` is a number or a code."""
        return not self.is_missing(text) and (self.is_code(text) or bool(numbers(text)))

    def parse(self, cells: NDArray[Any], lines: Any = None) -> Matrix:
        """The values in a block of cells: NaN where one is missing, inf where it is no number."""
        if cells.dtype.kind in "biufc":
            written = np.asarray(cells, dtype=complex if cells.dtype.kind == "c" else float)
        else:
            places, found = distinct(cells.ravel())
            places = places.reshape(cells.shape)
            found = [cell if self._is_typed(cell) else as_text(cell) for cell in found]
            self.decimal = self.decimal or self._decimal_mark(found, places, lines)
            written = np.array([*map(self._value, found)])[places]
        values = written
        for number, meaning in self._numbers.items():
            values = np.where(written == number, meaning, values)
        return values

    def values(
        self,
        cells: NDArray[Any],
        lines: Indices,
        names: Sequence[str],
        way_out: str,
        or_footer: Callable[[int], object],
    ) -> Matrix:
        """As `parse`, but refuses a cell that is no number, and a number that may be a mark.

        `way_out` is a template for an `OptionError`, whose fact is the name of the column.
        `or_footer` is the grid's.
        """
        if cells.dtype.kind == "c":
            raise ValueError("a table must be real; give complex numbers to Observations as arrays")
        values = self.parse(cells, lines)
        if not (wrong := np.isinf(values)).any():
            self.refuse_stand_ins(values, lines)
            return values
        i, j = divmod(int(np.argmax(wrong)), wrong.shape[1])
        text = as_text(cells[i, j])
        where = f"line {lines[i]}, column {names[j]}: {text[:60]!r}"
        if self.decimal and numbers(text) and self.decimal not in numbers(text):
            raise ValueError(f"{where} does not fit the decimal mark {self.decimal!r}; correct it")
        mark = text.replace(",", ".") if len(text) < 40 and not {'"', "\n"} & set(text) else "MARK"
        codes = [f"{word}={number:.15g}" for word, number in self.codes.items()]
        raise OptionError(
            "{} is not a finite number; write it with no unit, currency or other text, or pass "
            '{codes:"{}"} to give it a number, {missing:"{}"} if it marks a missing value, or {}{}',
            where,
            ",".join([*codes, f"{mark}=NUMBER"]),
            ",".join([*self._given, mark]),
            OptionError(way_out, names[j]),
            or_footer(lines[i]),
        )

    def _is_typed(self, cell: Any) -> bool:
        return isinstance(cell, Real | Decimal) and not (isinstance(cell, bool) and self.codes)

    def _value(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return float(cell)
        mark = self.decimal or "."
        return numbers(cell, mark).get(mark, self._words.get(_word(cell), math.inf))

    def _decimal_mark(self, found: list[Any], places: Indices, lines: Indices) -> str | None:
        """The first number that can be read in only one way settles how all are read."""
        doubtful = None
        for place, cell in enumerate(found):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                if len(marks := [*numbers(cell)]) == 1:
                    return marks[0]
                if marks and doubtful is None and ("," in cell or self.point_may_group):
                    doubtful = place
        if doubtful is None:
            return None
        line, text = lines[np.argmax((places == doubtful).any(axis=1))], found[doubtful]
        message = 'line {}: {!r} could be {:.10g} or {:.10g}; pass {decimal:"."} or {decimal:","}'
        raise OptionError(message, line, text, *numbers(text).values())

    def refuse_stand_ins(self, values: Matrix, lines: Indices, unit: str = "line") -> None:
        """Refuse a number like −999 that recurs far from the rest of the table or its columns."""
        if "none" in self._given or not values.size:
            return
        values = values.real
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        ends[1, ends[0] == ends[1]] = np.nan  # a column of one value has one end
        counts = np.array([np.count_nonzero(values == end, axis=0) for end in ends])
        totals = pd.Series(counts.ravel()).groupby(ends.ravel()).sum()
        for number in totals.index[(totals > 1) & (totals.index != 0)]:
            columns = zip(np.nonzero(ends == number)[1], counts[ends == number], strict=True)
            far = sum(count for j, count in columns if _is_far(number, values[:, j], count))
            # Among many columns, chance gives two the same outlier, so a third is needed.
            enough = far > (2 if values.shape[1] > _FEW_COLUMNS else 1)
            in_columns = enough and 2 * far > np.count_nonzero(values == number)
            extreme = values.shape[1] > 1 and number in totals.index[[0, -1]]
            # The only negative number of a table is no tail of the rest, however wide they span.
            alone = number < 0 and np.count_nonzero(values < 0) == np.count_nonzero(
                values == number
            )
            if in_columns or (
                extreme and _is_far(number, values.ravel(), math.inf if alone else 1)
            ):
                hits, given = values == number, ",".join([*self.missing, ""])
                where, text = f"{unit} {lines[np.argmax(hits.any(axis=1))]}", str(number)
                message = (
                    "{0}: {1} occurs {2:,} times, far from the other values; pass "
                    '{missing:"{3}{1}"} if it marks a missing value, or {missing:"{3}none"} if not'
                )
                raise OptionError(message, where, text.removesuffix(".0"), hits.sum(), given)


def code_words(cells: NDArray[Any], values: NDArray[Any]) -> dict[float, Any]:
    """The commonest cell for each value, if the cells are all codes and none is a number."""
    known = ~np.isnan(values)
    pairs = Counter(zip(values[known].tolist(), cells[known], strict=True))
    in_words = not any(numbers(as_text(cell)) for _, cell in pairs)
    return dict(pair for pair, _ in reversed(pairs.most_common())) if in_words else {}


def _word(text: str) -> str:
    """A mark or a code as it is compared. Commas part a list of them, so <0.5 stands for <0,5."""
    return text.casefold().replace(",", ".")


def _is_far(number: float, values: Vector, count: float) -> bool:
    """Whether the gap from an extreme `number` to the other values is as wide as they span.

    The more often it occurs, the less likely is chance, and the fewer of the nearest need fit.
    """
    gaps = np.abs(pd.unique(values) - number)
    gaps = np.sort(gaps[gaps > 0])
    steps = max(_STEPS, (len(gaps) - 1) * min(1, 2 / count))
    near = gaps[: 1 + int(steps)]
    return len(near) > 1 and bool(near[0] * (len(near) - 1) >= steps * np.ptp(near))
