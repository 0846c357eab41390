"""The norm of X as a function of the positive semidefinite matrix G = WWᵀ that holds it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Shape, Vector
from convexmc.linalg.lowrank import row_lengths, svd
from convexmc.program.weights import Weights


class BlockNorm:
    """‖X‖ is the least σ(diag G)/2 over the G ⪰ 0 that hold X.

    Here σ(a) is the largest ⟨p, a⟩ over the weights p. They come in one or two sets, the `sides`.

    - With two sides, for the rows and the columns, W stacks U on V, and X = UVᵀ is the corner of G.
      Weights that are all 1 give the trace norm, and two simplices give the max norm.
    - With one side, X is G itself, and so is positive semidefinite. Weights of 2 give its trace.
    """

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
        #: Whether there is only one choice of weights, as in a trace norm.
        self.fixed = all(side.fixed for side in sides)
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
        mean of the two sides' supports is their geometric mean. With fixed weights each column can
        be scaled by itself.
        """
        rows, cols = self.sides[0], self.sides[-1]
        if self.fixed:
            left_lengths = np.sqrt(rows.centre @ np.square(left))
            right_lengths = np.sqrt(cols.centre @ np.square(right))
            size = float(left_lengths @ right_lengths)
        else:
            size = rows.root_mean_square(row_lengths(left))
            size *= cols.root_mean_square(row_lengths(right))
        return size * len(self.sides) / 2  # with one side, σ(diag G)/2 counts the one factor once

    def of_cells(self, rows: Indices, cols: Indices, entries: Vector) -> float:
        """An upper bound on the norm of a sparse rectangular matrix, given each of its cells once.

        It is `of_factors` for X = I·X or X = X·I, whichever is less.
        """
        if not entries.any():
            return 0.0
        (n, m), p, q = self.shape, self.sides[0], self.sides[-1]
        if self.fixed:
            scaled = entries * np.sqrt(p.centre)[rows] * np.sqrt(q.centre)[cols]
            return float(min(_lengths(rows, scaled, n).sum(), _lengths(cols, scaled, m).sum()))
        by_rows = p.root_mean_square(_lengths(rows, entries, n)) * math.sqrt(q.total)
        by_cols = q.root_mean_square(_lengths(cols, entries, m)) * math.sqrt(p.total)
        return min(by_rows, by_cols)

    def attaining(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """Factors of the same X, for which σ(diag G)/2 is at most `of_factors`."""
        if self.fixed:
            return self.balanced(left, right)
        left_size, right_size = (
            side.root_mean_square(row_lengths(factor)) or 1.0
            for side, factor in ((self.sides[0], left), (self.sides[-1], right))
        )
        return left * math.sqrt(right_size / left_size), right * math.sqrt(left_size / right_size)

    def balanced(
        self, left: Matrix, right: Matrix, weights: Vector | None = None
    ) -> tuple[Matrix, Matrix]:
        """Factors of left @ right.T that attain its trace norm under these weights, or the centre.

        They come from its singular vectors, largest value first. Rows of weight 0 become zeros.
        """
        a, b = self.split(np.sqrt(self.centre if weights is None else weights)[:, None])
        u, values, v = svd(a * left, b * right)
        roots = np.sqrt(values)
        return u * roots / np.where(a > 0, a, np.inf), v * roots / np.where(b > 0, b, np.inf)


def _lengths(index: Indices, entries: Vector, count: int) -> Vector:
    """The Euclidean length of each of `count` rows, where entry t is in the row index[t]."""
    unit = float(np.abs(entries).max()) or 1.0  # tiny entries must not vanish when squared
    return unit * np.sqrt(np.bincount(index, np.square(entries / unit), count))
