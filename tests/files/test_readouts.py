"""A saved completion predicts what it did."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexmc as cm
from convexmc.files.storage import read_archive
from tests.completion.samples import low_rank, mixed_frame

TABLE = low_rank()[1]
EMPTY_ROW = np.vstack([TABLE, np.full((1, 16), np.nan)])
COUNTS = np.round(np.exp(TABLE))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (np.exp(4 * EMPTY_ROW), {"log": True}),
        (np.c_[TABLE, TABLE[:, 0] * 2], {}),
        (EMPTY_ROW, {"features": "pattern", "lam": 2}),
        (TABLE, {"features": "column-order", "lam": 0.1}),
        (COUNTS, {"loss": cm.Poisson(), "center": "mean", "scale": True}),
        (mixed_frame(60)[1], {}),
        (TABLE, {"features": "covariance", "lam": 1}),
        (TABLE[:16], {"structure": "symmetric"}),
    ],
    ids=["logarithms", "doubled", "pattern", "order", "rates", "categories", "covariance", "tied"],
)
def test_every_part_of_a_readout_is_stored(table, options, tmp_path):
    found, path = cm.complete(table, **{"lam": 20, "folds": 2} | options), tmp_path / "x.npz"
    cm.save(found.solution, path, found.readout)
    cells = np.indices(np.add(found.data.shape, 1))
    assert_allclose(cm.load_readout(path).predict(cm.load(path), *cells), found.predict(*cells))
    assert_allclose(cm.load_readout(path).interval(cm.load(path), *cells), found.interval(*cells))


def test_labels_in_format_1_predict_what_they_did_when_saved():
    path = Path(__file__).with_name("readout-1-labels.npz")
    found = cm.load_readout(path).predict(cm.load(path), [[0], [1], [2], [9]], range(8))
    assert_array_equal(found, np.where(np.outer([1, 1, 0, 0], np.arange(8) == 4), 1, -1))


def test_a_readout_of_version_2_predicts_what_it_did_and_claims_no_interval():
    path = Path(__file__).with_name("readout-2-mixed.npz")  # with logarithms and exact relations
    readout, solution, then = (
        cm.load_readout(path),
        cm.load(path),
        np.load(path.with_suffix(".npy")),
    )
    assert_allclose(readout.predict(solution, *np.indices(then.shape)), then, rtol=1e-12)
    assert readout.interval(solution, 0, 0) == (-np.inf, np.inf)


@pytest.mark.parametrize(("kinds", "version"), [("number", 2), ("count", 3)])
def test_a_readout_that_an_older_reader_would_misread_has_version_3(kinds, version, tmp_path):
    found, path = cm.complete(COUNTS, kinds=kinds, lam=20, folds=2), tmp_path / "x.npz"
    cm.save(found.solution, path, found.readout)
    assert json.loads(bytes(read_archive(path)["header"]))["version"] == version
    assert cm.verify(path).confirmed


def test_a_stored_readout_of_labelled_data_refuses_an_id_for_a_position(tmp_path):
    data = cm.Observations([0, 0, 1], [0, 1, 0], [1, 2, 2], col_labels=[58559, 79132])
    found, path = cm.complete(data, lam=1), tmp_path / "x.npz"
    cm.save(found.solution, path, found.readout)
    with pytest.raises(ValueError, match="cols takes positions from 0 to 1"):
        cm.load_readout(path).predict(cm.load(path), 1, 58559)
