"""No candidate gets a false bound out of effects, features or bounds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from benchmarks.general_problems import general_problem
from convexmc.linalg.forest import Forest
from convexmc.proof import dual

TRACE = cm.TraceNorm()


def two_blocks(seed):
    """Whole numbers in two blocks that share no row and no column."""
    random = np.random.default_rng(seed)
    table = random.integers(-9, 9, (8, 6)).astype(float)
    table[(np.arange(8) % 2)[:, None] != np.arange(6) % 2] = np.nan
    return cm.Observations.from_dense(table), random


def nearby(candidate, random):
    """The candidate with ever larger errors in each of its parts."""
    for size in 0, 1e-14, 1e-9, 1e-4, 1:

        def moved(array, size=size):
            noise = random.normal(size=array.shape) + random.normal()
            return array + size * noise * np.abs(array).max(initial=0)

        names = [k for k in ("left", "dual", "effects") if getattr(candidate, k) is not None]
        wrong = replace(candidate, **{name: moved(getattr(candidate, name)) for name in names})
        if (binding := candidate.binding) is not None:
            wrong = replace(wrong, binding=sp.coo_array(moved(binding.toarray())))
        yield wrong


@pytest.mark.parametrize("seed", range(100, 130))
def test_no_wrong_candidate_gets_past_the_optimum(seed):
    problem, random = general_problem(seed, 8), np.random.default_rng(seed)
    best = cm.solve(problem, "interior", 1e-9, strict=False)
    for wrong in nearby(best.certificate.candidate, random):
        proof = cm.certify(problem, wrong)
        assert proof.lower <= best.objective
        assert proof.upper >= best.lower_bound


@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute()], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_huge_effects_magnify_no_error_in_the_dual(seed, loss):
    """Adding effects to the values leaves the optimum, but not the bound of an unbalanced dual."""
    data, random = two_blocks(seed)
    own = random.integers(-5, 5, (len(data), 2)).astype(float)
    collinear = np.column_stack([own, own.sum(axis=1), data.rows, np.zeros(len(data))])
    problem = cm.Penalized(data, TRACE, 0.5, loss, effects=cm.Effects(covariates=collinear))
    best = cm.solve(problem, tol=1e-9)
    theta = 1e7 * random.integers(-9, 9, len(problem.effect_columns.ridge))
    shifted = replace(
        problem, data=data.with_values(data.values + problem.effect_columns.matrix @ theta)
    )
    bounds = [cm.certify(shifted, one).lower for one in nearby(best.certificate.candidate, random)]
    assert max(bounds) <= best.objective
    assert bounds[0] == pytest.approx(best.objective, rel=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_dual_on_the_grid_sums_to_exactly_zero_in_every_row_and_column(seed):
    data, random = two_blocks(seed)
    incidence = cm.Penalized(data, TRACE, 1, effects=cm.Effects()).program.design.incidence
    forest = Forest(incidence, random.permutation(len(data)))
    z = dual._on_grid(incidence, forest, random.normal(size=len(data)) * 10.0 ** (7 * seed - 30))
    assert z.any()
    for lines in data.rows, data.cols:
        assert {sum(map(Fraction, z[lines == k])) for k in set(lines)} == {0}


@pytest.mark.parametrize("seed", range(10))
def test_the_doubt_covers_what_rounding_leaves_along_a_covariate(seed):
    data, random = two_blocks(seed)
    c = random.normal(size=len(data))
    problem = cm.Penalized(data, TRACE, 1, effects=cm.Effects(False, False, False, c[:, None]))
    z, doubt = dual._projected(problem.program.design, random.normal(size=len(c)), np.ones(len(c)))
    left = sum(Fraction(a) * Fraction(b) for a, b in zip(c, z, strict=True))
    assert 0 < abs(left) <= np.abs(c) @ doubt < 1e-10


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_rank_deficient_features_act_as_their_independent_part(storage):
    data, random = two_blocks(1)
    a, turn = random.normal(size=(8, 2)), np.linalg.qr(random.normal(size=(5, 2)))[0]
    optima = [
        cm.solve(cm.Penalized(data, TRACE, 1, features=cm.Features(storage(own)))).objective
        for own in (a, a @ turn.T)
    ]
    assert optima[0] == pytest.approx(optima[1], rel=1e-6)


def test_a_bound_that_is_broken_in_an_unseen_cell_is_paid_for():
    problem = cm.Penalized(cm.Observations([0], [0], [3.0], (1, 2)), TRACE, 1, bounds=(2, None))
    unbounded = cm.Candidate(np.ones((1, 1)), np.array([[2.0], [0]]), np.array([-1.0]))
    assert cm.certify(problem, unbounded).upper >= cm.solve(problem).lower_bound > 3


def test_a_ball_gets_no_upper_bound_from_a_matrix_that_the_bounds_push_out_of_it():
    problem = cm.NormBall(cm.Observations([0], [0], [3.0], (1, 2)), TRACE, 3, bounds=(2, None))
    unbounded = cm.Candidate(np.ones((1, 1)), np.array([[3.0], [0]]), np.zeros(1))
    assert cm.certify(problem, unbounded).upper == np.inf
    assert cm.solve(problem).objective == pytest.approx((3 - np.sqrt(5)) ** 2 / 2, rel=1e-6)


def test_an_observation_of_weight_0_does_not_stand_for_its_cell():
    data = cm.Observations([0, 0, 1], [0, 0, 1], [0.0, 0, 5], weights=[0, 1, 1])
    problem = cm.MinNorm(data, TRACE, effects=cm.Effects(rows=False, cols=False))
    mean_only = cm.Candidate(np.zeros((2, 0)), np.zeros((2, 0)), np.zeros(3), None, np.array([5.0]))
    assert cm.certify(problem, mean_only).upper >= 5
    assert cm.solve(problem).objective == pytest.approx(5, rel=1e-6)


@pytest.mark.parametrize("budget", [0, 20])
@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_no_unit_of_the_features_lets_a_norm_pass_for_zero(unit, budget):
    problem = cm.MinNorm(two_blocks(2)[0], TRACE, budget, effects=cm.Effects())
    scaled = replace(problem, features=cm.Features(unit * np.eye(8), unit * np.eye(6)))
    optimum = cm.solve(problem).objective
    assert cm.solve(scaled).objective * unit**2 == pytest.approx(optimum, rel=2e-6)


def test_no_lam_lets_a_loss_pass_for_zero():
    data = cm.Observations.from_dense([[1, 2], [3, 4.001]])
    problem = cm.Penalized(data, TRACE, 1e12, effects=cm.Effects())
    theta = np.array([0, 0, 2, 1, 2.0])
    proof = cm.certify(problem, cm.Candidate(*np.zeros((2, 2, 0)), np.zeros(4), None, theta))
    assert proof.gap == 1


@pytest.mark.parametrize("largest", [0, 2**22])
def test_weights_of_0_hide_no_cell_from_the_dual_norm(largest, monkeypatch):
    monkeypatch.setattr("convexmc.proof.spectral._FORMED_CELLS", largest)
    data, eye = cm.Observations([0, 1], [0, 1], [1.0, 1]), sp.eye_array(2)
    problem = cm.Penalized(data, cm.MaxNorm(), 1, features=cm.Features(eye, eye))
    claim = cm.Candidate(*np.zeros((2, 2, 0)), -np.ones(2), (np.array([1.0, 0]),) * 2)
    assert cm.certify(problem, claim).lower <= 0.75


@pytest.mark.parametrize(("offset", "unit"), [(1e13, 1), (1e15, 1), (0, 1e-310)])
def test_a_covariate_that_rounding_could_hide_is_refused(offset, unit):
    data, random = two_blocks(0)
    covariate = offset + unit * random.integers(9, size=len(data))
    with pytest.raises(ValueError, match="covariate"):
        cm.Penalized(data, TRACE, 1, effects=cm.Effects(covariates=covariate))


def test_a_covariate_that_only_a_separated_observation_tells_from_the_mean():
    data = cm.Observations([0, 0, 0], [0, 0, 1], [1, -1, 1])
    effects = cm.Effects(rows=False, cols=False, covariates=[3, 3, 4])
    found = cm.solve(cm.Penalized(data, TRACE, 1, cm.Logistic(), effects=effects))
    assert found.objective == pytest.approx(2 * np.log(2), rel=1e-6)
