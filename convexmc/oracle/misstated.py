"""Causes of the kind "the candidate is optimal, but for another problem"."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexmc.linalg.accurate import Enclosure
from convexmc.oracle.conditions import smooth
from convexmc.oracle.inquiry import Cause, Inquiry, changed
from convexmc.oracle.verdict import Verdict, judge
from convexmc.problem.constraints import Constraints
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.forms import NormBall, Problem
from convexmc.problem.measurements import Measurements
from convexmc.problem.norms import Norm, TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.proof.spectral import dual_norm_bound

_SAME = 0.02  # an estimate of a parameter is this close to the value that it stands for
_TIGHT = 1e-9  # a mean below this share of the values is what centring them leaves
_MOST_CELLS = 4_000_000  # of a problem that observes every cell, posed only to test a guess


def another_parameter(case: Inquiry) -> Cause | None:
    """The candidate solves this problem, but for the value of lam, the radius or the budget."""
    problem = case.problem
    name, given = problem.parameter
    count = len(problem.data)
    slips = {
        float(count): f"{count:,} times the given one, the number of observations: "
        "a mean loss in place of the sum?",
        1 / count: f"the given one over {count:,}, the number of observations: "
        "a mean confused with a sum?",
        2.0: "twice the given one: a factor of 2 in the loss or the penalty?",
        0.5: "half the given one: a factor of 2 in the loss or the penalty?",
    }
    if case.rank == 0:  # zero is optimal for a radius of 0 too, but that would explain nothing
        return None if problem.constrained else _zero_fit(case, problem)
    if (estimate := best_parameter(case, problem)) is None:
        return None
    # With a kink in the loss, one matrix can be optimal for a whole range of lam.
    vague = not problem.constrained and not smooth(problem.program)
    guesses = [
        (factor * given, f"which is {remark}")
        for factor, remark in slips.items()
        if given and (vague or math.isclose(factor * given, estimate, rel_tol=_SAME))
    ]
    for value, remark in [*guesses, (estimate, f"not {given:.6g}")]:
        if case.solves(other := changed(problem, **{name: value})):
            explanation = f"the candidate is optimal for {name} = {value:.6g}, {remark}"
            return Cause(name, explanation, other)
    return None


def _zero_fit(case: Inquiry, problem: Problem) -> Cause | None:
    """The zero matrix is optimal for every lam from the dual norm of the loss's slope upwards."""
    data, lam = problem.data, problem.parameter.value
    slope = replace(case.part, weights=problem.operator.loads(problem.fit.w))
    enough = dual_norm_bound(problem.program, slope, Enclosure(slope.dual, 0 * slope.dual)).value
    if not case.solves(other := changed(problem, lam=enough)):
        return None
    explanation = f"the candidate is zero, which is optimal for lam = {enough:.6g} and above"
    if enough <= 2 * lam:
        explanation += ", as twice the given lam is"
    if enough <= len(data) * lam:
        explanation += (
            f"; a mean loss in place of the sum would give this, as it multiplies lam by "
            f"{len(data):,}, the number of observations"
        )
    return Cause("lam", explanation, other)


def misread_data(case: Inquiry) -> Cause | None:
    """The candidate solves this problem with the observations misread."""
    for slip, data in _misreadings(case.problem.data):
        if case.solves(other := changed(case.problem, data=data)):
            return Cause("data", f"the candidate is optimal for the data with {slip}", other)
    return None


