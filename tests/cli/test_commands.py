"""The commands solve, complete and norm, from the files that go in to the files that come out."""

import csv
import gzip
import json
import os
import re
import runpy
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import convexmc as cm
from convexmc.cli import flags, main, solve
from convexmc.files import load_readout
from convexmc.files.options import Options

EXAMPLES = Path(__file__).parents[2] / "examples"
RATINGS = EXAMPLES / "synthetic-ratings.csv"
# Singular values 3 and 1, so with lam = 2 the fit is diag(1, 0) and the objective is 4.5.
DIAGONAL = "user,film,rating\n=1+1,007,3\n=1+1,NA,0\nZoë,007,0\nZoë,NA,1\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, text=DIAGONAL, status=0):
        Path("in.csv").write_bytes(text.encode())
        assert main(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return command


def rows(name, sep=","):
    return list(csv.reader(Path(name).read_text("utf-8").splitlines(), delimiter=sep))


@pytest.mark.parametrize(
    ("problem", "optimum"),
    [
        ("--lam 2", 4.5),
        ("--radius 1", 2.5),
        ("--budget 0", 4),
        ("--budget 0 --norm max", 3),
        ("--lam 4 --norm weighted --alpha 0.3", 4.5),
        ("--lam 9 --loss huber --delta 0.5", 1.75),
        ("--lam 9 --center mean", 3),
    ],
)
def test_solve_reports_the_known_optimum_as_json(run, problem, optimum):
    printed = run(f"solve in.csv {problem} --json")
    found = json.loads(printed.out)
    assert found["lower_bound"] <= optimum <= found["objective"] <= optimum * (1 + 2e-6)
    assert (found["certified"], found["shape"], printed.err) == (True, [2, 2], "")


def test_the_summary_says_how_the_file_was_read_and_what_is_empty(run):
    printed = run("solve in.csv --lam 2", DIAGONAL + "Ed,NA,\n").out
    for fact in ("read +long", "objective +4.5", "rank +1", "certified", "empty rows +1 .*Ed"):
        assert re.search(fact, printed)


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.csv.gz", "x.xlsx"])
def test_the_fitted_table_reads_back_with_its_labels_and_its_centring(run, name):
    run(f"solve in.csv --budget 0 --center mean -o {name}")
    data = cm.read(name)
    assert (data.row_labels, data.col_labels) == (("=1+1", "Zoë"), ("007", "NA"))
    np.testing.assert_allclose(data.values, [3, 0, 0, 1], atol=1e-5)


def test_a_label_like_a_formula_stays_text(run):
    run("solve in.csv --lam 2 -o x.csv.gz")
    assert gzip.decompress(Path("x.csv.gz").read_bytes()).splitlines()[1].startswith(b"'=1+1,")
    run("solve in.csv --lam 2 -o x.xlsx")
    cell = openpyxl.load_workbook("x.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_npz_holds_the_solution_and_the_centring(run):
    run("solve in.csv --lam 9 --center mean -o x.npz --plot gap.png")
    assert cm.load("x.npz").objective == pytest.approx(3)
    assert load_readout("x.npz").predict(cm.load("x.npz"), 0, [0, 1]).tolist() == [1, 1]
    assert Path("gap.png").read_bytes().startswith(b"\x89PNG")


def test_the_archive_of_a_completion_gives_the_predictions_of_its_table(run):
    text, line = RATINGS.read_text() + "nobody,film01,\n", "complete in.csv --lam 100 --json -o"
    gain = json.loads(run(f"{line} x.npz", text).out)["gain"]
    run(f"{line} x.npy", text)
    table, solution = np.load("x.npy"), cm.load("x.npz")
    holes = np.ones(table.shape, dtype=bool)
    holes[solution.problem.data.rows, solution.problem.data.cols] = False
    predicted = load_readout("x.npz").predict(solution, *np.nonzero(holes))
    np.testing.assert_allclose(predicted, table[holes], atol=1e-9)

    with np.load("x.npz") as a:  # by the documented formula, but for the empty row
        x = a["centering_row_offsets"][:, None] + a["gain"] * a["left"] @ a["right"].T
        y = a["centering_col_offsets"] + a["centering_col_scales"] * x
        clipped = y.clip(a["low"][:-1], a["high"][:-1])
        assert a["gain"] == gain > 1
    holes[-1] = False
    assert (clipped != y)[holes].any()
    np.testing.assert_allclose(clipped[holes], table[holes], atol=1e-9)


def test_an_uncertified_solve_reports_and_fails_and_names_flags(run):
    printed = run("solve in.csv --lam 0.1 --max-rank 1 --json", status=1)
    assert json.loads(printed.out)["certified"] is False
    assert "--max-rank" in printed.err
    assert "loosen --tol" in printed.err
    assert not re.search("strict|max_rank|tol=", printed.err)


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("solve absent.csv --lam 1", "", "absent.csv: No such file"),
        ("solve in.csv --lam 1", "a,b,c\n1,2,3\n1,3,4\n", "--layout long.*--layout wide"),
        ("solve in.csv --lam 1", "x,0.5,1.5\ny,1.5,\nz,2,3\n", "--header.*--no-header"),
        ("solve in.csv --lam 1", "a,b\n1.5,-\n2,3\n", "line 2.*--missing=- "),
        ("solve in.csv --lam -1", DIAGONAL, "--lam must be"),
        ("solve in.csv --lam 1 --max-iter 0", DIAGONAL, "--max-iter must be"),
        ("solve in.csv --lam 1 --time-limit -1", DIAGONAL, "--time-limit must be"),
        ("solve in.csv --lam 1 --solver sdp --max-rank 1", DIAGONAL, "use --solver factored$"),
        ("solve in.csv --lam 0", DIAGONAL, "exactly, use MinNorm with --budget 0$"),
        ("solve in.csv --budget 0", DIAGONAL + "Zoë,NA,2\n", r"\(Zoë, NA\).*--budget 0; .*--lam"),
        ("solve in.csv --lam 1 --alpha 1", DIAGONAL, "--norm weighted"),
        ("solve in.csv --lam 1 --delta 1", DIAGONAL, "--loss huber"),
        ("solve in.csv --lam 1 --loss hinge", DIAGONAL, "-1 and \\+1.*has 3"),
        ("solve in.csv --lam 1 --encoding what", DIAGONAL, "--encoding what"),
        ("solve in.csv --lam 1 -o ./in.csv", DIAGONAL, "is an input"),
        ("solve in.csv --lam 1 -o no/x.csv", DIAGONAL, "does not exist"),
        ("complete in.csv -o x.doc", DIAGONAL, "end it in .csv"),
        ("complete in.csv --alpha 1 --norm max", DIAGONAL, "--alpha.*--norm weighted"),
        ("norm in.csv", "a,b\n1,\n2,3\n", "1 of its cells .*row 1, column b"),
        ("norm in.csv", DIAGONAL + "Zoë,NA,2\n", "given twice"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, line, text, message):
    printed = run(line, text, status=2)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert re.search(message, printed.err)
    assert [(p.name, p.read_text("utf-8")) for p in Path().iterdir()] == [("in.csv", text)]


def test_a_file_or_a_cell_that_is_named_like_a_flag_is_quoted_as_it_is(run):
    Path("budget.csv").write_text("a,b\n1.5,skip=2\n2,3\n")
    printed = run("complete budget.csv", status=2).err
    assert printed.startswith("convexmc: budget.csv: line 2, column b: 'skip=2' is not")


def test_a_table_too_big_to_write_is_refused_before_solving(run):
    text = "%%MatrixMarket matrix coordinate real general\n90000 90000 1\n1 1 1\n"
    assert "--predict" in run("solve in.csv --lam 1 -o x.csv", text, status=2).err


def test_ctrl_c_leaves_no_traceback_and_no_file(run, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(solve, "solve", interrupt)
    assert run("solve in.csv --lam 1 -o x.csv", status=130).err == "convexmc: interrupted\n"
    assert not Path("x.csv").exists()


def test_a_terminal_shows_progress(run, monkeypatch):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: True)
    assert "iteration" in run("solve in.csv --lam 2").err


@pytest.mark.parametrize(("norm", "value"), [("trace", 8**0.5), ("weighted", 2**0.5)])
def test_norm_of_a_hadamard_matrix(run, norm, value):
    found = json.loads(run(f"norm in.csv --norm {norm} --json", "1,1\n1,-1\n").out)
    assert found["value"] == pytest.approx(value)


def test_the_max_norm_comes_with_its_bounds(run):
    found = json.loads(run("norm in.csv --norm max --json", "1,1\n1,-1\n").out)
    assert found["lower"] <= 2**0.5 <= found["upper"] <= found["lower"] * (1 + 2e-8)


def test_complete_fills_the_holes_of_a_wide_table_and_touches_nothing_else(run):
    table = [["name", "a", "note", "b", "c"]]
    table += [[f"0{i}x", f"{i},50", " as; is", f"{2 * i + 1}", f"{4 * i + 2},0"] for i in range(30)]
    table[11][3] = "?"
    run("complete in.csv -o x.csv", "".join('"' + '";"'.join(row) + '"\n' for row in table))
    filled = rows("x.csv", ";")
    assert float(filled[11][3].replace(",", ".")) == pytest.approx(21, abs=0.5)
    filled[11][3] = "?"
    assert filled == table


def test_complete_answers_yes_and_no_in_the_files_own_words(run):
    lines = ["party,a,b,c,d", *["left,y,y,n,n", "right,n,n,y,y"] * 10, "left,y,?,n,n"]
    found = json.loads(run("complete in.csv -o x.csv --json", "\n".join(lines)).out)
    assert (found["metric"], rows("x.csv")[-1]) == ("error rate", ["left", "y", "y", "n", "n"])


def test_complete_predicts_pairs_in_order_and_beats_the_means(run):
    header, *lines = RATINGS.read_text().splitlines()
    held = [*lines[::-10], "nobody,film01,3"]
    Path("pairs.csv").write_text("\n".join([header, *held]))
    text = "\n".join([header, *(line for line in lines if line not in held)])
    printed = run("complete in.csv --predict pairs.csv -o x.csv --plot curve.svg", text)
    names, *found = rows("x.csv")
    truth = [line.split(",") for line in held]
    assert names == ["user", "film", "prediction"]
    assert [row[:2] for row in found] == [row[:2] for row in truth]
    predicted, actual = (np.array([float(row[2]) for row in t]) for t in (found, truth))
    assert np.sqrt(np.mean((predicted - actual) ** 2)) < 0.7 * actual.std()
    assert "1 of 301 pairs have an unseen id" in printed.err
    assert "column means" in printed.out


@pytest.mark.parametrize("header", ["", "user,film\n", "row,col\n"])
def test_pairs_need_no_header_and_go_to_standard_output(run, header):
    Path("pairs.csv").write_bytes(f"{header}Zoë,NA\nEd,NA\n".encode())
    _, first, second = run("solve in.csv --budget 0 --predict pairs.csv").out.splitlines()
    assert float(first.removeprefix("Zoë,NA,")) == pytest.approx(1, abs=1e-5)
    assert second == "Ed,NA,0.0"


@pytest.mark.parametrize("command", ["solve", "complete"])
def test_the_time_in_all_includes_what_comes_before_the_fit(run, monkeypatch, command):
    def slow_read(*args, read=flags.read_file, **options):
        time.sleep(0.2)
        return read(*args, **options)

    monkeypatch.setattr(flags, "read_file", slow_read)
    printed = run(f"{command} in.csv --lam 1").out
    in_all, fit = map(float, re.search(r"time +(\S+) s in all, (\S+) s", printed).groups())
    assert in_all >= fit + 0.18  # each is rounded to 0.01
    began = time.perf_counter()
    fields = json.loads(run(f"{command} in.csv --lam 1 --json").out)
    assert fields["seconds"] + 0.19 <= fields["elapsed"] <= time.perf_counter() - began


def test_a_first_pair_of_new_labels_is_not_taken_for_a_header(run):
    Path("pairs.csv").write_bytes("Ed,Up\nZoë,NA\n".encode())
    assert "--no-pairs-header" in run("solve in.csv --lam 1 --predict pairs.csv", status=2).err


@pytest.mark.parametrize(("pair", "flags"), [("a,103.0", ""), ("A,103", "--case ignore")])
def test_a_pair_finds_its_label_however_it_is_typed(run, pair, flags):
    Path("pairs.csv").write_text(pair)
    text = "user,item,rating\na,103,4\nb,104,2\n"
    printed = run(f"solve in.csv --budget 0 --predict pairs.csv {flags}", text).out
    assert float(printed.splitlines()[1].removeprefix(pair + ",")) == pytest.approx(4, abs=1e-4)


def test_a_pair_in_another_letter_case_is_asked_about(run):
    Path("pairs.csv").write_text("user,film\nzoë,NA\n", "utf-8")
    line = "solve in.csv --budget 0 --predict pairs.csv"
    assert "--case ignore" in run(line, status=2).err
    assert "unseen id" in run(line + " --case keep").err


def test_a_workbook_gives_back_its_observed_cells_exactly(run):
    values = np.random.default_rng(0).normal(size=(8, 2)).tolist()
    lines = [f"r{i},{a!r},{b!r}" for i, (a, b) in enumerate(values)]
    run("complete in.csv --lam 1 -o x.xlsx", "\n".join(["name,a,b", *lines, "z,0.1,"]))
    run("complete x.xlsx --lam 1 -o y.xlsx")
    sheet = openpyxl.load_workbook("y.xlsx").active
    assert [list(row[1:]) for row in sheet.values][1:-1] == values


def in_a_process(line, folder, limit=None, **streams):
    """Run a command whose standard streams are cp1252, and whose files may be `limit` bytes."""
    script = "import sys; from convexmc.cli import main\n"
    if limit is not None:
        script += f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({limit}, {limit}))\n"
    command = [sys.executable, "-B", "-c", script + "sys.exit(main())", *line.split()]
    changed = {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(EXAMPLES.parent)}
    return subprocess.run(
        command, cwd=folder, env=os.environ | changed, stderr=subprocess.PIPE, **streams
    )


def test_a_table_on_standard_output_is_utf_8_whatever_the_consoles_encoding(tmp_path):
    (tmp_path / "in.csv").write_text("user,film,rating\nΩμέγα,東京,3\n", "utf-8")
    done = in_a_process("solve in.csv --lam 1 --predict in.csv", tmp_path, stdout=subprocess.PIPE)
    assert done.stdout.decode().splitlines()[1].startswith("Ωμέγα,東京,")


@pytest.mark.parametrize("output", ["-o x.xlsx", "-o x.csv.gz", "-o x.npy", "--json"])
def test_a_full_disk_gets_one_line_and_leaves_no_file(tmp_path, output):
    pytest.importorskip("resource")
    (tmp_path / "in.csv").write_bytes(RATINGS.read_bytes())
    with (tmp_path / "printed").open("wb") as printed:
        done = in_a_process(f"solve in.csv --lam 20 {output}", tmp_path, 100, stdout=printed)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1), done.stderr
    assert b"None" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "printed"}


