"""Each allowance for rounding covers the error that it is for, as found in 60 digits.

The final bounds have so much room that an allowance could be lost unseen, so each is tested where
it is made. One that only passes on a given error is tested with an error that is made large.
"""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from convexmc.linalg.accurate import Enclosure
from convexmc.program.operators import Entries
from convexmc.proof.entries import convexity, distances, optima, tilting, verified
from convexmc.proof.entries.face import Face
from convexmc.proof.entries.growth import growth_near
from convexmc.proof.entries.lifting import lift

mp = mpmath.mp.clone()
mp.dps = 60
exact = np.vectorize(mp.mpf, otypes=[object])
TRACE, NAN, dense = cm.TraceNorm(), np.nan, cm.Observations.from_dense
VALUES = np.random.default_rng(1).normal(size=(5, 4))


def length(array):
    return mp.sqrt(np.sum(array * array))


def lifted_optimum(problem):
    return lift(problem.program, cm.ground_truth(problem).certificate)


@pytest.fixture(scope="module")
def general():
    data = cm.Observations(
        *np.divmod(np.arange(20), 4), VALUES.ravel(), None, np.linspace(1, 2, 20)
    )
    return lifted_optimum(cm.Penalized(data, TRACE, 0.7, effects=cm.Effects(cols=False)))


def exact_entries(lifted, point, maps=None):
    w, maps = exact(point.w), (lifted.maps if maps is None else maps).toarray()
    g = (w @ w.T)[lifted.cells.rows, lifted.cells.cols]
    return exact(maps) @ g + exact(lifted.design.toarray()) @ exact(point.theta)


def exact_slack(lifted, z, maps):
    s = exact(np.zeros(lifted.cells.shape))
    s[lifted.cells.rows, lifted.cells.cols] = exact(z) @ exact(maps.toarray())
    return s


def with_wrong_maps(lifted, share):
    """The program with its maps known only to a share, and true maps nearly that far off."""
    return replace(lifted, map_errors=share * abs(lifted.maps)), lifted.maps * (1 + 0.99 * share)


@pytest.mark.parametrize("share", [0, 1e-6])
@pytest.mark.parametrize("effect", [0, 1e6])
def test_the_entries_are_within_their_enclosure(general, share, effect):
    (lifted, maps), point = with_wrong_maps(general[0], share), general[1]
    point = point._replace(theta=effect * point.theta)
    x, error = lifted.entries(point)
    assert (abs(exact_entries(lifted, point, maps) - x) <= error).all()


def test_entries_that_underflow_are_within_their_enclosure(general):
    lifted, point = general
    assert (
        lifted.entries(point._replace(w=1e-170 * point.w, theta=0 * point.theta)).radius ** 2
    ).all()


@pytest.mark.parametrize("share", [0, 1e-6])
def test_the_gradient_is_within_its_bounds(general, share):
    (lifted, maps), z = with_wrong_maps(general[0], share), np.sin(np.arange(len(general[1].z)))
    z[:4] = 1e-9, 1e-30, -1e-9, 0  # the sum for the first row's effect loses its only part
    s, s_error, of_theta = lifted.gradient(z)
    assert (abs(exact_slack(lifted, z, maps) - s.toarray()) <= s_error.toarray()).all()
    assert (
        abs(exact(z) @ exact(lifted.basic_design.toarray())) <= verified.SAFETY * of_theta
    ).all()


