"""Causes that lie in the effects: their ridge, their absence, or the way that they were fitted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.oracle.answers import Answer
from convexmc.oracle.conditions import smooth
from convexmc.oracle.inquiry import Cause, Inquiry, changed
from convexmc.oracle.misstated import best_parameter, per_observation_problem
from convexmc.problem.effects import Effects, FittedEffects
from convexmc.problem.forms import Problem
from convexmc.solvers.effects import least_squares

_BALANCED = 0.05  # beside the slopes, their sums under free effects are no larger near an optimum


def another_ridge(case: Inquiry) -> Cause | None:
    """The candidate solves this problem with another ridge on its effects, and perhaps lam too."""
    problem, effects = case.problem, case.problem.effects
    if not isinstance(effects, Effects) or not smooth(problem.program):
        return None
    own, sums = problem.named(case.answer.effects), problem.named(_sums(case, problem))
    ridge, words = list(effects.ridge), []
    for k, name in enumerate(("rows", "cols")):
        theta, given = getattr(own, name), ridge[k]
        unit = given if np.any(given) else 1.0
        if size := float(np.sum(unit * theta**2)):  # at an optimum, Cᵀz + ridge·θ = 0
            factor = max(0.0, _rounded(-float(getattr(sums, name) @ theta) / size))
            ridge[k] = factor * unit
            times = " times the given one" if np.any(given) else ""
            words.append(f"{factor:g}{times} on {name}")
    other = changed(problem, effects=replace(effects, ridge=tuple(ridge)))
    if other is None or not words:
        return None
    explanation = f"the candidate is optimal for a ridge of {' and '.join(words)}"
    if case.solves(other):
        return Cause("ridge", explanation, other)
    name, value = other.parameter_name, best_parameter(case, other)
    if case.solves(both := changed(other, **{name: value})):
        return Cause("ridge", f"{explanation}, with {name} = {value:.4g}", both)
    return None


def wrong_effects(case: Inquiry) -> Cause | None:
    """X is optimal, or is so once the optimum's effects are taken out of it."""
    problem, (left, right, theta) = case.problem, case.answer
    if not problem.effects:
        return None
    if case.solves(problem, Answer(left, right, case.best.effects)):
        wrong = "its effects are not" if theta.any() else "it has no effects: pass them with it"
        return Cause("effects", f"the candidate's X is optimal, but {wrong}")
    if problem.features or problem.effect_columns.sizes[-1] or not case.is_completion:
        return None
    if not case.solves(problem, _without(case, problem, case.best.effects)):
        return None
    return Cause(
        "effects",
        "the candidate is the whole prediction of an optimum, and not its X: pass X, and its "
        "effects apart from it",
    )


def unstated_effects(case: Inquiry) -> Cause | None:
    """The candidate solves a problem with effects, where this one has none."""
    problem = case.problem
    if not (problem.plain and problem.loss.quadratic and smooth(problem.program)):
        return None
    for words, other, mean in _conventions(problem):
        if other is None:
            continue
        beside = Answer(*case.answer[:2], least_squares(other.program, case.x))
        if case.solves(other, beside):
            return Cause("effects", f"the candidate is the X of the optimum with {words}", other)
        design, sums = other.effect_columns, _sums(case, other)
        if not (free := design.ridge == 0).any():
            theta: Vector = -sums / design.ridge
        elif np.linalg.norm(sums[free]) <= _BALANCED * np.linalg.norm(case.part.dual):
            theta = case.best_of(other).effects
        else:
            continue
        if case.solves(other, _without(case, other, theta, mean)):
            fact = f"the whole prediction of the optimum with {words}"
            return Cause("effects", f"the candidate is {fact}", other)
    return None


def held_effects(case: Inquiry) -> Cause | None:
    """The candidate is optimal if some of its effects are constants, and not fitted with X."""
    problem, effects = case.problem, case.problem.effects
    if not isinstance(effects, Effects) or problem.bounds or not problem.fit.loss.shift_invariant:
        return None
    own, design = problem.named(case.answer.effects)._asdict(), problem.effect_columns
    names = [name for name, size in zip(own, design.sizes, strict=True) if size]
    for held in [[name] for name in names] + [names] * (len(names) > 1):
        constants = design.matrix @ design.joined({name: own[name] for name in held})
        off = {name: False for name in held if name != "coefficients"}
        covariates = None if "coefficients" in held else effects.covariates
        data = problem.data.with_values(problem.data.values - constants)
        rest = None if held == names else replace(effects, covariates=covariates, **off)
        other = changed(problem, data=data, effects=rest)
        if other is None:
            continue
        theta = other.effect_columns.joined({name: own[name] for name in names if name not in held})
        if case.solves(other, Answer(*case.answer[:2], theta)):
            fact = (
                f"optimal if these effects are held as they are, and not fitted: {', '.join(held)}"
            )
            return Cause("effects", f"the candidate is {fact}", other)
    return None


def _rounded(estimate: float) -> float:
    """An estimate to the digits that a fit to 1e-4 gives it, so that 9.9999 reads as 10."""
    return float(f"{round(estimate, 6):.4g}")


def _conventions(problem: Problem) -> Iterator[tuple[str, Problem | None, float]]:
    """The usual models with effects: each in words, as a problem, and the mean that it removes."""
    yield "free row and column effects", changed(problem, effects=Effects()), 0.0
    if problem.constrained:
        return
    data, lam = problem.data, problem.parameter.value
    mean = float(np.average(data.values, weights=data.weights))
    ridged, words = Effects(mean=False, ridge=lam), "row and column effects under a ridge of lam"
    yield words, changed(problem, effects=ridged), 0.0
    if centred := changed(problem, data=data.with_values(data.values - mean), effects=ridged):
        yield f"{words}, on centred data, as in cmfrec", centred, mean
        each = f"{words} for each observation, on centred data, as in Surprise"
        yield each, per_observation_problem(centred), mean
    yield f"a mean, and {words}", changed(problem, effects=Effects(ridge=lam)), 0.0


def _sums(case: Inquiry, other: Problem) -> Vector:
    """Cᵀz, for the effects of `other` and the candidate's own slopes."""
    return case.problem.fit.gradient(case.x) @ other.effect_columns.matrix


def _without(case: Inquiry, other: Problem, theta: Vector, mean: float = 0.0) -> Answer:
    """The candidate as a prediction, parted into a mean, the effects θ of `other`, and X."""
    own = other.named(theta)
    opposite = FittedEffects(-own.mean - mean, -own.rows, -own.cols, own.coefficients)
    return Answer(*opposite.beside(*case.answer[:2]), theta)
