"""The trace norm and the weighted trace norm (Foygel, Salakhutdinov, Shamir and Srebro, 2011)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.interface.checks import index_vector, require_same_length, weight_array
from convexmc.interface.errors import unproven
from convexmc.interface.matrices import checked_matrix, dense_matrix
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.linalg.rounding import Interval, normalized
from convexmc.problem.norms.base import TOL, Norm, check_lengths, check_share, check_tol
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.weights import FixedWeights, Weights
from convexmc.proof.norms import spectral_norm, trace_norm_bounds


class SingularValueNorm(Norm):
    """The sum of the singular values of diag(p)^½ X diag(q)^½, with (p, q) = `weights`."""

    fixed = True

    def __call__(self, matrix: ArrayLike) -> float:
        x = dense_matrix(matrix)
        a, b = self._roots((x.shape[0], x.shape[1]))
        return float(np.linalg.svd(a * x * b.T, compute_uv=False).sum())

    def dual(self, matrix: ArrayLike, *, tol: float = TOL) -> float:
        """The spectral norm of diag(p)^−½ Z diag(q)^−½.

        It is infinite if Z has a nonzero entry in a row or column of weight 0.
        """
        check_tol(tol)
        z = checked_matrix(matrix)
        a, b = self._roots(z.shape)
        # `roots` holds √(p_i·q_j) for each entry of Z, or for each stored one if Z is sparse.
        if sparse := sp.issparse(z):
            stored_per_row = np.diff(z.indptr)
            entries, roots = z.data, a.repeat(stored_per_row) * b.take(z.indices)
        else:
            entries, roots = z, a * b.T
        if entries[roots == 0].any():
            return np.inf
        scaled = entries / np.where(roots > 0, roots, 1)
        if not sparse:
            return float(np.linalg.norm(scaled, 2))
        z.data, unit = normalized(scaled)  # z is a copy, so the caller's matrix is unchanged
        tall = z if z.shape[0] >= z.shape[1] else z.T
        no_guesses = np.zeros((min(z.shape), 0))
        lower, upper = spectral_norm(tall, no_guesses, tol)
        if upper - lower > tol * upper:
            raise unproven("the dual norm", unit * lower, unit * upper, tol)
        return unit * upper

    def enclose(self, left: Matrix, right: Matrix, tol: float, deadline: float) -> Interval:
        return trace_norm_bounds(*self.weights((len(left), len(right))), left, right)

    def balance(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Factors of left @ right.T that attain the norm, largest singular value first.

        Rows and columns of weight 0 come back as zeros.
        """
        return self.block_norm((len(left), len(right))).balanced(left, right)

    def _roots(self, shape: Shape) -> tuple[Matrix, Matrix]:
        """The square roots of the weights p and q, each as a column."""
        p, q = self.weights(shape)
        return np.sqrt(p)[:, None], np.sqrt(q)[:, None]


@dataclass(frozen=True)
class TraceNorm(SingularValueNorm):
    """‖X‖ = the sum of the singular values of X = min over X = UVᵀ of ‖U‖_F·‖V‖_F."""

    name = "trace"

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        return FixedWeights(np.ones(shape[0])), FixedWeights(np.ones(shape[1]))


class WeightedTraceNorm(SingularValueNorm):
    """‖X‖ = the trace norm of diag(p)^½ X diag(q)^½. The weights p and q are used as given."""

    name = "weighted"

    def __init__(self, p: ArrayLike, q: ArrayLike) -> None:
        self.p: Vector = weight_array("p", p)
        self.q: Vector = weight_array("q", q)

    @classmethod
    def smoothed(cls, p: ArrayLike, q: ArrayLike, alpha: float = 0.5) -> WeightedTraceNorm:
        """Given marginals, mixed with uniform ones: α·p_i/Σp + (1 − α)/n, and q likewise."""
        return cls(*(alpha * share + (1 - alpha) / len(share) for share in _shares(p, q, alpha)))

    @classmethod
    def empirical(cls, data: Observations, alpha: float = 0.5) -> WeightedTraceNorm:
        """p_i = α·(row i's share of the observations) + (1 − α)/n, and q likewise.

        An observation of weight w counts as w observations.
        """
        require_observations(data, allow_complex=True)
        return cls.smoothed(data.row_totals, data.col_totals, alpha)

    @classmethod
    def geometric(cls, data: Observations, alpha: float = 0.5) -> WeightedTraceNorm:
        """p_i = (row i's share of the observations)^α·(1/n)^(1 − α), and q likewise."""
        require_observations(data, allow_complex=True)
        shares = _shares(data.row_totals, data.col_totals, alpha)
        return cls(*(share**alpha * len(share) ** (alpha - 1.0) for share in shares))

    @classmethod
    def transductive(
        cls, data: Observations, test_rows: ArrayLike, test_cols: ArrayLike, alpha: float = 0.5
    ) -> WeightedTraceNorm:
        """As `empirical`, counted over the training and the test locations together."""
        require_observations(data, allow_complex=True)
        n, m = data.shape
        rows = index_vector("test_rows", test_rows, n)
        cols = index_vector("test_cols", test_cols, m)
        require_same_length(test_rows=rows, test_cols=cols)
        p = data.row_totals + np.bincount(rows, minlength=n)
        q = data.col_totals + np.bincount(cols, minlength=m)
        return cls.smoothed(p, q, alpha)

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        check_lengths("weights", self.p, self.q, shape)
        return FixedWeights(self.p), FixedWeights(self.q)

    def __repr__(self) -> str:
        return f"WeightedTraceNorm({len(self.p):,} x {len(self.q):,})"


def _shares(p: ArrayLike, q: ArrayLike, alpha: float) -> list[Vector]:
    """The marginals p and q, each scaled to sum to 1. `alpha` is only checked."""
    check_share("alpha", alpha)
    return [side / side.sum() for side in (weight_array("p", p), weight_array("q", q))]
