"""The wide layout: the matrix itself, perhaps with labels and columns of text beside it."""

import re
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.files.categories import read_categories
from convexmc.files.cells import as_text, distinct
from convexmc.files.layout import Outline, is_key
from convexmc.files.table import Source, Table
from convexmc.files.values import Notation
from convexmc.linalg.arrays import Matrix
from convexmc.linalg.errors import OptionError
from convexmc.problem.observations import Observations

# A number with a unit, a currency or brackets: to be refused, not passed over as text.
_DRESSED_NUMBER = re.compile(r"[^\w#]*\d[\d.,' ]*(\W*|\s[^\W\d]{1,3})").fullmatch
_PADDED = re.compile(r"0\d+").fullmatch
_TOTAL = re.compile(r"((grand )?totals?|sum|average|avg|mean):?", re.IGNORECASE).fullmatch
# So many whole numbers seldom rise from row to row, or all differ, unless they are ids. Fewer
# suffice where row labels belong and there are none.
_RISING_IDS, _RISING_LABELS, _DISTINCT_LABELS = 8, 4, 30
# A column with more than this many different words for each different number is text.
_WORDS_PER_NUMBER = 3


def read_wide(table: Outline, axes: tuple[Any, Any] | None, categories: bool) -> Table:
    """The observations in the columns of numbers and then, if asked, in those of categories.

    `axes` are a DataFrame's own labels.
    """
    frame, options = table.grid.body(table.start, table.width), table.options
    cells, lines = frame.to_numpy(), frame.index.to_numpy()
    row_labels, header = axes or (None, table.header)
    label, ignored, kept = _label_column(table), table.ignored, table.kept
    columns = [j for j in range(table.width) if j != label and j not in ignored]
    words = [j for j in columns if _holds_text(cells[:, j], j == 0, table.notation)]
    # A column of text that has to be kept, and cannot be a category, is refused with the numbers.
    words = [j for j in words if categories or j not in kept]
    columns = sorted((kept or {*columns}) & {*columns} - {*words})
    way_out = '{ignore:"{}"} to leave the column out, or {skip:N} for a header of several lines'
    names = [*map(table.name, columns)]
    values = table.notation.values(cells[:, columns], lines, names, way_out)

    used = ~np.isnan(values).all(axis=0)
    if axes:  # a DataFrame's column with no values counts only if its type says numbers
        used |= np.array([dtype.kind in "biuf" for dtype in frame.dtypes])[columns]
    else:  # a file's blank margins do not count, nor its blank lines, unless place is all they have
        keep = np.array([any(map(as_text, row)) for row in cells])
        keep = keep if len(columns) < table.width else _up_to_last(keep)
        cells, lines, values = cells[keep], lines[keep], values[keep]
        top = [header] if header else table.sample
        used |= np.array([any(row[j] for row in top) for j in columns], dtype=bool)
        used = used if header else _up_to_last(used)
    columns, values = [*compress(columns, used)], values[:, used]
    coded = read_categories(table, cells, words) if categories else {}
    matrix = np.column_stack([values, *(codes for codes, _ in coded.values())])
    words = [j for j in words if j not in coded]
    if np.isnan(matrix).all() or (matrix.shape[1] == 1 and not options.wide):
        raise OptionError(
            'found fewer than two columns of numbers; pass {columns:"ROW,COLUMN,VALUE"} if each '
            'line is one observation, {codes:"low=1,high=2"} if words stand for numbers, {sep:";"} '
            'to name the separator, or {layout:"wide"} for a matrix of one column'
        )
    if options.labels is None and label is None and not row_labels and words:
        label = words[0] if len({*map(as_text, cells[:, words[0]])} - {""}) == len(cells) else None
    if columns and not kept and "none" not in [options.labels, *options.ignore]:
        _refuse_other_numbers(table, columns, values, label is None and row_labels is None)
    if label is not None:
        row_labels = frame[label].tolist() if axes else [*map(as_text, cells[:, label])]
        if options.labels is None and _TOTAL(as_text(row_labels[-1])):
            message = (
                "line {} ({!r}) looks like a summary of the rows above; remove it, or pass "
                '{labels:"{}"} to read it as one more row'
            )
            raise OptionError(message, lines[-1], row_labels[-1], table.name(label))

    columns += coded
    rows, cols = np.nonzero(~np.isnan(matrix))
    found = rows, cols, matrix[rows, cols], (len(matrix), len(columns))
    col_labels = [header[j] for j in columns] if header else None
    data = Observations(*found, row_labels=row_labels, col_labels=col_labels)
    notes = [] if label is None else [f"row labels from column {table.name(label)}"]
    notes += [f"categories: {', '.join(map(table.name, coded))}"] * bool(coded)
    if kept:
        notes.append(f"kept: {', '.join(map(table.name, columns))}")
    elif others := sorted({*words, *ignored} - {label}):
        notes.append(f"left out: {', '.join(map(table.name, others))}")
    corner = table.header[label] if table.header and label is not None else ""
    source = Source(table.header, cells, np.array(columns))
    levels = {columns.index(j): found for j, (_, found) in coded.items()}
    names = [corner or "row", "column", "value"]
    return Table(data, "wide", "; ".join(notes), tuple(names), source, words=levels)


