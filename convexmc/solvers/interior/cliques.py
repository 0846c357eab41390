"""A chain of overlapping cliques that covers the observed cells.

Take the rows and the columns as the nodes of a graph, and the cells as its edges. A matrix with
that pattern is positive semidefinite just when it is a sum of such matrices, one on each clique
(Agler, Helton, McCullough and Rodman, 1988). A banded pattern has many small cliques, and most
others have one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexmc.linalg.arrays import Indices
from convexmc.problem.forms import Problem

# The costs of a step, in multiplications of the first-order solvers: of the calls for one clique,
# of a pair of its unknowns, of a triple, and of a triple of its nodes.
_CALLS, _PAIR, _TRIPLE, _NODE_TRIPLE = 5e6, 15.0, 0.02, 5.0


class Chain(NamedTuple):
    """Clique k is the nodes order[cuts[k]:cuts[k + 2]]. `owner[t]` is that of observation t."""

    order: Indices
    cuts: Indices
    owner: Indices
    #: The cost of one Newton step, and the side of its largest dense matrix.
    work: float
    side: int


def chain(problem: Problem) -> Chain:
    """The level sets of the Cuthill–McKee order, or one clique if that is cheaper."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    graph, ends = problem.operator.graph(), problem.operator.ends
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
        unknowns += size * (not problem.norm.fixed)
        nodes = widths[:-1] + widths[1:]
        work = _CALLS + unknowns**2 * (_PAIR + _TRIPLE * unknowns) + _NODE_TRIPLE * nodes**3
        return Chain(order, cuts, owner, float(work.sum()), int(max(*unknowns, *nodes)))

    return min(costed(np.array([0, 0, size])), costed(np.array(levels)), key=lambda one: one.work)
