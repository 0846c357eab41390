"""The rank-constrained fit that the convex norms replace."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from convexmc.interface.checks import require_count, require_room
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.forms import NormBall
from convexmc.problem.norms import TraceNorm
from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.residual import Squared
from convexmc.theory.sampling import Seed

_FIRST = 0.1  # the size of the first factors beside the values: small ones meet fewer bad minima
_STEPS = 500  # a fit that needs more is usually on its way to infinity in an unseen cell


@dataclass(frozen=True, eq=False, repr=False)
class Unproven:
    """X = left @ right.T, the best that a local search found. Nothing bounds how far off it is.

    `losses` holds the loss at which each start ended, least first.
    """

    left: Matrix
    right: Matrix
    losses: tuple[float, ...]

    def to_dense(self) -> Matrix:
        """X as an n × m array."""
        require_room(len(self.left), len(self.right), "use the factors")
        return self.left @ self.right.T

    def __repr__(self) -> str:
        rank, starts = self.left.shape[1], len(self.losses)
        return f"Unproven(loss={self.losses[0]:.6g}, rank={rank}, starts={starts})"


def rank_constrained(
    data: Observations,
    rank: int,
    loss: Loss = Squared(),  # noqa: B008
    *,
    starts: int = 3,
    seed: Seed = 0,
) -> Unproven:
    """Try to minimise loss(X) subject to rank(X) ≤ `rank`, by L-BFGS from random factors.

    The problem is NP-hard, has local minima, and may have no minimiser. So this is a baseline to
    compare with, and the one fit in the package that comes with no proof.
    """
    problem = NormBall(data, TraceNorm(), 0.0, loss)  # refuses parts that do not fit together
    require_count("rank", rank)
    require_count("starts", starts)
    cells, n, random = problem.operator, data.shape[0], np.random.default_rng(seed)
    # In these units the loss is about 1, and curves alike along each row, however often it is seen.
    totals = np.hstack([data.row_totals, data.col_totals])[:, None]
    size = np.sqrt(np.abs(data.values).mean() or 1.0)
    shares, whole = np.sqrt(totals / totals.sum()), problem.loss_at_zero or 1.0
    units = np.divide(size, shares, out=np.zeros_like(shares), where=shares > 0)

    def factors(flat: Vector) -> list[Matrix]:
        return np.split(units * flat.reshape(-1, rank), [n])

    def value_and_gradient(flat: Vector) -> tuple[float, Vector]:
        left, right = factors(flat)
        x = cells.apply(left, right)
        z = cells.adjoint(problem.fit.gradient(x))
        gradient = units * np.vstack([z @ right, z.T @ left])
        return problem.total_loss(x) / whole, gradient.ravel() / whole

    options = {"maxiter": _STEPS, "ftol": 1e-12, "gtol": 1e-8}
    firsts = _FIRST * shares * random.normal(size=(starts, len(shares), rank))
    ends = [
        minimize(value_and_gradient, first.ravel(), jac=True, method="L-BFGS-B", options=options)
        for first in firsts
    ]
    ends.sort(key=lambda end: end.fun)
    left, right = factors(ends[0].x)
    return Unproven(left, right, tuple(float(whole * end.fun) for end in ends))
