"""A DataFrame's columns of words, codes and categorical types are filled in kind."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import convexmc as cm

AREAS = ["01067", "80331"] * 12
NUMBERS = {
    "a": [1.5, 9.5] * 12 + np.linspace(0, 1, 24),
    "b": [7.5, 2.5] * 12 - np.linspace(0, 1, 24),
}


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(AREAS[:2])])
def test_a_polars_category_of_digits_keeps_its_type_and_gets_its_own_words(dtype):
    frame = pl.DataFrame(NUMBERS | {"area": pl.Series([None, None, *AREAS[2:]], dtype=dtype)})
    filled = cm.MatrixCompleter(lam=1, folds=2).fit_transform(frame)["area"]
    assert (filled.dtype, filled.to_list()) == (frame["area"].dtype, AREAS)
    assert cm.complete(frame, lam=1, folds=2).to_frame()["area"].tolist() == AREAS


def test_a_pandas_category_of_digits_keeps_its_type_and_its_leading_zeros():
    frame = pd.DataFrame(NUMBERS | {"area": pd.Categorical([None, None, *AREAS[2:]])})
    filled = cm.complete(frame, lam=1, folds=2).to_frame()["area"]
    assert (filled.dtype, filled.tolist()) == (frame["area"].dtype, AREAS)


def test_a_column_of_codes_keeps_its_words_and_gets_the_nearest_one():
    levels = ["low", "high"] * 12
    frame = pd.DataFrame(NUMBERS | {"level": [None, None, *levels[2:]]})
    completion = cm.complete(frame, lam=1, folds=2, codes={"low": 0.5, "high": 2.5})
    assert completion.to_frame()["level"].tolist() == levels


def test_a_footer_is_no_part_of_the_filled_frame():
    frame = pd.DataFrame({"a": [1.5, None, 3, 4.5], "b": [2.5, 4, 6, 12.5]}, [*"xyz", "Total"])
    assert cm.complete(frame, lam=1, footer=1).to_frame().index.tolist() == [*"xyz"]
