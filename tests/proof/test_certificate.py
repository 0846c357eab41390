"""Attacks on the claim lower ≤ optimum ≤ upper. Comparisons are exact, with no tolerance."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import convexmc as cm
from convexmc.proof import spectral
from convexmc.proof.certificate import combine, gap
from tests.planted import FORMULAS, exact_loss, mp, plant
from tests.problems import FORMS, NORMS, skewed_problem

PLANTED = ["squared", "absolute", "huber", "hinge"], [*FORMS, "exact"]
seeds = st.integers(0, 2**32)
tolerances = st.sampled_from([0, 1e-9, 1e-3, 0.5])
every_form = pytest.mark.parametrize("form", PLANTED[1])


def planted(form):
    return st.builds(
        plant,
        seeds,
        st.sampled_from(NORMS),
        st.sampled_from(PLANTED[0]),
        st.just(form),
        scale=st.sampled_from([0, -20, 20, -333, 333]),  # 2**333 is 1e100
        spread=st.sampled_from([0, 4, 20]),  # 4**20 is 1e12
        offset=st.sampled_from([0, 30]),
    )


def assert_encloses(problem, candidate, optimum, tol=0.0):
    proof = cm.certify(problem, candidate, tol)
    assert mp.mpf(proof.lower) <= optimum <= mp.mpf(proof.upper)
    assert proof.gap >= 0
    return proof


def one_cell(value):
    return cm.Observations([0], [0], [value])


def scalars(left, right, dual):
    return cm.Candidate(np.array([[left]]), np.array([[right]]), np.array([dual]))


@pytest.mark.parametrize(("norm", "loss", "form"), list(itertools.product(NORMS, *PLANTED)))
def test_the_bounds_meet_at_a_planted_optimum(norm, loss, form):
    for seed, (scale, spread) in enumerate([(0, 0), (0, 2), (-333, 0), (333, 0), (0, 20)]):
        known = plant(seed, norm, loss, form, scale, spread)
        assert assert_encloses(known.problem, known.candidate, known.optimum).gap < 1e-10


@every_form
@given(st.data(), seeds, tolerances)
def test_bounds_hold_near_the_optimum(form, draw, seed, tol):
    known, random = draw.draw(planted(form)), np.random.default_rng(seed)

    def nudged(array):
        error = random.choice([0, 1e-16, 1e-15, 1e-12, 1e-8, 1e-3, 0.3])
        return array * (1 + error * random.normal(size=array.shape if random.random() < 0.5 else 1))

    best = known.candidate
    for _ in range(4):
        weights = best.weights and tuple(nudged(side) for side in best.weights)
        candidate = cm.Candidate(nudged(best.left), nudged(best.right), nudged(best.dual), weights)
        assert_encloses(known.problem, candidate, known.optimum, tol)


@every_form
@given(st.data(), st.integers(-1100, 1100), st.integers(-1100, 1100), tolerances)
def test_bounds_hold_for_unbalanced_factors_and_a_dual_of_any_size(form, draw, tilt, size, tol):
    known = draw.draw(planted(form))
    best = known.candidate
    tilts = tilt * draw.draw(arrays(int, best.left.shape[1], elements=st.integers(-1, 1)))
    with np.errstate(all="ignore"):
        factors = np.ldexp(best.left, tilts), np.ldexp(best.right, -tilts)
        weights = best.weights and tuple(np.ldexp(side, tilt) for side in best.weights)
        candidate = cm.Candidate(*factors, np.ldexp(1.3 * best.dual, size), weights)
    assert_encloses(known.problem, candidate, known.optimum, tol)


@every_form
@given(st.data(), st.integers(0, 3), tolerances)
def test_bounds_hold_for_any_floats_at_all(form, draw, rank, tol):
    known = draw.draw(planted(form))
    n, count = known.problem.data.shape[0], len(known.problem.data)
    elements = draw.draw(st.sampled_from([st.floats(), st.floats(-2, 2)]))
    shapes = (n, rank), (n, rank), count, n, n
    left, right, dual, p, q = (draw.draw(arrays(float, s, elements=elements)) for s in shapes)
    assert_encloses(known.problem, cm.Candidate(left, right, dual, (p, q)), known.optimum, tol)


@every_form
@given(st.data(), tolerances)
def test_bounds_hold_by_the_probabilistic_route(form, draw, tol):
    known = draw.draw(planted(form))
    hint = draw.draw(st.sampled_from([0, 1e-162, 1, 1e300, math.nan]))
    with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(spectral, "MAX_GRAM_SIDE", 0)
        best = known.candidate
        candidate = replace(best, right=best.right * hint, dual=best.dual * 1.01)
        proof = assert_encloses(known.problem, candidate, known.optimum, tol)
        assert proof.probabilistic or proof.scale  # a negligible loss needs no dual norm


@pytest.mark.parametrize("form", FORMS)
@given(st.floats(1e-3, 300), st.sampled_from([-1.0, 1.0]), st.floats(-1, 1), st.integers(0, 17))
def test_logistic_bounds_hold_out_to_both_ends_of_the_conjugate(form, margin, label, error, digits):
    data, norm, loss = one_cell(label), cm.TraceNorm(), cm.Logistic()
    slope, misfit = 1 / (1 + math.exp(margin)), math.log1p(math.exp(-margin))
    if form == "penalized":
        problem, best = cm.Penalized(data, norm, slope, loss), mp.log(1 / mp.mpf(slope) - 1)
        optimum = exact_loss(problem, [label * best]) + slope * best
    elif form == "ball":
        problem = cm.NormBall(data, norm, margin, loss)
        optimum = exact_loss(problem, [label * margin])
    else:
        problem, optimum = cm.MinNorm(data, norm, misfit, loss), -mp.log(mp.expm1(misfit))
    off = 1 + error * 10.0**-digits
    for s in slope * off, 0.0, 5e-324, 1 - 1e-16, 1.0, 2.0, -1.0:
        assert_encloses(problem, scalars(margin * off, label, -label * s), optimum)
    assert cm.certify(problem, scalars(margin, label, -label * slope)).gap < 1e-9


@pytest.mark.parametrize("norm", ["trace", "weighted"])
@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("form", ["penalized", "ball"])
def test_the_upper_bound_is_the_objective_of_the_returned_matrix_rounded_up(norm, loss, form):
    problem = skewed_problem(norm, loss, form, shape=(3, 2), count=8)
    random, data = np.random.default_rng(0), problem.data
    left, right = 5 * random.normal(size=(3, 1)), random.normal(size=(2, 1))
    proof = cm.certify(problem, cm.Candidate(left, right, np.zeros(8)))
    u, v = mp.matrix(proof.candidate.left), mp.matrix(proof.candidate.right)
    p, q = (mp.diag([mp.sqrt(w) for w in side]) for side in problem.norm.weights(data.shape))
    size = mp.norm(p * u) * mp.norm(q * v)
    cells = zip(data.rows.tolist(), data.cols.tolist(), strict=True)
    exact = exact_loss(problem, [u[i] * v[j] for i, j in cells])
    if form == "ball":
        assert size <= problem.radius
    else:
        exact += problem.lam * size
    assert exact <= proof.upper <= exact * (1 + 1e-12)


@given(seeds, st.integers(-100, 100), st.floats(0.01, 0.99))
def test_bounds_hold_to_the_last_bit_on_data_that_are_not_round(seed, exponent, share):
    """A fully observed matrix is solved by thresholding its singular values."""
    table = np.random.default_rng(seed).normal(size=(3, 2)) * 10.0**exponent
    u, s, vt = np.linalg.svd(table, full_matrices=False)
    lam, data = share * s[0], cm.Observations.from_dense(table)
    with mp.workdps(50):
        exact = mp.svd_r(mp.matrix(table) / s[0], compute_uv=False) * s[0]
    optimum = mp.fsum(min(v, mp.mpf(lam)) ** 2 / 2 + lam * max(v - lam, 0) for v in exact)
    left = u * np.maximum(s - lam, 0)
    shrunk = cm.Candidate(left, vt.T, (left @ vt - table).ravel())
    assert assert_encloses(cm.Penalized(data, cm.TraceNorm(), lam), shrunk, optimum).gap < 1e-11
    whole = cm.Candidate(u * s, vt.T, -(u @ vt).ravel())
    assert assert_encloses(cm.MinNorm(data, cm.TraceNorm()), whole, mp.fsum(exact)).gap < 1e-12


def test_an_entry_that_is_right_only_by_rounding_is_not_taken_for_a_fit():
    # The product 1 + 2⁻²⁹ + 2⁻⁶⁰ rounds to the observed value.
    factor, value = 1 + 2.0**-30, 1 + 2.0**-29
    problem = cm.NormBall(one_cell(value), cm.TraceNorm(), 2.0, cm.Absolute())
    assert cm.certify(problem, scalars(factor, factor, 0.0)).upper >= 2.0**-60


def test_a_factor_whose_squares_underflow_still_has_a_norm():
    for norm in cm.TraceNorm(), cm.MaxNorm():
        problem = cm.MinNorm(one_cell(1e-20), norm)
        assert assert_encloses(problem, scalars(1e-170, 1e150, -1.0), 1e-20).gap < 1e-12


def test_a_column_whose_squares_underflow_beside_a_large_one_still_has_a_norm():
    candidate = cm.Candidate(np.diag([1e-170, 1]), np.array([[1e170, 0]]), np.zeros(1))
    data = cm.Observations([0], [0], [1.0], (2, 1))
    assert_encloses(cm.MinNorm(data, cm.TraceNorm()), candidate, 1)


@pytest.mark.parametrize("dual", [-5e-324, -1.5e-323, -1e-310, -1.3e203, -1.7e308])
def test_a_dual_at_either_end_of_the_floats_proves_nothing_false(dual):
    data, norm, lam = one_cell(1.6), cm.TraceNorm(), mp.mpf(1e-120)
    assert_encloses(cm.MinNorm(data, norm), scalars(1.6, 1.0, dual), 1.6)
    optimum = lam * 1.6 - lam**2 / 2
    assert_encloses(cm.Penalized(data, norm, 1e-120), scalars(1.6, 1.0, dual), optimum)


def test_a_candidate_far_outside_a_tiny_ball_is_scaled_into_it():
    problem = cm.NormBall(one_cell(1e-119), cm.TraceNorm(), 1e-120)
    for size in np.linspace(1e101, 2e101, 9):
        optimum = exact_loss(problem, [1e-120])
        assert assert_encloses(problem, scalars(size, size, -9e-120), optimum).gap < 1e-12


def test_a_dual_beyond_the_slopes_of_the_loss_is_moved_back_to_them():
    problem = cm.NormBall(one_cell(3.0), cm.TraceNorm(), 1.0, cm.Absolute())
    assert assert_encloses(problem, scalars(1.0, 1.0, -5.0), 2).gap < 1e-12


def test_the_correction_goes_all_the_way_to_the_budget():
    problem = cm.MinNorm(one_cell(3.0), cm.TraceNorm(), 0.5)
    for x in 0.0, 1.0, 1.999:
        assert_encloses(problem, scalars(x, 1.0, -1.0), 2)


def test_terms_that_vanish_from_a_long_sum_still_count_towards_the_norm():
    n, small = 100_000, 2.0**-27  # 1 + small² rounds to 1
    data, left = cm.Observations([0], [0], [1.0], (n, 1)), np.full((n, 1), small)
    left[:64] = 1
    candidate = cm.Candidate(left, np.ones((1, 1)), np.zeros(1))
    size = mp.sqrt(64 + (n - 64) * mp.mpf(small) ** 2)
    assert cm.certify(cm.MinNorm(data, cm.TraceNorm()), candidate).upper >= size


def test_a_matrix_that_misses_the_data_is_not_certified_for_exact_completion():
    # X = 0 plus its correction is the optimum, but X itself is no answer.
    proof = cm.certify(cm.MinNorm(one_cell(1.0), cm.TraceNorm()), scalars(0.0, 0.0, -1.0))
    assert proof.gap >= 0.5


def test_a_budget_equal_to_the_least_loss_leaves_the_whole_flat_stretch_feasible():
    problem = cm.MinNorm(cm.Observations([0, 0], [0, 0], [1, 3]), cm.TraceNorm(), 2, cm.Absolute())
    candidate = cm.Candidate(np.ones((1, 1)), np.ones((1, 1)), np.array([0.0, -1.0]))
    assert assert_encloses(problem, candidate, 1).gap < 1e-12


@pytest.mark.parametrize("exact", [False, True])
def test_cells_numbered_past_two_to_the_32_stay_distinct(exact):
    side = 2**17  # in 32 bits, cell (2**15, 0) would be cell (0, 0)
    rows, cols = np.array([0, 2**15, side - 1], np.int32), np.array([0, 0, side - 1], np.int32)
    data, norm = cm.Observations(rows, cols, [3, 4, 2]), cm.TraceNorm()
    solution = cm.solve(cm.MinNorm(data, norm) if exact else cm.Penalized(data, norm, 1))
    assert solution.lower_bound <= (7 if exact else 6) <= solution.objective
    assert solution.bound == "deterministic"


def test_combining_keeps_the_better_of_each_bound_with_its_proof():
    problem = cm.Penalized(one_cell(3.0), cm.TraceNorm(), 1.0)
    primal, dual = (cm.certify(problem, scalars(*c)) for c in [(2.0, 1.0, 0.0), (9.0, 1.0, -1.0)])
    for both in combine(primal, dual), combine(dual, primal):
        assert (both.lower, both.upper) == (dual.lower, primal.upper)
        assert cm.certify(problem, both.candidate).gap == both.gap < 1e-12


def test_the_gap_is_relative_to_the_objective():
    assert (gap(3, 4), gap(0, 0), gap(0, 1e-9), gap(0, math.inf)) == (0.25, 0, 1, math.inf)


@pytest.mark.parametrize(
    "change",
    [
        {"left": np.ones((1, 1), np.float32)},
        {"left": 1.0},
        {"right": np.ones((1, 2))},
        {"dual": [1.0]},
        {"weights": (np.ones(2), np.ones(1))},
    ],
)
def test_a_misshapen_candidate_is_refused(change):
    problem = cm.Penalized(one_cell(1.0), cm.MaxNorm(), 1.0)
    with pytest.raises(ValueError, match=f"candidate's {next(iter(change))}.* float64 array"):
        cm.certify(problem, replace(scalars(1.0, 1.0, 1.0), **change))
