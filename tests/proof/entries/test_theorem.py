"""No bound is false: each is held against an optimum that is known without the code under test."""

import itertools
from dataclasses import replace

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import hadamard

import convexmc as cm
from convexmc.program.losses.mixture import Mixture
from convexmc.proof.entries import optima
from tests.planted import plant
from tests.problems import skewed_problem

mp = mpmath.mp.clone()
mp.dps = 50
TRACE, NAN = cm.TraceNorm(), np.nan
UNWEIGHED = cm.LocalMaxNorm([0.8, 0.8, 0], [0.8, 0.8])  # the last row costs nothing


def locate(problem, candidate):
    return optima.locate(
        problem.program, replace(cm.certify(problem, candidate), candidate=candidate)
    )


def matrix(found):
    return found.left @ found.right.T


def candidate_of(problem):
    return cm.ground_truth(problem).certificate.candidate


def dense(values):
    return cm.Observations.from_dense(values)


SLOPES = {
    "squared": lambda x, y: x - y,
    "huber": lambda x, y: max(-1, min(1, x - y)),
    "logistic": lambda x, y: -y / (1 + mp.exp(y * x)),
    "poisson": lambda x, y: mp.exp(x) - y,
}


def optimum_in_50_digits(problem, start):
    """Newton's method on X = svt(X − ∇loss, lam), with an equation for any mean and any lam."""
    data, (n, m), slope = problem.data, problem.shape, SLOPES[problem.loss.name]

    def equations(*unknowns):
        *flat, mean, lam = unknowns
        x = mp.matrix(np.reshape(flat, (n, m)).tolist())
        moved, total, loss = x.copy(), 0, 0
        for i, j, y, w in zip(data.rows, data.cols, data.values, data.weights, strict=True):
            entry = x[int(i), int(j)] + mean
            moved[int(i), int(j)] -= (z := mp.mpf(w) * slope(entry, mp.mpf(y)))
            total, loss = total + z, loss + mp.mpf(w) * (entry - mp.mpf(y)) ** 2 / 2
        u, values, v = mp.svd_r(moved)
        kept = [max(value - lam, 0) for value in values]
        reached = {"lam": lam, "radius": sum(kept), "budget": loss}[problem.parameter.name]
        rest = [total if problem.effects else mean, reached - problem.parameter.value]
        return [*(x - u * mp.diag(kept) * v), *rest]

    lam = np.linalg.norm(problem.operator.adjoint(start.dual).toarray(), 2)
    guess = [*matrix(start).ravel(), start.effects.mean, lam]
    return mp.findroot(equations, guess, solver="mdnewton", tol=1e-70)[: n * m]


@pytest.mark.parametrize(
    ("loss", "form", "mean"),
    [
        ("squared", "penalized", True),
        ("squared", "budget", False),
        ("huber", "ball", False),
        ("logistic", "penalized", False),
        ("poisson", "ball", True),
    ],
)
def test_the_distance_holds_against_newtons_method_in_50_digits(loss, form, mean):
    values = np.array([[4.3, 1.1, NAN], [0.2, 2.9, 5.7], [NAN, 0.4, 3.3]])
    data = dense(np.sign(values - 2) if loss == "logistic" else values)
    make, parameter = {
        "penalized": (cm.Penalized, 0.3),
        "ball": (cm.NormBall, 2.1),
        "budget": (cm.MinNorm, 0.7),
    }[form]
    effects = cm.Effects(rows=False, cols=False) if mean else None
    problem = make(data, TRACE, parameter, cm.LOSSES[loss](), effects=effects)
    truth = cm.ground_truth(problem)
    ours = mp.matrix(truth.left.tolist()) * mp.matrix(truth.right.T.tolist())
    error = mp.norm(optimum_in_50_digits(problem, truth) - mp.matrix(list(ours)))
    assert truth.unique
    assert 0 < error <= truth.distance < 1e-9


def distances_of_wrong_candidates(problem, known, sizes):
    """Spoil a known optimum by each relative size, and hold the findings against it."""
    random = np.random.default_rng(0)
    shares = np.linalg.norm(known.right, axis=0) / np.linalg.norm(known.left, axis=0)
    for size in sizes:
        left, right, dual = (
            part * (1 + size * random.normal(size=part.shape))
            for part in (known.left * shares**0.5, known.right / shares**0.5, known.dual)
        )
        found = locate(problem, wrong := replace(known, left=left, right=right, dual=dual))
        assert np.linalg.norm(matrix(wrong) - matrix(known)) <= found.distance
        assert found.rank[0] <= known.left.shape[1] <= found.rank[1]
        yield found.distance


