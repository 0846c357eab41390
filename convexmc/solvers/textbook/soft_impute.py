"""Soft-impute (Mazumder, Hastie and Tibshirani), for the penalised trace norms with a smooth loss.

    X ← svt(X − ∇loss(X)/L, lam/L)

Here svt thresholds singular values, and L is the Lipschitz constant of the gradient.

With the squared loss L is 1, and X − ∇loss(X) is the data with its holes filled in from X: hence
the name. It is the proximal gradient method, and its error falls as 1/k.
"""

from __future__ import annotations

from collections.abc import Iterator

from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.prox import svt
from convexmc.solvers.textbook.pacing import proven_every
from convexmc.solvers.textbook.scaled import STEPS, Scaled


@proven_every(STEPS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the iterates, with the loss's gradient as the dual."""
    space, loss = Scaled(program), program.function
    step = 1 / space.lipschitz(loss.curvature * loss.weights)
    left, right = space.factors(start)
    z = loss.gradient(space.entries(left, right))
    while True:
        w = svt(left @ right.T - step * space.gradient(z), step * program.form.lam)
        left, right = w.u * w.s, w.v
        z = loss.gradient(space.entries(left, right))
        yield space.candidate(w, z)
