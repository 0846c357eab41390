"""Parts of the data that share no row and no column.

They are the connected components of the graph that has a node for each row and each column, and an
edge for each observed cell.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.interface.checks import MAX_DENSE_CELLS
from convexmc.linalg.lowrank import trim
from convexmc.program.program import Program
from convexmc.solvers.protocol import Iterate

_NEGLIGIBLE = 1e-7  # a column this much shorter than the longest adds only rounding to X
_MOST_NUMBERS = MAX_DENSE_CELLS // 10  # in the factors, of which a proof makes several copies


def separated(program: Program, iterate: Iterate) -> Iterate:
    """The iterate with columns of its own for each part, unless they would not fit in memory.

    Parts that share columns have the same objective, but X is then arbitrary between them, where
    the data say nothing. With columns of their own it is 0 there.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import

    cells: Any = program.operator
    count, part = connected_components(cells.graph(), directed=False)
    if count == 1:
        return iterate
    # Node k is row k of the stacked factors. A piece is a part's nodes, and its rows of the factors
    # with no more columns than that part of X has rank.
    old, pieces = iterate.candidate, []
    factors, n = np.vstack([old.left, old.right], dtype=float), len(old.left)
    nodes_by_part = np.argsort(part, kind="stable")
    for nodes in np.split(nodes_by_part, np.cumsum(np.bincount(part))[:-1]):
        left, right = factors[nodes[nodes < n]], factors[nodes[nodes >= n]]
        pieces.append((nodes, np.vstack(trim(left, right, _NEGLIGIBLE))))
    # Each part's piece of the factors goes in the columns after those of the part before.
    ends = np.cumsum([piece.shape[1] for _, piece in pieces])
    if len(factors) * ends[-1] > _MOST_NUMBERS:
        return iterate
    factors = np.zeros((len(factors), ends[-1]))
    for (nodes, piece), end in zip(pieces, ends, strict=True):
        factors[nodes, end - piece.shape[1] : end] = piece
    left, right = np.split(factors, [n])
    return iterate._replace(candidate=replace(old, left=left, right=right))
