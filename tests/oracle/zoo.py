"""Small solvers with one planted fault each, and the truth about every fault.

The faults are those that turn up in the trackers of recommender and imputation packages, and in
first attempts at the textbook methods. No solver here shares code with the package.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import convexmc as cm
from tests.testing.solvers import cell_totals, proximal_gradient, shrink

N, M, LAM, WIDTH = 22, 18, 2.0, 10
USERS, FILMS = [f"user {i}" for i in range(N)], [f"film {j}" for j in range(M)]


def problems(seed):
    """Ratings from 1 to 5, and the variations on them that bring one fault or another to light."""
    random = np.random.default_rng(seed)
    table = 3.2 + random.normal(0, 0.6, (N, 3)) @ random.normal(size=(3, M))
    table += random.normal(0, 0.5, (N, 1)) + random.normal(0, 0.5, M)
    table = np.clip(np.round(table + random.normal(0, 0.3, (N, M))), 1, 5)
    rows, cols = np.nonzero(random.random((N, M)) < np.geomspace(0.85, 0.45, N)[:, None])

    def posed(values, which=slice(None), weights=None):
        cells = rows[which], cols[which], values[which], (N, M), weights
        data = cm.Observations(*cells, row_labels=USERS, col_labels=FILMS)
        return cm.Penalized(data, cm.TraceNorm(), LAM)

    stars = table[rows, cols]
    centred = stars - stars.mean()
    twice = posed(centred, np.r_[: len(rows), : len(rows) : 3])
    second = twice.data.values + (np.arange(len(twice.data)) >= len(rows))
    plain, square = posed(centred), cm.Observations.from_dense(table[:M] - 3)
    return {
        "centred": plain,
        "stars": replace(posed(stars), lam=0.7),
        "zeros": posed(stars - 3),
        "new user": posed(centred, rows != 7),
        "weights": posed(centred, weights=2 ** random.uniform(-1.5, 1.5, len(rows))),
        "repeats": replace(twice, data=twice.data.with_values(second)),
        "square": replace(plain, data=square),
        "small lam": replace(plain, lam=0.15),
        "ball": cm.NormBall(plain.data, plain.norm, 25),
        "biases": replace(plain, effects=cm.Effects(mean=False, ridge=LAM)),
        "mean and biases": replace(posed(stars), effects=cm.Effects(ridge=LAM)),
        "panel": replace(posed(stars), effects=cm.Effects()),
        "bounds": replace(posed(stars), lam=0.7, bounds=(1, 5)),
        "exact": cm.MinNorm(plain.data, plain.norm),
    }


def als(problem, *, lam=None, rows=slice(None), cols=slice(None), second=None, **changes):
    """Alternating ridge regressions over the given lines. `second` is the data of V's step."""
    settings = {"sweeps": 150, "width": WIDTH, "after": np.asarray} | changes
    data, random, k = problem.data, np.random.default_rng(0), settings["width"]
    (weight, total), (weight_t, total_t) = cell_totals(data), cell_totals(second or data)
    lam_u, lam_v = lam or (problem.lam, problem.lam)
    u, v = (random.normal(0, 0.5, (side, k)) for side in data.shape)
    for _ in range(settings["sweeps"]):
        v[cols] = settings["after"](ridge(u, weight_t.T, total_t.T, lam_v))[cols]
        u[rows] = settings["after"](ridge(v, weight, total, lam_u))[rows]
    return u, v


def ridge(other, weight, total, penalty):
    gram = (other.T * weight[:, None, :]) @ other
    gram += np.asarray(penalty)[..., None, None] * np.eye(other.shape[1])
    return np.linalg.solve(gram, (total @ other)[..., None])[..., 0]


