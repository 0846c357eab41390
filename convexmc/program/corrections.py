"""Corrections: matrices that are added to X, to take some entries exactly to chosen values.

Rounded entries never meet an equality, and a solver's may miss an inequality too. So a proof shows
that a correction exists, and bounds its norm, without forming it. A `Corrector` holds what it needs
for that, and each operator says which one it has.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import EPS, UNDERFLOW, Mask, Vector, as_dense
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.program.norm import BlockNorm

#: The most entries whose Gram matrix is factorised, to prove that X can give them any values.
MAX_EXACT_ENTRIES = 4000


class Reach(IntEnum):
    """What a correction is allowed to change."""

    #: Nothing that a loss or a bound can see. That is so if X must stay semidefinite, say.
    NOTHING = 0
    #: Only the cells that are entries. Bounds on the other cells might not survive a change.
    CELLS = 1
    ANYTHING = 2


class Correction(NamedTuple):
    """A bound on a correction's `norm`, and on its `spill`: the change in each entry not moved."""

    norm: float
    spill: Vector | float = 0.0


class Corrector(NamedTuple):
    """The entries that `moves` marks can be given any values, so long as each group stays equal.

    `bound` takes the most that each of them is to change by, with a 0 for every other entry.
    """

    moves: Mask
    bound: Callable[[Vector], Correction]

    @classmethod
    def none(cls, count: int) -> Corrector:
        """The corrector that can move none of `count` entries."""
        return cls(np.zeros(count, bool), lambda distances: Correction(0.0))


def least_norm_corrector(operator: Any, wanted: Mask, norm: BlockNorm) -> Corrector | None:
    """The corrector of the `wanted` entries of an operator, if they are proven independent.

    Let the matrix M take X to one entry of each wanted group, with its rows scaled to a length of
    about 1. If M has a least singular value σ > 0, then any change d of those scaled entries comes
    from some correction D with ‖D‖_F ≤ |d|/σ. By the Cauchy–Schwarz inequality, D changes any other
    entry by at most the length of its row times ‖D‖_F.
    """
    lengths, first = operator.row_lengths, operator.groups.first
    moves = wanted & (lengths > 0)  # a row of zeros gives an entry that is exactly 0 already
    rows = first[moves[first]]
    if not 0 < len(rows) <= math.prod(operator.shape):
        return None
    scales = np.exp2(-np.ceil(np.log2(lengths[rows])))  # powers of two, which round nothing
    sigma = _least_singular_value(operator, rows, scales)
    if not sigma > 0:
        return None

    def bound(distances: Vector) -> Correction:
        # The length is off by a rounding for each entry. The 64 covers the few other operations.
        length = float(np.hypot.reduce(distances[rows] * scales)) * (1 + (len(rows) + 64) * EPS)
        frobenius = length / sigma + UNDERFLOW
        return Correction(norm.over_frobenius * frobenius, np.where(moves, 0, lengths * frobenius))

    return Corrector(moves, bound)


def _least_singular_value(operator: Any, rows: Any, scales: Vector) -> float:
    """A lower bound on σ, or 0. Its square is the least eigenvalue of the Gram matrix K = MMᵀ.

    Gershgorin's theorem settles a K of any size that is nearly diagonal. Any other is factorised.
    """
    gram = operator.gram(rows)
    if gram is None:
        return 0.0
    gram = gram * scales * scales[:, None]
    # Entry (s, t) is off by this share of the product of two rows' lengths, which are at most 1. So
    # the error has a norm of at most that share times the number of rows. Underflow is far less.
    error = operator.gram_roundings * EPS * len(rows)
    row_sums = abs(gram) @ np.ones(len(rows)) * (1 + (len(rows) + 2) * EPS)
    least = float((2 * gram.diagonal() - row_sums).min())
    if least < gram.diagonal().min() / 2 and len(rows) <= MAX_EXACT_ENTRIES:
        least = max(least, least_eigenvalue(as_dense(gram)))
    return math.sqrt(max(least - error, 0.0))
