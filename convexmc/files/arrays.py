"""The formats that hold a bare matrix: Matrix Market and NumPy's .npy."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np
import scipy.io

from convexmc.files.cells import Notation
from convexmc.files.table import Table
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.norms.base import MAX_DENSE_CELLS
from convexmc.problem.observations import MAX_SIDE, Observations

_REAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan)"
_ENTRY = {"pattern": [], "integer": [r"[-+]?\d+"], "real": [_REAL], "double": [_REAL]}


def read_matrix_market(text: str, notation: Notation) -> Table:
    """The stored entries, zeros and duplicates too. A symmetric file gives both triangles."""
    content = text.encode()
    n, m, count, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if field not in _ENTRY:
        raise ValueError(f"its entries are {field}, and only real matrices can be completed")
    if max(n, m) > MAX_SIDE:
        raise TooLargeError(
            f"a {n:,} x {m:,} matrix is past the limit of {MAX_SIDE:,} rows or columns; list the "
            "entries in a long CSV file, where only the ids in use count"
        )
    sparse, mirrored = layout == "coordinate", symmetry != "general"
    if mirrored and n != m:
        raise ValueError(f"a {symmetry} matrix must be square, but this is {n:,} x {m:,}")
    if mirrored and not sparse:
        count = n * (n - 1 if symmetry == "skew-symmetric" else n + 1) // 2
    if count > len(content):
        raise ValueError(f"it promises {count:,} entries, but is too short to hold them")
    # SciPy reads 3,5 as 3 and passes over extra fields, so every line is checked first.
    entry = r"[ \t]+".join(f"(?:{part})" for part in [r"\d+"] * 2 * sparse + _ENTRY[field])
    size_line = re.search(r"^[ \t]*\d.*$", text, re.MULTILINE)
    wrong = re.compile(rf"\n(?![ \t]*(?:{entry})?[ \t]*$)(.*)", re.MULTILINE)
    if size_line and (found := wrong.search(text, size_line.end())):
        number = text.count("\n", 0, found.end()) + 1
        raise ValueError(f"line {number}: {found[1][:60]!r} is not a {field} {layout} entry")
    # It also fills up a triangle that ends early with zeros, and refuses a plus sign.
    if size_line and mirrored and not sparse and len(text[size_line.end() :].split()) < count:
        raise ValueError(f"it is truncated: a {symmetry} {n:,} x {n:,} array has {count:,} values")
    matrix = scipy.io.mmread(io.BytesIO(content.replace(b"+", b"")), spmatrix=False)
    kind = f"Matrix Market {layout}, {field}, {symmetry}"
    if not sparse:
        return _array_table(matrix, kind, notation)
    values = notation.parse(matrix.data, matrix.row)
    known = ~np.isnan(values)
    data = Observations(matrix.row[known], matrix.col[known], values[known], (n, m))
    return Table(data, "sparse", kind + ", mirrored" * mirrored)


def read_npy(path: Path, notation: Notation) -> Table:
    """A 2-dimensional array, with NaN for a missing cell."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"this is not a whole .npy file of numbers ({error})") from None
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"a 2-dimensional array of real numbers is needed, not {array.dtype} {array.shape}"
        )
    if array.size > MAX_DENSE_CELLS:
        raise TooLargeError(
            f"an array of shape {array.shape} is past the limit of {MAX_DENSE_CELLS:,} cells; "
            "list the observed cells in a long CSV or Matrix Market file"
        )
    return _array_table(np.asarray(array), "NumPy array", notation)


def _array_table(array: np.ndarray, kind: str, notation: Notation) -> Table:
    values = notation.parse(array, np.arange(len(array)))
    return Table(Observations.from_dense(values), "array", kind)
