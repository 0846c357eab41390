"""Problems as plain files for solvers in any language: JSON, beside the data in Matrix Market."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from convexmc.files.arrays import write_matrix_market
from convexmc.files.atomic import FilePath, atomic_write, check_output
from convexmc.files.fields import (
    data_arrays,
    describe,
    needs_version_3,
    problem_arrays,
    rebuild,
    stored_data,
)
from convexmc.files.reader import read
from convexmc.files.storage import decoded
from convexmc.interface.errors import TooLargeError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.problem.solution import NotCertifiedError
from convexmc.problem.truth import GroundTruth, ground_truth
from convexmc.testing.conformance import Case

FORMAT, VERSION = "convexmc problem", 3
# What null stands for, in the arrays that may hold it.
_NO_LIMIT = dict.fromkeys(["lower_bounds", "constraint_low"], -np.inf)
_NO_LIMIT |= dict.fromkeys(["upper_bounds", "constraint_high"], np.inf)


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
    """Write NAME.json, and beside it any observations in order as NAME.data.mtx, losing no bit.

    If its `truth` proves that the optimum is unique, its X goes into NAME.optimum.mtx.
    """
    data, arrays = problem.data, problem_arrays(problem)
    # The lowest version that holds the problem, so that as many readers as possible take it.
    version = 3 if needs_version_3(problem) else 1 if problem.plain else 2
    header: dict[str, Any] = {"format": FORMAT, "version": version, "about": about}
    header |= describe(problem) | dict([problem.parameter])
    if isinstance(data, Observations):
        header["data"] = _write_beside(path, "data", data)
        arrays["weights"] = data.weights
    else:
        header["shape"] = data.shape
        arrays |= data_arrays(data)
    if truth is not None and truth.unique:
        matrix = truth.left @ truth.right.T
        header["optimum"] = {
            "matrix": _write_beside(path, "optimum", matrix),
            "distance": truth.distance_from(matrix, np.eye(matrix.shape[1])).upper,
            "rank": truth.optimal_rank,
            "objective": [truth.lower_bound, truth.objective],
        }
    header |= {name: _listed(array) for name, array in arrays.items()}
    with atomic_write(path) as file:
        file.write(json.dumps(header, indent=1).encode() + b"\n")


def read_problem(path: FilePath) -> Problem:
    """The problem that `write_problem` or `export_suite` wrote to NAME.json."""
    with decoded(path, Path(path).read_bytes(), FORMAT, VERSION) as header:
        stored = {name: _unlisted(name, field) for name, field in header.items()}
        if "shape" in stored:
            return rebuild(stored_data(stored), stored)
        cells = read(Path(path).parent / stored["data"], missing="none")
        data = Observations(cells.rows, cells.cols, cells.values, cells.shape, stored["weights"])
        return rebuild(data, stored)


def data_file(path: FilePath) -> Path:
    """The file with the values of a problem that `read_problem` takes: for measurements, itself."""
    return Path(path).parent / json.loads(Path(path).read_bytes()).get("data", Path(path).name)


def _write_beside(path: FilePath, part: str, matrix: Matrix | Observations) -> str:
    """Write NAME.PART.mtx, and return its name."""
    with atomic_write(beside := Path(path).with_suffix(f".{part}.mtx")) as file:
        write_matrix_market(file, matrix)
    return beside.name


def _listed(array: Any) -> Any:
    """An array as JSON can hold it: a complex one as its two parts, and null for no limit."""
    if np.iscomplexobj(array):
        return {"real": array.real.tolist(), "imag": array.imag.tolist()}
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def _unlisted(name: str, field: Any) -> Any:
    """A field of the header, with what `_listed` did undone."""
    try:
        if isinstance(field, dict) and field.keys() & {"real", "imag"}:
            parts = np.array([field["real"], field["imag"]], dtype=float)
            return np.stack(list(parts), axis=-1).view(complex)[..., 0]
        if name in _NO_LIMIT:
            ends = np.array(field, dtype=float)
            return np.where(np.isnan(ends), _NO_LIMIT[name], ends)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{name} is no array of real or complex numbers") from None
    return field
