"""The trace norm and the weighted trace norm (Foygel, Salakhutdinov, Shamir and Srebro, 2011)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from convexmc.linalg.arrays import (
    EPS,
    UNDERFLOW,
    Indices,
    Matrix,
    Shape,
    Vector,
    index_vector,
    require_same_length,
    weight_array,
)
from convexmc.linalg.lanczos import gram_enclosures
from convexmc.linalg.lowrank import svd
from convexmc.linalg.operand import checked_matrix, dense_matrix
from convexmc.problem.norms.base import (
    TOL,
    Norm,
    check_lengths,
    check_share,
    check_tol,
    line_lengths,
    unproven,
)
from convexmc.problem.norms.weights import Point, Weights
from convexmc.problem.observations import Observations, require_observations
from convexmc.problem.rounding import Bounds, normalized

_SMALL_SIDE = 64  # up to here, a dense Gram matrix is as quick as Lanczos, and needs no guide
_LAPACK_SIDE = 3200  # up to here, a dense Gram matrix settles a cluster too tight for Lanczos


class SingularValueNorm(Norm):
    """The sum of the singular values of diag(p)^½ X diag(q)^½, with (p, q) = `weights`."""

    fixed = True

    def __call__(self, matrix: ArrayLike) -> float:
        x = dense_matrix(matrix)
        a, b = self._roots((x.shape[0], x.shape[1]))
        return float(np.linalg.svd(a * x * b.T, compute_uv=False).sum())

    def dual(self, matrix: ArrayLike, *, tol: float = TOL) -> float:
        """The spectral norm of diag(p)^−½ Z diag(q)^−½: infinite if Z meets a zero weight."""
        check_tol(tol)
        z = checked_matrix(matrix)
        a, b = self._roots(z.shape)
        if sparse := sp.issparse(z):
            entries, roots = z.data, a.repeat(np.diff(z.indptr)) * b.take(z.indices)
        else:
            entries, roots = z, a * b.T
        if entries[roots == 0].any():
            return np.inf
        scaled = entries / np.where(roots > 0, roots, 1)
        if not sparse:
            return float(np.linalg.norm(scaled, 2))
        z.data, unit = normalized(scaled)
        tall = z if z.shape[0] >= z.shape[1] else z.T
        lower, upper = spectral_norm(tall, np.zeros((min(z.shape), 0)), tol)
        if upper - lower > tol * upper:
            raise unproven("the dual norm", unit * lower, unit * upper, tol)
        return unit * upper

    def of_factors(self, left: Matrix, right: Matrix) -> float:
        """Σ_k ‖u_k‖_p·‖v_k‖_q over the columns: the triangle inequality on rank-one terms."""
        p, q = self.weights((len(left), len(right)))
        return float(np.sqrt(p @ np.square(left)) @ np.sqrt(q @ np.square(right)))

    def of_cells(self, rows: Indices, cols: Indices, entries: Vector, shape: Shape) -> float:
        """The sum of the lengths of the weighted rows, or of the columns if that is less."""
        a, b = self._roots(shape)
        scaled = entries * a[rows, 0] * b[cols, 0]
        return float(min(line_lengths(rows, scaled).sum(), line_lengths(cols, scaled).sum()))

    def enclose(self, left: Matrix, right: Matrix, tol: float, deadline: float) -> Bounds:
        return trace_norm_bounds(*self.weights((len(left), len(right))), left, right)

    def restricted(self, shape: Shape, rows: Indices, cols: Indices) -> Norm:
        p, q = self.weights(shape)
        return WeightedTraceNorm(p[rows], q[cols])

    def transposed(self, shape: Shape) -> Norm:
        p, q = self.weights(shape)
        return WeightedTraceNorm(q, p)

    def balance(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Factors of left @ right.T that attain the norm, largest singular value first.

        Rows and columns of weight 0 come back as zeros.
        """
        a, b = self._roots((len(left), len(right)))
        u, s, v = svd(a * left, b * right)
        root = np.sqrt(s)
        return u * root / np.where(a > 0, a, np.inf), v * root / np.where(b > 0, b, np.inf)

    def _roots(self, shape: Shape) -> tuple[Matrix, Matrix]:
        p, q = self.weights(shape)
        return np.sqrt(p)[:, None], np.sqrt(q)[:, None]


