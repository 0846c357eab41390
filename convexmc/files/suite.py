"""Problems as plain files for solvers in any language: JSON, beside the data in Matrix Market."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from convexmc.files.atomic import FilePath, atomic_write
from convexmc.files.fields import describe, problem_arrays, rebuild
from convexmc.files.reader import read
from convexmc.files.storage import decoded
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.testing.conformance import Case

FORMAT, VERSION = "convexmc problem", 2


def export_suite(cases: Iterable[Case], folder: FilePath) -> None:
    """Write each case into `folder`, which is made if need be, as NAME.json and NAME.data.mtx."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for case in cases:
        write_problem(case.problem, Path(folder, f"{case.name}.json"), case.about)


def write_problem(problem: Problem, path: FilePath, about: str = "") -> None:
    """Write NAME.json, and beside it the observations in order as NAME.data.mtx, losing no bit."""
    data, entries = problem.data, Path(path).with_suffix(".data.mtx")
    header = {
        "format": FORMAT,
        "version": 1 if problem.plain else VERSION,  # which a reader of version 1 would misread
        "about": about,
        "data": entries.name,
        **describe(problem),
        **dict([problem.parameter]),
        "weights": data.weights.tolist(),
        **{name: _listed(array) for name, array in problem_arrays(problem).items()},
    }
    # Written here because SciPy's writer may sum repeats, drop zeros or store half of a symmetry.
    with atomic_write(entries) as file:
        file.write(b"%%MatrixMarket matrix coordinate real general\n")
        file.write(b"%d %d %d\n" % (*data.shape, len(data)))
        lines = zip(data.rows + 1, data.cols + 1, data.values.tolist(), strict=True)
        file.writelines(b"%d %d %r\n" % line for line in lines)
    with atomic_write(path) as file:
        file.write(json.dumps(header, indent=1).encode() + b"\n")


def read_problem(path: FilePath) -> Problem:
    """The problem that `write_problem` or `export_suite` wrote to NAME.json."""
    with decoded(path, Path(path).read_bytes(), FORMAT, VERSION) as header:
        cells = read(Path(path).parent / header["data"], missing="none")
        stored = cells.rows, cells.cols, cells.values, cells.shape, header["weights"]
        return rebuild(Observations(*stored), header)


def _listed(array: Any) -> Any:
    """An array as JSON can hold it, with null for an infinite bound."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()
