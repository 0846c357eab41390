"""A chain of overlapping cliques that covers the observed cells.

Take the rows and the columns as the nodes of a graph, and the cells as its edges. A matrix with
that pattern is positive semidefinite just when it is a sum of such matrices, one on each clique
(Agler, Helton, McCullough and Rodman, 1988). A banded pattern has many small cliques, and most
others have one.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Indices
from convexmc.program.operators import Entries, ThroughFeatures
from convexmc.program.program import Program
from convexmc.solvers.interior.unknowns import Unknowns

# The costs of a step, in multiplications of the first-order solvers: of the calls for one clique,
# of a pair of its unknowns, of a triple, and of a triple of its nodes.
_CALLS, _PAIR, _TRIPLE, _NODE_TRIPLE = 5e6, 15.0, 0.02, 5.0
_PRODUCT = 0.3  # and of a pair of unknowns with one feature
#: The most work in a step. It is that of 10,000 observations in one clique: seconds, and 1 GB.
MAX_WORK = 2.5e10
#: About how much of that work is done in a second.
WORK_PER_SECOND = 3e9


class Chain(NamedTuple):
    """Clique k is the nodes order[cuts[k]:cuts[k + 2]]. `owner[t]` is that of observation t."""

    order: Indices
    cuts: Indices
    owner: Indices
    #: The cost of one Newton step, and the side of its largest dense matrix.
    work: float
    side: int


def chain(program: Program) -> Chain:
    """The level sets of the Cuthill–McKee order, or one clique if that is cheaper."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    if not program.plain:
        return _one_clique(program)
    cells: Any = program.operator
    longest = max(np.bincount(index).max() for index in (cells.rows, cells.cols))
    if (least := _work(longest / 2, 0)) > MAX_WORK:  # the cells of a row are in at most two cliques
        return _out_of_reach(least, longest)
    graph, ends = cells.graph(), cells.edges
    size, order = graph.shape[0], reverse_cuthill_mckee(graph, symmetric_mode=True)[::-1]
    first, last = np.sort(np.argsort(order)[ends], axis=0)
    reach = np.arange(1, size + 1)
    np.maximum.at(reach, first, last + 1)
    reach, levels = np.maximum.accumulate(reach), [0, 1]
    while levels[-1] < size:
        levels.append(max(int(reach[levels[-1] - 1]), levels[-1] + 1))

    def costed(cuts: Indices) -> Chain:
        owner = np.minimum(np.searchsorted(cuts, first, "right") - 1, len(cuts) - 3)
        widths = np.diff(cuts).astype(float)
        shared = np.pad(widths[1:-1] * (widths[1:-1] + 1) / 2, 1)
        unknowns = np.bincount(owner, minlength=len(cuts) - 2) + shared[:-1] + shared[1:]
        unknowns += size * (not program.norm.fixed)
        nodes = widths[:-1] + widths[1:]
        return Chain(order, cuts, owner, _work(unknowns, nodes), int(max(*unknowns, *nodes)))

    return min(costed(np.array([0, 0, size])), costed(np.array(levels)), key=lambda one: one.work)


def _one_clique(program: Program) -> Chain:
    """All the nodes together, since effects and features join every part of the data to the others.

    The work is infinite for a program that the method does not take.
    """
    nodes, operator = program.norm.size, program.operator
    if not (program.separable and isinstance(operator, Entries | ThroughFeatures)):
        return _out_of_reach(math.inf, 0)
    if (least := _work(len(operator) / 2, 0)) > MAX_WORK:
        return _out_of_reach(least, len(operator))
    order, cuts, owner = np.arange(nodes), np.array([0, 0, nodes]), np.zeros(len(operator), int)
    own = Unknowns(program)
    unknowns = len(own) + len(own.columns) + nodes * (not program.norm.fixed)
    products = unknowns**2 * nodes * _PRODUCT * isinstance(operator, ThroughFeatures)
    return Chain(order, cuts, owner, _work(unknowns, nodes) + products, max(unknowns, nodes))


def _out_of_reach(work: float, side: int) -> Chain:
    """A chain that is known to take too much work, and so is not built."""
    none = np.zeros(0, int)
    return Chain(none, none, none, work, int(side))


def _work(unknowns: Any, nodes: Any) -> float:
    """The cost of a step, for cliques of these sizes."""
    pairs = np.square(unknowns, dtype=float) * (_PAIR + _TRIPLE * unknowns)
    return float(np.sum(_CALLS + pairs + _NODE_TRIPLE * np.power(nodes, 3.0)))
