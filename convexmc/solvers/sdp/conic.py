"""SCS and Clarabel, on cvxpy's conic form: min xᵀPx/2 + cᵀx with b − Ax in a product of cones K.

Both leave their point in the cvxpy problem's variables and multipliers, whatever its quality.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Event
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Mask

# SCS iterations between two looks at the certificate. SCS looks for Ctrl-C in its first iteration
# and every 25th after it, and forgets one that comes later, so a batch must end on such a look.
_BATCH = 251
_SCALES = (0.2, True), (0.02, False)  # for each turn: the scale, and whether SCS may change it
_MOST_ROWS = 100_000  # of A, for a second set-up: each takes 1.5 kB a row
_TOL = 1e-14  # out of reach: the certificate, and not the solver, decides what is good enough
# (u, v, w) is in the dual of the exponential cone exactly if (u − v, −u, w) is in that cone.
_FROM_DUAL_EXP = np.array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])


def scs_batches(sdp: Any, dual_size: float, deadline: float) -> Iterator[bool]:
    """Run SCS, and yield after each batch whether it gave a point, until it fails.

    SCS's `scale` weighs the primal's error against the dual's, and starts in proportion to
    `dual_size`. Its own updates favour the primal, so batches alternate with a low, fixed scale.
    """
    import scs

    conic, chain, inverse = sdp.get_problem_data("SCS")
    cones, remaining = conic["dims"], deadline - time.perf_counter()
    # SCS forgets a Ctrl-C that comes during a set-up, so these all come before the first batch.
    solvers = [
        scs.SCS(
            {key: conic[key] for key in ("P", "A", "b", "c") if key in conic},
            {"z": cones.zero, "l": cones.nonneg, "q": cones.soc, "s": cones.psd, "ep": cones.exp},
            **dict.fromkeys(["eps_abs", "eps_rel", "eps_infeas"], _TOL),
            scale=scale * dual_size,
            adaptive_scale=adapts,
            max_iters=_BATCH,
            time_limit_secs=max(remaining / 4, 1e-3) if remaining < np.inf else 0.0,
            verbose=False,
        )
        for scale, adapts in (_SCALES if len(conic["b"]) <= _MOST_ROWS else _SCALES[:1])
    ]
    point: dict[str, Any] = {}
    for solver in cycle(solvers):
        raw = solver.solve(warm_start=True, **point)
        if raw["info"]["status_val"] == scs.SIGINT:  # SCS catches Ctrl-C itself
            raise KeyboardInterrupt
        if raw["info"]["status_val"] == scs.FAILED:
            return
        # At the end of a batch SCS may guess "infeasible" or "unbounded", which the problem never
        # is, and give no point. The next batch then starts from the last point that it gave.
        if found := all(np.isfinite(raw[part]).all() for part in "xys"):
            raw["info"]["status_val"] = scs.SOLVED  # or cvxpy would withhold the point, or warn
            sdp.unpack_results(raw, chain, inverse)
            point = {part: raw[part] for part in "xys"}
        yield found


def factor_entries(pattern: Mask) -> int:
    """About how many entries Clarabel's factorisation has: Σ (k(k + 1)/2)², over cliques of size k.

    They are the cliques of the block's `pattern`, made chordal by minimum degree elimination.
    """
    graph, entries = pattern | np.eye(len(pattern), dtype=bool), 0
    while len(graph):
        clique = graph[graph.sum(axis=1).argmin()].copy()
        graph[np.ix_(clique, clique)], k = True, int(clique.sum())
        entries += (k * (k + 1) // 2) ** 2
        remaining = graph[:, ~clique].any(axis=1)
        graph = graph[np.ix_(remaining, remaining)]
    return entries


def clarabel_dual(sdp: Any, deadline: float) -> bool:
    """Run Clarabel on the dual, min xᵀPx/2 + bᵀy with Px + Aᵀy + c = 0 and y in K*.

    The block's equations give its multiplier in terms of the rest of y. That matrix is as sparse as
    the observations, so Clarabel splits its cone into small ones (chordal decomposition).
    Returns whether there is a point.
    """
    import clarabel

    conic, chain, inverse = sdp.get_problem_data("CLARABEL", solver_opts={})
    a, b, c, cones = conic["A"].tocsr(), conic["b"], conic["c"], conic["dims"]
    p = sp.csr_array(conic.get("P", (len(c), len(c))))
    first, (side,) = cones.zero + cones.nonneg + sum(cones.soc), cones.psd
    psd = first + np.arange(side * (side + 1) // 2)
    block, units = a[psd].indices, -a[psd].data  # each such row holds one variable of the block
    rows, others = np.delete(np.arange(len(b)), psd), np.delete(np.arange(len(c)), block)
    squared = np.flatnonzero(p.diagonal())
    # The unknowns are y[rows] and x[squared], and this matrix takes them to Aᵀy + Px.
    g = sp.hstack([a[rows].T, p[:, squared]], format="csr")
    member = sp.block_diag([sp.eye_array(first), *[_FROM_DUAL_EXP] * cones.exp], format="csr")
    member.resize(len(rows), g.shape[1])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.input_sparse_dropzeros = False, 1, True
    settings.chordal_decomposition_merge_method = "parent_child"  # the default one can panic
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _TOL
    settings.tol_infeas_abs = settings.tol_infeas_rel = _TOL
    arguments = (
        sp.triu(sp.block_diag([sp.csr_array((len(rows),) * 2), p[squared][:, squared]]), 0, "csc"),
        np.append(b[rows], np.zeros(len(squared))),
        sp.vstack([g[others], -member[cones.zero :], -g[block] / units[:, None]], format="csc"),
        np.hstack([-c[others], np.zeros(len(rows) - cones.zero), c[block] / units]),
        [
            clarabel.ZeroConeT(len(others)),
            clarabel.NonnegativeConeT(cones.nonneg),
            *map(clarabel.SecondOrderConeT, cones.soc),
            *[clarabel.ExponentialConeT()] * cones.exp,
            clarabel.PSDTriangleConeT(side),
        ],
        settings,
    )
    interrupted = Event()

    def run() -> Any:
        solver = clarabel.DefaultSolver(*arguments)
        solver.set_termination_callback(
            lambda info: interrupted.is_set() or time.perf_counter() > deadline
        )
        return solver.solve()

    # Clarabel would swallow a Ctrl-C in its callback, so it runs in a thread, which gets none.
    with ThreadPoolExecutor(1) as pool:
        try:
            outcome = pool.submit(run)
            if not isinstance(outcome.exception(), Exception | None):  # a panic is no Exception
                return False
        finally:
            interrupted.set()
    unknowns, multipliers = np.array(outcome.result().x), np.array(outcome.result().z)
    x, y = np.empty(len(c)), np.empty(len(b))
    x[others], x[block] = -multipliers[: len(others)], multipliers[-len(psd) :] / units
    y[rows], y[psd] = unknowns[: len(rows)], (g @ unknowns + c)[block] / units
    if found := bool(np.isfinite(x).all() and np.isfinite(y).all()):
        raw = SimpleNamespace(status="Solved", x=x, z=y, obj_val=0.0, solve_time=0, iterations=0)
        sdp.unpack_results(raw, chain, inverse)
    return found
