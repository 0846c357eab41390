"""The exact checker encloses optima that are known in closed form, whatever it is given."""

import decimal
import json
import math
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import cvxpy as cp
import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import convexmc as cm
from benchmarks.general_problems import general_problem
from benchmarks.random_problems import count_problem, mixed_problem, random_problem
from benchmarks.sweep import holds_exactly
from convexmc import checker

FILES = Path(__file__).parent / "files"
FALSE_BOUND = FILES / "format-2-collinear.npz"
TRACE, MAX = cm.TraceNorm(), cm.MaxNorm()
mp = mpmath.mp.clone()
mp.dps = 200


def dense(values, **options):
    return cm.Observations.from_dense(values, **options)


def real(x):
    return mp.inf if x == math.inf else mp.mpf(x.numerator) / x.denominator


DIAGONAL = dense([[3, 0], [0, 1]])
CONTRAST = dense([[6, 1], [3, 6]])  # additive effects, plus 2·[[1, −1], [−1, 1]] of trace norm 4
SIGNS = dense([[1, 1], [1, -1]])
CORNER = dense([[1, 2], [2, None]])
TWICE = cm.Observations([0, 0], [0, 0], [2.0, 4.0], weights=[1, 3])
PAIR = dense([[3, None]])

# Each problem with its optimum. For one cell, the norm is |x|, and calculus gives the rest.
KNOWN = {
    "penalized": (cm.Penalized(DIAGONAL, TRACE, 2), 4.5),
    "ball": (cm.NormBall(DIAGONAL, TRACE, 1), 2.5),
    "budget": (cm.MinNorm(DIAGONAL, TRACE, 0.25), 3),
    "exact": (cm.MinNorm(CORNER, TRACE), 4),
    "weighted": (cm.MinNorm(DIAGONAL, cm.WeightedTraceNorm([2, 1], [1, 9])), 3 * mp.sqrt(2) + 3),
    "max": (cm.MinNorm(SIGNS, MAX), mp.sqrt(2)),
    "local": (cm.MinNorm(DIAGONAL, cm.LocalMaxNorm([0.75, 1], [0.75, 1])), 2.5),
    "repeats": (cm.Penalized(TWICE, TRACE, 2), 8),
    "repeats under a budget": (cm.MinNorm(TWICE, TRACE, 2), 3),
    "absolute": (cm.Penalized(DIAGONAL, TRACE, 0.5, cm.Absolute()), 2),
    "huber": (cm.NormBall(dense([[3]]), TRACE, 1, cm.Huber(0.5)), 0.875),
    "quantile": (cm.NormBall(dense([[-3]]), TRACE, 1, cm.Quantile(0.25)), 1.5),
    "hard margin": (cm.MinNorm(SIGNS, TRACE, 0, cm.Hinge()), 2 * mp.sqrt(2)),
    "logistic": (
        cm.Penalized(dense([[-1]]), TRACE, 0.25, cm.Logistic()),
        mp.log(mp.mpf(4) / 3) + mp.log(3) / 4,
    ),
    "logistic under a budget": (
        cm.MinNorm(dense([[1]]), TRACE, 0.25, cm.Logistic()),
        -mp.log(mp.expm1(0.25)),
    ),
    "poisson": (
        cm.Penalized(dense([[5]]), TRACE, 1, cm.Poisson()),
        5 * mp.log(5) - 4 * mp.log(4) - 1,
    ),
    "exact counts": (cm.MinNorm(dense([[5, 1]]), TRACE, 0, cm.Poisson()), mp.log(5)),
    "other exact counts": (cm.MinNorm(dense([[0.3]]), TRACE, 0, cm.Poisson()), -mp.log(0.3)),
    "by column": (
        cm.Penalized(
            dense([[3, None], [None, 1]]), TRACE, 0.5, cm.ByColumn([cm.Squared(), cm.Hinge()])
        ),
        1.875,
    ),
    "effects": (cm.Penalized(CONTRAST, TRACE, 1, effects=cm.Effects()), 3.5),
    "redundant covariates": (
        cm.Penalized(
            CONTRAST, TRACE, 1, effects=cm.Effects(covariates=[[0.1, 7], [0.1, 3], [5, 7], [5, 3]])
        ),
        3.5,
    ),
    "a covariate": (  # only the part of y that is orthogonal to (3, 4) is left, of length 5
        cm.Penalized(dense([[7, 1]]), TRACE, 1, effects=cm.Effects(False, False, False, [3, 4])),
        4.5,
    ),
    "ridge": (
        cm.Penalized(dense([[3]]), TRACE, 1, effects=cm.Effects(False, True, False, ridge=1)),
        2,
    ),
    "features": (cm.Penalized(dense([[3], [4]]), TRACE, 5, features=cm.Features([[3], [4]])), 4.5),
    "exact through features": (
        cm.MinNorm(dense([[10]]), TRACE, features=cm.Features(sp.csr_array([[3.0, 4.0]]))),
        2,
    ),
    "rank 2 through features": (
        cm.MinNorm(dense([[2, 0], [0, 2]]), TRACE, features=cm.Features(2 * np.eye(2))),
        2,
    ),
    "margin through features": (
        cm.MinNorm(dense([[1], [-1]]), TRACE, 0, cm.Hinge(), features=cm.Features([[4], [-2]])),
        0.5,
    ),
    "a bound on a value": (cm.Penalized(dense([[3]]), TRACE, 1, bounds=(None, 1)), 3),
    "a bound on a hole": (cm.MinNorm(PAIR, TRACE, bounds=([[0, 4]], None)), 5),
    "a weight of 0 and a covariate": (  # the covariate of the unused observation changes nothing
        cm.Penalized(
            cm.Observations([0, 0, 0], [0, 1, 0], [7.0, 1, 9], weights=[1, 1, 0]),
            TRACE,
            1,
            effects=cm.Effects(False, False, False, [3, 4, 5]),
        ),
        4.5,
    ),
    "an empty row": (cm.Penalized(dense([[None], [3]]), MAX, 1), 2.5),
}
each_known = pytest.mark.parametrize("name", KNOWN)


