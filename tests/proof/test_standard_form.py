"""Wrong and extreme candidates, on problems whose optimum is known in closed form."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from convexmc.linalg.rounding import Interval
from convexmc.problem.compact import Compact
from convexmc.program import (
    BlockNorm,
    Box,
    Entries,
    ExactFit,
    Fit,
    FixedWeights,
    Penalty,
    Program,
    Term,
)
from convexmc.proof.certificate import certify
from convexmc.proof.evaluation import evaluate

TRACE = cm.TraceNorm()
#: Sizes on both sides of those at which a product with a feature or a weight underflows.
TINY = [5e-324, 3e-310, 1e-295, 3e-294, 2e-264, 1e-200, 1e-170, 3e-124, 1.0]


def dense(*rows):
    return cm.Observations.from_dense(np.array(rows, dtype=float))


def candidate(left, right, dual, **more):
    return cm.Candidate(*(np.array(own, dtype=float) for own in (left, right, dual)), **more)


def assert_encloses(proof, optimum):
    assert Fraction(proof.lower) <= optimum
    assert proof.upper == math.inf or optimum <= Fraction(proof.upper)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("weight", [1e-120, 1.0, 1e120])
@pytest.mark.parametrize(("a", "b"), [(1e-30, 1e30), (1e-200, 1e30), (1e30, 1e-30), (1e-30, 1.0)])
def test_a_dual_that_underflows_in_the_features_gives_no_false_lower_bound(a, b, weight, sparse):
    """The one constraint is a·X·b = 1. The second row only sets the features' unit."""
    rows, one = (sp.csr_array if sparse else np.array)([[a], [1.0]]), np.ones(1)
    operator = cm.Features(rows, [[b]]).through(Entries(np.array([0]), np.array([0]), (2, 1)))
    norm = BlockNorm(FixedWeights(weight * one), FixedWeights(weight * one))
    program = Program([Term(Box.between(one, one), operator)], norm, ExactFit())
    optimum = Fraction(weight) / Fraction(a) / Fraction(b)
    for size in TINY:
        assert_encloses(certify(program, candidate([[0]], [[0]], [-size])), optimum)


@pytest.mark.parametrize("feature", [1e-30, 1e-200])
def test_a_factor_that_underflows_in_the_features_gives_no_false_upper_bound(feature):
    """feature·left rounds up to the least double, which makes too small an X look like a fit."""
    features = cm.Features([[feature], [1.0]])
    problem = cm.MinNorm(dense([1e-30], [np.nan]), TRACE, 1e-31, cm.Absolute(), features=features)
    guess = candidate([[0.6 / feature * 5e-324]], [[1e-30 / 5e-324]], [0])
    optimum = (Fraction(1e-30) - Fraction(1e-31)) / Fraction(feature)
    assert_encloses(cm.certify(problem, guess), optimum)


def test_a_factor_that_underflows_in_the_features_hides_no_broken_bound():
    """The second cell is 1e-30·X, and must be at least 0.9e-30. So X = 0.9 costs 0.9 + 0.9²/2."""
    options = {"features": cm.Features([[1.0], [1e-30]]), "bounds": ([[0.0], [0.9e-30]], None)}
    problem = cm.Penalized(dense([0.0], [np.nan]), TRACE, 1.0, **options)
    guess = candidate([[3e-294]], [[1e-30 / 5e-324]], [0])
    assert cm.certify(problem, guess).upper >= 1.3


@pytest.mark.parametrize(("feature", "weight"), [(1e30, 1.0), (1.0, 1e-120), (1e30, 1e-120)])
def test_a_norm_that_underflows_is_not_scaled_up_to_an_upper_bound_of_zero(feature, weight):
    norm, features = cm.WeightedTraceNorm([weight], [weight]), cm.Features([[feature]], [[feature]])
    problem = cm.MinNorm(dense([1.0]), norm, 0, cm.Hinge(), features=features)
    for left, right in itertools.product(TINY, repeat=2):
        proof = cm.certify(problem, candidate([[left]], [[right]], [0]))
        assert_encloses(proof, Fraction(weight) / Fraction(feature) ** 2)


def test_a_penalty_that_underflows_does_not_make_every_fit_optimal():
    problem = cm.Penalized(
        dense([1.0]), cm.WeightedTraceNorm([1e-120], [1e-120]), 1e-250, cm.Hinge()
    )
    assert cm.certify(problem, candidate([[100.0]], [[1.0]], [0])).gap > 0.9


def test_a_correction_that_underflows_still_costs_its_norm():
    norm = cm.WeightedTraceNorm([1e-120], [1e-120])
    problem = cm.Penalized(dense([0.0]), norm, 1e200, bounds=(1e-250, None))
    proof = cm.certify(problem, candidate([[0]], [[0]], [0]))
    assert_encloses(proof, Fraction(1e200) * Fraction(1e-120) * Fraction(1e-250))


