"""Whether a budget can be met, and what a budget of 0 stands for."""

from __future__ import annotations

import numpy as np

from convexmc.interface.errors import InfeasibleError, OptionError
from convexmc.linalg.arrays import Indices
from convexmc.problem.statement import Statement
from convexmc.program.corrections import MAX_EXACT_ENTRIES
from convexmc.program.functions import Box, Ranges
from convexmc.program.minimisers import intersected, minimisers
from convexmc.program.operators import Groups
from convexmc.program.scale import offsets

# The budget that is suggested in place of an exact fit, as a share of the loss at `offsets`.
_SMALL_BUDGET = 1e-10


def box_of_zeros(problem: Statement) -> Box:
    """The box of the predictions that have no loss, which is what a budget of 0 asks for.

    Its ends may be rounded: the Poisson loss is 0 at log y. So the box records how far each true
    end may be from the computed one. Rounding could also hide a conflict, with another observation
    of the cell or with a bound. There the error is recorded as infinite, and nothing can be proven.
    """
    fit, cells = problem.fit, problem.data.cells
    # A target of 0, such as log 1, is taken to be exact. An observation of weight 0 has no ends.
    error = fit.rounding * ((fit.targets != 0) & (fit.w > 0))
    if (rounded := error > 0).any():
        # The intervals [y, y] of a cell's rounded observations meet only if the y are all equal.
        points = Ranges(np.where(rounded, fit.y, -np.inf), np.where(rounded, fit.y, np.inf))
        common = intersected(points, cells.groups)
        unambiguous = common.low == common.high
        # A bound must be further from the zero than the error, so that its side is certain.
        for end in problem.bounds or ():
            bound = np.broadcast_to(end, cells.shape)[cells.rows, cells.cols]
            distance = np.abs(bound[rounded] - fit.zeros.low[rounded])
            unambiguous[rounded] &= distance > error[rounded]
        error[rounded & ~unambiguous] = np.inf
    return Box(*fit.zeros, fit.targets, 1.0 * (fit.w > 0), error)


def require_feasible(problem: Statement) -> None:
    """Refuse a budget that is certainly out of reach, and an exact fit that cannot be proven."""
    fit, data, program = problem.fit, problem.data, problem.program
    budget, zero = problem.form.budget, np.zeros(len(data))
    # The observations of one cell have one prediction, unless their covariates differ.
    groups = data.cells.groups if program.shares_groups else Groups.singletons(len(data))
    ranges, conflicts, unattained = minimisers(fit, groups)
    best = ranges.nearest(zero)  # predictions with the least loss, if no norm holds them back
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
    # Covariates are added after the bounds apply, so with them a prediction can be anywhere.
    covariate_count = problem.effect_columns.sizes[-1]
    if program.bounds and not covariate_count:
        # Each cell's loss is convex, so its best prediction within bounds is the clipped one.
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
    """Refuse an exact fit for which no correction to X is proven to exist.

    Rounded predictions cannot be shown to meet an equality. So the upper bound is that of X plus a
    correction that removes the residuals, and the norm of that correction must have a finite bound.
    """
    fit, program = problem.fit, problem.program
    if program.bounds:
        # The proof will list these bounds. With covariates, a cell's bound and its observation are
        # different entries, which one correction cannot set separately.
        program = program.with_bounds_on(program.operator.correctable_cells)
    low, high = (end[: len(program.operator)] for end in program.domain)
    if not program.corrector.moves[low == high].all():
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
