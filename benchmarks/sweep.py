"""How often a solver certifies a random small problem, and whether any certificate is false."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable

import numpy as np

import convexmc as cm
from benchmarks.random_problems import random_problem
from benchmarks.tables import TOL, Options, duration, markdown

# Each solver is checked against an independent one. The SDP's bounds hold at any stage, and its
# first batch is enough to compare with.
_SECOND_OPINIONS = {"auto": ("sdp", 1), "sdp": ("factored", None)}


def run(
    options: Options, solver: str = "auto", problems: Callable[[int], cm.Problem] = random_problem
) -> str:
    """A table for "auto" or "sdp". A solve that needs over `sweep_seconds` counts as a failure."""
    count, first, limit = options.problems, options.first_seed, options.sweep_seconds
    second, steps = _SECOND_OPINIONS[solver]
    times, solvers, failed, false, tight = [], Counter[str](), [], [], 0
    for seed in range(first, first + count):
        problem = problems(seed)
        solution = cm.solve(problem, solver, time_limit=limit, strict=False)
        other = cm.solve(problem, second, max_iter=steps, time_limit=limit, strict=False)
        times.append(solution.seconds)
        in_time = solution.certified and solution.seconds <= limit
        solvers[solution.solver] += in_time
        tight += other.gap <= 100 * TOL
        if not in_time:
            failed.append(f"{seed} (gap {solution.gap:.0e})")
        lower, upper = (
            max(solution.lower_bound, other.lower_bound),
            min(solution.objective, other.objective),
        )
        if lower > upper or (problem.plain and not holds_densely(solution)):
            false.append(str(seed))
    passed = count - len(failed)
    rows = {
        "problems": f"{count}, from seed {first}",
        f"certified to {TOL:g} within {limit:g} s": f"{passed} ({passed / count:.1%})",
        "by solver": ", ".join(f"{name} {wins}" for name, wins in solvers.most_common()),
        "not certified: seed": ", ".join(failed) or "none",
        "false certificates": ", ".join(false) or "none",
        f"bounds from {second} within {100 * TOL:g} to compare with": tight,
        "median time": duration(statistics.median(times)),
        "99th percentile": duration(float(np.percentile(times, 99))),
        "longest": duration(max(times)),
    }
    return "\n".join(markdown({"sweep": name, "result": value} for name, value in rows.items()))


def holds_densely(solution: cm.Solution) -> bool:
    """Whether both bounds follow from the solution by dense SVDs, without the certificate."""
    problem, proof = solution.problem, solution.certificate.candidate
    data, loss, norm = problem.data, problem.fit.loss, problem.norm
    matrix, y, w = solution.to_dense(), data.values, data.weights
    if isinstance(norm, cm.MaxNorm):
        size = np.prod([np.linalg.norm(f, axis=1).max() for f in (proof.left, proof.right)])
        p, q = proof.weights or norm.weights(data.shape)
        norm = cm.WeightedTraceNorm(p / p.sum(), q / q.sum())
    else:
        size = norm(matrix)
    z = np.clip(proof.dual, *(w * end for end in loss.slopes(y)))
    if exact := isinstance(problem, cm.MinNorm) and problem.budget == 0:
        y = np.where(proof.dual > 0, *loss.zeros(y)[::-1])  # where z·x is largest with no loss
        z, y = (np.where(np.isfinite(y), vector, 0) for vector in (proof.dual, y))
    # Repeats of a cell can all but cancel, and a tiny weight magnifies any rounding in their sum.
    slopes, (first, cell) = np.zeros(data.shape), data.cells.groups
    repeats = np.split(z[np.argsort(cell)], np.bincount(cell).cumsum()[:-1])
    slopes[data.rows[first], data.cols[first]] = [*map(math.fsum, repeats)]
    d = norm.dual(slopes)

    def dual_value(z: np.ndarray) -> float:
        return -float(z @ y if exact else w @ loss.conjugate(z / w, y))

    fit, slack = problem.total_loss(matrix[data.rows, data.cols]), 1 + TOL / 100
    match problem:
        case cm.Penalized(lam=lam):
            upper, lower = fit + lam * size, dual_value(z * lam / max(d, lam))
        case cm.NormBall(radius=radius):
            upper, lower = fit if size <= radius * slack else np.inf, dual_value(z) - radius * d
        case cm.MinNorm(budget=budget):
            upper, lower = size, (dual_value(z) - budget) / d if d else 0.0
    return upper <= solution.objective * slack and solution.lower_bound <= max(lower, 0) * slack
