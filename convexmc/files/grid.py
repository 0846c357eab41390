"""Delimited text, a worksheet or a DataFrame as numbered lines of cells, with no meaning yet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from convexmc.files.cells import as_text
from convexmc.files.values import MISSING
from convexmc.interface.errors import OptionError

# The layout is judged from about this much of the start of a table: enough for ids to repeat.
_HEAD_CELLS, _HEAD_LINES = 20_000, 100
#: Notes and totals under a table take up to this many lines.
CLOSING_LINES = 12
# In order of preference: a decimal comma splits lines as evenly as the real separator does.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
# Before 3.1, pandas changes the last digits of a float unless it is asked not to.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


class Line(NamedTuple):
    """The cells of one line, as text, its number from 1, and the count of blank lines above it."""

    number: int
    cells: list[str]
    blanks_above: int = 0

    def __str__(self) -> str:
        text = ", ".join(self.cells)
        return f"line {self.number} ({text if len(text) <= 60 else text[:57] + '...'!r})"


class Grid:
    """The cells of a DataFrame, without the last `footer` lines.

    `head` holds the first lines that are not blank. `last` is the number of the last line, with
    the footer.
    """

    sep = ","

    def __init__(self, frame: pd.DataFrame, kind: str, footer: int | None) -> None:
        self.last = len(frame)
        frame = frame.iloc[: -footer if footer else None]
        self._frame = frame.set_axis(range(frame.shape[1]), axis=1)
        self._frame.index = pd.RangeIndex(1, len(frame) + 1)
        self.kind, self.head = kind, _head(enumerate(frame.itertuples(False, None), 1))

    def body(self, start: int, width: int, types: Mapping[int, str] | None = None) -> pd.DataFrame:
        """The lines from number `start` on, indexed by their numbers, in columns 0 to width − 1.

        `types` are types for columns that are quicker to make than text. They are only a wish.
        """
        return self._frame.loc[start:]

    def or_footer(self, number: int) -> OptionError | str:
        """The end of a message about a faulty line, for one that may be a note under the table."""
        count = self.last - number + 1
        message = "; if the table ends above this line, pass {footer:{}}"
        return OptionError(message, count) if count <= min(CLOSING_LINES, number - 2) else ""


class TextGrid(Grid):
    """Delimited text. pandas reads the cells, and the stricter csv module finds any faulty line."""

    def __init__(self, text: str, sep: str | None, skip: int, footer: int | None) -> None:
        if hint := re.match(r"sep=(.)\n", text):  # Excel's way to name it
            sep, skip = sep or hint[1], max(skip, 1)
        used = text.rstrip("\n" + "".join(_SEPARATORS))
        self.last = used.count("\n") + 1
        text = used.rsplit("\n", footer)[0] if footer else text
        text = text.rstrip("\n") if text.endswith("\n\n") else text  # blank lines look short
        self._bytes, self._first = text.encode(), skip + 1
        first = [*map(bytes.decode, islice(self._from(self._first), _HEAD_LINES))]
        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(sep or "", sep) or _separator(first)
        self.kind = f"{_SEPARATORS.get(sep, repr(sep))}-separated"
        if sep == "::":  # which pandas is slow to split at
            self._bytes, sep = self._bytes.replace(b"::", b"\t"), "\t"
        if len(sep) != 1 or not sep.isascii() or sep in '"\n':
            raise OptionError('pass one character, as in {sep:";"}, or {sep:"tab"}, not {!r}', sep)
        self.sep = sep
        self.head = _head(self._records(self._first))

    def body(self, start: int, width: int, types: Mapping[int, str] | None = None) -> pd.DataFrame:
        start, types = max(start, self._first), types or {}
        content, offset = self._bytes, self._from(start).tell()
        # A leading line of ours sets the width, and a word in it keeps categories like 007 as text.
        lead = self.sep.join('"id"' if types.get(j) == "category" else '"0"' for j in range(width))
        try:
            frame = pd.read_csv(
                io.BytesIO(f"{lead}\n".encode() + memoryview(content)[offset:]),
                sep=r"\s+" if self.sep == " " else self.sep,
                header=None,
                dtype={j: types.get(j, object) for j in range(width)},
                keep_default_na=False,
                na_values={j: MISSING for j, kind in types.items() if kind == "float64"},
                skipinitialspace=b" " in content,  # which makes pandas much slower
                skip_blank_lines=False,
                low_memory=not types,  # merging the categories of many chunks is slow
                **{"float_precision": "round_trip"} if _OLD_PANDAS else {},
            ).iloc[1:]
        except ValueError:
            if types:
                return self.body(start, width)
            [*self._numbers(start, width)]  # raises, and names the line
            raise
        # pandas pads a short line, and counts no lines. Without a sign of either a short line
        # or a record of several lines, the slower csv module need not look.
        last = frame[width - 1]
        padded = (last.isna() | (last == (b"" if types.get(width - 1) == "S1" else ""))).any()
        quoted = content.find(b'"', offset) >= 0
        if padded and not quoted and self.sep != " " and width > 1:  # or the cell is just empty
            padded = content.count(self.sep.encode(), offset) != (width - 1) * len(frame)
        if padded or (quoted and len(frame) != content.count(b"\n", offset, -1) + 1):
            lines = np.fromiter(self._numbers(start, width), int)[: len(frame)]
            return frame.set_axis(lines).loc[lines > 0]
        frame.index = pd.RangeIndex(start, start + len(frame))
        return frame

    def _numbers(self, start: int, width: int) -> Iterator[int]:
        """The line where each record starts, or 0 for a blank one. Refuses a ragged record."""
        for number, fields in self._records(start):
            if len(fields) > width or (len(fields) < width and "".join(fields).strip()):
                raise OptionError(
                    "{} has {} fields where the table has {}; leave a missing value empty, and put "
                    "quotes around a field that holds the separator{}",
                    *(Line(number, fields), len(fields), width, self.or_footer(number)),
                )
            yield number if len(fields) == width else 0

    def _records(self, start: int) -> Iterator[tuple[int, list[str]]]:
        reader, number = _split(map(bytes.decode, self._from(start)), self.sep), start
        try:
            for fields in reader:
                yield number, fields
                number = start + reader.line_num
        except csv.Error as error:
            line = Line(number, [self._from(number).readline().decode().strip()])
            message = "{} has a stray quote ({}){}"
            raise OptionError(message, line, error, self.or_footer(number)) from None

    def _from(self, start: int) -> io.BytesIO:
        file = io.BytesIO(self._bytes)
        next(islice(file, start - 1, start - 1), None)
        return file


def _head(records: Iterable[tuple[int, Iterable[Any]]]) -> list[Line]:
    head, size, blanks = [], 0, 0
    for number, fields in records:
        if any(cells := [*map(as_text, fields)]):
            head.append(Line(number, cells, blanks))
            size, blanks = size + len(cells), 0
        else:
            blanks += 1
        if size >= _HEAD_CELLS and len(head) >= _HEAD_LINES:
            break
    return head


def _split(lines: Iterable[str], sep: str, strict: bool = True) -> Any:
    if sep == " ":
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""

    def evenness(sep: str) -> float:
        try:
            widths = Counter(map(len, _split(lines, sep, strict=False)))
        except csv.Error:
            return 0
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most / 2 if sep == " " else most  # any text has spaces

    if 2 * sum(line.count("::") > 1 for line in lines) > len(lines):
        return "::"
    return best if evenness(best := max(_SEPARATORS, key=evenness)) else ","
