"""The way back from a point of the semidefinite program to candidates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Problem, Term
from convexmc.problem.sdp import Formulation
from convexmc.proof.certificate import Candidate
from convexmc.solvers.estimate import aimed_terms

_DOMINANCE = 1e-3  # an eigenvalue counts unless it is this far below its multiplier's, relatively
_LEAST_SHIFT = 1e-12  # of the mean weight, so that none is 0


class Program:
    """`cvxpy` is the `Formulation` of a problem, in these units, and with any other `terms`."""

    def __init__(
        self,
        problem: Problem,
        unit: float = 1.0,
        objective_unit: float = 1.0,
        terms: Sequence[Term] = (),
    ) -> None:
        self._problem, self._objective_unit = problem, objective_unit
        loss_term, norm_term = terms or (problem.loss_term, problem.norm_term)
        self._sdp = sdp = Formulation(problem, loss_term, norm_term, unit, objective_unit)
        self.cvxpy, self._roots, self._psd = sdp.cvxpy, sdp.roots, sdp.psd

    def candidates(self, any_rank: bool = False) -> Iterator[Candidate]:
        """The last point at its apparent rank. With `any_rank`, then whole and corrected.

        The correction adds the least semidefinite block that gives X the solver's own entries x.
        That costs norm and saves loss, which pays where lam or the budget is small.
        """
        problem, slack, n = self._problem, self._psd.dual_value, self._problem.shape[0]
        dual, w = self._dual(), _factor(self._sdp.block.value)
        # At an optimum the block and its multiplier have orthogonal ranges, which tells a small
        # eigenvalue of the block from a zero that has not quite converged.
        values = np.square(w).sum(axis=0)
        opposed = np.einsum("ik,ik->k", w, slack @ w) / values / max(np.trace(slack), 1e-300)
        yield self._candidate(w[:, values > opposed * values.max(initial=0) * _DOMINANCE], *dual)
        if any_rank and not problem.plain:
            yield self._candidate(w, *dual)
        elif any_rank:
            x, cell = self._sdp.entries.value, problem.data.cells.groups.cell
            if problem.fit.exact or problem.loss_term.high == np.inf:
                x = problem.fit.repaired(x, problem.loss_term.limit)
            factors = np.split(w / self._roots[:, None], [n])
            error = (x - problem.operator.apply(*factors)) / np.bincount(cell)[cell]
            correction = _factor(2 * self._embedded(error) * np.outer(self._roots, self._roots))
            yield self._candidate(np.hstack([w, correction]), *dual)

    def lam(self) -> float:
        """λ, the norm's multiplier. For a ball it is read from the last point, or is 1 if none."""
        (_, low, high), slack = self._problem.norm_term, self._psd.dual_value
        if low == high or slack is None:
            return low or 1.0
        total = sum(side.total for side in self._problem.weight_set)
        return float(2 * self._objective_unit * slack.diagonal() @ self._roots**2 / total)

    def terms(self, tol: float) -> Sequence[Term]:
        """The terms for the next program: inside their limits, by what the last point suggests."""
        problem, (objective, multiplier) = self._problem, self._last()
        if not problem.bounded or not 0 < objective / multiplier < np.inf:
            return ()
        if problem.bounded == "norm":
            return aimed_terms(problem, multiplier, objective, 0.0, tol)
        return aimed_terms(problem, 1 / multiplier, 0.0, objective, tol)

    def _last(self) -> tuple[float, float]:
        """The objective at the last point, and the multiplier of the radius or the budget."""
        if self._psd.dual_value is None:
            return 0.0, 1.0
        size = self._sdp.loss_unit if self._problem.bounded == "loss" else 1.0
        multiplier = max(np.sum(self.cvxpy.constraints[-1].dual_value), 1e-300) / size
        return self.cvxpy.objective.value * self._objective_unit, multiplier * self._objective_unit

    def _dual(self) -> tuple[Vector, Vector]:
        """z, and the weights [p; q], from the block's multiplier [[diag p, Z], [Zᵀ, diag q]]/2."""
        z, diagonal = -np.atleast_1d(self._sdp.observed.dual_value), self._psd.dual_value.diagonal()
        # The weights prove most once they are shifted until that matrix is semidefinite.
        multiplier = np.diag(diagonal) + self._embedded(z / 2) / np.outer(self._roots, self._roots)
        shift = max(-2 * np.linalg.eigvalsh(multiplier)[0], 0) + _LEAST_SHIFT * diagonal.mean()
        unit = self._objective_unit
        if self._problem.loss_term.high == np.inf:  # z is the slope times the budget's multiplier
            unit /= self._last()[1]
        return z * unit, (diagonal + shift) * self._roots**2

    def _candidate(self, w: Matrix, z: Vector, weights: Vector) -> Candidate:
        (n, m), roots = self._problem.shape, self._roots[:, None]
        if self._problem.norm.fixed and w.shape[1] > min(n, m):  # X's own SVD is then better
            u, s, vt = np.linalg.svd(w[:n] @ w[n:].T, full_matrices=False)
            w = np.vstack([u, vt.T]) * np.sqrt(s)
        theta = None if self._sdp.effects is None else self._sdp.effects.value
        return Candidate(w[:n] / roots[:n], w[n:] / roots[n:], z, (weights[:n], weights[n:]), theta)

    def _embedded(self, z: Vector) -> Matrix:
        """[[0, Z], [Zᵀ, 0]]."""
        n, m = self._problem.shape
        upper = np.pad(sp.coo_array(self._problem.operator.adjoint(z)).toarray(), [(0, m), (n, 0)])
        return upper + upper.T


def _factor(symmetric: Matrix) -> Matrix:
    """W, with WWᵀ the positive part of the matrix, and orthogonal columns, longest first."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = np.flatnonzero(values > 0)[::-1]
    return vectors[:, keep] * np.sqrt(values[keep])
