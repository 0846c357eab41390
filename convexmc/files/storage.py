"""A solution on disk: an .npz archive of plain arrays and one JSON header, with no pickle."""

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np

from convexmc import checker
from convexmc.completion.readout import Readout
from convexmc.files.atomic import FilePath, atomic_write
from convexmc.files.fields import (
    data_arrays,
    describe,
    matrix_arrays,
    needs_version_3,
    problem_arrays,
    rebuild,
    stored_data,
    stored_matrix,
)
from convexmc.files.readouts import is_beyond_version_2, readout_arrays, stored_readout
from convexmc.interface.checks import finite_array, nonnegative
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.problem.solving import certify
from convexmc.problem.truth import GroundTruth, proven
from convexmc.program.candidate import Candidate
from convexmc.proof.certificate import combine
from convexmc.solvers.protocol import Status

FORMAT, VERSION = "convexmc solution", 3


def save(solution: Solution, path: FilePath, readout: Readout | None = None) -> None:
    """Store `solution` with its problem and all that `load` needs to prove its bounds again.

    To keep a completion, pass its `solution` and its `readout`, which `load_readout` gives back.
    """
    if not isinstance(solution, Solution):
        raise ValueError(
            f"solution must be what solve returns, got {solution!r:.60}; for a completion, call "
            "save(completion.solution, path, completion.readout)"
        )
    arrays = archive_arrays(solution, readout)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def verify(solution: Solution | FilePath, tol: float | None = None) -> checker.Verification:
    """Prove a solution's bounds again in exact arithmetic, with no code that found or certified it.

    `solution` may be the path of a saved one. The result is `confirmed` if its gap is at most
    `tol`, which by default is the solution's own.
    """
    if isinstance(solution, Solution):
        return checker.verify(archive_arrays(solution), tol)
    if not isinstance(solution, str | PathLike):
        raise ValueError(f"solution must be what solve returns, or a path, got {solution!r:.60}")
    return checker.verify(solution, tol)


def archive_arrays(solution: Solution, readout: Readout | None = None) -> dict[str, Any]:
    """The members of a solution's archive."""
    problem, candidate = solution.problem, solution.certificate.candidate
    data = problem.data
    is_new = needs_version_3(problem) or (readout is not None and is_beyond_version_2(readout))
    header = {
        "format": FORMAT,
        "version": VERSION if is_new else 2,
        "form": dict([problem.parameter]),
        **describe(problem),
        "shape": data.shape,
        "row_labels": _plain(data.row_labels),
        "col_labels": _plain(data.col_labels),
        "solver": solution.solver,
        "tol": float(solution.tol),
        "status": solution.status,
        "breakdown": solution.breakdown,
        "seconds": solution.seconds,
        "ground_truth": isinstance(solution, GroundTruth),
    }
    arrays: dict[str, Any] = {"header": np.bytes_(json.dumps(header).encode())}
    arrays |= data_arrays(data)
    arrays |= {name: getattr(candidate, name) for name in ("left", "right", "dual")}
    arrays |= problem_arrays(problem) | matrix_arrays("binding", candidate.binding)
    if any(problem.effect_columns.blocks) and candidate.effects is not None:
        arrays["theta"] = candidate.effects
    if candidate.weights is not None:
        arrays["dual_p"], arrays["dual_q"] = candidate.weights
    return arrays | (readout_arrays(readout) if readout is not None else {})


def load(path: FilePath) -> Solution:
    """The solution that `save` stored. Its bounds are proven anew, by `certify` and no solver.

    The file holds no bound to be trusted, so `certified` is false if its arrays do not prove
    a gap of `tol`. `history` is empty. The findings of `ground_truth` are proven anew too.
    """
    with _opened(path) as (stored, data):
        problem = rebuild(data, stored)
        left, right = (finite_array(name, stored[name], 2) for name in ("left", "right"))
        weights = (stored["dual_p"], stored["dual_q"]) if "dual_p" in stored else None
        theta, binding = stored.get("theta"), stored_matrix("binding", stored)
        candidate = Candidate(left, right, stored["dual"], weights, theta, binding)
        tol, status = nonnegative("tol", stored["tol"]), Status(stored["status"])
        certificate = certify(problem, candidate)
        if certificate.probabilistic and certificate.gap > tol:  # with a target, it tries harder
            certificate = combine(certificate, certify(problem, candidate, tol))
        if certificate.gap <= tol:
            status = Status.CERTIFIED
        elif status == Status.CERTIFIED:
            status = Status.STALLED
        solver, seconds, cause = stored["solver"], stored["seconds"], stored.get("breakdown", "")
        found = Solution(problem, certificate, solver, tol, status, (), seconds, breakdown=cause)
        return proven(found) if stored.get("ground_truth") else found


def load_readout(path: FilePath) -> Readout:
    """The stored way back to the data's units: `load_readout(path).predict(load(path), i, j)`."""
    with _opened(path) as (stored, data):
        if isinstance(data, Observations) and not data.is_complex:
            return stored_readout(stored, data)
    raise ValueError(
        f"{path} has no readout, since its data are measurements or complex; use load(path).predict"
    )


def read_archive(path: FilePath) -> dict[str, Any]:
    """Every array of an .npz archive, once each of its bytes has been checked."""
    with open(path, "rb") as file:
        try:
            arrays: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            # NumPy may stop reading a member short of its checksum, and zipfile does not compare
            # the members that it found with their number, which stands near the archive's end.
            file.seek(-12, 2)
            if int.from_bytes(file.read(2), "little") != len(arrays) or arrays.zip.testzip():
                raise ValueError("a member is lost, or fails its checksum")
            return dict(arrays)
        except Exception as error:  # damage fails in the zip, compression or array layer
            raise ValueError(f"{path} is damaged, or is no .npz archive: {error}") from None


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple[dict[str, Any], Any]]:
    """An archive's fields and arrays by name, and its observations or measurements."""
    arrays = read_archive(path)
    with decoded(path, bytes(arrays.get("header", b"{}")), FORMAT, VERSION) as header:
        stored = header | header["form"] | arrays
        yield stored, stored_data(stored)


@contextmanager
def decoded(path: FilePath, text: bytes, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The JSON header of a file of this kind. What the block cannot use is the file's fault."""
    try:
        header = json.loads(text)
        if header["format"] != kind:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] <= newest:
            yield header
            return
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = f"missing or not understood: {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is no {kind}: {reason}") from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this release reads up to {newest}; "
        "upgrade convexmc"
    )


def _plain(labels: Sequence[Hashable] | None) -> list[str | int | float] | None:
    """Labels as JSON can hold them: numbers stay numbers, and anything else is text."""
    if labels is None:
        return None
    unboxed = (label.item() if isinstance(label, np.number) else label for label in labels)
    return [label if isinstance(label, int | float) else str(label) for label in unboxed]
