"""How far the peers end from the optimum, and what their parameters mean, judged by `check`.

The recipes are taken from docs/peers.md, so that what is printed there is what runs here.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import convexmc as cm
from benchmarks import peers
from benchmarks.inputs import generated
from benchmarks.peers import Answer
from benchmarks.tables import Options, Row
from convexmc.files.candidates import read_candidate

_PAGE = Path(__file__).parents[1] / "docs" / "peers.md"
_LAM, _MEAN = 5.0, 3.5
_RANK = 40  # cmfrec's default, and above the rank of the optimum
_TIGHT_ITERATIONS = 1000
_REFERENCE_TOL = 1e-10

Peer = Callable[[cm.Penalized], Answer]


def verdicts(options: Options) -> Iterator[Row]:
    """Each peer at its default settings and at tight ones, on one small set of ratings."""
    problem, tight = _problem(), _tight(options)
    data = problem.data.with_values(problem.data.values + _MEAN)
    tiny = replace(
        problem, data=problem.data.with_values(problem.data.values / 1e6), lam=_LAM / 1e6
    )
    converged = {"niter": _TIGHT_ITERATIONS, "use_float": False, "use_cg": False}
    tenfold = np.array([10, 10, 1, 1, 1, 1]) * _LAM  # the first two are the biases'
    in_r = partial(_softimpute_with_biscale, options.rscript, data)
    runs: dict[str, dict[str, Callable[[], cm.Report]]] = {
        "cmfrec": {
            "default": partial(_cmfrec, data),
            "tight": partial(_cmfrec, data, **converged),
            "tight, bias penalty ×10": partial(_cmfrec, data, lambda_=tenfold, **converged),
        },
        "Surprise": {
            "default": partial(_surprise, data),
            "tight": partial(_surprise, data, n_epochs=20_000, lr_all=0.002),
        },
        "softImpute": {
            "default": in_r,
            "tight": partial(in_r, f"rank.max = {_RANK}, thresh = 1e-14, maxit = 5000"),
        },
        "fancyimpute": {
            "default": partial(_fancyimpute, data),
            "tight": partial(_fancyimpute, data, convergence_threshold=1e-9, max_iters=5000),
        },
        "causaltensor": {
            "default": partial(_causaltensor, data),
            "tight": partial(_causaltensor, data, eps=1e-16),
        },
        "pyproximal": {
            "default": partial(_plain, peers.pyproximal, problem),
            "tight": partial(_plain, tight["pyproximal"], problem),
        },
        "cvxpy + SCS": {
            "default": partial(_plain, peers.scs, problem),
            "values and lam ×1e-6": partial(_plain, peers.scs, tiny),
        },
    }
    for name, each in runs.items():
        for settings, run in each.items() if options.wants(name) else ():
            rough = run()
            truth = cm.solve(rough.problem, tol=_REFERENCE_TOL)
            answer = (rough.left, rough.right), rough.problem.named(rough.answer.effects)
            report = cm.check(rough.problem, answer, reference=truth)
            yield {
                "peer": name,
                "settings": settings,
                "verdict": rough.verdict,
                "excess": f"<{report.excess.upper:.0e}" if report else f"{report.excess.lower:.1e}",
                "cause": rough.cause.name if rough.cause else "",
            }


def parameters(options: Options) -> Iterator[Row]:
    """Each peer's tight answer, judged for the lam that its parameter should be, and for others."""
    problem, tight = _problem(), _tight(options)
    data = problem.data
    # Per observation, so that the penalty is about as strong as in the plain problem.
    per_count = replace(problem, lam=_LAM * min(data.shape) / len(data))
    by_counts = cm.Penalized(
        data, cm.WeightedTraceNorm.empirical(data, 1), per_count.lam * len(data)
    )
    claims = [
        ("cmfrec", "`lambda_`", problem, problem),
        ("softImpute", "`lambda`", problem, problem),
        ("pyproximal", "`sigma`", problem, problem),
        ("cvxpy + SCS", "the factor of `normNuc`", problem, problem),
        (
            "cmfrec, `scale_lam=True`",
            "`lambda_` × the number of observations",
            per_count,
            by_counts,
        ),
    ]
    for name, lam, given, claimed in claims:
        if options.wants(name):
            factors = tight[name](given).factors
            norm = "trace" if claimed is problem else "empirical, alpha 1"
            yield {"peer": name, "our lam is": lam, "norm": norm} | {
                f"for {label}": cm.check(replace(claimed, lam=claimed.lam * off), factors).verdict
                for label, off in (("that lam", 1), ("2% less", 0.98), ("2% more", 1.02))
            }


