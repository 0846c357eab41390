import numpy as np
import pytest

import convexmc as cm
from convexmc.files.baselines import read_baseline, update_baseline
from convexmc.testing.baseline import Level, Standing, sharpened


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ((1e-3, 0), (1.05e-3, 0), "same"),
        ((1e-3, 0), (1.2e-3, 0), "worse"),
        ((1e-3, 0), (5e-4, 0), "better"),
        ((1e-3, 0), (0, 1e-4), "worse"),
        ((0, 1e-3), (0, 1e-3), "same"),
        ((1e-12, 0), (9e-7, 0), "same"),
        ((1e-12, 0), (2e-6, 0), "worse"),
        ((0.95, 0), (0.999, 0), "worse"),
    ],
)
def test_a_case_is_worse_if_its_excess_or_violation_grew_past_tol_and_a_tenth(before, now, change):
    standing = Standing(Level(*now), Level(*before), 1e-6)
    assert (standing.change, standing.passes) == (change, change != "worse")


def test_a_case_that_the_baseline_lacks_must_be_optimal():
    assert [Standing(Level(x, 0), None, 1e-6).passes for x in (1e-6, 1.01e-6)] == [True, False]


DATA = cm.Observations.from_dense(np.diag([5.0, 4]))
PROBLEMS = {
    "penalized": (cm.Penalized(DATA, cm.TraceNorm(), 1), np.diag([4.0, 3])),
    "optimum of 0": (cm.NormBall(DATA, cm.TraceNorm(), 1e12), np.diag([5.0, 4])),
}


@pytest.mark.parametrize("error", [1e-2, 1, 30, 160, 1e3, 1e10])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_stored_level_notices_a_change_however_bad_the_answer_is(name, error, tmp_path):
    """Moving one diagonal entry of either optimum up by e adds e²/2 to the objective."""
    (problem, optimum), path = PROBLEMS[name], tmp_path / "baseline.json"

    def level(times_worse):
        answer = optimum + np.diag([error * times_worse**0.5, 0])
        return Level.of(sharpened(cm.check(problem, answer)))

    update_baseline(path, {name: level(1)})
    before = read_baseline(path)[name]
    assert before.difference == pytest.approx(error**2 / 2, rel=0.02)
    changes = [Standing(level(times), before, 1e-6).change for times in (0.5, 1, 1.05, 1.2, 10)]
    assert changes == ["better", "same", "same", "worse", "worse"]


VERSION_1 = """{"format": "convexmc baseline", "version": 1, "cases": {
  "far": {"excess": 1, "violation": 0},
  "near": {"excess": 0.0123, "violation": 4.56e-05}
}}
"""


def test_a_file_of_version_1_opens_whole_and_keeps_its_entries_through_an_update(tmp_path):
    (path := tmp_path / "baseline.json").write_text(VERSION_1)
    stored = {"far": Level(1, 0), "near": Level(0.0123, 4.56e-5)}
    assert read_baseline(path) == stored
    update_baseline(path, {"new": Level(0.5, 0, 8)})
    assert read_baseline(path) == stored | {"new": Level(0.5, 0, 8)}


def test_an_excess_of_1_with_no_difference_passes_only_what_cannot_be_worse():
    assert Standing(Level(0.999, 0, 999), Level(1, 0), 1e-6).passes
    standing = Standing(Level(0.9999, 0, 9999), Level(1, 0), 1e-6)
    assert not standing.passes
    assert "update the baseline" in str(standing)
