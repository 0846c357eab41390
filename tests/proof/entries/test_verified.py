import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import hadamard

from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.proof.entries import verified

ORTHOGONAL = hadamard(16) / 4  # exactly so, and its products with powers of two are exact


@pytest.mark.parametrize("least", [1.0, 2.0**-10, 2.0**-30])
def test_the_least_eigenvalue_is_bounded_from_below_and_closely(least):
    matrix = (ORTHOGONAL * np.append(least, np.arange(1, 16))) @ ORTHOGONAL.T
    assert least / 4 <= least_eigenvalue(matrix) <= least


def test_a_guess_that_misses_the_least_eigenvalue_proves_nothing(monkeypatch):
    monkeypatch.setattr("scipy.linalg.cho_solve", lambda factor, x, **options: x)
    assert least_eigenvalue(np.diag([1.0, 0.01])) == 0


def test_a_singular_matrix_has_no_margin_however_it_is_rounded():
    random = np.random.default_rng(0)
    for _ in range(300):
        factor = random.integers(-99, 99, (4, 3)).astype(float)
        assert least_eigenvalue(factor @ factor.T) == 0
        column = random.normal(size=(2000, 1)).astype(np.float32).astype(float)
        assert verified.least_singular_value(column * [1, 3], 0.0) == 0


def test_the_least_singular_value_allows_for_an_error_in_the_matrix():
    assert 0.5 < verified.least_singular_value(ORTHOGONAL[:, :5], 0.0) <= 1
    assert verified.least_singular_value(ORTHOGONAL[:, :5], 1.0) == 0
    assert verified.least_singular_value(ORTHOGONAL[:5], 0.0) == 0


def test_the_norm_bound_is_above_the_spectral_norm():
    for matrix in np.random.default_rng(0).normal(size=(20, 6, 4)):
        assert np.linalg.norm(matrix, 2) <= verified.norm_bound(sp.csr_array(matrix))


def test_columns_are_dropped_only_if_the_others_span_them_exactly():
    columns, none = np.array([[1, 1, 0], [1, 0, 1], [1, 0, 1.0]]), np.zeros(0, int)
    kept, null = verified.spanning_columns(sp.csr_array(columns), none)
    assert len(kept) == 2
    assert null.any()
    assert not (columns @ null).any()
    for nearly in columns + np.diag([0, 0, 1e-9]), columns * 1e9 + np.diag([0, 0, 1]):
        with pytest.raises(verified.UnprovenError, match="nearly dependent"):
            verified.spanning_columns(sp.csr_array(nearly), none)
