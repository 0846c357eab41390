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

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf

from convexmc.linalg.arrays import Indices, Matrix, Vector
from convexmc.program.program import Program
from convexmc.solvers.interior.cliques import Chain, free_weights
from convexmc.solvers.interior.pieces import DualPieces
from convexmc.solvers.interior.products import Cells, Products
from convexmc.solvers.tuning import (
    DEPENDENT_EQUALITY,
    DIFFERENCE_STEP,
    NEWTON_ROWS_AT_ONCE,
    SAFE_LENGTH,
)


class Clique(NamedTuple):
    """One term of S, on some `nodes`, as a linear function of y[unknowns] = (e, m):

        S_k = Σ_s signs_s·e_s·A_s + diag(to_weights @ m)/2.

    Each e_s is a piece of z or an entry of a separator. Its sign is −1 in the separator that is
    shared with the clique before, 0 for a piece that X does not enter, and otherwise 1.

    The `products` hold the symmetric matrices A_s, which have a row for each of the nodes.
    """

    nodes: Indices
    unknowns: Indices
    #: This many of the first unknowns occur in no later clique.
    private_count: int
    products: Products
    signs: Vector
    to_weights: Matrix

    def slack(self, y: Vector) -> Matrix:
        """S_k, at the point y."""
        entries, multipliers = np.split(y[self.unknowns], [len(self.signs)])
        return self.products.slack(self.signs * entries, self.to_weights @ multipliers)

    def adjoint(self, block: Matrix) -> Vector:
        """The gradient of ⟨block, S_k⟩ in the clique's unknowns, for a symmetric block."""
        entries = self.products.entries(block)
        return np.append(self.signs * entries, block.diagonal() @ self.to_weights / 2)

    def newton_matrix(self, scaling: Matrix) -> Matrix:
        """The lower triangle of the matrix of dy ↦ adjoint(N·slack(dy)·N), with N the `scaling`.

        But for their signs, it couples e_s and e_t by ⟨A_t, N·A_s·N⟩. It couples e_s and the weight
        μ_i by (N·A_s·N)_ii/2, and μ_i and μ_j by N_ij²/4.
        """
        count = len(self.signs)
        matrix = np.zeros((len(self.unknowns),) * 2)
        for start in range(0, count, NEWTON_ROWS_AT_ONCE):
            end = min(start + NEWTON_ROWS_AT_ONCE, count)  # the lower triangle needs no later t
            rows = slice(start, end)
            couplings, diagonals = self.products.couplings(scaling, rows)
            couplings *= self.signs[rows, None]
            np.multiply(couplings, self.signs[:end], out=matrix[rows, :end])
            matrix[count:, rows] = (diagonals @ self.to_weights).T * (self.signs[rows] / 2)
        matrix[count:, count:] = self.to_weights.T @ np.square(scaling) @ self.to_weights / 4
        return matrix


class _Separator(NamedTuple):
    """The `width` nodes that two cliques share, and the upper triangle of the block on them.

    The triangle's entry s is the unknown y[unknowns[s]]. It lies between the separator's nodes
    pairs[0, s] and pairs[1, s], which are counted from its own first node.
    """

    width: int
    pairs: Indices
    unknowns: Indices


def _separators(chain: Chain, first_unknown: int) -> list[_Separator]:
    """A separator for each level, with its unknowns following those of the one before it in y.

    The first and the last level each lie in only one clique, so their separators are empty.
    """
    level_widths = np.diff(chain.cuts)
    separators = []
    for width in [0, *level_widths[1:-1], 0]:
        pairs = np.array(np.triu_indices(width))
        count = pairs.shape[1]
        separators.append(_Separator(width, pairs, first_unknown + np.arange(count)))
        first_unknown += count
    return separators


