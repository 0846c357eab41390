"""The norm of X as a function of the positive semidefinite matrix G = WWᵀ that holds it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector, power_of_two
from convexmc.linalg.lowrank import row_lengths, svd, trim
from convexmc.program.weights import FixedWeights, Weights


class BlockNorm:
    """‖X‖ is the least σ(diag G)/2 over the G ⪰ 0 that hold X.

    Here σ(a) is the largest ⟨p, a⟩ over the weights p. They come in one or two sets, the `sides`.

    - With two sides, for the rows and the columns, W stacks U on V, and X = UVᵀ is the corner of G.
      Weights that are all 1 give the trace norm, and two simplices give the max norm.
    - With one side, X is G itself, and so is positive semidefinite. Weights of 2 give its trace.

    The formulas here hold for any sets of weights. If every set is one point, `BlockNorm(*sides)`
    gives a `FixedBlockNorm`, which has tighter ones.
    """

    #: Whether there is only one choice of weights, as in a trace norm.
    fixed: ClassVar[bool] = False

    def __new__(cls, *sides: Weights) -> Any:
        is_trace_norm = sides and all(side.fixed for side in sides)  # unpickling gives no sides
        return super().__new__(FixedBlockNorm if is_trace_norm else cls)

    def __init__(self, *sides: Weights) -> None:
        self.sides = sides
        ends = [0, *accumulate(len(side.centre) for side in sides)]
        #: The rows of W that belong to each side.
        self.slices = [slice(start, end) for start, end in pairwise(ends)]
        #: The number of rows of W, and the shape of X.
        self.size: int = ends[-1]
        self.shape: Shape = len(sides[0].centre), len(sides[-1].centre)
        #: Whether X is the corner of G, and not G itself.
        self.rectangular = len(sides) == 2
        #: How many rows of W make one row of a factor of X. It is 2 if X is complex.
        self.copies = sides[0].copies
        #: One choice of the weights, and the least and the most that each can be.
        self.centre: Vector = np.concatenate([side.centre for side in sides])
        self.low: Vector = np.concatenate([side.low for side in sides])
        self.high: Vector = np.concatenate([side.high for side in sides])

    def split(self, stacked: Matrix) -> tuple[Matrix, Matrix]:
        """The rows of W that are the left factor of X, and those that are the right factor."""
        return stacked[self.slices[0]], stacked[self.slices[-1]]

    def stack(self, left: Matrix, right: Matrix) -> Matrix:
        """W, from the factors of X. This undoes `split`."""
        return np.concatenate((left, right)[: len(self.sides)])

    def add_to(self, stacked: Matrix, left: Matrix, right: Matrix) -> Matrix:
        """Add gradients in the two factors to a gradient in W, in place, and return that."""
        stacked[self.slices[0]] += left
        stacked[self.slices[-1]] += right
        return stacked

    def by_side(self, method: Callable[..., Vector], *vectors: Vector) -> Vector:
        """The results of `method(side, *pieces)` on each side's piece of the vectors, joined."""
        pairs = zip(self.sides, self.slices, strict=True)
        return np.concatenate([method(side, *(v[own] for v in vectors)) for side, own in pairs])

    def feasible(self, guess: Sequence[Vector] | None) -> Vector:
        """`Weights.feasible` of each side's guess, or else of its centre, as one vector."""
        guessed = self.centre if guess is None else self.stack(*guess)
        return self.by_side(lambda side, p: side.feasible(p), guessed)

    def of_factors(self, left: Matrix, right: Matrix) -> float:
        """An upper bound on ‖left @ right.T‖, attained by the best factorisation.

        Scaling one factor up and the other down leaves X as it is, and at the best such scaling the
        mean of the two sides' supports is their geometric mean.
        """
        size = self.sides[0].root_mean_square(row_lengths(left))
        size *= self.sides[-1].root_mean_square(row_lengths(right))
        return size * len(self.sides) / 2  # with one side, σ(diag G)/2 counts the one factor once

    def of_cells(self, rows: Indices, cols: Indices, entries: Vector) -> float:
        """An upper bound on the norm of a sparse rectangular matrix, given each of its cells once.

        It is `of_factors` for X = I·X or X = X·I, whichever is less.
        """
        (n, m), p, q = self.shape, self.sides[0], self.sides[-1]
        by_rows = p.root_mean_square(_lengths(rows, entries, n)) * math.sqrt(q.total)
        by_cols = q.root_mean_square(_lengths(cols, entries, m)) * math.sqrt(p.total)
        return min(by_rows, by_cols)

    @property
    def over_frobenius(self) -> float:
        """A number c with ‖D‖ ≤ c·‖D‖_F for every rectangular D.

        Write D = I·D. The first factor has size √Σp, and the second at most √(max q)·‖D‖_F. The
        same goes for D = D·I.
        """
        p, q = self.sides[0], self.sides[-1]
        return math.sqrt(min(p.total * q.high.max(), q.total * p.high.max()))

    def attaining(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Factors for which σ(diag G)/2 is at most `of_factors`.

        They give the same X, except in rows and columns of weight 0, which may become zeros.
        """
        left_size, right_size = (
            side.root_mean_square(row_lengths(factor)) or 1.0
            for side, factor in ((self.sides[0], left), (self.sides[-1], right))
        )
        return left * math.sqrt(right_size / left_size), right * math.sqrt(left_size / right_size)

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
        """The factors without spare columns: see `linalg.lowrank.trim`.

        Rows that are shorter than the longest are free to hold anything that leaves X as it is, so
        the factors of a max-norm optimum often have more columns than X has rank. The one factor of
        a semidefinite X has no such freedom.
        """
        return trim(left, right, cut) if self.rectangular else (left, right)

    def chosen_weights(self, weights: tuple[Vector, Vector] | None) -> tuple[Vector, Vector] | None:
        """What a candidate must keep of its choice of weights, for a proof."""
        return weights

    def in_units(self) -> tuple[BlockNorm, list[float]]:
        """The norm with weights of ordinary size, and the unit of each side's weights.

        Weights that can move are probabilities, so they stay as they are.
        """
        return self, [1.0] * len(self.sides)

    def balanced(
        self, left: Matrix, right: Matrix, weights: Vector | None = None
    ) -> tuple[Matrix, Matrix]:
        """Factors of left @ right.T that attain its trace norm under these weights, or the centre.

        They come from its singular vectors, largest value first. Rows of weight 0 become zeros.
        """
        a, b = self.split(np.sqrt(self.centre if weights is None else weights)[:, None])
        u, values, v = svd(a * left, b * right)
        roots = np.sqrt(values)
        left, right = u * roots / np.where(a > 0, a, np.inf), v * roots / np.where(b > 0, b, np.inf)
        return self.split(self.stack(left, right))  # with one side, the two must be the same


class FixedBlockNorm(BlockNorm):
    """A weighted trace norm: each side has just one vector of weights, its `centre`."""

    fixed = True

    def of_factors(self, left: Matrix, right: Matrix) -> float:
        """The norm is a sum over the columns of the factors, and each can be scaled by itself."""
        left_lengths = np.sqrt(self.sides[0].centre @ np.square(left))
        right_lengths = np.sqrt(self.sides[-1].centre @ np.square(right))
        return float(left_lengths @ right_lengths) * len(self.sides) / 2

    def of_cells(self, rows: Indices, cols: Indices, entries: Vector) -> float:
        (n, m), (root_p, root_q) = self.shape, self.split(np.sqrt(self.centre))
        scaled = entries * root_p[rows] * root_q[cols]
        return float(min(_lengths(rows, scaled, n).sum(), _lengths(cols, scaled, m).sum()))

    def attaining(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        return self.balanced(left, right)

    def trimmed(self, left: Matrix, right: Matrix, cut: float) -> tuple[Matrix, Matrix]:
        """Every column adds to the norm, so those of an optimum are never spare."""
        return left, right

    def chosen_weights(self, weights: tuple[Vector, Vector] | None) -> None:
        """There is no choice to keep."""

    def in_units(self) -> tuple[BlockNorm, list[float]]:
        """Each side's weights get a mean of about 1."""
        units = [power_of_two(float(side.centre.mean())) for side in self.sides]
        sides = zip(self.sides, units, strict=True)
        return BlockNorm(*(FixedWeights(side.centre / unit) for side, unit in sides)), units


def _lengths(index: Indices, entries: Vector, count: int) -> Vector:
    """The Euclidean length of each of `count` rows, where entry t is in the row index[t]."""
    unit = float(np.abs(entries).max(initial=0.0)) or 1.0  # so that no square vanishes
    return unit * np.sqrt(np.bincount(index, np.square(entries / unit), count))
