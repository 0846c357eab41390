"""Another solver's answer, read from files and put in the order of the data's rows and columns."""

import json
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from convexmc.files.arrays import matrix_market, npy
from convexmc.files.atomic import FilePath
from convexmc.files.matlab import matrix_names, usable_matrix, variables
from convexmc.files.options import Options
from convexmc.files.reader import errors_from, open_source, read_file
from convexmc.files.storage import load, read_archive
from convexmc.files.table import require_dense
from convexmc.files.values import Notation
from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Matrix
from convexmc.oracle.answers import line_labels
from convexmc.problem.effects import FittedEffects
from convexmc.problem.forms import Problem
from convexmc.problem.labels import Labels, in_order
from convexmc.problem.solution import Solution

_SUFFIXES = (".mtx", ".csv", ".tsv", ".txt", ".npy", ".npz", ".mat")


def read_candidate(
    problem: Problem,
    path: FilePath,
    right: FilePath | None = None,
    *,
    read: Options | None = None,
) -> tuple[Solution | Matrix | tuple[Matrix, Matrix], dict[str, Any]]:
    """The whole matrix in `path`, or the factors in `path` and `right`, or either in one archive;
    and the effects that such an archive holds.

    Where the file and the data both have labels, they are matched; otherwise position counts.
    `read` is how the data file was read, for a table that kept its columns beside the matrix.
    """
    rows, cols = line_labels(problem)
    if right is not None:
        return (_read(path, rows, None), _read(right, cols, None)), {}
    if Path(path).suffix.lower() not in (".npz", ".mat"):
        return _read(path, rows, cols, read), {}
    if Path(path).suffix.lower() == ".npz" and "header" in read_archive(path):
        return load(path), {}
    arrays = _archive(path)
    names = FittedEffects._fields if problem.effects else ()
    effects = {name: _take(path, arrays, name) for name in names if name in arrays}
    if {"left", "right"} <= arrays.keys():
        return (_take(path, arrays, "left"), _take(path, arrays, "right")), effects
    return _only(path, arrays), effects


def read_effects(path: FilePath) -> dict[str, Any]:
    """The effects in a JSON object, by name."""
    with errors_from(path):
        effects = json.loads(Path(path).read_bytes())
        if not isinstance(effects, dict):
            raise ValueError('it must be an object such as {"mean": 3.5, "rows": [0.1, -0.2]}')
        return effects


def find_answer(folder: FilePath, name: str) -> tuple[Path, ...]:
    """The file NAME.mtx, or the pair NAME.left.mtx and NAME.right.mtx, in any format we read."""
    answers = [
        files
        for suffix in _SUFFIXES
        for parts in ([""], [".left", ".right"])
        if all(map(Path.is_file, files := tuple(Path(folder, name + p + suffix) for p in parts)))
    ]
    if not answers:
        raise ValueError(
            f"{folder} has no answer to {name}: write {name}.mtx, or {name}.left.mtx and "
            f"{name}.right.mtx, or the same as {', '.join(_SUFFIXES[1:])}"
        )
    if len(answers) > 1:
        raise ValueError(f"{answers[0][0]} and {answers[1][0]} both answer {name}; keep one")
    return answers[0]


def _archive(path: FilePath) -> dict[str, Any]:
    """The arrays of an .npz or .mat file, by name."""
    if Path(path).suffix.lower() == ".npz":
        return read_archive(path)
    with errors_from(path):
        return variables(path)


def _take(path: FilePath, arrays: dict[str, Any], name: str) -> Matrix:
    """Remove an array from those of an archive, and return it."""
    if Path(path).suffix.lower() == ".npz":
        return arrays.pop(name)
    with errors_from(path):
        return _dense(usable_matrix(name, arrays.pop(name)))


def _only(path: FilePath, arrays: dict[str, Any]) -> Matrix:
    """An archive's array X, or its one matrix."""
    names = ["X"] if "X" in arrays else matrix_names(arrays)
    if len(names) != 1:
        raise ValueError(
            f'{path} must hold the matrix as "X", or its factors as "left" and "right", but has '
            f"{', '.join(names) or 'no matrix'}"
        )
    return _take(path, arrays, names[0])


def _dense(matrix: Any) -> Matrix:
    require_dense(*matrix.shape)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _read(path: FilePath, rows: Labels, cols: Labels, read: Options | None = None) -> Matrix:
    file, options = Path(path), Options(layout="wide", missing="none", ignore="none")
    if file.suffix.lower() == ".mat":
        return _only(path, _archive(path))
    with errors_from(path):
        # An answer of zero in these two formats may hold no entry, which observations must.
        if file.suffix.lower() == ".npy":
            return npy(file)
        if file.suffix.lower() == ".mtx":
            return _dense(matrix_market(str(open_source(file, options)), Notation(options))[0])
        try:
            table = read_file(file, options)
            if read and cols and table.data.shape[1] > len(cols):
                options.labels, options.ignore = read.labels, [*read.ignore, "none"]
                table = read_file(file, options)
        except TooLargeError:
            raise
        except OptionError as error:  # whose way out is an option, and those are the data file's
            raise ValueError(
                f"{error.cause}; a candidate is a table of finite numbers in UTF-8, with no header "
                "or with names that are not numbers"
            ) from None
        matrix = in_order(table.to_dense(), table.data.row_labels, rows)
        return in_order(matrix.T, table.data.col_labels, cols).T
