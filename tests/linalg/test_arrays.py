import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.interface.checks import real_array

ROWS = [[1, 2, pd.NA], [2, None, 6], [3, 6, 9], [4, 8, 12]]
OBJECTS = np.array(ROWS, dtype=object)
FLOATS = np.array([[1, 2, np.nan], [2, np.nan, 6], [3, 6, 9], [4, 8, 12]])


@pytest.mark.parametrize("table", [ROWS, OBJECTS, np.ma.array(OBJECTS), pd.DataFrame(ROWS)])
def test_pandas_na_is_nan_in_any_container(table):
    assert_array_equal(real_array("table", table, 2), FLOATS)
    assert OBJECTS[0, 2] is pd.NA


def test_pandas_na_in_an_array_of_objects_is_a_hole_to_fill():
    for fill in (
        lambda table: cm.complete(table, lam=1).to_dense(),
        cm.MatrixCompleter(lam=1).fit_transform,
    ):
        assert_allclose(fill(OBJECTS), fill(FLOATS), equal_nan=False)


def test_pandas_na_in_a_candidate_counts_as_nan():
    problem = cm.Penalized(cm.Observations.from_dense(OBJECTS), cm.TraceNorm(), 1)
    with pytest.raises(ValueError, match=r"candidate\[0, 2\] is NaN"):
        cm.check(problem, OBJECTS)
    assert cm.convergence(problem, [OBJECTS]).excess.tolist() == [[np.inf, np.inf]]