@pytest.mark.parametrize("form", ["penalized", "ball", "budget"])
@pytest.mark.parametrize("loss", [cm.Squared(), cm.Absolute()], ids=["squared", "absolute"])
def test_a_planted_optimum_is_within_the_distance_of_any_candidate(loss, form):
    """Every number is a small dyadic fraction, so the optimality conditions hold exactly."""
    u, v = hadamard(4) / 2, hadamard(4)[[2, 0, 3, 1]] * [[1], [-1], [1], [1]] / 2
    left, right = u[:, :2] * [2, 1], v[:, :2] * [2, 1]
    x, z = (left @ right.T).ravel(), -((u * [1, 1, 0.75, 0.125]) @ v.T).ravel()
    off = np.arange(16) % 3 == 0  # where the absolute loss is off its breakpoint
    y, weights = (x - z, np.ones(16)) if loss.quadratic else (x - off * z, np.where(off, abs(z), 1))
    data = cm.Observations(*np.divmod(np.arange(16), 4), y, (4, 4), weights)
    problem = {
        "penalized": cm.Penalized(data, TRACE, 1.0, loss),
        "ball": cm.NormBall(data, TRACE, 5.0, loss),
        "budget": cm.MinNorm(data, TRACE, weights @ loss.value(x, y), loss),
    }[form]
    known, sizes = cm.Candidate(left, right, z), [0, 1e-12, 1e-9, 1e-6, 1e-3, 1]
    assert max(list(distances_of_wrong_candidates(problem, known, sizes))[:2]) < 1e-2


@pytest.mark.parametrize("form", ["penalized", "ball", "budget", "exact"])
def test_no_bound_is_false_where_the_spectrum_is_tied(form):
    kinds = itertools.product(["trace", "weighted", "max"], ["squared", "huber", "hinge"])
    for seed, (norm, loss) in enumerate(kinds, 11):
        planted = plant(seed, norm, loss, form, scale=7 * (seed - 13), spread=2)
        assert list(distances_of_wrong_candidates(planted.problem, planted.candidate, [1e-10]))


def neighbours():
    """Pairs of problems that differ in one thing, so that an optimum of the second has only one
    kind of residual in the first."""
    more = 1 + 1e-9
    for loss in "squared", "huber", "absolute", "logistic":
        problem = skewed_problem("trace", loss, "penalized", shape=(6, 5), count=60)
        data, name = problem.data, f"{loss}: "
        yield name + "lam", problem, replace(problem, lam=problem.lam * more)
        heavier = cm.Observations(
            data.rows, data.cols, data.values, data.shape, data.weights * more
        )
        yield name + "weights", problem, replace(problem, data=heavier)
        if loss != "logistic":
            yield (
                name + "values",
                problem,
                replace(problem, data=data.with_values(data.values * more)),
            )
    for norm in "trace", "max":
        ball = skewed_problem(norm, "squared", "ball", shape=(6, 5), count=60)
        yield f"{norm}: radius", ball, replace(ball, radius=ball.radius * more)
    budget = skewed_problem("trace", "squared", "budget", shape=(6, 5), count=60)
    yield "budget", budget, replace(budget, budget=budget.budget * more)
    yield "less budget", budget, replace(budget, budget=budget.budget / more)
    free = replace(
        skewed_problem(shape=(6, 5), count=60), lam=1.0, effects=cm.Effects(mean=False, cols=False)
    )
    yield "ridge", free, replace(free, effects=replace(free.effects, ridge=1e-8))
    boxed = replace(free, effects=None, bounds=(-1, 1))
    yield "bounds", boxed, replace(boxed, bounds=(-more, more))
    ball = replace(skewed_problem(form="ball", shape=(6, 5), count=60), bounds=(-0.5, 0.5))
    yield "radius within bounds", ball, replace(ball, radius=ball.radius * more)
    # Two observations, of X[0, 0] and of 2·X[0, 0] + X[0, 1]/1000, hold X[0, 1] only between them.
    pair, features = (
        cm.Observations([0, 0], [0, 1], [1, 2], (1, 2), [1e8, 9]),
        cm.Features(cols=[[1, 0], [2, 1e-3]]),
    )
    for name, problem in {
        "two breakpoints": cm.MinNorm(pair, TRACE, features=features),
        "a stiff term": cm.Penalized(
            pair, TRACE, 1.0, cm.ByColumn([cm.Squared(), cm.Absolute()]), features=features
        ),
    }.items():
        yield name, problem, replace(problem, data=pair.with_values([1, 2 * more]))
    # The nearer the corners are to 1, the nearer the second singular value is to vanishing.
    for corner in 1.5, 1.01, 1.0001:
        exact = cm.MinNorm(dense([[1, corner], [corner, NAN]]), TRACE)
        moved = exact.data.with_values(exact.data.values * [more, 1, 1])
        yield f"exact, {corner}", exact, replace(exact, data=moved)


