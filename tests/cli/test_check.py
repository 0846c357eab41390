import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import convexmc as cm
from convexmc.cli import main
from convexmc.files.suite import read_problem
from tests.testing.solvers import proximal_gradient

# diag(5, 4, 3), fully seen: at lam 1 the optimum is diag(4, 3, 2).
LONG = "user,film,rating\n" + "".join(
    f"{user},{film},{(5 - i) * (i == j)}\n"
    for i, user in enumerate(["ann", "=bo", "cy"])
    for j, film in enumerate("xyz")
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(LONG)


def run(line):
    return main(line.split())


@pytest.mark.parametrize(
    ("diagonal", "flags", "status", "verdict"),
    [
        ([4, 3, 2], "--lam 1", 0, "optimal"),
        ([3, 2, 1], "--lam 1", 1, "suboptimal"),
        ([4, 3, 2], "--radius 8", 3, "infeasible"),
        ([3, 2, 1], "--lam 1 --time-limit 0", 4, "undecided"),
        ([5, 3, 2], f"--lam 1 --tol {0.5 / 11}", 4, "undecided"),
    ],
)
def test_each_verdict_has_its_own_exit_status(diagonal, flags, status, verdict, capsys):
    np.savetxt("x.csv", np.diag(diagonal), "%d", ",")
    assert run(f"check data.csv x.csv {flags}") == status
    assert capsys.readouterr().out.startswith(f"{verdict}:")


def test_json_holds_the_report(capsys):
    np.save("x.npy", np.diag([3, 2, 1]).astype(np.float32))
    assert run("check data.csv x.npy --lam 1 --json") == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["cause"]["name"]) == ("suboptimal", "lam")
    assert found["excess"][0] <= 1.5 / 12 <= found["excess"][1]


def test_a_matrix_and_factors_are_aligned_by_their_labels():
    Path("x.csv").write_text(",z,x,y\ncy,2,0,0\n=bo,0,0,3\nann,0,4,0\n")
    assert run("check data.csv x.csv --lam 1") == 0
    Path("u.csv").write_text("user,a,b,c\ncy,0,0,2\nann,4,0,0\n=bo,0,3,0\n")
    Path("v.csv").write_text("film,a,b,c\ny,0,1,0\nz,0,0,1\nx,1,0,0\n")
    assert run("check data.csv u.csv v.csv --lam 1") == 0


def test_factors_may_come_in_one_archive():
    np.savez("x.npz", left=np.diag([4, 3, 2]), right=np.eye(3))
    assert run("check data.csv x.npz --lam 1") == 0


@pytest.mark.parametrize("name", ["x.csv", "x.npy", "x.npz", "x.xlsx"])
@pytest.mark.parametrize("center", ["none", "offsets"])
def test_what_solve_writes_passes(name, center):
    assert run(f"solve data.csv --lam 1 --center {center} -o {name}") == 0
    assert run(f"check data.csv {name} --lam 1 --center {center}") == 0
    assert run(f"check data.csv {name} --lam 2 --center {center}") == 1


@pytest.mark.parametrize("name", ["x.csv", "x.npz"])
def test_a_saved_solution_states_the_problem_with_its_centring(name, monkeypatch, capsys):
    assert run("solve data.csv --lam 1 --center mean --tol 1e-9 -o truth.npz") == 0
    assert run(f"solve data.csv --lam 2 --center mean -o {name}") == 0
    assert run(f"check truth.npz {name}") == 1
    assert run(f"solve data.csv --lam 1 --center mean --tol 1e-9 -o {name}") == 0
    monkeypatch.setattr("convexmc.oracle.verdict.solve", None)  # it is the reference too
    assert run(f"check truth.npz {name}") == 0
    assert run(f"check truth.npz {name} --lam 1") == 2
    assert "leave out --lam" in capsys.readouterr().err


