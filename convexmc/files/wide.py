"""The wide layout: the matrix itself, perhaps with labels and columns of text beside it."""

import re
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.files.categories import MOST_WORDS, holds_words, read_categories
from convexmc.files.cells import as_text, distinct
from convexmc.files.layout import Outline, is_key, refuse_closing_notes
from convexmc.files.table import Source, Table
from convexmc.files.values import Notation, code_words
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.observations import Observations

# A number with a unit, a currency or brackets: to be refused, not passed over as text. No number
# has one or two digits between two points, as the date 13.01.2021 has.
_DRESSED_NUMBER = re.compile(r"(?!.*\. ?\d\d?\.)[^\w#]*\d[\d.,' ]*(\W*|\s[^\W\d]{1,3})").fullmatch
# A band has two ends, as 18-29 or $5 to $10, or is open, as <18 or 60+.
_RANGE = re.compile(r"\W*\d[\d.,]*\W*([-–]|to)\W*\d[\d.,]*\D*").fullmatch
_OPEN_BAND = re.compile(r"^[<>≤≥]\W*\d|\d\W*\+").search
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
    refuse_closing_notes(table, frame)
    cells, lines = frame.to_numpy(), frame.index.to_numpy()
    row_labels, header = axes or (None, table.header)
    label, ignored, kept = _label_column(table), table.ignored, table.kept
    columns = [j for j in range(table.width) if j != label and j not in ignored]
    words = [j for j in columns if _holds_text(cells[:, j], j == 0, table.notation)]
    typed = [j for j in columns if j not in words and _is_typed_text(frame[j], table.notation)]
    words = sorted(words + typed) if categories else words
    # A column of text that has to be kept, and cannot be a category, is refused with the numbers.
    words = [j for j in words if categories or j not in kept]
    columns = sorted((kept or {*columns}) & {*columns} - {*words})
    way_out = '{ignore:"{}"} to leave the column out, or {skip:N} for a header of several lines'
    names = [*map(table.name, columns)]
    values = table.notation.values(cells[:, columns], lines, names, way_out, table.grid.or_footer)
    filled = np.array([bool(axes) or any(map(as_text, row)) for row in cells])

    used = np.any(~np.isnan(values), axis=0)
    # The marks that the numbers have in their holes help to tell a hole from a word such as NA.
    holes = {*map(as_text, distinct(cells[:, columns][np.isnan(values) & used])[1])}
    empty = [j for j, valued in zip(columns, used, strict=True) if categories and not valued]
    words = sorted(words + [j for j in empty if holds_words(table, cells[:, j], holes)])
    if axes:  # a DataFrame's column with no values counts only if its type says numbers
        used |= np.array([dtype.kind in "biuf" for dtype in frame.dtypes])[columns]
    else:  # a file's blank margins do not count
        top = [header] if header else table.sample
        used |= np.array([any(row[j] for row in top) for j in columns], dtype=bool)
        used = used if header else _up_to_last(used)
    used &= ~np.isin(columns, words)
    columns, values = [*compress(columns, used)], values[:, used]
    coded = read_categories(table, cells[filled], words, typed, holes) if categories else {}
    matrix = np.full((len(cells), len(columns) + len(coded)), np.nan)
    matrix[filled] = np.column_stack([values[filled], *(own.values for own in coded.values())])
    words = [j for j in words if j not in coded]
    if np.isnan(matrix).all() or (matrix.shape[1] == 1 and not options.wide):
        raise OptionError(
            'found fewer than two columns of numbers; pass {columns:"ROW,COLUMN,VALUE"} if each '
            'line is one observation, {codes:"low=1,high=2"} if words stand for numbers, {sep:";"} '
            'to name the separator, or {layout:"wide"} for a matrix of one column'
        )
    if options.labels is None and label is None and not row_labels and words:
        different = {*map(as_text, cells[:, words[0]])} - {""}
        label = words[0] if len(different) == filled.sum() else None
    if columns and not kept and "none" not in [options.labels, *options.ignore]:
        _refuse_other_numbers(table, columns, values[filled], label is None and row_labels is None)
    # A line of empty cells is a row if rows have only their place, unless it is in the margin.
    keep = filled if label is not None else _up_to_last(filled)
    cells, lines, matrix = cells[keep], lines[keep], matrix[keep]
    if label is not None:
        row_labels = frame[label].tolist() if axes else [*map(as_text, cells[:, label])]
        if options.labels is None and _TOTAL(as_text(row_labels[-1])):
            message = (
                "line {} ({!r}) looks like a summary of the rows above; pass {footer:{}} to leave "
                'it out, or {labels:"{}"} to read it as one more row'
            )
            footer = table.grid.last - lines[-1] + 1
            raise OptionError(message, lines[-1], row_labels[-1], footer, table.name(label))

    codes = _codes(cells[:, columns], matrix) if options.codes else {}
    columns += coded
    rows, cols = np.nonzero(~np.isnan(matrix))
    found = rows, cols, matrix[rows, cols], (len(matrix), len(columns))
    col_labels = [header[j] for j in columns] if header else None
    data = Observations(*found, row_labels=row_labels, col_labels=col_labels)
    notes = [] if label is None else [f"row labels from column {table.name(label)}"]
    notes += [f"categories: {', '.join(map(table.name, coded))}"] * bool(coded)
    for j, own in coded.items():
        notes += [f"{mark} is a hole in {table.name(j)}" for mark in own.marks]
    others = [*map(table.name, sorted({*words, *ignored} - {label}))]
    if kept:
        notes.append(f"kept: {', '.join(map(table.name, columns))}")
    elif others:
        notes.append(f"left out: {', '.join(others)}")
    corner = table.header[label] if table.header and label is not None else ""
    source = Source(table.header, cells, np.array(columns), others)
    levels = {columns.index(j): own.words for j, own in coded.items()}
    names = [corner or "row", "column", "value"]
    return Table(data, "wide", "; ".join(notes), tuple(names), source, words=levels, codes=codes)


def _codes(cells: NDArray[Any], matrix: Matrix) -> dict[int, dict[float, Any]]:
    """The `codes` of a `Table`, from the `cells` of the matrix's first columns, those of numbers.

    A column with no value, or a new one, has the codes of all columns.
    """
    values = matrix[:, : cells.shape[1]]
    codes = dict(enumerate(map(code_words, cells.T, values.T)))
    empty = np.flatnonzero(np.isnan(values).all(axis=0)).tolist()
    codes |= dict.fromkeys([*empty, matrix.shape[1]], code_words(cells, values))
    return {k: words for k, words in codes.items() if words}


def _is_typed_text(column: Any, notation: Notation) -> bool:
    """Whether a DataFrame's column is a categorical of text, such as postcodes, with no codes."""
    if column.dtype != "category":
        return False
    words = column.cat.categories
    return all(isinstance(word, str) and not notation.is_code(word) for word in words)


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
    if len(found) <= MOST_WORDS and _are_bands({*map(as_text, found)}, notation):
        return True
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


def _are_bands(texts: set[str], notation: Notation) -> bool:
    """Whether these are answers such as 0, 1-2, 3-5 and 6+.

    Open bands among numbers, with no range, are rather the limits of a measurement.
    """
    texts = {text for text in texts if not notation.is_missing(text)}
    words = [text for text in texts if not notation.is_value(text)]
    bands = [word for word in words if _RANGE(word) or _OPEN_BAND(word)]
    only_words = len(words) == len(texts)
    return len(bands) >= max(2, len(texts) / 2) and (only_words or any(map(_RANGE, bands)))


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
