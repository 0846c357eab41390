"""Reading and writing xlsx workbooks. openpyxl is slow to import, so that waits until needed."""

import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np
import pandas as pd

from convexmc.files.grid import Grid
from convexmc.files.table import require_dense
from convexmc.interface.errors import OptionError

# A program that writes formulas but calculates none stores 0 for each, and sets this.
_TO_BE_CALCULATED = re.compile(rb"fullCalcOnLoad=.(1|true)").search


def read_sheet(path: Path, name: str | None, footer: int | None) -> Grid:
    """The named sheet, or else the only one with two or more rows and columns in use."""
    sheets, uncalculated = _sheets(path, results=False)
    shapes = {title: np.max([(0, 0), *cells], axis=0) for title, cells in sheets.items()}
    tables = [title for title, shape in shapes.items() if min(shape) > 1]
    name = tables[0] if name is None and len(tables) == 1 else name
    if name not in sheets:
        message = 'pass {sheet:"NAME"} to choose a sheet that holds a table, from {}'
        raise OptionError(message, ", ".join(map(repr, sheets)))
    require_dense(*shapes[name])
    formulas = [place for place, cell in sheets[name].items() if cell.data_type == "f"]
    cells = _sheets(path, results=True)[0][name] if formulas else sheets[name]
    for place in formulas:
        if place not in cells or (uncalculated and cells[place].value == 0):
            raise ValueError(
                f"line {place[0]} has a formula that was never calculated; open the workbook in a "
                "spreadsheet program, have it recalculate, and save it"
            )
    values = np.full(shapes[name], None)
    for (i, j), cell in cells.items():
        values[i - 1, j - 1] = cell.value
    return Grid(pd.DataFrame(values, dtype=object), f"sheet {name!r}", footer)


def write_sheet(file: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write one sheet, in which text stays text even if it starts with =, and numbers are exact."""
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.active
    for i, row in enumerate(rows, 1):
        for j, value in enumerate(row, 1):
            try:
                cell = sheet.cell(i, j, None if value == "" or pd.isna(value) else value)
            except openpyxl.utils.exceptions.IllegalCharacterError:
                raise ValueError(f"xlsx cannot hold the text {value!r}; write .csv") from None
            if isinstance(cell.value, str):
                cell.data_type = "s"
            elif cell.data_type == "n" and cell.value is not None:
                cell.value, cell.data_type = str(value), "n"  # openpyxl would keep 16 digits
    book.save(file)


def _sheets(path: Path, results: bool) -> tuple[dict[str, dict[tuple[int, int], Any]], bool]:
    """Each sheet's cells in use, with formulas or their results, and if those may be stand-ins."""
    import openpyxl

    sheets = {}
    with path.open("rb") as file:
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=results)) as book:
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some programs write them wrongly
                    cells = (cell for row in sheet.rows for cell in row)
                    # A formula whose result is empty text has no value, but has this type.
                    used = (c for c in cells if c.value is not None or c.data_type == "str")
                    sheets[sheet.title] = {(cell.row, cell.column): cell for cell in used}
            archive = ZipFile(file)
            books = (archive.read(name) for name in archive.namelist() if "workbook" in name)
            return sheets, any(map(_TO_BE_CALCULATED, books))
        except Exception as error:  # a damaged workbook fails in the zip, XML or cell layer
            raise ValueError(f"this is not a readable xlsx workbook ({error})") from None