@pytest.mark.parametrize("structure", [None, "semidefinite", "hankel"])
def test_rounded_coefficients_are_within_their_errors(structure):
    """Each entry is a @ X @ b, or the same for the means of X over its antidiagonals."""
    a, b = np.random.default_rng(0).normal(size=(2, 30, 3))
    problem = cm.Penalized(
        cm.Measurements.rank_one(a, b, np.ones(30)), TRACE, 1.0, structure=structure
    )
    lifted, _ = lift(problem.program, cm.certify(problem, problem.program.zero()))
    true, line = exact(a)[:, :, None] * exact(b)[:, None], np.add.outer(range(3), range(3))
    for k in range(5 * (structure == "hankel")):
        true[:, line == k] = true[:, line == k].sum(axis=1, keepdims=True) / (line == k).sum()
    size, on_g = lifted.size, exact(np.zeros((30, *lifted.cells.shape)))
    on_g[:, :3, size - 3 :] = true * np.outer(lifted.units.w[:3], lifted.units.w[-3:]) / 2
    true = (on_g + on_g.transpose(0, 2, 1))[:, lifted.cells.rows, lifted.cells.cols]
    missed = abs(true / lifted.units.x[:30, None] - lifted.maps[:30].toarray())
    assert (missed <= lifted.map_errors[:30].toarray()).all()


def test_the_sum_of_two_exact_coefficients_is_within_its_error():
    data = cm.Measurements([[0, 1, 2.0**-60, 0]], [1], (2, 2))
    program = cm.Penalized(data, TRACE, 1.0, structure="semidefinite").program
    object.__setattr__(program.operator, "coefficient_error", 0.0)
    lifted, _ = lift(program, optima.Certificate(program.zero(), 0.0, 1.0, None, 0.0))
    assert lifted.map_errors[[0]].max() >= 2.0**-60 * lifted.maps[[0]].max()


def test_a_rounded_logarithm_is_within_the_distance_to_the_breakpoint():
    lifted, point = lifted_optimum(cm.MinNorm(dense([[1e100, NAN]]), TRACE, 0, cm.Poisson()))
    error = lifted.entries(point).radius[0] - replace(lifted, term_error=0).entries(point).radius[0]
    assert error >= abs(mp.log(1e100) / lifted.units.x[0] - lifted.breakpoint[0]) > 0


def test_the_ball_of_a_budget_may_have_any_radius_that_the_certificate_allows():
    problem = cm.MinNorm(dense([[3, NAN]]), TRACE, 0.5)
    proof = replace(cm.ground_truth(problem).certificate, lower=1.9, upper=2.1)
    lifted, _ = lift(problem.program, proof)
    assert (lifted.breakpoint - lifted.term_error)[-1] * lifted.units.x[-1] <= 1.9 + 1e-15


def test_caps_that_exceed_one_are_an_error_in_the_norm():
    problem = cm.Penalized(dense([[5], [1]]), cm.LocalMaxNorm([0.5, 0.5 + 2.0**-47], [1]), 1.0)
    lifted, _ = lifted_optimum(problem)
    assert (lifted.map_errors - 2.0**-46 * lifted.maps)[[-1]].min() >= 0


def growth_at(lifted, point, entries=None, radius=1e-8):
    entries = entries or lifted.entries(point)
    return growth_near(lifted, entries, point.z, lifted.gradient(point.z)[2], radius)


@pytest.fixture(autouse=True)
def as_in_a_proof():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("lam", [1e-3, 0.3])
def test_the_true_derivative_is_within_zeta_and_the_true_value_above_its_bound(loss, lam):
    y = VALUES.ravel() if loss == "squared" else np.sign(VALUES.ravel())
    data = cm.Observations(*np.divmod(np.arange(20), 4), y)
    lifted, point = lifted_optimum(cm.Penalized(data, TRACE, lam, cm.LOSSES[loss]()))
    units, rounded = lifted.units, lifted.entries(point).midpoint
    point = point._replace(z=lifted.derivatives(rounded))
    # The second pair has no error in x, which leaves only that of the formula.
    for x, entries in (
        (exact_entries(lifted, point), None),
        (exact(rounded), Enclosure(rounded, 0 * rounded)),
    ):
        growth, x = growth_at(lifted, point, entries), x * units.x
        powers = np.array([mp.exp(margin) for margin in y * x[:-1]])
        slopes = x[:-1] - y if loss == "squared" else -y / (1 + powers)
        assert (abs(slopes / units.z[:-1] - point.z[:-1]) <= growth.zeta[:-1]).all()
        value = length(slopes) ** 2 / 2 if loss == "squared" else mp.log(np.prod(1 + 1 / powers))
        assert growth.tangent_value * units.x[0] * units.z[0] <= value + lam * x[-1]


