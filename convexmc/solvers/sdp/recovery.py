"""The way back from a point of the semidefinite program to candidates."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.program import Candidate, Program
from convexmc.proof.answer import feasible_entries
from convexmc.solvers.aim import Aim, aim_inside
from convexmc.solvers.estimate import unrounded, unrounded_answer
from convexmc.solvers.sdp.formulation import Formulation

_DOMINANCE = 1e-3  # an eigenvalue counts unless it is this far below its multiplier's, relatively
_LEAST_SHIFT = 1e-12  # of the mean weight, so that none is 0


class Recovery:
    """`cvxpy` is the `Formulation` of a program. The methods read the last point left in it."""

    def __init__(
        self,
        program: Program,
        unit: float = 1.0,
        objective_unit: float = 1.0,
        aim: Aim | None = None,
    ) -> None:
        self._program, self._objective_unit = program, objective_unit
        self._sdp = sdp = Formulation(program, unit, objective_unit, aim)
        self.cvxpy, self._roots, self._psd = sdp.cvxpy, sdp.roots, sdp.psd

    def candidates(self, any_rank: bool = False) -> Iterator[Candidate]:
        """The last point at its apparent rank. With `any_rank`, then whole and corrected."""
        slack, dual, w = self._psd.dual_value, self._dual(), _factor(self._sdp.block.value)
        # At an optimum the block and its multiplier have orthogonal ranges, which tells a small
        # eigenvalue of the block from a zero that has not quite converged.
        values = np.square(w).sum(axis=0)
        opposed = np.einsum("ik,ik->k", w, slack @ w) / values / max(np.trace(slack), 1e-300)
        yield self._candidate(w[:, values > opposed * values.max(initial=0) * _DOMINANCE], *dual)
        if any_rank:
            yield self._candidate(self._corrected(w) if self._program.plain else w, *dual)

    def lam(self) -> float:
        """λ, the norm's multiplier. For a ball it is read from the last point, or is 1 if none."""
        (_, low, high), slack = self._program.form.norm_multiplier, self._psd.dual_value
        if low == high or slack is None:
            return low or 1.0
        total = sum(side.total for side in self._program.norm.sides)
        return float(2 * self._objective_unit * slack.diagonal() @ self._roots**2 / total)

    def aim(self, tol: float) -> Aim | None:
        """What the next program should aim at, by what the last point suggests."""
        if self._psd.dual_value is None or not 0 < (price := self.lam() / self._nu()) < math.inf:
            return None
        last = next(self.candidates())
        return aim_inside(
            self._program, unrounded_answer(self._program, last), last.dual, price, tol
        )

    def _nu(self) -> float:
        """ν, the multiplier of f."""
        if self._program.form.loss_multiplier.high < math.inf:
            return 1.0
        scaled = max(float(np.sum(self._sdp.limits[0].dual_value)), 1e-300)
        return scaled * self._objective_unit / self._sdp.loss_unit

    def _dual(self) -> tuple[Vector, Vector]:
        """z, and the weights, from the block's multiplier [[diag p, Z], [Zᵀ, diag q]]/2."""
        z = -np.atleast_1d(self._sdp.observed.dual_value)[: len(self._program.operator)]
        diagonal = self._psd.dual_value.diagonal()
        # The weights prove most once they are shifted until that matrix is semidefinite.
        off_diagonal = embedded(self._program, z / 2) / np.outer(self._roots, self._roots)
        least = np.linalg.eigvalsh(np.diag(diagonal) + off_diagonal)[0]
        if not self._program.norm.rectangular:  # Z then has a part in the diagonal too
            diagonal, least = diagonal - off_diagonal.diagonal(), 0.0
        shift = max(-2 * least, 0) + _LEAST_SHIFT * diagonal.mean()
        return z * (self._objective_unit / self._nu()), (diagonal + shift) * self._roots**2

    def _corrected(self, w: Matrix) -> Matrix:
        """W, with the least semidefinite block added that gives X the solver's own entries.

        That costs norm and saves loss, which pays where lam or the budget is small.
        """
        program, group = self._program, self._program.groups.number
        x = self._sdp.entries.value
        if program.form.budget < math.inf:
            x = feasible_entries(program, unrounded(x, 0.0))[0].x
        factors = program.norm.split(w / self._roots[:, None])
        error = (x - program.operator.apply(*factors)) / np.bincount(group)[group]
        correction = 2 * embedded(program, error) * np.outer(self._roots, self._roots)
        return np.hstack([w, _factor(correction)])

    def _candidate(self, w: Matrix, z: Vector, weights: Vector) -> Candidate:
        norm, theta = self._program.norm, self._sdp.theta
        left, right = norm.split(w / self._roots[:, None])
        if w.shape[1] > min(norm.shape):
            left, right = norm.attaining(left, right)
        return Candidate(
            left, right, z, norm.split(weights), None if theta is None else theta.value
        )


def embedded(program: Program, z: Vector) -> Matrix:
    """Z = A*(z) in the place of X in the block, plus the transpose of that: [[0, Z], [Zᵀ, 0]]."""
    norm = program.norm
    block = np.zeros((norm.size, norm.size))
    block[norm.slices[0], norm.slices[-1]] = sp.coo_array(program.operator.adjoint(z)).toarray()
    return block + block.T


def _factor(symmetric: Matrix) -> Matrix:
    """W, with WWᵀ the positive part of the matrix, and orthogonal columns, longest first."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = np.flatnonzero(values > 0)[::-1]
    return vectors[:, keep] * np.sqrt(values[keep])
