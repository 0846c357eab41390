"""Where a table starts and ends, whether it has a header, and whether it is long or wide.

Each question is answered from the first or last lines, and only when they leave no real doubt.
Otherwise the error names the option that settles it.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from convexmc.files.cells import as_text
from convexmc.files.grid import CLOSING_LINES, Grid, Line
from convexmc.files.options import Options
from convexmc.files.values import Notation
from convexmc.interface.errors import OptionError

# The usual names of a long file's row, column and value.
_ROLES = (
    r"(row|i|user|customer|reviewer|rater|student|u)(id|idx|index)?",
    r"(col|column|j|item|movie|film|product|book|joke|song|question|variable)(id|idx|index)?|isbn",
    r"(book)?rating|value|val|score|stars",
)
#: Whether a column of this name holds ids or dates, even if they are written as numbers.
is_key = re.compile(
    r"(?i:(.*[\W_])?(id|year|date|timestamp|zip|(zip|post)?code|(tele)?phone)"
    r"|idx|index|no\.?|nr\.?|#|unnamed: 0"
    r"|(user|item|movie|customer|product|patient|subject|sample|student|case|row)id)|.*[a-z]I[dD]"
).fullmatch
_YEAR = re.compile(r"(19|20)\d\d").fullmatch
# How a note differs from a label: "* provisional", "Source: UN", or three words and more.
_NOTE = re.compile(r"^[*#©(]|:( |$)|\S+ \S+ \S").search
# Among this many lines, pairs of measurements would seldom repeat as only ids do.
_ENOUGH_LINES = 50


@dataclass(frozen=True)
class Outline:
    """A grid, how it is to be read, its header if any, the line where the data start, a sample."""

    grid: Grid
    options: Options
    notation: Notation
    header: list[str] | None
    start: int
    sample: list[list[str]]
    titles: int = 0

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.sample[0])

    @property
    def ignored(self) -> set[int]:
        """The columns that the options leave out."""
        return {self.find(name) for name in self.options.ignore if name != "none"}

    @property
    def kept(self) -> set[int]:
        """The columns that the options name as those of the matrix, if they name any."""
        return {*map(self.find, self.options.keep)}

    def name(self, j: int) -> str:
        """Column j, as a message or an option should name it."""
        return self.header[j] if self.header and self.header[j] else str(j + 1)

    def find(self, name: str) -> int:
        """The column with this name, in any letter case, or else with this number from 1."""
        for spelling in (str, str.casefold):
            if spelling(name) in (names := [*map(spelling, self.header or [])]):
                return names.index(spelling(name))
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        known = ", ".join(self.name(j) for j in range(min(self.width, 12)))
        raise ValueError(f"there is no column {name!r}; the columns start with {known}")


def role(name: str) -> int | None:
    """0, 1 or 2 for a usual name of a long table's row, column or value."""
    word = re.sub(r"[\W_]", "", name).casefold()
    return next((k for k, names in enumerate(_ROLES) if re.fullmatch(names, word)), None)


def outline(grid: Grid, options: Options, notation: Notation) -> Outline:
    """Pass over any title lines, and tell the header from the data."""
    lines = [line for line in grid.head if line.number > (options.skip or 0)]
    if not lines:
        raise ValueError("there are no data")
    widths = Counter(len(line.cells) for line in reversed(lines) if not _is_comment(line))
    width = max(widths, key=widths.__getitem__, default=0)
    titles = []
    while options.skip is None and len(lines) > 1 and _is_title(lines[0], width, grid, notation):
        titles.append(lines.pop(0))
    first, rest = lines[0], [line.cells for line in lines[1:] if len(line.cells) == width]
    names = first.cells
    if len(names) == width - 1 and not any(map(notation.is_value, names)):
        if not any(cells[-1] for cells in rest):  # only the data end with a separator
            names = [*names, ""]
        elif grid.sep in " \t" and len({cells[0] for cells in rest}) == len(rest):
            names = ["", *names]  # R's write.table does not name its row labels
    if len(names) < width or any(names[width:]):
        message = "{} has {} fields where the lines below have {}; if it is a title, pass {skip:{}}"
        raise OptionError(message, first, len(names), width, first.number)
    first = Line(first.number, names[:width])
    known = grid, options, notation
    if _is_header(first, rest, notation) if options.header is None else options.header:
        if len(lines) == 1:
            raise ValueError(f"there are no data below {first}")
        start = lines[1].number - lines[1].blanks_above
        return Outline(*known, first.cells, start, rest or [[""] * width], len(titles))
    if doubtful := [line for line in titles if not _is_comment(line)]:
        message = "{} could be a title or data; pass {skip:{}} or {skip:0}"
        raise OptionError(message, doubtful[0], titles[-1].number)
    start = first.number if titles else (options.skip or 0) + 1
    return Outline(*known, None, start, [first.cells, *rest], len(titles))


