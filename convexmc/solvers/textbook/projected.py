"""Projected gradient on the factors (Lee, Recht, Salakhutdinov, Srebro and Tropp).

‖X‖ ≤ radius in the max norm exactly if X = UVᵀ with no row of U or V longer than √radius. So

    W ← W − η·∇loss,   then shorten every row of W = [U; V] that is longer than √radius.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from convexmc.problem.forms import NormBall, Problem
from convexmc.problem.norms import MaxNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.textbook import stacked


def require(problem: Problem) -> None:
    """Take the max-norm ball with a smooth loss."""
    if not (isinstance(problem, NormBall) and isinstance(problem.norm, MaxNorm)):
        raise ValueError('this method takes only a NormBall of the max norm; use solver="factored"')
    stacked.require_smooth(problem)


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield the iterates, with the loss's slopes as the dual."""
    assert isinstance(problem, NormBall)
    length = math.sqrt(problem.radius)
    first = stacked.clip(stacked.first_factors(start, settings), length)
    return stacked.descend(problem, first, lambda w, step: stacked.clip(w, length))