def test_a_derivative_at_zero_is_within_zeta():
    """With x = 0, only the product of the weight and the residual is rounded."""
    data = cm.Observations(*np.divmod(np.arange(20), 4), VALUES.ravel(), None, np.full(20, 0.3))
    lifted, point = lifted_optimum(cm.Penalized(data, TRACE, 99.0))
    point = point._replace(z=lifted.derivatives(np.zeros(21)))
    true = -exact(data.values) * mp.mpf(0.3) / lifted.units.z[:-1]
    assert (abs(true - point.z[:-1]) <= growth_at(lifted, point).zeta[:-1]).all()


def test_an_active_entry_is_within_xi_of_its_breakpoint_and_the_tangents_allow_for_it():
    lifted, point = lifted_optimum(cm.MinNorm(dense(VALUES), TRACE))
    offsets = (exact_entries(lifted, point) - lifted.breakpoint)[:-1]
    assert (abs(offsets) <= growth_at(lifted, point).xi[:-1]).all()
    larger = point._replace(w=point.w * (1 + 1e-6))
    x = exact_entries(lifted, larger)
    true = point.z[:-1] @ (x - lifted.breakpoint)[:-1] + lifted.left_slope[-1] * x[-1]
    assert growth_at(lifted, larger).tangent_value <= true


@pytest.mark.parametrize("side", ["left_slope", "right_slope"])
def test_a_rounded_slope_is_not_taken_for_a_subgradient(side):
    weights = np.linspace(9, 10, 20)
    data = cm.Observations(*np.divmod(np.arange(20), 4), VALUES.ravel(), None, weights)
    lifted, point = lifted_optimum(cm.Penalized(data, TRACE, 0.1, cm.Quantile(0.3)))
    z = getattr(lifted, side)
    true = exact(weights) * ((side == "right_slope") - mp.mpf(0.3)) / lifted.units.z[:-1]
    assert (abs(z[:-1]) - abs(true) <= growth_at(lifted, point._replace(z=z)).zeta[:-1]).all()


def test_a_reach_that_is_lost_to_rounding_still_finds_the_end_of_the_curvature():
    """The quadratic part ends at 1e6 + 0.1, which is 2e-11 above the nearest float."""
    lifted, _ = lifted_optimum(cm.Penalized(dense([[1e6, NAN]]), TRACE, 0.05, cm.Huber(0.1)))
    x, reach = (np.full(2, size) / lifted.units.x for size in (1e6 + 0.1, 4e-11))
    assert mp.mpf(1e6 + 0.1) < mp.mpf(1e6) + mp.mpf(0.1) < mp.mpf(1e6 + 0.1) + 4e-11
    assert lifted.curvatures(x, reach).low[0] == 0


def test_a_loose_effect_whose_slopes_nearly_cancel_lowers_the_tangents():
    """The heavier observation is below the mean, which could fall to it and save 2·1e-9·4."""
    data = cm.Observations([0, 0], [0, 1], [-4, 4], None, [1 + 2e-9, 1])
    problem = cm.Penalized(
        data, TRACE, 9.0, cm.Absolute(), effects=cm.Effects(rows=False, cols=False)
    )
    candidate = replace(problem.program.zero(), dual=data.weights * [1, -1])
    lifted, point = lift(problem.program, cm.certify(problem, candidate))
    growth = growth_at(lifted, point)
    assert growth.loose.all()
    assert growth.tangent_value * lifted.units.x[0] * lifted.units.z[0] <= 8
    assert growth.zeta[0] * lifted.units.z[0] >= 1.9e-9


