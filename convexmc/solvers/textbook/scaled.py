"""What the methods that take an SVD at every step have in common."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.partial_svd import Svd
from convexmc.program.program import Candidate, Program

#: Steps between two proofs, each of which costs about as much as a step or two.
STEPS = 10


class Scaled:
    """The problem in the variable W = diag(p)^½ X diag(q)^½, whose plain trace norm is ‖X‖."""

    def __init__(self, program: Program) -> None:
        self._operator: Any = program.operator
        self._a, self._b = (np.sqrt(side.centre)[:, None] for side in program.norm.sides)
        self._scale = program.operator.apply(self._a, self._b)  # of each observed cell

    def factors(self, candidate: Candidate) -> tuple[Matrix, Matrix]:
        """The factors of W, from those of X."""
        return self._a * candidate.left, self._b * candidate.right

    def entries(self, left: Matrix, right: Matrix) -> Vector:
        """The observed entries X[i_t, j_t], for W = left @ right.T."""
        return self._operator.apply(left, right) / self._scale

    def gradient(self, z: Vector) -> sp.csr_array:
        """The gradient in W of Σ_t z_t·X[i_t, j_t]."""
        return self._operator.adjoint(z / self._scale).tocsr()

    def lipschitz(self, curvatures: Vector) -> float:
        """The Lipschitz constant of the gradient, if the losses have these second derivatives."""
        return float(self._operator.totals(curvatures / self._scale**2).max())

    def candidate(self, w: Svd, z: Vector) -> Candidate:
        """W and the dual z, for the driver."""
        return Candidate(w.u * np.sqrt(w.s) / self._a, w.v * np.sqrt(w.s) / self._b, z)
