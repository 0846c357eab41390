"""Rows with one observation, merged without changing the optimum.

Rotating rows of equal weight changes neither a trace norm nor the squared loss, provided that they
were observed in the same columns. So rows whose one observation is in the same column can be turned
until a single row holds the length of all their values, and the rest hold zeros and drop out. In
the small MovieLens set that is a third of the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from convexmc.problem.forms import Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate

_WORTHWHILE = 500  # rows saved, below which merging costs more time than it saves


def merged(
    solver: Callable[[Problem, Candidate], Iterator[Iterate]], problem: Problem, start: Candidate
) -> Iterator[Iterate]:
    """The solver's iterates for a trace-norm problem in standard form, where such rows are last."""
    data, (n, m) = problem.data, problem.data.shape
    singles = int(np.count_nonzero(np.bincount(data.rows) == 1))
    if singles < _WORTHWHILE or not problem.loss.quadratic or not problem.plain:
        return solver(problem, start)
    row, cell, (p, q) = n - singles, len(data) - singles, problem.norm.weights(data.shape)
    alike = np.column_stack([data.cols[cell:], data.weights[cell:], p[row:]])
    groups, group = np.unique(alike, axis=0, return_inverse=True)
    if not m <= row + len(groups) <= n - _WORTHWHILE:
        return solver(problem, start)

    y = data.values[cell:]
    lengths = np.sqrt(np.bincount(group, y * y))
    turn = sp.csr_array((y / np.where(lengths > 0, lengths, 1)[group], (np.arange(singles), group)))
    fewer = Observations(
        np.append(data.rows[:cell], row + np.arange(len(groups))),
        np.append(data.cols[:cell], groups[:, 0].astype(int)),
        np.append(data.values[:cell], lengths),
        (row + len(groups), m),
        np.append(data.weights[:cell], groups[:, 1]),
    )

    def turned(candidate: Candidate, by: sp.sparray) -> Candidate:
        left, dual = candidate.left, candidate.dual
        left = np.concatenate([left[:row], by.astype(left.dtype) @ left[row:]])
        return replace(
            candidate, left=left, dual=np.append(dual[:cell], by @ dual[cell:]), weights=None
        )

    norm = WeightedTraceNorm(np.append(p[:row], groups[:, 2]), q)
    iterates = solver(replace(problem, data=fewer, norm=norm), turned(start, turn.T))
    return (one._replace(candidate=turned(one.candidate, turn)) for one in iterates)
