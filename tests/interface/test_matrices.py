"""A user's matrix becomes factors without any rounding."""

import numpy as np
import pytest

from convexmc.interface.matrices import as_factors


@pytest.mark.parametrize("shape", [(2, 5), (5, 2), (2, 2)])
def test_a_whole_matrix_is_factored_exactly(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    left, right = as_factors("X", matrix.tolist(), shape)
    assert np.array_equal(left @ right.T, matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.linalg.svd(np.ones((2, 3))), "has 3 parts; for an SVD u, s, vt, pass"),
        (np.ones((3, 2)), "is it transposed"),
        (np.full((2, 3), np.nan), r"X\[0, 0\] is NaN"),
        ((np.ones((2, 1)), np.ones((1, 3))), r"must have shapes \(2, k\) and \(3, k\)"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        as_factors("X", matrix, (2, 3))
