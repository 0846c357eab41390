"""Is every verdict of `check` right, and how often is it undecided when it need not be?

In the first table, every third random problem has effects, features or bounds. The second is of
`structured_problems`. Each optimum is perturbed by known amounts. The truth about each candidate is
then worked out from the dense matrix, by the formulas here and in `definitions`, and with none of
the oracle's. The optimum itself is enclosed by a separate, much tighter solve that `check` never
sees.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, xlogy

import convexmc as cm
from benchmarks import definitions
from benchmarks.general_problems import general_problem
from benchmarks.random_problems import random_problem
from benchmarks.structured_problems import structured_problem
from convexmc.linalg.arrays import Matrix, Vector

TOL = 1e-6
_CLEAR = 3  # a truth this many times away from tol should be decided
_TRUTH_TOL, _TRUTH_ITERATIONS = 1e-9, 100  # short of that, the truth is a wider interval
_SIZES = 10.0 ** np.arange(-9, 0)  # of a perturbation, relative to the optimum
_LARGEST_SIDE = 10  # of a structured problem
_UNKNOWN = 10  # the size of a structured exact fit's residual is within this factor of its length

Interval = tuple[float, float]


def run(count: int) -> str:
    """Two Markdown tables of verdicts, each on the candidates of `count` problems."""
    usual = _study(
        count, lambda k: (general_problem if k % 3 == 2 else random_problem)(k), truth_about
    )
    structured = _study(count, lambda k: structured_problem(k, _LARGEST_SIDE), structured_truth)
    return f"{usual}\n\n{structured}"


def _study(
    count: int,
    problems: Callable[[int], cm.Problem],
    truth: Callable[[cm.Solution, Matrix], tuple[Interval, Interval]],
) -> str:
    tally: dict[str, Counter[str]] = {"within": Counter(), "near": Counter(), "beyond": Counter()}
    wrong = []
    for seed in range(count):
        problem = problems(seed)
        best = cm.solve(problem, tol=_TRUTH_TOL, max_iter=_TRUTH_ITERATIONS, strict=False)
        for kind, candidate, dense in _candidates(best, np.random.default_rng(seed)):
            excess, violation = truth(best, dense)
            verdict = cm.check(problem, candidate, TOL, effects=best.effects).verdict
            low, high = map(max, excess, violation)
            row = "within" if high < TOL / _CLEAR else "beyond" if low > TOL * _CLEAR else "near"
            tally[row][verdict] += 1
            possible = {
                "optimal": low <= TOL,
                "suboptimal": excess[1] > TOL,
                "infeasible": violation[1] > TOL,
                "undecided": True,
            }
            if not possible[verdict]:
                tally[row]["wrong"] += 1
                wrong.append(f"\nWrong: seed {seed}, {kind}: {verdict}")
    return "\n".join([*_table(tally), *wrong])


def _table(tally: dict[str, Counter[str]]) -> Iterator[str]:
    columns = "optimal", "suboptimal", "infeasible", "undecided", "wrong"
    titles = {
        "within": f"below tol/{_CLEAR}",
        "near": "near tol, or not known well enough",
        "beyond": f"above {_CLEAR}·tol",
    }
    yield f"| true excess or violation (tol = {TOL:g}) | {' | '.join(columns)} |"
    yield "|---" * (1 + len(columns)) + "|"
    for row, title in titles.items():
        yield f"| {title} | {' | '.join(f'{tally[row][name]:,}' for name in columns)} |"


def _candidates(
    best: cm.Solution, random: np.random.Generator
) -> Iterator[tuple[str, object, Matrix]]:
    """The optimum in float32, scaled, with noise, and with noise in unbalanced factors."""
    x = best.left @ best.right.T
    size = np.sqrt(np.mean(abs(x) ** 2)) or np.abs(best.problem.data.values).max()
    single = x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)
    yield "float32", single, single.astype(x.dtype)
    scaled = x * (1 + random.choice([-1, 1]) * random.choice(_SIZES))
    yield "scaled", scaled, scaled
    noisy = x + random.choice(_SIZES) * size * random.normal(size=x.shape)
    yield "noise", noisy, noisy
    left = best.left * (1 + random.choice(_SIZES) * random.normal(size=best.left.shape))
    mixing = np.linalg.qr(random.normal(size=(best.rank,) * 2))[0]
    units = 10 ** random.uniform(-2, 2, best.rank)
    left, right = left @ mixing * units, best.right @ mixing / units
    yield "factors", (left, right), left @ right.T


def truth_about(best: cm.Solution, matrix: Matrix) -> tuple[Interval, Interval]:
    """Intervals that hold the relative excess and violation of `matrix`."""
    problem, data = best.problem, best.problem.data
    a, b = problem.features.sides if problem.features else (None, None)
    predicted = matrix if a is None else a @ matrix
    predicted = predicted if b is None else predicted @ b.T
    mean, rows, cols, coefficients = best.effects
    predicted = predicted + mean + rows[:, None] + cols
    x, ridge = predicted[data.rows, data.cols], 0.0
    if effects := problem.effects:
        x = x if effects.covariates is None else x + effects.covariates @ coefficients
        ridge = (np.sum(effects.ridge[0] * rows**2) + np.sum(effects.ridge[1] * cols**2)) / 2
    loss, norms = definitions.total_loss(problem, x) + ridge, _norms(problem.norm, matrix)
    beyond = definitions.overshoot(problem, predicted)
    least, most = sorted(max(definitions.violation(problem, x, loss, n), beyond) for n in norms)
    return _excess(best, loss, norms), (least, most)


def structured_truth(best: cm.Solution, matrix: Any) -> tuple[Interval, Interval]:
    """As `truth_about`, for a `structured_problem`."""
    problem, data, y = best.problem, best.problem.data, best.problem.data.values
    seen, distance = _with_structure(problem, matrix)
    operator, (mean, rows, cols, _) = _coefficients(problem), best.effects
    x = operator @ seen.ravel() + mean
    predicted, ridge = seen, 0.0  # no such problem has both bounds and features
    if isinstance(data, cm.Observations) and problem.effects:
        x = x + rows[data.rows] + cols[data.cols]
        predicted = seen + mean + rows[:, None] + cols if problem.bounds else seen
        ridge = (problem.effects.ridge[0] * rows @ rows) / 2
    loss, norms = _structured_loss(problem, x) + ridge, _norms(problem.norm, matrix)

    parts = np.append(y.real, y.imag) if problem.is_complex else y
    spread = np.abs(parts - parts.mean())
    violations = np.zeros(2)
    if problem.exact:
        residual = np.linalg.norm(x - y)
        share = residual / min(np.linalg.norm(x) + 2 * residual, np.linalg.norm(spread) or np.inf)
        violations = share * np.array([1 / _UNKNOWN, _UNKNOWN])
    elif problem.constrained:
        violations = np.array([definitions.violation(problem, x, loss, n) for n in norms])
    if problem.bounds:
        beyond = np.abs(predicted - np.clip(predicted, *problem.bounds)).max()
        violations = violations.clip(beyond / (spread.mean() or np.abs(parts).mean()))

    entry = (spread.mean() or np.abs(parts).mean()) * len(y) ** 0.5 / np.linalg.norm(operator)
    root_of_count = np.sqrt(matrix.size * (1 + problem.is_complex))
    if limits := problem.constraints:
        own = sp.csr_array(limits.operator).toarray()
        values, lengths = own @ seen.ravel(), np.linalg.norm(own, axis=1)
        sides = [
            [part(v) for v in (values, limits.low, limits.high)] for part in (np.real, np.imag)
        ]
        least = np.array([np.abs(np.clip(0, low, high)) for _, low, high in sides])
        entry = max(entry, (least / lengths).max() / root_of_count)
        beyond = np.array([np.abs(v - np.clip(v, low, high)) for v, low, high in sides])
        violations = violations.clip((beyond / np.maximum(lengths * entry, least)).max())
    violations = violations.clip(distance / (root_of_count * entry))
    return _excess(best, loss, norms), (violations[0], violations[1])


def _coefficients(problem: cm.Problem) -> Any:
    """The dense matrix that takes X.ravel() to its part of the predictions."""
    data, sides = problem.data, (problem.features or cm.Features()).sides
    if hasattr(data, "operator"):
        return sp.csr_array(data.operator).toarray()
    if isinstance(data, cm.Measurements):
        a, b = data.left, data.right  # type: ignore[attr-defined]
    else:
        a, b = (np.eye(n) if own is None else own for own, n in zip(sides, data.shape, strict=True))
        a, b = a[data.rows], b[data.cols]
    return np.einsum("ti,tj->tij", a, b).reshape(len(a), -1)


def _with_structure(problem: cm.Problem, matrix: Any) -> tuple[Any, float]:
    """The matrix that the loss sees, and the Frobenius distance of X from its structure."""
    i, j = np.indices(matrix.shape)
    if problem.structure == "semidefinite":
        values, vectors = np.linalg.eigh((matrix + matrix.conj().T) / 2)
        nearest = vectors * values.clip(0) @ vectors.conj().T
        by_cell = isinstance(problem.data, cm.Observations) and not problem.features
        seen = np.where(i <= j, matrix, matrix.T) if by_cell and not problem.is_complex else matrix
    elif problem.structure == "symmetric":
        seen = nearest = (matrix + matrix.conj().T) / 2
    elif problem.structure:
        line = i + j if problem.structure == "hankel" else i - j + j.max()
        seen = nearest = np.array([matrix[line == k].mean() for k in range(line.max() + 1)])[line]
    else:
        seen = nearest = matrix
    return seen, float(np.linalg.norm(matrix - nearest))


def _structured_loss(problem: cm.Problem, x: Any) -> float:
    """The loss, where every weight is 1, and `ByColumn` has only squared losses and softmaxes."""
    data, y, loss = problem.data, problem.data.values, problem.loss
    if problem.is_complex:
        return float(np.sum(np.abs(x - y) ** 2) / 2)
    if not isinstance(loss, cm.Softmax | cm.ByColumn):
        return definitions.total_loss(problem, x)
    by_column = loss.losses if isinstance(loss, cm.ByColumn) else [loss] * data.shape[1]
    total = 0.0
    for kind, row in set(zip((by_column[j] for j in data.cols), data.rows, strict=True)):
        own = (data.rows == row) & [by_column[j] == kind for j in data.cols]
        if isinstance(kind, cm.Softmax):
            total += logsumexp(x[own]) - y[own] @ x[own] + xlogy(y[own], y[own]).sum()
        else:
            total += np.sum((x - y)[own] ** 2) / 2
    return float(total)


def _excess(best: cm.Solution, loss: float, norms: Vector) -> Interval:
    """Bounds on the relative excess of an answer with this loss, and these bounds on its norm."""
    match problem := best.problem:
        case cm.Penalized():
            own = loss + problem.lam * norms
        case cm.NormBall():
            own = np.full(2, loss)
        case cm.MinNorm():
            own = norms
    floor = best.certificate.scale or 1e-300
    excess = (own - [best.objective, best.lower_bound]) / np.maximum(own, floor)
    return excess[0], excess[1]


def _norms(norm: cm.Norm, matrix: Matrix, tol: float = _TRUTH_TOL) -> Vector:
    """A lower and an upper bound on the norm."""
    if not isinstance(norm, cm.MaxNorm | cm.LocalMaxNorm):
        return np.full(2, definitions.trace_norm(norm, matrix))
    if np.iscomplexobj(matrix):  # each row and column becomes two, which share its cap
        caps = getattr(norm, "row_caps", 1.0), getattr(norm, "col_caps", 1.0)
        halves = (
            np.full((2, n), cap).ravel() / 2 for cap, n in zip(caps, matrix.shape, strict=True)
        )
        norm = cm.LocalMaxNorm(*halves)
        matrix = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
    try:
        proof = norm.proof(matrix, tol)
    except ValueError:  # the bounds would not close that far
        return _norms(norm, matrix, 10 * tol)
    return np.array([proof.lower, proof.upper])
