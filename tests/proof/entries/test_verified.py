import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import hadamard

from convexmc.linalg.arrays import EPS
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.proof.entries import verified

ORTHOGONAL = hadamard(16) / 4  # exactly so, and its products with powers of two are exact


def least_singular_value(matrix, error):
    gram, largest = lambda v: matrix @ v @ matrix, np.linalg.norm(matrix)
    return verified.Spectra(0).least_singular_value(gram, matrix.shape[1], largest, error)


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
        assert least_singular_value(column * [1, 3], 2000 * EPS * 3 * np.linalg.norm(column)) == 0


def test_the_least_singular_value_allows_for_an_error_in_the_matrix():
    assert 0.5 < least_singular_value(ORTHOGONAL[:, :5], 0.0) <= 1
    assert least_singular_value(ORTHOGONAL[:, :5], 1.0) == 0
    assert least_singular_value(ORTHOGONAL[:5], 0.0) == 0


def test_the_norm_bound_is_above_the_spectral_norm():
    for matrix in np.random.default_rng(0).normal(size=(20, 6, 4)):
        assert np.linalg.norm(matrix, 2) <= verified.norm_bound(sp.csr_array(matrix))


def test_the_norm_bound_is_nearly_tight_for_the_columns_of_effects():
    rows, cols = np.divmod(np.arange(400), 200)
    design = sp.csr_array(np.hstack([np.eye(2)[rows] / 200**0.5, np.eye(200)[cols] / 2**0.5]))
    assert 2**0.5 <= verified.norm_bound(design) < 1.1 * 2**0.5


@pytest.mark.parametrize("least", [0.1, 1e-3, 0.0, -1e-9])
def test_lanczos_bounds_the_least_eigenvalue_from_below_and_says_that_it_is_random(least):
    values, spectra = np.append(least, np.linspace(0.2, 2, 2999)), verified.Spectra(0)
    found = spectra.least_eigenvalue(lambda v: values * v, len(values), 2.0, 2 * EPS)
    assert max(least, 0) / 2.1 <= found <= max(least, 0)
    assert spectra.probabilistic == (least > 0)


def test_a_factorisation_decides_what_lanczos_cannot():
    values, spectra = np.geomspace(1e-8, 1, 1200), verified.Spectra(0)
    assert 1e-9 < spectra.least_eigenvalue(lambda v: values * v, len(values), 1.0, EPS) <= 1e-8
    assert (spectra.runs, spectra.probabilistic) == (1, False)


def test_all_the_lanczos_runs_of_a_proof_share_one_chance_of_failure(monkeypatch):
    chances, spectra = [], verified.Spectra(0)

    def enclosures(apply, deflated, seed, chance):
        chances.append(chance)
        yield 0.0, 0.0

    monkeypatch.setattr(verified, "enclosures", enclosures)
    for _ in range(20):
        spectra.least_eigenvalue(np.copy, 600, 1.0, 0.0)
    assert len(chances) == 20
    assert sum(chances) <= 1e-9


def test_a_null_vector_is_known_only_if_it_is_exact():
    columns, basic = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1.0, 0]]), np.array([1, 2])
    null = verified.null_vectors(sp.csr_array(columns), basic).toarray()
    assert np.linalg.matrix_rank(null) == 2
    assert not (columns @ null).any()
    for nearly in (
        columns + 1e-9 * np.diag([0, 0, 1, 0])[:3],
        1e9 * columns + np.diag([0, 0, 1, 0])[:3],
    ):
        assert np.isnan(verified.null_vectors(sp.csr_array(nearly), basic).toarray()[:, -1]).all()
