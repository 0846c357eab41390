"""Causes of the kind "the candidate is an optimum that something was done to"."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import Matrix
from convexmc.oracle.answers import Answer
from convexmc.oracle.breakdown import listed, named
from convexmc.oracle.inquiry import Cause, Inquiry

_SINGLE = 1e-6  # numbers this close may be one number, rounded to float32
_REPRODUCED = 0.05  # the misfit of a pasted table's missing cells, beside that of its observed ones


def transposed(case: Inquiry) -> Cause | None:
    """The candidate's transpose is optimal."""
    problem, (left, right) = case.problem, case.answer.factors(case.problem)
    if len(left) != len(right):
        return None
    if case.solves(problem, Answer.given(problem, right, left, case.answer.effects)):
        return Cause("transposed", "the candidate is transposed: its transpose is optimal")
    return None


def conjugated(case: Inquiry) -> Cause | None:
    """The candidate's conjugate is optimal, or is so with only its right factor conjugated."""
    problem, (left, right) = case.problem, case.answer.factors(case.problem)
    mistakes = {
        "the candidate is conjugated: its conjugate is optimal": left.conj(),
        "left @ right.conj().T is optimal, but factors stand for left @ right.T": left,
    }
    for fact, other in mistakes.items() if problem.is_complex else ():
        if case.solves(problem, Answer.given(problem, other, right.conj(), case.answer.effects)):
            return Cause("conjugated", fact)
    return None


def empty_lines(case: Inquiry) -> Cause | None:
    """The candidate is optimal once the lines that have no observation are 0."""
    problem, data, (left, right, theta) = case.problem, case.problem.data, case.answer
    if problem.features or problem.bounds:
        return None
    effects, sides, names = problem.named(theta), [], []
    for kind, factor, effect, totals, labels in (
        ("row", left, effects.rows, data.row_totals, data.row_labels),
        ("column", right, effects.cols, data.col_totals, data.col_labels),
    ):
        sides.append(factor * (totals > 0)[:, None])
        junk = np.flatnonzero((totals == 0) & (factor.any(axis=1) | (effect != 0)))
        names += [f"{kind} {named(line, labels)}" for line in junk.tolist()]
    used = data.weights @ abs(problem.effect_columns.matrix) > 0
    if not names or not case.solves(problem, Answer(sides[0], sides[1], theta * used)):
        return None
    fact = f"optimal once it is 0 in the lines that have no observation: {listed(names)}"
    return Cause("empty", f"the candidate is {fact}")


def shifted(case: Inquiry) -> Cause | None:
    """The candidate is an optimum plus a constant."""
    if case.problem.features:
        return None
    left, right = case.answer.left, case.answer.right
    level = float(np.mean(case.x - case.best.entries(case.problem)))
    lowered = case.answer.plus(np.full((len(left), 1), -level), np.ones((len(right), 1)))
    if not case.solves(case.problem, lowered):
        return None
    fact = f"an optimum plus {level:.4g} in every cell: a mean added back to a fit of centred data?"
    return Cause("mean", f"the candidate is {fact}")


def clipped(case: Inquiry) -> Cause | None:
    """The candidate is an optimum whose entries were cut off at its least or largest one."""
    if (matrix := case.matrix) is None or (low := matrix.min()) == (high := matrix.max()):
        return None
    other = replace(case.problem, bounds=None) if case.problem.bounds else case.problem
    left, right, _ = case.best if other is case.problem else case.best_of(other)
    best = left @ right.T
    limits, cut = [], np.zeros(matrix.shape, dtype=bool)
    for words, end, beyond in ("at least", low, best < low), ("at most", high, best > high):
        there = matrix == end
        # Some entry is always the largest. A limit is shared by several, or is one of the values.
        if (there & beyond).any() and (there.sum() > 1 or end in other.data.values):
            limits.append(f"{words} {end:.6g}")
            cut |= there & beyond
    if not 0 < cut.mean() < 0.5:
        return None
    if not case.solves(other, case.answer.with_matrix(np.where(cut, best, matrix))):
        return None
    whose = "an optimum" if other is case.problem else "the optimum without bounds"
    fact = f"the candidate is {whose}, clipped to {' and '.join(limits)}"
    return Cause("clipped", fact, None if other is case.problem else other)


def truncated(case: Inquiry) -> Cause | None:
    """The candidate is an optimum without its smallest singular values."""
    rank, (left, right) = case.rank, case.best[:2]
    if not 0 < rank < left.shape[1]:
        return None
    if not case.solves(case.problem, case.answer.plus(left[:, rank:], right[:, rank:])):
        return None
    fact = f"an optimum of rank {left.shape[1]}, cut down to its {rank} largest singular values"
    return Cause("rank", f"rank capped too low: the candidate is {fact}")


def repeats_the_data(case: Inquiry) -> bool:
    """Whether the candidate is an array that holds the data, where the optimum does not."""
    data = case.problem.data
    cell = data.cells.groups.number
    once = (np.bincount(cell)[cell] == 1) & (data.weights > 0)
    y = data.values[once]

    def holds(x: Matrix, share: float) -> bool:
        return bool(np.abs(x[once] - y).max() <= share * np.abs(y).max())

    if not y.any() or not holds(case.x, _SINGLE) or case.matrix is None:
        return False
    return not holds(case.best.entries(case.problem), 100 * _SINGLE + case.optimum.gap)


def thresholded(table: Matrix, missing: Matrix) -> tuple[float, Matrix, Matrix] | None:
    """The t, if any, for which lowering the table's singular values by t keeps its missing cells.

    SoftImpute's filled table is a fixed point of that, so the factors returned are its last fit.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    u, s, vt = np.linalg.svd(table, full_matrices=False)

    def misfit(log_t: float) -> float:
        change = np.square(u * np.minimum(s / np.exp(log_t), 1) @ vt)
        return float(change[missing].mean() / change.mean())

    grid = np.log(np.geomspace(max(s[-1], _SINGLE * s[0]), s[0], 16))
    k = int(np.argmin([*map(misfit, grid)]))
    around = grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)]
    found = minimize_scalar(misfit, bounds=sorted(around), options={"xatol": 1e-9})
    t = float(np.exp(found.x))
    return (t, (u * (s - t))[:, s > t], vt[s > t].T) if found.fun < _REPRODUCED**2 else None
