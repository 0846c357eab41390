"""The exact semidefinite program of Srebro's "A Tale of Two Norms", in cvxpy, solved by SCS.

    trace norm:  ‖X‖ = min (tr A + tr B)/2             ⎡A   X⎤
    max norm:    ‖X‖ = min max(diag A, diag B)   with  ⎣Xᵀ  B⎦ ⪰ 0

It shares no numerical code with the first-order solvers, so that each can check the other. SCS's
own status is never believed: its answer goes to the certificate like any other.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from operator import eq, ge, le
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.errors import TooLargeError
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.losses import Absolute, Hinge, Huber, Logistic, Loss, Quantile, Squared
from convexmc.problem.norms import MaxNorm
from convexmc.problem.observations import Observations
from convexmc.proof.certificate import Candidate
from convexmc.solvers.protocol import Iterate, Settings

#: The most observed rows and columns, together. Each SCS iteration costs their number cubed.
MAX_SIZE = 600
#: The most observations. At both limits, cvxpy and SCS together take nearly 2 GB of address space.
MAX_OBSERVATIONS = 40_000

# SCS iterations between two looks at the certificate. SCS looks for Ctrl-C in its first iteration
# and every 25th after it, and forgets one that comes later, so a batch must end on such a look.
_BATCH = 251
_MAX_BATCHES = 400
_DOMINANCE = 1e-3  # an eigenvalue counts unless it is this far below its multiplier's, relatively
_LEAST_SHIFT = 1e-12  # of the mean weight, so that none is 0

# Each loss as a cvxpy expression: (cvxpy, loss, x, y) -> ℓ(x, y).
_EXPRESSIONS: dict[type[Loss], Callable[[Any, Any, Any, Vector], Any]] = {
    Squared: lambda cp, loss, x, y: cp.square(x - y) / 2,
    Absolute: lambda cp, loss, x, y: cp.abs(x - y),
    Huber: lambda cp, loss, x, y: cp.huber(x - y, loss.delta) / 2,
    Quantile: lambda cp, loss, x, y: cp.maximum(loss.tau * (y - x), (1 - loss.tau) * (x - y)),
    Hinge: lambda cp, loss, x, y: cp.pos(1 - cp.multiply(y, x)),
    Logistic: lambda cp, loss, x, y: cp.logistic(-cp.multiply(y, x)),
}


def size(data: Observations) -> int:
    """The side of the semidefinite block: the observed rows and columns, together."""
    return int(np.count_nonzero(data.row_totals) + np.count_nonzero(data.col_totals))


def require(problem: Problem) -> None:
    """Refuse a problem that SCS would take hours over."""
    data = problem.data
    if size(data) > MAX_SIZE or len(data) > MAX_OBSERVATIONS:
        other = "factored" if isinstance(problem.norm, MaxNorm) else "proximal"
        raise TooLargeError(
            f"a problem with {len(data):,} observations in {size(data):,} rows and columns is too "
            f"large for the SDP, whose limits are {MAX_OBSERVATIONS:,} and {MAX_SIZE}; "
            f'use solver="{other}", which proves the same bounds'
        )
    if type(problem.loss) not in _EXPRESSIONS:
        raise ValueError(f'{problem.loss} has no SDP expression; use solver="factored"')


class Program:
    """The SDP, as a cvxpy problem.

    Norm weights are absorbed by a change of variables: the block holds p^½ X q^½, whose plain
    trace norm is the weighted trace norm of X.
    """

    def __init__(self, problem: Problem) -> None:
        import cvxpy as cp  # takes a second, so only those who ask for the SDP pay for it

        data, is_max = problem.data, isinstance(problem.norm, MaxNorm)
        n, m = data.shape
        self._n, self._cells = n, (data.rows, n + data.cols)
        self._roots = np.sqrt(np.ones(n + m) if is_max else np.hstack(problem.norm.weights((n, m))))
        self._block = block = cp.Variable((n + m, n + m), symmetric=True)  # [[A, X], [Xᵀ, B]]
        self._psd = block >> 0
        norm = cp.max(cp.diag(block)) if is_max else cp.trace(block) / 2

        x = cp.Variable(len(data))
        scale = self._roots[data.rows] * self._roots[n + data.cols]
        self._observed = x == block[self._cells] / scale  # its multiplier is −z
        loss = data.weights @ _EXPRESSIONS[type(problem.loss)](cp, problem.loss, x, data.values)

        self._budget = None
        match problem:
            case Penalized():
                objective, constraints = loss + problem.lam * norm, []
            case NormBall():
                objective, constraints = loss, [norm <= problem.radius]
            case MinNorm(budget=0):  # "loss ≤ 0" has no interior, so say what it means instead
                low, high = problem.loss.zeros(data.values)
                kinds = {eq: low == high, ge: high == np.inf, le: low == -np.inf}
                end = np.where(np.isfinite(low), low, high)
                objective = norm
                constraints = [holds(x[t], end[t]) for holds, t in kinds.items() if t.any()]
            case MinNorm():
                self._budget = loss <= problem.budget
                objective, constraints = norm, [self._budget]
        self.cvxpy = cp.Problem(cp.Minimize(objective), [self._psd, self._observed, *constraints])

    def candidate(self) -> Candidate:
        """The factors and multipliers of the last solution, whatever its quality."""
        n, block, slack = self._n, self._block.value, self._psd.dual_value
        # At an optimum the block and its multiplier have orthogonal ranges, which tells a small
        # eigenvalue of the block from a zero that has not quite converged.
        values, vectors = np.linalg.eigh(block)
        opposed = np.einsum("ik,ik->k", vectors, slack @ vectors) / max(np.trace(slack), 1e-300)
        keep = np.flatnonzero(values > np.maximum(opposed * values[-1] * _DOMINANCE, 0))[::-1]
        factors: Matrix = vectors[:, keep] * np.sqrt(values[keep]) / self._roots[:, None]
        z = -np.atleast_1d(self._observed.dual_value)
        # The multiplier is [[diag p, Z], [Zᵀ, diag q]]/2. For the max norm, shifting p and q until
        # it is semidefinite gives the weights that the certificate needs.
        multiplier = np.diag(np.diag(slack))
        np.add.at(multiplier, self._cells, z / 2)
        shift = (
            max(-2 * np.linalg.eigvalsh(multiplier, "U")[0], 0)
            + _LEAST_SHIFT * slack.diagonal().mean()
        )
        weights = slack.diagonal() + shift
        if self._budget is not None:  # there, z is the loss's slope times the budget's multiplier
            z = z / max(float(np.squeeze(self._budget.dual_value)), 1e-300)
        return Candidate(factors[:n], factors[n:], z, (weights[:n], weights[n:]))


def iterate(problem: Problem, start: Candidate, settings: Settings) -> Iterator[Iterate]:
    """Yield SCS's iterate every `_BATCH` iterations. SCS starts from its own point."""
    import scs

    program = Program(problem)
    conic, chain, inverse = program.cvxpy.get_problem_data("SCS")
    cones, remaining = conic["dims"], settings.deadline - time.perf_counter()
    solver = scs.SCS(
        {key: conic[key] for key in ("P", "A", "b", "c") if key in conic},
        {"z": cones.zero, "l": cones.nonneg, "q": cones.soc, "s": cones.psd, "ep": cones.exp},
        eps_abs=1e-14,
        eps_rel=1e-14,
        eps_infeas=1e-14,
        max_iters=_BATCH,
        time_limit_secs=max(remaining / 4, 1e-3) if remaining < np.inf else 0.0,
        verbose=False,
    )
    candidate = start
    point: dict[str, Vector] = {}
    for _ in range(_MAX_BATCHES):
        raw = solver.solve(warm_start=True, **point)
        if raw["info"]["status_val"] == scs.SIGINT:  # SCS catches Ctrl-C itself
            raise KeyboardInterrupt
        if raw["info"]["status_val"] == scs.FAILED:
            return
        # At the end of a batch SCS may guess "infeasible" or "unbounded", which the problem never
        # is, and give no point. The next batch then starts from the last point that it gave.
        if all(np.isfinite(raw[part]).all() for part in "xys"):
            raw["info"]["status_val"] = scs.SOLVED  # or cvxpy would withhold the point, or warn
            program.cvxpy.unpack_results(raw, chain, inverse)
            candidate, point = program.candidate(), {part: raw[part] for part in "xys"}
        yield Iterate(candidate)
