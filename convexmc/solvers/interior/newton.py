"""The Newton system, factorised clique by clique."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dsyrk

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.linalg.blas import all_blas_threads
from convexmc.solvers.interior.dual import Dual

_SHIFT = 16 * EPS  # added to the diagonal, relatively: a degenerate problem's matrix is singular


class NewtonSystem:
    """M·dy + Eᵀη = b and E·dy = (r, 0), with E the dual's balance and then its equalities.

    M is the sum of `hessian`, which couples each unknown only to ν or λ, and of each clique's
    Newton matrix for its scaling W. Each clique eliminates its private unknowns by Cholesky, and
    passes the Schur complement on to the next.
    """

    def __init__(self, dual: Dual, scalings: list[Matrix], hessian: sp.csr_array) -> None:
        self._dual, self._fronts, e = dual, [], dual.equalities
        diagonal, with_last = hessian.diagonal(), hessian[[-2, -1]].toarray()
        with_last[:, -2:], rest = 0.0, np.zeros(0, int)
        last: Matrix = np.zeros((0, 0))  # the Schur complement on the unknowns `rest`
        for clique, w in zip(dual.cliques, scalings, strict=True):
            matrix, k = clique.newton_matrix(w), clique.private
            own, index = clique.unknowns[:k], np.arange(k)
            passed = np.flatnonzero(np.isin(clique.unknowns, rest))
            matrix[np.ix_(passed, passed)] += last
            matrix[-2:, :k] += with_last[:, own]
            matrix[index, index] = (matrix[index, index] + diagonal[own]) * (1 + _SHIFT)
            if k == len(matrix):  # M is singular along y itself, which only E rules out
                theta = matrix[-e.shape[1] :, -e.shape[1] :]
                theta += e.T @ (e / (np.square(e) @ (1 / theta.diagonal()))[:, None])
            with all_blas_threads(k):
                root = cholesky(matrix[:k, :k].T, overwrite_a=True, check_finite=False)
                coupling = solve_triangular(root, matrix[k:, :k].T, "T", check_finite=False)
                rest, last = clique.unknowns[k:], matrix[k:, k:]
                if len(rest):
                    last = last - dsyrk(1.0, coupling, trans=1, lower=1)
            self._fronts.append((own, rest, root, coupling))
        self._e = np.vstack([dual.balance.toarray(), np.pad(e, ((0, 0), (dual.theta.start, 0)))])
        self._pulled = self._divide(self._e.T.copy())
        self._schur = self._e @ self._pulled

    def solve(self, b: Vector, r: Vector) -> tuple[Vector, Vector, Vector]:
        """dy, Eᵀη, and the part of η for the balance."""
        dy = self._divide(b.copy())
        eta = np.linalg.solve(self._schur, self._e @ dy - np.pad(r, (0, len(self._e) - len(r))))
        return dy - self._pulled @ eta, eta @ self._e, eta[: len(r)]

    def _divide(self, b: Matrix) -> Matrix:
        """M⁻¹b, in place."""
        for own, rest, root, coupling in self._fronts:
            b[own] = solve_triangular(root, b[own], "T", check_finite=False)
            b[rest] -= coupling.T @ b[own]
        for own, rest, root, coupling in reversed(self._fronts):
            b[own] = solve_triangular(root, b[own] - coupling @ b[rest], check_finite=False)
        return b
