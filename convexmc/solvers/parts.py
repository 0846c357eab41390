"""Parts of the data that share no row and no column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.interface.checks import MAX_DENSE_CELLS
from convexmc.linalg.lowrank import trim
from convexmc.program.program import Program
from convexmc.solvers.protocol import Iterate

_NEGLIGIBLE = 1e-7  # a column this much shorter than the longest adds only rounding to X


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
    old, pieces = iterate.candidate, []
    factors, n = np.vstack([old.left, old.right], dtype=float), len(old.left)
    for nodes in np.split(np.argsort(part, kind="stable"), np.cumsum(np.bincount(part))[:-1]):
        own = trim(factors[nodes[nodes < n]], factors[nodes[nodes >= n]], _NEGLIGIBLE)
        pieces.append((nodes, np.vstack(own)))
    ends = np.cumsum([piece.shape[1] for _, piece in pieces])
    if len(factors) * ends[-1] > MAX_DENSE_CELLS // 10:
        return iterate
    factors = np.zeros((len(factors), ends[-1]))
    for (nodes, piece), end in zip(pieces, ends, strict=True):
        factors[nodes, end - piece.shape[1] : end] = piece
    left, right = np.split(factors, [n])
    return iterate._replace(candidate=replace(old, left=left, right=right))
