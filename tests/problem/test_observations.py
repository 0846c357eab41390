"""Observations keep exactly what they were given, or say what is wrong with it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import convexmc as cm

NAN, INF = np.nan, np.inf


def triples(data):
    return sorted(zip(data.rows.tolist(), data.cols.tolist(), data.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, NAN]}, r"values must be finite, but values\[1\] is NaN"),
        ({"values": [-INF, 1]}, r"values must be finite, but values\[0\] is -inf"),
        ({"values": np.ma.array([1, 2], mask=[0, 1])}, r"values\[1\] is NaN"),
        ({"weights": [1j, 1]}, "weights must hold real numbers"),
        ({"values": ["a", "b"]}, "values must hold real numbers"),
        ({"values": [[1, 2]]}, "values must be 1-dimensional"),
        ({"rows": [0, -1]}, r"out of range.*rows\[1\] is -1"),
        ({"cols": [0, 2], "shape": (2, 2)}, r"out of range.*below 2.*cols\[1\] is 2"),
        ({"rows": [0, 0.5]}, "rows must be whole numbers"),
        ({"rows": [0, NAN]}, r"rows\[1\] is NaN"),
        ({"rows": [0, INF]}, "rows is out of range"),
        ({"rows": ["a", "b"]}, "rows must be a 1-dimensional array of integers"),
        ({"rows": [0]}, "same length, but rows has 1, cols has 2"),
        ({"weights": [1]}, "same length.*weights has 1"),
        ({"weights": [1, -2]}, r"weights must not be negative, but weights\[1\] is -2"),
        ({"weights": [1, NAN]}, "weights must be finite"),
        ({"weights": [0, 0]}, "no observations"),
        ({"rows": [], "cols": [], "values": []}, "no observations"),
        ({"shape": (2, 0)}, "shape must be two positive integers"),
        ({"shape": 2}, "shape must be two positive integers"),
        ({"row_labels": ["a"]}, "row_labels must have length 2"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        cm.Observations(**{"rows": [0, 1], "cols": [0, 1], "values": [1, 2], **change})


def test_absurd_dimensions_are_refused_with_the_way_out():
    with pytest.raises(cm.TooLargeError, match="return_inverse"):
        cm.Observations([10**12], [0], [1])


@pytest.mark.parametrize("shape", [None, (19_000_000, 19_000_000), (3, 19_000_000)])
def test_a_huge_side_with_next_to_no_observations_is_refused(shape):
    with pytest.raises(cm.TooLargeError, match=r"with 3 observations.*return_inverse"):
        cm.Observations([0, 1, 2], [0, 1, 18_999_999], [1, 2, 3], shape)


def test_a_long_side_is_accepted_when_there_are_observations_for_it():
    rows = np.arange(1_000_000) * 3
    assert cm.Observations(rows, 0 * rows, rows).shape == (2_999_998, 1)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", object])
def test_pandas_na_is_a_missing_cell(dtype):
    frame = pd.DataFrame([[1, pd.NA], [0, 4]], dtype=dtype)
    data = cm.Observations.from_dense(frame)
    assert (list(data.rows), list(data.cols), list(data.values)) == (
        [0, 1, 1],
        [0, 0, 1],
        [1, 0, 4],
    )


def test_the_arrays_are_private_copies_that_cannot_be_changed():
    given = np.array([0, 1]), np.array([1, 0]), np.array([1.0, 2.0]), np.array([1.0, 1.0])
    data = cm.Observations(*given[:3], weights=given[3])
    for mine, kept in zip(given, (data.rows, data.cols, data.values, data.weights), strict=True):
        assert mine.flags.writeable
        assert not kept.flags.writeable
        assert not np.shares_memory(mine, kept)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_narrow_types_are_widened(dtype):
    data = cm.Observations(*np.array([[255], [255], [200]], dtype))
    assert (data.shape, triples(data)) == ((256, 256), [(255, 255, 200)])
    assert (data.rows.dtype, data.values.dtype) == (np.int64, np.float64)


def test_nan_and_masked_cells_of_a_table_are_missing_but_zero_is_not():
    data = cm.Observations.from_dense(np.ma.array([[0, NAN, 5]], mask=[[0, 0, 1]]))
    assert (data.shape, triples(data)) == ((1, 3), [(0, 0, 0)])


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_a_stored_zero_is_an_observation(layout):
    matrix = sp.coo_array(([0.0, 2.0], ([0, 1], [1, 0])), shape=(3, 2)).asformat(layout)
    data = cm.Observations.from_sparse(matrix)
    assert (data.shape, triples(data)) == ((3, 2), [(0, 1, 0), (1, 0, 2)])


def test_stored_duplicates_are_not_summed():
    matrix = sp.coo_array(([1.0, 3.0], ([0, 0], [0, 0])))
    assert triples(cm.Observations.from_sparse(matrix)) == [(0, 0, 1), (0, 0, 3)]


@pytest.mark.parametrize(
    ("build", "given", "message"),
    [
        (cm.Observations.from_dense, [[1, INF]], r"table\[0, 1\] is inf"),
        (cm.Observations.from_dense, [[NAN]], "no observations"),
        (cm.Observations.from_dense, [1, 2], "2-dimensional"),
        (cm.Observations.from_dense, sp.eye_array(2), "use Observations.from_sparse"),
        (cm.Observations.from_sparse, np.eye(2), "from_dense"),
        (cm.Observations.from_sparse, sp.eye_array(2, format="dia"), "COO or CSR"),
        (cm.Observations.from_sparse, sp.eye_array(2).tobsr((2, 2)), "COO or CSR"),
    ],
)
def test_the_wrong_kind_of_table_is_refused(build, given, message):
    with pytest.raises(ValueError, match=message):
        build(given)


def test_a_line_seen_only_with_weight_zero_is_empty():
    data = cm.Observations([0, 0, 1], [0, 0, 1], [1, 2, 3], (3, 2), [1, 2, 0])
    assert (data.row_totals.tolist(), data.col_totals.tolist()) == ([3, 0, 0], [3, 0])
    assert (data.empty_rows.tolist(), data.empty_cols.tolist()) == ([1, 2], [1])


def test_a_subset_keeps_the_shape_weights_and_labels():
    data = cm.Observations([0, 1], [0, 1], [1, 2], weights=[3, 4], row_labels="ab", col_labels="xy")
    part = data.subset([0]).with_values([7])
    assert (part.shape, triples(part), part.weights.tolist()) == ((2, 2), [(0, 0, 7)], [3])
    assert part.cell_name(0) == "(a, x)"


def test_even_a_frozen_array_is_copied_unless_it_is_handed_over():
    values = np.array([1.0, 2.0])
    view = values[:]
    values.flags.writeable = False
    data = cm.Observations([0, 1], [0, 1], values)
    view[0] = 9
    assert data.values.tolist() == [1, 2]
    assert np.shares_memory(cm.Observations([0, 1], [0, 1], values, copy=False).values, values)