def _misreadings(data: Observations) -> Iterator[tuple[str, Observations]]:
    if not data.values.all() and (data.values * data.weights).any():
        yield "its stored zeros dropped", data.subset(data.values != 0)
    first, cell = data.cells.groups
    if len(first) < len(data):
        rows, cols, sums = data.rows[first], data.cols[first], np.bincount(cell, data.values)
        yield "its repeated cells summed", Observations(rows, cols, sums, data.shape)
        means = sums / np.bincount(cell)
        yield "each repeated cell counted once", Observations(rows, cols, means, data.shape)
        yield "only the first observation of each cell", data.subset(first)
        last = len(data) - 1 - np.unique(cell[::-1], return_index=True)[1]
        yield "only the last observation of each cell", data.subset(last)
    if (data.weights != 1).any():
        unweighted = data.rows, data.cols, data.values, data.shape
        yield "its weights ignored", Observations(*unweighted)
        yield "its weights squared", Observations(*unweighted, data.weights**2)
    if len(first) < math.prod(data.shape) <= _MOST_CELLS:
        table = data.cells.adjoint(data.values).toarray()
        slip = "its missing cells taken for zeros, as the first step of SoftImpute also is"
        yield slip, Observations.from_dense(table)


def centred_data(case: Inquiry) -> Cause | None:
    """The candidate solves this problem for values less their means, which it may add back."""
    problem, data = case.problem, case.problem.data
    if not problem.fit.loss.shift_invariant or problem.features or problem.bounds:
        return None
    (n, m), sums = data.shape, data.weights * data.values
    ones = np.ones((n, 1)), np.ones((m, 1))
    row_means, col_means = (
        (np.bincount(lines, sums, len(totals)) / np.where(totals > 0, totals, 1))[:, None]
        for lines, totals in ((data.rows, data.row_totals), (data.cols, data.col_totals))
    )
    means = {
        "mean": (ones[0] * sums.sum() / data.weights.sum(), ones[1]),
        "column means": (ones[0], col_means),
        "row means": (row_means, ones[1]),
    }
    for name, (left, right) in means.items():
        shift = data.cells.apply(left, right)
        other = changed(problem, data=data.with_values(data.values - shift))
        if other is None or np.abs(shift).max() <= _TIGHT * np.abs(data.values).max():
            continue
        for back, answer in ("", case.answer.plus(-left, right)), ("not ", case.answer):
            if case.solves(other, answer):
                fact = f"optimal for the data less its {name}, with the {name} {back}added back"
                return Cause("mean", f"the candidate is {fact}", other)
    return None


def per_observation(case: Inquiry) -> Cause | None:
    """The candidate solves this problem with each factor row penalised once per observation."""
    if case.problem.constrained or not case.solves(other := per_observation_problem(case.problem)):
        return None
    assert other is not None
    explanation = (
        "the candidate is optimal if each row and column pays the penalty once for each of its "
        "observations, as in Surprise and Spark: that is the weighted trace norm with empirical "
        f"weights and alpha = 1, at lam = {other.parameter.value:.6g}"
    )
    return Cause("per-observation", explanation, other)


def per_observation_problem(problem: Problem) -> Problem | None:
    """A penalised problem whose lines pay lam, and any ridge, once for each observation."""
    data, effects = problem.data, problem.effects
    if isinstance(effects, Effects):
        rows, cols = effects.ridge
        effects = replace(effects, ridge=(rows * data.row_totals, cols * data.col_totals))
    lam = problem.parameter.value * float(data.weights.sum())
    return changed(problem, norm=WeightedTraceNorm.empirical(data, 1), lam=lam, effects=effects)


def ignored_condition(case: Inquiry) -> Cause | None:
    """The candidate solves this problem without its bounds, its structure or its constraints."""
    problem = case.problem
    for name in filter(problem.options.get, ("bounds", "structure", "constraints")):
        other = changed(problem, **{name: None})
        if other and other.is_complex == problem.is_complex and case.solves(other):
            return Cause(name, f"the candidate is optimal for the problem without {name}", other)
    return None


