"""The proven entries, as `check`, the assertion, the files and the command line pass them on."""

import json

import numpy as np
import pytest
import scipy.io

import convexmc as cm
from convexmc.cli import main
from convexmc.files.suite import export_suite
from convexmc.testing import assert_close_to_optimum

dense = cm.Observations.from_dense
PROBLEM, OPTIMUM = cm.Penalized(dense(np.diag([5, 4])), cm.TraceNorm(), 1.0), np.diag([4.0, 3.0])
SEVERAL = cm.MinNorm(dense([[1, None], [None, 1]]), cm.TraceNorm())
OFF = np.array([[0, 3e-4], [4e-4, 0]])


@pytest.fixture(scope="module")
def truth():
    return cm.ground_truth(PROBLEM)


def test_check_bounds_the_distance_given_ground_truth(truth):
    report = cm.check(PROBLEM, OPTIMUM + OFF, reference=truth)
    assert 5e-4 - 1e-10 < report.distance.lower <= 5e-4 <= report.distance.upper < 5e-4 + 1e-10
    assert "distance" in str(report)
    assert cm.check(PROBLEM, OPTIMUM, reference=cm.solve(PROBLEM)).distance is None


def test_the_truth_of_another_problem_is_not_believed(truth):
    other = cm.Penalized(PROBLEM.data, cm.TraceNorm(), 2.0)
    assert cm.check(other, OPTIMUM, reference=truth).distance.upper >= 2**0.5
    with pytest.raises(AssertionError):
        assert_close_to_optimum(other, OPTIMUM, reference=truth)


def test_the_assertion_passes_or_fails_on_the_relative_distance():
    assert assert_close_to_optimum(PROBLEM, OPTIMUM + OFF, 1.01e-4).upper >= 5e-4
    with pytest.raises(AssertionError, match=r"is 0\.0005 from the optimum, whose size is 5"):
        assert_close_to_optimum(PROBLEM, OPTIMUM + OFF, 0.99e-4)


def test_an_optimum_of_zero_is_compared_at_the_scale_of_the_values():
    assert_close_to_optimum(cm.Penalized(PROBLEM.data, cm.TraceNorm(), 9.0), OFF, 1e-4)


def test_the_assertion_says_when_entries_cannot_be_compared():
    with pytest.raises(AssertionError, match=r"cannot be compared.*no distance.*assert_optimal"):
        assert_close_to_optimum(SEVERAL, np.eye(2), 0.1)
    with pytest.raises(AssertionError, match=r"cannot be compared.*only proven to within"):
        assert_close_to_optimum(PROBLEM, OPTIMUM, 1e-18)


def test_load_proves_the_findings_anew(truth, tmp_path):
    cm.save(truth, path := tmp_path / "truth.npz")
    back = cm.load(path)
    assert (back.distance, back.unique, back.optimal_rank) == (truth.distance, True, (2, 2))
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"left": arrays["left"] * (1 + 1e-6)})
    assert cm.load(path).distance >= 5e-6


def test_the_command_prints_the_findings(tmp_path, capsys):
    (path := tmp_path / "data.csv").write_text("5,0.5\n0.5,4\n")
    command = ["solve", str(path), "--lam", "1", "--ground-truth"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["distance"] < 1e-10, found["unique"], found["optimal_rank"]) == (
        True,
        True,
        [2, 2],
    )
    assert main(command) == 0
    assert "optimal rank  2" in capsys.readouterr().out
    assert main([*command, "--max-rank", "1"]) != 0
    assert "--max-rank" in capsys.readouterr().err


def test_an_exported_problem_has_its_optimum_only_if_that_is_unique(tmp_path):
    export_suite(
        [cm.testing.Case("one", "", "", PROBLEM), cm.testing.Case("many", "", "", SEVERAL)],
        tmp_path,
    )
    one, many = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("one", "many"))
    matrix = scipy.io.mmread(tmp_path / one["optimum"]["matrix"])
    assert np.linalg.norm(matrix - OPTIMUM) <= one["optimum"]["distance"] < 1e-10
    assert one["optimum"]["rank"] == [2, 2]
    assert "optimum" not in many


def test_an_export_that_is_interrupted_leaves_no_file(tmp_path):
    def cases():
        yield cm.testing.Case("one", "", "", PROBLEM)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export_suite(cases(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_close_distance_settles_the_assertion_without_uniqueness():
    random = np.random.default_rng(1)
    matrix = random.normal(size=(20, 1)) @ random.normal(size=(1, 20))
    seen = np.where(random.random(matrix.shape) < 0.7, matrix, np.nan)
    truth = cm.ground_truth(problem := cm.MinNorm(dense(seen), cm.TraceNorm()))
    assert truth.unique is None
    assert assert_close_to_optimum(problem, matrix, 1e-9, reference=truth).upper < 1e-8
    with pytest.raises(AssertionError, match="proven to be above"):
        assert_close_to_optimum(problem, matrix * (1 + 1e-8), 1e-9, reference=truth)


def test_a_value_of_weight_zero_does_not_loosen_the_assertion():
    data = cm.Observations([0, 1], [0, 1], [1, 1e12], (2, 2), [1, 0])
    with pytest.raises(AssertionError, match="proven to be above"):
        assert_close_to_optimum(cm.Penalized(data, cm.TraceNorm(), 9.0), np.ones((2, 2)))


@pytest.mark.parametrize("number", [1e200, np.nan])
def test_factors_out_of_range_are_at_any_distance(truth, number):
    assert truth.distance_from(*[np.full((2, 1), number)] * 2) == (0, np.inf)