def test_a_saved_completion_brings_its_column_scales():
    table = np.array([[1.0, 500], [2, 100], [6, 300]])
    fit = cm.complete(table, "trace", lam=0.5, center="mean", scale=True)
    cm.save(fit.solution, "truth.npz", fit.readout)
    mean, spread = table.mean(axis=0), table.std(axis=0)
    u, s, vt = np.linalg.svd((table - mean) / spread, full_matrices=False)
    np.save("x.npy", mean + spread * (u * (s - 0.5) @ vt))
    assert run("check truth.npz x.npy") == 0


@pytest.mark.parametrize("flag", ["--labels n", "--ignore n"])
def test_a_table_that_kept_its_other_columns_passes(flag):
    Path("wide.csv").write_text("n,a,b\n7,1.5,2\n3,2.5,\n")
    assert run(f"solve wide.csv --lam 1 {flag} -o x.csv") == 0
    assert run(f"check wide.csv x.csv --lam 1 {flag}") == 0


def test_zero_may_come_as_empty_factors_or_with_no_stored_entry():
    np.save("u.npy", np.zeros((3, 0)))
    assert run("check data.csv u.npy u.npy --lam 6") == 0
    Path("x.mtx").write_text("%%MatrixMarket matrix coordinate real general\n3 3 0\n")
    assert run("check data.csv x.mtx --lam 6") == 0


def test_a_centred_matrix_is_noticed_and_can_be_declared(capsys):
    u, s, vt = np.linalg.svd(np.diag([5, 4, 3]) - 12 / 9)
    np.save("x.npy", u * np.maximum(s - 1, 0) @ vt)
    assert run("check data.csv x.npy --lam 1 --center mean") == 1
    assert "pass --centered" in capsys.readouterr().err
    assert run("solve data.csv --lam 1 --center mean -o known.npz") == 0
    assert run("check data.csv x.npy --lam 1 --center mean --centered --reference known.npz") == 0


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("4.0,0.0\n0.0,3.5\n", "--lam 1", "must have shape (3, 3)"),
        ("4.0,0.0,0.0\n0.0,NaN,0.0\n0.0,0.0,2.0\n", "--lam 1", "row 2, column 2"),
        (",x,y,z\nann,4,0,0\ndee,0,3,0\ncy,0,0,2\n", "--lam 1", "lacks the data's label"),
        ("4,0,0\n0,3,0\n0,0,2\n", "", "one of --lam"),
    ],
)
def test_bad_input_gets_status_2_and_no_verdict(text, flags, message, capsys):
    Path("x.csv").write_text(text)
    assert run(f"check data.csv x.csv {flags}") == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""


def test_an_exported_suite_is_checked_whole_or_problem_by_problem(capsys):
    assert run("suite suite --norm weighted --loss squared --form penalized") == 0
    Path("answers").mkdir()
    paths = sorted(Path("suite").glob("*.json"))
    for k, path in enumerate(paths):
        x = proximal_gradient(read_problem(path))
        if k % 2:
            scipy.io.mmwrite(f"answers/{path.stem}.mtx", x)
        else:
            np.savetxt(f"answers/{path.stem}.left.csv", x, delimiter=",")
            np.savetxt(f"answers/{path.stem}.right.csv", np.eye(x.shape[1]), "%g", ",")
    assert run("check suite answers") == 0
    assert capsys.readouterr().out.endswith(f"{len(paths)} of {len(paths)} optimal\n")

    answer = Path(f"answers/{paths[1].stem}.mtx")
    scipy.io.mmwrite(answer, 1.1 * proximal_gradient(read_problem(paths[1])))
    assert run(f"check {paths[1]} {answer}") == 1
    assert run(f"check {paths[1]} {answer} --lam 3") == 2
    capsys.readouterr()
    assert run("check suite answers --json") == 1
    assert json.loads(capsys.readouterr().out)["optimal"] == len(paths) - 1
    answer.unlink()
    assert run("check suite answers") == 2
    printed = capsys.readouterr()
    assert f"no answer to {paths[1].stem}" in printed.err
    assert printed.out.count(": optimal\n") == len(paths) - 1
    assert printed.out.endswith(f"of {len(paths)} optimal; not judged: {paths[1].stem}\n")
    np.save(answer.with_suffix(".npy"), [[np.nan]])
    assert run("check suite answers --json") == 2
    found = json.loads(capsys.readouterr().out)
    assert (found["optimal"], found["unjudged"]) == (len(paths) - 1, [paths[1].stem])