def _implied_equalities(program: Program, chain: Chain) -> Indices:
    """The entries whose equalities follow from others, and so make the Newton matrix singular.

    A Cholesky factorisation with pivoting, of the Gram matrix of their rows of A and C, finds them.
    Distinct cells are independent, so they need no search.
    """
    low, high = (end[: len(program.operator)] for end in program.domain)
    first = program.groups.first
    pinned = np.intersect1d(np.flatnonzero(low == high), first)
    if chain.products is Cells or not pinned.size:
        return pinned[:0]
    products = chain.products.of(program.operator, program.norm, pinned)
    of_matrix, _ = products.couplings(np.eye(program.norm.size), slice(0, len(pinned)))
    of_effects = program.design.matrix[pinned]
    gram = of_matrix + (of_effects @ of_effects.T).toarray()
    _, order, rank, _ = dpstrf(gram, tol=DEPENDENT_EQUALITY * gram.diagonal().max())
    return pinned[order[rank:] - 1]  # LAPACK counts from 1


class Dual:
    """The dual problem in y, whose last two numbers are ν and λ.

    Besides S_k ⪰ 0 for each of the `cliques`, its constraints are `inequalities` @ y ≥ 0,
    `design_constraint` @ y = 0, and that `equalities` @ m keeps the value that it has at the start.
    """

    def __init__(self, program: Program, chain: Chain) -> None:
        self.program, norm, operator = program, program.norm, program.operator
        self.pieces = pieces = DualPieces(program, _implied_equalities(program, chain))
        # The pieces of a ridge are of effects alone. A sign of 0 keeps them out of S.
        self._signs = 1.0 * (pieces.entry < len(operator))
        self._entry = np.where(self._signs, pieces.entry, 0)  # any entry will do for such a piece
        #: The A_s of each piece, over all the nodes.
        self._products = chain.products.of(operator, norm, self._entry)

        self._free = free = free_weights(norm)
        #: The matrix that gives μ from m.
        self.to_weights = np.zeros((norm.size, len(free) + 2))
        self.to_weights[free, np.arange(len(free))] = 1
        self.to_weights[:, -1] = norm.low

        #: The terms S_k.
        self.cliques = [self._only_clique()] if chain.clique_count == 1 else self._cliques(chain)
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
        # A typical X fits the targets or fills the ball, whichever takes the smaller norm.
        targets = np.abs(program.function.targets[: len(program.operator)])
        norm_of_fit = program.operator.move_size(targets, norm).upper
        typical_norm = min(norm_of_fit, program.form.radius) or 1.0
        # A fixed ν or λ is its own lower end. A free one has a lower end of 0, and is chosen to
        # make ν·f(0) equal to λ·‖X‖ for that X.
        loss_per_norm = (program.loss_at_zero or 1.0) / typical_norm
        lam = program.form.norm_multiplier.low or loss_per_norm
        nu = program.form.loss_multiplier.low or lam / loss_per_norm
        # The weights start at the centre of their sets.
        y = np.zeros(self.size)
        y[self.multipliers] = np.append(lam * (norm.centre - norm.low)[self._free], [nu, lam])

        def within(limits: Vector) -> Vector:
            """Pieces halfway from 0 to the middle of their domains, once cut down to ±limits."""
            slopes = self.pieces.function.slopes  # the domain of f*, in which z/ν lies
            low, high = np.clip(-limits / nu, *slopes), np.clip(limits / nu, *slopes)
            return nu * (low + high) / 4

        y[:count] = self._products.start(lam * norm.centre, within, self._signs)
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
        # The step h is a small share of the size of z, and stays inside the domain.
        h = DIFFERENCE_STEP * np.minimum(to_boundary, self.pieces.sizes + abs(z))
        before, here, after = map(function.conjugates, (z - h, z, z + h))
        h = np.maximum(((z + h) - (z - h)) / 2, SAFE_LENGTH)  # the step as it was rounded
        first = (after - before) / (2 * h)
        second = np.maximum(after - 2 * here + before, 0) / h / h

        # Let J be ν times the Jacobian of z/ν in y. By the chain rule, ν·f*(z/ν) has the Hessian
        # Jᵀ·diag(second/ν)·J. Its gradient is first @ J, plus f* itself in the place of ν.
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

        # Each side that owns a free weight gets a row, Σm − λ·total, over its own part of m. Such a
        # side has low = 0 throughout, so its Σm is its Σμ. Two such sides have the same total.
        side_ends = [span.stop for span in norm.slices]
        side_of_weight = np.searchsorted(side_ends, free, "right")
        owners = np.unique(side_of_weight)
        sums = np.zeros((len(owners), len(free) + 2))
        sums[:, :-2] = owners[:, None] == side_of_weight
        if not lam_is_fixed:  # a fixed λ is held still already
            sums[:, -1] = [-norm.sides[k].total for k in owners]
        # Two such rows are replaced by their sum and their difference, and a single one is kept.
        # The difference has no λ in it, which could swamp the weights.
        sum_and_difference = np.array([[1, 1], [1, -1]])[: len(sums), : len(sums)]
        return np.vstack([held, sum_and_difference @ sums])

    def _pieces_minus_nu_times(self, coefficients: Vector) -> sp.csr_array:
        """The matrix that takes y to (the pieces of z) − ν·coefficients."""
        count = len(coefficients)
        # Row s stores two numbers: a 1 in the column of piece s, and one in the column of ν.
        columns = np.column_stack([np.arange(count), np.full(count, self.size - 2)])
        entries = np.column_stack([np.ones(count), -coefficients])
        row_starts = np.arange(0, entries.size + 1, 2)
        return sp.csr_array((entries.ravel(), columns.ravel(), row_starts), (count, self.size))

    def _only_clique(self) -> Clique:
        """All of S as one term, which has every node and every unknown."""
        node_count, multiplier_count = self.to_weights.shape
        nodes, unknowns = np.arange(node_count), np.arange(len(self.pieces) + multiplier_count)
        return Clique(nodes, unknowns, len(unknowns), self._products, self._signs, self.to_weights)

    def _cliques(self, chain: Chain) -> list[Clique]:
        """The terms S_k of a chain of several cliques. Every piece of z is then a cell of X.

        Clique k has the nodes of levels k and k + 1. So they begin with the separator `before`,
        which it shares with clique k − 1, and end with the separator `after`. Its numbers e are, in
        this order, the entries of `before`, the pieces that it owns, and the entries of `after`.
        """
        # The order in y is the pieces, the separators, and m.
        separators = _separators(chain, first_unknown=len(self.pieces))
        first_multiplier = len(self.pieces) + sum(len(each.unknowns) for each in separators)
        multipliers = first_multiplier + np.arange(self.to_weights.shape[1])

        # Column s has the positions of the two nodes of piece s in the chain's order.
        position_of_node = np.argsort(chain.order)
        positions = position_of_node[np.array([self._products.a, self._products.b])]
        owner_of_piece = chain.owner[self._entry]

        cliques = []
        for k, (before, after) in enumerate(pairwise(separators)):
            nodes, own = chain.nodes(k), np.flatnonzero(owner_of_piece == k)
            unknowns = np.concatenate([before.unknowns, own, after.unknowns, multipliers])
            private_count = len(before.unknowns) + len(own)

            # The two nodes of each e_s, counted from the clique's first node.
            after_start = len(nodes) - after.width
            own_pairs = positions[:, own] - chain.cuts[k]
            a, b = np.hstack([before.pairs, own_pairs, after.pairs + after_start])

            # The clique before this one added the entries of `before`, so this one subtracts them.
            signs = np.ones(len(a))
            signs[: len(before.unknowns)] = -1

            # A node of a separator is in two cliques, and each takes half of its weight μ_i.
            to_weights = self.to_weights[nodes]
            to_weights[: before.width] /= 2
            to_weights[after_start:] /= 2
            cliques.append(Clique(nodes, unknowns, private_count, Cells(a, b), signs, to_weights))

        # Every clique has m, but none follows the last, so m is private there.
        last = cliques.pop()
        return [*cliques, last._replace(private_count=len(last.unknowns))]
