"""How complex a matrix is, and how much noise a class of matrices can fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import finite_array, nonnegative
from convexmc.interface.matrices import dense_matrix
from convexmc.problem.forms import NormBall
from convexmc.problem.norms import MaxNorm, Norm, TraceNorm
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.theory.sampling import Seed


class Estimate(NamedTuple):
    """A Monte Carlo mean, and its standard error."""

    mean: float
    standard_error: float

    @classmethod
    def of(cls, draws: ArrayLike) -> Estimate:
        """The estimate from independent draws."""
        values = finite_array("draws", draws, 1)
        if len(values) < 2:
            raise ValueError(f"a standard error needs at least 2 draws, got {len(values)}")
        return cls(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))


def tc(matrix: ArrayLike) -> float:
    """The trace complexity ‖X‖_tr²/(nm): at most the rank times the mean squared entry."""
    x = dense_matrix(matrix)
    return TraceNorm()(x) ** 2 / x.size


def mc(matrix: ArrayLike) -> float:
    """The max complexity ‖X‖_max²: at most the rank times the largest squared entry."""
    return MaxNorm()(matrix) ** 2


def erm(data: Observations, norm: Norm, r: float, loss: Loss = Squared()) -> NormBall:  # noqa: B008
    """Empirical risk minimisation over the class W_r = {X : ‖X‖ ≤ √r}.

    The norm's weights count as if scaled to sum to 1, so W_r holds every matrix of rank r with
    entries in [−1, 1]. For the trace norm the class is tc(X) ≤ r; for the max norm, mc(X) ≤ r.
    """
    require_observations(data)
    p, q = norm.weights(data.shape)
    return NormBall(data, norm, math.sqrt(nonnegative("r", r) * p.sum() * q.sum()), loss)


def rademacher(
    data: Observations, norm: Norm, r: float = 1.0, draws: int = 100, seed: Seed = 0
) -> Estimate:
    """The empirical Rademacher complexity of W_r (see `erm`) on the cells of `data`.

    It is the mean over random signs σ of sup over X in W_r of Σ_t σ_t·X[i_t, j_t]/s. That supremum
    is the ball's radius times the dual norm of Σ_t σ_t·e_i e_jᵀ/s. Observation t counts with its
    share of the weights in place of 1/s; the values play no part.
    """
    radius = erm(data, norm, r).radius
    random, shares = np.random.default_rng(seed), data.weights / data.weights.sum()

    def supremum() -> float:
        signed = shares * random.choice([-1.0, 1.0], len(data))
        return radius * norm.dual(data.cells.adjoint(signed))

    return Estimate.of([supremum() for _ in range(draws)])
