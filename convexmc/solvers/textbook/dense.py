"""What the methods that hold the whole matrix and take an SVD at every step have in common."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.forms import Problem
from convexmc.problem.norms import MaxNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate

#: The most cells in the observed rows and columns. Here one full SVD already takes seconds.
MAX_CELLS = 10_000_000
#: Steps between two proofs, each of which costs about as much as a step or two.
STEPS = 10


def require(problem: Problem) -> None:
    """Refuse the max norm, and a matrix too large for a dense SVD at every step."""
    if isinstance(problem.norm, MaxNorm):
        raise ValueError('the max norm is no function of singular values; use solver="factored"')
    n, m = np.count_nonzero(problem.data.row_totals), np.count_nonzero(problem.data.col_totals)
    if n * m > MAX_CELLS:
        raise TooLargeError(
            f"{n:,} x {m:,} is too large for a dense SVD at every step, whose limit is "
            f'{MAX_CELLS:,} cells; use solver="proximal", which never forms the matrix'
        )


class Dense:
    """The problem in the variable W = diag(p)^½ X diag(q)^½, whose plain trace norm is ‖X‖."""

    def __init__(self, problem: Problem) -> None:
        self._problem, data = problem, problem.data
        self._a, self._b = (np.sqrt(p)[:, None] for p in problem.norm.weights(data.shape))
        self._scale = self._a[data.rows, 0] * self._b[data.cols, 0]
        self._cells = data.rows * data.shape[1] + data.cols

    def matrix(self, candidate: Candidate) -> Matrix:
        """W, from the factors of X."""
        return (self._a * candidate.left) @ (self._b * candidate.right).T

    def entries(self, w: Matrix) -> Vector:
        """The observed entries X[i_t, j_t]."""
        return w.take(self._cells) / self._scale

    def slopes(self, w: Matrix) -> Vector:
        """The derivative z_t of each observation's weighted loss."""
        return self._problem.fit.gradient(self.entries(w))

    def gradient(self, z: Vector) -> Matrix:
        """The gradient in W of Σ_t z_t·X[i_t, j_t]."""
        n, m = self._problem.data.shape
        return np.bincount(self._cells, z / self._scale, n * m).reshape(n, m).astype(float)

    def lipschitz(self, curvatures: Vector) -> float:
        """The Lipschitz constant of the gradient, if the losses have these second derivatives."""
        return float(self.gradient(curvatures / self._scale).max())

    def as_iterate(self, u: Matrix, s: Vector, v: Matrix, z: Vector) -> Iterate:
        """W = U diag(s) Vᵀ and the dual z, for the driver."""
        return Iterate(Candidate(u * np.sqrt(s) / self._a, v * np.sqrt(s) / self._b, z))
