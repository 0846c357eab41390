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

from convexmc.linalg.arrays import Mask, Vector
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
    """Run Clarabel on the dual problem, `_ConicDual`, and return whether it gave a point."""
    conic, chain, inverse = sdp.get_problem_data("CLARABEL", solver_opts={})
    dual = _ConicDual(conic)
    found = _run_clarabel(deadline, *dual.objective(), *dual.constraints(), dual.cones())
    if found is None:
        return False
    x = dual.x_from(multipliers=np.array(found.z))
    y = dual.y_from(unknowns=np.array(found.x))
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return False
    # cvxpy is handed the point as if Clarabel had solved the primal problem.
    raw = SimpleNamespace(status="Solved", x=x, z=y, obj_val=0.0, solve_time=0, iterations=0)
    sdp.unpack_results(raw, chain, inverse)
    return True


class _ConicDual:
    """The dual of cvxpy's conic form, stated for Clarabel. That dual is

        minimise xᵀPx/2 + bᵀy   subject to   Px + Aᵀy + c = 0,   y in the dual cone of K.

    It has an unknown in y for each row of A, and an equation for each variable in x.

    The semidefinite cone holds one matrix variable, the *block*. Each of that cone's rows of b − Ax
    is one variable x_j of the block, times a scale s_j. So that row's part of y occurs in equation
    j alone, as −s_j·y, and can be eliminated. The unknowns that remain are

        u = (y on the other rows, the variables of x that are in the quadratic term).

    Write Lu for Px + Aᵀy without the eliminated part. Three groups of constraints are left:

    1. (Lu + c)_j = 0, for the other variables, which are not in the block.
    2. y on the other rows lies in the duals of their cones.
    3. The matrix with the entries (Lu + c)_j/s_j, which is the eliminated y, is semidefinite.

    That matrix is as sparse as the observations, so Clarabel splits its cone into small ones
    (chordal decomposition), which it could not do for the dense block of the primal.
    """

    def __init__(self, conic: dict[str, Any]) -> None:
        a, self._b, self._c, self._dims = conic["A"].tocsr(), conic["b"], conic["c"], conic["dims"]
        row_count, variable_count = a.shape
        (self._side,) = self._dims.psd

        # The semidefinite cone has a row for each entry of a triangle of the block.
        self._first_psd_row = self._dims.zero + self._dims.nonneg + sum(self._dims.soc)
        self._psd_rows = self._first_psd_row + np.arange(self._side * (self._side + 1) // 2)
        self._other_rows = np.delete(np.arange(row_count), self._psd_rows)

        # Each of those rows of A stores one number, which is −s_j, in column j.
        of_block = a[self._psd_rows]
        self._block_variables, self._scales = of_block.indices, -of_block.data
        self._other_variables = np.delete(np.arange(variable_count), self._block_variables)

        p = sp.csr_array(conic.get("P", (variable_count, variable_count)))  # zero, if it is absent
        squared = np.flatnonzero(p.diagonal())  # the variables that are in the quadratic term
        self._quadratic = p[squared][:, squared]
        #: The matrix L.
        self._linear = sp.hstack([a[self._other_rows].T, p[:, squared]], format="csr")

    def objective(self) -> tuple[sp.csc_array, Vector]:
        """The upper triangle of the quadratic term's matrix, and the linear term, both in u."""
        y_count, x_count = len(self._other_rows), self._quadratic.shape[0]
        quadratic = sp.block_diag([sp.csr_array((y_count, y_count)), self._quadratic])
        linear = np.append(self._b[self._other_rows], np.zeros(x_count))
        return sp.triu(quadratic, format="csc"), linear

    def constraints(self) -> tuple[sp.csc_array, Vector]:
        """The matrix M and the offsets h for which the three groups say: h − Mu is in `cones`."""
        others, block, scales = self._other_variables, self._block_variables, self._scales
        to_cones = self._to_cones()
        matrices, offsets = zip(
            (self._linear[others], -self._c[others]),
            (-to_cones, np.zeros(to_cones.shape[0])),
            (-self._linear[block] / scales[:, None], self._c[block] / scales),
            strict=True,
        )
        return sp.vstack(matrices, format="csc"), np.hstack(offsets)

    def cones(self) -> list[Any]:
        """Clarabel's cones: the first is for group 1, and the last is for group 3."""
        import clarabel

        return [
            clarabel.ZeroConeT(len(self._other_variables)),
            clarabel.NonnegativeConeT(self._dims.nonneg),
            *map(clarabel.SecondOrderConeT, self._dims.soc),
            *[clarabel.ExponentialConeT()] * self._dims.exp,
            clarabel.PSDTriangleConeT(self._side),
        ]

    def x_from(self, multipliers: Vector) -> Vector:
        """The primal x, from the multipliers of the three groups of constraints.

        The dual of the dual is the primal: x_j is minus the multiplier of equation j. Group 1 has
        those equations as they are, and group 3 has them divided by −s_j.
        """
        x = np.empty(len(self._c))
        x[self._other_variables] = -multipliers[: len(self._other_variables)]
        x[self._block_variables] = multipliers[-len(self._psd_rows) :] / self._scales
        return x

    def y_from(self, unknowns: Vector) -> Vector:
        """All of y, with the eliminated part restored, from the unknowns u."""
        y = np.empty(len(self._b))
        y[self._other_rows] = unknowns[: len(self._other_rows)]
        y[self._psd_rows] = (self._linear @ unknowns + self._c)[
            self._block_variables
        ] / self._scales
        return y

    def _to_cones(self) -> sp.csr_array:
        """The matrix that takes u to the vector that group 2 puts in K's own cones.

        The nonnegative and second-order cones are their own duals, so their y is taken as it is.
        The dual of the zero cone is the whole space, so its rows are left out.
        """
        exponential = [_FROM_DUAL_EXP] * self._dims.exp
        matrix = sp.block_diag([sp.eye_array(self._first_psd_row), *exponential], "csr")
        matrix.resize(len(self._other_rows), self._linear.shape[1])  # columns of zeros, for x
        return matrix[self._dims.zero :]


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