@dataclass(frozen=True)
class TraceNorm(SingularValueNorm):
    """‖X‖ = the sum of the singular values of X = min over X = UVᵀ of ‖U‖_F·‖V‖_F."""

    name = "trace"

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        return Point(np.ones(shape[0])), Point(np.ones(shape[1]))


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
        require_observations(data)
        return cls.smoothed(data.row_totals, data.col_totals, alpha)

    @classmethod
    def geometric(cls, data: Observations, alpha: float = 0.5) -> WeightedTraceNorm:
        """p_i = (row i's share of the observations)^α·(1/n)^(1 − α), and q likewise."""
        require_observations(data)
        shares = _shares(data.row_totals, data.col_totals, alpha)
        return cls(*(share**alpha * len(share) ** (alpha - 1.0) for share in shares))

    @classmethod
    def transductive(
        cls, data: Observations, test_rows: ArrayLike, test_cols: ArrayLike, alpha: float = 0.5
    ) -> WeightedTraceNorm:
        """As `empirical`, counted over the training and the test locations together."""
        require_observations(data)
        n, m = data.shape
        rows = index_vector("test_rows", test_rows, n)
        cols = index_vector("test_cols", test_cols, m)
        require_same_length(test_rows=rows, test_cols=cols)
        p = data.row_totals + np.bincount(rows, minlength=n)
        q = data.col_totals + np.bincount(cols, minlength=m)
        return cls.smoothed(p, q, alpha)

    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        check_lengths("weights", self.p, self.q, shape)
        return Point(self.p), Point(self.q)

    def __repr__(self) -> str:
        return f"WeightedTraceNorm({len(self.p):,} x {len(self.q):,})"


def trace_norm_bounds(p: Vector, q: Vector, left: Matrix, right: Matrix) -> Bounds:
    """Bound the trace norm of ABᵀ, where A = diag(p)^½·left and B = diag(q)^½·right.

    With LAPACK's backward error γ, Householder QR is exact for columns that are each off by γ of
    their length, which moves the norm by 2γ·Σ|A_k|·|B_k|. The SVD is exact for a matrix that is off
    by γ of its Frobenius norm, and √k carries that over to the trace norm.
    """
    (left, left_unit), (right, right_unit) = normalized(left), normalized(right)
    a, b = (
        np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * factor, mode="r"))
        for weights, factor in ((p, left), (q, right))
    )
    values = np.linalg.svd(a @ b.T, compute_uv=False)
    gamma = 2 * (max(len(p), len(q)) + left.shape[1] + 8) * EPS
    terms = np.hypot.reduce(a, initial=0) @ np.hypot.reduce(b, initial=0)
    error = gamma * float(3 * terms + math.sqrt(len(values)) * math.hypot(*values)) + UNDERFLOW
    total, unit = float(values.sum()), left_unit * right_unit
    return Bounds(unit * max(total - error, 0.0), unit * (total + error))


def spectral_norm(tall: Any, guide: Matrix, tol: float) -> Bounds:
    """Bounds on the largest singular value of a sparse matrix with entries of at most about 1.

    The upper one is within `tol` of the best that the guide allows, if Lanczos or LAPACK can tell.
    """
    if (side := tall.shape[1]) > _SMALL_SIDE:
        for found in gram_enclosures(tall, guide):
            if settled := found.upper <= found.limit * (1 + tol):
                break
        if settled or side > _LAPACK_SIDE:
            return Bounds(math.sqrt(found.lower), math.sqrt(found.upper))
    top = math.sqrt(np.linalg.eigvalsh((tall.T @ tall).toarray())[-1])
    return Bounds(top, top).widened(sum(tall.shape) * EPS)


def _shares(p: ArrayLike, q: ArrayLike, alpha: float) -> list[Vector]:
    """Marginals that are to be smoothed by `alpha`, each scaled to sum to 1."""
    check_share("alpha", alpha)
    return [side / side.sum() for side in (weight_array("p", p), weight_array("q", q))]
