"""SCS and Clarabel, run on the conic form that cvxpy makes of a problem:

    minimise xᵀPx/2 + cᵀx   subject to   b − Ax in K.

K is a product of cones, in this order: zero, nonnegative, second-order, semidefinite, exponential.
The letters are cvxpy's, and not those of a program.

The argument `sdp` is the cvxpy problem. Both libraries' points are left in its variables and
multipliers, whatever their quality.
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
from convexmc.solvers.tuning import (
    CONIC_TOL,
    SCS_BATCH_LENGTH,
    SCS_LEAST_SECONDS,
    SCS_SCALES,
    SCS_SECOND_SCALE_ROWS,
    SCS_TIME_SHARE,
)

# (u, v, w) is in the dual of the exponential cone exactly if (u − v, −u, w) is in that cone.
_FROM_DUAL_EXP = np.array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])


def scs_batches(sdp: Any, dual_size: float, deadline: float) -> Iterator[bool]:
    """Run SCS, and yield after each batch whether it gave a point, until it fails.

    SCS's `scale` weighs the primal's error against the dual's, and starts in proportion to
    `dual_size`. Its own updates favour the primal, so batches alternate with a low, fixed scale.
    """
    import scs

    conic, chain, inverse = sdp.get_problem_data("SCS")
    cones = conic["dims"]
    seconds = max(SCS_TIME_SHARE * (deadline - time.perf_counter()), SCS_LEAST_SECONDS)
    scales = SCS_SCALES if len(conic["b"]) <= SCS_SECOND_SCALE_ROWS else SCS_SCALES[:1]
    # SCS forgets a Ctrl-C that comes during a set-up, so these all come before the first batch.
    solvers = [
        scs.SCS(
            {key: conic[key] for key in ("P", "A", "b", "c") if key in conic},
            {"z": cones.zero, "l": cones.nonneg, "q": cones.soc, "s": cones.psd, "ep": cones.exp},
            **dict.fromkeys(["eps_abs", "eps_rel", "eps_infeas"], CONIC_TOL),
            scale=scale * dual_size,
            adaptive_scale=adapts,
            max_iters=SCS_BATCH_LENGTH,
            time_limit_secs=seconds if seconds < np.inf else 0.0,  # 0 means no limit
            verbose=False,
        )
        for scale, adapts in scales
    ]
    # SCS's point is the primal x, the dual y and the slack s. Each batch goes on from the last.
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
        node = graph.sum(axis=1).argmin()  # of least degree
        clique = graph[node].copy()  # eliminating the node joins all its neighbours
        graph[np.ix_(clique, clique)] = True
        k = int(clique.sum())
        entries += (k * (k + 1) // 2) ** 2
        remaining = graph[:, ~clique].any(axis=1)  # the nodes with a neighbour outside the clique
        graph = graph[np.ix_(remaining, remaining)]
    return entries


def clarabel_dual(sdp: Any, deadline: float) -> bool:
    """Run Clarabel on the dual problem, and return whether it gave a point. That problem is

        minimise xᵀPx/2 + bᵀy   subject to   Px + Aᵀy + c = 0,   y in the dual cone of K.

    The equations for the block's variables give the semidefinite part of y in terms of the rest.
    That matrix is as sparse as the observations, so Clarabel splits its cone into small ones
    (chordal decomposition), which it could not do for the dense block of the primal.
    """
    import clarabel

    conic, chain, inverse = sdp.get_problem_data("CLARABEL", solver_opts={})
    a, b, c, cones = conic["A"].tocsr(), conic["b"], conic["c"], conic["dims"]
    p = sp.csr_array(conic.get("P", (len(c), len(c))))

    # Each row of the semidefinite cone holds one variable of the block, times a scale.
    (side,) = cones.psd
    first_psd_row = cones.zero + cones.nonneg + sum(cones.soc)
    psd_rows = first_psd_row + np.arange(side * (side + 1) // 2)
    block_variables, scales = a[psd_rows].indices, -a[psd_rows].data
    other_rows = np.delete(np.arange(len(b)), psd_rows)
    other_variables = np.delete(np.arange(len(c)), block_variables)
    squared = np.flatnonzero(p.diagonal())  # the variables that are in the quadratic term

    # The unknowns are y[other_rows] and x[squared]. One matrix takes them to Aᵀy + Px, and another
    # to vectors that must lie in K's own cones. The dual of the zero cone asks for nothing.
    stationarity = sp.hstack([a[other_rows].T, p[:, squared]], format="csr")
    to_cones = sp.block_diag([sp.eye_array(first_psd_row), *[_FROM_DUAL_EXP] * cones.exp], "csr")
    to_cones.resize(len(other_rows), stationarity.shape[1])
    quadratic = sp.block_diag([sp.csr_array((len(other_rows),) * 2), p[squared][:, squared]])
    # Clarabel asks that offsets − constraint_rows·unknowns lie in its cones. The three groups are
    # the equations for the other variables, the cones of y[other_rows], and that of y[psd_rows].
    constraint_rows = [
        stationarity[other_variables],
        -to_cones[cones.zero :],
        -stationarity[block_variables] / scales[:, None],
    ]
    offsets = (
        -c[other_variables],
        np.zeros(len(other_rows) - cones.zero),
        c[block_variables] / scales,
    )
    found = _run_clarabel(
        deadline,
        sp.triu(quadratic, format="csc"),
        np.append(b[other_rows], np.zeros(len(squared))),
        sp.vstack(constraint_rows, format="csc"),
        np.hstack(offsets),
        [
            clarabel.ZeroConeT(len(other_variables)),
            clarabel.NonnegativeConeT(cones.nonneg),
            *map(clarabel.SecondOrderConeT, cones.soc),
            *[clarabel.ExponentialConeT()] * cones.exp,
            clarabel.PSDTriangleConeT(side),
        ],
    )
    if found is None:
        return False

    # The primal x is made of the dual problem's multipliers.
    unknowns, multipliers = np.array(found.x), np.array(found.z)
    x, y = np.empty(len(c)), np.empty(len(b))
    x[other_variables] = -multipliers[: len(other_variables)]
    x[block_variables] = multipliers[-len(psd_rows) :] / scales
    y[other_rows] = unknowns[: len(other_rows)]
    y[psd_rows] = (stationarity @ unknowns + c)[block_variables] / scales
    if is_finite := bool(np.isfinite(x).all() and np.isfinite(y).all()):
        # cvxpy is handed the point as if Clarabel had solved the primal problem.
        raw = SimpleNamespace(status="Solved", x=x, z=y, obj_val=0.0, solve_time=0, iterations=0)
        sdp.unpack_results(raw, chain, inverse)
    return is_finite


def _run_clarabel(deadline: float, *conic_data: Any) -> Any:
    """Clarabel's solution for (P, c, A, b, cones), whatever its status, or None if it panics."""
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.input_sparse_dropzeros = False, 1, True
    settings.chordal_decomposition_merge_method = "parent_child"  # the default one can panic
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = CONIC_TOL
    settings.tol_infeas_abs = settings.tol_infeas_rel = CONIC_TOL
    interrupted = Event()

    def run() -> Any:
        solver = clarabel.DefaultSolver(*conic_data, settings)
        solver.set_termination_callback(
            lambda info: interrupted.is_set() or time.perf_counter() > deadline
        )
        return solver.solve()

    # Clarabel would swallow a Ctrl-C in its callback, so it runs in a thread, which gets none.
    with ThreadPoolExecutor(1) as pool:
        try:
            outcome = pool.submit(run)
            # A panic in Rust is a BaseException that is not an Exception.
            panicked = not isinstance(outcome.exception(), Exception | None)
        finally:
            interrupted.set()
    return None if panicked else outcome.result()
