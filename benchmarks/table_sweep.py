"""`complete` on generated tables: its fills, reported error and intervals, against the truth.

Every error is the root mean square over the holes, in the table's own units. Since the largest unit
then decides it, the comparison is also made in each column's standard deviation.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import convexmc as cm
from benchmarks.generated_tables import generated_table
from benchmarks.imputation import OTHERS
from benchmarks.tables import Options, Row, markdown
from convexmc.linalg.arrays import Matrix

LEVEL = 0.9


class Outcome(NamedTuple):
    """Our error over that of others, the reported error over it, and the intervals' coverage."""

    over_means: float
    over_iterative: float
    over_iterative_standardised: float
    reported: float
    coverage: float
    at_random: bool


def outcome(seed: int) -> Outcome:
    """How `complete` does on one generated table."""
    truth, holes, pattern, _ = generated_table(seed)
    table = np.where(holes, np.nan, truth)
    found, spreads = cm.complete(table), np.nanstd(table, axis=0)
    spreads[spreads == 0] = 1

    def errors(filled: Matrix) -> Matrix:
        misses = np.array([filled - truth, (filled - truth) / spreads])[:, holes]
        return np.sqrt(np.mean(misses**2, axis=1))

    ours, means = errors(found.to_dense()), errors(np.nanmean(table, axis=0))
    over_iterative = ours / errors(OTHERS["IterativeImputer"](table))
    low, high = found.interval(*np.nonzero(holes), LEVEL)
    return Outcome(
        ours[0] / means[0],
        over_iterative[0],
        over_iterative[1],
        found.error / ours[int(found.validation.mixed_units)],
        np.mean((low <= truth[holes]) & (truth[holes] <= high)),
        pattern == "random",
    )


def report(outcomes: list[Outcome]) -> str:
    """The figures of some tables, as Markdown. An unknown error counts as a wrong one."""
    over_means, iterative, standardised, reported, coverage, at_random = np.array(outcomes).T
    coverage = coverage[at_random > 0]
    within = abs(np.log(reported)) < np.log(1.5)
    figures = {
        "tables": f"{len(outcomes)}",
        "error over that of column means: median, greatest": (
            f"{np.median(over_means):.2f}, {over_means.max():.2f}"
        ),
        "over that of IterativeImputer: median, share above 1.1": (
            f"{np.median(iterative):.2f}, {np.mean(iterative > 1.1):.1%}"
        ),
        "the same in standard deviations": (
            f"{np.median(standardised):.2f}, {np.mean(standardised > 1.1):.1%}"
        ),
        "reported error within a factor of 1.5": f"{within.mean():.1%}",
        f"coverage at {LEVEL} with random holes: mean, share of tables from 0.85 to 0.95": (
            f"{coverage.mean():.3f}, {np.mean(abs(coverage - LEVEL) <= 0.05):.1%}"
        ),
    }
    rows: list[Row] = [{"figure": name, "value": value} for name, value in figures.items()]
    return "\n".join(markdown(rows))


def run(options: Options) -> str:
    """The report on `options.problems` tables."""
    return report([outcome(options.first_seed + k) for k in range(options.problems)])
