"""Where the observations come from: a target matrix, and a distribution over its cells."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import (
    finite_array,
    nonnegative,
    require_count,
    require_room,
    weight_array,
)
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared

Seed: TypeAlias = int | np.random.Generator

_DRAW_YOURSELF = "draw the indices yourself and pass them to Observations"


class Truncated:
    """min(1, |x − y|), the paper's bounded loss. It is not convex, so it only scores fits."""

    def value(self, x: Vector, y: Vector) -> Vector:
        """The loss of each prediction x of a value y."""
        return np.minimum(1, np.abs(x - y))

    def validate(self, y: Vector) -> None:
        """Accept any real values."""

    def __repr__(self) -> str:
        return "Truncated()"


class Distribution:
    """The chance p(i, j) of drawing each cell, in proportion to the given n × m matrix."""

    def __init__(self, chances: ArrayLike) -> None:
        given = weight_array("chances", chances, 2)
        self.chances: Matrix = given / given.sum()

    @classmethod
    def uniform(cls, shape: Shape) -> Distribution:
        """p(i, j) = 1/(nm)."""
        return cls.product(np.ones(shape[0]), np.ones(shape[1]))

    @classmethod
    def product(cls, p: ArrayLike, q: ArrayLike) -> Distribution:
        """p(i, j) ∝ p_i·q_j: the row and the column are drawn independently."""
        given = WeightedTraceNorm(p, q)
        require_room(len(given.p), len(given.q), _DRAW_YOURSELF)
        return cls(np.outer(given.p, given.q))

    @classmethod
    def two_block(cls, small: int, large: int) -> Distribution:
        """Two square blocks on the diagonal, each drawn half the time and uniformly within."""
        require_count("small", small)
        require_count("large", large)
        require_room(small + large, small + large, _DRAW_YOURSELF)
        chances = np.zeros((small + large, small + large))
        chances[:small, :small], chances[small:, small:] = 1 / small**2, 1 / large**2
        return cls(chances)

    @property
    def marginals(self) -> tuple[Vector, Vector]:
        """The chance of each row, and of each column."""
        return self.chances.sum(axis=1), self.chances.sum(axis=0)

    def norm(self, alpha: float = 0.5) -> WeightedTraceNorm:
        """The trace norm weighted by α·(true marginals) + (1 − α)·(uniform ones)."""
        return WeightedTraceNorm.smoothed(*self.marginals, alpha)

    def sample(
        self, target: ArrayLike, size: int, noise: float = 0.0, seed: Seed = 0
    ) -> Observations:
        """`size` cells of `target`, drawn with replacement.

        Each draw gets normal noise of its own, with standard deviation `noise`.
        """
        y, random = self._matrix("target", target), np.random.default_rng(seed)
        require_count("size", size)
        cells = random.choice(y.size, size, p=self.chances.ravel())
        values = y.take(cells) + nonnegative("noise", noise) * random.normal(size=size)
        rows, cols = np.divmod(cells, y.shape[1])
        return Observations(rows, cols, values, (y.shape[0], y.shape[1]))

    def population(self, target: ArrayLike) -> Observations:
        """Each cell that can be drawn, once, with its chance as its weight."""
        y, (rows, cols) = self._matrix("target", target), np.nonzero(self.chances)
        shape = y.shape[0], y.shape[1]
        return Observations(rows, cols, y[rows, cols], shape, self.chances[rows, cols])

    def expected_loss(
        self,
        matrix: ArrayLike,
        target: ArrayLike,
        loss: Loss | Truncated = Squared(),  # noqa: B008
    ) -> float:
        """L_p(X) = Σ_ij p(i, j)·ℓ(X_ij, Y_ij). `Squared` gives half the mean squared error."""
        drawn = self.chances > 0
        x, y = self._matrix("matrix", matrix)[drawn], self._matrix("target", target)[drawn]
        loss.validate(y)
        return float(self.chances[drawn] @ loss.value(x, y))

    def __repr__(self) -> str:
        return "Distribution({} x {})".format(*self.chances.shape)

    def _matrix(self, name: str, matrix: ArrayLike) -> Matrix:
        array = finite_array(name, matrix, 2)
        if array.shape != self.chances.shape:
            raise ValueError(f"{name} must have shape {self.chances.shape}, got {array.shape}")
        return array


def transductive_split(data: Observations, seed: Seed = 0) -> tuple[Observations, Observations]:
    """A uniformly random half of the observations to train on, and the other half to test on.

    Training gets the odd one. `WeightedTraceNorm.transductive` weighs by both halves' locations.
    """
    require_observations(data)
    if len(data) < 2:
        raise ValueError("a split needs at least 2 observations, one for each half")
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(data)), 2)
    return data.subset(train), data.subset(test)


def random_signal(n: int, rank: int = 2, seed: Seed = 0) -> Matrix:
    """An n × n matrix with random singular vectors, equal singular values and mean square 1."""
    require_count("rank", rank, most=n)
    require_room(n, n, _DRAW_YOURSELF)
    u, v = np.linalg.qr(np.random.default_rng(seed).normal(size=(2, n, rank)))[0]
    return u @ v.T * (n / np.sqrt(rank))
