"""Soft-impute (Mazumder, Hastie and Tibshirani), for the penalised trace norms with a smooth loss.

    X ← svt(X − ∇loss(X)/L, lam/L)

With the squared loss L is 1, and X − ∇loss(X) is the data with its holes filled in from X: hence
the name. It is the proximal gradient method, and its error falls as 1/k.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

from convexmc.linalg.svt import svt
from convexmc.problem.forms import Penalized, Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.textbook import dense, subgradient


def require(problem: Problem) -> None:
    """Take a penalised trace norm of moderate size, with a smooth loss."""
    subgradient.require(problem)
    if problem.loss.curvature == math.inf:
        raise ValueError(f'{problem.loss} has a kink, so no gradient; use solver="proximal"')


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield the iterates, with the loss's slopes as the dual."""
    assert isinstance(problem, Penalized)
    space = dense.Dense(problem)
    w = space.matrix(start)
    step = 1 / space.lipschitz(problem.loss.curvature * problem.data.weights)
    for k in count(1):
        u, s, v = svt(w - step * space.gradient(space.slopes(w)), step * problem.lam)
        w = u * s @ v.T
        if k % dense.STEPS == 0:
            yield space.as_iterate(u, s, v, space.slopes(w))
