"""The preconditioner, against the Hessian of the penalised squared loss written out in full."""

import numpy as np
import pytest

import convexmc as cm
from benchmarks.inputs import generated
from convexmc.solvers.driver import drive
from convexmc.solvers.lowrank.penalties import Multipliers, Penalties, PenaltyScale
from convexmc.solvers.lowrank.preconditioner import Preconditioner
from convexmc.solvers.lowrank.primal import Primal
from convexmc.solvers.lowrank.subspace import search
from convexmc.solvers.presolve import Presolve


def at_the_optimum(norm, share):
    """The program, its optimum, and the dense M without and with deflation."""
    data = generated(70, 50, 700)
    program = Presolve(cm.Penalized(data, norm, share * cm.lam_max(data, norm)).program).program
    result = drive(program, tol=1e-10)
    assert result.certificate.gap <= 1e-10
    optimum, penalties = result.certificate.candidate, Penalties(program, rank_is_capped=True)
    factors = np.vstack([optimum.left, optimum.right])
    primal = Primal(factors, np.zeros(0), program.operator.apply(optimum.left, optimum.right))
    multipliers = Multipliers(
        optimum.dual, program.norm.feasible(optimum.weights), program.form.lam
    )
    point, h = penalties.point(primal, multipliers, PenaltyScale(1, 1, 1))
    block = np.random.default_rng(0).normal(size=(len(optimum.right), 16))
    weights = point.lagrangian.norm.dual_weights(point.p, factors, point.z, point.z, 1e-6)
    found = search(penalties.kernel, factors, point.z, weights, block)
    matrices, diagonal = [], penalties.kernel.hessian_diagonal(h, factors)
    for subspace in (None, found):
        apply, rows = Preconditioner(point, h, diagonal, subspace), np.empty((factors.size,) * 2)
        for unit, row in zip(np.eye(factors.size), rows, strict=True):
            row[:] = np.concatenate([*map(apply(unit), apply.batches)])
        matrices.append(rows)
    return program, optimum, matrices


@pytest.mark.parametrize("norm", [cm.TraceNorm(), cm.MaxNorm()], ids=str)
def test_it_is_symmetric_and_positive_definite(norm):
    for matrix in at_the_optimum(norm, 0.6)[2]:
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
        assert np.linalg.eigvalsh(matrix)[0] > 0


def test_deflation_more_than_halves_the_condition_number():
    program, optimum, matrices = at_the_optimum(cm.TraceNorm(), 0.5)
    cells, (n, m), k = program.operator, program.shape, optimum.left.shape[1]
    jacobian, t = np.zeros((len(cells), n + m, k)), np.arange(len(cells))
    jacobian[t, cells.rows] = optimum.right[cells.cols]
    jacobian[t, n + cells.cols] = optimum.left[cells.rows]
    jacobian, s = jacobian.reshape(len(cells), -1), program.form.lam * np.eye(n + m)
    residuals = program.operator.apply(optimum.left, optimum.right) - program.function.targets
    s[cells.rows, n + cells.cols] = s[n + cells.cols, cells.rows] = residuals
    hessian = jacobian.T @ jacobian + np.kron(s, np.eye(k))

    def condition(matrix):
        root = np.linalg.cholesky(matrix)
        values = np.linalg.eigvalsh(root.T @ hessian @ root)
        return values[-1] / values[k * (k - 1) // 2]  # rotations of the factors change nothing

    plain, deflated = map(condition, matrices)
    assert deflated < plain / 2
