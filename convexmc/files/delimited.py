"""Delimited text. pandas reads the cells, and the stricter csv module finds any faulty line."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pandas as pd

from convexmc.files.cells import MISSING, as_text
from convexmc.files.grid import HEAD_CELLS, HEAD_LINES, Grid, Line
from convexmc.files.packing import gather
from convexmc.linalg.arrays import Indices

# Characters in a block: many more lines than there are labels, which are hashed anew in each.
_BLOCK = 2**22
# In order of preference: a decimal comma splits lines as evenly as the real separator does.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}


class TextGrid(Grid):
    """The text that `reopen` opens, after `skip` lines. The separator is found if not given."""

    def __init__(self, reopen: Callable[[], TextIO], sep: str | None, skip: int) -> None:
        self._reopen = reopen
        with reopen() as file:
            if hint := re.fullmatch(r"sep=(.)\n", file.readline()):  # Excel's way to name it
                sep, skip = sep or hint[1], max(skip, 1)
        with reopen() as file:
            first = list(islice(file, skip, skip + HEAD_LINES))
        self._first = skip + 1
        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(sep or "", sep)
        self.double_colons = sep == "::" or (
            not sep and 2 * sum(line.count("::") > 1 for line in first) > len(first)
        )
        self.sep = "\t" if self.double_colons else sep or _find_separator(first)
        if len(self.sep) != 1 or not self.sep.isascii() or self.sep in '"\n':
            raise ValueError(f'pass one character, as in sep=";", or sep="tab", not {sep!r}')
        name = "'::'" if self.double_colons else _SEPARATORS.get(self.sep, repr(self.sep))
        self.kind = f"{name}-separated"
        self.head, size = [], 0
        for number, fields in self._records(self._first):
            if any(cells := [*map(as_text, fields)]):
                self.head.append(Line(number, cells))
                size += len(cells)
            if size >= HEAD_CELLS and len(self.head) >= HEAD_LINES:
                break

    def body(self, start: int, width: int, types: Mapping[int, str] | None = None) -> pd.DataFrame:
        start, frame = max(start, self._first), None
        if types:
            with suppress(ValueError):  # also if a block ends inside quotes
                frame, quoted = self._parse(start, width, types)
        if frame is None:
            try:
                frame, quoted = self._parse(start, width, {})
            except pd.errors.ParserError:
                self._line_numbers(start, width)
                raise
        # pandas pads a short line, and counts no lines. Without a sign of either a short line
        # or a record of several lines, the slower csv module need not look.
        last = frame[width - 1]
        if last.dtype.kind == "S":
            padded = (last.to_numpy() == b"").any()
        else:
            padded = (last.isna() if last.dtype.kind == "f" else last == "").any()
        if padded and not quoted and self.sep != " " and width > 1:  # or the cell is just empty
            padded = self._count(start, self.sep) != (width - 1) * len(frame)
        if padded or (quoted and len(frame) != self._count(start, "\n")):
            numbers = self._line_numbers(start, width)[: len(frame)]
            return frame.set_axis(numbers).loc[numbers > 0]
        frame.index = pd.RangeIndex(start, start + len(frame))
        return frame

    def _parse(self, start: int, width: int, types: Mapping[int, str]) -> tuple[pd.DataFrame, bool]:
        """The cells, and whether any is quoted. With `types`, threads parse a block each."""

        def parse(block: str) -> pd.DataFrame:
            # pandas would take the surplus of a long first line as an index, so lead with another.
            lead = self.sep.join(['"0"'] * width)
            return pd.read_csv(
                io.BytesIO(f"{lead}\n{block}".encode()),
                sep=r"\s+" if self.sep == " " else self.sep,
                header=None,
                dtype={j: types.get(j, object) for j in range(width)},
                keep_default_na=False,
                na_values={j: MISSING for j, kind in types.items() if kind == "float64"},
                skipinitialspace=" " in block,  # which makes pandas much slower
                skip_blank_lines=False,
                low_memory=not types,
            ).iloc[1:]

        with self._text(start) as text:
            frame = gather(parse, text.blocks()) if types else parse("".join(text.blocks()))
            return frame, text.quoted

    def _line_numbers(self, start: int, width: int) -> Indices:
        """The line where each record starts, or 0 for a blank one. Refuses a ragged record."""
        numbers = []
        for number, fields in self._records(start):
            if len(fields) == width:
                numbers.append(number)
            elif len(fields) < width and not "".join(fields).strip():
                numbers.append(0)
            else:
                raise ValueError(
                    f"{Line(number, fields)} has {len(fields)} fields where the table has {width}; "
                    "leave a missing value empty, and put quotes around a field that holds the "
                    "separator"
                )
        return np.array(numbers)

    def _records(self, start: int) -> Iterator[tuple[int, list[str]]]:
        with self._text(start) as text:
            reader, number = _split(text.lines(), self.sep), start
            try:
                for fields in reader:
                    yield number, fields
                    number = start + reader.line_num
            except csv.Error as error:
                with self._text(number) as rest:
                    line = Line(number, [next(rest.lines()).strip()])
                raise ValueError(f"{line} has a stray quote ({error})") from None

    def _count(self, start: int, character: str) -> int:
        with self._text(start) as text:
            return sum(block.count(character) for block in text.blocks())

    @contextmanager
    def _text(self, start: int) -> Iterator[_Blocks]:
        with self._reopen() as file:
            for _ in islice(file, start - 1):
                pass
            yield _Blocks(file, self.double_colons)


class _Blocks:
    """Text in blocks of whole lines. A tab replaces ::, which pandas is slow to split at."""

    def __init__(self, file: TextIO, double_colons: bool) -> None:
        self._file, self._double_colons = file, double_colons
        self.quoted = False

    def blocks(self) -> Iterator[str]:
        while block := self._file.read(_BLOCK) + self._file.readline():
            self.quoted |= '"' in block
            if len(block) < _BLOCK or block[-1] != "\n":  # the last, which may end in blank lines
                block = block.rstrip("\n") + "\n"
            yield self._tabbed(block)

    def lines(self) -> Iterator[str]:
        return map(self._tabbed, self._file)

    def _tabbed(self, text: str) -> str:
        return text.replace("::", "\t") if self._double_colons else text


def _split(lines: Iterator[str], sep: str, strict: bool = True) -> Any:
    if sep == " ":
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""

    def evenness(sep: str) -> int:
        try:
            widths = Counter(map(len, _split(iter(lines), sep, strict=False)))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {sep: evenness(sep) for sep in _SEPARATORS}
    best = max(scores, key=lambda sep: scores[sep] / (2 if sep == " " else 1))  # text has spaces
    return best if scores[best] else ","