def refuse_closing_notes(table: Outline, body: pd.DataFrame) -> None:
    """Refuse a note under the table, which would otherwise be one more row, with no values.

    It is a line with one cell of text, which a blank line sets off or which reads like a note.
    """
    tail = body.loc[table.grid.last - CLOSING_LINES :].itertuples(name=None)
    lines = [Line(number, [*map(as_text, cells)]) for number, *cells in tail]
    note = None
    for above, line in reversed([*pairwise(line for line in lines if any(line.cells))]):
        (j, text), *others = (
            pair for pair in zip(body.columns, line.cells, strict=True) if pair[1]
        )
        if others or table.notation.is_value(text):
            break
        if line.number > above.number + 1 or (_NOTE(text) and not _NOTE(table.sample[0][j])):
            note = Line(line.number, [text])
    if note and table.options.footer != 0:
        message = (
            "{} could be a note under the table or a row with no values; pass {footer:{}} if the "
            "table ends above it, or {footer:0} if not"
        )
        raise OptionError(message, note, table.grid.last - note.number + 1)


def long_columns(table: Outline) -> list[int] | None:
    """The columns that hold a long table's row, column and value, or None for a wide table."""
    options, ignored = table.options, table.ignored
    if options.columns:
        return [*map(table.find, options.columns)]
    if options.wide:
        return None
    kept = [j for j in range(table.width) if j not in ignored and any(r[j] for r in table.sample)]
    roles = [*map(role, table.header or [])]
    named = [[j for j, found in enumerate(roles) if found == k] for k in range(3)]
    if all(len(found) == 1 for found in named):
        return [found[0] for found in named]
    if options.layout == "long" and len(kept) < 3:
        raise ValueError("a long table needs three columns: row, column and value")
    if options.layout == "long":
        return kept[:3]
    if len(kept) < 3:
        return None
    keys_named = len(kept) == 3 and named[:2] == [kept[:1], kept[1:2]]
    layout = "long" if keys_named else _layout(table, kept, named[2] == [kept[2]])
    if layout == "wide":
        return None
    if layout == "long" and not is_key(table.name(kept[2])) and named[2] in ([], [kept[2]]):
        return kept[:3]
    raise OptionError(
        "this could be the matrix itself, or one observation per line, with the row in column {}, "
        'the column in {} and the value in {}; pass {layout:"long"} or {layout:"wide"}, or '
        '{columns:"ROW,COLUMN,VALUE"} to choose other columns',
        *map(table.name, kept[:3]),
    )


def _layout(table: Outline, kept: list[int], value_named: bool) -> str:
    """Whether the first two columns in use are the keys of the third: long, wide or unclear."""
    columns = [[cells[j] for cells in table.sample] for j in kept[:5]]
    text = [_is_text(cells, table.notation) for cells in columns]
    rows, cols, values = columns[:3]
    n, n_rows = len(rows), len(set(rows))
    further = sum(not (text[k] or is_key(table.name(kept[k]))) for k in range(3, len(columns)))
    further += len(kept[5:])  # columns of numbers after the third
    holes = any(map(table.notation.is_missing, values))
    rows_recur = n_rows < n == len(set(zip(rows, cols, strict=True)))  # but no pair does
    grouped = rows_recur and n_rows <= n / 2 and (text[0] or text[1] or n >= _ENOUGH_LINES)
    crossed = grouped and len(set(cols)) <= n / 2
    if text[2]:
        return "wide"
    if not all(text[k] or _are_ids(columns[k]) for k in (0, 1)):
        return "unclear" if crossed and further < 2 else "wide"
    if further >= 2:
        return "unclear" if grouped or (text[0] and text[1] and rows_recur) else "wide"
    if further == 0 and ((text[0] and text[1]) or crossed or (value_named and rows_recur)):
        return "long"
    if crossed and not holes:
        return "long"
    one_line_per_name = text[0] and n_rows == n
    has_empty_corner = bool(table.header and not table.header[kept[0]])  # as above row labels
    return "wide" if one_line_per_name and (holes or has_empty_corner) else "unclear"


