"""Measurements, structures, constraints, complex values and the softmax: answers and refusals."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import convexmc as cm
from benchmarks import literature
from benchmarks.structured_problems import KINDS, structured_problem
from benchmarks.sweep import holds_exactly

HOLE, TRACE, dense = np.nan, cm.TraceNorm(), cm.Observations.from_dense
T = np.array([[5, 3, HOLE, 1], [4, HOLE, 1, 1], [1, 1, HOLE, 5], [HOLE, 1, 5, 4]])
COMPLEX_T = T + 1j * np.subtract.outer(range(4), range(4))
FEATURES = cm.Features(rows=[[1, 0], [1, 1], [0, 2], [1, 2]])
CLASSES = np.eye(3)[[0, 1, 2, 1]]
ROW_SUMS = np.kron(np.eye(4), np.ones(4))
TOTAL = cm.Measurements(np.ones((1, 6)), [6], (2, 3))
SEMIDEFINITE = {"structure": "semidefinite", "slack": 1e-12}
both_solvers = pytest.mark.parametrize("solver", ["auto", "sdp"])


def penalized(table, lam=1, norm=TRACE, **options):
    return cm.Penalized(dense(table), norm, lam, **options)


def exact(table, **options):
    return cm.MinNorm(dense(table), TRACE, **options)


def periodic_series():
    t = np.setdiff1d(range(15), [4, 5, 7, 9])
    data = cm.Observations(t // 2, t - t // 2, 2.0 ** (t % 3), (8, 8))
    return cm.MinNorm(data, TRACE, structure="hankel")


#: The optimum, and the matrix if it has a closed form. The others are from a separate SDP.
KNOWN = {
    "sum": (cm.MinNorm(TOTAL, TRACE), 6**0.5, np.ones((2, 3))),
    "semidefinite hole": (exact([[1, 2], [2, HOLE]], **SEMIDEFINITE), 5, [[1, 2], [2, 4]]),
    "indefinite": (
        penalized(np.diag([5, -4, 3]), structure="semidefinite"),
        15,
        np.diag([4, 0, 2]),
    ),
    "symmetric": (penalized(T, structure="symmetric"), 16.124758, None),
    "hankel": (penalized(T, structure="hankel"), 16.935909, None),
    "toeplitz": (penalized(T, structure="toeplitz"), 24.175230, None),
    "row sums": (penalized(T, constraints=cm.Constraints(ROW_SUMS, 10, 10)), 16.827584, None),
    "features and bounds": (penalized(T, features=FEATURES, bounds=(1.5, 4)), 18.423529, None),
    "series": (periodic_series(), 32.455844, 2.0 ** (np.add.outer(range(8), range(8)) % 3)),
    "complex hole": (exact([[1, 2j], [-2j, HOLE]]), 4, [[1, 2j], [-2j, 1]]),
    "complex": (penalized(COMPLEX_T), 16.430319, None),
    "softmax": (penalized(CLASSES, 0.5, loss=cm.Softmax(), features=FEATURES), 3.163333, None),
}


@both_solvers
@pytest.mark.parametrize("name", KNOWN)
def test_a_known_optimum_is_found_and_confirmed_exactly(name, solver):
    problem, optimum, matrix = KNOWN[name]
    solution = cm.solve(problem, solver, tol=1e-8)
    assert solution.lower_bound - 1e-6 <= optimum <= solution.objective + 1e-6
    assert holds_exactly(solution)
    if matrix is not None:
        assert_allclose(solution.to_dense(), matrix, atol=1e-3)


@pytest.mark.parametrize("name", KNOWN)
def test_the_exported_sdp_has_the_known_optimum(name):
    problem, optimum, matrix = KNOWN[name]
    program, expression = problem.to_cvxpy()
    assert program.solve(cp.CLARABEL) == pytest.approx(optimum, abs=2e-5)
    if matrix is not None:
        assert_allclose(expression.value, matrix, atol=1e-2)


def test_a_missing_correlation_ranges_over_what_keeps_the_matrix_semidefinite():
    problem = exact([[1, 0.5, 0.6], [0.5, 1, HOLE], [0.6, HOLE, 1]], **SEMIDEFINITE)
    low, high = cm.entry_range(problem, 1, 2)
    assert low <= 0.3 - 0.48**0.5 <= low + 1e-3
    assert high - 1e-3 <= 0.3 + 0.48**0.5 <= high


@both_solvers
def test_a_low_rank_representation_has_the_rank_for_its_norm(solver):
    random = np.random.default_rng(0)
    table = random.normal(size=(8, 3)) @ random.normal(size=(3, 12))
    solution = cm.solve(exact(table, features=cm.Features(rows=table), slack=1e-12), solver)
    assert solution.lower_bound <= 3 == pytest.approx(solution.objective, rel=1e-6)


@both_solvers
def test_noiseless_inductive_completion_recovers_its_matrix(solver):
    random = np.random.default_rng(0)
    (a, b), w = random.normal(size=(2, 60, 10)), random.normal(size=(10, 10))
    rows, cols = np.divmod(random.choice(3600, 400, replace=False), 60)
    data = cm.Observations(rows, cols, (a @ w @ b.T)[rows, cols], (60, 60))
    solution = cm.solve(cm.MinNorm(data, TRACE, features=cm.Features(a, b), slack=1e-12), solver)
    assert_allclose(solution.left @ solution.right.T, w, atol=1e-8)


@pytest.mark.parametrize("name", literature.CASES)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_problem_from_the_literature_agrees_with_its_usual_statement_in_cvxpy(name):
    ours, usual = literature.CASES[name](16 if name != "PhaseLift" else 6, np.random.default_rng(0))
    assert cm.solve(ours()).objective == pytest.approx(usual().solve(cp.SCS, eps=1e-8), rel=1e-5)


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_a_random_problem_of_each_kind_is_certified_and_agrees_with_the_sdp(seed):
    problem = structured_problem(seed, largest=6)
    solution, other = cm.solve(problem), cm.solve(problem, "sdp", max_iter=1, strict=False)
    assert holds_exactly(solution)
    assert max(solution.lower_bound, other.lower_bound) <= min(solution.objective, other.objective)


@pytest.mark.parametrize("kind", [float, complex])
def test_every_way_to_state_rank_one_measurements_has_one_optimum(kind):
    random = np.random.default_rng(0)
    left, right = (random.normal(size=(9, 2 * n)).view(kind)[:, :n] for n in (3, 4))
    values, operator = random.normal(size=9), np.einsum("ti,tj->tij", left, right).reshape(9, 12)
    statements = [
        *(cm.Measurements(form(operator), values, (3, 4)) for form in (np.array, sp.csr_array)),
        *(cm.Measurements.rank_one(form(left), right, values) for form in (np.array, sp.csr_array)),
    ]
    for data in statements:
        x = (solution := cm.solve(cm.Penalized(data, TRACE, 1))).to_dense()
        loss = np.linalg.norm(operator @ x.ravel() - values) ** 2 / 2
        assert solution.objective == pytest.approx(loss + np.linalg.norm(x, "nuc"))
        assert solution.objective == pytest.approx(
            cm.solve(replace(solution.problem, data=statements[0])).objective, 2e-6
        )


def test_a_slack_widens_an_exact_fit_by_its_share_of_the_largest_value():
    assert cm.solve(exact(np.diag([4, 1]), slack=0.125)).objective == pytest.approx(3.5 + 0.5)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: cm.Measurements(np.ones((1, 5)), [6], (2, 3)), "operator"),
        (lambda: cm.Measurements(np.ones((2, 6)), [6], (2, 3)), "operator"),
        (lambda: cm.Measurements([[np.nan] * 6], [6], (2, 3)), "finite"),
        (lambda: cm.Measurements.rank_one(np.ones((2, 2)), np.ones((3, 2)), [1, 2]), "right"),
        (lambda: cm.Constraints(ROW_SUMS, [1, 2]), "low has 2 values for 4 constraints"),
        (lambda: cm.Constraints(ROW_SUMS, 2, 1), "low <= high"),
        (
            lambda: penalized(CLASSES, constraints=cm.Constraints(ROW_SUMS, 0)),
            "constraints' operator",
        ),
        (lambda: penalized(T, structure="circulant"), "must be one of symmetric"),
        (lambda: penalized(CLASSES, structure="symmetric"), "must be square"),
        (
            lambda: penalized(T, norm=cm.WeightedTraceNorm([1, 2, 3, 4], [1] * 4), **SEMIDEFINITE),
            "same weights",
        ),
        (lambda: exact([[1, 2], [2, HOLE]], structure="semidefinite"), "pass slack=1e-12"),
        (lambda: exact(T, features=FEATURES), "pass slack=1e-12"),
        (lambda: exact(T, structure="symmetric"), "of a symmetric matrix are equal"),
        (lambda: exact(T, slack=1), "must be below 1"),
        (lambda: cm.MinNorm(TOTAL, TRACE, effects=cm.Effects()), "only a mean and covariates"),
        (lambda: cm.MinNorm(TOTAL, TRACE, features=FEATURES), "take no features"),
        (lambda: cm.Penalized(TOTAL, TRACE, 1, cm.Softmax()), "Measurements have none"),
        (lambda: penalized(COMPLEX_T, loss=cm.Absolute()), "not the absolute loss"),
        (lambda: penalized(COMPLEX_T, bounds=(0, 1)), "takes no bounds"),
        (lambda: penalized(COMPLEX_T, effects=cm.Effects()), "takes no effects"),
        (
            lambda: penalized(COMPLEX_T, constraints=cm.Constraints(ROW_SUMS, 0)),
            "must be equalities",
        ),
        (lambda: penalized(2 * CLASSES, loss=cm.Softmax()), "row 0 sum to 2"),
        (
            lambda: cm.Penalized(
                cm.Observations([0, 0], [0, 1], [1, 0], weights=[1, 2]), TRACE, 1, cm.Softmax()
            ),
            "one weight for each row",
        ),
        (
            lambda: cm.Penalized(
                cm.Observations([0], [0], [1], (5000, 5000)), TRACE, 1, structure="hankel"
            ),
            "past the limit",
        ),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(state, message):
    with pytest.raises(ValueError, match=message):
        state()