def test_the_flags_match_the_library():
    assert flags._READING.keys() == {field.name for field in fields(Options)}


@pytest.mark.parametrize("command", ["", "solve", "complete", "norm", "check"])
def test_help_loads_no_heavy_library(command):
    def run_python(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        heavy = r"\| +(pandas|scipy.linalg|cvxpy|sklearn|matplotlib|joblib|tqdm)\n"
        return done.stdout, set(re.findall(heavy, done.stderr))

    printed, loaded = run_python("-m", "convexmc", *command.split(), "--help")
    assert f"usage: convexmc {command}" in printed
    assert loaded == run_python("-c", "import scipy.sparse")[1]  # before 1.16, scipy.linalg


def test_the_example_is_what_its_script_makes():
    script = runpy.run_path(str(EXAMPLES / "make_synthetic_ratings.py"))
    assert RATINGS.read_text() == script["synthetic_ratings"]()


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [
        ("solve --lam 5", "path", "singular value"),
        ("solve --radius 5", "matrix", "observed"),
        ("complete --lam 300", "gap", "relative gap"),
        ("complete --lam 300", "path", "singular value"),
        ("complete --lam 300", "matrix", "observed"),
    ],
)
def test_each_kind_of_plot_is_drawn(run, command, kind, words):
    run(f"{command} in.csv --plot x.svg --plot-kind {kind}", RATINGS.read_text("utf-8"))
    assert words in Path("x.svg").read_text("utf-8").lower()


def test_a_path_is_refused_before_any_work_when_there_is_no_lam(run):
    assert (
        "needs --lam" in run("solve in.csv --radius 1 --plot x.png --plot-kind path", status=2).err
    )


def test_what_a_solver_prints_stays_out_of_the_json(run, monkeypatch):
    def chatty(*args, **options):
        print("WARNING - large complementary slackness residual")
        return cm.solve(*args, **options)

    monkeypatch.setattr(solve, "solve", chatty)
    assert json.loads(run("solve in.csv --lam 2 --json").out)["objective"] == pytest.approx(4.5)


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"convexmc {cm.__version__}\n"
