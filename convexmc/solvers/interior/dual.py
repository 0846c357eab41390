"""The dual of a program, which is the problem that the interior-point method solves.

    minimise     ν·f*(z/ν) + ν·budget + λ·radius
    subject to   S = (diag μ + Z + Zᵀ)/2 ⪰ 0   and   Cᵀz = 0.

The program is stated in `convexmc.program`: its fit f takes the entries A(X) + Cθ, and X is a block
of a matrix G ⪰ 0. The unknowns here are z, μ, ν and λ, and Z is A*(z), put where X lies in G. The
numbers ν and λ are the form's multipliers of f and of the norm, and each is either fixed or free to
be positive. A form with no budget or no radius leaves that term out. The vector μ/λ lies in the
norm's sets of weights, each of which is low ≤ p ≤ high with Σp = total, and z/ν lies in the domain
of f*. The multiplier of S ⪰ 0 is G, and that of Cᵀz = 0 is −θ.

S is a sum of terms S_k ⪰ 0, one on each clique. Two neighbouring terms can share out their
separator's block in any way, so each entry of that block is one more unknown, which is added to the
first term and subtracted from the second. Its optimality condition is that the two cliques' blocks
of G are consistent on the separator.

The unknowns are y = (the pieces of z, the separators' entries, m). The `multipliers` m are the
amounts by which the free weights in μ exceed λ·low, followed by ν and λ.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.program.operators import Entries
from convexmc.program.program import Program
from convexmc.solvers.interior.cliques import Chain
from convexmc.solvers.interior.pieces import DualPieces
from convexmc.solvers.tuning import DIFFERENCE_STEP, NEWTON_ROWS_AT_ONCE, SAFE_LENGTH


class Clique(NamedTuple):
    """One term of S, on some `nodes`, as a linear function of y[unknowns] = (e, m):

        S_k = Σ_s signs_s·e_s·(a_s b_sᵀ + b_s a_sᵀ)/2 + diag(to_weights @ m)/2.

    Each e_s is a piece of z or an entry of a separator. Its sign is −1 in the separator that is
    shared with the clique before, 0 for a piece that X does not enter, and otherwise 1.

    For a cell, a_s and b_s are unit vectors, and `a` and `b` hold only their positions among the
    nodes. With features, `a` and `b` are matrices that have those vectors as rows.
    """

    nodes: Indices
    unknowns: Indices
    #: This many of the first unknowns occur in no later clique.
    private_count: int
    a: Any
    b: Any
    signs: Vector
    to_weights: Matrix

    def slack(self, y: Vector) -> Matrix:
        """S_k, at the point y."""
        entries, multipliers = np.split(y[self.unknowns], [len(self.a)])
        coefficients = self.signs * entries / 2
        # S_k is half + halfᵀ, which doubles the diagonal.
        half = np.diag(self.to_weights @ multipliers / 4)
        if self.a.ndim == 1:
            np.add.at(half, (self.a, self.b), coefficients)
        else:
            half += self.a.T * coefficients @ self.b
        return half + half.T

    def adjoint(self, block: Matrix) -> Vector:
        """The gradient of ⟨block, S_k⟩ in the clique's unknowns, for a symmetric block."""
        a, b = self.a, self.b
        entries = block[a, b] if a.ndim == 1 else np.vecdot(a @ block, b)
        return np.append(self.signs * entries, block.diagonal() @ self.to_weights / 2)

    def newton_matrix(self, scaling: Matrix) -> Matrix:
        """The lower triangle of the matrix of dy ↦ adjoint(N·slack(dy)·N), with N the `scaling`.

        But for their signs, it couples e_s and e_t by (a_sᵀNa_t·b_sᵀNb_t + a_sᵀNb_t·b_sᵀNa_t)/2.
        It couples e_s and the weight μ_i by (Na_s)_i·(Nb_s)_i/2, and μ_i and μ_j by N_ij²/4.
        """
        count = len(self.a)
        matrix = np.zeros((len(self.unknowns),) * 2)
        for start in range(0, count, NEWTON_ROWS_AT_ONCE):
            end = min(start + NEWTON_ROWS_AT_ONCE, count)
            rows = slice(start, end)
            half_signs = self.signs[rows, None] / 2
            # These have a row for each s: Na_s times half its sign, and Nb_s.
            scaled_a = np.ascontiguousarray(_times(scaling, self.a[rows]).T * half_signs)
            scaled_b = np.ascontiguousarray(_times(scaling, self.b[rows]).T)
            a, b = self.a[:end], self.b[:end]
            products = _times(scaled_a, a) * _times(scaled_b, b)
            products += _times(scaled_a, b) * _times(scaled_b, a)
            np.multiply(products, self.signs[:end], out=matrix[rows, :end])
            matrix[count:, rows] = (scaled_a * scaled_b @ self.to_weights).T
        matrix[count:, count:] = self.to_weights.T @ np.square(scaling) @ self.to_weights / 4
        return matrix


def _times(matrix: Matrix, vectors: Any) -> Matrix:
    """The matrix times each of the vectors, which are rows, or the positions of unit vectors."""
    return matrix.take(vectors, 1) if vectors.ndim == 1 else matrix @ vectors.T


