"""Another solver's answer, read from files and put in the order of the data's rows and columns."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from convexmc.files.atomic import FilePath
from convexmc.files.reader import errors_from, read_table
from convexmc.files.storage import load
from convexmc.linalg.arrays import Matrix
from convexmc.problem.labels import Labels, in_order
from convexmc.problem.observations import Observations

_SUFFIXES = (".mtx", ".csv", ".tsv", ".txt", ".npy", ".npz")
# The reader's messages offer its options, but on the command line those apply to the data alone.
_READING_ADVICE = re.compile(r" \(pass [^)]*\)|[;,]( or)? pass .*")


def read_candidate(
    data: Observations, path: FilePath, right: FilePath | None = None, **columns: Any
) -> Matrix | tuple[Matrix, Matrix]:
    """The whole matrix in `path`, or the factors in `path` and `right`, or both in one .npz.

    Where the file and the data both have labels, they are matched; otherwise position counts.
    `columns` are the data file's own `labels` and `ignore`, for a table that kept those columns.
    """
    if right is not None:
        return _read(path, data.row_labels, None), _read(right, data.col_labels, None)
    if Path(path).suffix.lower() != ".npz":
        return _read(path, data.row_labels, data.col_labels, **columns)
    with open(path, "rb") as file, errors_from(path):
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if "header" not in arrays:
                return arrays["left"], arrays["right"]
        except (zipfile.BadZipFile, KeyError):
            raise ValueError('this is no .npz archive of arrays "left" and "right"') from None
    saved = load(path)
    with errors_from(path):
        return (
            in_order(saved.left, saved.problem.data.row_labels, data.row_labels),
            in_order(saved.right, saved.problem.data.col_labels, data.col_labels),
        )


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


def _read(path: FilePath, row_labels: Labels, col_labels: Labels, **columns: Any) -> Matrix:
    with errors_from(path):  # neither holds an observation if the answer is zero
        if Path(path).suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
        if Path(path).suffix.lower() == ".mtx" and (info := scipy.io.mminfo(path))[2] == 0:
            return np.zeros(info[:2])
    options = {"layout": "wide", "missing": "none", "ignore": "none"}
    try:
        table = read_table(path, **options)
        if columns and col_labels and table.data.shape[1] > len(col_labels):
            table = read_table(path, **options | columns)
    except ValueError as error:
        raise ValueError(
            f"{_READING_ADVICE.sub('', str(error))}; a candidate is a table of finite numbers, "
            "with no header or with names that are not numbers"
        ) from None
    with errors_from(path):
        matrix = in_order(table.to_dense(), table.data.row_labels, row_labels)
        return in_order(matrix.T, table.data.col_labels, col_labels).T