def _are_ids(cells: list[str]) -> bool:
    """Whether these are whole numbers, with no more holes than a few faulty lines would leave."""
    return sum(x >= 0 and x.is_integer() for x in map(_rough, cells)) > 0.98 * len(cells)


def _rough(text: str) -> float:
    """A number as far as it can be told before the decimal mark is known, or else NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _is_text(cells: list[str], notation: Notation) -> bool:
    found = [notation.is_value(cell) for cell in set(cells) if not notation.is_missing(cell)]
    return 2 * sum(found) < len(found)


def _is_comment(line: Line) -> bool:
    return line.cells[0].startswith(("#", "%"))


def _is_title(line: Line, width: int, grid: Grid, notation: Notation) -> bool:
    filled = [cell for cell in line.cells if cell]
    if _is_comment(line) and (grid.sep == " " or len(filled) < width - 1):
        return True
    if notation.is_value(filled[0]) or notation.is_missing(filled[0]):
        return False
    return len(line.cells) < width - 1 or (len(filled) == 1 and width > 2)


def _is_header(first: Line, rest: list[list[str]], notation: Notation) -> bool:
    names = first.cells
    values = [name for name in names if notation.is_value(name)]
    if not rest:
        return not values
    below = [[cells[j] for cells in rest[:_ENOUGH_LINES]] for j in range(len(names))]
    numeric = [j for j, cells in enumerate(below) if not _is_text(cells, notation)]
    words = [j for j, n in enumerate(names) if not (notation.is_value(n) or notation.is_missing(n))]
    over_numbers = {*words} & {*numeric}
    recurs = any(cells[j] == names[j] for j in words for cells in rest)
    could_name = not recurs and _could_name([names[j] for j in numeric if j > 0], notation)
    if not values and (len(over_numbers) > 1 or (over_numbers and not recurs)):
        return True
    corner = names[0] == "" and all(names[1:]) and len({*below[0]} - {""}) == len(below[0])
    if corner and 0 not in numeric:
        return True
    if not over_numbers and not (values and could_name):
        return not numeric and not recurs
    if could_name:  # by numbers, such as years
        if len(values) > 1 and all(map(_YEAR, values)) and not any(map(_YEAR, below[-1])):
            return True
        framed = corner and _are_ids(below[0]) and _are_ids(values or [""])
        if framed and any(_rough(cell) % 1 > 0 for cells in below for cell in cells):
            return True
        if is_key(names[0]) and words == [0]:
            return True
        if not words and not framed and not _stand_out(names, below):
            return False
    message = "{} could name the columns or be data; pass {header:True} or {header:False}"
    raise OptionError(message, first)


def _could_name(names: list[str], notation: Notation) -> bool:
    """Names all differ, and none is missing but after a separator at the end of the line."""
    names = names[:-1] if names[-1:] == [""] else names
    return len(set(names)) == len(names) and not any(map(notation.is_missing, names))


def _stand_out(names: list[str], below: list[list[str]]) -> bool:
    """Whether a first line of numbers is a series, or is far from the values under it."""
    numbers = [_rough(name) for name in names if name]
    steps = {b - a for a, b in pairwise(numbers)}
    if len(numbers) > 3 and (len(steps) == 1 or (len(numbers) > 4 and min(steps) > 0)):
        return True
    under = [x for cells in below[1:] for x in map(_rough, cells) if not math.isnan(x)]
    if len(under) < 4 or len(numbers) < 3:
        return False
    low, high = min(under), max(under)
    return 2 * sum(max(low - x, x - high) > high - low for x in numbers[1:]) >= len(numbers)