def _label_column(table: Outline) -> int | None:
    """The column of row labels, as far as options and names tell."""
    if (given := table.options.labels) is not None:
        return None if given == "none" else table.find(str(given))
    named = table.ignored | table.kept
    if table.header and 0 not in named and all(cells[0] for cells in table.sample):
        return 0 if table.header[0] == "" or is_key(table.header[0]) else None
    return None


def _holds_text(cells: NDArray[Any], is_first: bool, notation: Notation) -> bool:
    """Whether a column is text. Some text is digits, and most so in the place of the labels."""
    if cells.dtype.kind in "biuf":
        return False
    found, numbers, words = distinct(cells)[1], 0, 0
    odds = 1 if is_first else _WORDS_PER_NUMBER
    for cell in found:
        if notation.is_missing(text := as_text(cell)):
            continue
        numeric = isinstance(cell, bool) or notation.is_value(text) or _DRESSED_NUMBER(text)
        if numeric and not (is_first and _PADDED(text)):
            numbers += 1
            if (odds + 1) * numbers > len(found):
                return False
        else:
            words += 1
    return words > odds * numbers


def _up_to_last(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_or.accumulate(chosen[::-1])[::-1]


def _refuse_other_numbers(
    table: Outline, columns: list[int], values: Matrix, unlabelled: bool
) -> None:
    """Refuse a column of numbers that looks like ids, dates, counts or totals."""
    n, first, steps = len(values), values[:, 0], np.diff(values, axis=0)
    whole, ordered = (values % 1 == 0).all(axis=0), (steps > 0).all(0) | (steps == -1).all(0)
    # Where most of the other columns rise too, that is a trend in the values.
    trend = 2 * (np.count_nonzero(~(steps <= 0).any(axis=0)) - 1) > len(columns) - 1
    ids = whole & ordered & (n >= _RISING_IDS and not trend)
    if n >= _RISING_LABELS and whole[0]:
        differ = len(np.unique(first[first > 0])) == n >= _DISTINCT_LABELS
        ids[0] |= unlabelled and (ordered[0] or differ)
        ids[0] |= any(_PADDED(cells[columns[0]]) for cells in table.sample)
    counts = np.isfinite(values[:, 1:]).sum(axis=1)  # a count may equal a missing mark, so 0.9
    counted = n >= _RISING_LABELS and np.ptp(counts) > 0 and np.mean(first == counts) > 0.9
    for k, name in enumerate(map(table.name, columns)):
        what = "totals" if _TOTAL(name) else "ids or dates" if ids[k] or is_key(name) else None
        if what := "a count of the values in each row" if counted and k == 0 else what:
            message = (
                'column {0} looks like {1}, not part of the matrix; pass {labels:"{0}"} to label '
                'the rows with it, {ignore:"{2}{0}"} to leave it out, or {ignore:"{2}none"} to '
                "keep it"
            )
            raise OptionError(message, name, what, ",".join([*table.options.ignore, ""]))
