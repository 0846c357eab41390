"""Nothing false is claimed where a rank, or uniqueness, hangs on the last digit of the data.

`python -m tests.proof.entries.test_degenerate FIRST COUNT` tries as many problems as you like.
"""

import sys
from dataclasses import replace

import numpy as np
import pytest

import convexmc as cm
from tests import degenerate


@pytest.mark.parametrize("seed", range(36))
def test_no_distance_range_rank_or_uniqueness_is_false(seed):
    assert degenerate.false_claims(seed, ranges=seed < 12)[0] == []


@pytest.mark.parametrize(
    ("claim", "false"),
    [
        ({"distance": 0.0}, "distance"),
        ({"fit_distance": 0.0}, "predictions"),
        ({"rank": (9, 9)}, "rank"),
        ({"unique": False}, "uniqueness"),
    ],
)
def test_a_false_claim_would_be_seen(claim, false, monkeypatch):
    def boasting(problem, true=cm.ground_truth):
        truth = true(problem)
        return replace(truth, optima=replace(truth.optima, **claim))

    monkeypatch.setattr(cm, "ground_truth", boasting)
    assert degenerate.false_claims(0, ranges=False)[0] == [false]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    found = {seed: degenerate.false_claims(seed) for seed in range(first, first + count)}
    print("false:", {seed: false for seed, (false, _) in found.items() if false})
    print(f"with a distance: {np.mean([distance < np.inf for _, distance in found.values()]):.1%}")
