"""Singular value thresholding (Cai, Candès and Shen), for exact completion with the trace norms.

    X ← svt(Λ, τ),   Λ ← Λ + δ·(Y − X on the observed cells)

Y holds the observed values, and svt lowers each singular value by τ, or to 0.

This is gradient ascent on the dual of a different problem,

    minimise τ·‖X‖ + ‖X‖_F²/2 subject to X = Y on the observed cells,

whose answer tends to that of `MinNorm` as τ grows. The certificate is for `MinNorm` itself, so the
proven gap levels off near (σ₁ − ‖X‖_F²/‖X‖)/(τ + σ₁), where σ₁ is the top singular value of X.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.prox import svt
from convexmc.solvers.textbook.pacing import proven_every
from convexmc.solvers.textbook.scaled import STEPS, Scaled

TAU = 5.0  # τ over √(nm), for entries of size 1: the first term then outweighs the second
_DELTA = 1.9  # the ascent converges for any δ below 2


@proven_every(STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield X with the dual −Λ. The method lives in the dual, so it starts from Λ = 0."""
    space, y = Scaled(program), program.function.targets
    tau = TAU * np.sqrt(np.prod(program.shape))
    delta = _DELTA / space.lipschitz(np.ones(len(y)))
    multipliers = np.zeros(len(y))
    while True:
        w = svt(space.gradient(multipliers).toarray(), tau)
        yield space.candidate(w, -multipliers)
        multipliers = multipliers + delta * (y - space.entries(w.u * w.s, w.v))
