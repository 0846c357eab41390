"""A chordal decomposition of the dual's semidefinite constraint, and the cost of a step with it.

Take the rows and the columns of X as the nodes of a graph, and the observed cells as its edges.
Cut the nodes into levels, so that every edge lies within a level or joins two neighbouring levels.
Call each pair of neighbouring levels a clique. The level that two cliques share is their separator.

A matrix that is 0 outside the cliques is positive semidefinite exactly when it is a sum of positive
semidefinite matrices, one on each clique (Agler, Helton, McCullough and Rodman, 1988). A banded
pattern has many small cliques. Most other patterns are best left as one.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Indices
from convexmc.program.norm import BlockNorm
from convexmc.program.program import Program
from convexmc.solvers.interior.pieces import DualPieces
from convexmc.solvers.interior.products import Cells, products_for
from convexmc.solvers.tuning import (
    WORK_PER_CLIQUE,
    WORK_PER_CUBED_NODE,
    WORK_PER_CUBED_UNKNOWN,
    WORK_PER_NEWTON_ENTRY,
)

#: The most work in a step. It is that of 10,000 observations in one clique: seconds, and 1 GB.
MAX_WORK = 2.5e10


class Chain(NamedTuple):
    """A chain of cliques. Level k is the nodes order[cuts[k]:cuts[k + 1]].

    Clique k is levels k and k + 1, and observation t is assigned to the clique `owner[t]`. A single
    clique of all n nodes has the cuts [0, 0, n], so its first level is empty.
    """

    order: Indices
    cuts: Indices
    owner: Indices
    #: The cost of one Newton step, in multiplications of the first-order solvers. It is infinite
    #: for a program that the method does not take.
    work: float
    #: The side of the largest dense matrix in a step.
    side: int
    #: The class in `products` that holds the entries.
    products: Any = Cells

    @property
    def clique_count(self) -> int:
        """There is one level more than there are cliques, and one cut more than that."""
        return len(self.cuts) - 2

    def nodes(self, k: int) -> Indices:
        """The nodes of clique k."""
        return self.order[self.cuts[k] : self.cuts[k + 2]]


def free_weights(norm: BlockNorm) -> Indices:
    """The nodes whose weights can vary. Each such weight is an unknown of every clique."""
    return np.flatnonzero(norm.low < norm.high)


def chain(program: Program) -> Chain:
    """The chain whose levels follow the Cuthill–McKee order, or one clique if that is cheaper.

    If a quick count shows that a step would cost more than MAX_WORK, the chain has only its `work`
    and `side`, and no nodes.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    if not program.plain:
        return _one_clique(program)
    cells: Any = program.operator
    # The cells of one row or column lie in at most two cliques, so one clique has half of them.
    most_cells = max(np.bincount(index).max() for index in (cells.rows, cells.cols))
    if (least_work := _work(most_cells / 2, 0)) > MAX_WORK:
        return _not_built(least_work, most_cells)

    order = reverse_cuthill_mckee(cells.graph(), symmetric_mode=True)[::-1]
    # The positions in that order of each edge's two nodes.
    positions = np.argsort(order)
    earlier, later = np.sort(positions[cells.edges], axis=0)

    def with_cuts(cuts: Indices) -> Chain:
        clique_count = len(cuts) - 2
        # An edge goes to the clique that begins with its earlier node's level, if there is one.
        level_of_edge = np.searchsorted(cuts, earlier, "right") - 1
        owner = np.minimum(level_of_edge, clique_count - 1)
        widths = np.diff(cuts).astype(float)
        # A clique's unknowns are its cells, the entries of its separators, and any free weights.
        # Every level but the first and the last is a separator, whose block is symmetric.
        separator_widths = widths[1:-1]
        in_separator = np.pad(separator_widths * (separator_widths + 1) / 2, 1)
        unknowns = in_separator[:-1] + in_separator[1:]
        unknowns += np.bincount(owner, minlength=clique_count) + len(free_weights(program.norm))
        nodes = widths[:-1] + widths[1:]
        return Chain(order, cuts, owner, _work(unknowns, nodes), int(max(*unknowns, *nodes)))

    whole = with_cuts(np.array([0, 0, len(order)]))
    by_levels = with_cuts(_level_cuts(earlier, later, len(order)))
    return min(whole, by_levels, key=lambda cliques: cliques.work)


def _level_cuts(earlier: Indices, later: Indices, node_count: int) -> Indices:
    """Cuts that end each level just after the last neighbour of the levels before it."""
    reach = np.arange(1, node_count + 1)
    np.maximum.at(reach, earlier, later + 1)
    reach = np.maximum.accumulate(reach)  # nodes 0 to i have all their neighbours before reach[i]
    cuts = [0, 1]
    while (end := cuts[-1]) < node_count:
        cuts.append(max(int(reach[end - 1]), end + 1))
    return np.array(cuts)


def _one_clique(program: Program) -> Chain:
    """One clique of all the nodes. Effects and features join each part of the data to the rest."""
    nodes, operator = program.norm.size, program.operator
    products = products_for(operator)
    if not program.separable:
        return _not_built(math.inf, 0)
    # Not every entry gives a piece of z, so this quick count takes only half of them.
    if (least_work := _work(len(operator) / 2, nodes)) > MAX_WORK:
        return _not_built(least_work, len(operator))
    pieces = DualPieces(program)
    unknowns = len(pieces) + len(pieces.independent_effects) + len(free_weights(program.norm))
    return Chain(
        order=np.arange(nodes),
        cuts=np.array([0, 0, nodes]),
        owner=np.zeros(len(operator), int),
        work=_work(unknowns, nodes) + products.work_of_couplings(unknowns, nodes),
        side=max(unknowns, nodes),
        products=products,
    )


def _not_built(work: float, side: int) -> Chain:
    """A chain of which only the cost is given, since that is already too high."""
    empty = np.zeros(0, int)
    return Chain(empty, empty, empty, work, int(side))


def _work(unknowns: Any, nodes: Any) -> float:
    """The cost of a step, for cliques with these numbers of unknowns and of nodes."""
    per_entry = WORK_PER_NEWTON_ENTRY + WORK_PER_CUBED_UNKNOWN * unknowns
    newton_systems = np.square(unknowns, dtype=float) * per_entry
    scalings = WORK_PER_CUBED_NODE * np.power(nodes, 3.0)
    return float(np.sum(WORK_PER_CLIQUE + newton_systems + scalings))
