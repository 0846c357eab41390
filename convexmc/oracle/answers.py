"""A solver's answer, from the shape that it came in to the one that is judged."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.operand import are_factors, as_factors
from convexmc.problem.forms import Problem
from convexmc.problem.labels import Labels, axis_labels, in_order, is_frame
from convexmc.problem.observations import Observations
from convexmc.proof.certificate import Candidate
from convexmc.solvers.solution import Solution

#: What a solver may hand in: X, a pair of factors with X = left @ right.T, or a solution.
Given: TypeAlias = Solution | ArrayLike | tuple[ArrayLike, ArrayLike]

_LARGEST = 1e135  # far above any problem's values, and sums of such squares do not yet overflow


class Answer(NamedTuple):
    """X = left @ right.T."""

    left: Matrix
    right: Matrix

    @classmethod
    def of(cls, candidate: Candidate) -> Answer:
        """The candidate without its dual."""
        return cls(candidate.left, candidate.right)

    def entries(self, problem: Problem) -> Vector:
        """The prediction for each observation."""
        return problem.operator.apply(self.left, self.right)

    def plus(self, left: Matrix, right: Matrix) -> Answer:
        """This answer with left @ right.T added to X."""
        wider = np.hstack([self.left, left]), np.hstack([self.right, right])
        return self._replace(left=wider[0], right=wider[1])

    def with_matrix(self, matrix: Matrix) -> Answer:
        """This answer with another X."""
        left, right = as_factors("matrix", matrix, (len(self.left), len(self.right)))
        return self._replace(left=left, right=right)


def read_answer(problem: Problem, candidate: Any) -> Answer:
    """The candidate in double precision and in the data's order, or ValueError if it is none."""
    data, candidate = problem.data, on_host(candidate)
    rows, cols = _labels(candidate, data)
    if isinstance(candidate, Solution):
        candidate = candidate.left, candidate.right
    left, right = as_factors("candidate", candidate, data.shape)
    left, right = in_order(left, rows, data.row_labels), in_order(right, cols, data.col_labels)
    if diverged((left, right)):
        raise ValueError(
            f"the candidate holds numbers above {_LARGEST:.0e}, too large for double precision to "
            "hold its objective; the solver has probably diverged"
        )
    return Answer(left, right)


def on_host(given: Any) -> Any:
    """`given` with each torch or JAX array in it as NumPy's, which waits until it is computed."""
    if isinstance(given, Mapping):
        return {name: on_host(part) for name, part in given.items()}
    if isinstance(given, tuple | list):
        return [on_host(part) for part in given]
    if hasattr(given, "detach"):  # torch converts nothing that has a gradient or is on a GPU
        given = given.detach().cpu()
        given = given.double() if given.is_floating_point() else given  # NumPy has no bfloat16
    foreign = hasattr(given, "__dlpack__") and not is_frame(given)
    return np.asanyarray(given) if foreign else given


def diverged(candidate: Any) -> bool:
    """Whether a matrix or its factors hold a NaN, or numbers too large to be judged."""
    if isinstance(candidate, Solution):
        return False
    parts = candidate if are_factors(candidate) else [candidate]
    sizes = [float(np.abs(np.asarray(part)).max(initial=0)) for part in parts]
    return not all(size <= _LARGEST for size in (*sizes, math.prod(sizes)))


def _labels(candidate: Any, data: Observations) -> tuple[Labels, Labels]:
    """The labels of the candidate's rows and of its columns."""
    if isinstance(candidate, Solution):
        return candidate.problem.data.row_labels, candidate.problem.data.col_labels
    rows, cols = data.row_labels, data.col_labels
    if are_factors(candidate):
        return axis_labels(candidate[0], 0, rows), axis_labels(candidate[-1], 0, cols)
    return axis_labels(candidate, 0, rows), axis_labels(candidate, 1, cols)
