import joblib
import numpy as np
import pytest
from distributed import Client, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.completion.folds import deal
from tests.completion.samples import noisy_data, rms

DATA = noisy_data()


def test_errors_are_those_of_a_hand_written_loop():
    fold, misses = deal(DATA, 2, 0), []
    for k in range(2):
        train, test = DATA.subset(fold != k), DATA.subset(fold == k)
        mean, lam = train.values.mean(), 1.5 * np.sqrt(len(train) / len(DATA))
        centred = train.with_values(train.values - mean)
        x = cm.solve(cm.Penalized(centred, cm.TraceNorm(), lam)).predict(test.rows, test.cols)
        misses.append((x, test.values - mean))
    x, y = np.hstack(misses)
    found = cm.cross_validate(DATA, "trace", lams=[1.5], center="mean", folds=2)
    assert found.error == pytest.approx(rms(found.best.gain * x - y), rel=0.02)
    assert 1 < found.best.gain <= 1.02 * (x @ y) / (x @ x)


@pytest.mark.parametrize("option", ["effects", "features"])
def test_with_effects_or_features_the_errors_are_those_of_the_stated_problem(option):
    rng, fold, misses = np.random.default_rng(0), deal(DATA, 2, 0), []
    covariates, described = rng.normal(size=(len(DATA), 2)), rng.normal(size=(24, 20))
    data = DATA.with_values(DATA.values + covariates @ [1, -2] * (option == "effects"))

    def options(part):
        if option == "features":
            return {"features": cm.Features(rows=described)}
        return {"effects": cm.Effects(covariates=covariates[part])}

    for k in range(2):
        train, test = data.subset(fold != k), data.subset(fold == k)
        lam = 1.5 * np.sqrt(len(train) / len(data))
        fit = cm.solve(cm.Penalized(train, cm.TraceNorm(), lam, **options(fold != k)))
        given = covariates[fold == k] if option == "effects" else None
        misses += [*fit.predict(test.rows, test.cols, given) - test.values]
    found = cm.cross_validate(data, "trace", lams=[1.5], folds=2, **options(fold >= 0))
    assert found.error == pytest.approx(rms(misses), rel=0.02)


def test_held_out_values_reach_neither_the_centring_nor_the_fit():
    poisoned = DATA.with_values(np.where(deal(DATA, 2, 0) == 0, 1e3, DATA.values))
    options = {"lams": [30], "alphas": [0.5], "center": "offsets", "scale": True, "folds": 2}
    clean, dirty = (cm.cross_validate(data, **options).best.start for data in (DATA, poisoned))
    assert clean[0].any()
    assert_array_equal(np.vstack(clean), np.vstack(dirty))


@pytest.mark.parametrize("norm", ["trace", "weighted", "max"])
def test_every_norm_finds_a_lam_well_below_the_error_of_the_means(norm):
    found = cm.cross_validate(DATA, norm, folds=3)
    assert found.error < 0.7 * found.baselines["column means"]
    assert found.error == min(curve.errors.min() for curve in found.curves)
    assert len(found.curves) == (3 if norm == "weighted" else 1)


def test_a_path_stops_soon_after_its_error_turns_up():
    curve = cm.cross_validate(noisy_data(shape=(40, 30), noise=1), "trace", folds=2).best
    assert 0 < curve.errors.argmin() < len(curve.errors) - 1 <= curve.errors.argmin() + 3


def test_a_dask_cluster_gives_the_result_of_one_process():
    options = {"lams": [60, 30], "alphas": [0, 0.5], "center": "offsets", "folds": 2}
    alone = cm.cross_validate(DATA, **options)
    local = {"processes": False, "n_workers": 2, "threads_per_worker": 1}
    with (
        Client(**local, dashboard_address=None),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        spread = cm.cross_validate(DATA, **options, n_jobs=-1)
    assert stream.data
    for one, other in zip(alone.curves, spread.curves, strict=True):
        assert_allclose(other.errors, one.errors, rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"norm": "nuclear"}, "norm must be one of"),
        ({"norm": "max", "alphas": [0.5]}, "alpha belongs to"),
        ({"alphas": [2]}, "between 0 and 1"),
        ({"features": cm.Features(rows=np.eye(24))}, "features need norm="),
        ({"folds": 1}, "at least 2"),
        ({"loss": "squared"}, "such as Squared"),
        ({"loss": cm.Hinge()}, "labels -1 or"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        cm.cross_validate(DATA, **options)


def test_a_bare_array_of_features_is_refused_with_what_to_pass():
    with pytest.raises(ValueError, match=r"such as Features\(rows=A\)"):
        cm.cross_validate(noisy_data(), "trace", features=np.ones((24, 3)))
