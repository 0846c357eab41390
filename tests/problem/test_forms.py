"""A problem that exists can be solved; any other gets an error that names the cause."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm

DATA, TRACE = cm.Observations([0, 1], [0, 1], [1, 2]), cm.TraceNorm()
TWICE = cm.Observations([0, 0], [0, 0], [1, 3], row_labels=["ann"], col_labels=["tea"])


@pytest.mark.parametrize("number", [-1, np.nan, np.inf, "1", None])
@pytest.mark.parametrize(
    ("form", "name"), [(cm.Penalized, "lam"), (cm.NormBall, "radius"), (cm.MinNorm, "budget")]
)
def test_the_parameter_must_be_finite_and_not_negative(form, name, number):
    with pytest.raises(ValueError, match=f"{name} must be a finite number that is not negative"):
        form(DATA, TRACE, number)


def test_lam_zero_points_to_min_norm():
    with pytest.raises(ValueError, match="use MinNorm"):
        cm.Penalized(DATA, TRACE, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"norm": cm.TraceNorm}, r"norm must be an object such as TraceNorm\(\)"),
        ({"loss": "squared"}, r"loss must be an object such as Squared\(\)"),
        ({"loss": cm.Hinge()}, r"labels -1 or \+1 for the hinge loss, but values\[1\] is 2"),
        ({"loss": cm.Logistic(), "data": DATA.with_values([0, 1])}, r"logistic.*values\[0\] is 0"),
        ({"norm": cm.WeightedTraceNorm([1], [1, 1])}, r"lengths 1 and 2.*shape \(2, 2\)"),
        (
            {"norm": cm.WeightedTraceNorm([1, 1], [1, 0])},
            "column 1 has observations or bounds but norm w",
        ),
        ({"norm": cm.WeightedTraceNorm([1, 1e-200], [1, 1])}, "row weights run from 1e-200"),
        ({"data": DATA.with_values([1, 1e200])}, "change the values' unit"),
        ({"data": DATA.with_values([0, 1e-200])}, "change the values' unit"),
        ({"data": cm.Observations([0], [0], [1e-110], weights=[1e-110])}, "rescale the obs"),
        ({"data": cm.Observations([0], [0], [1e110], weights=[1e110])}, "rescale the obs"),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        cm.Penalized(**{"data": DATA, "norm": TRACE, "lam": 1, **change})


def test_an_exact_fit_of_a_cell_with_two_values_names_the_cell():
    with pytest.raises(cm.InfeasibleError, match=r"cell \(ann, tea\) .* as 1.0 and as 3.0"):
        cm.MinNorm(TWICE, TRACE)


def test_values_that_differ_in_the_last_bit_cannot_both_be_fitted():
    with pytest.raises(cm.InfeasibleError):
        cm.MinNorm(TWICE.with_values([1, np.nextafter(1, 2)]), TRACE)


def test_a_budget_below_the_least_loss_names_that_loss():
    with pytest.raises(cm.InfeasibleError, match=r"\(ann, tea\).* at 1 or more"):
        cm.MinNorm(TWICE, TRACE, 0.999)
    assert cm.MinNorm(TWICE, TRACE, 1).budget == 1


def test_the_logistic_loss_has_no_exact_fit():
    with pytest.raises(cm.InfeasibleError, match="never 0"):
        cm.MinNorm(DATA.with_values([1, -1]), TRACE, loss=cm.Logistic())


def test_the_loss_is_a_weighted_sum():
    data = cm.Observations([0, 0], [0, 0], [1, 3], weights=[2, 5])
    assert cm.Penalized(data, TRACE, 1).total_loss(np.zeros(2)) == (2 * 1 + 5 * 9) / 2


@pytest.mark.parametrize("table", [np.eye(2), sp.eye_array(2, format="csr")])
@pytest.mark.parametrize(
    "call",
    [
        lambda data: cm.Penalized(data, TRACE, 1),
        lambda data: cm.WeightedTraceNorm.transductive(data, [0], [0]),
        lambda data: cm.theory.rademacher(data, TRACE),
        cm.theory.transductive_split,
        cm.WeightedTraceNorm.empirical,
        cm.WeightedTraceNorm.geometric,
        cm.Centering.fit,
        cm.Centering.fit(DATA).apply,
        cm.cross_validate,
        cm.read,
    ],
)
def test_a_bare_matrix_is_refused_with_the_three_ways_to_make_observations(call, table):
    with pytest.raises(ValueError, match=r"from_dense .*from_sparse .*convexmc\.read "):
        call(table)


@pytest.mark.parametrize(
    ("problem", "name", "loss_term", "norm_term"),
    [
        (cm.Penalized(DATA, TRACE, 3), "penalized", (0, 1, 1), (0, 3, 3)),
        (cm.NormBall(DATA, TRACE, 3), "ball", (0, 1, 1), (3, 0, np.inf)),
        (cm.MinNorm(DATA, TRACE, 3), "budget", (3, 0, np.inf), (0, 1, 1)),
        (cm.MinNorm(DATA, TRACE), "exact", (0, 1, 1), (0, 1, 1)),
    ],
)
def test_each_form_states_its_saddle_problem_and_survives_pickling(
    problem, name, loss_term, norm_term
):
    for same in problem, pickle.loads(pickle.dumps(problem)):
        assert same.name == name
        assert (same.form.loss_multiplier, same.form.norm_multiplier) == (loss_term, norm_term)


def test_replacing_the_budget_moves_between_an_exact_fit_and_a_budget():
    exact, x = cm.MinNorm(DATA, TRACE), np.array([1.0, 4.0])
    loose = replace(exact, budget=1)
    box, fit, no_error = exact.program.function, loose.program.function, np.zeros(2)
    assert (box.value_bound(x, no_error), box.value_bound(DATA.values, no_error)) == (np.inf, 0)
    assert fit.value(x) == 2
    assert (box.curvature, fit.curvature) == (np.inf, 1)
    assert box.prox(x, np.ones(2)).tolist() == [1, 2]
    assert fit.prox(x, np.ones(2)).tolist() == [1, 3]
    assert replace(loose, budget=0).name == "exact"
