"""A loss and a bound on one entry: their dual numbers may be given as a sum, or in any split."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from convexmc.program.shared_bounds import shared_bounds

# Both observations want x = 5, and the bound holds it at 2. The optimum is 9 + 2, with a slope of
# −3 for each observation and a multiplier of 5 for the bound.
TWICE = cm.Penalized(
    cm.Observations([0, 0], [0, 0], [5.0, 5.0]), cm.TraceNorm(), 1, bounds=(None, 2)
)


@pytest.mark.parametrize(
    ("dual", "multiplier"), [([-0.5, -0.5], None), ([-3.0, -3.0], 5.0), ([-2.0, -2.0], 3.0)]
)
@pytest.mark.parametrize("factor", [1, 1.5])
def test_every_split_of_the_optimal_sum_proves_the_optimum_even_after_scaling(
    dual, multiplier, factor
):
    binding = multiplier and sp.coo_array([[factor * multiplier]])
    one = np.ones((1, 1))
    proof = cm.certify(TWICE, cm.Candidate(2 * one, one, factor * np.array(dual), binding=binding))
    assert 11 - 1e-10 < proof.lower <= 11 <= proof.upper < 11 + 1e-10


@pytest.mark.parametrize("seed", range(20))
def test_the_best_split_encloses_the_exact_sum_and_never_a_multiplier_of_the_wrong_sign(seed):
    random = np.random.default_rng(seed)
    z = np.append(abs(random.normal()) * 10.0 ** random.integers(-18, 3), random.normal(-3, 1, 2))
    z[1:] = -3 if seed % 4 == 0 else z[1:]  # the bound is then left next to nothing
    listed = TWICE.program.with_bounds_on(np.array([0]))
    split, radius = shared_bounds(listed).best_split(z, np.zeros(3))
    assert abs(sum(map(Fraction, z)) - sum(map(Fraction, split))) <= radius[0]
    assert split[0] >= radius[0]
