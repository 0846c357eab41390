"""Proximal gradient on the factors (Lee, Recht, Salakhutdinov, Srebro and Tropp).

The max norm of X is the least max_i |W_i|² over W = [U; V] with X = UVᵀ. So

    W ← squash(W − η·∇loss, η·lam),

where squash, the prox of that penalty, cuts the longest rows down to one common length.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.problem.forms import Penalized, Problem
from convexmc.problem.norms import MaxNorm
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings
from convexmc.solvers.textbook import stacked


def require(problem: Problem) -> None:
    """Take the penalised max norm with a smooth loss."""
    if not (isinstance(problem, Penalized) and isinstance(problem.norm, MaxNorm)):
        raise ValueError('this method takes only a Penalized max norm; use solver="factored"')
    stacked.require_smooth(problem)


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield the iterates, with the loss's slopes as the dual."""
    assert isinstance(problem, Penalized)
    first = stacked.first_factors(start, settings)
    return stacked.descend(problem, first, lambda w, step: squash(w, step * problem.lam))


def squash(w: Matrix, beta: Vector | float) -> Matrix:
    """argmin over A of max_i |A_i|² + Σ_i |A_i − W_i|²/(2β_i).

    The common length t solves Σ_i max(|W_i| − t, 0)/β_i = 2t. Counting only the j longest rows
    gives a t that is too small, or right for the right j.
    """
    lengths = row_lengths(w)
    order = np.argsort(-lengths)
    stiffness = 1 / np.broadcast_to(beta, len(w))[order]
    trials = np.cumsum(stiffness * lengths[order]) / (np.cumsum(stiffness) + 2)
    return stacked.clip(w, float(trials.max()))