@pytest.mark.parametrize(
    ("problem", "other"), [pytest.param(*pair, id=name) for name, *pair in neighbours()]
)
def test_the_optimum_of_a_nearby_problem_is_as_far_as_its_distance_allows(problem, other):
    truth, wrong = cm.ground_truth(problem), candidate_of(other)
    apart = np.linalg.norm(matrix(wrong) - matrix(truth))
    assert 2 * truth.distance < apart
    assert apart - truth.distance <= locate(problem, wrong).distance < 1e-2


@pytest.mark.parametrize("weight", [1e-2, 1e-5])
def test_a_direction_that_the_loss_barely_holds_widens_the_distance(weight):
    """[[1, t], [t, 1]] ties for every t, so only the light observations of t = ¼ decide."""
    data = cm.Observations(
        [0, 1, 0, 1], [0, 1, 1, 0], [2, 2, 0.25, 0.25], (2, 2), [1, 1, weight, weight]
    )
    t = 0.25 + 1e-7
    factor = np.array([[1, 1], [1, -1]]) * np.sqrt([(1 + t) / 2, (1 - t) / 2])
    found = locate(
        cm.Penalized(data, TRACE, 1.0), cm.Candidate(factor, factor, np.array([-1.0, -1, 0, 0]))
    )
    assert 2**0.5 * 1e-7 <= found.distance < 1e-5


@pytest.mark.parametrize("angle", [0.7, 0.01])
def test_a_turn_that_a_narrow_margin_barely_resists_widens_the_distance(angle):
    """X = s·uuᵀ turns and shrinks so as to keep X[0, 1], which alone has any weight to speak of."""

    def candidate(turned):
        u = np.array([[np.cos(turned)], [np.sin(turned)]])
        factor = u * np.sqrt(np.sin(2 * angle) / np.sin(2 * turned))
        return factor, factor

    x, weights = np.outer(*candidate(angle)), np.array([1e-8, 1, 1, 1e-8])
    z = -(x + (1 - 1e-4) * (np.eye(2) - x)).ravel()
    data = cm.Observations([0, 0, 1, 1], [0, 1, 0, 1], x.ravel() - z / weights, (2, 2), weights)
    wrong = cm.Candidate(*candidate(angle + 1e-8), z)
    distance = locate(cm.Penalized(data, TRACE, 1.0), wrong).distance
    assert np.linalg.norm(matrix(wrong) - x) <= distance < 0.01


def one_cell(values, weights, lam, loss, x, z, **options):
    """What is proven about a 1 × 1 problem from the candidate x."""
    data, factor = cm.Observations(*[[0] * len(z)] * 2, values, (1, 1), weights), np.sqrt([[x]])
    problem = cm.Penalized(data, TRACE, lam, loss, **options)
    return locate(problem, cm.Candidate(factor, factor, np.array(z)))


def test_a_slope_beyond_those_at_a_breakpoint_counts_as_a_residual():
    loss, lam = Mixture([cm.Absolute(), cm.Squared()], [0, 1]), 1 + 1e-9  # the optimum is 4 − lam
    assert 0.99e-9 <= one_cell([3, 3], [1, 1], lam, loss, 3, [-lam, 0]).distance < 1e-6


def test_curvature_that_ends_near_the_candidate_holds_nothing():
    assert one_cell([3], [1], 1.0, cm.Huber(), 2 + 1e-12, [-1.0]).distance >= 2  # from 0 to 2


def test_optima_that_lie_close_together_are_not_called_unique():
    between = one_cell([1, 1 + 1e-12], [1, 2], 1.0, cm.Absolute(), 1, [0.5, -1.5])
    problem = cm.Penalized(dense([[1 + 1e-7, NAN], [NAN, 1 + 1e-7]]), TRACE, 1.0)
    zero = locate(problem, cm.Candidate(*[np.zeros((2, 0))] * 2, np.full(2, 1e-6 - 1)))
    for found, width in (between, 1e-12), (zero, 2e-7):
        assert width <= found.distance < 0.1
        assert not found.unique


