"""Subgradient descent, for the penalised trace norms with any loss.

    X ← X − η_k·(∇loss(X) + lam·UVᵀ),   where X = U diag(s) Vᵀ is the SVD

The steps are taken in the variable W of `Scaled`. Each subgradient is divided by its length, so it
is the length of the step that is in proportion to 1/√k.

The error falls as 1/√k, and the iterates have full rank: no singular value ever lands on 0.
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

_FIRST_STEP = 0.25  # the length of the first step, as a share of the length of the data


@proven_every(STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the iterates, with an average of the loss's subgradients as the dual."""
    space = Scaled(program)
    first_length = _FIRST_STEP * np.linalg.norm(program.function.targets)
    left, right = space.factors(start)
    w, dual = left @ right.T, start.dual
    for k in count(1):
        u, s, v = whole = svt(w, 0)  # the SVD, without its zero singular values
        z = program.function.gradient(space.entries(u * s, v))
        # The subgradients z need not converge, but their mean does. Step k has the weight k in it.
        dual = dual + (z - dual) * 2 / (k + 1)
        yield space.candidate(whole, dual)
        subgradient = space.gradient(z) + program.form.lam * u @ v.T
        w = w - first_length / np.sqrt(k) * subgradient / (np.linalg.norm(subgradient) or 1)
