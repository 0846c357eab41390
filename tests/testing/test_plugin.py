import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import convexmc as cm
from convexmc.testing import conformance_suite
from convexmc.testing.plugin import Assertion

ROOT = Path(__file__).parents[2]
TESTS = """
import os
import numpy as np, pytest
import convexmc as cm

DATA = cm.Observations.from_dense([[5.0, 1], [2, np.nan]])

if os.environ["SOLVES"] == "no":
    import convexmc.oracle.verdict
    convexmc.oracle.verdict.solve = None

@pytest.mark.parametrize("lam", [1, 2])
def test_mine(lam, assert_optimal):
    problem = cm.Penalized(DATA, cm.TraceNorm(), lam)
    x = cm.solve(problem, tol=1e-10).to_dense()
    assert_optimal(problem, x)
    assert_optimal(problem, x + float(os.environ["ERROR"]) * (lam == 2) * np.eye(2))
"""


@pytest.fixture
def run(tmp_path):
    """pytest in a folder of its own, with only the plugins that are named."""

    def run(*flags, error=0, solves="yes"):
        names = {"ERROR": str(error), "SOLVES": solves, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_convexmc", *flags]
        environment = os.environ | names | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    return run


def test_a_run_that_does_not_use_the_plugin_loads_no_numpy_and_prints_nothing(run, tmp_path):
    code = "import sys\ndef test():\n    assert not {'numpy', 'convexmc'} & sys.modules.keys()"
    (tmp_path / "test_other.py").write_text(code)
    status, printed = run()
    assert (status, "convexmc" in printed) == (0, False)


def test_a_test_may_record_any_property_of_its_own(run, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "def test(record_property, request):\n"
        "    record_property('convexmc', '0.1.0')\n"
        "    record_property('convexmc', {'name': 'mine'})\n"
        "    request.node.user_properties.append('no pair')\n"
    )
    status, printed = run()
    assert (status, "convexmc" in printed) == (0, False), printed


def test_a_verbose_summary_lists_the_optimal_cases_too(run, tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    status, printed = run("-vv")
    assert (status, printed.count("new         test_mine.py")) == (0, 4), printed


def test_the_baseline_the_cache_and_the_summary_work_across_runs_and_workers(run, tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    status, printed = run("-p", "xdist", "-n", "2", "--convexmc-update", error=0.1)
    assert status == 0, printed
    assert printed.count("3 of 4 optimal; wrote 4 cases") == 1
    baseline = (tmp_path / "convexmc-baseline.json").read_text()
    assert json.loads(baseline)["cases"]["test_mine.py::test_mine[2] #2"]["excess"] > 1e-4

    status, printed = run(error=0.1, solves="no")
    assert status == 0, printed
    assert "same        test_mine.py::test_mine[2] #2" in printed

    for entry in (tmp_path / ".pytest_cache" / "v" / "convexmc").iterdir():
        entry.write_text(entry.read_text()[:200] + '"')
    status, printed = run(error=0.2)
    assert (status, "1 failed, 1 passed" in printed) == (1, True)
    assert "AssertionError: worse: excess" in printed
    assert (tmp_path / "convexmc-baseline.json").read_text() == baseline


class Cache(dict):
    set = dict.__setitem__


def test_the_cache_keeps_weights_effects_and_bounds_and_drops_another_problem(monkeypatch):
    problem = conformance_suite("max", "squared", "penalized", "effects+bounds")[0].problem
    other = conformance_suite("trace", "squared", "penalized")[0].problem
    solution, cache = cm.solve(problem, tol=1e-7), Cache()
    answer = (solution.left, solution.right), solution.effects
    assert solution.certificate.candidate.binding.nnz

    def run(*args):
        return Assertion("test", {}, False, cache, lambda _: None)(*args)

    run(problem, answer)
    with monkeypatch.context() as patch:
        patch.setattr("convexmc.oracle.verdict.solve", None)
        assert run(problem, answer)
    assert run(other, cm.solve(other).to_dense())