class Dual:
    """The dual problem in y, whose last two numbers are ν and λ.

    Besides S_k ⪰ 0 for each of the `cliques`, its constraints are `inequalities` @ y ≥ 0,
    `design_constraint` @ y = 0, and that `equalities` @ m keeps the value that it has at the start.
    """

    def __init__(self, program: Program, chain: Chain) -> None:
        self.program, norm = program, program.norm
        self.pieces = pieces = DualPieces(program)
        # The pieces of a ridge are of effects alone. A sign of 0 keeps them out of S.
        self._signs = 1.0 * (pieces.entry < len(program.operator))
        self._entry = np.where(self._signs, pieces.entry, 0)  # any entry will do for such a piece

        self._free = free = np.flatnonzero(norm.low < norm.high)
        #: The matrix that gives μ from m.
        self.to_weights = np.zeros((norm.size, len(free) + 2))
        self.to_weights[free, np.arange(len(free))] = 1
        self.to_weights[:, -1] = norm.low

        self.cliques = self._cliques(chain)
        #: The length of y, and the place of m in it.
        self.size = int(self.cliques[-1].unknowns[-1]) + 1
        self.multipliers = slice(self.size - len(free) - 2, None)

        self.design_constraint = pieces.design_constraint.copy()
        self.design_constraint.resize(len(pieces.independent_effects), self.size)
        self.inequalities = self._inequalities()
        self.equalities = self._equalities()

    def start(self) -> tuple[Vector, float]:
        """A y that is strictly inside the cones, and a first barrier parameter.

        That parameter is large enough for the G on the central path to exceed what the data need.
        """
        program, norm, count = self.program, self.program.norm, len(self.pieces)
        # A fixed ν or λ has its value. A free one makes ν·f(0) and λ·‖X‖ about equal, for an X that
        # fits the targets or fills the ball. The weights start at the centre of their sets.
        targets = np.abs(program.function.targets[: len(program.operator)])
        norm_of_fit = program.operator.move_size(targets, norm).upper
        typical_norm = min(norm_of_fit, program.form.radius) or 1.0
        loss_per_norm = (program.loss_at_zero or 1.0) / typical_norm
        lam = program.form.norm_multiplier.low or loss_per_norm
        nu = program.form.loss_multiplier.low or lam / loss_per_norm
        y = np.zeros(self.size)
        y[self.multipliers] = np.append(lam * (norm.centre - norm.low)[self._free], [nu, lam])

        # Cell (i, j) gets at most half of √(μ_i/degree_i · μ_j/degree_j). Each S_k is then positive
        # definite, by diagonal dominance. With features, z is shrunk until that holds.
        limit = np.full(count, lam * norm.centre.mean())
        vectors = self._vectors()
        if vectors.ndim == 2:  # the entries are cells
            degrees = np.bincount(vectors.ravel())
            limit = np.sqrt(lam * norm.centre[vectors] / degrees[vectors]).prod(axis=0)
        # Each piece starts halfway from 0 to the middle of what that limit leaves of the domain of
        # f*. So it is a quarter of the sum of the two ends.
        ends = (np.clip(end / nu, *self.pieces.function.slopes) for end in (limit, -limit))
        y[:count] = nu * sum(ends) / 4
        while vectors.ndim > 2 and np.linalg.eigvalsh(self.cliques[0].slack(y))[0] <= 0:
            y[:count] /= 4
        return y, lam * typical_norm

    def derivatives(self, y: Vector) -> tuple[Vector, sp.csr_array]:
        """The objective's gradient and Hessian.

        Those of f* come from central differences, so a loss need give no more than the certificate
        asks of it. They are exact where f* is quadratic. Near the boundary of its domain they are
        noisy, but the barrier's derivatives are larger there by as much.
        """
        form, function, nu = self.program.form, self.pieces.function, y[-2]
        z = y[: len(self.pieces)] / nu
        low, high = function.slopes  # the slopes of f are the domain of f*
        to_boundary = np.minimum(z - low, high - z)
        h = DIFFERENCE_STEP * np.minimum(to_boundary, self.pieces.sizes + abs(z))
        before, here, after = map(function.conjugates, (z - h, z, z + h))
        h = np.maximum(((z + h) - (z - h)) / 2, SAFE_LENGTH)  # the step as it was rounded
        first = (after - before) / (2 * h)
        second = np.maximum(after - 2 * here + before, 0) / h / h

        # The chain rule for ν·f*(z/ν). This matrix is ν times the Jacobian of z/ν in y.
        jacobian = self._pieces_minus_nu_times(z)
        gradient = first @ jacobian
        gradient[-2] += here.sum() + form.loss_multiplier.limit  # this limit is any budget
        gradient[-1] += form.norm_multiplier.limit  # and this is any radius
        return gradient, jacobian.T @ (jacobian * (second / nu)[:, None])

    def _inequalities(self) -> sp.csr_array:
        """The rows that say: z/ν is in the domain of f*, m ≥ 0, and μ ≤ λ·high."""
        norm = self.program.norm
        # These give z − ν·end, for each finite end of the domain of f*.
        domain = self.pieces.function.slopes
        above_low, above_high = (
            self._pieces_minus_nu_times(end)[np.isfinite(end)] for end in domain
        )
        pick_multipliers = sp.eye_array(self.size, format="csr")[self.multipliers]
        sides = zip(norm.sides, norm.slices, strict=True)
        capped = np.concatenate([span.start + side.capped for side, span in sides])
        # This gives λ·high − μ from m, for the weights whose caps can bind.
        below_caps = -self.to_weights[capped]
        below_caps[:, -1] += norm.high[capped]
        rows = above_low, -above_high, pick_multipliers, sp.csr_array(below_caps) @ pick_multipliers
        return sp.vstack(rows, format="csr")

    def _equalities(self) -> Matrix:
        """The rows that take m, and hold a fixed ν or λ still and each side's Σμ at λ·total."""
        form, norm, free = self.program.form, self.program.norm, self._free
        nu_is_fixed, lam_is_fixed = (
            low == high for _, low, high in (form.loss_multiplier, form.norm_multiplier)
        )
        pick_nu_and_lam = np.eye(2, len(free) + 2, len(free))
        held = pick_nu_and_lam[[nu_is_fixed, lam_is_fixed]]
        sums = []
        for side, span in zip(norm.sides, norm.slices, strict=True):
            on_side = (span.start <= free) & (free < span.stop)
            if on_side.any():
                of_lam = -side.total * (not lam_is_fixed)  # a fixed λ is held still already
                sums.append(np.append(on_side, [0, of_lam]))
        if len(sums) == 2:  # their difference has no λ in it, which could swamp the weights
            sums = [sums[0] + sums[1], sums[0] - sums[1]]
        return np.vstack([held, *sums])

    def _pieces_minus_nu_times(self, coefficients: Vector) -> sp.csr_array:
        """The matrix that takes y to (the pieces of z) − ν·coefficients."""
        count = len(coefficients)
        columns = np.column_stack([np.arange(count), np.full(count, self.size - 2)])
        entries = np.column_stack([np.ones(count), -coefficients])
        row_starts = np.arange(0, entries.size + 1, 2)
        return sp.csr_array((entries.ravel(), columns.ravel(), row_starts), (count, self.size))

    def _vectors(self) -> Any:
        """The `a` and `b` of the pieces, stacked, for a `Clique` of all the nodes.

        For cells they are positions, in an array of shape (2, pieces). With features they are
        vectors, in an array of shape (2, pieces, nodes).
        """
        operator: Any = self.program.operator
        norm = self.program.norm
        if isinstance(operator, Entries):
            return np.array([operator.rows, norm.slices[-1].start + operator.cols])[:, self._entry]
        vectors = np.zeros((2, len(self.pieces), norm.size))
        spans = norm.slices[0], norm.slices[-1]
        for vector, span, features in zip(vectors, spans, operator.outer_products(), strict=True):
            vector[:, span] = sp.csr_array(features[self._entry]).toarray()
        return vectors

    def _cliques(self, chain: Chain) -> list[Clique]:
        """The terms S_k. On a separator, each of its two cliques takes half of μ."""
        count, multiplier_count = len(self.pieces), self.to_weights.shape[1]
        cuts, last = chain.cuts, len(chain.cuts) - 3
        if last == 0:  # there is only one clique
            unknowns = np.arange(count + multiplier_count)
            nodes: Indices = np.arange(len(self.to_weights))
            a, b = self._vectors()
            return [Clique(nodes, unknowns, len(unknowns), a, b, self._signs, self.to_weights)]

        # Clique k lies between separators k and k + 1. The first and the last of these are empty.
        widths = [0, *np.diff(cuts)[1:-1], 0]
        # A separator's unknowns are the upper triangle of its block, as pairs of positions in it.
        triangles = [np.array(np.triu_indices(width)) for width in widths]
        starts = count + np.cumsum([0, *(triangle.shape[1] for triangle in triangles)])
        # Cut the indices of y into those of the pieces, of each separator, and of m.
        indices = np.arange(starts[-1] + multiplier_count)
        _, *separators, multipliers = np.split(indices, starts)
        positions = np.argsort(chain.order)[self._vectors()]  # of each piece's nodes, in the chain
        cliques = []
        for k in range(last + 1):
            nodes = chain.order[cuts[k] : cuts[k + 2]]
            own = np.flatnonzero(chain.owner[self._entry] == k)
            next_start = len(nodes) - widths[k + 1]  # of separator k + 1, among the nodes
            unknowns = np.concatenate([separators[k], own, separators[k + 1], multipliers])
            private_count = len(separators[k]) + len(own) if k < last else len(unknowns)
            a, b = np.hstack(
                [triangles[k], positions[:, own] - cuts[k], triangles[k + 1] + next_start]
            )
            signs = np.where(np.arange(len(a)) < len(separators[k]), -1.0, 1.0)
            to_weights = self.to_weights[nodes]
            to_weights[: widths[k]] /= 2
            to_weights[next_start:] /= 2
            cliques.append(Clique(nodes, unknowns, private_count, a, b, signs, to_weights))
        return cliques