def biased_als(problem, penalty, *, lam=None, mean=0.0, cols=True, width=WIDTH):
    """Factors, and the effects of rows and columns under this ridge penalty."""
    (weight, total), random = cell_totals(problem.data), np.random.default_rng(0)
    total, v, b = total - mean * weight, random.normal(0, 0.5, (M, width)), np.zeros(M)
    (lam_u, lam_v), (on_a, on_b) = lam or (problem.lam, problem.lam), penalty
    a = np.zeros(N)
    for _ in range(200):
        rest = total - weight * (a[:, None] + b)
        u = ridge(v, weight, rest, lam_u)
        v = ridge(u, weight.T, rest.T, lam_v)
        rest = total - weight * (u @ v.T)
        a = (rest - weight * b).sum(1) / (weight.sum(1) + on_a)
        b = (rest - weight * a[:, None]).sum(0) / (weight.sum(0) + on_b) * cols
    return (u, v), {"rows": a, "cols": b}


def whole(factors, effects):
    return factors[0] @ factors[1].T + effects["rows"][:, None] + effects["cols"]


def soft_impute(problem, step, sweeps=600):
    """The last low-rank matrix, and the data with its holes filled in from that."""
    (weight, total), x = cell_totals(problem.data), np.zeros(problem.data.shape)
    for _ in range(sweeps):
        x = step(np.where(weight > 0, total, x))
    return x, np.where(weight > 0, total, x)


def reread(problem, values=None, weights=None):
    data = problem.data
    values = data.values if values is None else values
    return replace(problem, data=cm.Observations(data.rows, data.cols, values, (N, M), weights))


def from_table(problem, table):
    return replace(problem, data=cm.Observations.from_dense(table))


@dataclass(frozen=True)
class Fault:
    """`cause` is the one true name, with `words` of its explanation. The fault lies in `lines`,
    or in the update of `block`, and nowhere else."""

    solver: Callable
    problem: str
    cause: str | None = None
    words: str = ""
    lines: Callable | None = None
    block: str | None = None


ZOO = {}


def fault(problem, *args, **truth):
    def register(solver):
        ZOO[solver.__name__] = Fault(solver, problem, *args, **truth)

    return register


# Loops that miss something.


@fault("centred", lines=lambda _: {FILMS[-1]})
def loop_stops_before_the_last_column(problem):
    return als(problem, cols=slice(M - 1))


@fault("centred", lines=lambda _: {FILMS[-1]})
def loop_stops_before_the_last_column_and_the_product_is_returned(problem):
    u, v = als(problem, cols=slice(M - 1))
    return u @ v.T


@fault("centred", lines=lambda _: {USERS[0]})
def loop_counts_from_one(problem):
    return als(problem, rows=slice(1, None))


