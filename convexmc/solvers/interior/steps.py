"""Mehrotra's predictor-corrector steps, in the scaling of Nesterov and Todd.

Each cone of the dual problem has a slack and a multiplier. For a clique they are the matrices S_k
and G_k, and for the linear inequalities the vectors s and ξ. The central path is where G_k·S_k = τI
and ξ·s = τ, for a barrier parameter τ. It leads to an optimum as τ falls to 0.

The other symbols are those of `dual`. The G_k are the cliques' blocks of the primal matrix G = WWᵀ,
whose corner is X, so the answer is read from the multipliers.
"""

from __future__ import annotations

import bisect
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.estimate import estimate_gap, unrounded_answer
from convexmc.solvers.interior.cliques import chain
from convexmc.solvers.interior.dual import Clique, Dual
from convexmc.solvers.interior.newton import NewtonSystem
from convexmc.solvers.parts import separated
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.tuning import (
    FRACTION_TO_BOUNDARY,
    FULL_RANK_SHARE,
    INTERIOR_STEPS,
    TRUNCATED_SHARE,
    WORK_PER_SECOND,
)


class _PrimalDual(NamedTuple):
    """A point, or a change in one: the dual's unknowns y, and the multipliers G_k, ξ and θ."""

    y: Vector
    blocks: list[Matrix]
    xi: Vector
    effects: Vector


def follow_central_path(program: Program, settings: Settings) -> Iterator[Iterate]:
    """Yield a candidate after each step.

    A factorisation cannot be cut short, so no step is begun that would end after the deadline.
    TimeoutError is raised in its place.
    """
    decomposition = chain(program)
    dual = Dual(program, decomposition)
    y, barrier = dual.start()
    # The first multipliers make G_k·S_k = τI and ξ·s = τ.
    point = _PrimalDual(
        y,
        blocks=[barrier * np.linalg.inv(clique.slack(y)) for clique in dual.cliques],
        xi=barrier / (dual.inequalities @ y),
        effects=np.zeros(len(dual.pieces.independent_effects)),
    )
    step_seconds = decomposition.work / WORK_PER_SECOND
    for _ in range(INTERIOR_STEPS):
        if (began := time.perf_counter()) + step_seconds > settings.deadline:
            raise TimeoutError
        point = _step(dual, point)
        step_seconds = time.perf_counter() - began
        yield _candidate(dual, point, settings.tol)


class _Scaling:
    """The coordinates in which one clique's G_k and S_k are the same diagonal matrix.

    The matrix `r` is the R with R⁻¹G_kR⁻ᵀ = RᵀS_kR = diag(d). Nesterov and Todd's scaling is RRᵀ.
    """

    def __init__(self, clique: Clique, block: Matrix, y: Vector) -> None:
        block_root, slack_root = np.linalg.cholesky(block), np.linalg.cholesky(clique.slack(y))
        _, self.d, rotation = np.linalg.svd(slack_root.T @ block_root)
        self.r = block_root @ rotation.T / np.sqrt(self.d)
        self.clique = clique

    def unscaled(self, block: Matrix) -> Matrix:
        """A G_k that is given in these coordinates, in the original ones."""
        return self.r @ block @ self.r.T

    def largest_decrease(self, change: Matrix) -> float:
        """The largest share of diag(d) that a change takes away, in any direction."""
        return -float(np.linalg.eigvalsh(change / np.sqrt(np.outer(self.d, self.d)))[0])


