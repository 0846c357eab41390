"""A problem without its empty rows and columns, which would only take memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, embedded_rows
from convexmc.program.candidate import Candidate
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, renumbered
from convexmc.program.program import Program, Term
from convexmc.proof.certificate import Certificate
from convexmc.solvers.protocol import used_shape


class Compact:
    """`program` is the given one on the rows and columns of X that are in use.

    Its optimum is the same, since dropping a row raises no norm, and a row of zeros adds none.
    That needs the entries to be cells of a rectangular X, and no bounds, since those hold in empty
    rows too. Any other program is kept whole.
    """

    def __init__(self, given: Program) -> None:
        self.program = self._given = given
        if given.bounds or not given.samples_cells or tuple(used_shape(given)) == given.shape:
            return
        cells: Any = given.operator
        # `rows` and `cols` are those in use, and (i, j) are the cells in their new numbering.
        (rows, i), (cols, j) = renumbered(cells.rows), renumbered(cells.cols)
        self._used = rows, cols
        sides = (
            side.restricted(used) for side, used in zip(given.norm.sides, self._used, strict=True)
        )
        term = Term(given.function, Entries(i, j, (len(rows), len(cols))), given.design.matrix)
        self.program = replace(given, terms=[term], norm=BlockNorm(*sides))

    def holds(self, candidate: Candidate) -> bool:
        """Whether the candidate's factors are 0 for the rows and columns that are dropped."""
        kept = self.restricted(candidate)
        nonzeros_kept = np.count_nonzero(kept.left) + np.count_nonzero(kept.right)
        nonzeros = np.count_nonzero(candidate.left) + np.count_nonzero(candidate.right)
        return nonzeros_kept == nonzeros

    def restricted(self, candidate: Any) -> Any:
        """A candidate or a guess for the given program, as one for the compact program."""
        return self._changed(candidate, lambda array, used, size: array[used])

    def expanded(self, proof: Certificate) -> Certificate:
        """A certificate of the compact program, as one of the given program."""
        return replace(proof, candidate=self._changed(proof.candidate, embedded_rows))

    def _changed(self, candidate: Any, change: Callable[[Matrix, Indices, int], Matrix]) -> Any:
        """The candidate, with `change(array, used, size)` applied to its factors and norm weights.

        `used` lists the rows, or columns, that are kept, and `size` is their number before any were
        dropped. The dual and the effects do not depend on that numbering, so they stay as they are.
        """
        if self.program is self._given:
            return candidate
        left, right = map(change, (candidate.left, candidate.right), self._used, self._given.shape)
        weights = candidate.weights and tuple(
            map(change, candidate.weights, self._used, self._given.shape)
        )
        return replace(candidate, left=left, right=right, weights=weights)
