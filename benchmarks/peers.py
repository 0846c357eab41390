"""The other solvers, each as a function from a problem to its time and its answer.

None is asked how good its answer is: `score` has the certificate say so.
"""

from __future__ import annotations

import math
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp

import convexmc as cm
from benchmarks.tables import TOL
from benchmarks.timing import Trial, once
from convexmc.interface.matrices import as_factors
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.proof.certificate import combine
from convexmc.solvers.sdp.recovery import Recovery

# Max-norm weights that should be 0 come back as noise, which spoils the bound unless they are
# lifted a little. The peer gets the best of these lifts.
_SHIFTS = (0.0, *np.logspace(-9, -2, 15))


class Answer(NamedTuple):
    """A peer's time, its X as a pair of factors, and its own duals if it has any."""

    seconds: float
    factors: tuple[Matrix, Matrix]
    dual: Vector | None = None
    weights: tuple[Vector, Vector] | None = None
    effects: Vector | None = None
    binding: sp.coo_array | None = None


def score(problem: cm.Problem, answer: Answer) -> Trial:
    """The objective and gap of an answer: with the dual from its residual, or its own if better."""
    left, right = answer.factors
    if problem.norm.fixed:
        left, right = problem.program.norm.balanced(left, right)
    duals = [problem.fit.gradient(problem.entries(left, right, answer.effects))]
    if answer.dual is not None:
        duals.append(answer.dual)
    weights: list[tuple[Vector, Vector] | None] = [None]
    if answer.weights is not None:
        p, q = answer.weights
        weights = [(p + shift * p.mean(), q + shift * q.mean()) for shift in _SHIFTS]
    rest = answer.effects, answer.binding
    candidates = (cm.Candidate(left, right, z, pair, *rest) for z in duals for pair in weights)
    proofs = (cm.certify(problem, candidate, TOL) for candidate in candidates)
    proof = reduce(combine, proofs)
    return Trial(answer.seconds, proof.upper, proof.gap)


def cmfrec(problem: cm.Penalized, rescan: bool = False, **settings: Any) -> Answer:
    """cmfrec's alternating least squares, with no centring, and biases if the problem has effects.

    It gets sparse input even for a mostly full table, where that is 2 to 7 times faster for it.
    As installed, it has threadpoolctl scan the process's libraries six times an iteration, which
    can take longer than the iteration. Unless `rescan`, it is spared all but one untimed scan.
    """
    import threadpoolctl
    from cmfrec import CMF

    data = problem.data
    ratings = sp.coo_matrix((data.values, (data.rows, data.cols)), shape=data.shape)
    model = CMF(
        lambda_=float(problem.lam),
        user_bias=bool(problem.effects),
        item_bias=bool(problem.effects),
        center=False,
        precompute_for_predictions=False,
        **settings,
    )
    pools = threadpoolctl.ThreadpoolController()
    spared = mock.patch.multiple(
        threadpoolctl, threadpool_limits=pools.limit, threadpool_info=pools.info
    )
    with nullcontext() if rescan else spared:
        seconds, _ = once(lambda: model.fit(ratings))
    theta = np.append(model.user_bias_, model.item_bias_).astype(float) if problem.effects else None
    return Answer(seconds, (model.A_.astype(float), model.B_.astype(float)), effects=theta)


class SoftImpute:
    """R's softImpute. A run resumes from the longest shorter one, and is charged for both."""

    def __init__(self, problem: cm.Penalized, rank: int, rscript: str, folder: Path) -> None:
        data = problem.data
        np.concatenate([data.rows, data.cols, data.values]).tofile(folder / "data")
        kind = "svd" if _is_dense(data) else "als"
        script = Path(__file__).with_name("softimpute.R")
        self._command = [rscript, script, folder, *data.shape, problem.lam, rank, kind]
        self._folder, self._shape, self._done = folder, data.shape, [0]

    def __call__(self, iterations: int = 0) -> Answer:
        """The answer after this many iterations or, for 0, by softImpute's own stopping rule."""
        start = max((done for done in self._done if done < iterations), default=0)
        command = [*self._command, iterations - start, start, iterations]
        subprocess.run([str(part) for part in command], check=True)
        self._done.append(iterations)
        numbers, (n, m) = np.fromfile(self._folder / "answer"), self._shape
        factors = numbers[1:].reshape(-1, n + m).T
        return Answer(float(numbers[0]), (factors[:n], factors[n:]))


