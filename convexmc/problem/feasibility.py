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


def box_of_zeros(problem: Statement) -> Box:
    """The predictions that have no loss.

    Their ends may be rounded, as log y is. If that rounding could hide a conflict, with another
    observation of the cell or with a bound, no error is small enough, and nothing can be proven.
    """
    fit, cells = problem.fit, problem.data.cells
    error = fit.rounding * ((fit.targets != 0) & (fit.w > 0))
    if (t := np.flatnonzero(error)).size:
        values = intersected(
            Ranges(*(np.where(error > 0, fit.y, end) for end in (-np.inf, np.inf))), cells.groups
        )
        clear = values.low[t] == values.high[t]
        for end in problem.bounds or ():
            clear &= (
                np.abs(np.broadcast_to(end, cells.shape)[cells.rows, cells.cols] - fit.zeros.low)[t]
                > error[t]
            )
        error[t[~clear]] = np.inf
    return Box(*fit.zeros, fit.targets, 1.0 * (fit.w > 0), error)


def require_feasible(problem: Statement) -> None:
    """Refuse a budget that is certainly out of reach, and an exact fit that no proof could reach."""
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
    if program.bounds and not problem.design.sizes[-1]:  # covariates could escape them
        clipped = program.bounds.ranges(data.cells).nearest(best)
        distances = np.abs(ranges.nearest(clipped) - clipped)
        if distances.any() and (problem.exact or fit.stays_above(clipped, budget)):
            raise InfeasibleError(
                "{bounds} keep cells such as {} from their values, so the loss of every matrix is "
                "{:.12g} or more, above {budget:{:g}}; raise the budget, or widen the bounds",
                *(data.cell_name(int(distances.argmax())), fit.value(clipped), budget),
            )
    listed = (
        program.with_bounds_on(program.operator.correctable_cells) if program.bounds else program
    )
    if (
        problem.exact
        and (ranges.low == ranges.high).any()
        and listed.correction_norm(np.ones(len(listed.function))) == math.inf
    ):
        raise OptionError(
            "an exact fit through features or covariates can be proven only if X alone can "
            "give the observations any values, without bounds, and for at most {:,} of them; give "
            "a small budget, such as {budget:{:.1e}}",
            *(MAX_EXACT_ENTRIES, 1e-10 * fit.value(offsets(fit)) or 1e-10),
        )


def _require_zero_loss(problem: Statement, conflicts: Indices, unattained: Indices) -> None:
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
