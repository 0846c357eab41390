"""Whether a budget can be met, and what a budget of 0 stands for."""

from __future__ import annotations

import numpy as np

from convexmc.interface.errors import InfeasibleError, OptionError
from convexmc.linalg.arrays import Indices
from convexmc.problem.constraints import widened
from convexmc.problem.measurements import Measurements
from convexmc.problem.statement import Statement
from convexmc.program.corrections import MAX_EXACT_ENTRIES
from convexmc.program.functions import Box, Ranges
from convexmc.program.minimisers import intersected, minimisers
from convexmc.program.operators import Groups

_ADVISED_SLACK = 1e-12
_DEPENDENT = (
    f"X alone is not seen to give the equalities any values: they may depend on each other, number "
    f"over {MAX_EXACT_ENTRIES:,}, or stand beside bounds"
)


def box_of_zeros(problem: Statement) -> Box:
    """The box of the predictions that have no loss, which is what a budget of 0 asks for.

    Its ends may be rounded: the Poisson loss is 0 at log y. So the box records how far each true
    end may be from the computed one. Rounding could also hide a conflict, with another observation
    of the cell or with a bound. There the error is recorded as infinite, and nothing can be proven.
    """
    fit = problem.fit
    # A target of 0, such as log 1, is taken to be exact. An observation of weight 0 has no ends.
    error = fit.rounding * ((fit.targets != 0) & (fit.w > 0))
    if (rounded := error > 0).any():
        # The intervals [y, y] of a cell's rounded observations meet only if the y are all equal.
        points = Ranges(np.where(rounded, fit.y, -np.inf), np.where(rounded, fit.y, np.inf))
        common = intersected(points, problem.operator.groups)
        unambiguous = common.low == common.high
        # A bound must be further from the zero than the error, so that its side is certain.
        for bound in _bounds_of_observations(problem) or ():
            distance = np.abs(bound[rounded] - fit.zeros.low[rounded])
            unambiguous[rounded] &= distance > error[rounded]
        error[rounded & ~unambiguous] = np.inf
    box = Box(*fit.zeros, fit.targets, 1.0 * (fit.w > 0), error)
    return widened(box, problem.slack * problem.largest_target)


def _bounds_of_observations(problem: Statement) -> Ranges | None:
    """The bounds of each observation's cell, if there are bounds and the data are of cells."""
    data = problem.data
    if not problem.bounds or isinstance(data, Measurements):
        return None
    return Ranges(
        *(np.broadcast_to(end, data.shape)[data.rows, data.cols] for end in problem.bounds)
    )


def require_feasible(problem: Statement) -> None:
    """Refuse a budget that is certainly out of reach."""
    fit, program = problem.fit, problem.program
    budget, zero = problem.form.budget, np.zeros(len(fit))
    # The observations of one cell have one prediction, unless their covariates differ.
    groups = problem.operator.groups if program.shares_groups else Groups.singletons(len(fit))
    ranges, conflicts, unattained = minimisers(fit, groups)
    if problem.exact and problem.slack:  # values that are within it of each other do not conflict
        ranges = intersected(program.terms[0].function.domain, groups)
        conflicts = conflicts[(ranges.low > ranges.high)[conflicts[:, 0]]]
    best = ranges.nearest(zero)  # predictions with the least loss, if no norm holds them back
    if problem.exact:
        _require_zero_loss(problem, conflicts, unattained)
    elif fit.stays_above(best, budget):
        if not len(conflicts):  # the loss tends to 0, but too slowly to follow
            raise ValueError(f"the budget must be at least {fit.value(best):.12g} for this loss")
        raise InfeasibleError(
            "the budget is {:g}, but repeated cells that disagree, such as {}, keep the loss "
            "of every matrix at {:.12g} or more; raise the budget, or use Penalized with {lam}",
            *(budget, _cell_name(problem, conflicts[0, 0]), fit.value(best)),
        )
    # Covariates are added after the bounds apply, so with them a prediction can be anywhere.
    # So are the normalisers of a softmax.
    bounds, columns = _bounds_of_observations(problem), problem.effect_columns
    if bounds and not (columns.sizes[-1] or columns.normalisers):
        # Each cell's loss is convex, so its best prediction within bounds is the clipped one.
        clipped = bounds.nearest(best)
        distances = np.abs(ranges.nearest(clipped) - clipped)
        if distances.any() and (problem.exact or fit.stays_above(clipped, budget)):
            raise InfeasibleError(
                "{bounds} keep cells such as {} from their values, so the loss of every matrix is "
                "{:.12g} or more, above {budget:{:g}}; raise the budget, or widen the bounds",
                *(_cell_name(problem, int(distances.argmax())), fit.value(clipped), budget),
            )


def require_provable(problem: Statement) -> None:
    """Refuse equalities for which no correction to X is proven to exist.

    Rounded predictions cannot be shown to meet an equality. So the upper bound is that of X plus a
    correction that removes the residuals, and the norm of that correction must have a finite bound.
    """
    if not (problem.exact or problem.constraints):
        return
    program = problem.program
    if program.bounds:
        # The proof will list these bounds. With covariates, a cell's bound and its observation are
        # different entries, which one correction cannot set separately.
        program = program.with_bounds_on(program.operator.correctable_cells)
    low, high = (end[: len(program.operator)] for end in program.domain)
    if (pinned := low == high).any() and not program.corrector.moves[pinned].all():
        raise OptionError(
            "{} cannot be proven to hold exactly after rounding, since {}; pass {slack:{:g}}, "
            "which widens each equality by that share of its scale",
            "an exact fit" if problem.exact else "these constraints",
            "X must stay semidefinite" if problem.space.is_semidefinite else _DEPENDENT,
            max(_ADVISED_SLACK, 100 * problem.slack),
        )


def _cell_name(problem: Statement, t: int) -> str:
    """The cell of the program's entry t, which may be the imaginary part of an observation."""
    return problem.data.cell_name(t % len(problem.data))


def _require_zero_loss(problem: Statement, conflicts: Indices, unattained: Indices) -> None:
    """Refuse an exact fit if two observations of a cell conflict, or if a loss is never 0."""
    data = problem.data
    for first, second in conflicts[:1] % len(data):
        names, values = (
            (data.cell_name(first), data.cell_name(second)),
            data.values[[first, second]],
        )
        if names[0] != names[1]:
            raise InfeasibleError(
                "cells {} and {} of a {} matrix are equal, but were observed as {} and as {}, so "
                "no matrix fits with {budget:0}; raise the budget, or use Penalized with {lam}",
                *(*names, problem.structure, *values),
            )
        raise InfeasibleError(
            "cell {} was observed as {} and as {}, so no matrix fits with {budget:0}; raise "
            "the budget, or use Penalized with {lam}",
            *(names[0], *values),
        )
    for t in unattained[:1]:
        loss = problem.fit.loss.subset(slice(t, t + 1))
        raise InfeasibleError(
            "the {} loss is never 0 for the value {:g} in cell {}, so no matrix fits with "
            "{budget:0}; raise the budget{}",
            *(loss.name, data.values[t], data.cell_name(t)),
            ", or use the hinge loss" * loss.takes_labels,
        )
