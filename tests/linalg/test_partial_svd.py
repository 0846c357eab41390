"""The partial SVD, against the full one."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexmc.linalg.lazy import PlusLowRank
from convexmc.linalg.partial_svd import extend, leading_vectors, partial_svt


def with_spectrum(values):
    random, n = np.random.default_rng(0), len(values)
    u, v = (np.linalg.qr(random.normal(size=(side, n)))[0] for side in (n + 5, n))
    return u * values @ v.T, v


@pytest.mark.parametrize("known", [0, 2])
@pytest.mark.parametrize("n", [10, 120])
@pytest.mark.parametrize("head", [[9, 8, 7, 6, 5], [5, 5, 5, 5, 5]], ids=["distinct", "tied"])
@pytest.mark.parametrize("tail", [0, 1])
def test_leading_values_outside_the_known_vectors_are_found(head, tail, n, known):
    values = np.append(head, np.linspace(tail, 0, n - 5))
    matrix, v = with_spectrum(values)
    block = np.random.default_rng(1).normal(size=(n, 5))
    found, vectors = leading_vectors(matrix, v[:, :known], block, 3, 8)
    assert_allclose(found, values[known : known + 3])
    assert_allclose(matrix.T @ matrix @ vectors, vectors * found**2, atol=1e-6)
    basis = np.hstack([v[:, :known], vectors])
    assert_allclose(basis.T @ basis, np.eye(known + 3), atol=1e-12)


@pytest.mark.parametrize("outside", [0, 1e-12, 1])
@pytest.mark.parametrize("n", [6, 50])
def test_an_extension_is_orthogonal_even_if_the_block_lies_in_the_basis(n, outside):
    random = np.random.default_rng(0)
    basis = np.eye(n)[:, :4]
    block = basis @ random.normal(size=(4, 3)) + outside * random.normal(size=(n, 3))
    both = np.hstack([basis, extend(basis, block)])
    assert_allclose(both.T @ both, np.eye(min(n, 7)), atol=1e-13)
    assert_allclose(both @ (both.T @ block), block, atol=1e-13)


@pytest.mark.parametrize(("threshold", "kept"), [(0.5, [4.5, 2.5, 0.5]), (2, [3, 1]), (6, [])])
def test_shrinking_lowers_each_singular_value(threshold, kept):
    core, _ = with_spectrum([5, 3, 1])
    u, s, v = partial_svt(core, threshold, np.eye(3), np.zeros((3, 0)), 0)[0]
    assert_allclose(s, kept)
    assert_allclose(core @ v, u * (s + threshold), atol=1e-13)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize("n", [10, 200])
def test_the_prox_lowers_the_values_above_the_threshold_and_returns_the_next(n, dtype, error):
    matrix, v = with_spectrum(np.append([9, 7, 5, 3, 2], np.linspace(0.5, 0, n - 5)))
    known, block = v[:, :2], np.random.default_rng(1).normal(size=(n, 3)).astype(dtype)
    left = matrix @ known
    base = sp.csr_array(matrix - left @ known.T, dtype=dtype)
    operator = PlusLowRank(base, left.astype(dtype), known.astype(dtype))
    x, rest = partial_svt(operator, 4, known.astype(dtype), block, 8)
    assert {part.dtype for part in (x.u, x.v, rest.u, rest.v)} == {np.dtype(dtype)}
    expected = matrix @ v[:, :3] * [5 / 9, 3 / 7, 1 / 5] @ v[:, :3].T
    assert_allclose(x.u * x.s @ x.v.T, expected, atol=error)
    assert_allclose(rest.u * rest.s @ rest.v.T, matrix @ v[:, 3:5] @ v[:, 3:5].T, atol=error)


@pytest.mark.parametrize(("known", "width"), [(3, 0), (3, 2), (0, 2), (0, 0), (12, 2)])
def test_the_prox_is_exact_within_its_subspace_however_poor_that_is(known, width):
    random = np.random.default_rng(0)
    matrix, basis = random.normal(size=(15, 12)), np.linalg.qr(random.normal(size=(12, 12)))[0]
    x, rest = partial_svt(matrix, 3.5, basis[:, :known], random.normal(size=(12, width)), 1)
    span = np.hstack([x.v, rest.v])
    assert span.shape[1] == min(known + width, 12)
    assert_allclose(span @ span.T @ basis[:, :known], basis[:, :known], atol=1e-12)
    u, s, vt = np.linalg.svd(matrix @ span @ span.T, full_matrices=False)
    assert_allclose(x.u * x.s @ x.v.T, u * np.maximum(s - 3.5, 0) @ vt, atol=1e-12)
