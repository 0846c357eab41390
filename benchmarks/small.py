"""Small problems of every kind, and the max norm of a matrix, against cvxpy + SCS."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

import convexmc as cm
from benchmarks import peers
from benchmarks.inputs import combinations
from benchmarks.tables import TOL, Options, Row, Speedup, duration, our_time, peer_time, summary
from benchmarks.timing import Trial, loosest, timed
from convexmc.linalg.arrays import Matrix

_EPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11)
_FIRST_ORDER = ("proximal", "factored")
_NORM_TOL = 1e-8


def every_combination(options: Options, side: int, count: int) -> Iterator[Row]:
    """Times to a certified gap of 1e-6. SCS gets the loosest eps whose answer certifies."""
    peers.scs_max_norm(np.eye(2))  # so that no timed run pays for cvxpy's imports
    speedups = []
    for name, problem in combinations(side, count):
        if options.wants(name):
            row, speedup = race(problem, options)
            speedups.append(speedup)
            yield {"problem": name, **row, "speed-up": speedup}
    yield from summary(speedups, "problem")


def race(
    problem: cm.Problem, options: Options, solvers: Sequence[str] = _FIRST_ORDER
) -> tuple[Row, Speedup]:
    """Our times by "auto" and by these solvers, and that of cvxpy + SCS."""
    seconds, solution = options.solve(problem)
    row: Row = {"auto": our_time(seconds, solution)}
    for solver in solvers:
        try:
            cm.SOLVERS[solver].require(problem)
        except ValueError:
            row[solver] = "–"
        else:
            row[solver] = our_time(*options.solve(problem, solver))
    cap = options.cap(options.scs_cap, seconds)

    def scs(eps: float) -> Trial:
        return peers.score(problem, peers.scs(problem, **peers.scs_settings(eps, cap)))

    finish = loosest(scs, lambda trial: trial.gap <= TOL, _EPS, cap, options.repeats)
    error = finish.trial.objective / solution.objective - 1
    row["cvxpy + SCS"] = peer_time(finish, f"gap {finish.trial.gap:.0e}, error {error:.0e}")
    row["eps"] = f"{finish.setting:.0e}"
    return row, Speedup.of(finish, seconds, solution.certified)


def max_norm_values(options: Options, side: int = 100, large: int = 1000) -> Iterator[Row]:
    """The max norm of a matrix to 1e-8: proven by us, while SCS's value need only be that close."""
    peers.scs_max_norm(np.eye(2))
    random = np.random.default_rng(0)
    matrices = {
        "Gaussian": random.normal(size=(side, side)),
        "sign": random.choice([-1.0, 1.0], (side, side)),
        "triangular": np.tri(side),
        "rank 3": random.normal(size=(side, 3)) @ random.normal(size=(3, side)),
    }
    speedups = []
    for name in filter(options.wants, matrices):
        row, speedup = _evaluate(matrices[name], options)
        speedups.append(speedup)
        yield {"matrix": f"{name}, {side} × {side}", **row, "speed-up": speedup}
    yield from summary(speedups, "matrix")
    if options.wants(name := f"sign, {large:,} × {large:,}"):
        signs = random.choice([-1.0, 1.0], (large, large))
        seconds, proof = timed(lambda: cm.MaxNorm().proof(signs, _NORM_TOL), options.repeats)
        yield {"matrix": name, "max norm": f"{proof.upper:.7f}", "convexmc": duration(seconds)}


def _evaluate(matrix: Matrix, options: Options) -> tuple[Row, Speedup]:
    seconds, proof = timed(lambda: cm.MaxNorm().proof(matrix, _NORM_TOL), options.repeats)
    cap = options.cap(2 * options.scs_cap, seconds)  # SCS is further behind here than in a solve

    def scs(eps: float) -> Trial:
        spent, value = peers.scs_max_norm(matrix, **peers.scs_settings(eps, cap))
        return Trial(spent, value, max(proof.lower - value, value - proof.upper) / proof.upper)

    finish = loosest(scs, lambda trial: trial.gap <= _NORM_TOL, _EPS, cap, options.repeats)
    return {
        "max norm": f"{proof.upper:.7f}",
        "convexmc": duration(seconds),
        "cvxpy + SCS": peer_time(finish, f"error {finish.trial.gap:.0e}"),
    }, Speedup.of(finish, seconds)
