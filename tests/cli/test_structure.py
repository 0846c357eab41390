"""The commands with a structure, a slack, complex files and exported problems."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import convexmc as cm
from convexmc.cli import main
from convexmc.files.suite import write_problem
from tests.files.kinds import KINDS

# Its singular values are 3 and 1, so with lam = 1/2 the optimum is 1/4 + (5/2 + 1/2)/2.
U, V = np.array([[1, 1j], [1j, 1]]) / np.sqrt(2), np.array([[0.6, 0.8j], [0.8, -0.6j]])
Z, BEST, OPTIMUM = U * [3, 1] @ V, U * [2.5, 0.5] @ V, 1.75
READERS = {"npy": np.load, "mtx": scipy.io.mmread, "mat": lambda name: scipy.io.loadmat(name)["X"]}
WRITERS = {
    "npy": np.save,
    "mtx": scipy.io.mmwrite,
    "mat": lambda name, matrix: scipy.io.savemat(name, {"X": matrix}),
}


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("z.npy", Z)
    np.save("y.npy", [[1.0, 4.0], [2.0, 1.0]])
    Path("pairs.csv").write_text("2,1\n1,2\n")

    def command(line, status=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out + err

    return command


@pytest.mark.parametrize(
    ("flags", "optimum"),
    [
        # The symmetric part has the eigenvalues 4 and −2, and the rest costs 1.
        ("--lam 1 --structure symmetric", 1 + 3.5 + 1.5),
        ("--lam 1 --structure hankel", 1 + 3.5 + 1.5),
        ("--lam 1 --structure semidefinite", 1 + 3.5 + 2),
        # It is Toeplitz, and its singular values have the sum 6 and are both above 1.
        ("--lam 1 --structure toeplitz", 6 - 1),
        # Each cell may move by 1, and [[0, 3], [1, 0]] meets the bound |x₁₂| + |x₂₁|.
        ("--budget 0 --slack 0.25", 4),
    ],
)
def test_each_flag_states_its_problem(run, flags, optimum):
    assert run(f"solve y.npy --json {flags}")["objective"] == pytest.approx(optimum, rel=2e-6)


def test_a_missing_slack_is_asked_for_as_a_flag(run):
    np.save("y.npy", [[2.0, 1.0], [1.0, 2.0]])
    line = "solve y.npy --budget 0 --structure semidefinite"
    assert "--slack 1e-12" in run(line, 2)
    assert run(f"{line} --slack 1e-12 --json")["objective"] == pytest.approx(4, rel=2e-6)


def test_one_triangle_gives_a_semidefinite_matrix_the_weights_of_both(run):
    np.save("y.npy", [[4.0, 0.0], [np.nan, 2.0]])
    found = run("solve y.npy --lam 2 --norm weighted --structure semidefinite --json")
    assert found["objective"] == pytest.approx(3.5 + 1.5, rel=2e-6)  # the weights are all 1/2


def test_a_structure_predicts_in_a_row_with_no_observation(run):
    np.save("y.npy", [[0.0, 3.0], [np.nan, np.nan]])
    printed = run("solve y.npy --lam 1 --structure symmetric --predict pairs.csv")
    assert "unseen" not in printed
    assert float(printed.splitlines()[1].removeprefix("2,1,")) > 0.5


@pytest.mark.parametrize(
    ("text", "structure", "status"),
    [
        ("row,column,value\na,b,1\nb,c,2\n", "symmetric", 2),
        ("row,column,value\na,a,\nb,b,\nc,c,\na,b,1\nb,c,2\n", "symmetric", 0),
        (",b,a,c\na,1,2,0\nb,3,1,0\nc,0,0,1\n", "semidefinite", 2),
        (",x,y,z\na,1,2,0\nb,3,1,0\nc,0,0,1\n", "semidefinite", 0),
        ("row,column,value\n1,1,1\n3,2,2\n", "hankel", 2),
        ("row,column,value\n1,1,1\n3,2,2\n2,1,\n", "hankel", 0),
    ],
)
def test_labels_must_be_in_the_order_that_a_structure_goes_by(run, text, structure, status):
    Path("t.csv").write_text(text)
    layout = "long" if text.startswith("row") else "wide"
    printed = run(f"solve t.csv --lam 0.1 --structure {structure} --layout {layout}", status)
    assert ("goes by position" in printed) == bool(status)


@pytest.mark.parametrize("kind", READERS)
def test_a_complex_file_is_solved_into_a_file_of_its_own_kind(run, kind):
    WRITERS[kind](f"data.{kind}", Z)
    assert "4 complex values" in run(f"solve data.{kind} --lam 0.5 --tol 1e-10 -o x.{kind}")
    assert READERS[kind](f"x.{kind}") == pytest.approx(BEST, abs=1e-4)
    run(f"solve z.npy --lam 0.5 --tol 1e-10 --predict pairs.csv -o some.{kind}")
    assert READERS[kind](f"some.{kind}").ravel() == pytest.approx(BEST[[1, 0], [0, 1]], abs=1e-4)


def test_a_complex_solution_is_saved_with_its_proof(run):
    assert run("solve z.npy --lam 0.5 --json -o s.npz")["objective"] == pytest.approx(OPTIMUM)
    assert cm.load("s.npz").certified


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve z.npy --lam 1 -o x.csv", "x.csv cannot hold complex numbers; give --output"),
        ("solve z.npy --lam 1 -o x.xlsx", "x.xlsx cannot hold complex numbers"),
        ("solve z.npy --lam 1 --predict pairs.csv", "standard output cannot hold complex"),
        ("solve z.npy --lam 1 --center mean", "no --center"),
        ("solve z.npy --lam 1 --bounds 0 1", "no --bounds"),
        ("solve z.npy --lam 1 --effects", "no --effects"),
        ("solve z.npy --lam 1 --loss hinge", "not the hinge loss"),
        ("solve y.npy --lam 1 --row-features z.npy", "complex"),
        ("solve y.npy --lam 1 --row-features z.mtx", "complex"),
        ("solve y.npy --lam 1 --structure hankel --center offsets", "does not keep"),
        ("solve y.npy --lam 1 --structure semidefinite --center mean", "does not keep"),
        ("solve y.npy", "one of --lam, --radius and --budget"),
        ("complete z.npy", "z.npy holds complex numbers"),
        ("norm z.mtx", "z.mtx holds complex numbers"),
        ("solve dense.json --slack 0.1", "leave out --slack"),
        ("check dense.json y.npy --structure hankel", "leave out --structure"),
        ("solve dense.json --plot p.png --plot-kind matrix", "measurements have none"),
        ("solve slack.json --plot p.png --plot-kind path", "needs --lam"),
        ("solve slack.json -o slack.data.mtx", "is an input"),
        ("solve dense.json --predict far.csv", "outside the 3 x 3 matrix"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name_before_any_work(run, monkeypatch, line, message):
    monkeypatch.setattr("convexmc.cli.solve.solve", pytest.fail)
    scipy.io.mmwrite("z.mtx", sp.coo_array(Z))
    Path("far.csv").write_text("1,1\n4,1\n")
    for kind in "dense", "slack":
        write_problem(KINDS[kind], f"{kind}.json")
    assert message in run(line, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_problem_of_each_kind_is_solved_written_and_checked(run, kind):
    write_problem(KINDS[kind], "p.json")
    assert "(certified to 1e-06)" in run("solve p.json -o x.npy")
    found = run("solve p.json --json -o s.npz")
    assert (found["certified"], found["observations"]) == (True, len(KINDS[kind].data))
    saved = cm.load("s.npz")
    assert cm.certify(KINDS[kind], saved.certificate.candidate).gap <= 1e-6
    assert np.load("x.npy") == pytest.approx(saved.to_dense(), abs=1e-9)
    run("verify s.npz")
    assert run("check p.json x.npy --tol 1e-5 --json")["verdict"] == "optimal"
    np.save("x.npy", saved.to_dense() / 2)
    assert main(["check", "s.npz", "x.npy"]) in (1, 3)  # suboptimal, or infeasible


@pytest.mark.parametrize("kind", WRITERS)
def test_a_complex_candidate_is_judged_whole_or_as_factors(run, kind):
    files = {"x": BEST, "conjugate": BEST.conj(), "left": U * [2.5, 0.5], "right": V.T}
    for name, matrix in files.items():
        WRITERS[kind](f"{name}.{kind}", matrix)
    assert run(f"check z.npy x.{kind} --lam 0.5 --json")["objective"] == pytest.approx(
        [OPTIMUM] * 2
    )
    run(f"check z.npy left.{kind} right.{kind} --lam 0.5")
    run(f"check z.npy conjugate.{kind} --lam 0.5", 1)


def test_a_candidate_is_held_to_the_structure_and_given_the_slack_of_the_flags(run):
    np.save("x.npy", [[1.0, 2.0], [2.0, 1.0]])  # the eigenvalues 4 and −2, each shrunk by 1
    run("check y.npy x.npy --lam 1 --structure symmetric")
    run("check y.npy x.npy --lam 1 --structure semidefinite", 3)
    np.save("x.npy", [[0.0, 3.0], [1.0, 0.0]])
    run("check y.npy x.npy --budget 0 --slack 0.25")
    run("check y.npy x.npy --budget 0", 3)
