"""Rating data with the squared loss: the trace norm against its peers, and the other two norms."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path

import convexmc as cm
from benchmarks import peers
from benchmarks.inputs import RATINGS, movielens
from benchmarks.tables import TOL, Options, Row, Speedup, duration, figure, our_time, peer_time
from benchmarks.timing import Finish, Trial, fewest, loosest

# Both peers converge in fewer iterations with a few more columns than the optimum's rank.
_SPARE_RANK = 1.25
# Fewer CG steps cost about as many iterations as they save time. Cholesky doubles the time of each.
_CMFREC = {"use_cg": True, "max_cg_steps": 3, "finalize_chol": False}
# cmfrec runs in float32. If that leaves it below this gap, rounding may be what stopped it.
_SINGLE_FLOOR = 5e-6
_LOOSE_TOLS = [10 ** (-k / 4) for k in range(2, 25)]  # the last is enough by its proof
_MAX_NORM_LAM = 10_000


def against_peers(options: Options) -> Iterator[Row]:
    """The trace norm: times to a certified gap of 1e-6, and to a true error of 1e-6."""
    for name, ratings in RATINGS.items():
        lams = {f"{name} strong": ratings.strong, f"{name} weak": ratings.weak}
        if wanted := list(filter(options.wants, lams)):
            data = ratings.load(options.data)
            for row in wanted:
                problem = cm.Penalized(data, cm.TraceNorm(), lams[row])
                yield {"input": row, "lam": lams[row], **race(problem, options)}


def race(problem: cm.Penalized, options: Options, to_gap: bool = True) -> Row:
    """Our times and the peers'. True errors are measured from our certified objective."""
    seconds, solution = options.solve(problem)
    row: Row = {"rank": solution.rank, "convexmc to gap": our_time(seconds, solution)}
    rank = min(round(_SPARE_RANK * solution.rank) + 2, min(problem.data.shape) - 1)

    def error(trial: Trial) -> float:
        return trial.objective / solution.objective - 1

    def proven(trial: Trial) -> bool:
        return trial.gap <= TOL

    def accurate(trial: Trial) -> bool:
        return error(trial) <= TOL

    def gap_cells(peer: str, finish: Finish) -> Row:
        return {
            f"{peer} to gap": peer_time(finish, f"gap {finish.trial.gap:.0e}"),
            f"speed-up on {peer}": Speedup.of(finish, seconds, solution.certified),
        }

    def ours(tol: float) -> Trial:
        spent, loose = options.solve(problem, tol=tol)
        return Trial(spent, loose.objective, loose.gap)

    if options.cmfrec_cap:
        cap = options.cap(options.cmfrec_cap, seconds)
        settings = {"k": rank, "rescan": options.cmfrec_rescan, **_CMFREC}

        @cache  # the two searches share their runs
        def cmfrec(iterations: int, single: bool = True) -> Trial:
            answer = peers.cmfrec(problem, niter=iterations, use_float=single, **settings)
            return peers.score(problem, answer)

        if to_gap:
            finish = fewest(cmfrec, proven, cap)
            if not finish.sufficient and finish.trial.gap < _SINGLE_FLOOR:
                finish = fewest(partial(cmfrec, single=False), proven, cap)
            row |= gap_cells("cmfrec", finish)
        theirs, own = fewest(cmfrec, accurate, cap), loosest(ours, accurate, _LOOSE_TOLS)
        row["convexmc to error"] = duration(own.trial.seconds)
        row["cmfrec to error"] = peer_time(theirs, f"error {error(theirs.trial):.0e}")
        row["speed-up to error"] = Speedup.of(theirs, own.trial.seconds, solution.certified)
    if options.softimpute_cap:
        with tempfile.TemporaryDirectory() as folder:
            run = peers.SoftImpute(problem, rank, options.rscript, Path(folder))
            cap = options.cap(options.softimpute_cap, seconds)
            row |= gap_cells(
                "softImpute", fewest(lambda n: peers.score(problem, run(n)), proven, cap)
            )
    return row


def weighted(options: Options) -> Iterator[Row]:
    """The empirical weighted trace norm against the plain one at a like rank, to a gap of 1e-6."""
    for name, ratings in RATINGS.items():
        if not options.wants(name):
            continue
        data = ratings.load(options.data)
        problems = {"plain": cm.Penalized(data, cm.TraceNorm(), ratings.strong)}
        for alpha, lam in ratings.weighted.items():
            norm = cm.WeightedTraceNorm.empirical(data, alpha)
            problems[f"alpha {alpha}"] = cm.Penalized(data, norm, lam)
        times = {}
        for norm_name, problem in problems.items():
            times[norm_name], solution = options.solve(problem)
            yield {
                "input": name,
                "norm": norm_name,
                "lam": figure(problem.lam),
                "rank": solution.rank,
                "time": our_time(times[norm_name], solution),
                "over plain": f"{figure(times[norm_name] / times['plain'])}x",
            }


def max_norm(options: Options) -> Iterator[Row]:
    """The max norm and the local max norm on ml-latest-small, penalised with lam 10000."""
    for tau, tol in product((1, 0.1), (1e-4, 1e-6)):
        name = "max" if tau == 1 else f"local, tau {tau}"
        if options.wants(f"{name} {tol:.0e}"):
            data = movielens(options.data)
            norm = cm.MaxNorm() if tau == 1 else cm.LocalMaxNorm.empirical(data, tau=tau)
            seconds, solution = options.solve(cm.Penalized(data, norm, _MAX_NORM_LAM), tol=tol)
            yield {
                "norm": name,
                "gap": f"{tol:.0e}",
                "time": our_time(seconds, solution),
                "rank": solution.rank,
                "objective": f"{solution.objective:.4f}",
            }
