"""The max norm, also known as γ₂."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.operand import checked_matrix
from convexmc.problem.norms.base import TOL, Norm, check_tol, dense_matrix, line_lengths
from convexmc.problem.norms.max_dual import dual_norm
from convexmc.problem.norms.max_proof import MaxNormProof, prove
from convexmc.problem.norms.weights import Simplex, Weights


@dataclass(frozen=True)
class MaxNorm(Norm):
    """‖X‖ = min over X = UVᵀ of max_i |U_i|·max_j |V_j|.

    It is the largest weighted trace norm of X over all probability vectors p and q.
    """

    name, fixed = "max", False

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        return Simplex(shape[0]), Simplex(shape[1])

    def __call__(self, matrix: ArrayLike) -> float:
        """‖X‖ from above, to a relative error of 1e-8. `proof` takes another tolerance."""
        return self.proof(matrix).upper

    def proof(self, matrix: ArrayLike, tol: float = TOL) -> MaxNormProof:
        """Bounds on ‖X‖ within a relative `tol`, with the factors and weights behind them."""
        check_tol(tol)
        return prove(dense_matrix(matrix), tol)

    def dual(self, matrix: ArrayLike, *, tol: float = TOL) -> float:
        """The largest Σ Z_ij·⟨u_i, v_j⟩ over unit vectors, from above, to a relative `tol`."""
        check_tol(tol)
        return dual_norm(checked_matrix(matrix), tol)

    def of_factors(self, left: Matrix, right: Matrix) -> float:
        """The longest row of `left` times the longest row of `right`."""
        return float(row_lengths(left).max() * row_lengths(right).max())

    def of_cells(self, rows: Indices, cols: Indices, entries: Vector, shape: Shape) -> float:
        """The longest row, from X = X·I, or the longest column if that is shorter."""
        return float(min(line_lengths(rows, entries).max(), line_lengths(cols, entries).max()))