def pyproximal(problem: cm.Penalized, **settings: Any) -> Answer:
    """pyproximal's proximal gradient with the nuclear norm, from 0 and with the safe step, 1."""
    import pylops
    import pyproximal as prox

    data, size = problem.data, math.prod(problem.data.shape)
    cells = pylops.Restriction(size, np.ravel_multi_index((data.rows, data.cols), data.shape))
    loss, norm = prox.L2(cells, data.values), prox.Nuclear(data.shape, sigma=problem.lam)
    descend = prox.optimization.primal.ProximalGradient
    seconds, x = once(lambda: descend(loss, norm, np.zeros(size), tau=1.0, **settings))
    return Answer(seconds, as_factors("x", x.reshape(data.shape), data.shape))


def _block_program(problem: cm.Problem) -> Recovery:
    return Recovery(problem.program)


def scs(problem: cm.Problem, **settings: Any) -> Answer:
    """cvxpy and SCS, written the usual way: `normNuc`, or the PSD block for the max norm."""
    write = _NuclearProgram if problem.norm.fixed else _block_program
    writing, program = once(lambda: write(problem))
    seconds = writing + _solve(program.cvxpy, settings)
    if program.cvxpy.status not in ("optimal", "optimal_inaccurate"):
        n, m = problem.shape  # cvxpy withholds the point, so the answer counts as 0
        return Answer(seconds, (np.zeros((n, 1)), np.zeros((m, 1))))
    found = next(program.candidates())
    return Answer(
        seconds, (found.left, found.right), found.dual, found.weights, found.effects, found.binding
    )


def scs_max_norm(matrix: Matrix, **settings: Any) -> tuple[float, float]:
    """The time that cvxpy and SCS take over the max norm of `matrix`, and the value they give."""
    import cvxpy as cp

    n, m = matrix.shape
    block = cp.Variable((n + m, n + m), PSD=True)
    program = cp.Problem(cp.Minimize(cp.max(cp.diag(block))), [block[:n, n:] == matrix])
    return _solve(program, settings), float(program.value)


def scs_settings(eps: float, cap: float) -> dict[str, float]:
    """Settings that stop SCS at this accuracy or after `cap` seconds, and at nothing else."""
    return {"eps": eps, "time_limit_secs": cap, "max_iters": 10**9}


def _is_dense(data: cm.Observations) -> bool:
    """Whether most cells are observed. softImpute is then faster on a dense table."""
    return 2 * len(data) > math.prod(data.shape)


def _solve(program: Any, settings: dict[str, Any]) -> float:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return once(lambda: program.solve(solver="SCS", **settings))[0]


class _NuclearProgram:
    """A problem of the trace or weighted trace norm, in the atoms that a cvxpy user reaches for."""

    def __init__(self, problem: cm.Problem) -> None:
        import cvxpy as cp

        data, y = problem.data, problem.data.values
        self._matrix, x, design = (
            cp.Variable(problem.shape),
            cp.Variable(len(data)),
            problem.effect_columns,
        )
        predicted, ridge, self._effects, self._box = self._matrix, 0.0, None, []
        if problem.features:
            predicted = problem.operator.a @ predicted @ problem.operator.b.T
        seen = predicted[data.rows, data.cols]
        if problem.effects:
            self._effects = cp.Variable(len(design.ridge))
            seen += design.matrix @ self._effects
            ridge = design.ridge @ cp.square(self._effects) / 2 if design.ridge.any() else 0.0
        if problem.bounds:
            assert not problem.effects
            self._box = [predicted >= problem.bounds.low, predicted <= problem.bounds.high]
        self._observed = x == seen  # its multiplier is −z
        roots = np.sqrt(np.outer(*problem.norm.weights(problem.shape)))
        norm = cp.normNuc(cp.multiply(roots, self._matrix))
        loss = data.weights @ problem.fit.loss.expression(cp, x, y) + ridge
        self._budget, constraints = None, [self._observed, *self._box]
        match problem:
            case cm.Penalized():
                objective = loss + problem.lam * norm
            case cm.NormBall():
                objective = loss
                constraints.append(norm <= problem.radius)
            case cm.MinNorm():
                objective, self._budget = norm, loss <= problem.budget
                constraints.append(self._budget)
        self.cvxpy = cp.Problem(cp.Minimize(objective), constraints)

    def candidates(self) -> Iterator[cm.Candidate]:
        z = -self._observed.dual_value
        if self._budget is not None:
            z = z / max(float(np.squeeze(self._budget.dual_value)), 1e-300)
        binding = None
        if self._box:  # of a penalised problem or a ball
            binding = sp.coo_array(self._box[1].dual_value - self._box[0].dual_value)
        theta = None if self._effects is None else self._effects.value
        factors = as_factors("X", self._matrix.value, self._matrix.shape)
        yield cm.Candidate(*factors, z, None, theta, binding)
