"""The formats that hold a bare matrix: Matrix Market, NumPy's .npy and MATLAB's .mat."""

import io
import re
from itertools import chain
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp

from convexmc.files.atomic import FilePath
from convexmc.files.matlab import matrix_names, usable_matrix, variables
from convexmc.files.table import Table, require_dense
from convexmc.files.values import Notation
from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.observations import MAX_SIDE, Observations

# Fortran writes an exponent with D. C writes a NaN with a sign, and on Windows as -nan(ind).
_REAL = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|(?i:nan)(?:\(\w*\))?)"
_WHOLE = r"[-+]?\d+"
_FIELDS = {"real": [_REAL], "double": [_REAL], "complex": [_REAL, _REAL], "pattern": []}
_FIELDS |= {"integer": [_WHOLE], "unsigned-integer": [_WHOLE]}
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_HEADER = re.compile(
    rf"%%MatrixMarket\s+matrix\s+(coordinate|array)\s+(\S+)\s+({'|'.join(_MIRRORS)})\s.*?"
    r"^[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*$",
    re.IGNORECASE | re.MULTILINE | re.DOTALL | re.ASCII,
).match
_NAMED = 20  # the variables that a message lists


def matrix_market(text: str, notation: Notation) -> tuple[Any, str]:
    """The entries that are stored or mirrored, as a COO array with its repeats, and the format.

    SciPy's reader is not used, since a faulty file can make it crash the process.
    """
    if not (header := _HEADER(text)) or (header[1].lower() == "array") != (header[6] is None):
        raise ValueError(
            "a Matrix Market file starts with a line like '%%MatrixMarket matrix coordinate real "
            "general', and gives its size after any comments"
        )
    layout, field, symmetry = map(str.lower, header.group(1, 2, 3))
    n, m, sparse, mirror = int(header[4]), int(header[5]), layout != "array", _MIRRORS[symmetry]
    if field not in _FIELDS or (field, layout) == ("pattern", "array"):
        raise ValueError(f"Matrix Market has no {field} {layout} format")
    if max(n, m) > MAX_SIDE:
        raise TooLargeError(
            f"a {n:,} x {m:,} matrix is past the limit of {MAX_SIDE:,} rows or columns; list the "
            "entries in a long CSV file, where only the ids in use count"
        )
    if mirror and n != m:
        raise ValueError(f"a {symmetry} matrix must be square, but this is {n:,} x {m:,}")
    parts, body = [r"\d+"] * 2 * sparse + _FIELDS[field], text[header.end() :]
    entry = r"[ \t]+".join(f"(?:{part})" for part in parts)
    if wrong := re.search(rf"\n(?![ \t]*(?:{entry})?[ \t]*$)(.*)", body, re.MULTILINE | re.ASCII):
        number = text.count("\n", 0, header.end() + wrong.end()) + 1
        raise ValueError(f"line {number}: {wrong[1][:60]!r} is not a {field} {layout} entry")
    lines = io.StringIO(re.sub(r"\(\w*\)", "", body).replace("D", "e").replace("d", "e"))
    stored = np.loadtxt(lines, ndmin=2) if body.strip() else np.empty((0, len(parts)))
    count = int(header[6]) if sparse else n * (n + mirror) // 2 if mirror else n * m
    if len(stored) != count:
        raise ValueError(f"its size calls for {count:,} entries, but it holds {len(stored):,}")
    if sparse:
        if (outside := np.flatnonzero((stored[:, :2] < 1) | (stored[:, :2] > (n, m)))).size:
            i, j = stored[outside[0] // 2, :2]
            raise ValueError(f"the entry ({i:.0f}, {j:.0f}) is outside its {n:,} x {m:,} matrix")
        rows, cols = stored[:, :2].astype(int).T - 1
    else:  # column by column, and of a mirrored matrix only the lower triangle
        cols, rows = np.triu_indices(n, int(mirror < 0)) if mirror else np.divmod(range(count), n)
    if field == "complex":
        stored = stored[:, -2:].copy().view(complex)
    values = notation.parse(stored[:, -1] if _FIELDS[field] else np.ones(count))
    if not sparse:  # which cannot leave a hole out
        notation.refuse_stand_ins(values[:, None], rows + 1, "row")
    if mirror:
        off = rows != cols
        zeros = np.arange(n if mirror < 0 and not sparse else 0)  # a skew array's diagonal
        rows, cols = np.r_[rows, cols[off], zeros], np.r_[cols, rows[off], zeros]
        mirrored = values[off].conj() if symmetry == "hermitian" else values[off]
        values = np.r_[values, -mirrored if mirror < 0 else mirrored, notation.parse(0 * zeros)]
    kind = f"Matrix Market {layout}, {field}, {symmetry}" + ", mirrored" * bool(mirror)
    return sp.coo_array((values, (rows, cols)), (n, m)), kind


def read_matrix_market(text: str, notation: Notation) -> Table:
    """The stored entries, zeros and duplicates too. A symmetric file gives both triangles."""
    matrix, kind = matrix_market(text, notation)
    if "array" in kind:
        return Table(Observations.from_dense(matrix.toarray()), "array", kind)
    return _sparse_table(matrix, matrix.data, kind)


def write_matrix_market(file: BinaryIO, matrix: Matrix | Observations) -> None:
    """Write a whole matrix as an array, or observations in order as coordinates, losing no bit.

    SciPy's writer is not used, since it may sum repeats, drop zeros or store half of a symmetry.
    """
    columns: list[Any]
    if isinstance(matrix, Observations):
        layout, size = "coordinate", (*matrix.shape, len(matrix))
        columns, values = [matrix.rows + 1, matrix.cols + 1], matrix.values
    else:
        layout, size, columns, values = "array", matrix.shape, [], matrix.T.ravel()
    field = "complex" if np.iscomplexobj(values) else "real"
    columns += [values.real, values.imag] if field == "complex" else [values]
    file.write(f"%%MatrixMarket matrix {layout} {field} general\n".encode())
    lines = chain([size], zip(*(column.tolist() for column in columns), strict=True))
    file.writelines(f"{' '.join(map(str, line))}\n".encode() for line in lines)


def npy(path: FilePath) -> Matrix:
    """The 2-dimensional array in an .npy file."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"this is not a whole .npy file of numbers ({error})") from None
    if array.ndim != 2 or array.dtype.kind not in "biufc":
        raise ValueError(
            f"a 2-dimensional array of numbers is needed, not {array.dtype} {array.shape}"
        )
    require_dense(*array.shape)
    return array


def read_npy(path: FilePath, notation: Notation) -> Table:
    """The cells of a 2-dimensional array that are not NaN."""
    return _dense_table(npy(path), notation, "NumPy array")


def read_matlab(path: FilePath, notation: Notation, name: str | None) -> Table:
    """The variable `name`, or the file's one matrix: its stored entries, or those not NaN."""
    found = variables(path)
    if not (names := matrix_names(found)):
        raise ValueError("it holds no array of numbers; save the matrix itself")
    if name is None and len(names) == 1:
        name = names[0]
    if name not in found:
        listed = ", ".join(names[:_NAMED]) + ", ..." * (len(names) > _NAMED)
        raise OptionError(
            'it holds the matrices {}; name one, as in {sheet:"{}"}', listed, names[0]
        )
    matrix, kind = usable_matrix(name, found[name]), f"MATLAB variable {name}"
    if sp.issparse(matrix):
        return _sparse_table(matrix, notation.parse(matrix.data), f"{kind}, sparse")
    return _dense_table(matrix, notation, kind)


def _dense_table(array: Matrix, notation: Notation, kind: str) -> Table:
    values = notation.parse(array)
    notation.refuse_stand_ins(values, np.arange(len(values)) + 1, "row")
    return Table(Observations.from_dense(values), "array", kind)


def _sparse_table(cells: Any, values: Matrix, kind: str) -> Table:
    known = ~np.isnan(values)
    data = Observations(cells.row[known], cells.col[known], values[known], cells.shape)
    return Table(data, "sparse", kind)
