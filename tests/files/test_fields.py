"""Effects, features and bounds come back whole from a saved solution and an exported problem."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from convexmc.files.suite import read_problem, write_problem

HERE = Path(__file__).parent
T = cm.Observations.from_dense([[5, 3, None, 1], [4, None, 1, 1], [1, 1, None, 5], [None, 1, 5, 4]])
A = np.array([[1, 0], [1, 1], [0, 2], [1, 2]])
OPTIONS = {
    "effects": {"effects": cm.Effects(mean=False, ridge=([1, 0, 2, 0], 0.5))},
    "covariates": {"effects": cm.Effects(rows=False, covariates=np.arange(12.0)[:, None] ** 2)},
    "features": {"features": cm.Features(A, sp.csr_array(A[::-1])), "effects": cm.Effects()},
    "bounds": {"bounds": (np.array([[2.0], [-np.inf], [3], [1]]), None)},
}
PROBLEMS = {name: cm.Penalized(T, cm.TraceNorm(), 1, **own) for name, own in OPTIONS.items()}
PROBLEMS["ordinal"] = cm.ordinal(T, cm.MaxNorm(), 2)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_a_saved_solution_is_proven_anew_and_predicts_the_same(problem, tmp_path):
    cm.save(saved := cm.solve(problem), tmp_path / "s.npz")
    loaded = cm.load(tmp_path / "s.npz")
    assert loaded.certified
    assert np.array_equal(loaded.to_dense(), saved.to_dense())
    assert np.array_equal(loaded.effects.coefficients, saved.effects.coefficients)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_an_exported_problem_is_strict_json_and_has_the_same_bounds(problem, tmp_path):
    write_problem(problem, path := tmp_path / "p.json")
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 2
    claim = cm.solve(problem).certificate.candidate
    here, back = (cm.certify(one, claim) for one in (problem, read_problem(path)))
    assert (back.lower, back.upper) == (here.lower, here.upper)


@pytest.mark.parametrize(
    ("name", "optimum"),
    [("ridge", 6.323726), ("bounds", 16.782430), ("features", 11.793058), ("ordinal", 6.795531)],
)
def test_format_2_still_opens(name, optimum):
    loaded = cm.load(HERE / f"format-2-{name}.npz")
    assert loaded.certified
    assert loaded.objective == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize(("version", "optimum"), [(1, 15.895446), (2, 6.323726)])
def test_an_exported_problem_of_each_version_still_opens(version, optimum):
    problem = read_problem(HERE / f"format-{version}.json")
    assert cm.solve(problem).objective == pytest.approx(optimum, rel=2e-6)
