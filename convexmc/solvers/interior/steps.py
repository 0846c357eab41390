"""Mehrotra's predictor-corrector steps, in the scaling of Nesterov and Todd."""

from __future__ import annotations

import bisect
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.program.program import Candidate, Program
from convexmc.solvers.estimate import estimate_gap, unrounded_answer
from convexmc.solvers.interior.cliques import WORK_PER_SECOND, chain
from convexmc.solvers.interior.dual import Clique, Dual
from convexmc.solvers.interior.newton import NewtonSystem
from convexmc.solvers.parts import separated
from convexmc.solvers.protocol import Iterate, Settings

_MAX_STEPS = 100
_TO_BOUNDARY = 0.95  # the share of the way to the boundary that a step may go
_SPARE = 8  # the gap is closed to tol over this, so that the small eigenvalues of P can be dropped


def follow(program: Program, settings: Settings) -> Iterator[Iterate]:
    """Follow the central path, with a candidate after each step.

    A factorisation cannot be cut short, so no step is begun that would end after the deadline.
    """
    cliques = chain(program)
    dual, step_seconds = Dual(program, cliques), cliques.work / WORK_PER_SECOND
    y, barrier = dual.start()
    blocks = [barrier * np.linalg.inv(clique.slack(y)) for clique in dual.cliques]
    point = _PrimalDual(
        y, blocks, barrier / (dual.inequalities @ y), np.zeros(dual.balance.shape[0])
    )
    for _ in range(_MAX_STEPS):
        if (began := time.perf_counter()) + step_seconds > settings.deadline:
            raise TimeoutError
        point = _step(dual, point)
        step_seconds = time.perf_counter() - began
        yield _candidate(dual, point, settings.tol)


class _PrimalDual(NamedTuple):
    """y, and the multipliers: P_k of each S_k ⪰ 0, ξ of the inequalities, and the effects."""

    y: Vector
    blocks: list[Matrix]
    xi: Vector
    effects: Vector


class _Scaling:
    """The R with R⁻¹PR⁻ᵀ = RᵀSR = diag(d), for one clique."""

    def __init__(self, clique: Clique, block: Matrix, y: Vector) -> None:
        root = np.linalg.cholesky(block)
        _, self.d, turn = np.linalg.svd(np.linalg.cholesky(clique.slack(y)).T @ root)
        self.clique, self.r = clique, root @ turn.T / np.sqrt(self.d)

    def fall(self, change: Matrix) -> float:
        """The largest share of diag(d) that a change takes away, in any direction."""
        return -float(np.linalg.eigvalsh(change / np.sqrt(np.outer(self.d, self.d)))[0])


def _step(dual: Dual, point: _PrimalDual) -> _PrimalDual:
    (y, blocks, xi, effects), g = point, dual.inequalities
    scalings = [_Scaling(*pair, y) for pair in zip(dual.cliques, blocks, strict=True)]
    slack, (gradient, hessian) = g @ y, dual.derivatives(y)
    hessian = (hessian + g.T @ (g * (xi / slack)[:, None])).tocsr()
    system = NewtonSystem(dual, [s.r @ s.r.T for s in scalings], hessian)

    def direction(aims: list[Matrix], aim: Vector) -> tuple[_PrimalDual, list[Matrix], float]:
        """The scaled direction towards P + S = aims and ξ·slack = aim; its dS; its length."""
        b, dy, ds = g.T @ (aim / slack) - gradient, np.zeros_like(y), [0 * one for one in aims]
        change = -effects
        for _ in range(2):  # the second round is iterative refinement
            residual = b - hessian @ dy
            for s, own, done in zip(scalings, aims, ds, strict=True):
                residual[s.clique.unknowns] += s.clique.adjoint(s.r @ (own - done) @ s.r.T)
            more, held, eta = system.solve(residual, -dual.balance @ (y + dy))
            for s, done in zip(scalings, ds, strict=True):
                done += s.r.T @ s.clique.slack(more) @ s.r
            dy, b, change = dy + more, b - held, change - eta
        dp = [own - np.diag(s.d) - done for s, own, done in zip(scalings, aims, ds, strict=True)]
        dxi = (aim - xi * (g @ dy)) / slack - xi
        falls = [s.fall(one) for part in (dp, ds) for s, one in zip(scalings, part, strict=True)]
        fall = max(*falls, -(dxi / xi).min(), -(g @ dy / slack).min(), EPS)
        return _PrimalDual(dy, dp, dxi, change), ds, min(_TO_BOUNDARY / fall, 1.0)

    products = np.concatenate([xi * slack, *(s.d**2 for s in scalings)])
    change, ds, length = direction([0 * block for block in blocks], 0 * xi)
    barrier = products.mean() * (1 - length) ** 2
    aims = [
        np.diag(barrier / s.d) - (a @ b + b @ a) / np.add.outer(s.d, s.d)
        for s, a, b in zip(scalings, change.blocks, ds, strict=True)
    ]
    change, _, length = direction(aims, barrier - change.xi * (g @ change.y))
    pairs = zip(scalings, change.blocks, strict=True)
    blocks = [s.r @ (np.diag(s.d) + length * dp) @ s.r.T for s, dp in pairs]
    xi, effects = xi + length * change.xi, effects + length * change.effects
    return _PrimalDual(y + length * change.y, blocks, xi, effects)


def _factors(dual: Dual, blocks: list[Matrix]) -> Matrix:
    """W with W_k W_kᵀ = P_k on every clique, in order of the columns' share of the norm.

    Each clique's own factor is turned until it agrees with the last one's where they overlap.
    """
    factors = np.zeros((len(dual.centre), max(map(len, blocks))))
    for clique, block in zip(dual.cliques, blocks, strict=True):
        own = np.pad(np.linalg.cholesky(block), ((0, 0), (0, factors.shape[1] - len(block))))
        if (known := factors[clique.nodes]).any():
            own = own @ orthogonal_procrustes(own, known, check_finite=False)[0]
        factors[clique.nodes] = own
    return factors @ np.linalg.eigh((factors.T * dual.centre) @ factors)[1][:, ::-1]


def _candidate(dual: Dual, point: _PrimalDual, tol: float) -> Iterate:
    """The point as a candidate. Near the end it has no more columns than a gap of `tol` needs."""
    program, (nu, lam) = dual.program, point.y[-2:]
    z = dual.unknowns.dual(point.y[: dual.count]) / nu
    weights = program.norm.split(dual.weights @ point.y[dual.theta])
    factors, theta = _factors(dual, point.blocks), np.zeros(program.design.size)
    theta[dual.unknowns.columns] = point.effects

    def with_rank(rank: int) -> Iterate:
        candidate = Candidate(*program.norm.split(factors[:, :rank]), z, weights, theta)
        answer = unrounded_answer(program, candidate)
        return Iterate(candidate, estimate_gap(program, answer, z, lam / nu, theta, tol))

    whole, ranks = with_rank(factors.shape[1]), range(factors.shape[1])
    if not whole.estimate * _SPARE <= tol:
        return whole._replace(estimate=whole.estimate * _SPARE)
    least = with_rank(bisect.bisect(ranks, False, key=lambda k: with_rank(k).estimate <= tol / 2))
    return separated(program, least) if len(dual.cliques) > 1 else least
