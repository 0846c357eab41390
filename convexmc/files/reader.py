"""`read`: from a file or a DataFrame to observations."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from convexmc.files.arrays import read_matlab, read_matrix_market, read_npy
from convexmc.files.atomic import FilePath
from convexmc.files.cells import as_text, numbers
from convexmc.files.grid import Grid, TextGrid
from convexmc.files.layout import Outline, long_columns, outline, role
from convexmc.files.long import read_long
from convexmc.files.options import Options
from convexmc.files.table import Table
from convexmc.files.values import Notation
from convexmc.files.wide import read_wide
from convexmc.files.workbook import read_sheet
from convexmc.interface.errors import OptionError
from convexmc.problem.frames import as_pandas, is_frame
from convexmc.problem.observations import ROUTES, Observations

_ANSWERS = (("y", "n"), ("yes", "no"), ("true", "false"))
_UNREAD = {".xls", ".ods", ".numbers", ".parquet", ".json", ".npz", ".pkl", ".zip"}
_ENCODING = (
    "line {} ({!r}) is not {}; save the file as UTF-8, or name its encoding, as in "
    '{encoding:"cp1252"} or {encoding:"utf-16"}'
)


def read(source: Any, **options: Any) -> Observations:
    """The observations in a file or a pandas or polars DataFrame, with its row and column labels.

    A table is long (row label, column label and value on each line) or wide (the matrix itself).
    Files may be delimited text, xlsx, Matrix Market, .npy or .mat, and text may be gzipped.
    Whatever the file leaves in doubt raises a ValueError that names one of these options:

        layout    "long" or "wide"
        header    whether the first line names the columns
        columns   a long table's row, column and value, by name or by number from 1
        labels    a wide table's column of row labels, or "none"
        keep      the only columns of a wide table that form the matrix
        ignore    columns that are no part of the matrix, or "none"
        missing   further marks for a missing value, such as 99, or "none"
        codes     numbers for words, such as {"y": 1, "n": -1}
        case      "keep" or "ignore", for labels or categories that differ only in letter case
        sep       the separator
        decimal   "." or ","
        skip      the number of lines above the table
        footer    the number of lines under it
        sheet     the name of a worksheet, or of a variable in a .mat file
        encoding  of the text; "utf-8-sig" by default

    `convexmc.files.read_table` also says how the file was read.
    """
    return read_table(source, **options).data


def read_table(source: Any, *, categories: bool = False, **options: Any) -> Table:
    """As `read`, but the result also holds a description of how the source was read.

    With `categories`, a wide table's columns of a few recurring words can be part of the matrix.
    """
    settings = Options(**options)
    if is_frame(source):
        return _read_frame(as_pandas(source), settings, categories)
    if not isinstance(source, str | PathLike):
        raise ValueError(f"cannot read an object of type {type(source).__name__}; {ROUTES}")
    with errors_from(source):
        return read_file(Path(source), settings, categories)


def read_file(path: Path, options: Options, categories: bool = False) -> Table:
    """As `read_table`, but an error does not name the file."""
    notation = Notation(options)
    if path.suffix.lower() == ".npy":
        return read_npy(path, notation)
    if path.suffix.lower() == ".mat":
        return read_matlab(path, notation, options.sheet)
    if isinstance(grid := open_source(path, options), str):
        return read_matrix_market(grid, notation)
    if grid.kind.startswith("'::'"):
        options.layout = options.layout or "long"
    options.codes = options.codes or _answers(grid)
    return _interpret(outline(grid, options, Notation(options, grid.sep)), None, categories)


@contextmanager
def errors_from(path: FilePath) -> Iterator[None]:
    """Start the message of each fault in a file's content with the file's name."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        kind = type(error) if isinstance(error, OptionError) else OptionError
        raise kind("{}: {}", path, error) from None


def open_source(path: Path, options: Options) -> Grid | str:
    """A file's cells, or its text if that is Matrix Market."""
    suffix = path.suffix.lower()
    if path.exists() and not path.is_file():
        raise ValueError("this is a folder or a pipe, and an ordinary file is needed")
    if suffix in (".xlsx", ".xlsm"):
        return read_sheet(path, options.sheet, options.footer)
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; save the table as CSV or xlsx")
    opener: Any = gzip.open if suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding=options.encoding) as file:
            text: str = file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"this is not a whole gzip file ({error})") from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.end].splitlines()
        name = options.encoding.removesuffix("-sig")
        raise OptionError(_ENCODING, len(lines), lines[-1][-60:], name) from None
    if (nul := text.find("\0")) >= 0:  # at which pandas would cut a cell short
        raise OptionError(_ENCODING, text.count("\n", 0, nul) + 1, "\0", "text")
    if text[:14].lower() == "%%matrixmarket" or path.name.lower().endswith((".mtx", ".mtx.gz")):
        return text
    return TextGrid(text, options.sep, options.skip or 0, options.footer)


def _read_frame(frame: Any, options: Options, categories: bool) -> Table:
    """A DataFrame's index labels its rows, unless it only numbers them or the table is long."""
    if frame.index.nlevels == 2 and frame.shape[1] == 1 and options.layout != "wide":
        frame, options.layout = frame.reset_index(), "long"
    grid, header = Grid(frame, "DataFrame", options.footer), [*map(as_text, frame.columns)]
    if not grid.head:
        raise ValueError("the DataFrame holds no data")
    labelled = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if labelled and not {0, 1, 2} <= set(map(role, header)):
        options.layout = options.layout or "wide"
    table = Outline(grid, options, Notation(options), header, 1, [line.cells for line in grid.head])
    index = list(frame.index[: len(frame) - (options.footer or 0)]) if labelled else None
    return _interpret(table, (index, list(frame.columns)), categories)


def _answers(grid: Grid) -> dict[str, float]:
    """In a table of yes and no, and hardly any numbers, yes is +1 and no is −1."""
    cells = [cell for line in grid.head[:100] for cell in line.cells[1:]]
    spelling = {cell.casefold(): cell for cell in reversed(cells)}
    for yes, no in _ANSWERS:
        if yes in spelling and no in spelling and not any(map(numbers, cells[len(cells) // 2 :])):
            return {spelling[yes]: 1.0, spelling[no]: -1.0}
    return {}


def _interpret(found: Outline, axes: Any, categories: bool) -> Table:
    columns, options, grid = long_columns(found), found.options, found.grid
    table = read_long(found, columns) if columns else read_wide(found, axes, categories)
    marks, decimal = found.notation.missing, found.notation.decimal
    notes = [
        f"{table.layout}, {grid.kind}, {'with a' if found.header else 'no'} header",
        f"lines skipped above it: {found.titles}" if found.titles else "",
        f"lines skipped under it: {options.footer}" if options.footer else "",
        table.description,
        "decimal comma" if decimal == "," else "",
        ", ".join(f"{word} is {number:g}" for word, number in options.codes.items()),
        f"missing: {', '.join(marks)}" if marks else "",
    ]
    style = replace(options, sep=grid.sep, decimal=decimal or ".")
    return replace(table, description="; ".join(filter(None, notes)), options=style)
