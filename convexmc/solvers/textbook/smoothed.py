"""Smoothed subgradient descent, for the penalised trace norms with any loss.

Each term f of the objective gives way to its Moreau envelope, which is within O(μ) of f and has
the gradient (X − prox_μf(X))/μ. For the norm, that rounds off each |σ| as Huber's loss does. A
smooth objective allows momentum, and with μ = 1/k the error falls as (log k)/k instead of 1/√k.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.prox import svt
from convexmc.solvers.textbook.pacing import proven_every
from convexmc.solvers.textbook.scaled import STEPS, Scaled


@proven_every(STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the thresholded iterates, with the smoothed loss's gradient as the dual."""
    space, ones = Scaled(program), np.ones(len(program.operator))
    left, right = space.factors(start)
    w = ahead = left @ right.T  # `ahead` is W plus the momentum, where the gradient is taken
    # The gradient has the Lipschitz constant lipschitz/μ, in which the 1 is the norm's part.
    lipschitz = space.lipschitz(ones) + 1
    for k in count(1):
        mu = 1 / k
        x = space.entries(ahead, np.eye(len(right)))
        z = (x - program.function.prox(x, mu * ones)) / mu
        u, s, v = shrunk = svt(ahead, mu * program.form.lam)
        gradient = space.gradient(z) + (ahead - u * s @ v.T) / mu
        previous = w
        w = ahead - mu / lipschitz * gradient
        ahead = w + (k - 1) / (k + 2) * (w - previous)
        yield space.candidate(shrunk, z)
