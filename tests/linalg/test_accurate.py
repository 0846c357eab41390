from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from convexmc.linalg.accurate import accurate_product

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("decades", "unit"), [(0, 1), (3, 1e-150), (30, 1), (3, 1e-160)])
def test_the_exact_product_is_within_the_radius(storage, decades, unit):
    random = np.random.default_rng(decades)
    left, right = (
        unit * random.normal(size=shape) * 10 ** random.uniform(-decades, decades, shape)
        for shape in ((5, 70), (70, 4))
    )
    midpoint, radius = accurate_product(storage(left), right)
    assert (abs(exact(left) @ exact(right) - exact(midpoint)) <= exact(radius)).all()


def test_terms_of_one_sign_and_full_size_do_not_overflow_the_exact_part():
    terms = 1 - np.random.default_rng(0).random((2, 511)) / 64
    midpoint, radius = accurate_product(terms[:1], terms[1])
    assert abs(exact(terms[0]) @ exact(terms[1]) - Fraction(midpoint[0])) <= radius[0]


def test_a_sum_that_cancels_is_enclosed_far_more_tightly_than_a_double_can_sum_it():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 6)))[0]
    assert accurate_product(basis[:, :3].T, basis[:, 3:]).radius.max() < 1e-19


def test_a_sparse_factor_whose_columns_are_out_of_order_is_left_as_it_is():
    """SciPy sorts a row's columns in place, for every matrix that shares them."""
    left = sp.csr_array(([1.0, 2.0, 4.0], [2, 1, 0], [0, 3]), (1, 3))
    for _ in range(2):
        assert accurate_product(left, np.array([100.0, 10.0, 1.0])).midpoint == 421
    assert left.toarray().tolist() == [[4, 2, 1]]
