"""Parts of the data that share no row and no column.

They are the connected components of the graph that has a node for each row and each column, and an
edge for each observed cell. The rows of X are the first nodes and its columns are the rest, so node
k is row k of the factors of X = UVᵀ, with U stacked on V.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix
from convexmc.linalg.lowrank import trim
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.protocol import Iterate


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
    old = iterate.candidate
    factors, n = np.vstack([old.left, old.right], dtype=float), len(old.left)
    part_ends = np.cumsum(np.bincount(part))
    nodes_of_parts = np.split(np.argsort(part, kind="stable"), part_ends[:-1])
    pieces = [_piece(factors, nodes, n) for nodes in nodes_of_parts]

    # Each part's piece goes in the columns after those of the part before.
    column_ends = np.cumsum([piece.shape[1] for piece in pieces])
    if len(factors) * column_ends[-1] > tuning.SEPARATED_NUMBERS:
        return iterate
    factors = np.zeros((len(factors), column_ends[-1]))
    for nodes, piece, end in zip(nodes_of_parts, pieces, column_ends, strict=True):
        factors[nodes, end - piece.shape[1] : end] = piece
    left, right = np.split(factors, [n])
    return iterate._replace(candidate=replace(old, left=left, right=right))


def _piece(factors: Matrix, nodes: Indices, n: int) -> Matrix:
    """Stacked factors of one part of X, with as few columns as its rank. X has n rows."""
    left, right = factors[nodes[nodes < n]], factors[nodes[nodes >= n]]
    return np.vstack(trim(left, right, tuning.SEPARATED_CUT))
