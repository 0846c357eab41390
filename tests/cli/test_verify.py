"""`convexmc verify`."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from convexmc.cli import main

FALSE_BOUND = str(Path(__file__).parents[1] / "files" / "format-2-collinear.npz")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("user,a,b\nann,3,0\nbo,0,1\n")


def test_what_solve_saves_is_confirmed_with_exact_bounds(capsys):
    assert main(["solve", "t.csv", "--layout", "wide", "--lam", "2", "-o", "solution.npz"]) == 0
    capsys.readouterr()
    assert main(["verify", "solution.npz", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert Fraction(printed["lower"]) <= Fraction(9, 2) <= Fraction(printed["upper"])
    assert (printed["confirmed"], printed["tol"]) == (True, 1e-6)


def test_the_exit_status_is_1_unless_the_tol_is_proven(capsys):
    assert main(["verify", FALSE_BOUND]) == 1
    assert capsys.readouterr().out.startswith("not confirmed at tol 1e-06")
    assert main(["verify", FALSE_BOUND, "--tol", "1"]) == 0


@pytest.mark.parametrize("name", ["t.csv", "foreign.npz", "cut.npz", "absent.npz"])
def test_a_damaged_or_foreign_file_has_exit_status_2(name, capsys):
    np.savez("foreign.npz", x=np.ones(3))
    Path("cut.npz").write_bytes(Path(FALSE_BOUND).read_bytes()[:-100])
    assert main(["verify", name]) == 2
    assert name in capsys.readouterr().err
