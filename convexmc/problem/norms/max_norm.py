"""The max norm, also known as γ₂."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.typing import ArrayLike

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector
from convexmc.linalg.errors import TooLargeError
from convexmc.linalg.lowrank import row_lengths
from convexmc.linalg.operand import as_factors, checked_matrix, dense_matrix
from convexmc.problem.norms.base import TOL, Norm, check_tol, line_lengths, unproven
from convexmc.problem.norms.max_dual import dual_norm
from convexmc.problem.norms.max_proof import MaxNormProof, least_tol, prove
from convexmc.problem.norms.weights import Simplex, Weights
from convexmc.problem.rounding import Bounds

#: The most cells whose max norm is evaluated: it can take a dense SVD at each step.
MAX_CELLS = 50_000_000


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
        x = dense_matrix(matrix)
        n, m = x.shape
        if x.size > MAX_CELLS:
            raise TooLargeError(
                f"a {n:,} x {m:,} matrix is past the max norm's limit of {MAX_CELLS:,} cells; "
                "MaxNorm().of_factors(left, right) gives an upper bound at any size"
            )
        if x.any() and tol < (least := least_tol(n, m, min(n, m))):
            raise ValueError(
                f"tol={tol:g} is lost in rounding at this size; ask for over {least:.1e}"
            )
        proof = prove(*as_factors("matrix", x, (n, m)), tol)
        if not proof.gap <= tol:
            raise unproven("the max norm", proof.lower, proof.upper, tol)
        return proof

    def enclose(self, left: Matrix, right: Matrix, tol: float, deadline: float) -> Bounds:
        proof = prove(left, right, max(tol, least_tol(len(left), *right.shape)), deadline)
        return Bounds(proof.lower, proof.upper)

    def restricted(self, shape: Shape, rows: Indices, cols: Indices) -> Norm:
        return self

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
