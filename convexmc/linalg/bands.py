"""The cells in a band of neighbouring rows: one thread's share of a pattern, dense or sparse.

In both, `rows` and `cells` are the band's part of the pattern's rows and of its sorted cells. The
cells of row rows.start + i are those from starts[i] to starts[i + 1], in columns `cols`. The matrix
has `width` columns.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Matrix, Vector

_GATHER_CELLS = 16384  # factor rows gathered at a time: few calls, yet they stay in cache


class DenseBand:
    """A band with so many cells that dense products are the faster."""

    #: How many NumPy calls `sample` makes.
    calls = 1

    def __init__(self, rows: slice, cells: slice, starts: Indices, cols: Indices, width: int):
        self.rows, self.cells, self._shape = rows, cells, (len(starts) - 1, width)
        cell_rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        self._flat = cell_rows * width + cols  # each cell's position in the flattened band
        self._repeats = bool((self._flat[1:] == self._flat[:-1]).any())

    def sample(self, left: Matrix, right: Matrix, out: Vector) -> None:
        """Write the entries of left @ right.T at the cells to `out`."""
        (left @ right.T).take(self._flat, out=out, mode="clip")  # any other mode buffers `out`

    def matrix(self, entries: Vector) -> Matrix:
        """The matrix with these entries in its cells. Those of a repeated cell add up."""
        size = self._shape[0] * self._shape[1]
        if self._repeats:
            flat = np.bincount(self._flat, entries, size).astype(entries.dtype, copy=False)
        else:
            flat = np.zeros(size, dtype=entries.dtype)
            flat[self._flat] = entries
        return flat.reshape(self._shape)


class SparseBand:
    """A band in CSR form. It samples fastest when its rows are in order of their length."""

    def __init__(self, rows: slice, cells: slice, starts: Indices, cols: Indices, width: int):
        self.rows, self.cells, self._shape = rows, cells, (len(starts) - 1, width)
        self._cols = cols
        self._indices, self._starts = cols.astype(np.int32), starts.astype(np.int32)

    @property
    def calls(self) -> int:
        """How many NumPy calls `sample` makes."""
        return len(self._rectangles)

    def sample(self, left: Matrix, right: Matrix, out: Vector) -> None:
        """Write the entries of left @ right.T at the cells to `out`."""
        # A stack of matrix-vector products needs no copy of the left factor's rows.
        for rows, cells, cols in self._rectangles:
            np.matvec(right.take(cols, 0), left[rows], out=out[cells].reshape(cols.shape))

    def matrix(self, entries: Vector) -> Any:
        """The matrix with these entries in its cells. Those of a repeated cell add up."""
        return sp.csr_array((entries, self._indices, self._starts), shape=self._shape)

    @cached_property
    def _rectangles(self) -> list[tuple[slice, slice, Indices]]:
        """Runs of neighbouring rows with equally many cells, each of which is sampled in one call.

        A run is given by its rows, their cells, and a rectangular array of those cells' columns.
        """
        starts, lengths, rectangles = self._starts, np.diff(self._starts), []
        changes = 1 + np.flatnonzero(np.diff(lengths))
        for top, bottom in pairwise([0, *changes.tolist(), len(lengths)]):
            if length := int(lengths[top]):
                height = _GATHER_CELLS // length + 1
                for first, last in pairwise([*range(top, bottom, height), bottom]):
                    cells = slice(int(starts[first]), int(starts[last]))
                    cols = self._cols[cells].reshape(-1, length)
                    rectangles.append((slice(first, last), cells, cols))
        return rectangles