def test_what_a_solver_prints_stays_out_of_the_json(monkeypatch, capsys):
    def chatty(*args, **options):
        print("WARNING - large complementary slackness residual")
        return cm.solve(*args, **options)

    monkeypatch.setattr("convexmc.oracle.verdict.solve", chatty)
    np.save("x.npy", np.diag([5, 4, 3]))
    assert run("check data.csv x.npy --lam 1 --json") == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["cause"]["name"] == "pasted"
    assert "WARNING" in printed.err


def test_matlab_files_hold_the_matrix_or_its_factors():
    best = np.diag([4.0, 3, 2])
    scipy.io.savemat("sparse.mat", {"fit": scipy.sparse.csc_array(best), "lambda": 1})
    scipy.io.savemat("both.mat", {"left": best, "right": np.eye(3), "note": "text"})
    scipy.io.savemat("named.mat", {"X": best, "Y": 2 * best})
    scipy.io.savemat("v.mat", {"V": np.eye(3)})
    for files in "sparse.mat", "both.mat", "named.mat", "sparse.mat v.mat":
        assert run(f"check data.csv {files} --lam 1") == 0
        assert run(f"check data.csv {files} --lam 2") == 1


def test_a_matlab_file_that_is_unclear_or_damaged_is_refused(capsys):
    scipy.io.savemat("x.mat", {"U": np.eye(3), "V": np.eye(3)})
    assert run("check data.csv x.mat --lam 1") == 2
    assert 'as "left" and "right", but has U, V' in capsys.readouterr().err
    Path("x.mat").write_bytes(Path("x.mat").read_bytes()[:-20])
    assert run("check data.csv x.mat --lam 1") == 2
    assert "x.mat: this is no .mat file" in capsys.readouterr().err


def test_a_complex_candidate_is_refused_by_name_and_spoils_no_other(capsys):
    best = np.diag([4.0, 3, 2])
    scipy.io.savemat("x.mat", {"X": 1j * best, "mask": best})
    assert run("check data.csv x.mat --lam 1") == 2
    assert "candidate must hold real numbers" in capsys.readouterr().err
    scipy.io.savemat("x.mat", {"X": best, "spectrum": 1j * best, "steps": np.ones((2, 2, 2))})
    assert run("check data.csv x.mat --lam 1") == 0


def test_json_names_the_worst_row_by_its_label(capsys):
    np.save("x.npy", np.diag([4, 3.5, 2]))
    assert run("check data.csv x.npy --lam 1 --json") == 1
    assert json.loads(capsys.readouterr().out)["breakdown"]["rows"] == {"=bo": pytest.approx(1)}


def test_a_baseline_passes_what_is_no_worse_and_fails_what_is(capsys):
    def status(error, flags=""):
        np.save("x.npy", np.diag([4 + error, 3, 2]))
        return run(f"check data.csv x.npy --lam 1 --baseline known.json {flags}")

    assert status(0.5) == 2
    assert "--update writes it" in capsys.readouterr().err
    assert status(0.5, "--update") == 0
    stored = json.loads(Path("known.json").read_text())["cases"]
    assert stored["data"]["excess"] == pytest.approx(0.125 / 10.625, rel=0.02)
    assert [status(error) for error in (0.5, 0.1, 0, 0.6)] == [0, 0, 0, 1]
    assert "worse: excess 0.017, where the baseline has excess 0.012" in capsys.readouterr().out


