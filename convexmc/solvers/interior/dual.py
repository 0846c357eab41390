"""The dual problem. With c the conjugate of the fit, it is

    minimise ν·c(z/ν) + ν·budget + λ·radius   subject to   S = ½·[[diag μ, Z], [Zᵀ, diag μ]] ⪰ 0,

with z/ν among the loss's slopes, μ/λ in the norm's weight sets, and ν and λ in their intervals.
Interval and effects add to z's unknowns and to their constraints: see `unknowns`.
The multiplier of S is the block P = [[A, X], [Xᵀ, B]] of the semidefinite program.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.program.operators import Entries
from convexmc.program.program import Program
from convexmc.solvers.interior.cliques import Chain
from convexmc.solvers.interior.unknowns import Unknowns

_DIFFERENCE = 2.0**-8  # the step of a difference quotient, over the distance to the slopes' end
_BLOCK = 64  # rows of the Newton matrix that are gathered at a time, so that they stay in cache


class Clique(NamedTuple):
    """One term S_k of S, which is linear in y[unknowns].

    The first of those unknowns, times their `signs`, are twice its entries (i, j). The rest, times
    `weights`, add to twice its diagonal. The first `private` are in no later clique. With features,
    i and j are matrices, and each of those unknowns multiplies the outer product of two rows.
    """

    nodes: Indices
    unknowns: Indices
    private: int
    i: Any
    j: Any
    signs: Vector
    weights: Matrix

    def slack(self, y: Vector) -> Matrix:
        """S_k."""
        entries, rest = np.split(y[self.unknowns], [len(self.i)])
        half = np.diag(self.weights @ rest / 4)
        if self.i.ndim == 1:
            np.add.at(half, (self.i, self.j), self.signs * entries / 2)
        else:
            half += self.i.T * (self.signs * entries / 2) @ self.j
        return half + half.T

    def adjoint(self, block: Matrix) -> Vector:
        """The gradient of ⟨block, S_k⟩ in its unknowns."""
        i, j = self.i, self.j
        entries = block[i, j] if i.ndim == 1 else np.vecdot(i @ block, j)
        return np.append(self.signs * entries, block.diagonal() @ self.weights / 2)

    def newton_matrix(self, w: Matrix) -> Matrix:
        """The lower triangle of the matrix of dy ↦ adjoint(W·slack(dy)·W)."""
        count, matrix = len(self.i), np.zeros((len(self.unknowns),) * 2)
        for start in range(0, count, _BLOCK):
            own, upto = (slice(k, min(start + _BLOCK, count)) for k in (start, 0))
            a, b = _at(w, self.i[own]).T * (self.signs[own, None] / 2), _at(w, self.j[own]).T
            a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
            i, j = self.i[upto], self.j[upto]
            products = _at(a, i) * _at(b, j) + _at(a, j) * _at(b, i)
            np.multiply(products, self.signs[upto], out=matrix[own, upto])
            matrix[count:, own] = (a * b @ self.weights).T
        matrix[count:, count:] = self.weights.T @ (w * w) @ self.weights / 4
        return matrix


def _at(matrix: Matrix, ends: Any) -> Matrix:
    """The columns of the matrix at these nodes, or its products with these rows of features."""
    return matrix.take(ends, 1) if ends.ndim == 1 else matrix @ ends.T


class Dual:
    """The problem in y = (z, the entries that neighbouring cliques trade, θ).

    θ is the part of μ above λ·low, where the weights are not fixed, and then ν and λ. The linear
    constraints are `inequalities` @ y ≥ 0, `balance` @ y = 0, and that `equalities` @ θ stays as it
    starts.
    """

    def __init__(self, program: Program, chain: Chain) -> None:
        self.program, self.unknowns, norm = program, Unknowns(program), program.norm
        self.count, sides = len(self.unknowns), norm.sides
        #: The entry of A(X) that each unknown multiplies, with a sign of 0 if there is none.
        self._signs = 1.0 * self.unknowns.sees_matrix
        self._entry = np.where(self.unknowns.sees_matrix, self.unknowns.entry, 0)
        self._low, high, self.centre = norm.low, norm.high, norm.centre
        self._free = free = np.flatnonzero(self._low < high)
        self.weights = np.zeros((len(high), len(free) + 2))  # μ = weights @ θ
        self.weights[free, np.arange(len(free))], self.weights[:, -1] = 1, self._low
        self.cliques = self._split(chain)
        self.size = int(self.cliques[-1].unknowns[-1]) + 1
        self.theta = slice(self.size - len(free) - 2, None)

        self.balance = self.unknowns.balance.copy()
        self.balance.resize(self.balance.shape[0], self.size)
        self._slopes = self.unknowns.function.slopes
        below, above = (self._less_nu(end)[np.isfinite(end)] for end in self._slopes)
        positive = sp.eye_array(self.size, format="csr")[self.theta]
        capped = np.concatenate(
            [own.start + side.capped for side, own in zip(sides, norm.slices, strict=True)]
        )
        room = np.outer(high[capped], np.eye(len(free) + 2)[-1]) - self.weights[capped]
        self.inequalities = sp.vstack(
            [below, -above, positive, sp.csr_array(room) @ positive], format="csr"
        )
        pinned = [
            term.low == term.high
            for term in (program.form.loss_multiplier, program.form.norm_multiplier)
        ]
        self.equalities = np.eye(2, len(free) + 2, len(free))[pinned]
        # The weights of each side that can move have a given sum.
        sums = [
            np.append((own.start <= free) & (free < own.stop), [0, -side.total * (not pinned[1])])
            for side, own in zip(sides, norm.slices, strict=True)
            if (side.low < side.high).any()
        ]
        if len(sums) == 2:  # as a sum and a difference, in which a free λ cannot swamp the rest
            sums = [sums[0] + sums[1], sums[0] - sums[1]]
        self.equalities = np.vstack([self.equalities, *sums])

    def start(self) -> tuple[Vector, float]:
        """A strictly feasible y, and a barrier parameter whose central P is larger than X needs."""
        program, y = self.program, np.zeros(self.size)
        targets = np.abs(program.function.targets[: len(program.operator)])
        size = (
            min(program.operator.move_size(targets, program.norm).upper, program.form.radius) or 1.0
        )
        price = (program.loss_at_zero or 1.0) / size
        lam = program.form.norm_multiplier.low or price
        nu = program.form.loss_multiplier.low or lam / price
        # Entries below √(μ_i μ_j/(count_i·count_j))/2 leave every S_k positive definite.
        y[self.theta] = np.append(lam * (self.centre - self._low)[self._free], [nu, lam])
        room = np.full(self.count, lam * self.centre.mean())
        if (ends := self._ends()).ndim == 2:
            counts = np.bincount(ends.ravel(), minlength=len(self.centre))
            room = np.sqrt(lam * self.centre / counts)[ends].prod(axis=0)
        y[: self.count] = nu * sum(np.clip(end / nu, *self._slopes) for end in (room, -room)) / 4
        while ends.ndim > 2 and np.linalg.eigvalsh(self.cliques[0].slack(y))[0] <= 0:
            y[: self.count] /= 4
        return y, lam * size

    def derivatives(self, y: Vector) -> tuple[Vector, sp.csr_array]:
        """The objective's gradient and Hessian.

        Those of c come from differences, so a loss need give no more than the certificate asks of
        it. They are exact where c is quadratic. Near the end of the slopes they are noisy, but the
        barrier's are larger there by as much.
        """
        program, nu, c = self.program, y[-2], self.unknowns.function.conjugates
        z, (low, high) = y[: self.count] / nu, self._slopes
        h = _DIFFERENCE * np.minimum(np.minimum(z - low, high - z), self.unknowns.sizes + abs(z))
        before, at, after = c(z - h), c(z), c(z + h)
        h = np.maximum(((z + h) - (z - h)) / 2, 1e-150)
        x, curvature = (after - before) / (2 * h), np.maximum(after - 2 * at + before, 0) / h / h
        inner = self._less_nu(z)
        gradient = x @ inner
        gradient[-2:] += (
            at.sum() + program.form.loss_multiplier.limit,
            program.form.norm_multiplier.limit,
        )
        return gradient, inner.T @ (inner * (curvature / nu)[:, None])

    def _ends(self) -> Any:
        """The two nodes of each unknown's cell, or with features its two rows of coefficients."""
        operator: Any = self.program.operator
        norm = self.program.norm
        if isinstance(operator, Entries):
            return np.array([operator.rows, norm.slices[-1].start + operator.cols])[:, self._entry]
        ends = np.zeros((2, self.count, norm.size))
        for end, own, rows in zip(
            ends, (norm.slices[0], norm.slices[-1]), operator.outer_products(), strict=True
        ):
            end[:, own] = sp.csr_array(rows[self._entry]).toarray()
        return ends

    def _less_nu(self, slopes: Vector) -> sp.csr_array:
        """The matrix of y ↦ z − ν·slopes."""
        columns = np.column_stack([np.arange(self.count), np.full(self.count, self.size - 2)])
        entries = np.column_stack([np.ones(self.count), -slopes])
        starts = np.arange(0, entries.size + 1, 2)
        return sp.csr_array((entries.ravel(), columns.ravel(), starts), (self.count, self.size))

    def _split(self, chain: Chain) -> list[Clique]:
        """The cliques. Neighbours take half of μ each where they overlap, and trade any entries."""
        signs, theta = self._signs, np.arange(self.weights.shape[1])
        if len(chain.cuts) == 3:
            nodes: Indices = np.arange(len(self.weights))
            i, j = self._ends()
            unknowns = np.arange(self.count + len(theta))
            return [Clique(nodes, unknowns, len(unknowns), i, j, signs, self.weights)]
        cuts, places = chain.cuts, np.argsort(chain.order)[self._ends()]
        widths = [0, *np.diff(cuts)[1:-1], 0]
        pairs = [np.array(np.triu_indices(width)) for width in widths]
        starts = self.count + np.cumsum([0, *(pair.shape[1] for pair in pairs)])
        traded = [np.arange(*starts[k : k + 2]) for k in range(len(pairs))]
        theta, cliques = starts[-1] + theta, []
        for k in range(len(cuts) - 2):
            nodes, own = (
                chain.order[cuts[k] : cuts[k + 2]],
                np.flatnonzero(chain.owner[self._entry] == k),
            )
            later = len(nodes) - widths[k + 1]
            i, j = np.hstack([pairs[k], places[:, own] - cuts[k], pairs[k + 1] + later])
            unknowns = np.concatenate([traded[k], own, traded[k + 1], theta])
            private = len(traded[k]) + len(own) if k < len(cuts) - 3 else len(unknowns)
            signs = np.where(np.arange(len(i)) < len(traded[k]), -1.0, 1.0)
            weights = self.weights[nodes]
            weights[: widths[k]] /= 2
            weights[later:] /= 2
            cliques.append(Clique(nodes, unknowns, private, i, j, signs, weights))
        return cliques
