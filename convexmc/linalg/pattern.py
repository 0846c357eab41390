"""The products that first-order methods spend their time in, for a fixed set of cells.

There are two: sampling a product of factors at the cells, and multiplying by a matrix that is 0
outside them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector
from convexmc.linalg.bands import DenseBand, SparseBand
from convexmc.linalg.threads import Threads

_SMALL_CELLS = 40_000  # up to here, dense products win at any density
_DENSE_SHARE = 0.2  # from here, a dense array is faster than a sparse one, and about as large
_ROW_WORK = 4  # writing a row of a product costs about as much as this many cells
_THREAD_WORK = 55_000  # products per call, below which threads only fight over Python's lock


class Pattern:
    """The cells (rows[t], cols[t]), sorted by row and then by column. A cell may repeat.

    The rows are cut into `bands` of equal work, one for each of its `threads`.
    """

    def __init__(self, rows: Indices, cols: Indices, shape: Shape) -> None:
        self.rows, self.cols, self.shape, self.threads = rows, cols, shape, Threads(len(rows))
        dense = shape[0] * shape[1] <= max(_SMALL_CELLS, len(rows) / _DENSE_SHARE)
        kind = DenseBand if dense else SparseBand
        # For each row, its first cell, and the work in the rows before it.
        starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        work = starts + _ROW_WORK * np.arange(len(starts))
        equal_shares = np.linspace(0, work[-1], self.threads.count + 1)
        cuts = np.searchsorted(work, equal_shares).tolist()
        self.bands: list[DenseBand | SparseBand] = []
        for top, bottom in pairwise(sorted(set(cuts))):
            cells = slice(int(starts[top]), int(starts[bottom]))
            band_starts = starts[top : bottom + 1] - cells.start
            self.bands.append(kind(slice(top, bottom), cells, band_starts, cols[cells], shape[1]))

    @cached_property
    def _calls(self) -> int:
        """How many NumPy calls `sample` makes."""
        return sum(band.calls for band in self.bands)

    def sample(self, left: Matrix, right: Matrix) -> Vector:
        """The entries of left @ right.T at the cells."""
        entries = np.empty(len(self.rows), dtype=left.dtype)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)

        def fill(band: DenseBand | SparseBand) -> None:
            band.sample(left[band.rows], right, entries[band.cells])

        if entries.size * left.shape[1] >= _THREAD_WORK * self._calls:
            self.threads.map(fill, self.bands)
        else:
            for band in self.bands:
                fill(band)
        return entries

    def products(self, entries: Vector, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """(A @ right, Aᵀ @ left), for A = matrix(entries)."""
        times_right = np.empty((self.shape[0], right.shape[1]), np.result_type(entries, right))

        def multiply(band: DenseBand | SparseBand) -> Matrix:
            """Fill the band's rows of the first product, and return its term of the second."""
            block = band.matrix(entries[band.cells])
            times_right[band.rows] = block @ right
            return block.T @ left[band.rows]

        first_term, *other_terms = self.threads.map(multiply, self.bands)
        return times_right, sum(other_terms, first_term)

    def matrix(self, entries: Vector) -> Any:
        """A = Σ_t entries[t]·e_rows[t] e_cols[t]ᵀ, as something that has `@` and `.T`."""
        blocks = [band.matrix(entries[band.cells]) for band in self.bands]
        return _Banded(self, blocks) if len(blocks) > 1 else blocks[0]


@dataclass(frozen=True)
class _Banded:
    """A matrix that is stored as one block of rows for each band, or the transpose of one."""

    pattern: Pattern
    blocks: list[Any]
    transposed: bool = False

    @property
    def T(self) -> _Banded:
        return _Banded(self.pattern, [block.T for block in self.blocks], not self.transposed)

    def __matmul__(self, dense: Matrix) -> Matrix:
        in_threads, dense = self.pattern.threads.map, np.ascontiguousarray(dense)
        if not self.transposed:
            return np.concatenate(in_threads(lambda block: block @ dense, self.blocks))
        pairs = list(zip(self.blocks, self.pattern.bands, strict=True))
        total, *others = in_threads(lambda pair: pair[0] @ dense[pair[1].rows], pairs)
        for part in others:
            total += part
        return total
