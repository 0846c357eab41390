"""`read`: from a file or a DataFrame to observations."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from convexmc.files.arrays import read_matrix_market, read_npy
from convexmc.files.atomic import FilePath
from convexmc.files.cells import Notation, as_text, is_number
from convexmc.files.delimited import TextGrid
from convexmc.files.grid import FrameGrid, Grid, Line
from convexmc.files.layout import Outline, long_columns, outline, role
from convexmc.files.long import read_long
from convexmc.files.options import Options, items
from convexmc.files.table import Table
from convexmc.files.wide import read_wide
from convexmc.files.workbook import read_sheet
from convexmc.problem.observations import ROUTES, Observations

_ANSWERS = (("y", "n"), ("yes", "no"), ("true", "false"))
_UNREAD = {".xls", ".ods", ".numbers", ".parquet", ".json", ".mat", ".npz", ".pkl", ".zip"}


def read(source: FilePath | pd.DataFrame, **options: Any) -> Observations:
    """The observations in a file or a DataFrame, with its row and column labels.

    A table is long (row label, column label and value on each line) or wide (the matrix itself).
    Files may be delimited text, xlsx, Matrix Market or .npy, and text may be gzipped. Whatever the
    file leaves in doubt raises a ValueError that names one of these options:

        layout    "long" or "wide"
        header    whether the first line names the columns
        columns   a long table's row, column and value, by name or by number from 1
        labels    a wide table's column of row labels, or "none"
        ignore    columns that are no part of the matrix, or "none"
        missing   further marks for a missing value, such as 99, or "none"
        codes     numbers for words, such as {"y": 1, "n": -1}
        sep       the separator
        decimal   "." or ","
        skip      the number of lines above the table
        sheet     the name of a worksheet
        encoding  of the text; "utf-8-sig" by default

    `convexmc.files.read_table` also says how the file was read.
    """
    return read_table(source, **options).data


def read_table(source: FilePath | pd.DataFrame, **options: Any) -> Table:
    """As `read`, but the result also holds a description of how the source was read."""
    settings = Options(**options)
    notation = Notation(settings.decimal, items(settings.missing), settings.code_table())
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, settings, notation)
    if not isinstance(source, str | PathLike):
        raise ValueError(f"cannot read an object of type {type(source).__name__}; {ROUTES}")
    path = Path(source)
    with errors_from(path, settings.encoding):
        if path.suffix.lower() == ".npy":
            return read_npy(path, notation)
        content = open_source(path, settings)
        if isinstance(content, str):
            return read_matrix_market(content, notation)
        if isinstance(content, TextGrid) and content.double_colons and settings.columns is None:
            settings = replace(settings, layout=settings.layout or "long")
        notation = _with_answers(content, replace(notation, point_may_group=content.sep == ";"))
        table = _interpret(content, outline(content, settings, notation), settings, notation)
        # Output gets the encoding that was named, and by default no byte-order mark.
        return replace(table, encoding=settings.encoding.removesuffix("-sig"))


@contextmanager
def errors_from(path: FilePath, encoding: str = Options.encoding) -> Iterator[None]:
    """Turn each fault in a file's content into a ValueError that starts with the file's name."""
    try:
        yield
    except UnicodeError:
        with _open(Path(path), "rt", encoding=encoding, errors="replace") as file:
            lines = (Line(number, [text.strip()]) for number, text in enumerate(file, 1))
            where = next((line for line in lines if "\ufffd" in line.cells[0]), "its text")
        raise ValueError(
            f"{path}: {where} is not {encoding.removesuffix('-sig')}; save the file as UTF-8, or "
            'name its encoding, as in encoding="cp1252" or encoding="utf-16"'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: this is not a whole gzip file ({error})") from None
    except OverflowError as error:
        raise ValueError(f"{path}: a number is too large ({error})") from None
    except ValueError as error:
        error.args = (f"{path}: {error}",)
        raise


def open_source(path: Path, options: Options) -> Grid | str:
    """A file's cells, or its text if that is Matrix Market."""
    suffix = path.suffix.lower()
    if path.exists() and not path.is_file():
        raise ValueError("this is a folder or a pipe, and an ordinary file is needed")
    if suffix in (".xlsx", ".xlsm"):
        return read_sheet(path, options.sheet)
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; save the table as CSV or xlsx")
    reopen = partial(_open, path, "rt", encoding=options.encoding)
    with reopen() as file:
        if (banner := file.read(14)).lower() == "%%matrixmarket":
            return banner + file.read()
    if path.name.lower().endswith((".mtx", ".mtx.gz")):
        raise ValueError("line 1 of a Matrix Market file must start with %%MatrixMarket")
    return TextGrid(reopen, options.sep, options.skip or 0)


def _open(path: Path, mode: str, **decoding: Any) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **decoding)


def _read_frame(frame: pd.DataFrame, options: Options, notation: Notation) -> Table:
    """A DataFrame's index labels its rows, unless it only numbers them or the table is long."""
    if frame.index.nlevels == 2 and frame.shape[1] == 1 and options.layout != "wide":
        frame, options = frame.reset_index(), replace(options, layout="long")
    grid = FrameGrid(frame, "DataFrame")
    if not grid.head:
        raise ValueError("the DataFrame holds no data")
    labelled = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    header = [*map(as_text, frame.columns)]
    names_roles = {0, 1, 2} <= set(map(role, header))
    if labelled and not names_roles and options.layout is None and options.columns is None:
        options = replace(options, layout="wide")
    axes = list(frame.index) if labelled else None, list(frame.columns)
    sample = [line.cells for line in grid.head]
    return _interpret(grid, Outline(header, 1, sample), options, notation, axes)


def _with_answers(grid: Grid, notation: Notation) -> Notation:
    """In a table of yes and no, and hardly any numbers, yes is +1 and no is −1."""
    cells = [cell for line in grid.head[:100] for cell in line.cells[1:]]
    spelling = {cell.casefold(): cell for cell in reversed(cells)}
    for yes, no in () if notation.codes else _ANSWERS:
        if yes in spelling and no in spelling and not any(map(is_number, cells[len(cells) // 2 :])):
            return replace(notation, codes={spelling[yes]: 1.0, spelling[no]: -1.0})
    return notation


def _interpret(
    grid: Grid, found: Outline, options: Options, notation: Notation, axes: Any = None
) -> Table:
    if columns := long_columns(found, options, notation):
        table = read_long(grid, found, columns, notation)
    else:
        table = read_wide(grid, found, options, notation, axes)
    marks = [mark for mark in notation.missing if mark != "none"]
    notes = [
        f"{table.layout}, {grid.kind}, {'with a' if found.header else 'no'} header",
        f"lines skipped above it: {found.titles}" if found.titles else "",
        table.description,
        "decimal comma" if notation.decimal == "," else "",
        ", ".join(f"{word} is {number:g}" for word, number in notation.codes.items()),
        f"missing: {', '.join(marks)}" if marks else "",
    ]
    description, decimal = "; ".join(filter(None, notes)), notation.decimal or "."
    return replace(
        table, description=description, codes=notation.codes, sep=grid.sep, decimal=decimal
    )
