"""The dual's first unknowns, which are the z of the entries, cut into pieces on which f* is smooth."""

from __future__ import annotations

import numpy as np

from convexmc.linalg.arrays import Indices, Vector
from convexmc.program.functions import Box
from convexmc.program.program import Program
from convexmc.program.sums import summed


class Unknowns:
    """One unknown for each entry of a finite function, and one for each end of each box.

    Unknown s is a part of z[`entry[s]`], and `function` is a sum of one term for each. Optimal
    effects need `balance` @ unknowns = 0, and are the multipliers of those equations, for the
    `columns` of C.
    """

    def __init__(self, program: Program) -> None:
        pieces = [
            (part.subset(t := np.flatnonzero(part.weights)), own.start + t)
            for part, own in program.function.parts
            if part.finite
        ]
        pieces += [] if program.function.finite else _ends_of_boxes(program)
        self.function = summed([function for function, _ in pieces])
        self.entry: Indices = np.concatenate([entries for _, entries in pieces])
        #: Which unknowns are of entries that see X. The others are of effects alone.
        self.sees_matrix = self.entry < len(program.operator)
        #: About how large each is, at most.
        self.sizes = np.where(self.function.weights > 0, self.function.weights, 1.0)
        self.columns: Indices = program.design.independent
        self.balance = program.design.matrix[self.entry][:, self.columns].T.tocsr()
        self._count = len(program.operator)

    def __len__(self) -> int:
        return len(self.entry)

    def dual(self, unknowns: Vector) -> Vector:
        """z, for the entries of A(X)."""
        return np.bincount(self.entry, unknowns, self._count)[: self._count].astype(float)


def _ends_of_boxes(program: Program) -> list[tuple[Box, Indices]]:
    """Boxes of width 0, lower ends and upper ends, each with its entries.

    Of the ends in one group only the tightest is kept, since the others would have no multiplier.
    """
    own, (low, high), index = program.function.domain, program.domain, program.groups.number
    lowest, highest = (own.low == low) & (low > -np.inf), (own.high == high) & (high < np.inf)
    pinned = lowest & highest & (low == high)
    unpinned = ~np.isin(index, index[pinned])
    far = np.full(len(low), np.inf)
    kinds = (pinned, low, high), (lowest & unpinned, low, far), (highest & unpinned, -far, high)
    pieces: list[tuple[Box, Indices]] = []
    for chosen, below, above in kinds:
        t = np.flatnonzero(chosen)[np.unique(index[chosen], return_index=True)[1]]
        pieces.append((Box.between(below[t], above[t]), t))
    return pieces