@pytest.mark.parametrize("size", TINY)
@pytest.mark.parametrize("unit", [2.0**-150, 1.0, 2.0**150])
def test_a_dual_that_underflows_in_a_covariate_is_not_taken_for_balanced(unit, size):
    """The covariate alone fits the values, so the optimum is 0."""
    effects = cm.Effects(False, False, False, [unit, 2 * unit])
    problem = cm.MinNorm(dense([1.0, 2.0]), TRACE, 0, effects=effects)
    assert cm.certify(problem, candidate([[0]], [[0], [0]], [-size, -size])).lower == 0


@pytest.mark.parametrize("weight", [1e6, 1e14, 1e30])
def test_a_budget_that_is_met_at_a_steep_kink_is_not_called_infeasible(weight):
    """X = 0 has a loss of exactly 1, though a bisection never quite reaches 0."""
    data = cm.Observations([0, 0], [0, 0], [0.0, 1.0], (1, 1), weights=[weight, 1])
    assert cm.solve(cm.MinNorm(data, TRACE, 1.0, cm.Absolute())).objective == 0


def test_a_budget_just_below_the_least_loss_is_still_called_infeasible():
    data = cm.Observations([0, 0], [0, 0], [0.0, 1.0], (1, 1), weights=[1e6, 1])
    with pytest.raises(cm.InfeasibleError, match="repeated cells"):
        cm.MinNorm(data, TRACE, 1 - 1e-12, cm.Absolute())


def test_entries_that_overflow_do_not_prove_an_answer_feasible():
    """X is exactly 0, so it misses the one value. In floating point it is inf − inf."""
    program = cm.MinNorm(dense([1.0]), TRACE, 0).program
    left, right = np.array([[1e200, 1e200]]), np.array([[1e200, -1e200]])
    assert evaluate(program, left, right, np.zeros(0), Interval(0.0, 0.0)).violation.upper >= 0.5


@pytest.mark.parametrize(
    "norm", [TRACE, cm.MaxNorm(), cm.LocalMaxNorm([0.75, 0.75], [0.75, 0.75])], ids=repr
)
def test_no_mixture_of_extreme_numbers_gives_a_false_bound_or_an_error(norm):
    """The matrix of ones has norm 2 if every weight is 1, and norm 1 if the weights sum to 1."""
    problem, random = cm.MinNorm(dense([1, 1], [1, 1]), norm, 0), np.random.default_rng(0)
    numbers = [0.0, 1.0, -1.0, 1e-320, 1e-160, 1.3e154, 1.7e308, math.inf, math.nan]
    for _ in range(200):
        pair = random.choice(numbers, 2)
        left, right, dual, p, q = (random.choice(pair, k) for k in ((2, 1), (2, 1), 4, 2, 2))
        proof = cm.certify(problem, cm.Candidate(left, right, dual, (p, q)))
        assert_encloses(proof, 2 if norm is TRACE else 1)


def test_a_masked_array_is_refused_as_part_of_a_candidate():
    guess = cm.Candidate(np.ones((1, 1)), np.ones((2, 1)), np.ma.array([-1.0, 1.0], mask=[1, 0]))
    with pytest.raises(ValueError, match=r"dual must be a float64 array.*got MaskedArray"):
        cm.certify(cm.MinNorm(dense([1.0, 0.0]), TRACE, 0), guess)


def test_columns_whose_sum_only_rounds_to_the_constant_do_not_stand_in_for_it():
    """The constant is 2⁻⁶⁰ away from the sum of the others, so the three fit any values."""
    design = sp.csr_array([[1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [1.0, 1.0, 2.0**-60]])
    y, cells = np.array([0.0, 0.0, 1.0]), Entries(np.zeros(3, int), np.arange(3), (1, 3))
    norm = BlockNorm(FixedWeights(np.ones(1)), FixedWeights(np.ones(3)))
    program = Program(
        [Term(Box.between(y, y), cells, design)], norm, ExactFit(), effect_blocks=[1, 2, 0]
    )
    assert certify(program, candidate([[0]], np.zeros((3, 1)), [1, 0, -1])).lower == 0


def test_a_semidefinite_matrix_keeps_its_empty_rows():
    """Its rows and columns are one side, which cannot be renumbered in two ways."""
    fit = Fit(cm.Squared(), np.ones(1), np.ones(1))
    cells = Entries(np.array([0]), np.array([1]), (3, 3))
    program = Program([Term(fit, cells)], BlockNorm(FixedWeights(np.full(3, 2.0))), Penalty(0.1))
    assert Compact(program).program is program


@pytest.mark.parametrize("seed", range(5))
def test_wrong_candidates_enclose_the_optimum_of_a_semidefinite_fit(seed):
    """X[0, 1] = 1 needs a trace of 2, which the matrix of ones has."""
    cells, random = Entries(np.array([0]), np.array([1]), (2, 2)), np.random.default_rng(seed)
    box = Box.between(np.ones(1), np.full(1, np.inf))
    program = Program([Term(box, cells)], BlockNorm(FixedWeights(np.full(2, 2.0))), ExactFit())
    factor = 1 + 10.0**-seed * random.normal(size=(2, 1))
    proof = certify(program, cm.Candidate(factor, factor, -random.random(1)))
    assert_encloses(proof, 2)
    assert proof.lower == pytest.approx(2, rel=1e-12)
