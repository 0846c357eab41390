"""Writing a matrix or predictions as a table, in the style of the file that was read."""

import csv
import gzip
import io
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from convexmc.completion.coding import nearest_word
from convexmc.files.arrays import write_matrix_market
from convexmc.files.atomic import FilePath, atomic_write
from convexmc.files.cells import as_inert, as_text, numbers
from convexmc.files.pairs import Pairs
from convexmc.files.table import Source, Table
from convexmc.files.workbook import write_sheet
from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector

# About a gigabyte of text.
_MAX_CELLS = 50_000_000
_SHEET_SHAPE = 1_048_575, 16_383  # Excel's limits, less the header and the labels
_ARRAYS = ".npy", ".mtx", ".mat"  # formats that hold no labels, and may hold complex numbers
_FORMATS = ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".xlsx", *_ARRAYS
# From values and their columns to cells.
_Speller = Callable[[Vector, Indices], list[Any]]


def check_format(path: FilePath, shape: Shape) -> None:
    """Raise ValueError unless the name's ending is a format that can hold a table of this shape."""
    name = str(path).lower()
    if not name.endswith(_FORMATS):
        raise ValueError(
            f"cannot tell the format of {path}; end it in .csv, .tsv, .xlsx, .npy, .mtx or .mat"
        )
    if name.endswith(".xlsx") and (shape[0] > _SHEET_SHAPE[0] or shape[1] > _SHEET_SHAPE[1]):
        raise TooLargeError(f"a {shape[0]:,} x {shape[1]:,} table is too big for xlsx; use .csv")
    if shape[0] * shape[1] > _MAX_CELLS:
        raise TooLargeError(
            f"a {shape[0]:,} x {shape[1]:,} table is past the limit of {_MAX_CELLS:,} cells; "
            'pass {predict:"PAIRS"} for some of them, or {output:"solution.npz"} for the factors'
        )


def require_complex_format(path: FilePath) -> None:
    """Refuse a format that cannot hold complex numbers."""
    if not str(path).lower().endswith(_ARRAYS):
        raise OptionError(
            "{} cannot hold complex numbers; give {output} a name that ends in .npy, .mtx or .mat",
            path,
        )


def write_matrix(path: FilePath, table: Table, matrix: Matrix, keep_observed: bool) -> None:
    """Write `matrix` as a wide table with the labels, and any other columns, of `table`.

    With `keep_observed`, the observed cells of a wide table are written just as they were read,
    and a column of codes gets the nearest one in each hole.
    """
    spell = _speller(table, nearest=keep_observed)
    if table.source is None:
        _write(path, table, matrix, _labelled_rows(table, matrix, spell))
        return
    kept = np.zeros(matrix.shape, dtype=bool)
    kept[table.data.rows, table.data.cols] = keep_observed
    source = table.source
    if str(path).lower().endswith(".xlsx"):
        source = _with_typed_numbers(table, source)
    rows = _source_rows(source, matrix, kept, spell)
    _write(path, table, matrix, rows, ";" if table.options.sep == ";" else ",")


def write_predictions(
    path: FilePath | None, table: Table, pairs: Pairs, values: Vector, ends: Sequence[Vector] = ()
) -> None:
    """Write a header, then each pair's labels and prediction; with no path, to standard output.

    The two `ends` of intervals follow, if there are any.
    """
    predictions = _speller(table)(values, pairs.cols)
    as_words = Path(path or "").suffix.lower() == ".xlsx"  # a workbook has no infinite number
    spelled = ([str(x) if as_words and math.isinf(x) else x for x in end.tolist()] for end in ends)
    lines = zip(*pairs.labels, predictions, *spelled, strict=True)
    rows = chain([(*table.names[:2], "prediction", *("low", "high")[: len(ends)])], lines)
    values = np.column_stack([values, *ends]) if ends else values
    if path:
        _write(path, table, values, rows)
    else:
        _write_text(sys.stdout, rows)


def _write_text(file: Any, rows: Iterable[Iterable[Any]], sep: str = ",", point: str = ".") -> None:
    """Write delimited text in which no cell can run as a formula."""

    def spell(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if math.isnan(cell) else str(cell).replace(".", point)
        return as_inert(cell if isinstance(cell, str) else as_text(cell))

    csv.writer(file, delimiter=sep, lineterminator="\n").writerows(map(spell, row) for row in rows)


def _with_typed_numbers(table: Table, source: Source) -> Source:
    """`source` for a workbook, where a number of the matrix must not be text."""
    cells, mark = source.cells.astype(object), table.options.decimal or "."
    for k in np.delete(source.matrix_columns, [*table.words]):
        for i, cell in enumerate(cells[:, k]):
            if isinstance(cell, str):
                cells[i, k] = _without_point(numbers(as_text(cell), mark).get(mark, cell))
    return replace(source, cells=cells)


def _labelled_rows(table: Table, matrix: Matrix, spell: _Speller) -> Iterator[Iterable[Any]]:
    cols = np.arange(matrix.shape[1])
    if table.data.row_labels is None:
        yield from (spell(values, cols) for values in matrix)
        return
    row_labels, col_labels = table.labels()
    yield "", *col_labels  # an empty corner marks a table as wide, with a header and labels
    for label, values in zip(row_labels, matrix, strict=True):
        yield label, *spell(values, cols)


def _source_rows(source: Source, matrix: Matrix, observed: Any, spell: _Speller) -> Iterator[Any]:
    if source.header is not None:
        yield source.header
    for cells, values, kept in zip(source.cells, matrix, observed, strict=True):
        row = cells.astype(object)
        fills = spell(values[~kept], np.flatnonzero(~kept))
        row[source.matrix_columns[~kept]] = [*map(_without_point, fills)]
        yield row


def _speller(table: Table, nearest: bool = False) -> _Speller:
    """Spells a value as its column's word for it, or if there is none as the `nearest` word."""
    # A column that is written in numbers takes only the codes that are numbers themselves.
    numerals = {x: word for word, x in reversed(table.options.codes.items()) if numbers(word)}
    own: dict[int, dict[float, Any]] = table.codes | {
        j: dict(enumerate(words)) for j, words in table.words.items()
    }

    def spell_one(value: float, j: int) -> Any:
        if nearest and j in own and not math.isnan(value):
            return nearest_word(own[j], value)
        return own.get(j, numerals).get(value, value)

    def spell(values: Vector, cols: Indices) -> list[Any]:
        cells: list[Any] = values.tolist()
        return [*map(spell_one, cells, cols.tolist())] if numerals or own else cells

    return spell


def _without_point(cell: Any) -> Any:
    """A count as it is written: 3, and not 3.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _write(
    path: FilePath, table: Table, array: Matrix, rows: Iterable[Iterable[Any]], sep: str = ","
) -> None:
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    with atomic_write(path) as file, ExitStack() as stack:
        if suffixes[-1] == ".npy":
            np.save(file, array)
        elif suffixes[-1] == ".mtx":
            write_matrix_market(file, array.reshape(len(array), -1))
        elif suffixes[-1] == ".mat":
            savemat(file, {"X": array}, do_compression=True, oned_as="column")
        elif suffixes[-1] == ".xlsx":
            write_sheet(file, rows)
        else:
            if suffixes[-1] == ".gz":
                file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))  # type: ignore[assignment]
            # Output gets the encoding that was named, and by default no byte-order mark.
            text = io.TextIOWrapper(file, table.options.encoding.removesuffix("-sig"), newline="")
            stack.callback(text.detach)
            point = table.options.decimal or "."
            sep = "\t" if ".tsv" in suffixes else ";" if point == "," else sep
            _write_text(text, rows, sep, point)
