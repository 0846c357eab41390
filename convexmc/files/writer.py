"""Writing a matrix or predictions as a table, in the style of the file that was read."""

import csv
import gzip
import io
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from convexmc.files.atomic import FilePath, atomic_write
from convexmc.files.cells import as_inert, as_text, distinct, numbers
from convexmc.files.pairs import Pairs
from convexmc.files.table import Source, Table
from convexmc.files.workbook import write_sheet
from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector
from convexmc.linalg.errors import TooLargeError

# About a gigabyte of text.
_MAX_CELLS = 50_000_000
_SHEET_SHAPE = 1_048_575, 16_383  # Excel's limits, less the header and the labels
_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".xlsx", ".npy")


def check_format(path: FilePath, shape: Shape) -> None:
    """Raise ValueError unless the name's ending is a format that can hold a table of this shape."""
    name = str(path).lower()
    if not name.endswith(_FORMATS):
        raise ValueError(f"cannot tell the format of {path}; end it in .csv, .tsv, .xlsx or .npy")
    if name.endswith(".xlsx") and (shape[0] > _SHEET_SHAPE[0] or shape[1] > _SHEET_SHAPE[1]):
        raise TooLargeError(f"a {shape[0]:,} x {shape[1]:,} table is too big for xlsx; use .csv")
    if shape[0] * shape[1] > _MAX_CELLS:
        raise TooLargeError(
            f"a {shape[0]:,} x {shape[1]:,} table is past the limit of {_MAX_CELLS:,} cells; "
            'pass {predict:"PAIRS"} for some of them, or {output:"solution.npz"} for the factors'
        )


def write_matrix(path: FilePath, table: Table, matrix: Matrix, keep_observed: bool) -> None:
    """Write `matrix` as a wide table with the labels, and any other columns, of `table`.

    With `keep_observed`, the observed cells of a wide table are written just as they were read.
    """
    if table.source is None:
        _write(path, table, matrix, _labelled_rows(table, matrix))
        return
    kept = np.zeros(matrix.shape, dtype=bool)
    kept[table.data.rows, table.data.cols] = keep_observed
    if str(path).lower().endswith(".xlsx"):  # where a number must not be text
        kept &= ~np.vectorize(isinstance)(table.source.cells[:, table.source.matrix_columns], str)
    rows = _source_rows(table, table.source, matrix, kept)
    _write(path, table, matrix, rows, ";" if table.options.sep == ";" else ",")


def write_predictions(path: FilePath | None, table: Table, pairs: Pairs, values: Vector) -> None:
    """Write a header, then each pair's labels and prediction; with no path, to standard output."""
    lines = zip(*pairs.labels, _speller(table)(values, pairs.cols), strict=True)
    rows = chain([(*table.names[:2], "prediction")], lines)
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


def _labelled_rows(table: Table, matrix: Matrix) -> Iterator[Iterable[Any]]:
    spell, cols = _speller(table), np.arange(matrix.shape[1])
    if table.data.row_labels is None:
        yield from (spell(values, cols) for values in matrix)
        return
    row_labels, col_labels = table.labels()
    yield "", *col_labels  # an empty corner marks a table as wide, with a header and labels
    for label, values in zip(row_labels, matrix, strict=True):
        yield label, *spell(values, cols)


def _source_rows(table: Table, source: Source, matrix: Matrix, observed: Any) -> Iterator[Any]:
    spell = _speller(table)
    if source.header is not None:
        yield source.header
    for cells, values, kept in zip(source.cells, matrix, observed, strict=True):
        row = cells.astype(object)
        fills = spell(values[~kept], np.flatnonzero(~kept))
        row[source.matrix_columns[~kept]] = [*map(_without_point, fills)]
        yield row


def _speller(table: Table) -> Callable[[Vector, Indices], list[Any]]:
    """From values and their columns to cells, with the column's own word for each that has one."""
    codes = {number: word for word, number in reversed(table.options.codes.items())}
    # A column that is written in numbers takes only the codes that are numbers themselves.
    numerals = {number: word for number, word in codes.items() if numbers(word)}
    own = {j: dict(enumerate(words)) for j, words in table.words.items()}
    if codes and table.source:
        for j, k in enumerate(table.source.matrix_columns):
            texts = {as_text(cell).casefold() for cell in distinct(table.source.cells[:, k])[1]}
            if texts.isdisjoint(map(str.casefold, table.options.codes)) and any(
                map(numbers, texts)
            ):
                own.setdefault(j, numerals)

    def spell(values: Vector, cols: Indices) -> list[Any]:
        cells: list[Any] = values.tolist()
        if not (codes or own):
            return cells
        return [own.get(j, codes).get(x, x) for x, j in zip(cells, cols.tolist(), strict=True)]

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