def _problem() -> cm.Penalized:
    return cm.Penalized(generated(90, 60, 2000), cm.TraceNorm(), _LAM)


def _tight(options: Options) -> dict[str, Peer]:
    cmfrec = partial(peers.cmfrec, k=_RANK, niter=_TIGHT_ITERATIONS, use_float=False, use_cg=False)
    return {
        "cmfrec": cmfrec,
        "cmfrec, `scale_lam=True`": partial(cmfrec, scale_lam=True),
        "softImpute": partial(_softimpute, options.rscript, iterations=_TIGHT_ITERATIONS),
        "pyproximal": partial(peers.pyproximal, niter=_TIGHT_ITERATIONS, acceleration="fista"),
        "cvxpy + SCS": partial(peers.scs, eps=1e-9),
    }


def _softimpute(
    rscript: str, problem: cm.Penalized, rank: int = _RANK, iterations: int = 0
) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        return peers.SoftImpute(problem, rank, rscript, Path(folder))(iterations)


def _plain(peer: Peer, problem: cm.Penalized) -> cm.Report:
    return cm.check(problem, peer(problem).factors)


def _blocks(language: str) -> str:
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", _PAGE.read_text("utf-8"), re.DOTALL))


def _recipe(name: str) -> Callable[..., cm.Report]:
    exec(_blocks("py"), names := {"cm": cm})
    return names[f"check_{name}"]


def _table(data: cm.Observations) -> Any:
    table = np.full(data.shape, np.nan)
    table[data.rows, data.cols] = data.values
    return table


def _cmfrec(data: cm.Observations, **settings: Any) -> cm.Report:
    from cmfrec import CMF

    ratings = sp.coo_matrix((data.values, (data.rows, data.cols)), shape=data.shape)
    return _recipe("cmfrec")(CMF(**{"lambda_": _LAM} | settings).fit(ratings), data, _LAM)


def _surprise(data: cm.Observations, **settings: Any) -> cm.Report:
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    ratings = pd.DataFrame({"user": data.rows, "item": data.cols, "rating": data.values})
    train = Dataset.load_from_df(ratings, Reader()).build_full_trainset()
    model = SVD(random_state=0, **settings).fit(train)
    return _recipe("surprise")(model, model.reg_pu)


def _softimpute_with_biscale(rscript: str, data: cm.Observations, settings: str = "") -> cm.Report:
    script = (
        'library(softImpute); set.seed(0); y <- unname(as.matrix(read.csv("y.csv", FALSE)))\n'
        "y[is.nan(y)] <- NA\n"
        f"z <- biScale(y); fit <- softImpute(z, lambda = {_LAM}, {settings})\n{_blocks('r')}"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "y.csv", _table(data), delimiter=",")
        (folder / "run.R").write_text(script)
        subprocess.run([rscript, "run.R"], cwd=folder, check=True, capture_output=True)
        problem = cm.Penalized(cm.read(folder / "z.csv", layout="wide"), cm.TraceNorm(), _LAM)
        return cm.check(problem, read_candidate(problem, folder / "x.csv")[0])


def _fancyimpute(data: cm.Observations, **settings: Any) -> cm.Report:
    from fancyimpute import SoftImpute

    filled = SoftImpute(_LAM, verbose=False, **settings).fit_transform(_table(data))
    return _recipe("fancyimpute")(filled, data, _LAM)


def _causaltensor(data: cm.Observations, **settings: Any) -> cm.Report:
    from causaltensor import MCNNMPanelSolver

    table = _table(data)
    solver = MCNNMPanelSolver(Z=np.isnan(table))
    result = solver.solve_with_regularizer(np.nan_to_num(table), _LAM, **settings)
    return _recipe("causaltensor")(result, data, _LAM)
