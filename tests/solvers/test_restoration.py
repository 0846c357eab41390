"""Taking an answer inside its constraints, and the solves that depend on it."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

import convexmc as cm
from benchmarks import literature
from convexmc.solvers.restoration import restorations


def nearly_hankel(weak):
    """The program of a 30 × 30 Hankel matrix, and the factors of a noisy one with a weak mode."""
    times = np.arange(59)
    series = 0.98**times * np.cos(0.9 * times) + weak * 0.97**times * np.cos(2.1 * times)
    matrix = scipy.linalg.hankel(series[:30], series[29:])
    problem = cm.Penalized(
        cm.Observations.from_dense(matrix), cm.TraceNorm(), 1, structure="hankel"
    )
    u, values, vt = np.linalg.svd(matrix)
    noise = 1e-5 * np.random.default_rng(0).normal(size=(2, 30, 4))
    left, right = np.array([u[:, :4], vt[:4].T]) * np.sqrt(values[:4]) + noise
    return problem.program, replace(problem.program.zero(), left=left, right=right), matrix


@pytest.mark.parametrize("weak", [1, 1e-2])
def test_a_nearly_hankel_matrix_is_restored_to_a_hankel_one_nearby(weak):
    program, candidate, planted = nearly_hankel(weak)
    found = next(restorations(program, candidate, program.domain, math.inf))
    matrix = found.left @ found.right.T
    assert np.abs(matrix[1:, :-1] - matrix[:-1, 1:]).max() < 1e-10
    assert np.abs(matrix - planted).max() < 1e-4


def test_nothing_is_restored_after_the_deadline():
    program, candidate, _ = nearly_hankel(1)
    assert not list(restorations(program, candidate, program.domain, -math.inf))


@pytest.mark.parametrize(
    "seed", [11, 22], ids=["single precision ends early", "the Jacobian is nearly singular"]
)
def test_a_system_with_weak_modes_is_identified_in_few_iterations(seed):
    problem = literature.system(100, np.random.default_rng(seed))[0]()
    assert cm.solve(problem, solver="proximal", max_iter=30, strict=False).certified
