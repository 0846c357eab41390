"""The way back from a point of the semidefinite program to candidates.

The primal point holds the block G, whose eigenvectors give the factors W. The multiplier of
x = A(X) + Cθ gives z. That of G ⪰ 0 is the slack S = (λ·diag p + ν·(Z + Zᵀ))/2, where Z is A*(z) in
the place of X in the block. Its diagonal gives the weights p and the norm's multiplier λ.
Here ν is the multiplier of the loss f, which is 1 unless f has a budget.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import UNDERFLOW, Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.answer import feasible_entries
from convexmc.solvers.aim import Aim, aim_inside
from convexmc.solvers.estimate import unrounded, unrounded_answer
from convexmc.solvers.sdp.formulation import Formulation
from convexmc.solvers.tuning import LEAST_WEIGHT_SHARE, SDP_RANK_THRESHOLD


class Recovery(Formulation):
    """A `Formulation`, with methods that read the last point that a solver left in it."""

    def candidates(self, any_rank: bool = False) -> Iterator[Candidate]:
        """Yield the point at its apparent rank.

        With `any_rank`, then yield it at its full rank, and then with a correction.
        """
        factors, slack = _positive_factor(self.block.value), self.semidefinite.dual_value
        # At an optimum G·S = 0. So an eigenvalue of G is a zero that has not quite converged if it
        # is small beside the value of S along the same vector, each relative to its own matrix.
        eigenvalues = np.square(factors).sum(axis=0)
        slack_values = np.einsum("ik,ik->k", factors, slack @ factors) / eigenvalues
        slack_shares = slack_values / max(np.trace(slack), sys.float_info.min)
        kept = eigenvalues > slack_shares * eigenvalues.max(initial=0) * SDP_RANK_THRESHOLD
        z, weights = self._dual()
        yield self._candidate(factors[:, kept], z, weights)
        if any_rank:
            yield self._candidate(factors, z, weights)
            yield self._candidate(self._corrected(factors), z, weights)

    def lam(self) -> float:
        """λ, the norm's multiplier. A ball's is read from the point, or is 1 if there is none."""
        _, low, high = self.program.form.norm_multiplier
        if low == high or self.semidefinite.dual_value is None:
            return low or 1.0
        # The weights add λ·p/2 to the diagonal of S, and the sum of p is known.
        _, of_weights, _ = self._slack_parts()
        total_weight = sum(side.total for side in self.program.norm.sides)
        return float(2 * self.objective_unit * of_weights @ self.roots**2 / total_weight)

    def aim(self, tol: float) -> Aim | None:
        """The tighter constraints that this point suggests for the next SDP, if it suggests any."""
        if self.semidefinite.dual_value is None:
            return None
        if not 0 < (price := self.lam() / self._nu()) < math.inf:
            return None
        candidate = next(self.candidates())
        answer = unrounded_answer(self.program, candidate)
        return aim_inside(self.program, answer, candidate.dual, price, tol)

    def _nu(self) -> float:
        """ν, the multiplier of f."""
        if self.program.form.loss_multiplier.high < math.inf:
            return 1.0
        scaled = max(float(np.sum(self.limits[0].dual_value)), UNDERFLOW)  # callers divide by it
        return scaled * self.objective_unit / self.loss_unit

    def _slack_parts(self) -> tuple[Vector, Vector, Matrix]:
        """ν·z; the diagonal that the weights add to S; and the matrix that z adds to it.

        All three have the formulation's scaling. The last has a diagonal only if X is G itself.
        """
        z = -np.atleast_1d(self.predicted.dual_value)[: len(self.program.operator)]
        of_z = embedded(self.program, z / 2) / np.outer(self.roots, self.roots)
        return z, self.semidefinite.dual_value.diagonal() - of_z.diagonal(), of_z

    def _dual(self) -> tuple[Vector, Vector]:
        """z, and a multiple of the norm's weights.

        The weights prove the most once S is semidefinite. So if it is not, its diagonal is raised
        by twice the least amount that would make it so.
        """
        z, of_weights, of_z = self._slack_parts()
        least_eigenvalue = np.linalg.eigvalsh(np.diag(of_weights) + of_z)[0]
        shift = max(-2 * least_eigenvalue, 0) + LEAST_WEIGHT_SHARE * of_weights.mean()
        return z * (self.objective_unit / self._nu()), (of_weights + shift) * self.roots**2

    def _corrected(self, factors: Matrix) -> Matrix:
        """The block's factors, with more columns that give X the entries x that f was given.

        The point meets x = A(X) only roughly. Closing that gap costs norm and saves loss, which
        pays where lam or the budget is small. The correction is exact for cells of a rectangular X.
        Otherwise it is only a guess, which the certificate may reject.
        """
        program, x, count = self.program, self.entries.value, len(self.program.operator)
        if program.form.budget < math.inf and program.separable:
            within_budget, _, _ = feasible_entries(program, unrounded(x, 0.0))
            x = within_budget.x
        left, right = program.norm.split(factors / self.roots[:, None])
        group = program.operator.groups.number
        repeats = np.bincount(group)[group]  # the adjoint sums over the observations of one cell
        errors = (x - program.entries(left, right, self._theta()))[:count] / repeats
        # The correction is the multiple of E = A*(errors) that fits best. For cells it is E itself.
        adjoint = sp.coo_array(program.operator.adjoint(errors)).toarray()
        image = program.operator.apply(adjoint, np.eye(program.shape[1])) / repeats
        errors *= errors @ image / (image @ image or 1.0)
        # The positive part of [[0, 2E], [2Eᵀ, 0]] is the least semidefinite block with corner E.
        correction = 2 * embedded(program, errors) * np.outer(self.roots, self.roots)
        return np.hstack([factors, _positive_factor(correction)])

    def _candidate(self, factors: Matrix, z: Vector, weights: Vector) -> Candidate:
        """The candidate with these factors of the block, and no more columns than X can need."""
        norm = self.program.norm
        left, right = norm.split(factors / self.roots[:, None])
        if factors.shape[1] > min(norm.shape):
            left, right = norm.attaining(left, right)
        return Candidate(left, right, z, norm.split(weights), self._theta())

    def _theta(self) -> Vector:
        return self.to_effects @ self.unknowns.value


def embedded(program: Program, z: Vector) -> Matrix:
    """Z + Zᵀ, where Z is A*(z) in the place of X in the block, and 0 elsewhere."""
    norm = program.norm
    block = np.zeros((norm.size, norm.size))
    block[norm.slices[0], norm.slices[-1]] = sp.coo_array(program.operator.adjoint(z)).toarray()
    return block + block.T


def _positive_factor(symmetric: Matrix) -> Matrix:
    """The W with orthogonal columns, longest first, for which WWᵀ is the matrix's positive part."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > 0)[::-1]
    return vectors[:, kept] * np.sqrt(values[kept])
