import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import savemat

import convexmc as cm


def cells(data):
    return sorted(zip(data.rows.tolist(), data.cols.tolist(), data.values.tolist(), strict=True))


def test_a_dense_matrix_has_nan_in_its_holes_and_a_sparse_one_stores_its_observations(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": [[1, np.nan], [0, 2]], "lambda": 3, "about": "x"})
    assert cells(cm.read(path)) == [(0, 0, 1), (1, 0, 0), (1, 1, 2)]
    savemat(path, {"Y": sp.csc_array([[1.0, 0, 0], [0, 2, 0]])}, do_compression=True)
    assert (cells(cm.read(path)), cm.read(path).shape) == ([(0, 0, 1), (1, 1, 2)], (2, 3))


def test_one_of_several_matrices_must_be_named(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": np.eye(2), "mask": np.ones((2, 3), bool)})
    for options in {}, {"sheet": "Z"}:
        with pytest.raises(ValueError, match='the matrices Y, mask; name one, as in sheet="Y"'):
            cm.read(path, **options)
    assert cm.read(path, sheet="mask").shape == (2, 3)


def test_a_file_of_version_7_3_or_with_no_real_matrix_is_refused_with_the_way_out(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": 1j * np.eye(2), "s": {"Y": np.eye(2)}})
    with pytest.raises(ValueError, match="no real matrix"):
        cm.read(path)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(ValueError, match="save it with the option -v7"):
        cm.read(path)
