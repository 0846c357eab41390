import io
import struct
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import savemat

import convexmc as cm

Y = np.array([[1, 2, np.nan], [4, 0, 6]])
CELLS = [(0, 0, 1), (0, 1, 2), (1, 0, 4), (1, 1, 0), (1, 2, 6)]
YEARS = np.arange(2000.0, 2003)
HEADER = 128  # the bytes before a file's first variable
CLASS = HEADER + 16  # the byte that has the class of that variable


def saved(**variables):
    savemat(file := io.BytesIO(), variables)
    return bytearray(file.getvalue())


def cells(data):
    return sorted(zip(data.rows.tolist(), data.cols.tolist(), data.values.tolist(), strict=True))


def test_a_dense_matrix_has_nan_in_its_holes_and_a_sparse_one_stores_its_observations(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": [[1, np.nan], [0, 2]], "lambda": 3, "about": "x"})
    assert cells(cm.read(path)) == [(0, 0, 1), (1, 0, 0), (1, 1, 2)]
    savemat(path, {"Y": sp.csc_array([[1.0, 0, 0], [0, 2, 0]])}, do_compression=True)
    assert (cells(cm.read(path)), cm.read(path).shape) == ([(0, 0, 1), (1, 1, 2)], (2, 3))


def test_one_of_several_matrices_must_be_named(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": np.eye(3), "mask": np.ones((2, 3), bool)})
    for options in {}, {"sheet": "Z"}:
        with pytest.raises(ValueError, match='the matrices Y, mask; name one, as in sheet="Y"'):
            cm.read(path, **options)
    assert cm.read(path, sheet="mask").shape == (2, 3)


def test_a_file_of_version_7_3_or_with_no_numbers_is_refused_with_the_way_out(tmp_path):
    savemat(path := tmp_path / "y.mat", {"about": "x", "s": {"name": "y"}})
    with pytest.raises(ValueError, match="no array of numbers"):
        cm.read(path)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(ValueError, match="save it with the option -v7"):
        cm.read(path)


@pytest.mark.parametrize(
    ("holder", "name"),
    [
        ({"Y": Y, "lam": 2}, "v.Y"),
        ({"inner": {"Y": Y}}, "v.inner.Y"),
        (np.array([["text", Y], [3, "text"]], dtype=object), "v{3}"),
        (np.array([(1,), (Y,)], dtype=[("Y", object)]), "v(2).Y"),
    ],
)
def test_a_matrix_in_a_struct_or_cell_is_not_passed_over_and_has_its_matlab_name(
    tmp_path, holder, name
):
    savemat(path := tmp_path / "y.mat", {"years": YEARS, "v": holder})
    with pytest.raises(ValueError, match="name one") as error:
        cm.read(path)
    assert f'{name}, years; name one, as in sheet="{name}"' in str(error.value)
    assert cells(cm.read(path, sheet=name)) == CELLS


def test_settings_text_and_empty_arrays_do_not_compete_with_the_matrix(tmp_path):
    names = np.array(["a", "bc"], dtype=object)
    found = {"s": {"Y": Y, "tol": 0.1, "start": np.zeros((0, 0))}, "names": names}
    savemat(path := tmp_path / "y.mat", found)
    assert cells(cm.read(path)) == CELLS


@pytest.mark.parametrize("data", [1j * Y, sp.csc_array(1j * np.eye(2, 3)), np.ones((2, 3, 4))])
def test_data_that_are_no_real_matrix_do_not_lose_to_their_mask(tmp_path, data):
    savemat(path := tmp_path / "y.mat", {"Z": data, "mask": ~np.isnan(Y)})
    with pytest.raises(ValueError, match="the matrices Z, mask"):
        cm.read(path)
    if data.ndim == 2:
        assert cm.read(path, sheet="Z").is_complex
    else:
        with pytest.raises(ValueError, match="Z has 3 dimensions"):
            cm.read(path, sheet="Z")


def test_a_matlab_table_does_not_lose_to_a_vector_but_a_string_is_passed_over(tmp_path):
    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matlab_object(kind):
        flags = element(6, struct.pack("=II", 17, 0))
        names = b"".join(element(1, text) for text in (b"T", b"MCOS", kind))
        return element(14, flags + names + saved(x=np.ones((6, 1), np.uint32))[HEADER:])

    (path := tmp_path / "y.mat").write_bytes(saved(years=YEARS) + matlab_object(b"table"))
    with pytest.raises(ValueError, match="years, a table"):
        cm.read(path)
    path.write_bytes(saved(Y=Y) + matlab_object(b"string"))
    assert cells(cm.read(path)) == CELLS


def test_a_sparse_mask_from_octave_does_not_spoil_the_matrix_beside_it(tmp_path):
    mask = saved(mask=sp.csc_array(~np.isnan(Y)))
    mask[CLASS] = 9  # Octave calls it uint8, and not sparse
    (path := tmp_path / "y.mat").write_bytes(mask + saved(Y=Y)[HEADER:])
    assert cells(cm.read(path, sheet="Y")) == CELLS
    with pytest.raises(ValueError, match=r"cannot read mask .* full\(mask\)"):
        cm.read(path, sheet="mask")


def test_a_file_of_version_4_is_read(tmp_path):
    savemat(path := tmp_path / "y.mat", {"Y": Y, "lam": 2}, format="4")
    assert cells(cm.read(path)) == CELLS


def test_a_script_with_no_main_guard_runs_once_and_outlives_a_crash_of_the_reader(tmp_path):
    damaged = saved(Y=Y)
    damaged[HEADER + 48] ^= 1  # the type of the values becomes one that does not exist
    (tmp_path / "damaged.mat").write_bytes(damaged)
    (tmp_path / "whole.mat").write_bytes(saved(Y=Y))
    (tmp_path / "script.py").write_text(
        "import convexmc as cm\n"
        "print(cm.read('whole.mat'))\n"
        "try:\n"
        "    cm.read('damaged.mat')\n"
        "except ValueError as error:\n"
        "    print(error)\n"
    )
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    whole, refusal = done.stdout.splitlines()
    assert (whole, done.stderr) == ("Observations(5 in 2 x 3)", "")
    assert refusal.startswith("damaged.mat: ")


def test_a_sparse_matrix_with_an_index_outside_it_is_refused(tmp_path):
    damaged = saved(Y=sp.csc_array(np.eye(2)))
    damaged[HEADER + 56] = 7  # the first row index
    (path := tmp_path / "y.mat").write_bytes(damaged)
    with pytest.raises(ValueError, match="cannot read Y"):
        cm.read(path)
