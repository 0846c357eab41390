"""Each column is filled on its own scale, with values of its own kind, or not at all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from tests.completion.samples import low_rank, mixed_frame

nan = np.nan
QUICK = {"lam": 60, "alpha": 0.5, "folds": 2}


def test_values_over_many_decades_are_filled_to_within_their_noise():
    truth, table = low_rank(shape=(50, 8), noise=0.2, seed=3)
    levels = np.random.default_rng(3).normal(12, 3, (50, 1))
    found = cm.complete(np.exp(table + levels), folds=2)
    assert (found.model.log, found.validation.metric) == (True, "RMSE of logarithms")
    assert np.median(abs(np.log(found.to_dense()) - truth - levels)[np.isnan(table)]) < 0.3


def test_a_skewed_column_with_zeros_comes_back_from_its_logarithms():
    table = np.floor(np.exp(2 + 2 * low_rank(share=1)[1]))
    found = cm.complete(table, log=True, lam=1e-3, center="mean", kinds="number", folds=2)
    assert table.min() == 0
    assert_allclose(found.predict(*np.indices(table.shape)), table, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("scale", [False, True])
def test_a_strictly_positive_column_stays_so_where_the_fit_falls_below_zero(scale):
    z = np.linspace(-3, 3, 40)
    table = np.c_[np.exp(z), 3 * z, -2 * z + np.sin(9 * z)]
    table[:6, 0] = nan
    found = cm.complete(table, lam=3, center="mean", scale=scale, folds=2)
    assert found.centering.restore(0, 0, found.solution.predict(0, 0)) < 0
    assert found.to_dense()[:, 0].min() > 0


def test_an_empty_line_among_lines_of_different_levels_stays_empty_and_is_named():
    table = low_rank()[1] + np.linspace(40, 80, 24)[:, None]
    table[4], table[:, 9] = nan, nan
    found = cm.complete(table, **QUICK)
    assert_array_equal(np.isnan(found.to_dense()), np.add.outer(np.r_[:24] == 4, np.r_[:16] == 9))
    assert np.isnan(found.predict([4, 99, 0], [0, 0, 99])).all()
    assert [str(note).split(": ")[1] for note in found.notes] == ["index 4", "index 9"]


@pytest.fixture(scope="module")
def mixed():
    whole, holed = mixed_frame()
    return whole, holed, cm.complete(holed, folds=2)


def assert_filled_in_kind(filled, whole, holed):
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed, check_dtype=False)
    for name in "smoker", "town", "member":
        holes = holed[name].isna()
        assert set(map(repr, filled[name])) == set(map(repr, whole[name]))
        commonest = whole[name].value_counts(normalize=True).max()
        assert (filled[name] == whole[name])[holes].mean() > commonest + 0.1
    assert not (filled["visits"] % 1).any()
    assert filled["visits"].min() >= 0


def test_a_mixed_dataframe_is_filled_in_kind(mixed):
    whole, holed, found = mixed
    assert_filled_in_kind(found.to_frame(), whole, holed)
    assert found.to_frame()["visits"].dtype == "Int64"


def test_the_transformer_fills_new_rows_in_kind_and_keeps_a_word_that_it_never_saw():
    whole, holed = mixed_frame()
    completer = cm.MatrixCompleter(folds=2).fit(mixed_frame(seed=1)[1])
    assert_filled_in_kind(completer.transform(holed), whole, holed)
    assert completer.transform(holed.assign(town="new"))["town"].eq("new").all()


def test_the_middle_one_of_three_ordered_classes_is_filled_in_too(tmp_path):
    rng = np.random.default_rng(0)
    trait = rng.normal(size=400)
    classes, holes = np.digitize(trait, [-0.43, 0.43]), rng.random(400) < 0.3
    table = np.c_[trait[:, None] + 0.3 * rng.normal(size=(400, 3)), np.where(holes, nan, classes)]
    completer = cm.MatrixCompleter(kinds={3: "category"}).fit(table)
    found = completer.completion_
    filled = found.to_dense()[:, 3]
    # The mean of the three columns, cut at ±0.43, finds 84% of the middle class.
    assert (filled == classes)[holes & (classes == 1)].mean() > 0.75
    assert_array_equal(completer.transform(table)[:, 3], filled)
    cm.save(found.solution, path := tmp_path / "x.npz", found.readout)
    stored = cm.load_readout(path).predict(cm.load(path), np.flatnonzero(holes), 3)
    assert_array_equal(stored, filled[holes])


def test_rounded_fills_of_rare_counts_keep_their_total():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(400, 1))
    counts = rng.poisson(0.2 * np.exp(trait / 2), (400, 3))
    holes = rng.random(counts.shape) < 0.2
    table = np.c_[np.where(holes, nan, counts), trait]
    whole, plain = (
        cm.complete(table, kinds=k, folds=2).to_dense()[:, :3] for k in (None, "number")
    )
    assert not (whole % 1).any()
    assert plain.round()[holes].sum() < counts[holes].sum() / 2
    assert_allclose(whole.sum(axis=0), plain.sum(axis=0), atol=0.5)


def test_a_polars_frame_gets_words_in_its_holes():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"x": [0.1, 5.2, 0.3, 5.1] * 3, "w": ["a", "b"] * 5 + [None] * 2})
    for filled in (
        cm.complete(frame, lam=1).to_frame(),
        cm.MatrixCompleter(lam=1).fit_transform(frame),
    ):
        assert filled["w"].to_list() == ["a", "b"] * 6


def test_only_the_columns_to_keep_are_filled(mixed):
    holed = mixed[1].dropna(subset=["height", "town"], how="all")
    filled = cm.complete(holed, keep=["height", "town"], **QUICK).to_frame()
    assert filled.columns[filled.notna().all()].tolist() == ["height", "town"]


def test_whole_stars_are_not_rounded_but_counts_are_unless_the_user_says():
    table = np.round(3 + 1.5 * low_rank()[1])
    stars, counts = table.clip(1, 5), (table + 3) * np.arange(1, 17)

    def fractional(table, **options):
        return (cm.complete(table, **QUICK, **options).to_dense() % 1).any(axis=0).tolist()

    assert all(fractional(stars))
    assert not any(fractional(stars, kinds="count") + fractional(counts))
    assert fractional(counts, kinds={2: "number"}) == [j == 2 for j in range(16)]


def test_fills_are_clipped_to_the_users_bounds():
    table = np.c_[np.linspace(0.05, 1.5, 30), np.linspace(0, 3, 30) ** 1.1]
    table[table[:, 0] > 1, 0] = nan
    assert cm.complete(table, lam=0.1).to_dense()[:, 0].max() > 1
    assert cm.complete(table, lam=0.1, bounds={0: (None, 1)}).to_dense()[:, 0].max() == 1
    completer = cm.MatrixCompleter(lam=0.1, bounds={0: (0, 1)}).fit(table)
    assert completer.transform([[nan, 99], [nan, -99]])[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": (0, 2)}, r"cell \(0, 1\) is 2.5, outside bounds"),
        ({"bounds": (3, 1)}, "low end and then a high"),
        ({"bounds": 5}, "low end and then a high"),
        ({"bounds": {"age": (0, 1)}}, "names 'age'"),
        ({"kinds": "word"}, "number, count, category"),
        ({"kinds": {1: "count"}}, "2.5, which is no count"),
        ({"kinds": "count", "loss": cm.Squared()}, "fixes the kind"),
        ({"log": True, "kinds": "category"}, "none is negative"),
        ({"features": "pattern", "norm": "max"}, "needs norm="),
        ({"features": "covariance", "center": "offsets"}, "does not go with this center"),
        ({"structure": "symmetric", "scale": True}, "does not go with this scale"),
        ({"structure": "round"}, "structure must be one of"),
        ({"time_limit": -1}, "time_limit must be"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        cm.complete([[1, 2.5], [2, nan]], **options)


@pytest.mark.parametrize("dtype", [float, object, "category"])
def test_a_new_row_gets_a_word_whatever_the_type_of_its_empty_column(mixed, dtype):
    whole, holed, _ = mixed
    tallest = whole.nlargest(1, "height").reset_index(drop=True)
    row = tallest.assign(town=pd.Series([nan], dtype=dtype))
    assert cm.MatrixCompleter(**QUICK).fit(holed).transform(row)["town"][0] == "Ely"


def test_numbers_of_a_categorical_type_are_categories_and_numbers_as_text_are_numbers(mixed):
    codes = mixed[1]["town"].map({"Ely": 1, "None": 5, "Rye": 9}).astype("category")
    filled = cm.complete(mixed[1].assign(town=codes), **QUICK).to_frame()["town"]
    assert (filled.dtype, set(filled)) == (codes.dtype, {1, 5, 9})
    frame = pd.DataFrame({"a": ["1.5", "2.5", None, "4.5"], "b": [1.5, 2.5, 3.5, 4.5]})
    assert cm.MatrixCompleter(lam=1).fit_transform(frame)["a"][2] == pytest.approx(3.5)


def test_ratings_are_not_rounded_though_one_end_of_the_scale_is_rare():
    stars = np.random.default_rng(0).integers(3, 6, (20, 6)).astype(float)
    stars[0, :2] = 1, np.nan
    completion = cm.complete(stars, lam=5)
    assert set(completion.kinds) == {"number"}
    assert completion.predict(0, 1) % 1
