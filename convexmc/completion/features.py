"""Features that a table itself supplies: the pattern of its cells, and the order of its lines."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.completion.centering import Centering
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix
from convexmc.problem.features import Features
from convexmc.problem.norms import Norm, WeightedTraceNorm
from convexmc.problem.observations import Observations

#: The names of the orders, by axis.
ORDERS = ("row-order", "column-order")
FEATURES = ("none", "covariance", "pattern", *ORDERS)

_PATTERN_LENGTH = 0.7  # beside a typical line's own feature, of length 1
# The power of the frequency by which a factor's cosines fall: 1 for a random walk, 2 for a trend.
_SMOOTHNESS = 1.5
_MOST_PERIODS = 500  # the cosines are a dense square matrix
_FEWEST_PERIODS = 8
_ALIKE = 0.5  # the correlation between neighbours from which their order is worth a trial


def with_features(name: str, data: Observations, norm: Norm) -> tuple[Norm, Features]:
    """The features of that name, on one side, and a norm with the other side's weights."""
    weights = [own / own.mean() for own in norm.weights(data.shape)]
    sides: list[Any] = [None, None]
    if name in ORDERS:
        axis = ORDERS.index(name)
        sides[axis] = _cosines(data.shape[axis])
    else:
        # The more numerous lines have the fewer values each, and so the more to gain.
        axis, seen = int(np.argmax(data.shape)), data.cells.totals(data.weights) > 0
        sides[axis] = _own_and_pattern(weights[axis], seen.T if axis else seen)
    weights[axis] = np.ones(sides[axis].shape[1])
    return WeightedTraceNorm(*weights), Features(*sides)


def _own_and_pattern(weights: Any, seen: Any) -> Any:
    """[diag(weights)^−½, c·N], where N is the pattern `seen` with rows of length 1.

    The first block alone would give the weighted trace norm. The second lets lines that were
    observed in the same places share a factor, as in Koren's SVD++.
    """
    own = np.divide(1, np.sqrt(weights), np.zeros(len(weights)), where=weights > 0)
    lengths = _PATTERN_LENGTH / np.sqrt(np.maximum(seen.sum(axis=1), 1))
    return sp.hstack([sp.diags_array(own), sp.diags_array(lengths) @ seen], format="csr")


def _cosines(size: int) -> Matrix:
    """The discrete cosines, with the fast ones short, so that smooth factors cost the least."""
    if size > _MOST_PERIODS:
        message = "an order of {:,} lines is past the limit of {:,}; leave out {features}"
        raise OptionError(message, size, _MOST_PERIODS)
    k = np.arange(size)
    waves = np.cos(np.pi * np.outer(k + 0.5, k) / size)
    return waves / np.linalg.norm(waves, axis=0) / (1 + k) ** _SMOOTHNESS


def telling_orders(data: Observations) -> list[str]:
    """The orders in which neighbouring lines are alike beyond their offsets, as years are."""
    x = Centering.fit(data, "offsets").apply(data)
    matrix = x.cells.totals(x.values * (x.weights > 0))
    found = []
    for name, lines in zip(ORDERS, (matrix, matrix.T.tocsr()), strict=True):
        if _FEWEST_PERIODS <= lines.shape[0] <= _MOST_PERIODS:
            a, b = lines[:-1], lines[1:]
            if (a * b).sum() > _ALIKE * ((a * a) * (b != 0) + (b * b) * (a != 0)).sum() / 2:
                found.append(name)
    return found
