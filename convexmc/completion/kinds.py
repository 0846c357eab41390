"""The kinds of a table's columns: numbers, counts and categories."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.completion.scales import PILE, TELLING, Mask, is_one_scale
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Vector
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss

KINDS = ("number", "count", "category")

_MOST_LEVELS = 1000  # each level of a category is a column of the matrix
_MOST_STARS = 10


def each_loss(loss: Loss, m: int) -> tuple[Loss, ...]:
    """The loss of each of m columns."""
    losses: tuple[Loss, ...] = getattr(loss, "losses", (loss,) * m)
    return losses


def column_name(data: Observations, j: int) -> str:
    """Column j, as a message should name it."""
    return data.name(data.col_labels, j)


def implied_kinds(data: Observations, loss: Loss) -> tuple[NDArray[Any], Vector | None]:
    """Each column's kind and then a new column's, and the levels that all categories share."""
    kind = [
        "category" if own.takes_labels else "number" if own.estimates else "count"
        for own in each_loss(loss, data.shape[1])
    ]
    kind.append(kind[0] if len(set(kind)) == 1 else "number")
    return np.array(kind, dtype=object), np.array([-1.0, 1.0])


def guessed_kinds(data: Observations) -> tuple[NDArray[Any], Vector | None]:
    """As `implied_kinds`. Whole numbers are counts, unless the table is on one rating scale."""
    y, cols, m = data.values, data.cols, data.shape[1]
    sizes = np.bincount(cols, minlength=m + 1)

    def only(holds: Mask) -> Mask:
        return np.bincount(cols[~holds], minlength=m + 1) == 0

    kind, answers = np.full(m + 1, "number", dtype=object), np.zeros(m + 1, dtype=bool)
    for no in 0.0, -1.0:
        own = only((y == no) | (y == 1))
        if own.all() and np.ptp(y):
            return np.full(m + 1, "category", dtype=object), np.array([no, 1.0])
        answers |= own & ~only(y == no) & ~only(y == 1) & (sizes >= TELLING)
    # Ratings start above 0 and end soon, which shows even if one end is seldom given.
    stars = len(y) >= TELLING and y.min() >= 1 and y.max() <= _MOST_STARS
    if answers.any() or not (stars or is_one_scale(data)):
        whole = only((y >= 0) & (y % 1 == 0))
        kind[whole & (whole.all() | (sizes >= PILE))] = "count"
    kind[answers] = "category"
    return kind, None


def checked_kind(data: Observations, j: int, kind: Any, loss: Loss | None) -> str:
    """The kind that the user gave column j, unless its values or the loss rule that out."""
    if loss:
        raise OptionError("{loss} fixes the kind of every column; leave it out, or {kinds}")
    if kind not in KINDS:
        raise OptionError("{kinds} takes {}, not {!r}", ", ".join(KINDS), kind)
    if kind == "count":
        y = data.values[data.cols == j]
        if (wrong := y[(y < 0) | (y % 1 != 0)]).size:
            raise ValueError(f"column {column_name(data, j)} holds {wrong[0]:g}, which is no count")
    return str(kind)


def category_levels(data: Observations, category: Mask, shared: Vector | None) -> dict[int, Vector]:
    """The values that each category can take. One with no value has none, and stays empty."""
    if shared is not None:
        return dict.fromkeys(np.flatnonzero(category).tolist(), shared)
    levels = {j: np.unique(data.values[data.cols == j]) for j in np.flatnonzero(category).tolist()}
    for j, own in levels.items():
        if len(own) > _MOST_LEVELS:
            message = (
                "column {0} has {1:,} different values, past the limit of {2:,} for a category; "
                'pass {ignore:"{0}"}'
            )
            raise OptionError(message, column_name(data, j), len(own), _MOST_LEVELS)
    return {j: own for j, own in levels.items() if own.size}
