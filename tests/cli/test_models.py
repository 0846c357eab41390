"""`solve` with effects, features and bounds, against values from a separate SDP."""

import json

import cvxpy as cp
import numpy as np
import pytest

from convexmc.cli import main

T = "user,a,b,c,d\nann,5,3,,1\nbo,4,,1,1\ncy,1,1,,5\ndi,,1,5,4\n"
FEATURES = "user,x,y\ncy,0,2\nann,1,0\nnew,7,7\ndi,1,2\nbo,1,1\n"


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(T)
    (tmp_path / "a.csv").write_text(FEATURES)
    (tmp_path / "few.csv").write_text(FEATURES.replace("bo,1,1\n", ""))
    (tmp_path / "text.csv").write_text("user,x,sex\nann,1,F\nbo,2,M\ncy,0,M\ndi,1,F\n")
    (tmp_path / "yes.csv").write_text(
        "user,x,y\nann,True,False\nbo,False,True\ncy,True,True\ndi,True,False\n"
    )
    np.save(tmp_path / "yes.npy", [[1, 0], [0, 1], [1, 1], [1, 0]])
    np.save(tmp_path / "a.npy", [[1, 0], [1, 1], [0, 2], [1, 2]])

    def run(flags):
        status = main(["solve", "t.csv", "--lam", "1", "--json", *flags.split()])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return run


@pytest.mark.parametrize(
    ("flags", "optimum"),
    [
        ("--effects", 5.653820),
        ("--effects rows,cols", 5.653820),
        ("--effects --ridge 1", 6.323726),
        ("--bounds 1.5 4", 16.782430),
        ("--bounds 1.5,4", 16.782430),
        ("--bounds -9 none", 15.895446),
        ("--row-features a.csv", 11.793058),
        ("--row-features a.npy", 11.793058),
    ],
)
def test_each_flag_states_its_problem(solve, flags, optimum):
    assert solve(flags)["objective"] == pytest.approx(optimum, rel=2e-6)


def test_bounds_with_features_are_solved(solve):
    table = np.genfromtxt(T.splitlines(), delimiter=",")[1:, 1:]
    x, seen = cp.Variable((2, 4)), np.nonzero(~np.isnan(table))
    predicted = np.load("a.npy") @ x
    objective = cp.sum_squares(predicted[seen] - table[seen]) / 2 + cp.normNuc(x)
    optimum = cp.Problem(cp.Minimize(objective), [predicted >= 1, predicted <= 5]).solve("CLARABEL")
    found = solve("--row-features a.csv --bounds 1 5")
    assert found["objective"] == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("center", ["none", "mean", "offsets"])
def test_bounds_are_in_the_units_of_the_file(solve, center):
    solve(f"--bounds 2 3.5 --center {center} -o fit.npy")
    fit = np.load("fit.npy")
    assert (fit.min(), fit.max()) == pytest.approx((2, 3.5), abs=1e-5)


def test_true_and_false_as_features_are_1_and_0(solve):
    assert (
        solve("--row-features yes.csv")["objective"] == solve("--row-features yes.npy")["objective"]
    )


def test_the_json_has_the_effects(solve):
    assert len(solve("--effects")["effects"]["rows"]) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ridge 1", "add --effects"),
        ("--effects row", "any of mean,rows,cols"),
        ("--bounds 1", "two numbers"),
        ("--bounds 4 1", "--bounds must have low <= high"),
        ("--row-features few.csv", "no line for 'bo'"),
        ("--row-features text.csv", "text.csv: column sex holds text"),
        ("--row-features a.csv --norm weighted", "use --norm trace or max"),
        ("--row-features a.csv -o a.csv", "a.csv"),
    ],
)
def test_a_wrong_flag_is_named(solve, flags, message):
    assert message in solve(flags)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("--effects", [3, 3, 3, 4]), ("--bounds 4 5", [4] * 4)],
)
def test_an_unseen_id_gets_the_fitted_effects_within_the_bounds(solve, tmp_path, flags, expected):
    """The table is 4 ± 1 by row ± 1 by column."""
    (tmp_path / "t.csv").write_text("user,a,b\nann,2,4\nbo,4,6\ned,,\n")
    (tmp_path / "p.csv").write_text("ed,a\nnew,a\nann,z\nnew,z\n")
    solve(f"{flags} --predict p.csv -o out.csv")
    found = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=2)
    assert found == pytest.approx(expected, abs=1e-4)
