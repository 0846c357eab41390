"""Products on a fixed set of cells, against a dense array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexmc.linalg.pattern import Pattern


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("rank", [0, 1, 5])
@pytest.mark.parametrize(
    ("shape", "count"), [((1, 1), 1), ((9, 7), 30), ((400, 300), 200), ((400, 300), 40_000)]
)
def test_products_match_the_dense_matrix(shape, count, rank, repeats):
    random = np.random.default_rng(0)
    cells = np.sort(random.choice(shape[0] * shape[1], count, replace=repeats))
    (rows, cols), z, dense = np.divmod(cells, shape[1]), random.normal(size=count), np.zeros(shape)
    np.add.at(dense, (rows, cols), z)
    u, v = (random.normal(size=(side, rank)) for side in shape)
    pattern = Pattern(rows, cols, shape)
    assert_allclose(pattern.sample(u, v), (u @ v.T)[rows, cols], atol=1e-12)
    assert_allclose(pattern.matrix(z) @ v, dense @ v, atol=1e-12)
    assert_allclose(pattern.matrix(z).T @ u, dense.T @ u, atol=1e-12)
    both = np.vstack(pattern.products(z, u, v))
    assert_allclose(both, np.vstack([dense @ v, dense.T @ u]), atol=1e-12)
