"""Products that are shared among bands of rows, against one sparse matrix."""

import os

import numpy as np
import pytest
import scipy.sparse as sp

from convexmc.linalg.pattern import Pattern


@pytest.mark.parametrize("shape", [(3000, 2000), (3000, 100)], ids=["sparse", "dense"])
@pytest.mark.parametrize("cores", [1, 3, 64])
def test_products_in_bands_equal_those_of_one_matrix(monkeypatch, cores, shape):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    random, count = np.random.default_rng(0), 200_000
    rows = np.sort(np.minimum(random.pareto(0.4, count), shape[0] - 5).astype(int))
    cols = random.integers(shape[1], size=count)
    cols = cols[np.lexsort((cols, rows))]
    z, left, right = random.normal(size=count), *(random.normal(size=(n, 3)) for n in shape)
    pattern, whole = Pattern(rows, cols, shape), sp.coo_array((z, (rows, cols)), shape=shape)

    entries = (left[rows] * right[cols]).sum(axis=1)
    np.testing.assert_allclose(pattern.sample(left, right), entries, atol=1e-13)
    np.testing.assert_allclose(pattern.matrix(z) @ right, whole @ right, atol=1e-10)
    np.testing.assert_allclose(pattern.matrix(z).T @ left, whole.T @ left, atol=1e-10)
    both = np.vstack(pattern.products(z, left, right))
    np.testing.assert_allclose(both, np.vstack([whole @ right, whole.T @ left]), atol=1e-10)
