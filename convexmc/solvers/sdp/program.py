"""The semidefinite program of Srebro's "A Tale of Two Norms" in cvxpy, and the way back from it.

    ‖X‖ = min (σ_P(diag A) + σ_Q(diag B))/2   with   ⎡A   X⎤
                                                     ⎣Xᵀ  B⎦ ⪰ 0

σ_P(a) is the largest ⟨p, a⟩ over the norm's row weights: Σa for the trace norm, and max a for the
max norm. σ_Q is the same for the columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import eq, ge, le

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import Problem
from convexmc.problem.validation import check_expression
from convexmc.proof.certificate import Candidate

_DOMINANCE = 1e-3  # an eigenvalue counts unless it is this far below its multiplier's, relatively
_LEAST_SHIFT = 1e-12  # of the mean weight, so that none is 0


class Program:
    """`cvxpy` is the SDP of a problem, and `matrix` is its expression for X.

    Scaling leaves the optimal X as it is. The block holds p^½ X q^½ for the norm's central weights,
    the loss sees residuals in multiples of `unit`, and the objective is over `objective_unit`.
    """

    def __init__(self, problem: Problem, unit: float = 1.0, objective_unit: float = 1.0) -> None:
        import cvxpy as cp  # takes a second, so only those who ask for the SDP pay for it

        data, cells, sets = problem.data, problem.operator, problem.weight_set
        self._problem, self._objective_unit, (n, m) = problem, objective_unit, data.shape
        weights = np.hstack([side.centre / side.centre.mean() for side in sets])
        self._roots = roots = np.sqrt(np.where(weights > 0, weights, 1))
        self._block = block = cp.Variable((n + m, n + m), symmetric=True)
        self.matrix = block[:n, n:] / np.outer(roots[:n], roots[n:])
        diagonal = cp.diag(block) / roots**2
        norm = sum(
            side.expression(cp, a) / 2
            for side, a in zip(sets, (diagonal[:n], diagonal[n:]), strict=True)
        )

        rescaled = (loss := problem.fit.loss).rescaled(unit)
        (loss, self._loss_unit), unit = rescaled or (loss, 1.0), unit if rescaled else 1.0
        residual, y = cp.Variable(len(data)), data.values / unit
        self._x, targets = problem.fit.targets + unit * residual, problem.fit.targets / unit
        self._psd, self._observed = block >> 0, self._x == self.matrix[cells.rows, cells.cols]
        constraints, terms = [self._psd, self._observed], [(norm, 1.0, problem.norm_term)]
        if problem.fit.exact:  # "loss ≤ 0" has no interior, so say what it means instead
            low, high = loss.zeros(y)
            for holds, end, t in (
                (eq, low, low == high),
                (ge, low, low < high),
                (le, high, low < high),
            ):
                if (t := t & np.isfinite(end)).any():
                    constraints.append(holds(residual[t], (end - targets)[t]))
        else:
            check_expression(cp, problem.fit)
            total = data.weights @ loss.expression(cp, targets + residual, y)
            terms.append((total, self._loss_unit, problem.loss_term))
        objective = sum(t.low * size * value for value, size, t in terms if t.high < np.inf)
        constraints += [value <= t.limit / size for value, size, t in terms if t.high == np.inf]
        self.cvxpy = cp.Problem(cp.Minimize(objective / objective_unit), constraints)

    def candidates(self, any_rank: bool = False) -> Iterator[Candidate]:
        """The last point at its apparent rank. With `any_rank`, then whole and corrected.

        The correction adds the least semidefinite block that gives X the solver's own entries x.
        That costs norm and saves loss, which pays where lam or the budget is small.
        """
        problem, slack, n = self._problem, self._psd.dual_value, self._problem.data.shape[0]
        dual, w = self._dual(), _factor(self._block.value)
        # At an optimum the block and its multiplier have orthogonal ranges, which tells a small
        # eigenvalue of the block from a zero that has not quite converged.
        values = np.square(w).sum(axis=0)
        opposed = np.einsum("ik,ik->k", w, slack @ w) / values / max(np.trace(slack), 1e-300)
        yield self._candidate(w[:, values > opposed * values.max(initial=0) * _DOMINANCE], *dual)
        if any_rank:
            x, cell, factors = self._x.value, problem.operator.groups.cell, w / self._roots[:, None]
            if problem.fit.exact or problem.loss_term.high == np.inf:
                x = problem.fit.repaired(x, problem.loss_term.limit)
            error = (x - problem.operator.apply(factors[:n], factors[n:])) / np.bincount(cell)[cell]
            correction = _factor(2 * self._embedded(error) * np.outer(self._roots, self._roots))
            yield self._candidate(np.hstack([w, correction]), *dual)

    def lam(self) -> float:
        """λ, the norm's multiplier. For a ball it is read from the last point, or is 1 if none."""
        (_, low, high), slack = self._problem.norm_term, self._psd.dual_value
        if low == high or slack is None:
            return low or 1.0
        total = sum(side.total for side in self._problem.weight_set)
        return float(2 * self._objective_unit * slack.diagonal() @ self._roots**2 / total)

    def _dual(self) -> tuple[Vector, Vector]:
        """z, and the weights [p; q], from the block's multiplier [[diag p, Z], [Zᵀ, diag q]]/2."""
        z, diagonal = -np.atleast_1d(self._observed.dual_value), self._psd.dual_value.diagonal()
        # The weights prove most once they are shifted until that matrix is semidefinite.
        multiplier = np.diag(diagonal) + self._embedded(z / 2) / np.outer(self._roots, self._roots)
        shift = max(-2 * np.linalg.eigvalsh(multiplier)[0], 0) + _LEAST_SHIFT * diagonal.mean()
        unit = self._objective_unit
        if self._problem.loss_term.high == np.inf:  # z is the slope times the budget's multiplier
            unit = self._loss_unit / max(np.sum(self.cvxpy.constraints[-1].dual_value), 1e-300)
        return z * unit, (diagonal + shift) * self._roots**2

    def _candidate(self, w: Matrix, z: Vector, weights: Vector) -> Candidate:
        (n, m), roots = self._problem.data.shape, self._roots[:, None]
        if self._problem.norm.fixed and w.shape[1] > min(n, m):  # X's own SVD is then better
            u, s, vt = np.linalg.svd(w[:n] @ w[n:].T, full_matrices=False)
            w = np.vstack([u, vt.T]) * np.sqrt(s)
        return Candidate(w[:n] / roots[:n], w[n:] / roots[n:], z, (weights[:n], weights[n:]))

    def _embedded(self, z: Vector) -> Matrix:
        """[[0, Z], [Zᵀ, 0]]."""
        n, m = self._problem.data.shape
        upper = np.pad(self._problem.operator.adjoint(z).toarray(), [(0, m), (n, 0)])
        return upper + upper.T


def _factor(symmetric: Matrix) -> Matrix:
    """W, with WWᵀ the positive part of the matrix, and orthogonal columns, longest first."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = np.flatnonzero(values > 0)[::-1]
    return vectors[:, keep] * np.sqrt(values[keep])
