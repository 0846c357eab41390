"""Proximal gradient on the factors, for the max norm (Lee, Recht, Salakhutdinov, Srebro and Tropp).

    W ← prox(W − η·∇loss)

The max norm of X is the least max_i |W_i|² over W = [U; V] with X = UVᵀ. For a ball the prox
shortens every row that is longer than √radius: that is "projected". For a penalty it cuts the
longest rows down to one common length: that is "squash".
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.textbook import stacked
from convexmc.solvers.textbook.pacing import proven_every

_STEPS = 25  # between two proofs, each of which costs about as much as ten steps
_GROWTH = 1.1  # a step that worked is tried this much longer, and one that failed half as long
_LONGEST_STEP = 1e6  # at a fixed point every step works, and the length must not overflow


@proven_every(_STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the iterates. A step is taken only if η is below the inverse curvature along it."""
    w = stacked.first_factors(start, settings)
    z, gradient = stacked.gradients(program, w)
    step = 1 / len(w)
    while True:
        trial = stacked.prox(program, w - step * gradient, np.full(len(w), step))
        trial_z, trial_gradient = stacked.gradients(program, trial)
        if step * np.linalg.norm(trial_gradient - gradient) <= np.linalg.norm(trial - w):
            w, z, gradient = trial, trial_z, trial_gradient
            step = min(step * _GROWTH, _LONGEST_STEP)
        else:
            step /= 2
        yield stacked.candidate(program, w, z)
