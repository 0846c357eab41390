"""The spectral bound is never below the dense SVD's answer, whatever the hints, and is tight."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from convexmc.linalg import lanczos
from convexmc.program.operators import Entries
from convexmc.proof import spectral

RANDOM = np.random.default_rng(0)
SIDE = 260  # large enough for the sparse Gram matrix and for a guess from the hints


def sparse_noise(n, m):
    return RANDOM.normal(size=(n, m)) * (
        RANDOM.random((n, m)) < 2 / np.arange(2, n + 2)[:, None] + 0.02
    )


def beside_a_large_block():
    block = sparse_noise(SIDE, SIDE)
    return scipy.linalg.block_diag(block, [[1.001 * np.linalg.norm(block, 2)]])


MATRICES = {
    "small": RANDOM.normal(size=(6, 4)),
    "row": RANDOM.normal(size=(1, 9)),
    "tall": sparse_noise(400, SIDE),
    "wide": sparse_noise(SIDE, 400),
    "identity": np.eye(SIDE),
    "ones": np.ones((SIDE, SIDE)),
    "tied": np.kron(np.eye(SIDE // 4), scipy.linalg.hadamard(4)),
    "evenly spread": np.diag(np.linspace(1, 0.1, SIDE)),
    "clustered": np.diag(1 - 1e-9 * np.arange(SIDE)),
    "largest value in a small block": beside_a_large_block(),
    "empty lines": np.kron(sparse_noise(100, 160), [[0, 0], [0, 1], [0, 0]]),
}


def spectral_bound(rows, cols, entries, shape, subspace=None, enough=0.0):
    ones, nothing = [np.ones(n) for n in shape], [np.zeros((n, 0)) for n in shape]
    cells = Entries(rows, cols, shape)
    return spectral.spectral_bound(cells, entries, ones, subspace or nothing, enough)


def bound(matrix, **hints):
    rows, cols = np.nonzero(matrix)
    return spectral_bound(rows, cols, matrix[rows, cols], matrix.shape, **hints)


@pytest.fixture(params=[False, True], ids=["cholesky", "lanczos"])
def probabilistic(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(spectral, "MAX_GRAM_SIDE", 0)
    return request.param


@pytest.mark.parametrize("name", MATRICES)
def test_the_bound_is_tight_and_no_hint_makes_it_false(name, probabilistic):
    matrix = MATRICES[name]
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    leading, misleading = (u[:, :3], vt[:3].T), (u[:, 1:4], vt[1:4].T)
    for subspace in None, leading, misleading:
        found = bound(matrix, subspace=subspace)
        assert found.probabilistic == probabilistic
        assert s[0] <= found.value <= s[0] * (1 + 1e-8)
        for share in 0.5, 0.9999, 1.0001, 2:
            value = bound(matrix, subspace=subspace, enough=share * s[0]).value
            assert s[0] <= value
            assert share < 1 or value <= share * s[0] * (1 + 1e-9)


@pytest.mark.parametrize("error", [1e-6, 0.05])
@pytest.mark.parametrize("name", ["small", "evenly spread", "largest value in a small block"])
def test_a_rough_hint_loosens_the_bound_by_no_more_than_its_error(name, error, probabilistic):
    u, s, vt = np.linalg.svd(MATRICES[name], full_matrices=False)
    rough = tuple(side[:, :1] + error * side[:, -1:] for side in (u, vt.T))
    assert s[0] <= bound(MATRICES[name], subspace=rough).value <= s[0] * (1 + error)


@pytest.mark.parametrize("size", [0, 2e-162, 1e-320, 1e308, math.inf, math.nan])
def test_a_hint_of_any_size_is_harmless(size, probabilistic):
    matrix, guide = np.diag([2.0] + [1.0] * SIDE), np.zeros((SIDE + 1, 1))
    guide[0] = size
    for enough in 0, 1.5:
        assert bound(matrix, subspace=(guide, guide), enough=enough).value >= 2


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e100, 1e300])
def test_the_bound_scales_with_the_matrix(scale, probabilistic):
    assert 2 <= bound(scale * scipy.linalg.hadamard(4)).value / scale <= 2 + 1e-10


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.floats(-1e6, 1e6)), min_size=1))
def test_the_bound_holds_in_exact_arithmetic_with_repeated_cells(cells):
    rows, cols, entries = map(np.array, zip(*cells, strict=True))
    exact = np.full((3, 2), Fraction(0))
    for i, j, entry in cells:
        exact[i, j] += Fraction(entry)
    t = Fraction(spectral_bound(rows, cols, entries, (3, 2)).value) + Fraction(5e-324)
    (a, b), (_, c) = t**2 * np.eye(2, dtype=int) - exact.T @ exact
    assert min(a, c, a * c - b * b) >= 0  # t²I − AᵀA is positive semidefinite


def test_entries_lost_in_summing_repeats_are_allowed_for():
    cell, entries = np.zeros(1002, dtype=int), np.array([1e17, *[1.0] * 1000, -1e17])
    assert spectral_bound(cell, cell, entries, (1, 1)).value >= 1000


def test_a_matrix_too_large_to_factor_gets_a_probabilistic_bound():
    index = np.arange(spectral.MAX_GRAM_SIDE + 1)
    entries = np.append(np.linspace(0.1, 1, len(index) - 1), 1.01)
    found = spectral_bound(index, index, entries, (len(index), len(index)))
    assert found.probabilistic
    assert 1.01 <= found.value <= 1.01 + 1e-9


def test_the_zero_matrix_has_norm_zero():
    assert bound(np.zeros((3, 3))) == (0, False, 0)


@pytest.mark.parametrize("side", [4, SIDE], ids=["dense", "sparse"])
def test_zeros_elsewhere_do_not_hide_repeats_that_cancel(side):
    lines = np.append([0, 0, 0], np.arange(1, side))
    entries = np.append([1.0, 1e-20, -1.0], np.zeros(side - 1))
    assert spectral_bound(lines, lines, entries, (side, side)).value >= 1e-20


def test_a_value_just_below_the_top_and_outside_the_hint_does_not_loosen_a_large_bound():
    n, random = 3200, np.random.default_rng(0)
    diagonal = np.append([1, 1 - 1e-7], np.linspace(0.9, 0, n - 2))
    hint = np.eye(n, 1) + 1e-6 * random.normal(size=(n, 1))
    cells = np.arange(n)
    bound = spectral_bound(
        cells, cells, diagonal + 1e-300, (n, n), subspace=(hint, hint), enough=1 + 1e-6
    )
    assert bound.probabilistic
    assert 1 <= bound.value <= 1 + 1e-6


def test_repeats_that_cancel_in_every_cell_of_a_sparse_matrix_give_a_bound_near_zero():
    lines, entries = np.tile(np.arange(300), 2), np.random.default_rng(0).normal(size=300)
    bound = spectral_bound(lines, lines, np.append(entries, -entries), (300, 300))
    assert 0 <= bound.value < 1e-15


def test_the_bound_holds_even_if_cholesky_errs_as_far_as_its_theorem_allows(monkeypatch):
    # The Gram matrix of ones has λ_max = n. Real rounding is far kinder than this stand-in's.
    n, cholesky, eps = 200, np.linalg.cholesky, np.finfo(float).eps
    monkeypatch.setattr(
        np.linalg, "cholesky", lambda m: cholesky(m + (n + 1) * eps * m.trace() * np.eye(len(m)))
    )
    too_low = n * (1 - n * n * eps / 2)
    assert spectral.proven_ceiling(np.ones((n, n)), too_low * (1 + (n + 2) ** 2 * eps))[1] >= n


def test_the_random_start_changes_with_everything_that_the_bound_depends_on(monkeypatch):
    starts, append = [], lanczos._append

    def note(vectors, count, vector):
        if count == 1:  # the first vector beside the hint
            starts.append(vector[0])
        return append(vectors, count, vector)

    monkeypatch.setattr(spectral, "MAX_GRAM_SIDE", 0)
    monkeypatch.setattr(lanczos, "_append", note)
    lines, entries, hint = np.arange(4), np.array([1.0, 0.9, 0.8, 0.7]), np.eye(4, 1)
    for cols, values, guide in [
        (lines, entries, hint),
        (lines, entries, hint),
        (lines[::-1], entries, hint),
        (lines, np.nextafter(entries, 0), hint),
        (lines, entries, hint + 1e-12),
    ]:
        spectral_bound(lines, cols, values, (4, 4), (guide, guide))
    assert starts[0] == starts[1]
    assert len(set(starts)) == 4
