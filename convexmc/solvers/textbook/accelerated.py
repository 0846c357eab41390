"""Soft-impute with Nesterov's momentum, also known as FISTA. Its error falls as 1/k²."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from convexmc.linalg.svt import svt
from convexmc.problem.forms import Penalized, Problem
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.textbook import dense


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield the iterates, with the loss's slopes as the dual."""
    assert isinstance(problem, Penalized)
    space = dense.Dense(problem)
    w = ahead = space.matrix(start)
    step = 1 / space.lipschitz(problem.loss.curvature * problem.data.weights)
    for k in count(1):
        gradient = space.gradient(space.slopes(ahead))
        u, s, v = svt(ahead - step * gradient, step * problem.lam)
        w, previous = u * s @ v.T, w
        ahead = w + (k - 1) / (k + 2) * (w - previous)
        if k % dense.STEPS == 0:
            yield space.as_iterate(u, s, v, space.slopes(w))
