"""The seeded problems, and the sweep over them."""

import numpy as np
import pytest

from benchmarks import sweep
from benchmarks.random_problems import FIRST_EXTENDED_SEED, random_problem
from benchmarks.tables import Options


def has_offset(data):
    return np.ptp(data.values) > 0 and abs(data.values.mean()) > 8 * data.values.std()


def is_banded(data):
    n, m = data.shape
    return np.abs(data.rows / n - data.cols / m).max() <= 0.3


@pytest.mark.parametrize("feature", [has_offset, is_banded])
def test_bands_and_offsets_come_only_with_the_later_seeds(feature):
    def count(first):
        drawn = (random_problem(seed).data for seed in range(first, first + 60))
        return sum(feature(data) for data in drawn if len(data) > 30)

    assert count(0) == 0 < count(FIRST_EXTENDED_SEED)


def test_a_sweep_names_the_seeds_that_ran_out_of_time():
    table = sweep.run(Options(problems=1, first_seed=3, sweep_seconds=0))
    assert "| certified to 1e-06 within 0 s | 0 (0.0%) |" in table
    assert "| not certified: seed | 3 (gap " in table