@fault("centred", lines=lambda _: set(USERS[-2:]))
def four_threads_leave_the_remainder(problem):
    return als(problem, rows=slice(N // 4 * 4))


@fault("new user", "empty", "user 7", lines=lambda _: {USERS[7]})
def a_row_with_no_ratings_keeps_its_random_start(problem):
    return als(problem, rows=problem.data.row_totals > 0)


def _lines_of(data, which):
    return {USERS[i] for i in data.rows[which]} | {FILMS[j] for j in data.cols[which]}


@fault("centred", lines=lambda data: _lines_of(data, slice(-8, None)))
def the_last_short_batch_is_dropped(problem):
    return als(replace(problem, data=problem.data.subset(slice(-8))))


@fault("centred", lines=lambda data: _lines_of(data, [0]))
def the_first_line_is_taken_for_a_header(problem):
    return als(replace(problem, data=problem.data.subset(slice(1, None))))


@fault("centred")
def ten_sweeps_and_no_test_of_convergence(problem):
    return als(problem, sweeps=10)


# The data, misread.


@fault("weights", block="right")
def weights_stay_in_row_order_for_the_column_step(problem):
    data = problem.data
    shuffled = np.empty(len(data))
    shuffled[np.lexsort((data.rows, data.cols))] = data.weights
    return als(problem, second=reread(problem, weights=shuffled).data)


@fault("weights", "data", "weights squared")
def residuals_are_scaled_by_the_weights_and_not_their_roots(problem):
    return proximal_gradient(reread(problem, weights=problem.data.weights**2))


@fault("weights", "data", "weights ignored")
def weights_are_accepted_and_never_used(problem):
    return als(reread(problem))


@fault("centred", "data", "missing cells")
def one_gram_matrix_serves_every_row(problem):
    return als(from_table(problem, cell_totals(problem.data)[1]), width=M)


@fault("zeros", "data", "zeros dropped")
def the_mask_is_where_the_table_is_not_zero(problem):
    table = cell_totals(problem.data)[1]
    return proximal_gradient(from_table(problem, np.where(table == 0, np.nan, table)))


@fault("repeats", "data", "summed")
def conversion_to_csr_sums_repeats(problem):
    weight, total = cell_totals(problem.data)
    return proximal_gradient(from_table(problem, np.where(weight > 0, total, np.nan)))


@fault("repeats", "data", "last")
def assignment_keeps_the_last_repeat(problem):
    data, table = problem.data, np.full((N, M), np.nan)
    table[data.rows, data.cols] = data.values
    return proximal_gradient(from_table(problem, table))


@fault("centred")
def ids_are_sorted_as_text(problem):
    return proximal_gradient(problem)[np.argsort(USERS)]


# The penalty.


@fault("centred", "lam", "half")
def the_loss_lacks_its_half(problem):
    return als(problem, lam=(LAM / 2, LAM / 2), width=14)


@fault("centred", "lam", "mean loss")
def the_loss_is_a_mean(problem):
    return proximal_gradient(replace(problem, lam=LAM * len(problem.data)))


@fault("centred", "lam", "lam = 4")
def the_threshold_is_not_scaled_by_the_step(problem):
    (weight, total), x = cell_totals(problem.data), np.zeros((N, M))
    for _ in range(400):
        x = shrink(x - 0.5 * (weight * x - total), LAM)
    return x


@fault("centred", "lam", "lam = 2.828")
def one_factor_has_twice_the_penalty(problem):
    return als(problem, lam=(LAM, 2 * LAM))


@fault("small lam", "per-observation")
def every_rating_decays_its_own_factors(problem):
    data = problem.data
    return als(problem, lam=(problem.lam * data.row_totals, problem.lam * data.col_totals))


@fault("centred")
def singular_values_are_cut_and_not_shrunk(problem):
    def cut(table):
        u, s, vt = np.linalg.svd(table, full_matrices=False)
        return u * np.where(s > LAM, s, 0) @ vt

    return soft_impute(problem, cut, 100)[0]


@fault("centred")
def factors_are_kept_nonnegative(problem):
    return als(problem, after=lambda factor: np.maximum(factor, 0), sweeps=40)


# The rank.


@fault("centred", "rank", "rank 2")
def the_default_rank_is_two(problem):
    return als(problem, width=2)


@fault("centred", "rank", "rank 1")
def every_factor_starts_at_the_same_number(problem):
    (weight, total), u, v = cell_totals(problem.data), np.full((N, 5), 0.1), np.full((M, 5), 0.1)
    for _ in range(1500):
        z = weight * (u @ v.T) - total
        pull_u, pull_v = (z[..., None] * v).sum(1), (z[..., None] * u[:, None]).sum(0)
        u, v = u - 0.05 * (pull_u + LAM * u), v - 0.05 * (pull_v + LAM * v)
    return u, v


@fault("centred", "rank", "3 largest")
def only_three_singular_values_are_returned(problem):
    return shrink(proximal_gradient(problem), 0, 3)


# What is handed back.


@fault("centred", "pasted", "behind it, .* is optimal")
def the_filled_table_is_returned(problem):
    return soft_impute(problem, lambda table: shrink(table, LAM))[1]


@fault("centred", "pasted", "twice the given")
def the_filled_table_is_returned_for_twice_the_lam(problem):
    return soft_impute(problem, lambda table: shrink(table, 2 * LAM))[1]


@fault("stars", "clipped", "to at least 1 and at most 5|to at most 5")
def predictions_are_clipped_to_the_stars(problem):
    return np.clip(proximal_gradient(problem), 1, 5)


@fault("stars", "mean", "added back")
def the_mean_is_removed_and_added_back(problem):
    mean = problem.data.values.mean()
    return proximal_gradient(reread(problem, problem.data.values - mean)) + mean


@fault("stars", "mean", "column means")
def column_means_are_removed_and_added_back(problem):
    data = problem.data
    means = np.bincount(data.cols, data.values) / data.col_totals
    return proximal_gradient(reread(problem, data.values - means[data.cols])) + means


@fault("stars", "mean", "not added back")
def the_mean_is_removed_and_forgotten(problem):
    return proximal_gradient(reread(problem, problem.data.values - problem.data.values.mean()))


@fault("centred", "mean", "3.5")
def predictions_come_in_stars_for_centred_data(problem):
    return proximal_gradient(problem) + 3.5


@fault("stars")
def the_output_array_holds_integers(problem):
    return proximal_gradient(problem).astype(int)


@fault("square", "transposed")
def the_factors_are_swapped(problem):
    return als(problem, width=M)[::-1]


@fault("centred")
def the_singular_values_are_left_out_of_the_factors(problem):
    u, s, vt = np.linalg.svd(proximal_gradient(problem), full_matrices=False)
    return u[:, s > 1e-6], vt[s > 1e-6].T


# Biases.


@fault("centred", "effects", "whole prediction .* under a ridge of lam")
def biases_are_on_by_default(problem):
    return whole(*biased_als(problem, (LAM, LAM)))


@fault("stars", "effects", "whole prediction .* as in cmfrec")
def biases_and_centring_are_on_by_default(problem):
    mean = problem.data.values.mean()
    return whole(*biased_als(problem, [problem.lam] * 2, mean=mean, width=14)) + mean


@fault("centred", "effects", "the X of the optimum with free")
def biases_are_fitted_and_only_the_factors_returned(problem):
    return biased_als(problem, (0, 0))[0]


@fault("biases", "ridge", "10 times the given one on rows and 10 times")
def the_bias_penalty_is_ten_times_too_high(problem):
    return biased_als(problem, (10 * LAM, 10 * LAM))


@fault("biases", "ridge", "1 times the given one on rows and 0 times")
def item_biases_are_not_regularised(problem):
    return biased_als(problem, (LAM, 0))


@fault("biases", "effects", "not fitted: cols", block="cols")
def item_biases_are_never_updated(problem):
    return biased_als(problem, (LAM, LAM), cols=False)


@fault("biases", "effects", "X is optimal, but its effects are not")
def biases_come_back_with_the_wrong_sign(problem):
    factors, effects = biased_als(problem, (LAM, LAM))
    return factors, {name: -effect for name, effect in effects.items()}


@fault("biases", "effects", "whole prediction of an optimum")
def the_prediction_is_returned_in_place_of_x(problem):
    factors, effects = biased_als(problem, (LAM, LAM))
    return whole(factors, effects), effects


@fault("mean and biases", "effects", "not fitted: mean")
def the_mean_stays_at_the_middle_of_the_scale(problem):
    factors, effects = biased_als(problem, (LAM, LAM), mean=2.5)
    return factors, effects | {"mean": 2.5}


@fault("panel", "effects", "not fitted: mean, rows, cols")
def effects_are_removed_once_before_the_fit(problem):
    data, effects = problem.data, biased_als(problem, (0, 0), lam=(1e9, 1e9))[1]
    rest = data.values - effects["rows"][data.rows] - effects["cols"][data.cols]
    return proximal_gradient(reread(problem, rest)), effects


# Other forms.


@fault("bounds", "clipped", "without bounds")
def bounds_are_applied_only_at_the_end(problem):
    return np.clip(proximal_gradient(problem), 1, 5)


@fault("bounds", "bounds")
def bounds_are_accepted_and_never_used(problem):
    return proximal_gradient(problem)


@fault("ball")
def projection_rescales_the_matrix(problem):
    def rescale(table):
        return table * min(1, problem.radius / np.linalg.norm(table, "nuc"))

    return soft_impute(problem, rescale, 50)[0]


@fault("exact", lines=lambda _: {USERS[-1]})
def the_last_row_is_never_constrained(problem):
    (weight, total), z = cell_totals(problem.data), np.zeros((N, M))
    weight[-1] = 0
    for _ in range(500):
        x = shrink(z, 1)
        z += np.where(weight > 0, total, 2 * x - z) - x
    return x
