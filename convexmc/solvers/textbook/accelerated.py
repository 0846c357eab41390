"""Accelerated proximal gradient (FISTA), for the penalised trace norms with a smooth loss.

    Y = W + (k − 1)/(k + 2)·(W − W_before),   W ← svt(Y − ∇loss(Y)/L, lam/L)

Here W is X scaled by the norm's weights, svt thresholds singular values, and L is the Lipschitz
constant of the gradient.

Y has low rank and the gradient is sparse, so their sum is never formed, and the SVD is partial. It
starts from the last step's vectors, and so grows exact as the iterates settle. The error falls as
1/k². Restarting k when the momentum opposes the step (O'Donoghue and Candès) damps its ripples.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.linalg.lazy import PlusLowRank
from convexmc.linalg.lowrank import qr
from convexmc.linalg.partial_svd import partial_svt
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.textbook.pacing import proven_every
from convexmc.solvers.textbook.scaled import STEPS, Scaled

_OVERSAMPLING = 8  # vectors beyond the rank. One is random, so that no direction stays hidden.
_DEPTH = 3  # Krylov terms in a step: with fewer, each step is cheaper but more are needed


@proven_every(STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the iterates, with the loss's gradient as the dual."""
    space, loss = Scaled(program), program.function
    random = np.random.default_rng(0)
    step = 1 / space.lipschitz(loss.curvature * loss.weights)
    left, right = space.factors(start)
    # W is left @ right.T. Y is ahead @ basis.T, and W − W_before is move @ basis.T. Subtracting in
    # a common basis keeps a short move's inner products clear of the rounding in those of W.
    ahead, move, basis = left, 0 * left, right
    extra_vectors = no_vectors = right[:, :0]
    k = 0
    while True:
        z = loss.gradient(space.entries(ahead, basis))
        stepped = PlusLowRank(space.gradient(-step * z), ahead, basis)
        fresh = random.normal(size=(len(right), _OVERSAMPLING - extra_vectors.shape[1]))
        guesses = np.hstack([right, extra_vectors, fresh])
        w, below = partial_svt(stepped, step * program.form.lam, no_vectors, guesses, _DEPTH)

        last_move, last_basis = move, basis
        basis, triangle = qr(np.hstack([w.v, right]))
        move = np.hstack([w.u * w.s, -left]) @ triangle.T
        # The momentum opposed the step if ⟨Y − W, move⟩ > 0, where Y − W = momentum − move.
        moves_product = np.vdot(last_move.T @ move, last_basis.T @ basis)
        along_move = (k - 1) / (k + 2) * moves_product  # ⟨momentum, move⟩
        k = 1 if along_move > np.vdot(move, move) else k + 1

        left, right = w.u * w.s, w.v
        extra_vectors = below.v[:, : _OVERSAMPLING - 1]
        ahead = left @ (right.T @ basis) + (k - 1) / (k + 2) * move
        yield space.candidate(w, loss.gradient(space.entries(left, right)))
