"""The dual vector z, split into pieces on which the conjugate f* is smooth.

z has one number for each entry of A(X) + Cθ, which the fit f takes. C is the design matrix of the
effects θ.

Newton's method needs a smooth objective. The conjugate of a loss is smooth inside its domain. But
that of a box low ≤ x ≤ high is max(low·z, high·z), which has a kink at 0. So such a z is written as
the sum of a piece that is at most 0, for the lower end, and one that is at least 0, for the upper.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Mask, Vector
from convexmc.program.functions import Box, Separable
from convexmc.program.program import Program
from convexmc.program.sums import summed


class DualPieces:
    """One piece for each entry of a loss that has a weight, and one for each end of a box.

    An entry whose box is a single point has just one piece, which may have either sign. It
    has none if it is among those that are `implied` by the others.
    """

    def __init__(self, program: Program, implied: Indices | Sequence[int] = ()) -> None:
        parts = _losses(program) + _ends_of_boxes(program, implied)
        #: A separable function whose conjugate takes the pieces.
        self.function = summed([function for function, _ in parts])
        #: Piece s is a part of z[entry[s]].
        self.entry: Indices = np.concatenate([entries for _, entries in parts])
        #: The usual size of each piece.
        self.sizes = np.where(self.function.weights > 0, self.function.weights, 1.0)
        #: The effects whose columns of C span all the others.
        self.independent_effects: Indices = program.design.independent
        design_rows = program.design.matrix[self.entry]
        #: The constraint Cᵀz = 0, as a matrix that takes the pieces. It has a row for each of the
        #: independent effects, and those effects are its multipliers.
        self.design_constraint = design_rows[:, self.independent_effects].T.tocsr()
        self._count = len(program.operator)

    def __len__(self) -> int:
        return len(self.entry)

    def joined(self, pieces: Vector) -> Vector:
        """The z whose pieces have these values, for the entries of A(X)."""
        return np.bincount(self.entry, pieces, self._count)[: self._count].astype(float)


def _losses(program: Program) -> list[tuple[Separable, Indices]]:
    """Each part of f, kept on the entries where it is a loss, with those entries.

    A loss is finite for every x, so nothing is kept of a box. An entry that has only the slope 0,
    as one of weight 0 does, must have z = 0, and so needs no piece.
    """
    losses = []
    for part, span in program.function.parts:
        low, high = part.domain
        is_unlimited = (low == -np.inf) & (high == np.inf)
        kept = np.flatnonzero(is_unlimited & (part.slopes.low < part.slopes.high))
        losses.append((part.subset(kept), span.start + kept))
    return losses


def _ends_of_boxes(program: Program, implied: Any) -> list[tuple[Separable, Indices]]:
    """The equalities, the lower ends and the upper ends: each as a box, with its entries.

    A group is a set of entries that are always equal. Of the ends in one group only the tightest is
    kept, since the others would have a multiplier of 0. Any of the three boxes may be empty.
    """
    own, group = program.function.domain, program.groups.number  # `own` is each entry's interval
    low, high = program.domain  # this is the intersection of the intervals in its group
    is_lower_end = (own.low == low) & (low > -np.inf)
    is_upper_end = (own.high == high) & (high < np.inf)
    is_equality = is_lower_end & is_upper_end & (low == high)
    has_no_equality = ~np.isin(group, group[is_equality])
    unlimited = np.full(len(low), np.inf)

    def one_in_each_group(chosen: Mask, lower: Vector, upper: Vector) -> tuple[Box, Indices]:
        first = np.unique(group[chosen], return_index=True)[1]
        entries = np.flatnonzero(chosen)[first]
        return Box.between(lower[entries], upper[entries]), entries

    return [
        one_in_each_group(is_equality & ~np.isin(group, group[list(implied)]), low, high),
        one_in_each_group(is_lower_end & has_no_equality, low, unlimited),
        one_in_each_group(is_upper_end & has_no_equality, -unlimited, high),
    ]
