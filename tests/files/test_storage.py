"""A saved solution comes back whole, and is believed only as far as it can be proven again."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import convexmc as cm
from convexmc.files.storage import read_archive

# diag(3, 1), fully observed, with the trace norm and lam = 2: X = diag(1, 0), objective 4.5.
FORMAT_1 = Path(__file__).with_name("format-1.npz")
DATA = cm.Observations(
    [0, 0, 1, 2, 2],
    [0, 1, 1, 0, 0],
    [1, -1, 1, -1, -1],
    (4, 2),
    [1, 2, 1, 0.5, 1],
    row_labels=["007", "NA", "Zoë", ""],
    col_labels=[np.int64(3), 8],
)
PROBLEMS = [
    cm.Penalized(DATA, cm.TraceNorm(), 0.2, cm.Huber(0.3)),
    cm.NormBall(DATA, cm.WeightedTraceNorm.empirical(DATA), 0.4),
    cm.MinNorm(DATA, cm.MaxNorm(), 0.5),
    cm.Penalized(DATA, cm.TraceNorm(), 99),
    *(
        cm.Penalized(DATA, cm.TraceNorm(), 0.3, loss())
        for loss in cm.LOSSES.values()
        if loss is not cm.Poisson
    ),
    cm.Penalized(DATA.with_values([0, 3, 1, 7, 2]), cm.TraceNorm(), 0.3, cm.Poisson()),
    cm.Penalized(DATA, cm.TraceNorm(), 0.3, cm.ByColumn([cm.Huber(0.3), cm.Logistic()])),
]


@pytest.fixture
def altered(tmp_path):
    def write(header=(), **changes):
        with np.load(FORMAT_1) as stored:
            arrays = dict(stored)
        arrays["header"] = np.bytes_(json.dumps(json.loads(arrays["header"].item()) | dict(header)))
        np.savez(tmp_path / "altered.npz", **arrays | changes)
        return tmp_path / "altered.npz"

    return write


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_loaded_solution_is_the_saved_one_and_is_still_certified(tmp_path, problem):
    saved = cm.solve(problem)
    cm.save(saved, tmp_path / "solution")
    loaded = cm.load(tmp_path / "solution")
    assert loaded.certified
    assert loaded.objective == pytest.approx(saved.objective, rel=1e-12)
    np.testing.assert_allclose(loaded.to_dense(), saved.to_dense(), atol=1e-12)
    assert (type(loaded.problem), loaded.problem.loss) == (type(problem), problem.loss)
    data = loaded.problem.data
    assert (data.row_labels, data.col_labels) == (DATA.row_labels, (3, 8))


def test_format_1_still_opens():
    loaded = cm.load(FORMAT_1)
    assert loaded.certified
    assert loaded.lower_bound <= 4.5 <= loaded.objective
    np.testing.assert_allclose(loaded.to_dense(), [[1, 0], [0, 0]], atol=1e-6)
    assert loaded.problem.data.row_labels == ("007", "Zoë")


# The predictions of two completions before they were saved, at rows 0, 1, 2 (empty) and a new one,
# in columns 1, 3 (empty), 4 and a new one. Both have a gain, and the 40 is clipped.
PREDICTED = {
    "format-1-ratings.npz": [
        [4.0031629164, 3.7229826713, 4.1089281286, 3.7229826713],
        [1.8180879356, 2.0145484142, 1.0197304762, 2.0145484142],
        [3.0358628733, 3.0357142857, 3.0351927835, 3.0357142857],
        [3.0358628733, 3.0357142857, 3.0351927835, 3.0357142857],
    ],
    "format-1-scaled.npz": [
        [40.0, 68.6071428571, 405.484805755, 68.6071428571],
        [17.9324151502, 68.6071428571, 97.5128227091, 68.6071428571],
        [30.9090909091, 68.6071428571, 283.3333333333, 68.6071428571],
        [30.9090909091, 68.6071428571, 283.3333333333, 68.6071428571],
    ],
}


@pytest.mark.parametrize("name", PREDICTED)
def test_a_readout_in_format_1_predicts_what_it_did_when_saved(name, tmp_path):
    stored, again = FORMAT_1.with_name(name), tmp_path / "again.npz"
    cm.save(cm.load(stored), again, cm.load_readout(stored))
    for path in stored, again:
        found = cm.load_readout(path).predict(cm.load(path), [[0], [1], [2], [99]], [1, 3, 4, 99])
        np.testing.assert_allclose(found, PREDICTED[name], rtol=1e-9)


@pytest.mark.parametrize("change", [{"left": np.ones((2, 1))}, {"dual": np.ones(4)}])
def test_an_altered_answer_loses_its_certificate(altered, change):
    loaded = cm.load(altered(**change))
    assert not loaded.certified
    assert loaded.status != cm.Status.CERTIFIED
    assert loaded.lower_bound <= 4.5 <= loaded.objective


def test_a_newer_format_asks_for_an_upgrade(altered):
    with pytest.raises(ValueError, match=r"version 4.*upgrade"):
        cm.load(altered({"version": 4}))


@pytest.mark.parametrize("change", [{"dual": np.array([None] * 4)}, {"rows": np.zeros(1)}])
def test_pickled_or_mismatched_arrays_are_refused(altered, change):
    with pytest.raises(ValueError, match="damaged"):
        cm.load(altered(**change))


def test_a_cut_or_corrupted_file_is_refused_or_unharmed(tmp_path):
    content, path, outcomes = FORMAT_1.read_bytes(), tmp_path / "bad.npz", set()
    for at in range(0, len(content), 17):
        for damaged in (content[:at], content[:at] + b"\xff" + content[at + 1 :]):
            path.write_bytes(damaged)
            try:
                outcomes.add(round(cm.load(path).objective, 6))
            except ValueError as error:
                outcomes.add("damaged" in str(error))
    assert outcomes == {True, 4.5}


def test_no_flipped_bit_in_a_header_changes_what_is_loaded(tmp_path):
    # The arrays are longer than zipfile's buffer, and a lost readout would pass for a plain one.
    path, values = tmp_path / "a.npz", np.arange(700.0)
    np.savez(path, values=values, gain=2.0, last=values)
    content = path.read_bytes()
    for at in {
        k + j for k in range(len(content)) if content.startswith(b"PK", k) for j in range(190)
    }:
        for bit in (1, 4, 16, 64) if at < len(content) else ():
            path.write_bytes(content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :])
            with suppress(ValueError):
                found = {name: x.tolist() for name, x in read_archive(path).items()}
                assert found == {"values": [*values], "gain": 2, "last": [*values]}


def test_a_solution_with_a_probabilistic_bound_is_still_certified_when_loaded(tmp_path):
    # A diagonal matrix, with one value just short of the threshold: the hardest case for Lanczos.
    values = np.append([3, 2, 1 - 1e-7], np.linspace(0.5, 0.01, 3100))
    cells = np.arange(len(values))
    problem = cm.Penalized(cm.Observations(cells, cells, values), cm.TraceNorm(), 1)
    cm.save(cm.solve(problem), tmp_path / "x.npz")
    loaded = cm.load(tmp_path / "x.npz")
    assert (loaded.bound, loaded.certified) == ("probabilistic", True)
    assert loaded.objective == pytest.approx(2.5 + 1.5 + values[2:] @ values[2:] / 2)
