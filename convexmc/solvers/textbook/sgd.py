"""Stochastic gradient descent on factors of rank k, as the papers fit Netflix.

Each minibatch of observations moves W = [U; V] down its own loss, and then takes its share of the
step for the norm: weight decay for the trace norms, and squashing or clipping for the max norm.
On a ball of a trace norm, the decay is just enough to bring W back into the ball.
Each row has a step size of its own, since in real data some are seen a thousand times as often
as others. The steps shrink as the epochs pass, to average the noise away.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lowrank import row_lengths
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers.protocol import Settings
from convexmc.solvers.textbook import stacked
from convexmc.solvers.textbook.pacing import proven_every

_BATCHES = 8  # in an epoch; each costs a pass over all of W, so they are few and large
_EPOCHS = 4  # between two proofs
_HALF_LIFE = 20  # the epoch by which the steps have halved
_FLOOR = 0.25  # added to each |W_i|², since a short row may grow before its epoch is over


@proven_every(_EPOCHS)
def iterate(program: Program, start: Candidate, settings: Settings) -> Iterator[Candidate]:
    """Yield the factors after each epoch, with an average of the gradients z as the dual."""
    random = np.random.default_rng(0)
    w, dual = stacked.first_factors(start, settings), start.dual.copy()
    for epoch in count(1):
        steps = 1 / _curvatures(program, w) / (1 + epoch / _HALF_LIFE)
        for batch in np.array_split(random.permutation(len(dual)), _BATCHES):
            z, gradient = stacked.gradients(program, w, batch)
            w = stacked.prox(program, w - steps[:, None] * gradient, steps / _BATCHES)
            # A running mean, in which each epoch counts about as the cube of its number.
            dual[batch] += (z - dual[batch]) * 4 / (epoch + 3)
        yield stacked.candidate(program, w, dual.copy())


def _curvatures(program: Program, w: Matrix) -> Vector:
    """How sharply a batch's loss can curve along each row of W.

    An observation of cell (i, j) adds its weight times |V_j|² for U_i, and likewise for V_j, as it
    would under the squared loss, which stands in for any other. It adds |z_t| for both, since they
    move together. A batch holds its share of these terms, and by bad luck the largest one too.
    """
    cells: Any = program.operator
    rows_of_w = cells.edges  # for each observation, the rows of W that are its U_i and its V_j
    partner_lengths = row_lengths(w)[rows_of_w[::-1]]
    z, _ = stacked.gradients(program, w)
    terms = program.function.weights * (partner_lengths**2 + _FLOOR) + np.abs(z)
    largest = np.zeros(len(w))
    np.maximum.at(largest, rows_of_w.ravel(), terms.ravel())
    return np.bincount(rows_of_w.ravel(), terms.ravel()) / _BATCHES + largest