def test_a_baseline_from_pytest_serves_and_no_other_file_is_overwritten(capsys):
    level = {"excess": 0.2, "violation": 0}
    header = {"format": "convexmc baseline", "version": 1, "cases": {"t.py::test[data]": level}}
    Path("known.json").write_text(json.dumps(header))
    np.save("x.npy", np.diag([3, 2, 1]))
    assert run("check data.csv x.npy --lam 1 --baseline known.json") == 0
    assert run("check data.csv x.npy --lam 1 --baseline data.csv --update") == 2
    assert "is no convexmc baseline" in capsys.readouterr().err
    assert Path("data.csv").read_text() == LONG


def test_an_answer_brings_its_effects_in_an_archive_or_in_json(capsys):
    # With free effects this table is fitted exactly, by X = 0, a = (1, 3) and b = (0, 1).
    Path("data.csv").write_text("user,film,rating\np,x,1\np,y,2\nq,x,3\n")
    effects, zero = {"rows": [1, 3], "cols": [0, 1]}, np.zeros((2, 2))
    np.savez("x.npz", X=zero, **effects)
    scipy.io.savemat("x.mat", {"left": zero, "right": zero, "mean": 0} | effects)
    np.save("x.npy", zero)
    Path("effects.json").write_text(json.dumps(effects))
    for answer in "x.npz", "x.mat", "x.npy --fitted effects.json":
        assert run(f"check data.csv {answer} --lam 1 --effects") == 0
    assert run("check data.csv x.npy x.npy --lam 1 --effects") == 1
    assert "X is optimal, but it has no effects" in capsys.readouterr().out
    assert run("check data.csv x.npz --lam 1") == 1
    Path("effects.json").write_text('{"rows": [1, 3, 5]}')
    assert run("check data.csv x.npy --lam 1 --effects --fitted effects.json") == 2
    assert "has 3 values, but the problem has 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", ["--effects --ridge 2", "--bounds 0.5 3 --center mean", "--row-features users.csv"]
)
def test_a_saved_solution_passes_under_the_flags_of_its_model(flags):
    Path("users.csv").write_text("user,a,b\ncy,1,0\nann,1,1\n=bo,0,2\n")
    assert run(f"solve data.csv --lam 1 {flags} -o x.npz") == 0
    assert run(f"check data.csv x.npz --lam 1 {flags}") == 0
    assert run("check x.npz x.npz") == 0
    assert run(f"check data.csv x.npz --lam 2 {flags}") == 1


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--effects", 0),
        ("--effects rows --norm weighted --center mean", 0),
        ("--effects --ridge 2", 2),
        ("--effects --norm max", 2),
        ("--row-features users.csv", 2),
    ],
)
def test_a_table_from_solve_passes_or_gets_a_question(flags, status, capsys):
    Path("users.csv").write_text("user,a,b,c\ncy,1,0,0\nann,1,1,0\n=bo,0,2,1\n")
    assert run(f"solve data.csv --lam 0.1 {flags} -o fit.csv") == 0
    assert run(f"check data.csv fit.csv --lam 0.1 {flags}") == status
    assert ("X, or the whole prediction?" in capsys.readouterr().err) == (status == 2)


def test_an_exported_case_with_effects_finds_them_beside_its_answer():
    assert run("suite all --norm trace --loss squared --form ball --model effects+features") == 0
    Path("suite").mkdir()
    Path("answers").mkdir()
    name = "plain-trace-squared-ball-effects+features"
    for path in Path("all").glob(f"{name}.*"):
        path.rename(Path("suite", path.name))
    solution = cm.solve(read_problem(f"suite/{name}.json"))
    scipy.io.mmwrite(f"answers/{name}.mtx", solution.left @ solution.right.T)
    assert run("check suite answers") == 1
    effects = {key: np.ravel(value).tolist() for key, value in solution.effects._asdict().items()}
    Path(f"answers/{name}.effects.json").write_text(json.dumps(effects))
    assert run("check suite answers") == 0
