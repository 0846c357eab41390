"""Operations on factors, against the same on the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexmc.linalg.lowrank import orthonormalize, row_lengths, svd


@pytest.mark.parametrize("rank", [0, 1, 300])
def test_row_lengths_are_euclidean(rank):
    left = np.random.default_rng(0).normal(size=(rank, 9)).T
    assert_allclose(row_lengths(left), np.linalg.norm(left, axis=1))


@pytest.mark.parametrize("rank", [1, 3, 12])
def test_the_svd_of_factors_is_that_of_their_product(rank):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(9, rank)), random.normal(size=(7, rank))
    u, s, v = svd(left, right)
    assert_allclose(u * s @ v.T, left @ right.T, atol=1e-12)
    assert_allclose(s, np.linalg.svd(left @ right.T, compute_uv=False)[:rank])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("smallest", [1, 1e-2, 1e-5, 1e-9, 0])
@pytest.mark.parametrize("height", [8, 200])
def test_the_basis_is_orthonormal_and_spans_a_block_of_any_condition(height, smallest, dtype):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=(height, 6)), False)
    block = (u * smallest ** np.linspace(0, 1, 6) @ vt).astype(dtype)
    basis, rounding = orthonormalize(block), 200 * np.finfo(dtype).eps
    assert basis.dtype == dtype
    assert_allclose(basis.T @ basis, np.eye(6), atol=rounding)
    assert_allclose(basis @ (basis.T @ block), block, atol=rounding)