def _step(dual: Dual, point: _PrimalDual) -> _PrimalDual:
    """The next point. Changes in G_k and S_k are in the coordinates of that clique's scaling."""
    y, blocks, xi, effects = point
    inequalities = dual.inequalities
    slack = inequalities @ y
    scalings = [_Scaling(*pair, y) for pair in zip(dual.cliques, blocks, strict=True)]
    gradient, hessian = dual.derivatives(y)
    # The linear inequalities By ≥ 0 add Bᵀ·diag(ξ/s)·B to the Newton matrix.
    of_inequalities = inequalities.T @ (inequalities * (xi / slack)[:, None])
    hessian = (hessian + of_inequalities).tocsr()
    system = NewtonSystem(dual, [each.r @ each.r.T for each in scalings], hessian)

    def direction(
        block_targets: list[Matrix], product_targets: Vector
    ) -> tuple[_PrimalDual, list[Matrix], float]:
        """Newton's direction, its changes dS_k, and the step length that stays inside the cones.

        It has diag(d) + dG_k + dS_k = `block_targets`, and to first order ξ·s = `product_targets`.
        """
        # Eliminating dG_k and dξ leaves a system in dy alone. Its multiplier η is not a change but
        # the whole of the next −θ, so the change in θ starts from −θ.
        right_side = inequalities.T @ (product_targets / slack) - gradient
        dy, d_effects = np.zeros_like(y), -effects
        d_slacks = [np.zeros_like(block) for block in blocks]
        by_clique = list(zip(scalings, block_targets, d_slacks, strict=True))
        # The first round solves the system. The second is iterative refinement: it solves again for
        # the residual that rounding has left, and adds that correction.
        for _ in range(2):
            residual = right_side - hessian @ dy
            for scaling, target, d_slack in by_clique:
                clique = scaling.clique
                residual[clique.unknowns] += clique.adjoint(scaling.unscaled(target - d_slack))
            design_residual = -dual.design_constraint @ (y + dy)
            correction, of_equalities, eta = system.solve(residual, design_residual)
            for scaling, _, d_slack in by_clique:
                d_slack += scaling.r.T @ scaling.clique.slack(correction) @ scaling.r
            dy += correction
            right_side -= of_equalities
            d_effects -= eta

        d_blocks = [target - np.diag(scaling.d) - d_slack for scaling, target, d_slack in by_clique]
        ds = inequalities @ dy
        d_xi = (product_targets - xi * ds) / slack - xi

        # A full step takes away at most the share `decrease` of any G_k, S_k, ξ or s, so a step of
        # length 1/decrease would reach the boundary of a cone.
        of_blocks = map(_Scaling.largest_decrease, scalings, d_blocks)
        of_slacks = map(_Scaling.largest_decrease, scalings, d_slacks)
        decrease = max(*of_blocks, *of_slacks, -(d_xi / xi).min(), -(ds / slack).min(), EPS)
        length = min(FRACTION_TO_BOUNDARY / decrease, 1.0)
        return _PrimalDual(dy, d_blocks, d_xi, d_effects), d_slacks, length

    # The predictor aims at τ = 0. The further it can go, the lower is the corrector's τ.
    predictor, d_slacks, length = direction([0 * block for block in blocks], 0 * xi)
    # On the central path all these products would be τ. Those of G_k·S_k are its eigenvalues.
    products = np.concatenate([xi * slack, *(scaling.d**2 for scaling in scalings)])
    barrier = products.mean() * (1 - length) ** 2

    # The corrector also cancels the predictor's second-order terms, dG_k·dS_k and dξ·ds.
    # With D = diag(d), a block's target T solves D·T + T·D = 2τI − (dG_k·dS_k + dS_k·dG_k).
    block_targets = [
        np.diag(barrier / each.d)
        - (d_block @ d_slack + d_slack @ d_block) / np.add.outer(each.d, each.d)
        for each, d_block, d_slack in zip(scalings, predictor.blocks, d_slacks, strict=True)
    ]
    product_targets = barrier - predictor.xi * (inequalities @ predictor.y)
    change, _, length = direction(block_targets, product_targets)
    blocks = [
        scaling.unscaled(np.diag(scaling.d) + length * d_block)
        for scaling, d_block in zip(scalings, change.blocks, strict=True)
    ]
    return _PrimalDual(
        y + length * change.y, blocks, xi + length * change.xi, effects + length * change.effects
    )


def _factors(dual: Dual, blocks: list[Matrix]) -> Matrix:
    """A W such that WWᵀ is G_k on every clique, with the columns that add most to the norm first.

    Each clique's Cholesky factor is rotated to agree with the one before it on their separator.
    """
    norm, width = dual.program.norm, max(map(len, blocks))
    factors = np.zeros((norm.size, width))
    for clique, block in zip(dual.cliques, blocks, strict=True):
        root = np.pad(np.linalg.cholesky(block), ((0, 0), (0, width - len(block))))
        known = factors[clique.nodes]  # only the separator's rows have been filled in
        if known.any():
            root = root @ orthogonal_procrustes(root, known, check_finite=False)[0]
        factors[clique.nodes] = root
    # Rotating W to its principal axes, under the norm's weights, leaves WWᵀ as it is.
    _, axes = np.linalg.eigh((factors.T * norm.centre) @ factors)
    return factors @ axes[:, ::-1]


def _candidate(dual: Dual, point: _PrimalDual, tol: float) -> Iterate:
    """The point as a candidate.

    An interior G has full rank. So the estimate of the gap is overstated until the true one is well
    below `tol`, and the room that this leaves is spent on dropping the smallest columns of W.
    """
    program = dual.program
    nu, lam = point.y[-2:]
    z = dual.pieces.joined(point.y[: len(dual.pieces)]) / nu
    weights = program.norm.split(dual.to_weights @ point.y[dual.multipliers])
    theta = np.zeros(program.design.size)
    theta[dual.pieces.independent_effects] = point.effects
    factors = _factors(dual, point.blocks)

    def with_rank(rank: int) -> Iterate:
        candidate = Candidate(*program.norm.split(factors[:, :rank]), z, weights, theta)
        answer = unrounded_answer(program, candidate)
        return Iterate(candidate, estimate_gap(program, answer, z, lam / nu, theta, tol))

    def is_enough(rank: int) -> bool:
        return with_rank(rank).estimate <= TRUNCATED_SHARE * tol

    full = with_rank(factors.shape[1])
    overstated = full.estimate / FULL_RANK_SHARE
    if not overstated <= tol:
        return full._replace(estimate=overstated)
    # A higher rank is taken to be no worse, so bisection finds the first rank that is enough.
    least_rank = bisect.bisect(range(factors.shape[1]), False, key=is_enough)
    truncated = with_rank(least_rank)
    # A chain's factors share columns among any parts of the data that are not connected.
    return separated(program, truncated) if len(dual.cliques) > 1 else truncated
