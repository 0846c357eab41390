"""Measurements, constraints, structure, slack, complex values and the softmax, in files."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import convexmc as cm
from convexmc.files import load_readout, read_table
from convexmc.files.suite import read_problem, write_problem
from tests.files.kinds import KINDS


@cache
def solved(kind):
    return cm.solve(KINDS[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_solution_of_each_kind_comes_back_whole_and_certified(kind, tmp_path):
    cm.save(saved := solved(kind), path := tmp_path / "s.npz")
    loaded = cm.load(path)
    assert json.loads(bytes(np.load(path)["header"]))["version"] == 3
    assert loaded.certified
    assert loaded.objective == pytest.approx(saved.objective, rel=1e-12)
    assert np.array_equal(loaded.to_dense(), saved.to_dense())
    assert np.array_equal(loaded.dual, saved.dual)
    assert loaded.problem.loss == saved.problem.loss


@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_problem_of_each_kind_is_strict_json_with_the_same_bounds(kind, tmp_path):
    write_problem(KINDS[kind], path := tmp_path / "p.json")
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 3
    claim = solved(kind).certificate.candidate
    here, back = (cm.certify(one, claim) for one in (KINDS[kind], read_problem(path)))
    assert (back.lower, back.upper) == (here.lower, here.upper)
    assert back.gap <= 1e-6


def test_a_plain_problem_keeps_the_earlier_versions(tmp_path):
    problem = cm.Penalized(KINDS["hankel"].data, cm.TraceNorm(), 1)
    write_problem(problem, tmp_path / "p.json")
    cm.save(cm.solve(problem), tmp_path / "s.npz")
    assert json.loads((tmp_path / "p.json").read_text())["version"] == 1
    assert json.loads(bytes(np.load(tmp_path / "s.npz")["header"]))["version"] == 2


def test_an_export_means_what_the_manual_says_to_a_reader_of_its_own(tmp_path):
    write_problem(KINDS["complex-dense"], tmp_path / "p.json")
    stored = json.loads((tmp_path / "p.json").read_text())
    operator = np.array(stored["operator"]["real"]) + 1j * np.array(stored["operator"]["imag"])
    x = solved("complex-dense").to_dense()
    loss = stored["weights"] @ np.abs(operator @ x.ravel() - stored["values"]) ** 2 / 2
    objective = loss + stored["lam"] * np.linalg.norm(x, "nuc")
    assert objective == pytest.approx(solved("complex-dense").objective, rel=2e-6)
    write_problem(KINDS["complex"], tmp_path / "q.json")
    cells = scipy.io.mmread(tmp_path / "q.data.mtx", spmatrix=False)
    assert np.array_equal(cells.data, KINDS["complex"].data.values)


def changed(fields, changes):
    """The fields with these changes, where None removes one."""
    return {name: x for name, x in (fields | changes).items() if changes.get(name, 0) is not None}


DAMAGE = [
    ("dense", {"operator": None}, "an operator"),
    ("dense", {"operator": [[1.0, 2.0]]}, "operator must have a column for each"),
    ("dense", {"values": [1.0]}, "values has 1"),
    ("dense", {"shape": [3, 4]}, "operator must have a column for each of the 12 cells"),
    ("sparse", {"operator_cols": None}, "operator_cols"),
    ("sparse", {"operator_shape": [5, 2]}, "sparse matrix operator"),
    ("rank-one", {"measurement_left": None}, "measurement_left"),
    ("complex-rank-one", {"measurement_right": None}, "measurement_right"),
    ("constraints", {"constraint_operator_shape": None}, "constraint_operator"),
    ("constraints", {"constraint_high": None}, "constraint_high"),
    ("constraints", {"constraint_low": [0.0, 0.0, 0.0]}, "low has 3 values"),
    ("hankel", {"structure": "circulant"}, "structure must be one of"),
    ("slack", {"slack": -1}, "slack must be"),
    ("softmax", {"loss_parameters": {"group": [1]}}, "group must be"),
]


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        *DAMAGE,
        ("complex-dense", {"operator": {"real": [[1.0]]}}, "operator is no array"),
        ("complex-sparse", {"values": {"real": [1, 2], "imag": [1]}}, "values is no array"),
        ("constraints", {"constraint_low": ["low", 1]}, "constraint_low is no array"),
    ],
)
def test_a_damaged_field_of_an_export_is_refused_by_name(kind, changes, message, tmp_path):
    write_problem(KINDS[kind], path := tmp_path / "p.json")
    path.write_text(json.dumps(changed(json.loads(path.read_text()), changes)))
    with pytest.raises(ValueError, match=f"p.json is damaged.*{message}"):
        read_problem(path)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        *DAMAGE,
        ("hankel", {"dual": [0.0] * 7}, "dual"),
        ("complex", {"left": [[1.0]] * 3}, "left"),
        ("softmax", {"theta": [0.0]}, "effects"),
    ],
)
def test_a_damaged_field_of_an_archive_is_refused_by_name(kind, changes, message, tmp_path):
    cm.save(solved(kind), path := tmp_path / "s.npz")
    arrays = dict(np.load(path))
    header = json.loads(bytes(arrays["header"]))
    in_header = {name: changes[name] for name in changes.keys() & header.keys()}
    arrays["header"] = np.bytes_(json.dumps(changed(header, in_header)).encode())
    np.savez(path, **changed(arrays, {name: changes[name] for name in changes.keys() - in_header}))
    with pytest.raises(ValueError, match=f"s.npz is damaged.*{message}"):
        cm.load(path)


@pytest.mark.parametrize("kind", ["dense", "complex"])
def test_an_archive_that_can_have_no_readout_is_not_called_damaged(kind, tmp_path):
    cm.save(solved(kind), tmp_path / "s.npz")
    with pytest.raises(ValueError, match="has no readout"):
        load_readout(tmp_path / "s.npz")


Z = np.random.default_rng(1).normal(size=(4, 4, 2)) @ [1, 1j]
MIRRORED = {
    "general": Z[:, :3],
    "symmetric": Z + Z.T,
    "hermitian": Z + Z.conj().T,
    "skew-symmetric": Z - Z.T,
}


@pytest.mark.parametrize("layout", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("symmetry", MIRRORED)
def test_complex_matrix_market_from_scipy_is_the_matrix_it_was_given(symmetry, layout, tmp_path):
    scipy.io.mmwrite(path := tmp_path / "z.mtx", layout(MIRRORED[symmetry]), symmetry=symmetry)
    if (symmetry, layout) == ("skew-symmetric", np.asarray):  # SciPy may add the diagonal of zeros
        path.write_text(path.read_text().replace("\n0 0", ""))
    assert np.array_equal(read_table(path).to_dense(), MIRRORED[symmetry])


def test_a_complex_entry_is_a_hole_if_either_part_is_nan_and_is_refused_if_infinite(tmp_path):
    banner = "%%MatrixMarket matrix array complex general\n2 2\n"
    (path := tmp_path / "z.mtx").write_text(banner + "1D0 -2\n-nan(ind) 0\n0 NaN\n0 0\n")
    assert cm.read(path).values.tolist() == [1 - 2j, 0]
    path.write_text(banner + "1 2\n3 1e999\n0 1\n0 0\n")
    with pytest.raises(ValueError, match="must be finite"):
        cm.read(path)


def test_complex_arrays_keep_both_parts_and_their_holes(tmp_path):
    table = np.array([[1 + 2j, np.nan], [-3j, 4]])
    np.save(tmp_path / "single.npy", table.astype(np.complex64))
    scipy.io.savemat(tmp_path / "dense.mat", {"Y": table})
    scipy.io.savemat(tmp_path / "sparse.mat", {"Y": sp.csc_array(np.nan_to_num(table))})
    for name in "single.npy", "dense.mat", "sparse.mat":
        data = cm.read(tmp_path / name)
        cells = set(zip(data.rows, data.cols, data.values, strict=True))
        assert cells == {(0, 0, 1 + 2j), (1, 0, -3j), (1, 1, 4)}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(Z, columns=list("abcd")),
        pd.DataFrame(
            {"a": [1.5, 2.5, 0.5, 1], "b": [0.5, 3.5, 1.5, 2], "c": [1.5, 1, 0.1, 3], "d": Z[0]}
        ),
        pd.DataFrame({"row": [1, 1, 2, 2], "column": [1, 2, 1, 2], "value": Z[0]}),
    ],
)
def test_a_dataframe_of_complex_numbers_is_refused_and_loses_no_part(frame):
    with pytest.raises(ValueError, match="complex"):
        cm.read(frame)


def test_a_complex_optimum_is_exported_within_its_stated_distance(tmp_path):
    u, values, vh = np.linalg.svd(Z)
    problem = cm.Penalized(cm.Observations.from_dense(Z), cm.TraceNorm(), 1)
    write_problem(problem, tmp_path / "p.json", truth=cm.ground_truth(problem))
    stated = json.loads((tmp_path / "p.json").read_text())["optimum"]
    error = scipy.io.mmread(tmp_path / stated["matrix"]) - u * np.maximum(values - 1, 0) @ vh
    assert np.linalg.norm(error) <= stated["distance"] < 1e-5