@cache
def solved(name):
    return cm.solve(KNOWN[name][0])


def archive_arrays(solution):
    with tempfile.TemporaryDirectory() as folder:
        cm.save(solution, path := Path(folder) / "solution.npz")
        return checker.read_archive(path)


@cache
def saved(name):
    return archive_arrays(solved(name))


def encloses(exact, optimum):
    return real(exact.lower) <= optimum <= real(exact.upper)


def with_header(arrays, **fields):
    header = json.loads(arrays["header"].item()) | fields
    return arrays | {"header": np.bytes_(json.dumps(header).encode())}


@given(st.fractions(-800, 800), st.integers(-400, 400))
def test_each_rounded_function_is_above_the_truth_and_close_to_it(x, exponent):
    y = (abs(x) or 1) * Fraction(3) ** exponent
    for found, true in (
        (checker.rounded_up(-y), -real(y)),
        (checker.sqrt_up(y), mp.sqrt(real(y))),
        (checker.exp_up(x), mp.exp(real(x))),
        (checker.log_up(y), mp.log(real(y))),
    ):
        slack = mp.mpf(10) ** -190 * abs(true)  # mpmath's own rounding
        assert true - slack <= real(found) <= true + 1e-25 * max(abs(true), 1)


def test_the_eigenvalue_bound_is_above_the_truth_and_close_to_it():
    path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=object)
    assert 2 <= checker.largest_eigenvalue(path) ** 2 <= 2 + 1e-13


@each_known
def test_a_known_optimum_is_enclosed_in_fractions_and_confirmed(name):
    exact = cm.verify(solved(name))
    assert {type(exact.lower), type(exact.upper)} == {Fraction}
    assert encloses(exact, KNOWN[name][1])
    assert exact.confirmed
    assert exact.upper - exact.lower <= 1e-6 * exact.upper


@each_known
def test_no_change_to_the_answer_or_its_dual_gives_a_false_bound(name):
    arrays, random = saved(name), np.random.default_rng(0)
    claims = {"left", "right", "dual", "theta", "dual_p", "dual_q", "binding_values"}
    for member in sorted(claims & arrays.keys()):
        own = arrays[member]
        noisy = [own + size * random.normal(size=own.shape) for size in (1e-15, 1e-7, 1e-2, 10)]
        for altered in [*noisy, 0 * own, -own, 0.99 * own, 1.01 * own, 1e30 * own]:
            assert encloses(checker.verify(arrays | {member: altered}), KNOWN[name][1]), member


