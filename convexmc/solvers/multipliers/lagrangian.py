"""The augmented Lagrangian in the factors W = [U; V], for every loss, norm and form.

    L(W) = fit(x) + size(a),   x_t = U_i·V_j at the observed cells,   a_i = |W_i|²

`size` is a smoothed maximum: of the one number Σ p_i a_i/2 for a trace norm, and of the a_i for the
max norm. The gradient of L is S·W with S = diag(μ) + [[0, Z], [Zᵀ, 0]], where z is the gradient of
`fit` and μ is twice that of `size`. W is optimal when S·W = 0, S ⪰ 0 and the multipliers have
stopped moving. Then z and μ are the dual half of the certificate.

Every form is solved as the penalised one, with a lam that moves by a bounded factor at a time:
down to the lam that was asked for, or to the one at which the radius or the budget is just met.
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.pattern import Pattern
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.norms import MaxNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.multipliers.fit import Fit
from convexmc.solvers.multipliers.maximum import Maximum

# From this many observations on, arithmetic and not Python's overhead is what takes the time.
_LARGE = 30_000

_SINGLE_WEIGHT = 1e-14  # with smaller norm weights, Z̃ᵀZ̃ could overflow single precision
# The most that lam moves at a time, since a small lam from cold inflates the rank: towards a lam
# that was asked for, and in search of the one that meets a radius or a budget.
_LAM_STRIDE, _LAM_FACTOR = 10.0, 3.0
# A penalty on every row slows the descent; one on a single number adds just one large eigenvalue.
_ROW_STIFFNESS, _SCALAR_STIFFNESS = 0.15, 10.0
# A row of the max norm whose multiplier is now 0 may need one a step later. So ρ and σ treat every
# row as having at least these shares of a typical multiplier.
_RHO_FLOOR, _SIGMA_FLOOR = 0.1, 0.1
# A multiplier on a smooth loss cures the ill conditioning of a tiny lam. On a large problem it
# costs single precision, and under a rank cap, which is not convex, it may never converge.
_LARGE_LENIENCY, _CAPPED_LENIENCY = 3.0, 1e12


class Lagrangian:
    """L(W). A call leaves `x`, `norm`, `mu` and the terms' gradients as they are at that W."""

    def __init__(self, problem: Problem, start: Candidate, capped: bool) -> None:
        data = problem.data
        self.problem, self.n = problem, data.shape[0]
        self.pattern = Pattern(data.rows, data.cols, data.shape)
        self.large = len(data) >= _LARGE
        leniency = _CAPPED_LENIENCY if capped else _LARGE_LENIENCY if self.large else 1.0
        self.fit = Fit(problem, start.dual, leniency)
        self.is_max = isinstance(problem.norm, MaxNorm)
        if self.is_max:
            p = np.hstack(start.weights or (data.row_totals, data.col_totals))
            self._p = 2 * p / p.sum()
            self.size = Maximum(self._p / 2, _ROW_STIFFNESS)
        else:
            self._p = np.hstack(problem.norm.weights(data.shape))
            self.size = Maximum(np.ones(1), _SCALAR_STIFFNESS)
        self._radius = problem.radius if isinstance(problem, NormBall) else 0.0
        self._allowed = problem.budget if isinstance(problem, MinNorm) else 0.0
        # Under a budget, L = ν·(fit − budget) + size. `advance` folds ν into lam.
        self._budget = Maximum(np.ones(1), _SCALAR_STIFFNESS)
        #: The terms that have a multiplier.
        self.terms: list[Fit | Maximum] = [self.fit]
        self.terms += [self.size] if self.is_max or self._radius else []
        self.terms += [self._budget] if self._allowed else []
        #: The typical entry of a Z of rank 1 and dual norm 1.
        self.unit_slope = math.sqrt(self._p[data.rows] @ self._p[self.n :][data.cols]) / len(data)
        #: Set by the loop: lam is small enough for a ball that does not bind.
        self.resting = False
        #: Cleared by the loop once single precision has given all that it can.
        self.single = self.large and self._p.min() > _SINGLE_WEIGHT
        self.x = data.cells.apply(start.left, start.right)
        self.norm = problem.norm.of_factors(start.left, start.right)

    @property
    def lam(self) -> float:
        """The lam of the penalised problem that L stands for at the moment."""
        return self.size.total / self._budget.total

    @property
    def mu(self) -> Vector:
        """The diagonal of S."""
        return 2 * self.size.lam if self.is_max else self.size.total * self._p

    @property
    def in_transit(self) -> bool:
        """Whether lam has further to go."""
        if isinstance(self.problem, Penalized):
            return self.size.total > self.problem.lam
        return self._budget.at_bound or (self.size.at_bound and not self.resting)

    def value(self, factors: Matrix) -> float:
        """L(W), plus a constant that keeps it as large as the terms whose rounding it carries."""
        self.x = self.pattern.sample(factors[: self.n], factors[self.n :])
        fit = self.fit(self.x)
        if self._allowed:
            fit = self._budget(np.array([fit - self._allowed])) + self._allowed
        a = np.vecdot(factors, factors)
        if self.is_max:
            self.norm = float(a.max())
            size = self.size(a - self._radius)
        else:
            self.norm = float(self._p @ a) / 2
            if not self._radius:
                return fit + self.size.total * self.norm
            size = self.size(np.array([self.norm - self._radius]))
        return fit + size + self.size.high * self._radius

    def __call__(self, factors: Matrix) -> tuple[float, Matrix]:
        """L(W) and its gradient."""
        value, z = self.value(factors), self.fit.z
        gradient = self.mu.astype(factors.dtype, copy=False)[:, None] * factors
        z = self._budget.total * z if self._allowed else z
        return value, self.pattern.add_products(z, factors, gradient)

    def movements(self) -> list[float]:
        """For each of `terms`, the squared length of its next multiplier step."""
        movements = [term.movement() for term in self.terms]
        movements[0] *= self._budget.total
        return movements

    def update(self) -> None:
        """The multiplier step."""
        for term in self.terms:
            term.update()

    def advance(self, lam: float, lower: bool = False) -> None:
        """Go on from `lam`: a step down towards the lam asked for, or room to move either way."""
        if isinstance(self.problem, Penalized):
            lam = max(lam / _LAM_STRIDE, self.problem.lam)
        elif lower:
            lam /= _LAM_FACTOR
        room = _LAM_FACTOR if self._radius else 1.0
        self.size.restart(lam, lam if self.resting else lam / room, lam * room)
        if self._allowed:
            self._budget.restart(1.0, 1 / _LAM_FACTOR, _LAM_FACTOR)

    def tune(self, factors: Matrix) -> Matrix:
        """Set each penalty in proportion to the curvature that it works against.

        Returns the factors in the precision to go on in.
        """
        fit, size, data, mu = self.fit, self.size, self.problem.data, self.mu
        # Near an optimum Z has dual norm lam, which bounds its entries from both sides.
        unit, slope = self.unit_slope * self.lam, fit.typical_slope()
        bounded = min(max(slope, unit / 10), unit * math.sqrt(data.shape[1]))
        dtype = np.float32 if self.single and fit.is_direct(bounded) else np.float64
        fit.tune(bounded, mu + _RHO_FLOOR * mu.mean() if self.is_max else mu, dtype)
        x = self.x = self.x.astype(dtype, copy=False)
        #: The second derivative of the fit in each x_t.
        self.curvature = h = fit.curvature(x)
        #: Σ h x²: the second derivative of the fit as X is scaled.
        self.inertia = float(h @ np.square(x))
        if self.is_max:
            load = np.hstack([np.bincount(data.rows, h), np.bincount(data.cols, h)])
            size.penalty = size.stiffness * (load + _SIGMA_FLOOR * load.mean())
        elif self._radius:
            pull = self.lam + (self.inertia / self.norm if self.norm else 0.0)
            size.penalty = np.array([size.stiffness * pull / max(self.norm, self._radius)])
        if self._allowed:
            give = max(slope, bounded) ** 2 * len(data) / float(h.mean())  # loss per unit of ν
            self._budget.penalty = np.array([self._budget.stiffness / give])
        return factors.astype(dtype, copy=False)

    def levelled(self, factors: Matrix) -> Matrix:
        """The factors with the max norm's rows cut to one length, and the binding ones drawn to it.

        The longest row sets the norm, so its excess would be a first-order error in the objective.
        The multipliers balance the pull of the fit, so levelling leaves one of second order.
        """
        a, mu = np.vecdot(factors, factors), self.mu
        level = self._radius if self._radius and not self.size.at_bound else mu @ a / mu.sum()
        moved = (a > level) | ((mu > 0) & (a > 0))
        return factors * np.sqrt(np.where(moved, level / a, 1)).astype(factors.dtype)[:, None]

    def curvature_along(self, left: Matrix, right: Matrix) -> Vector:
        """The second derivative of the fit along each left[:, k] right[:, k]ᵀ."""
        curvature = self.pattern.matrix(self.curvature)
        return np.einsum("ik,ik->k", np.square(left), curvature @ np.square(right))
