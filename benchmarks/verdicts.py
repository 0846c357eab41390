"""Is every verdict of `check` right, and how often is it undecided when it need not be?

Every third random problem has effects, features or bounds. Its optimum is perturbed by known
amounts. The truth about each candidate is then worked out here from the dense matrix, by the
formulas of `definitions`, and with none of the oracle's. The optimum itself is enclosed by a
separate, much tighter solve that `check` never sees.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

import convexmc as cm
from benchmarks import definitions
from benchmarks.general_problems import general_problem
from benchmarks.random_problems import random_problem
from convexmc.linalg.arrays import Matrix, Vector

TOL = 1e-6
_CLEAR = 3  # a truth this many times away from tol should be decided
_TRUTH_TOL, _TRUTH_ITERATIONS = 1e-9, 100  # short of that, the truth is a wider interval
_SIZES = 10.0 ** np.arange(-9, 0)  # of a perturbation, relative to the optimum

Interval = tuple[float, float]


def run(count: int) -> str:
    """A Markdown table of the verdicts on the candidates of `count` problems."""
    tally: dict[str, Counter[str]] = {"within": Counter(), "near": Counter(), "beyond": Counter()}
    wrong = []
    for seed in range(count):
        problem = general_problem(seed) if seed % 3 == 2 else random_problem(seed)
        best = cm.solve(problem, tol=_TRUTH_TOL, max_iter=_TRUTH_ITERATIONS, strict=False)
        for kind, candidate, dense in _candidates(best, np.random.default_rng(seed)):
            excess, violation = truth_about(best, dense)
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
    size = np.sqrt(np.mean(x**2)) or np.abs(best.problem.data.values).max()
    yield "float32", x.astype(np.float32), x.astype(np.float32).astype(float)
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
    match problem:
        case cm.Penalized():
            own = loss + problem.lam * norms
        case cm.NormBall():
            own = np.full(2, loss)
        case cm.MinNorm():
            own = norms
    beyond = definitions.overshoot(problem, predicted)
    least, most = sorted(max(definitions.violation(problem, x, loss, n), beyond) for n in norms)
    floor = best.certificate.scale or 1e-300
    excess = (own - [best.objective, best.lower_bound]) / np.maximum(own, floor)
    return (excess[0], excess[1]), (least, most)


def _norms(norm: cm.Norm, matrix: Matrix, tol: float = _TRUTH_TOL) -> Vector:
    """A lower and an upper bound on the norm."""
    if not isinstance(norm, cm.MaxNorm | cm.LocalMaxNorm):
        return np.full(2, definitions.trace_norm(norm, matrix))
    try:
        proof = norm.proof(matrix, tol)
    except ValueError:  # the bounds would not close that far
        return _norms(norm, matrix, 10 * tol)
    return np.array([proof.lower, proof.upper])
