"""What the methods that take an SVD at every step have in common."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.partial_svd import Svd
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program

#: Steps between two proofs, each of which costs about as much as a step or two.
STEPS = 10


class Scaled:
    """A program in the variable W = diag(p)^½ X diag(q)^½, whose plain trace norm is ‖X‖.

    p and q are the norm's row and column weights. Observation t is of the cell (i_t, j_t).
    """

    def __init__(self, program: Program) -> None:
        self._operator: Any = program.operator
        self._root_p, self._root_q = (np.sqrt(side.centre)[:, None] for side in program.norm.sides)
        #: √(p_i·q_j), for each observed cell.
        self._scale = program.operator.apply(self._root_p, self._root_q)

    def factors(self, candidate: Candidate) -> tuple[Matrix, Matrix]:
        """The factors of W, from those of X."""
        return self._root_p * candidate.left, self._root_q * candidate.right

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
        """The candidate for the X that this W stands for, with the dual z."""
        roots = np.sqrt(w.s)
        return Candidate(w.u * roots / self._root_p, w.v * roots / self._root_q, z)