@pytest.mark.parametrize("share", [0, 1e-6])
def test_the_residual_and_the_skew_of_a_face_are_within_their_bounds(general, share):
    (lifted, maps), point = with_wrong_maps(general[0], share), general[1]
    maps = lifted.maps + sp.diags_array(1.0 * (lifted.group >= 0)) @ (maps - lifted.maps)
    face = Face(lifted, point, verified.Spectra(0))
    q = exact(point.w) / np.linalg.norm(point.w, axis=0)
    assert length(exact_slack(lifted, point.z, maps) @ q) <= face.sq_norm
    assert length(q.T @ q - np.eye(q.shape[1])) <= face.skew


def test_a_column_whose_length_rounds_to_one_has_a_skew():
    lifted, point = lifted_optimum(cm.Penalized(dense([[3, NAN]]), TRACE, 1.0))
    point = point._replace(w=np.array([[1], [1e-9], [0]]), z=point.z * [0, 1])
    assert Face(lifted, point, verified.Spectra(0)).skew >= 1e-18


def test_errors_in_the_maps_can_take_away_the_margin_and_the_injectivity(general):
    lifted, point = general
    with pytest.raises(verified.UnprovenError, match="no margin"):
        Face(with_wrong_maps(lifted, 1.0)[0], point, verified.Spectra(0))
    unit = np.ones(len(point.z))
    for errors, is_injective in (0.0, True), (1.0, False):
        # Only the first term, whose z is made 0, is in doubt. So the margin stays.
        doubt = sp.diags_array(errors * np.eye(len(unit))[0]) @ abs(lifted.maps)
        face = Face(
            replace(lifted, map_errors=doubt),
            point._replace(z=1.0 * (lifted.group < 0)),
            verified.Spectra(0),
        )
        assert (face.injectivity(unit, np.zeros(len(lifted.basic), bool)) > 0) == is_injective


def test_gradients_that_are_exactly_dependent_are_never_independent_after_rounding():
    for seed in range(20):
        random = np.random.default_rng(seed)
        row = random.normal(size=3000).astype(np.float32).astype(float)
        problem = cm.Penalized(cm.Measurements([row, 3 * row], [1, 3], (1, 3000)), TRACE, 1.0)
        candidate = cm.Candidate(np.ones((1, 1)), random.normal(size=(3000, 1)), np.zeros(2))
        lifted, point = lift(problem.program, cm.certify(problem, candidate))
        assert Face(lifted, point, verified.Spectra(0)).independence(np.arange(2)) == 0


@pytest.mark.parametrize("size", [3, 600])
def test_an_error_in_the_products_is_not_taken_for_an_eigenvalue(size):
    spectra = verified.Spectra(0)
    assert spectra.least_eigenvalue(lambda v: 1e-9 * v, size, 1e-9, 1e-9) == 0
    assert spectra.least_singular_value(lambda v: 1e-18 * v, size, 1e-9, 1e-9) == 0


def test_singular_values_are_those_of_a_matrix_within_the_stated_error():
    left, right = (np.hstack([side, sign * side]) for side, sign in ((VALUES, 1), (VALUES, -1)))
    values, error = verified.singular_values(left, right)  # their product is exactly 0
    assert 0 < np.linalg.norm(values) <= error


def test_a_rank_that_only_rounding_makes_is_not_counted():
    """The two columns are equal, and the distance is far below the rounding of their SVD."""
    column = VALUES[:, :1]
    found = verified.singular_values(np.hstack([column, 3 * column]), VALUES[:, :2])
    assert (found[0] > found[1]).sum() == 1


def held_at(problem, left, right, dual, upper):
    proof = optima.Certificate(cm.Candidate(left, right, np.array(dual)), 0.0, upper, None, 0.0)
    return convexity.held_entries(problem.program, proof)


def test_an_entry_that_a_box_holds_allows_for_its_own_rounding():
    left, right = VALUES[:1], VALUES[1:2]
    problem = cm.MinNorm(dense(left @ right.T), TRACE)
    held = held_at(problem, left, right, [0.0], 9.0)
    missed = abs((exact(left) @ exact(right).T).item() - problem.data.values[0])
    assert 0 < missed <= min(held.radii[0], held.length)