def test_a_spurious_singular_value_does_not_count_towards_the_rank():
    problem, factor = cm.Penalized(dense(np.diag([5, 1])), TRACE, 1.0), np.diag([2, 1e-5])
    assert locate(problem, cm.Candidate(factor, factor, -np.eye(2).ravel())).rank == (1, 2)


def test_an_assumption_that_fails_is_named():
    twice = cm.Candidate(np.ones((1, 2)), np.ones((2, 2)), np.array([-1.0]))
    problem = cm.Penalized(dense([[3, NAN]]), TRACE, 1.0)
    assert "far from orthogonal" in locate(problem, twice).reason


@pytest.mark.parametrize("half_width", [1e-12, 1e-9, 1e-7])
def test_a_thin_box_is_not_taken_for_its_midpoint(half_width):
    """The loss pulls x to the upper end, and the dual makes the midpoint look optimal."""
    data, factor = dense([[5, NAN]]), np.sqrt([[2.0]])
    bounds = [[2 - half_width, -np.inf]], [[2 + half_width, np.inf]]
    binding = sp.coo_array([[2.0, 0]])
    middle = cm.Candidate(factor, np.vstack([factor, 0]), np.array([-3.0]), binding=binding)
    found = locate(cm.Penalized(data, TRACE, 1.0, bounds=bounds), middle)
    assert half_width <= found.distance < 1e-2


def test_the_optima_within_a_thin_box_are_not_called_unique():
    """With lam 1, every x from 0 to 3 is as good as any other."""
    found = one_cell([3], [1], 1.0, cm.Absolute(), 2, [-1.0], bounds=(2 - 1e-10, 2 + 1e-10))
    assert 1e-10 <= found.distance < 1e-6
    assert found.unique is None


def test_a_sharp_bound_covers_a_row_that_is_barely_seen():
    """Its one value, in a faint column, is cheapest to fit by a multiple of the other rows."""
    row = np.array([1, 1, 1, 1e-3])
    clean, moved = (dense([row, row, row, [NAN, NAN, NAN, value]]) for value in (0, 1e-11))
    found = locate(cm.MinNorm(moved, TRACE), candidate_of(cm.MinNorm(clean, TRACE)))
    assert 1.7e-8 <= found.distance < 1e-5


@pytest.mark.parametrize("size", [1e-3, 1e-8])
def test_a_missing_singular_value_is_not_overlooked(size):
    problem = cm.Penalized(dense(np.diag([5, 1 + size])), TRACE, 1.0)
    factor = np.array([[2.0], [0.0]])
    for second in 1 + size, 1, 1 - 1e-3:
        found = locate(problem, cm.Candidate(factor, factor, -np.array([1.0, 0, 0, second])))
        assert found.distance >= size * (1 - 1e-6)
        assert found.rank[1] == 2


@pytest.mark.parametrize("noise", [1e-12, 1e-9])
def test_a_sharp_bound_covers_data_that_are_not_quite_of_low_rank(noise):
    random = np.random.default_rng(0)
    clean = random.normal(size=(12, 1)) @ random.normal(size=(1, 12))
    noisy = clean + noise * random.normal(size=clean.shape)
    wrong = candidate_of(cm.MinNorm(dense(clean), TRACE))
    found = locate(cm.MinNorm(dense(noisy), TRACE), wrong)
    assert np.linalg.norm(matrix(wrong) - noisy) <= found.distance < 1e4 * noise
    assert found.rank == (1, 12)


@pytest.mark.parametrize(
    ("problem", "width"),
    [
        (cm.MinNorm(dense([[1, NAN], [NAN, 1]]), TRACE), 2),
        (cm.Penalized(dense([[2, NAN], [NAN, 2]]), TRACE, 1.0), 2),
        (cm.MinNorm(dense([[2, 1], [1, NAN]]), cm.MaxNorm()), 3),
        (cm.Penalized(dense([[3.0]]), TRACE, 1.0, cm.Absolute()), 3),
        (cm.Penalized(dense([[3.0]]), TRACE, 1.0, cm.Huber()), 2),
        (cm.Penalized(dense([[1.0]]), TRACE, 1.0, cm.Hinge()), 1),
        (cm.NormBall(dense([[1, 1], [1, NAN]]), TRACE, 3.0), 1),
        (cm.Penalized(dense([[3, 1], [NAN, NAN]]), cm.WeightedTraceNorm([1, 0], [1, 1]), 1.0), 1e9),
        (cm.NormBall(dense([[3, 1], [NAN, NAN]]), cm.WeightedTraceNorm([1, 0], [1, 1]), 0.0), 1e9),
        (cm.Penalized(dense([[1, 2], [2, 1], [NAN, NAN]]), UNWEIGHED, 50.0), 1e9),
    ],
)
def test_several_optima_are_never_called_unique(problem, width):
    truth = cm.ground_truth(problem)
    assert not truth.unique
    assert truth.distance >= width / 2
    assert truth.reason


