"""The preconditioner, against the Hessian of the penalised squared loss written out in full."""

import numpy as np
import pytest

import convexmc as cm
from benchmarks.inputs import generated
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties
from convexmc.solvers.lowrank.preconditioner import Preconditioner
from convexmc.solvers.lowrank.subspace import dual_weights, search


def at_the_optimum(norm, share):
    """The problem, its factors, and the dense M without and with deflation."""
    data = generated(70, 50, 700)
    problem = Standard(cm.Penalized(data, norm, share * cm.lam_max(data, norm))).problem
    solution = cm.solve(problem, tol=1e-10)
    factors, penalties = np.vstack([solution.left, solution.right]), Penalties(problem, True)
    guesses = solution.certificate.candidate.weights or (None, None)
    p = np.hstack(
        [side.feasible(own) for side, own in zip(problem.weight_set, guesses, strict=True)]
    )
    x = solution.predict(problem.data.rows, problem.data.cols)
    multipliers = Multipliers(solution.dual, p, problem.lam)
    point, h = penalties.point(factors, np.zeros(0), x, multipliers, np.ones(3))
    block = np.random.default_rng(0).normal(size=(len(solution.right), 16))
    found = search(penalties.operator, factors, point.z, dual_weights(point, point.z, 1e-6), block)
    matrices = []
    for subspace in (None, found):
        apply, rows = Preconditioner(point, h, subspace), np.empty((factors.size,) * 2)
        for unit, row in zip(np.eye(factors.size), rows, strict=True):
            row[:] = np.concatenate([*map(apply(unit), apply.batches)])
        matrices.append(rows)
    return problem, solution, matrices


@pytest.mark.parametrize("norm", [cm.TraceNorm(), cm.MaxNorm()], ids=str)
def test_it_is_symmetric_and_positive_definite(norm):
    for matrix in at_the_optimum(norm, 0.6)[2]:
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
        assert np.linalg.eigvalsh(matrix)[0] > 0


def test_deflation_more_than_halves_the_condition_number():
    problem, solution, matrices = at_the_optimum(cm.TraceNorm(), 0.5)
    data, (n, m), k = problem.data, problem.data.shape, solution.rank
    jacobian, t = np.zeros((len(data), n + m, k)), np.arange(len(data))
    jacobian[t, data.rows] = solution.right[data.cols]
    jacobian[t, n + data.cols] = solution.left[data.rows]
    jacobian, s = jacobian.reshape(len(data), -1), problem.lam * np.eye(n + m)
    residuals = solution.predict(data.rows, data.cols) - data.values
    s[data.rows, n + data.cols] = s[n + data.cols, data.rows] = residuals
    hessian = jacobian.T @ jacobian + np.kron(s, np.eye(k))

    def condition(matrix):
        root = np.linalg.cholesky(matrix)
        values = np.linalg.eigvalsh(root.T @ hessian @ root)
        return values[-1] / values[k * (k - 1) // 2]  # rotations of the factors change nothing

    plain, deflated = map(condition, matrices)
    assert deflated < plain / 2
