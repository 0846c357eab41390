"""The seeded problems, and the sweep over them."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import convexmc as cm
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


def test_a_sweep_counts_what_the_exact_checker_confirms():
    table = sweep.run(Options(problems=2, first_seed=3, sweep_seconds=60))
    assert "| confirmed by the exact checker | 2 (100.0%) |" in table
    assert "| not confirmed: seed | none |" in table
    assert "| breakdowns | 0 |" in table


def test_a_sweep_names_a_seed_that_is_not_confirmed_or_is_contradicted(monkeypatch):
    far_below = cm.Verification(lower=0, upper=Fraction(1, 10**30), violation=0, scale=0, tol=1e-6)
    monkeypatch.setattr(cm, "verify", lambda solution: far_below)
    table = sweep.run(Options(problems=1, first_seed=3, sweep_seconds=60))
    assert "| confirmed by the exact checker | 0 (0.0%) |" in table
    assert "| not confirmed: seed | 3 (gap 1.0e+00) |" in table
    assert "| false certificates | 3 |" in table


def test_a_sweep_counts_breakdowns(monkeypatch):
    broken = replace(cm.solve(random_problem(3)), breakdown="LinAlgError: singular")
    monkeypatch.setattr(cm, "solve", lambda *args, **options: broken)
    assert "| breakdowns | 1 |" in sweep.run(Options(problems=1, first_seed=3))
