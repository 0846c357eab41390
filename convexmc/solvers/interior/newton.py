"""The Newton system of the interior-point method, factorised clique by clique.

The symbols are those of `dual`. The last two unknowns, of y and of every clique, are ν and λ.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dsyrk

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.blas import all_blas_threads
from convexmc.solvers.interior.dual import Dual
from convexmc.solvers.tuning import NEWTON_REGULARISATION


class NewtonSystem:
    """The equations M·dy + Eᵀη = b and E·dy = (r, 0), for the step dy and the multipliers η.

    E stacks the dual's `design_constraint` on its `equalities`. M is the sum of each clique's
    Newton matrix for its scaling, and of `hessian`, which couples unknowns only to ν and λ.

    M gets a frontal Cholesky factorisation: each clique in turn eliminates the unknowns that no
    later clique has, and passes the Schur complement on the rest to the next. A clique's *front* is
    the dense matrix on its unknowns, of which only the lower triangle is used. The constraints E
    are then met through the small matrix E·M⁻¹·Eᵀ.
    """

    def __init__(self, dual: Dual, scalings: list[Matrix], hessian: sp.csr_array) -> None:
        equalities, diagonal = dual.equalities, hessian.diagonal()
        nu_and_lam_rows = hessian[[-2, -1]].toarray()
        nu_and_lam_rows[:, -2:] = 0.0  # that corner is diagonal, and so is counted already

        self._fronts = []
        shared = np.zeros(0, int)
        complement: Matrix = np.zeros((0, 0))  # the Schur complement on the `shared` unknowns
        for clique, scaling in zip(dual.cliques, scalings, strict=True):
            # Assemble the front. Its first k unknowns are the private ones, which it eliminates.
            front, k = clique.newton_matrix(scaling), clique.private_count
            private, pivots = clique.unknowns[:k], np.arange(k)
            inherited = np.flatnonzero(np.isin(clique.unknowns, shared))
            front[np.ix_(inherited, inherited)] += complement
            front[-2:, :k] += nu_and_lam_rows[:, private]
            front[pivots, pivots] += diagonal[private]
            front[pivots, pivots] *= 1 + NEWTON_REGULARISATION
            if k == len(front):  # this is the last clique
                _add_equalities(front, equalities)

            # With the front as [[P, Qᵀ], [Q, T]], `factor` is the upper triangle R with RᵀR = P,
            # `coupling` is R⁻ᵀQᵀ, and the complement is T − Q·P⁻¹·Qᵀ.
            shared, complement = clique.unknowns[k:], front[k:, k:]
            with all_blas_threads(k):
                factor = cholesky(front[:k, :k].T, overwrite_a=True, check_finite=False)
                coupling = solve_triangular(factor, front[k:, :k].T, "T", check_finite=False)
                if len(shared):
                    complement = complement - dsyrk(1.0, coupling, trans=1, lower=1)
            self._fronts.append((private, shared, factor, coupling))

        equalities_in_y = np.pad(equalities, ((0, 0), (dual.multipliers.start, 0)))
        self._constraints = np.vstack([dual.design_constraint.toarray(), equalities_in_y])  # E
        self._responses = self._solve_unconstrained(self._constraints.T.copy())  # M⁻¹Eᵀ
        self._schur = self._constraints @ self._responses

    def solve(self, b: Vector, r: Vector) -> tuple[Vector, Vector, Vector]:
        """The step dy, the vector Eᵀη, and the part of η that belongs to the design constraint.

        b and r are the right sides of the class's equations.
        """
        dy = self._solve_unconstrained(b.copy())
        wanted = np.pad(r, (0, len(self._constraints) - len(r)))
        eta = np.linalg.solve(self._schur, self._constraints @ dy - wanted)
        return dy - self._responses @ eta, eta @ self._constraints, eta[: len(r)]

    def _solve_unconstrained(self, b: Matrix) -> Matrix:
        """M⁻¹b, in place, by forward and then back substitution."""
        for private, shared, factor, coupling in self._fronts:
            b[private] = solve_triangular(factor, b[private], "T", check_finite=False)
            b[shared] -= coupling.T @ b[private]
        for private, shared, factor, coupling in reversed(self._fronts):
            b[private] -= coupling @ b[shared]
            b[private] = solve_triangular(factor, b[private], check_finite=False)
        return b


def _add_equalities(front: Matrix, equalities: Matrix) -> None:
    """Add e·eᵀ to the last front for each row e of the equalities, scaled to suit its diagonal.

    Near the optimum M is singular along y itself, a direction that only the equalities rule out.
    This mends that, and leaves the solution as it is, since e·dy = 0.
    """
    count = equalities.shape[1]
    corner = front[-count:, -count:]
    # Each row is divided by eᵀ·D⁻¹·e, for the diagonal D, so that it adds about as much as D has.
    scales = np.square(equalities) @ (1 / corner.diagonal())
    corner += equalities.T @ (equalities / scales[:, None])