def test_a_rounded_logarithm_holds_its_entry_only_to_that_rounding():
    problem, x = cm.MinNorm(dense([[1 + 1e-9]]), TRACE, 0, cm.Poisson()), np.log([[1 + 1e-9]])
    held = held_at(problem, x, np.ones((1, 1)), [0.0], 9.0)
    assert held.radii[0] >= problem.program.function.rounding[0]


def test_a_dual_that_is_not_the_slope_widens_the_radius():
    """The optimum is 2, where the gap is 0, but the candidate is 2.25."""
    factor = np.array([[1.5]])
    held = held_at(cm.Penalized(dense([[3]]), TRACE, 1.0), factor, factor, [-1.0], 2.5)
    assert min(held.radii[0], held.length) >= 0.25


def test_a_dual_norm_above_lam_is_paid_for():
    """The optimum is 2. The candidate 1 has a dual that is its slope, and twice too large."""
    factor = np.ones((1, 1))
    assert held_at(cm.Penalized(dense([[3]]), TRACE, 1.0), factor, factor, [-2.0], 2.5).length >= 1


def test_measurements_that_are_exactly_dependent_never_determine_x():
    for seed in range(20):
        column = np.random.default_rng(seed).normal(size=(3000, 1)).astype(np.float32) * 1.0
        data = cm.Measurements(column.astype(float) * [1, 3], np.ones(3000), (1, 2))
        assert (
            convexity.determination(cm.Penalized(data, TRACE, 1.0).program, np.ones(3000, bool))[0]
            == 0
        )


def certain(problem):
    """Findings that say that a candidate is exactly the optimum."""
    nothing = optima._nothing(problem.program, problem.program.zero())
    return replace(nothing, distance=0.0, theta_radii=0 * nothing.theta)


def test_computed_predictions_and_distances_allow_for_their_own_rounding():
    problem, own = (
        cm.Penalized(dense(np.ones((5, 5))), TRACE, 1.0),
        cm.Candidate(VALUES, VALUES, None),
    )
    entries, found = problem.prediction.at(problem.data.cells), certain(problem)
    missed = abs((exact(VALUES) @ exact(VALUES).T).ravel() - entries[0].apply(VALUES, VALUES))
    assert (missed <= distances.entry_radii(found, problem.program, own, *entries)).all()
    product = VALUES @ VALUES.T, np.eye(5)
    true = length(exact(VALUES) @ exact(VALUES).T - product[0])
    for bounds in (
        distances.matrix_distance(found, (VALUES, VALUES), *product),
        distances.entries_distance(found, own, (*product, found.theta), *entries),
    ):
        assert bounds.lower <= true <= bounds.upper


def test_a_length_allows_for_its_own_rounding():
    for vector in np.random.default_rng(0).normal(size=(20, 500)):
        bounds = distances._around(verified.length(vector), 0.0, len(vector))
        assert bounds.lower <= length(exact(vector)) <= bounds.upper


def test_a_bound_on_a_norm_allows_for_its_own_rounding():
    for a in VALUES:
        assert length(exact(a)) <= verified.SAFETY * verified.norm_bound(sp.csr_array([a]))


def test_the_bound_of_a_tilt_is_rounded_down():
    for lower, ceiling, y, t in abs(np.random.default_rng(0).normal(size=(50, 4))) + np.array(
        [9, 0, 0, 0]
    ):
        assert tilting.least_entry(lower, ceiling, y, t) <= y + (mp.mpf(lower) - ceiling) / t


def test_the_bound_by_the_norm_is_rounded_down():
    entry = tilting.Entry(
        Entries(np.zeros(1, int), np.zeros(1, int), (1, 1)), sp.csr_array((1, 0)), 0, 1
    )
    for p, radius in abs(VALUES).reshape(-1, 2):
        problem = cm.NormBall(dense([[1]]), cm.WeightedTraceNorm([p], [1]), radius)
        assert tilting.least_by_norm(problem.program, 1.0, entry) <= -radius / mp.sqrt(p)
