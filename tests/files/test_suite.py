import json

import numpy as np
import pytest
import scipy.io

from convexmc.files.suite import export_suite, read_problem
from convexmc.testing import conformance_suite

CASES = conformance_suite("weighted", "huber", "budget") + conformance_suite("max", "hinge", "ball")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "new" / "suite"
    export_suite(CASES, path)
    return path


@pytest.mark.parametrize("case", CASES)
def test_an_exported_problem_comes_back_bit_for_bit(case, folder):
    given, back = case.problem, read_problem(folder / f"{case.name}.json")
    assert (type(back), type(back.norm), back.loss) == (type(given), type(given.norm), given.loss)
    for name in "budget", "radius":
        assert getattr(back, name, None) == getattr(given, name, None)
    for name in "rows", "cols", "values", "weights", "shape":
        assert np.array_equal(getattr(back.data, name), getattr(given.data, name))
    shape = given.data.shape
    assert all(map(np.array_equal, back.norm.weights(shape), given.norm.weights(shape)))
    assert scipy.io.mmread(folder / f"{case.name}.data.mtx", spmatrix=False).nnz == len(given.data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4}, "format version 4.*upgrade"),
        ({"format": "other"}, "no convexmc problem"),
        ({"loss": "cubic"}, "not understood: 'cubic'"),
        ({"lam": 1}, "exactly one of"),
        ({"weights": [1]}, "same length"),
    ],
)
def test_a_file_that_is_not_understood_is_refused(changes, message, folder):
    header = json.loads((folder / f"{CASES[0].name}.json").read_text())
    (folder / "edited.json").write_text(json.dumps(header | changes))
    with pytest.raises(ValueError, match=f"edited.json .*{message}"):
        read_problem(folder / "edited.json")