@each_known
@pytest.mark.parametrize("digits", [1, 2, 3])
def test_the_bounds_hold_however_coarsely_the_checker_rounds(name, digits, monkeypatch):
    monkeypatch.setattr(checker, "BITS", 3 * digits)
    monkeypatch.setattr(checker, "GRID_BITS", 8 - 2 * digits)
    monkeypatch.setattr(checker, "UPWARDS", decimal.Context(digits, decimal.ROUND_CEILING))
    assert encloses(checker.verify(saved(name)), KNOWN[name][1])


@pytest.mark.parametrize("digits", [1, 2, 3])
@pytest.mark.parametrize("count", [Fraction(3, 10), Fraction(5)])
def test_a_counts_conjugates_are_above_the_truth_with_a_coarse_logarithm(
    count, digits, monkeypatch
):
    monkeypatch.setattr(checker, "UPWARDS", decimal.Context(digits, decimal.ROUND_CEILING))
    loss = checker.stated_loss("poisson", {}, count)
    (exact,) = checker.exact_fit([checker.ExactTerm("poisson", (0, 0), Fraction(1), loss)])
    y = real(count)
    assert real(loss.conjugate(-count)) >= y - y * mp.log(y)
    for z in -1, 1:
        assert real(exact.conjugate(Fraction(z))) >= z * mp.log(y)


def test_the_dual_norm_is_above_the_truth_on_a_coarse_grid(monkeypatch):
    monkeypatch.setattr(checker, "GRID_BITS", 1)
    one = np.array([Fraction(1)])
    assert checker.dual_norm(np.array([[3], [4]], dtype=object), 1, one.repeat(2), one) >= 5


def shaken(hint, random, size):
    """A hint of the same form, with an error in each of its numbers."""
    if isinstance(hint, dict):
        return {key: shaken(value, random, size) for key, value in hint.items()}
    if isinstance(hint, np.ndarray):
        return np.reshape(shaken(list(hint.flat), random, size), hint.shape)
    if isinstance(hint, list | tuple | Iterator):
        return [shaken(value, random, size) for value in hint]
    return hint + type(hint)(size * random.normal())


@each_known
def test_no_change_to_one_of_the_checkers_own_hints_gives_a_false_bound(name, monkeypatch):
    random = np.random.default_rng(0)
    for hint in (name for name in vars(checker) if name.startswith("hint_")):
        true = getattr(checker, hint)
        for size in 1e-15, 1e-7, 1e-2, 1, 1, 10:
            with monkeypatch.context() as patch:
                patch.setattr(checker, hint, lambda *a, f=true, s=size: shaken(f(*a), random, s))
                assert encloses(checker.verify(saved(name)), KNOWN[name][1]), hint


@pytest.mark.parametrize(
    ("name", "member"),
    [
        *(("penalized", member) for member in ("left", "right", "dual", "values", "weights")),
        ("ball", "left"),
        ("budget", "left"),
        ("exact", "values"),
        ("weighted", "p"),
        ("max", "dual_p"),
        ("local", "row_caps"),
        ("effects", "theta"),
        ("a covariate", "covariates"),
        ("ridge", "row_ridge"),
        ("features", "row_features"),
        ("a bound on a value", "upper_bounds"),
        ("a bound on a hole", "binding_values"),
    ],
)
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_an_archive_with_one_altered_number_is_not_confirmed(name, member, factor):
    altered = np.array(saved(name)[member])
    altered.flat[0] *= factor
    assert not checker.verify(saved(name) | {member: altered}).confirmed


@each_known
def test_hints_in_floating_point_leave_the_proof_exact(name, monkeypatch):
    def corrections(*arguments, true=checker.hint_corrections):
        for factor, changes in true(*arguments):
            yield float(factor), {cell: float(change) for cell, change in changes.items()}

    dual = checker.hint_dual
    monkeypatch.setattr(checker, "hint_dual", lambda *arguments: dual(*arguments).astype(float))
    monkeypatch.setattr(checker, "hint_corrections", corrections)
    assert encloses(checker.verify(saved(name)), KNOWN[name][1])


