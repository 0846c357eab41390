"""Subgradient descent, for the penalised trace norms with any loss.

    X ← X − η_k·(∇loss(X) + lam·UVᵀ),   where X = U diag(s) Vᵀ and η_k ∝ 1/√k

The error falls as 1/√k, and the iterates have full rank: no singular value ever lands on 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from convexmc.linalg.svt import svt
from convexmc.problem.forms import Penalized, Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.textbook import dense

_FIRST_STEP = 0.25  # the length of the first step, as a share of the length of the data


def require(problem: Problem) -> None:
    """Take a penalised trace norm of moderate size."""
    dense.require(problem)
    if not isinstance(problem, Penalized):
        raise ValueError('this method takes only Penalized problems; use solver="proximal"')


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield the iterates, with an average of the loss's slopes as the dual."""
    assert isinstance(problem, Penalized)
    space = dense.Dense(problem)
    w, dual = space.matrix(start), start.dual
    reach = _FIRST_STEP * np.linalg.norm(problem.data.values)
    for k in count(1):
        u, s, v = svt(w, 0)  # the SVD, without its zero singular values
        z = space.slopes(w)
        dual = dual + (z - dual) * 2 / (k + 1)  # one slope need not converge, but their mean does
        if k % dense.STEPS == 0:
            yield space.as_iterate(u, s, v, dual)
        subgradient = space.gradient(z) + problem.lam * u @ v.T
        w = w - reach / np.sqrt(k) * subgradient / (np.linalg.norm(subgradient) or 1)
