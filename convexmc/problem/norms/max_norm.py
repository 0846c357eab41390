"""The max norm, also known as γ₂, and the local max norm (Foygel, Srebro, Salakhutdinov, 2012)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import require, weight_array
from convexmc.interface.errors import TooLargeError, unproven
from convexmc.interface.matrices import as_factors, checked_matrix, dense_matrix
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.linalg.rounding import SUM_ERROR, Interval
from convexmc.problem.norms.base import TOL, Norm, check_lengths, check_share, check_tol
from convexmc.problem.norms.trace_norm import WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.program.norm import BlockNorm
from convexmc.program.weights import Simplex, Weights, under_caps
from convexmc.proof.norms import least_tol
from convexmc.solvers.norms.max_dual import dual_norm
from convexmc.solvers.norms.max_norm import MaxNormProof, prove

#: The most cells whose max norm is evaluated: it can take a dense SVD at each step.
MAX_CELLS = 50_000_000

# The least positive cap. A product of two such numbers is still far from underflow.
_LEAST_CAP = 1e-120


class FactorNorm(Norm):
    """‖X‖ = min over X = UVᵀ of √(max Σ p_i·|U_i|²)·√(max Σ q_j·|V_j|²), for p and q under caps.

    U_i and V_j are the rows of the factors. The maxima are over the probability vectors p and q
    whose entries are at most given limits, the caps. There is no closed form, so the norm and its
    dual are found by iteration, between proven bounds.
    """

    def __call__(self, matrix: ArrayLike) -> float:
        """‖X‖ from above, to a relative error of 1e-8. `proof` takes another tolerance."""
        return self.proof(matrix).upper

    def proof(self, matrix: ArrayLike, tol: float = TOL) -> MaxNormProof:
        """Bounds on ‖X‖ within a relative `tol`, with the factors and weights behind them."""
        check_tol(tol)
        x = dense_matrix(matrix)
        n, m = x.shape
        sides = self.weight_set((n, m))
        if x.size > MAX_CELLS:
            raise TooLargeError(
                f"a {n:,} x {m:,} matrix is past the max norm's limit of {MAX_CELLS:,} cells; "
                "norm.of_factors(left, right) gives an upper bound at any size"
            )
        if x.any() and tol < (least := least_tol(n, m, min(n, m))):
            raise ValueError(
                f"tol={tol:g} is lost in rounding at this size; ask for over {least:.1e}"
            )
        proof = prove(*as_factors("matrix", x, (n, m)), sides, tol)
        if not proof.gap <= tol:
            raise unproven(f"the {self.name} norm", proof.lower, proof.upper, tol)
        return proof

    def enclose(self, left: Matrix, right: Matrix, tol: float, deadline: float) -> Interval:
        sides = self.weight_set((len(left), len(right)))
        least = least_tol(len(left), *right.shape)
        proof = prove(left, right, sides, max(tol, least), deadline)
        return Interval(proof.lower, proof.upper)

    def dual(self, matrix: ArrayLike, *, tol: float = TOL) -> float:
        """The dual norm from above, to a relative `tol`.

        It is infinite if Z has a nonzero entry in a row or column whose cap is 0.
        """
        check_tol(tol)
        z = checked_matrix(matrix)
        return dual_norm(z, self.weight_set(z.shape), tol)


@dataclass(frozen=True)
class MaxNorm(FactorNorm):
    """‖X‖ = min over X = UVᵀ of max_i |U_i|·max_j |V_j|.

    It is the largest weighted trace norm of X over all probability vectors p and q. Its dual is the
    largest Σ Z_ij·⟨u_i, v_j⟩ over unit vectors.
    """

    name, fixed = "max", False

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        return Simplex(shape[0]), Simplex(shape[1])


class LocalMaxNorm(FactorNorm):
    """‖X‖ = the largest weighted trace norm over probability vectors p ≤ row_caps, q ≤ col_caps.

    Caps of 1 give the max norm, and caps that sum to 1 give the trace norm with those weights.
    """

    name = "local"

    def __init__(self, row_caps: ArrayLike, col_caps: ArrayLike) -> None:
        self.row_caps = _checked_caps("row_caps", row_caps)
        self.col_caps = _checked_caps("col_caps", col_caps)
        self._sides = under_caps(self.row_caps), under_caps(self.col_caps)
        self.fixed = BlockNorm(*self._sides).fixed

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        check_lengths("caps", self.row_caps, self.col_caps, shape)
        return self._sides

    def __repr__(self) -> str:
        return f"LocalMaxNorm({len(self.row_caps):,} x {len(self.col_caps):,})"

    @classmethod
    def empirical(cls, data: Observations, alpha: float = 0.5, tau: float = 0.5) -> LocalMaxNorm:
        """Caps p^(1 − τ) and q^(1 − τ), for the weights of `WeightedTraceNorm.empirical`.

        τ = 0 is that weighted trace norm, and τ = 1 is the max norm.
        """
        check_share("tau", tau)
        weighted = WeightedTraceNorm.empirical(data, alpha)
        return cls(weighted.p ** (1.0 - tau), weighted.q ** (1.0 - tau))


def _checked_caps(name: str, given: ArrayLike) -> Vector:
    caps = weight_array(name, given)
    require(name, caps, (caps == 0) | (caps >= _LEAST_CAP), f"must be 0 or at least {_LEAST_CAP:g}")
    if (total := np.minimum(caps, 1).sum()) < 1 - SUM_ERROR:
        raise ValueError(
            f"{name} sum to {total:.15g}, so no weights under them sum to 1; raise the caps, or "
            "use WeightedTraceNorm for fixed weights of any sum"
        )
    return caps