def bounded_by_cvxpy(parts, form, margin=1e-8):
    """An archive written by hand from cvxpy's solution of a bounded problem, and its optimum.

    `dual` holds only the slopes of the squared loss, and `binding` all the bounds' multipliers. The
    solve stays inside the bounds and the budget by the margin.
    """
    random, (n, m), count = np.random.default_rng(1), (6, 5), 22
    rows, cols = np.divmod(random.choice(n * m, count, replace=False), m)
    y, low, high = random.normal(size=count) * 2, -1.0, 1.25
    arrays = {"rows": rows, "cols": cols, "values": y, "weights": np.ones(count)}
    header = {"format": "convexmc solution", "version": 2, "shape": [n, m], "tol": 1e-6}
    header |= {"norm": "trace", "loss": "squared", "loss_parameters": {}}
    a, b = np.eye(n), np.eye(m)
    if "features" in parts:
        a, b = random.normal(size=(n, 4)), random.normal(size=(m, 3))
        arrays |= {"row_features": a, "col_features": b}
    matrix, theta = cp.Variable((a.shape[1], b.shape[1])), cp.Variable(1 + n + m + 2)
    bounded, size = a @ matrix @ b.T, 0
    if "effects" in parts:
        bounded += theta[0] + theta[1 : 1 + n][:, None] + theta[1 + n : -2][None, :]
        header["effects"], size = ["mean", "rows", "cols"], 1 + n + m
        arrays |= {"row_ridge": np.array(0.0), "col_ridge": np.array(0.0)}
    x = bounded[rows, cols]
    if "covariates" in parts:
        arrays["covariates"], size = random.normal(size=(count, 2)), size + 2
        x += arrays["covariates"] @ theta[-2:]
    loss, norm = cp.sum_squares(x - y) / 2, cp.normNuc(matrix)
    bounds = [bounded >= low + margin, bounded <= high - margin]
    options = {"solver": "CLARABEL", "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
    with warnings.catch_warnings(action="ignore"):  # the checker judges its accuracy
        cp.Problem(cp.Minimize(loss + 0.3 * norm), bounds).solve(**options)

    # The solution of the penalised form also solves the others, at its own norm or loss.
    parameter, optimum = {
        "lam": (0.3, loss.value + 0.3 * norm.value),
        "radius": (norm.value * (1 + margin), loss.value),
        "budget": (loss.value * (1 + margin / 10), norm.value),
    }[form]
    u, s, vt = np.linalg.svd(matrix.value, full_matrices=False)
    arrays |= {"left": u * s, "right": vt.T, "dual": x.value - y}
    arrays |= {"lower_bounds": np.array(low), "upper_bounds": np.array(high)}
    arrays["binding"] = bounds[1].dual_value - bounds[0].dual_value
    if size:
        arrays["theta"] = theta.value[:size]
    return with_header(
        arrays | {"header": np.bytes_("{}")}, **header, form={form: parameter}
    ), optimum


@pytest.mark.parametrize("form", ["lam", "radius", "budget"])
@pytest.mark.parametrize(
    "parts", ["", "effects", "features", "effects covariates", "effects covariates features"]
)
def test_bounds_with_their_own_multipliers_are_confirmed_and_agree_with_cvxpy(parts, form):
    arrays, optimum = bounded_by_cvxpy(parts, form)
    exact = checker.verify(arrays)
    assert exact.confirmed
    assert float(exact.upper) == pytest.approx(optimum, rel=1e-6)
    observed = arrays["rows"], arrays["cols"]
    assert abs(arrays["binding"][observed]).max() > 0.1
    assert not checker.verify(arrays | {"binding": 0 * arrays["binding"]}).confirmed


@pytest.mark.parametrize("parts", ["", "effects", "features"])
def test_a_multiplier_may_be_stored_with_its_cells_slope_instead(parts):
    arrays, _ = bounded_by_cvxpy(parts, "lam")
    observed, binding = (arrays["rows"], arrays["cols"]), arrays["binding"].copy()
    dual, binding[observed] = arrays["dual"] + binding[observed], 0
    assert checker.verify(arrays | {"dual": dual, "binding": binding}).confirmed


@pytest.mark.parametrize("parts", ["features", "effects covariates"])
def test_an_answer_outside_its_bounds_gives_no_upper_bound_below_the_optimum(parts):
    _, optimum = bounded_by_cvxpy(parts, "lam")
    exact = checker.verify(bounded_by_cvxpy(parts, "lam", margin=-0.01)[0])
    assert exact.lower <= optimum <= exact.upper * (1 + 1e-7)
    assert not exact.confirmed


@pytest.mark.parametrize(("high", "is_feasible"), [(2 + 1e-6, True), (2 - 1e-10, False)])
def test_a_correction_through_features_must_keep_the_other_cells_in_bounds(high, is_feasible):
    """X must be 1, which puts 2 in the hole. The stored X is a little less, and within bounds."""
    features = cm.Features([[1.0], [2.0]])
    arrays = archive_arrays(cm.solve(cm.MinNorm(dense([[1], [None]]), TRACE, features=features)))
    arrays |= {"left": np.array([[1 - 1e-9]]), "right": np.ones((1, 1))}
    arrays |= {"lower_bounds": np.array(0.0), "upper_bounds": np.array(high)}
    exact = checker.verify(arrays)
    assert (exact.confirmed, exact.upper < math.inf) == (is_feasible, is_feasible)


def test_an_overshoot_that_costs_no_norm_is_still_a_violation():
    """The second row has weight 0, so clipping it is free. The stored answer is still far out."""
    arrays = archive_arrays(cm.solve(cm.Penalized(dense([[3], [None]]), TRACE, 1, bounds=(-5, 5))))
    arrays |= {"p": np.array([1.0, 0]), "q": np.ones(1), "right": np.ones((1, 1))}
    arrays = with_header(arrays, norm="weighted")
    exacts = [checker.verify(arrays | {"left": np.array([[2.0], [x]])}) for x in (4, 50)]
    assert [exact.confirmed for exact in exacts] == [True, False]
    assert all(encloses(exact, 2.5) for exact in exacts)


def test_a_loss_past_the_range_of_a_float_is_no_damage():
    arrays = archive_arrays(cm.solve(cm.Penalized(dense([[5, 5]]), TRACE, 1, cm.Poisson())))
    exact = checker.verify(arrays | {"left": np.ones((1, 1)), "right": np.array([[1e3], [3e3]])})
    assert (exact.upper, exact.confirmed) == (math.inf, False)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("exact through features", {"row_features_shape": None}, "row_features_shape"),
        ("features", {"row_features": np.ones((2, 0)), "left": np.ones((2, 1))}, "left must be"),
        ("effects", {"theta": np.ones(9)}, "theta must be"),
        ("ridge", {"row_ridge": np.array(-1.0)}, "row_ridge is out of range"),
        ("a bound on a value", {"lower_bounds": np.array(2.0)}, "its bounds cross"),
    ],
)
def test_a_part_of_the_problem_that_is_malformed_is_not_read_as_absent(name, change, cause):
    arrays = {key: value for key, value in (saved(name) | change).items() if value is not None}
    with pytest.raises(ValueError, match=cause):
        checker.verify(arrays)


