"""Situations beyond the completion of a real matrix, each around a planted X.

The data have no noise, and are enough for X to be the exact fit of least trace norm. Cells that are
seen under a structure or constraints are too few for that without them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from convexmc.problem.constraints import Constraints
from convexmc.problem.features import Features
from convexmc.problem.measurements import Measurements
from convexmc.problem.observations import Observations
from convexmc.problem.statement import Data


@dataclass(frozen=True)
class Instance:
    """The planted `matrix`, its `data`, and the keywords of a problem."""

    matrix: Any
    data: Data
    options: dict[str, Any] = field(default_factory=dict)


class Planting(NamedTuple):
    """A situation of some `kind`, in which a plus sign joins the things that a solver must know."""

    kind: str
    about: str
    build: Callable[[Generator], Instance]
    loss: str = "squared"


def _seen(random: Generator, matrix: Any, chance: float, **options: Any) -> Instance:
    """The matrix, with each cell seen with the given chance."""
    table = np.where(random.random(matrix.shape) < chance, matrix, np.nan)
    return Instance(matrix, Observations.from_dense(table), options)


def _rank_one(random: Generator, n: int, m: int) -> Any:
    return np.outer(random.normal(size=n), random.normal(size=m))


def _complex(random: Generator, *shape: int) -> Any:
    return random.normal(size=(*shape, 2)) @ [1, 1j]


def _sensing(random: Generator) -> Instance:
    matrix, operator = _rank_one(random, 7, 5), random.normal(size=(28, 35))
    return Instance(matrix, Measurements(operator, operator @ matrix.ravel(), matrix.shape))


def _total(_: Generator) -> Instance:
    return Instance(np.ones((2, 3)), Measurements(sp.csr_array(np.ones((1, 6))), [6.0], (2, 3)))


def _measured(matrix: Any, a: Any, b: Any, **options: Any) -> Instance:
    """The matrix, seen through each a[t] @ matrix @ b[t]."""
    return Instance(matrix, Measurements.rank_one(a, b, np.sum(a @ matrix * b, axis=1)), options)


def _bilinear(random: Generator) -> Instance:
    return _measured(_rank_one(random, 7, 5), *(random.normal(size=(30, k)) for k in (7, 5)))


def _phase_lift(random: Generator) -> Instance:
    x, a = _complex(random, 5), _complex(random, 18, 5)
    return _measured(np.outer(x, x.conj()), a.conj(), a, structure="semidefinite")


def _triangle(random: Generator) -> Instance:
    root = random.normal(size=(8, 2))
    matrix = root * [1, -1] @ root.T
    data = Observations.from_dense(np.where(np.tri(8), matrix, np.nan))
    return Instance(matrix, data, {"structure": "symmetric"})


def _corner(_: Generator) -> Instance:
    data = Observations.from_dense(np.array([[1, 2], [2, np.nan]]))
    return Instance(np.array([[1.0, 2], [2, 4]]), data, {"structure": "semidefinite"})


def _series(terms: Any, structure: str) -> Instance:
    """An 8 x 8 matrix of 15 terms, each seen in one cell, but for terms 4, 5, 7 and 9."""
    place = np.add.outer(range(8), range(8))[:: 1 if structure == "hankel" else -1]
    known = np.delete(np.unique(place, return_index=True)[1], [4, 5, 7, 9])
    data = Observations(*np.divmod(known, 8), terms[place].flat[known], place.shape)
    return Instance(terms[place], data, {"structure": structure})


def _row_sums(random: Generator) -> Instance:
    matrix = _rank_one(random, 8, 6)
    matrix += 0.1 - matrix.mean(axis=1, keepdims=True)
    table = np.where(np.eye(8, 6) + np.eye(8, 6, -6), np.nan, matrix)  # a hole in each row
    # The planted sums are 0.6. The last constraint only limits their total.
    sums = np.vstack([np.kron(np.eye(8), np.ones(6)), np.ones(48)])
    constraints = Constraints(sums, [0.6] * 8 + [-np.inf], [0.6] * 8 + [5])
    return Instance(matrix, Observations.from_dense(table), {"constraints": constraints})


def _inductive(random: Generator) -> Instance:
    matrix, a, b = _rank_one(random, 4, 3), random.normal(size=(12, 4)), random.normal(size=(9, 3))
    return Instance(matrix, _seen(random, a @ matrix @ b.T, 0.3).data, {"features": Features(a, b)})


def _representation(random: Generator) -> Instance:
    basis = np.linalg.qr(random.normal(size=(7, 2)))[0]
    table = random.normal(size=(5, 2)) @ basis.T
    return Instance(basis @ basis.T, Observations.from_dense(table), {"features": Features(table)})


def _classes(random: Generator) -> Instance:
    matrix, examples = _rank_one(random, 4, 3), random.normal(size=(15, 4))
    matrix -= matrix.mean(axis=1, keepdims=True)  # the least of the matrices with the same chances
    odds = np.exp(examples @ matrix)
    data = Observations.from_dense(odds / odds.sum(axis=1, keepdims=True))
    return Instance(matrix, data, {"features": Features(examples)})


_PERIODIC = 2.0 ** (np.arange(15) % 3)

PLANTINGS = {
    "sensing": Planting("measurements", "28 Gaussian measurements of a 7 x 5 matrix", _sensing),
    "total": Planting("measurements", "one sparse measurement, the sum of all cells", _total),
    "bilinear": Planting("rank-one", "30 rank-one measurements of a 7 x 5 matrix", _bilinear),
    "triangle": Planting("symmetric", "the lower triangle of an indefinite matrix", _triangle),
    "corner": Planting("semidefinite", "[[1, 2], [2, ?]], where the cone moves the hole", _corner),
    "periodic": Planting(
        "hankel", "the series 1, 2, 4, 1, ... with holes", lambda _: _series(_PERIODIC, "hankel")
    ),
    "diagonals": Planting(
        "toeplitz",
        "diagonals of 1, 2, 4, 1, ... with holes",
        lambda _: _series(_PERIODIC, "toeplitz"),
    ),
    "row-sums": Planting("constraints", "rows of a given sum, and one inequality", _row_sums),
    "phases": Planting(
        "complex",
        "a complex matrix of rank 1, with 85% of the cells seen",
        lambda random: _seen(random, _complex(random, 8, 1) @ _complex(random, 1, 6), 0.85),
    ),
    "spectrum": Planting(
        "complex+hankel",
        "a complex exponential with holes",
        lambda _: _series(np.exp(0.7j * np.arange(15)), "hankel"),
    ),
    "phase-lift": Planting(
        "complex+rank-one+semidefinite", "18 intensities of a signal of length 5", _phase_lift
    ),
    "inductive": Planting(
        "slack+features", "more cells seen than X has, through features", _inductive
    ),
    "representation": Planting(
        "slack+features", "a table that is its own features", _representation
    ),
    "classes": Planting("softmax+features", "the chances of three classes", _classes, "softmax"),
}
