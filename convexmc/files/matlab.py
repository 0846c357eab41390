"""The arrays of numbers in a .mat file.

SciPy's reader can crash on a damaged file, so it runs in a child process, as this file's script.
Unlike multiprocessing, that does not import the user's own script again.
"""

import math
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

import scipy.sparse as sp
from scipy.io import matlab

_OCTAVE_MASK = "if it holds a sparse logical matrix from Octave, save that as full(mask)"


def variables(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Each array of numbers, dense or sparse, under its name in MATLAB: `Y`, `s.Y` or `c{2}`.

    A variable that cannot be read is there too, as the ValueError that says why.
    """
    command = [sys.executable, "-P", __file__]
    same_libraries = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with open(path, "rb") as file:
        child = subprocess.run(command, stdin=file, capture_output=True, env=same_libraries)
    if child.returncode:
        traceback = child.stderr.decode(errors="replace").splitlines()
        cause = traceback[-1] if traceback and child.returncode == 1 else "its reader crashed"
        raise ValueError(
            f"this is no .mat file that SciPy reads ({cause}); save it with the option -v7"
        )
    return pickle.loads(child.stdout)


def matrix_names(found: dict[str, Any]) -> list[str]:
    """The variables that could be the matrix that is meant, usable or not, the largest first.

    A single number is among them only if there is nothing else.
    """
    sizes = {
        name: 0 if isinstance(value, ValueError) else math.prod(value.shape)
        for name, value in found.items()
    }
    names = sorted(found, key=lambda name: -sizes[name])
    return [name for name in names if sizes[name] != 1] or names


def usable_matrix(name: str, matrix: Any) -> Any:
    """One of the `variables`, which is refused by name unless it is a matrix."""
    if isinstance(matrix, ValueError):
        raise matrix
    if matrix.ndim != 2:
        raise ValueError(f"{name} has {matrix.ndim} dimensions; reshape it to a matrix")
    return matrix


def _load(file: BinaryIO) -> Iterator[tuple[str, Any]]:
    """The items of `variables`. Each variable is loaded apart, so that none spoils the others."""
    is_version_5_to_7 = matlab.matfile_version(file)[0] == 1
    for name, part in matlab.varmats_from_mat(file) if is_version_5_to_7 else [("it", file)]:
        try:
            for key, value in matlab.loadmat(part, spmatrix=False).items():
                if not key.startswith("__"):
                    yield from _arrays_in(key, value)
        except ValueError as error:
            if not is_version_5_to_7:
                raise
            yield name, ValueError(f"SciPy cannot read {name} ({error}); {_OCTAVE_MASK}")


def _arrays_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays of numbers in a variable, through any depth of structs and cells."""
    if sp.issparse(value):
        if value.format == "csc":  # SciPy trusts the stored indices, and the parent must not crash
            value.check_format()
        yield name, value.tocoo()
    elif isinstance(value, matlab.MatlabOpaque):  # an object, of which SciPy reads only the class
        if "table" in str(value.item()[-2]):
            yield "a table", ValueError("a MATLAB table cannot be read; save table2array of it")
    elif value is None or isinstance(value, matlab.MatlabFunction):
        return
    elif value.dtype.names:
        for k, struct in enumerate(value.ravel("F"), 1):
            element = name if value.size == 1 else f"{name}({k})"
            for field in value.dtype.names:
                yield from _arrays_in(f"{element}.{field}", struct[field])
    elif value.dtype == object:
        for k, cell in enumerate(value.ravel("F"), 1):
            yield from _arrays_in(f"{name}{{{k}}}", cell)
    elif value.dtype.kind in "biufc" and value.size:
        yield name, value


if __name__ == "__main__":
    pickle.dump(dict(_load(sys.stdin.buffer)), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