def raveled_by_columns(case: Inquiry) -> Cause | None:
    """The candidate solves this problem with its operators applied to X.ravel(order="F")."""
    problem, data, limits = case.problem, case.problem.data, case.problem.constraints
    if type(data) is not Measurements and not limits:
        return None
    order = np.arange(math.prod(problem.shape)).reshape(problem.shape, order="F").ravel()
    if type(data) is Measurements:
        data = Measurements(data.operator[:, order], data.values, data.shape, data.weights)
    if limits:
        limits = Constraints(limits.operator[:, order], limits.low, limits.high)
    if not case.solves(other := changed(problem, data=data, constraints=limits)):
        return None
    fact = "optimal if the operator takes X by columns, as MATLAB's X(:) does; it goes by rows"
    return Cause("ravel", f"the candidate is {fact}", other)


def rank_capped(case: Inquiry) -> Cause | None:
    """The candidate has too low a rank, and is the best in its column space and in its row space.

    With X = UΣVᵀ in the norm's weights, the matrices U·W have the norm of W. So the first of those
    problems has U as its row features, and the second has V as its column features.
    """
    problem, rank, best = case.problem, case.rank, case.best.left.shape[1]
    if not (0 < rank < best and problem.norm.fixed) or problem.features:
        return None
    (p, q), ones = problem.norm.weights(problem.shape), np.ones(rank)
    left, right = (side[:, :rank] for side in WeightedTraceNorm(p, q).balance(*case.answer[:2]))
    roots = np.sqrt(p @ np.square(left))
    for features, weights, factors in (
        (Features(rows=left / roots), (ones, q), (np.diag(roots), right)),
        (Features(cols=right / roots), (p, ones), (left, np.diag(roots))),
    ):
        other = changed(problem, features=features, norm=WeightedTraceNorm(*weights))
        if not case.solves(other, case.answer.with_factors(*factors)):
            return None
    return Cause(
        "rank",
        f"rank capped too low: the candidate has rank {rank}, where the optimum found has {best}, "
        "and no matrix with its column space, or with its row space, does better",
    )


def another_norm(case: Inquiry) -> Cause | None:
    """The candidate solves this problem for another norm, at some value of its parameter."""
    problem = case.problem
    norms: dict[str, Norm] = {}
    p, q = problem.norm.weights(problem.shape)
    if not (plain := problem.norm.fixed and (p == 1).all() and (q == 1).all()):
        norms["the plain trace norm"] = TraceNorm()
    if problem.norm.fixed and not plain:
        squared = WeightedTraceNorm(p**2, q**2)
        norms["the weighted trace norm without the square root of its weights"] = squared
    for alpha in (0.5, 1):
        described = f"the weighted trace norm with empirical weights and alpha = {alpha}"
        norms[described] = WeightedTraceNorm.empirical(problem.data, alpha)
    for described, norm in norms.items():
        other = changed(problem, norm=norm)
        if other is not None and other.constrained != "loss":  # a budget ignores the norm's scale
            other = changed(other, **{other.parameter_name: best_parameter(case, other)})
        if other is not None and case.solves(other):
            name, value = other.parameter
            explanation = f"the candidate is optimal for {described}, at {name} = {value:.6g}"
            return Cause("norm", explanation, other)
    return None


def best_parameter(case: Inquiry, problem: Problem) -> float | None:
    """The lam, radius or budget for which the candidate could be optimal, if any."""
    own = case.effort.evaluate(problem, case.answer, case.tol)
    if problem.constrained == "loss":
        return own.loss.upper
    if problem.constrained or (size := own.norm.upper) == 0:
        return own.norm.upper
    slope = case.part.dual
    if not smooth(problem.program):  # at a kink, only a solve can tell which slope applies
        ball = NormBall(problem.data, problem.norm, size, problem.loss, **problem.options)
        found = judge(ball, case.answer, case.tol, case.effort)
        if found.verdict != Verdict.OPTIMAL:
            return None
        slope = found.certificate.candidate.dual
    return (
        float(-slope @ problem.program.operator.apply(*case.answer[:2])) / size
    )  # as ⟨Z, X⟩ = −lam·‖X‖
