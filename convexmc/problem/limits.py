"""Bounds on the predicted matrix P: low ≤ P_ij ≤ high in every cell, observed or not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexmc.interface.checks import real_array
from convexmc.interface.display import brief
from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.frames import axis_labels, is_frame
from convexmc.problem.labels import picked
from convexmc.problem.observations import Observations

#: The most cells that bounds are kept in. Each proof, and each iteration, looks at them all.
MAX_CELLS = 100_000_000


class Limits(NamedTuple):
    """The bounds of every cell, as two matrices that broadcast. An infinite one is no bound."""

    low: Matrix
    high: Matrix

    def __repr__(self) -> str:
        return brief(self, "low", "high")

    @classmethod
    def checked(cls, bounds: Any, data: Observations) -> Limits:
        """A user's pair (low, high), checked. Each is a number, an array, or None for no bound."""
        shape = data.shape
        pair = tuple(bounds) if np.iterable(bounds) and not isinstance(bounds, str) else ()
        if len(pair) != 2:
            raise OptionError("{bounds} must be a pair (low, high), got {!r:.60}", bounds)
        if shape[0] * shape[1] > MAX_CELLS:
            raise TooLargeError(
                "{bounds} need a pass over all {:,} x {:,} cells, which is past the limit of {:,}; "
                "solve without them, and clip the predictions",
                *(*shape, MAX_CELLS),
            )
        low, high = (
            real_array("bounds", np.atleast_2d(default if end is None else _aligned(end, data)), 2)
            for end, default in zip(pair, (-np.inf, np.inf), strict=True)
        )
        for end in low, high:
            end.flags.writeable = False
            if any(side not in (1, whole) for side, whole in zip(end.shape, shape, strict=True)):
                raise OptionError("{bounds} of shape {} do not broadcast to {}", end.shape, shape)
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise OptionError("{bounds} must have low <= high in every cell, and no NaN")
        return cls(low, high)


def _aligned(end: Any, data: Observations) -> Any:
    """A DataFrame in the order of the data's labels. Anything else is unchanged."""
    if not is_frame(end):
        return end
    matrix = real_array("bounds", end, 2)
    # Each pass orders the rows and then transposes, so the second orders the columns and restores
    # the orientation. A single row or column is broadcast, so its label is ignored.
    for axis, wanted in enumerate((data.row_labels, data.col_labels)):
        found = axis_labels(end, axis, None) if len(matrix) > 1 else None
        matrix = picked(matrix, found, wanted, "bounds").T
    return matrix