def test_terms_with_different_covariates_cannot_trade_their_dual_numbers(monkeypatch):
    """This z has Cᵀz = 0 only through the unused observation, which must not pass its share on."""
    monkeypatch.setattr(checker, "hint_dual", lambda *_: np.array([-2.5, 0, 1.5]))
    monkeypatch.setattr(checker, "hint_excess", lambda term, bounds, z: Fraction(-3, 2))
    assert encloses(checker.verify(saved("a weight of 0 and a covariate")), 4.5)


def test_altered_data_give_bounds_on_the_altered_problem():
    exact = checker.verify(saved("penalized") | {"values": np.array([5.0, 0, 0, 4])})
    assert encloses(exact, 8 + 6)  # each singular value σ above lam costs lam·σ − lam²/2


def test_a_correction_that_is_optimal_does_not_confirm_the_answer_that_needed_it():
    arrays = archive_arrays(cm.solve(cm.MinNorm(dense([[3]]), TRACE)))
    exact = checker.verify(arrays | {"left": 0 * arrays["left"]})
    assert exact.upper - exact.lower < 1e-9
    assert (exact.violation, exact.confirmed) == (1, False)


def test_the_false_lower_bound_of_an_earlier_release_is_not_confirmed():
    """Two covariates share a fill value of 1e16. That release certified an optimum of 6.98."""
    assert json.loads(np.load(FALSE_BOUND)["header"].item())["status"] == "certified"
    exact = cm.verify(FALSE_BOUND)
    assert not exact.confirmed
    assert 0 < exact.lower <= Fraction(1, 32)  # the objective of X = 0 with β = (1, −1)


