"""`lam_max` and `path` beyond the completion of a real matrix."""

import math
from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm

TRACE, HOLE = cm.TraceNorm(), np.nan
T = np.array([[5, 3, HOLE, 1], [4, HOLE, 1, 1], [1, 1, HOLE, 5], [HOLE, 1, 5, -4]])
REAL = cm.Observations.from_dense(T)
COMPLEX = cm.Observations.from_dense(T + 1j * np.subtract.outer(range(4), range(4)) + 2j)
CLASSES = cm.Observations.from_dense(np.eye(3)[[0, 1, 2, 1]])
RANDOM = np.random.default_rng(0)
SENSED = cm.Measurements(RANDOM.normal(size=(9, 16)), RANDOM.normal(size=9), (4, 4))
PROBES = RANDOM.normal(size=(9, 4)) + 1j * RANDOM.normal(size=(9, 4))
INTENSITIES = cm.Measurements.rank_one(PROBES.conj(), PROBES, RANDOM.random(9))
ROW_SUMS = np.kron(np.eye(4), np.ones(4))
FEATURES = cm.Features(rows=[[1, 0], [1, 1], [0, 2], [1, 2]])
STRUCTURES = "symmetric", "semidefinite", "hankel", "toeplitz"
KINDS = {
    "sensing": (SENSED, {}),
    "sensing with a mean": (SENSED, {"effects": cm.Effects(rows=False, cols=False)}),
    "intensities": (INTENSITIES, {"structure": "semidefinite"}),
    "complex": (COMPLEX, {}),
    **{name: (REAL, {"structure": name}) for name in STRUCTURES},
    **{f"complex {name}": (COMPLEX, {"structure": name}) for name in STRUCTURES},
    "hankel with effects": (REAL, {"structure": "hankel", "effects": cm.Effects(ridge=1)}),
    "sums of 0": (REAL, {"constraints": cm.Constraints(ROW_SUMS, 0, 0)}),
    "sums up to 0": (
        REAL,
        {"constraints": cm.Constraints(ROW_SUMS, [-9, -9, -9, 0], [0, 0, 1, 2])},
    ),
    "complex sums of 0": (COMPLEX, {"constraints": cm.Constraints(ROW_SUMS, 0, 0)}),
    "complex constraints": (
        REAL,
        {"constraints": cm.Constraints(ROW_SUMS + 1j * np.eye(4, 16), 0, 0)},
    ),
    "features": (REAL, {"features": FEATURES, "structure": "toeplitz"}),
    "softmax": (CLASSES, {"loss": cm.Softmax(), "features": FEATURES}),
    "softmax with effects": (CLASSES, {"loss": cm.Softmax(), "effects": cm.Effects(rows=False)}),
}


@pytest.mark.parametrize("norm", [TRACE, cm.MaxNorm()], ids=["trace", "max"])
@pytest.mark.parametrize("kind", KINDS)
def test_zero_is_optimal_from_lam_max_up_and_not_below(kind, norm):
    data, options = KINDS[kind]
    top = cm.lam_max(data, norm, **options)
    problem = cm.Penalized(data, norm, top, **options)
    far_above, at_top, below = (
        cm.solve(replace(problem, lam=k * top), tol=1e-8) for k in (3, 1, 0.99)
    )
    assert at_top.objective == pytest.approx(far_above.objective, rel=2e-8)
    assert below.objective < far_above.lower_bound * (1 - 1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_path_is_certified_and_its_objectives_fall(kind):
    data, options = KINDS[kind]
    solutions = cm.path(data, TRACE, 3, **options)
    assert all(solution.certified for solution in solutions)
    assert np.all(np.diff([solution.objective for solution in solutions]) < 0)


@pytest.mark.parametrize("norm", [TRACE, cm.MaxNorm()], ids=["trace", "max"])
def test_a_semidefinite_matrix_gains_only_from_positive_eigenvalues(norm):
    def top(*diagonal):
        data = cm.Observations.from_dense(np.diag(diagonal))
        return cm.lam_max(data, norm, structure="semidefinite")

    assert top(2, -7, 3) == pytest.approx(3 if norm is TRACE else 5, abs=1e-6)
    assert top(-2, -7, -3) == pytest.approx(0, abs=1e-6)


def test_a_hankel_matrix_cannot_follow_a_gradient_whose_antidiagonals_cancel():
    data = cm.Observations.from_dense([[0, 1], [-1, 0]])
    assert cm.lam_max(data, TRACE, structure="hankel") == pytest.approx(0, abs=1e-7)


def test_constraints_that_rule_zero_out_have_no_lam_max_but_a_path():
    constraints = cm.Constraints(ROW_SUMS, 10, 10)
    assert cm.lam_max(REAL, TRACE, constraints=constraints) == math.inf
    first, _ = cm.path(REAL, TRACE, 2, constraints=constraints)
    assert first.problem.lam == pytest.approx(np.linalg.norm(np.nan_to_num(T), 2), rel=1e-3)
    assert first.to_dense().sum(axis=1) == pytest.approx(10)
