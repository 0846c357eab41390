"""Problems as plain files for solvers in any language: JSON, beside the data in Matrix Market."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from convexmc.files.atomic import FilePath, atomic_write, check_output
from convexmc.files.fields import describe, problem_arrays, rebuild
from convexmc.files.reader import read
from convexmc.files.storage import decoded
from convexmc.interface.errors import TooLargeError
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.problem.solution import NotCertifiedError
from convexmc.problem.truth import GroundTruth, ground_truth
from convexmc.testing.conformance import Case

FORMAT, VERSION = "convexmc problem", 2


def export_suite(cases: Iterable[Case], folder: FilePath) -> None:
    """Write each case into `folder`, which is made if need be, with any unique optimum.

    No file appears until all are written, since part of a suite would pass for the whole.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", folder) as staged:
        for case in cases:
            try:
                truth = ground_truth(case.problem)
            except (NotCertifiedError, TooLargeError):
                truth = None
            write_problem(case.problem, Path(staged, f"{case.name}.json"), case.about, truth)
        names = [path.name for path in Path(staged).iterdir()]
        for name in names:
            check_output(Path(folder, name))
        for name in names:
            Path(staged, name).replace(Path(folder, name))


def write_problem(
    problem: Problem, path: FilePath, about: str = "", truth: GroundTruth | None = None
) -> None:
    """Write NAME.json, and beside it the observations in order as NAME.data.mtx, losing no bit.

    If its `truth` proves that the optimum is unique, its X goes into NAME.optimum.mtx.
    """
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
    if truth is not None and truth.unique:
        header["optimum"] = _write_optimum(truth, Path(path).with_suffix(".optimum.mtx"))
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


def _write_optimum(truth: GroundTruth, path: Path) -> dict[str, Any]:
    """Write X whole, and return the header's field about it."""
    matrix = truth.left @ truth.right.T
    with atomic_write(path) as file:
        file.write(b"%%%%MatrixMarket matrix array real general\n%d %d\n" % matrix.shape)
        file.writelines(b"%r\n" % entry for entry in matrix.T.ravel().tolist())
    return {
        "matrix": path.name,
        "distance": truth.distance_from(matrix, np.eye(matrix.shape[1])).upper,
        "rank": truth.optimal_rank,
        "objective": [truth.lower_bound, truth.objective],
    }


def _listed(array: Any) -> Any:
    """An array as JSON can hold it, with null for an infinite bound."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()
