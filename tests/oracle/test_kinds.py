"""Verdicts with measurements, structures, constraints, complex values and the softmax."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import convexmc as cm
from benchmarks.structured_problems import KINDS, structured_problem
from benchmarks.verdicts import structured_truth
from convexmc.oracle.achieved import distance_from_cone

TRACE, HOLE = cm.TraceNorm(), np.nan
T = np.array([[5, 3, HOLE, 1], [4, HOLE, 1, 1], [1, 1, HOLE, 5], [HOLE, 1, 5, 4]])
COMPLEX_T = T + 1j * np.subtract.outer(range(4), range(4))
ROW_SUMS = cm.Constraints(np.kron(np.eye(4), np.ones(4)), 10, 10)
CONDITIONS = [{"structure": name} for name in ("symmetric", "semidefinite", "hankel", "toeplitz")]
CONDITIONS += [{"constraints": ROW_SUMS}]


def penalized(table, norm=TRACE, lam=1, **options):
    return cm.Penalized(cm.Observations.from_dense(table), norm, lam, **options)


def exact(table, **options):
    return cm.MinNorm(cm.Observations.from_dense(table), TRACE, **options)


def optimum(problem):
    return cm.solve(problem, tol=1e-9).to_dense()


def holds(bounds, value, width=1e-9):
    return bounds.lower <= value <= bounds.upper <= bounds.lower + width * value


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_an_optimum_passes_with_a_solvers_noise_and_the_bounds_on_a_wrong_one_hold(seed):
    problem = structured_problem(seed, largest=5)
    best = cm.solve(problem, tol=1e-8)
    x, known = best.left @ best.right.T, {"effects": best.effects, "reference": best}
    noise = np.abs(x).mean() * np.random.default_rng(seed).normal(size=x.shape)
    assert cm.check(problem, best)
    assert cm.check(problem, x + 1e-9 * noise, **known)
    report = cm.check(problem, x + 0.1 * noise, **known)
    assert report.verdict in (("suboptimal", "infeasible") if x.any() else ("optimal",))  # no noise
    truths = structured_truth(best, x + 0.1 * noise)
    for (lower, upper), (least, most) in zip(
        (report.excess, report.violation), truths, strict=True
    ):
        assert lower <= max(most, 0) + 1e-12
        assert least <= upper + 1e-12


def test_the_planted_matrix_is_optimal_in_noiseless_inductive_completion():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 60, 10))
    w = random.normal(size=(10, 2)) @ random.normal(size=(2, 10))
    rows, cols = np.divmod(random.choice(3600, 400, replace=False), 60)
    data = cm.Observations(rows, cols, (a @ w @ b.T)[rows, cols], (60, 60))
    problem = cm.MinNorm(data, TRACE, features=cm.Features(a, b), slack=1e-12)
    assert cm.check(problem, w)
    assert cm.check(problem, w + 1e-8 * random.normal(size=w.shape))
    assert cm.check(problem, 0.9999 * w).verdict == "infeasible"


def test_the_projection_onto_the_row_space_is_the_optimal_low_rank_representation():
    random = np.random.default_rng(0)
    table = random.normal(size=(8, 3)) @ random.normal(size=(3, 12))
    problem = exact(table, features=cm.Features(rows=table), slack=1e-12)
    assert cm.check(problem, np.linalg.pinv(table, rtol=1e-10) @ table)
    assert cm.check(problem, np.eye(12)).verdict == "suboptimal"


@pytest.mark.parametrize("table", [T, 1e-6 * T, T + 1e6], ids=["plain", "tiny", "offset"])
@pytest.mark.parametrize("options", CONDITIONS[:4], ids=str)
def test_a_better_objective_without_the_structure_is_infeasible(options, table):
    lam = np.nanstd(table) / 2
    free = cm.solve(penalized(table, lam=lam), tol=1e-10, strict=False)
    report = cm.check(penalized(table, lam=lam, **options), free, time_limit=0)
    assert report.verdict == "infeasible"
    assert report.violation.lower > 0.01


@pytest.mark.parametrize("options", CONDITIONS, ids=str)
def test_an_ignored_structure_or_constraint_is_named(options):
    report = cm.check(penalized(T, **options), optimum(penalized(T)))
    assert (report.verdict, [report.cause.name]) == ("infeasible", [*options])
    assert "violation" in str(report)


def test_a_structure_is_violated_by_the_frobenius_distance_over_that_of_typical_entries():
    table = np.diag([5.0, -4, 3])  # its nine values are 128/81 from their mean, on average
    problem = penalized(table, structure="semidefinite")
    assert cm.check(problem, np.diag([4, 0, 2]))
    assert holds(cm.check(problem, np.diag([4, -3, 2])).violation, 3 / (3 * 128 / 81))
    skew = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    for structure in "semidefinite", "symmetric":
        report = cm.check(replace(problem, structure=structure), np.diag([4, 0, 2]) + skew)
        assert holds(report.violation, 2**0.5 / (3 * 128 / 81))


def test_one_broken_constraint_is_not_diluted_by_the_size_of_the_matrix_or_by_the_others():
    data = cm.Observations([0, 1], [0, 1], [1.0, 3.0], (200, 200))
    limits = cm.Constraints(sp.eye_array(200**2), high=1)
    problem = cm.Penalized(data, TRACE, 1, constraints=limits)
    column = np.eye(200, 1, -1)
    assert holds(cm.check(problem, (1.5 * column, column), time_limit=0).violation, 0.5)
    assert cm.check(problem, (1.00001 * column, column), time_limit=0).verdict == "infeasible"


def test_values_that_are_all_zero_leave_the_scale_to_the_constraints():
    trace = cm.Constraints(np.eye(2).ravel(), 1e-9, 1e-9)
    problem = penalized(np.zeros((2, 2)), constraints=trace)
    assert cm.check(problem, np.zeros((2, 2))).verdict == "infeasible"
    assert cm.check(problem, 5e-10 * np.eye(2))


@pytest.mark.parametrize("seed", range(4))
def test_the_distance_from_the_cone_is_enclosed_however_the_matrix_is_factored(seed):
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.normal(size=(30, 4)))[0]
    mixing = random.normal(size=(4, 4)) * 10 ** random.uniform(-6, 6, 4)
    left, right = basis * [7, -3, 1, -4] @ mixing, basis @ np.linalg.inv(mixing).T
    assert holds(distance_from_cone(left, right), 5)


FOURIER, RANK_ONE = scipy.linalg.dft(5), np.outer([1, 2j, -1], [3 + 4j, 1])
GRAM = np.array([[2, 1j], [-1j, 3]])


@pytest.mark.parametrize(
    ("matrix", "norm", "value"),
    [
        (FOURIER, TRACE, 5**1.5),
        (FOURIER, cm.MaxNorm(), 5**0.5),
        (RANK_ONE, cm.MaxNorm(), 10),
        (RANK_ONE.T, cm.WeightedTraceNorm([1, 11], [1, 1, 4]), 18),
        (RANK_ONE, cm.LocalMaxNorm([0.5] * 3, [0.75] * 2), (2.5 * 19) ** 0.5),
        (GRAM, cm.MaxNorm(), 3),
        (GRAM, cm.LocalMaxNorm([0.75] * 2, [0.75] * 2), 2.75),
    ],
)
def test_the_norm_of_a_complex_matrix_is_enclosed(matrix, norm, value):
    report = cm.check(penalized(matrix, norm), matrix)
    assert holds(report.evaluation.norm, value, 1e-8)


def test_a_complex_answer_comes_whole_or_in_factors_and_is_reported_as_it_came():
    problem = exact([[1, 2j], [-2j, HOLE]])
    answer = np.array([[1, 2j], [-2j, 1]])
    u, s, vt = np.linalg.svd(answer)
    for candidate in answer, answer.tolist(), answer.astype(np.complex64), (u * s, vt.T):
        report = cm.check(problem, candidate)
        assert report
        assert report.left @ report.right.T == pytest.approx(answer)
    assert cm.check(problem, answer + np.diag([0, 1j])).verdict == "suboptimal"
    assert cm.check(problem, answer.real).verdict == "infeasible"
    with pytest.raises(ValueError, match="complex"):
        cm.check(exact([[1, 2], [2, HOLE]]), answer)


def test_complex_mistakes_are_named():
    problem = penalized(COMPLEX_T)
    best = cm.solve(problem, tol=1e-9)
    x = best.to_dense()
    assert cm.check(problem, x.conj()).cause.name == "conjugated"
    assert "right.conj()" in str(cm.check(problem, (best.left, best.right.conj())).cause)
    assert cm.check(problem, x.T).cause.name == "transposed"
    report = cm.check(problem, optimum(replace(problem, lam=2)))
    assert "twice the given one" in str(report.cause)
    assert report.breakdown.optimal_rank == np.linalg.matrix_rank(x, rtol=1e-6)


def test_an_operator_that_was_applied_by_columns_is_named():
    random = np.random.default_rng(0)
    operator, values = random.normal(size=(10, 12)), random.normal(size=10)
    problem = cm.Penalized(cm.Measurements(operator, values, (4, 3)), TRACE, 1)
    by_columns = optimum(replace(problem, data=cm.Measurements(operator, values, (3, 4)))).T
    assert cm.check(problem, by_columns).cause.name == "ravel"


def test_an_array_beside_measurements_is_x_and_one_beside_a_structure_needs_its_effects():
    data = cm.Measurements(np.eye(4), [7.0] * 4, (2, 2))
    problem = cm.Penalized(data, TRACE, 1, effects=cm.Effects(rows=False, cols=False))
    assert cm.check(problem, np.zeros((2, 2)), effects={"mean": 7})
    assert "it has no effects" in str(cm.check(problem, np.zeros((2, 2))).cause)
    with pytest.raises(ValueError, match="is the candidate X, or the whole prediction"):
        cm.check(penalized(T, effects=cm.Effects(), structure="hankel"), np.ones((4, 4)))


@pytest.mark.parametrize("level", [0, 1e3])
def test_the_softmax_is_judged_at_its_best_normalisers(level):
    data = cm.Observations.from_dense(np.eye(3)[[0, 1, 2, 1]])
    problem = cm.NormBall(data, TRACE, 1e4, cm.Softmax())
    report = cm.check(problem, np.full((4, 3), level), time_limit=0)
    assert holds(report.objective, 4 * np.log(3))


def test_the_softmax_has_its_known_optimum():
    data = cm.Observations.from_dense(np.eye(3)[[0, 1, 2, 1]])
    features = cm.Features(rows=[[1, 0], [1, 1], [0, 2], [1, 2]])
    problem = cm.Penalized(data, TRACE, 0.5, cm.Softmax(), features=features)
    best, other = (cm.solve(replace(problem, lam=lam), tol=1e-9) for lam in (0.5, 1))
    report = cm.check(problem, best.left @ best.right.T)
    assert report
    assert report.objective.upper == pytest.approx(3.163333, abs=1e-6)
    assert "twice the given one" in str(cm.check(problem, other).cause)


def test_convergence_follows_complex_iterates_into_the_cone():
    problem = penalized(np.array([[1, 3j], [-3j, 1]]), structure="semidefinite")
    up, down = (np.array([[1, sign * 1j], [-sign * 1j, 1]]) / 2 for sign in (1, -1))
    iterates = [3 * up - 10.0**-k * down for k in (0, 4, 12)] + [np.full((2, 2), np.nan * 1j)]
    run = cm.convergence(problem, iterates, reference=cm.solve(problem, tol=1e-3))
    assert run.reached(1e-8)[0] == 3
    assert run.violation[0, 0] == pytest.approx(1e4 * run.violation[1, 0])
    assert run.violation[3, 0] == np.inf
