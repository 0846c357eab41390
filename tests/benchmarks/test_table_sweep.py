"""The generated tables, and the figures of `complete` on them."""

import numpy as np

from benchmarks.generated_tables import PATTERNS, SHAPES, generated_table
from benchmarks.table_sweep import Outcome, outcome, report


def test_the_tables_have_every_shape_and_pattern_and_no_empty_row():
    tables = [generated_table(seed) for seed in range(40)]
    assert {table.pattern for table in tables} == set(PATTERNS)
    assert {table.traits[0] for table in tables} == set(SHAPES)
    assert all(table.holes.any() and not table.holes.all(axis=1).any() for table in tables)


def test_an_unknown_error_counts_as_a_wrong_one():
    outcomes = [Outcome(0.5, 1, 1, reported, 0.9, True) for reported in (1.4, 0.7, 1.6, np.nan)]
    assert "50.0%" in next(line for line in report(outcomes).splitlines() if "reported" in line)


def test_a_generated_table_is_filled_better_than_by_its_means():
    assert outcome(3).over_means < 1
