"""Bounds on the prediction: low ≤ P_ij ≤ high in every cell, seen or not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector, brief, real_array
from convexmc.linalg.errors import OptionError, TooLargeError
from convexmc.problem.labels import axis_labels, is_frame, picked
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells, product_error

#: The most cells that bounds are kept in. Each proof, and each iteration, looks at them all.
MAX_CELLS = 100_000_000

_BLOCK = 2**17  # cells that are formed at a time


class Limits(NamedTuple):
    """Bounds in the cells of the observations alone, one pair for each: a relaxation of a `Box`."""

    low: Vector
    high: Vector

    def at(self, cells: Cells) -> Limits:
        """The bounds of each observation."""
        return self


class Box(NamedTuple):
    """The bounds of every cell, as two matrices that broadcast. An infinite one is no bound."""

    low: Matrix
    high: Matrix

    def __repr__(self) -> str:
        return brief(self, "low", "high")

    @classmethod
    def checked(cls, bounds: Any, data: Observations) -> Box:
        """A user's pair (low, high) of numbers, arrays or None."""
        shape = data.shape
        if isinstance(bounds, str) or not np.iterable(bounds) or len(tuple(bounds)) != 2:
            raise OptionError("{bounds} must be a pair (low, high), got {!r:.60}", bounds)
        if shape[0] * shape[1] > MAX_CELLS:
            raise TooLargeError(
                "{bounds} need a pass over all {:,} x {:,} cells, which is past the limit of {:,}; "
                "solve without them, and clip the predictions",
                *(*shape, MAX_CELLS),
            )
        low, high = (
            real_array("bounds", np.atleast_2d(none if end is None else _aligned(end, data)), 2)
            for end, none in zip(bounds, (-np.inf, np.inf), strict=True)
        )
        for end in low, high:
            end.flags.writeable = False
            if any(side not in (1, whole) for side, whole in zip(end.shape, shape, strict=True)):
                raise OptionError("{bounds} of shape {} do not broadcast to {}", end.shape, shape)
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise OptionError("{bounds} must have low <= high in every cell, and no NaN")
        return cls(low, high)

    def at(self, cells: Cells) -> Limits:
        """The bounds of each of these cells."""
        return Limits(*(np.broadcast_to(end, cells.shape)[cells.rows, cells.cols] for end in self))

    def overshoots(
        self, left: Matrix, right: Matrix, margin: float = 0.0, rounding: int = 1
    ) -> tuple[sp.coo_array, sp.coo_array]:
        """How far P = left @ right.T is below `low`, and above `high`, wherever that is positive.

        Each is raised by `margin`, and by `rounding` times a bound on its error.
        """
        u, v = product_error(left, right)
        shape, height = (len(left), len(right)), _BLOCK // len(right) + 1
        below, above = [], []
        for rows in (slice(top, top + height) for top in range(0, len(left), height)):
            block, slack = left[rows] @ right.T, rounding * u[rows, None] * v + margin
            low, high = (np.broadcast_to(end, shape)[rows] for end in self)
            below.append(sp.coo_array(np.maximum(low - block + slack, 0)))
            above.append(sp.coo_array(np.maximum(block - high + slack, 0)))
        return sp.vstack(below, "coo"), sp.vstack(above, "coo")


def _aligned(end: Any, data: Observations) -> Any:
    """A DataFrame in the order of the data's labels. Anything else is unchanged."""
    if not is_frame(end):
        return end
    matrix = real_array("bounds", end, 2)
    for axis, wanted in enumerate((data.row_labels, data.col_labels)):
        found = axis_labels(end, axis, None) if len(matrix) > 1 else None
        matrix = picked(matrix, found, wanted, "bounds").T
    return matrix