def test_a_budget_is_exactly_the_stored_float():
    arrays = archive_arrays(cm.solve(cm.MinNorm(dense([[2]]), TRACE, 2)))
    assert checker.verify(arrays).upper == 0
    budget = math.nextafter(2, 0)
    exact = checker.verify(with_header(arrays, form={"budget": budget}))
    assert encloses(exact, 2 - mp.sqrt(2 * mp.mpf(budget)))
    assert exact.confirmed  # since so small a norm counts as 0


def test_caps_that_sum_to_just_under_one_are_the_weights():
    norm = cm.LocalMaxNorm([1 / 3] * 3, [1 / 3] * 3)
    exact = cm.verify(cm.solve(cm.MinNorm(dense(np.ones((3, 3))), norm)))
    assert exact.confirmed
    assert encloses(exact, 3 * mp.mpf(1 / 3))


@pytest.mark.parametrize(
    "problem",
    [
        cm.NormBall(CORNER, TRACE, 100),
        cm.NormBall(SIGNS, MAX, 1000, cm.Logistic()),
        cm.NormBall(dense([[0, 3], [5, 2]]), MAX, 100, cm.Poisson()),
        cm.Penalized(dense([[0.1, 0.3], [0.7, None]]), TRACE, 1, effects=cm.Effects()),
        cm.MinNorm(dense([[0.1, 0.3], [0.7, None]]), TRACE, effects=cm.Effects()),
    ],
)
def test_an_optimum_of_zero_is_confirmed_against_the_spread(problem):
    solution = cm.solve(problem)
    exact = cm.verify(solution)
    assert (exact.confirmed, exact.lower) == (True, 0)
    assert exact.upper == 0 or exact.scale == pytest.approx(solution.certificate.scale)


def test_an_optimum_that_is_only_small_gets_no_scale():
    arrays = archive_arrays(cm.solve(cm.NormBall(DIAGONAL, TRACE, 4 - 1e-5), strict=False))
    exact = checker.verify(arrays | {"dual": 0 * arrays["dual"]})
    assert exact.upper < 1e-9
    assert (exact.scale, exact.gap) == (0, 1)


@pytest.mark.parametrize("unit", [1e-110, 1e110])
@pytest.mark.parametrize("form", [cm.Penalized, cm.NormBall, cm.MinNorm])
def test_data_at_the_ends_of_the_range_are_confirmed(form, unit):
    data = CONTRAST.with_values(CONTRAST.values * unit)
    parameter = unit**2 if form is cm.MinNorm else unit
    assert holds_exactly(cm.solve(form(data, MAX, parameter, effects=cm.Effects())))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("make", [general_problem, count_problem, mixed_problem])
def test_the_certificate_of_a_random_problem_is_confirmed(make, seed):
    assert holds_exactly(cm.solve(make(seed, largest=10)))


@pytest.mark.parametrize("seed", [3100818, 3102434])
def test_a_budget_is_met_where_a_cells_observations_disagree_at_a_kink(seed):
    problem = random_problem(seed)
    assert (problem.name, problem.loss.name) == ("budget", "hinge")
    assert holds_exactly(cm.solve(problem))


@pytest.mark.parametrize(
    "path", sorted({*FILES.glob("format-*.npz")} - {FALSE_BOUND}), ids=lambda path: path.name
)
def test_an_archive_of_either_released_format_is_confirmed(path):
    assert cm.verify(path).confirmed


def test_a_crude_dual_whose_entries_tie_is_still_repaired():
    """Rows 0 and 1 each have both labels in one cell. In each other row, z must end as 0."""
    data = cm.Observations([0, 0, 1, 1, 2, 3, 3], [0] * 7, [1, -1, 1, -1, 1, 1, 1])
    effects = cm.Effects(mean=False, cols=False)
    arrays = archive_arrays(cm.solve(cm.Penalized(data, TRACE, 1, cm.Hinge(), effects=effects)))
    exact = checker.verify(arrays | {"dual": -data.values})
    assert exact.confirmed
    assert encloses(exact, 4)