@pytest.mark.parametrize("x", [3.0, 3 - 1e-9, 1.5])
def test_a_breakpoint_whose_slope_is_used_up_holds_nothing(x):
    """With lam 1, every x from 0 to 3 is optimal."""
    for z in -1.0, -1 + 1e-7:
        assert one_cell([3], [1], 1.0, cm.Absolute(), x, [z]).distance >= x


@pytest.mark.parametrize("number", [np.nan, np.inf, 1e300, 1e-320])
@pytest.mark.parametrize("form", ["penalized", "ball", "budget"])
def test_a_candidate_out_of_range_proves_nothing(number, form):
    problem = skewed_problem(form=form)
    good = candidate_of(problem)
    for name in "left", "dual":
        bad = replace(good, **{name: np.full_like(getattr(good, name), number)})
        assert locate(problem, bad).distance == np.inf


def test_no_weights_that_a_candidate_claims_hold_a_row_whose_cap_is_zero():
    problem = cm.Penalized(dense([[1, 2], [2, 1], [NAN, NAN]]), UNWEIGHED, 50.0)
    weights = np.full(3, 1 / 3), np.full(2, 1 / 2)
    zero = cm.Candidate(np.zeros((3, 0)), np.zeros((2, 0)), -problem.data.values, weights)
    assert locate(problem, zero).distance == np.inf
    assert cm.entry_range(problem, 2, 0) == (-np.inf, np.inf)


def test_a_budget_that_the_bounds_leave_unspent_is_not_read_as_a_ball():
    """Every [[1, t], [t, 1]] with |t| ≤ 1 is optimal, though the loss prefers t = ¼."""
    bounds = np.where(np.eye(2), 1, -np.inf), None
    truth = cm.ground_truth(cm.MinNorm(dense([[0, 0.25], [0.25, 0]]), TRACE, 9.0, bounds=bounds))
    assert truth.distance >= 2**0.5
    assert not truth.unique


def test_factors_with_a_great_many_columns_are_refused():
    wide = cm.Candidate(*[np.full((size, 10**5), 1e-3) for size in (1, 2)], np.array([-1.0]))
    assert "too large" in locate(cm.Penalized(dense([[3, NAN]]), TRACE, 1.0), wide).reason


def test_zero_times_nan_is_not_the_matrix_in_a_ball_of_radius_zero():
    candidate = cm.Candidate(np.zeros((1, 1)), np.full((1, 1), NAN), np.zeros(1))
    assert locate(cm.NormBall(dense([[3]]), TRACE, 0.0), candidate).distance == np.inf


def test_a_bound_that_overflows_in_the_candidates_units_is_not_forgotten():
    data, lam = dense([[3e-20, NAN]]), 1e-20
    unbounded = candidate_of(cm.Penalized(data, TRACE, lam))
    problem = cm.Penalized(data, TRACE, lam, bounds=([[-np.inf, 1e300]], None))
    assert locate(problem, unbounded).distance >= 1e300
    assert locate(replace(problem, bounds=(-1e300, 1e300)), unbounded).distance < 1e-30


def test_the_distance_holds_in_a_ball_whose_weights_differ():
    """The norm of diag(x) is Σ √(p_i·q_i)·x_i, so the optimum is y − lam·√(p·q), for some lam."""
    p, q, y = np.array([0.3, 0.7]), np.array([0.6, 0.4]), np.array([3, 2])
    optimum = y - 2 * np.sqrt(p * q)
    problem = cm.NormBall(dense(np.diag(y)), cm.WeightedTraceNorm(p, q), np.sqrt(p * q) @ optimum)
    truth = cm.ground_truth(problem)
    assert np.linalg.norm(matrix(truth) - np.diag(optimum)) <= truth.distance < 1e-10
    assert truth.unique
