"""Whether a budget can be met, and what a budget of 0 stands for."""

from __future__ import annotations

import math

import numpy as np

from convexmc.interface.errors import InfeasibleError, OptionError
from convexmc.linalg.arrays import Indices
from convexmc.problem.statement import Statement
from convexmc.program.functions import Box, Ranges
from convexmc.program.minimisers import intersected, minimisers
from convexmc.program.operators import MAX_EXACT_ENTRIES, Groups
from convexmc.program.scale import offsets

_SMALL_BUDGET = 1e-10  # of the spread: what is suggested in place of an exact fit


def box_of_zeros(problem: Statement) -> Box:
    """The box of the predictions that have no loss, which is what a budget of 0 asks for.

    Its ends may be rounded, as log y is. If that rounding could hide a conflict, with another
    observation of the cell or with a bound, no error is small enough, and nothing can be proven.
    """
    fit, cells = problem.fit, problem.data.cells
    error = fit.rounding * ((fit.targets != 0) & (fit.w > 0))
    if (rounded := error > 0).any():
        own_values = Ranges(np.where(rounded, fit.y, -np.inf), np.where(rounded, fit.y, np.inf))
        values = intersected(own_values, cells.groups)
        clear = values.low == values.high  # the cell's observations have the very same value
        for end in problem.bounds or ():
            in_cells = np.broadcast_to(end, cells.shape)[cells.rows, cells.cols]
            clear[rounded] &= np.abs(in_cells[rounded] - fit.zeros.low[rounded]) > error[rounded]
        error[rounded & ~clear] = np.inf
    return Box(*fit.zeros, fit.targets, 1.0 * (fit.w > 0), error)


def require_feasible(problem: Statement) -> None:
    """Refuse a budget that is certainly out of reach, and an exact fit that cannot be proven."""
    fit, data, program = problem.fit, problem.data, problem.program
    budget, zero = problem.form.budget, np.zeros(len(data))
    groups = data.cells.groups if program.shares_groups else Groups.singletons(len(data))
    ranges, conflicts, unattained = minimisers(fit, groups)
    best = ranges.nearest(zero)
    if problem.exact:
        _require_zero_loss(problem, conflicts, unattained)
    elif fit.stays_above(best, budget):
        if not len(conflicts):  # the loss tends to 0, but too slowly to follow
            raise ValueError(f"the budget must be at least {fit.value(best):.12g} for this loss")
        raise InfeasibleError(
            "the budget is {:g}, but repeated cells that disagree, such as {}, keep the loss "
            "of every matrix at {:.12g} or more; raise the budget, or use Penalized with {lam}",
            *(budget, data.cell_name(conflicts[0, 0]), fit.value(best)),
        )
    covariates = problem.design.sizes[-1]  # which add to the observations beyond any bounds
    if program.bounds and not covariates:
        clipped = program.bounds.ranges(data.cells).nearest(best)
        distances = np.abs(ranges.nearest(clipped) - clipped)
        if distances.any() and (problem.exact or fit.stays_above(clipped, budget)):
            raise InfeasibleError(
                "{bounds} keep cells such as {} from their values, so the loss of every matrix is "
                "{:.12g} or more, above {budget:{:g}}; raise the budget, or widen the bounds",
                *(data.cell_name(int(distances.argmax())), fit.value(clipped), budget),
            )
    if problem.exact and (ranges.low == ranges.high).any():
        _require_correction(problem)


def _require_correction(problem: Statement) -> None:
    """Rounded entries never meet an equality, so the proof needs a correction that makes them."""
    fit, program = problem.fit, problem.program
    if program.bounds:
        program = program.with_bounds_on(program.operator.correctable_cells)
    if program.correction_norm(np.ones(len(program.function))) == math.inf:
        raise OptionError(
            "an exact fit through features or covariates can be proven only if X alone can "
            "give the observations any values, without bounds, and for at most {:,} of them; give "
            "a small budget, such as {budget:{:.1e}}",
            *(MAX_EXACT_ENTRIES, _SMALL_BUDGET * fit.value(offsets(fit)) or _SMALL_BUDGET),
        )


def _require_zero_loss(problem: Statement, conflicts: Indices, unattained: Indices) -> None:
    """Refuse an exact fit if two observations of a cell conflict, or if a loss is never 0."""
    data = problem.data
    for first, second in conflicts[:1]:
        raise InfeasibleError(
            "cell {} was observed as {} and as {}, so no matrix fits with {budget:0}; raise "
            "the budget, or use Penalized with {lam}",
            *(data.cell_name(first), data.values[first], data.values[second]),
        )
    for t in unattained[:1]:
        loss = problem.fit.loss.subset(slice(t, t + 1))
        raise InfeasibleError(
            "the {} loss is never 0 for the value {:g} in cell {}, so no matrix fits with "
            "{budget:0}; raise the budget{}",
            *(loss.name, data.values[t], data.cell_name(t)),
            ", or use the hinge loss" * loss.takes_labels,
        )