def test_another_tol_can_be_asked_for():
    rough = saved("penalized") | {"dual": 0.99 * saved("penalized")["dual"]}
    assert [checker.verify(rough, tol).confirmed for tol in (None, 1e-2)] == [False, True]
    with pytest.raises(ValueError, match="tol must be"):
        checker.verify(rough, math.nan)


def test_a_loss_of_ones_own_is_refused_by_name():
    @dataclass(frozen=True)
    class Mine(cm.Squared):
        pass

    with pytest.raises(ValueError, match="Mine"):
        cm.verify(cm.solve(cm.Penalized(DIAGONAL, TRACE, 1, Mine())))


def test_the_size_limit_counts_only_the_rows_and_columns_in_use():
    def diagonal(count):
        data = cm.Observations(range(count), range(count), np.ones(count), (5000, 5000))
        return cm.solve(cm.Penalized(data, TRACE, 2))

    assert encloses(cm.verify(diagonal(3)), 1.5)
    with pytest.raises(ValueError, match="602 rows and columns are past the exact checker's limit"):
        cm.verify(diagonal(301))


def test_many_cells_are_fitted_exactly_through_independent_features():
    values, features = np.ones((25, 25)), cm.Features(2 * np.eye(25), np.eye(25) / 8)
    exact = cm.verify(cm.solve(cm.MinNorm(dense(values), TRACE, features=features)))
    assert exact.confirmed
    assert encloses(exact, 100)


def test_too_many_exact_cells_under_dependent_features_are_refused():
    random = np.random.default_rng(0)
    data = cm.Observations(np.arange(625) % 50, np.arange(625) // 25, random.normal(size=625))
    problem = cm.MinNorm(data, TRACE, features=cm.Features(random.normal(size=(50, 40))))
    with pytest.raises(ValueError, match="625 equalities that share cells or features are past"):
        cm.verify(cm.solve(problem, max_iter=1, strict=False))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "something else"}, "its format is 'something else'"),
        ({"version": 4}, "format version 4 needs a newer checker"),
        ({"loss": "cauchy"}, "no 'cauchy' loss"),
        ({"loss": "hinge"}, "no 'hinge' loss with {} for the value 3"),
        ({"norm": "schatten"}, "schatten"),
        ({"form": {"lam": -1}}, "its form is unknown"),
        ({"weights": np.array([1.0, 1, 1, -1])}, "weights is out of range"),
        ({"dual": np.full(4, np.nan)}, "dual is out of range"),
        ({"rows": np.array([0, 0, 1, -1])}, "rows is out of range"),
        ({"left": np.ones((3, 1))}, "left must be"),
    ],
)
def test_an_archive_that_states_no_known_problem_is_refused(change, cause):
    arrays = saved("penalized")
    altered = arrays | change if change.keys() <= arrays.keys() else with_header(arrays, **change)
    with pytest.raises(ValueError, match=cause):
        checker.verify(altered)


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    path, whole = tmp_path / "solution.npz", (FILES / "format-2-ridge.npz").read_bytes()
    expected, refused = cm.verify(FILES / "format-2-ridge.npz"), 0
    for place in range(0, len(whole), 23):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert cm.verify(path) == expected
        except ValueError:
            refused += 1
    assert refused > len(whole) / 46


def test_the_file_runs_alone_and_its_exit_status_is_the_verdict(tmp_path):
    shutil.copy(checker.__file__, tmp_path)
    (tmp_path / "text.npz").write_text("user,film,stars\n")
    without_the_package = (
        "import runpy, sys; sys.modules.update(convexmc=None, scipy=None); "
        "runpy.run_path('checker.py', run_name='__main__')"
    )
    for path, status, words in (
        (FILES / "format-1.npz", 0, "confirmed at tol 1e-09: 4.49999"),
        (FALSE_BOUND, 1, "not confirmed"),
        ("text.npz", 2, "text.npz is damaged"),
    ):
        command = [sys.executable, "-c", without_the_package, path]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, (done.stdout + done.stderr)[: len(words)]) == (status, words)
