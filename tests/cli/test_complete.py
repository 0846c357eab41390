"""The flags of `convexmc complete`."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import convexmc as cm
from convexmc.cli import main
from tests.cli.test_commands import RATINGS, run  # noqa: F401
from tests.completion.samples import low_rank, mixed_frame

# ruff: noqa: F811
MIXED = mixed_frame(80)[1].to_csv(index=False)


def filled():
    return pd.read_csv("x.csv", dtype=str, keep_default_na=False)


def test_a_mixed_file_is_filled_with_its_own_words_and_whole_counts(run):
    found = json.loads(run("complete in.csv --lam 40 -o x.csv --json", MIXED).out)
    assert found["kinds"] == ["number"] * 2 + ["count"] + ["category"] * 3
    assert set(filled()["town"]) == {"Ely", "None", "Rye"}
    assert set(filled()["member"]) == {"True", "False"}
    assert filled()["visits"].str.isdecimal().all()


def test_a_predicted_category_is_a_word(run):
    Path("pairs.csv").write_text("row,column\n1,smoker\n")
    printed = run("complete in.csv --lam 40 --predict pairs.csv", MIXED).out
    assert printed.splitlines()[1] in ("1,smoker,yes", "1,smoker,no")


def test_keep_and_kinds_choose_the_columns_and_how_they_are_filled(run):
    run("complete in.csv --lam 40 -o x.csv --keep height,visits --kinds visits=number", MIXED)
    changed = filled() != pd.read_csv("in.csv", dtype=str, keep_default_na=False)
    assert changed.columns[changed.any()].tolist() == ["height", "visits"]
    assert filled()["visits"].str.contains(".", regex=False).any()


def test_bounds_clip_one_column_or_all(run):
    text = "a,b\n0.1,1.2\n0.5,4.9\n0.9,9.1\n0.3,3.2\n,14.5\n"
    run("complete in.csv --lam 0.01 -o x.csv --bounds a=:1 --bounds 0:20", text)
    assert filled()["a"][4] == "1"


def test_top_lists_each_rows_best_holes(run):
    ratings = pd.read_csv(RATINGS)
    top = pd.read_csv(io.StringIO(run("complete in.csv --lam 99 --top 2", RATINGS.read_text()).out))
    assert top.columns.tolist() == ["user", "film", "prediction"]
    assert top.merge(ratings).empty
    assert top.groupby("user")["prediction"].agg(lambda own: own.is_monotonic_decreasing).all()
    assert len(top) == (60 - ratings.groupby("user").size()).clip(upper=2).sum()


def test_notes_spell_their_options_as_flags(run):
    assert "--missing 0" in run("complete in.csv --lam 1 -o x.csv").err


def test_a_terminal_shows_each_trial(run, monkeypatch):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: True)
    assert "trial" in run("complete in.csv --lam 1").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--top 0", "--top must be"),
        ("--top 3 -o x.npz", "table of its own"),
        ("--top 3 --lam 40", "one unit"),
        ("--bounds 1,2", "LOW:HIGH"),
        ("--bounds age=0:9", "--bounds names 'age'"),
        ("--bounds height=0:9", "outside --bounds"),
        ("--keep age", "no column 'age'"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(run, flags, message):
    assert message in run(f"complete in.csv {flags}", MIXED, status=2).err


@pytest.mark.parametrize("spelling", ["rye", "Rye.", " Rye", "\uff32ye"])
def test_a_word_is_one_category_however_it_is_typed(run, spelling):
    tables = []
    for text in MIXED, MIXED.replace("Rye", spelling, 1):
        run("complete in.csv --lam 40 -o x.csv", text)
        tables.append(filled())
    assert (tables[0] != tables[1]).to_numpy().sum() <= 1


def test_a_column_of_numbers_is_not_filled_with_another_column_s_codes(run):
    lines = ["low,1,10.5", "high,2,20.1", "low,1,11.2", "high,2,19.4"] * 3 + [",,10.8"]
    Path("t.csv").write_text("\n".join(["level,kids,age", *lines]))
    assert main(["complete", "t.csv", "--codes", "low=1,high=2", "--lam", "1", "-o", "x.csv"]) == 0
    assert filled().iloc[-1].tolist() == ["low", "1", "10.8"]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_holes_among_codes_get_words(run, layout):
    words = np.array(["low", "mid", "high"])[np.add.outer(np.r_[:12], np.r_[:4] // 3) % 3]
    table = pd.DataFrame(words, [f"u{k}" for k in range(12)], list("abcd"))
    table = table.mask(np.eye(12, 4, dtype=bool))
    long = table.stack().dropna().rename_axis(["user", "item"]).rename("rating")
    text = (table if layout == "wide" else long).to_csv()
    run("complete in.csv --lam 5 --codes low=1,mid=2,high=3 -o x.csv", text)
    assert set(filled()[list("abcd")].stack()) == {"low", "mid", "high"}


def test_a_workbook_gets_each_observed_word_as_it_was_and_numbers_as_numbers(run):
    text = "a,b,c,w\n<10,1.5,ok,Rye\n5,2,fine,rye\n12,,bad,Rye\n,3,,Ely\n14,4,ok,Ely\n11,1,bad,\n"
    run("complete in.csv --lam 1 --codes <10=5,ok=1,fine=1,bad=0 -o x.xlsx", text)
    found = pd.read_excel("x.xlsx", dtype=object)
    assert found.iloc[:2].to_numpy().tolist() == [["<10", 1.5, "ok", "Rye"], [5, 2, "fine", "rye"]]


def test_a_table_with_no_hole_casts_no_doubt_on_an_ordinary_value(run):
    notes = run("complete in.csv --lam 1 -o x.csv", "a,b\n124.4,99.5\n130.1,124.4\n").err
    assert "no hole" in notes
    assert "124.4" not in notes


def test_every_message_numbers_unlabelled_rows_and_columns_from_1(run):
    table = low_rank(share=0.9)[1] + np.linspace(40, 80, 24)[:, None]
    table[4], table[7, 2] = np.nan, 5000
    np.save("a.npy", table)
    printed = run("complete a.npy --lam 5 -o x.csv")
    assert "1 with no observation: 5\n" in printed.out
    assert "tells their level: 5\n" in printed.err
    assert "(8, 3) is 5000" in printed.err
    assert "cell (8, 3) is 5000" in run("complete a.npy --bounds 0:100", status=2).err
    assert "column 3 holds" in run("complete a.npy --kinds 3=count", status=2).err


def test_the_footer_flag_is_named_for_the_data_but_not_for_the_pairs(run):
    text = "name,a,b\nAnn,1.5,\nBo,2,3\nCy,4,1\nSource: UN\n"
    assert "--footer 1" in run("complete in.csv --lam 1", text, status=2).err
    run("complete in.csv --lam 1 --footer 1 -o x.csv", text)
    assert filled()["name"].tolist() == ["Ann", "Bo", "Cy"]
    Path("pairs.csv").write_text("Ann,b\nBo,a\nCy,a\nEnd\n")
    refusal = run("complete in.csv --lam 1 --footer 1 --predict pairs.csv", text, status=2).err
    assert "line 4" in refusal
    assert "--footer" not in refusal


def test_interval_lists_every_hole_with_the_range_that_python_gives(run):
    table = low_rank()[1]
    text = pd.DataFrame(table, [f"=r{i}" for i in range(24)]).add_prefix("c").to_csv()
    run("complete in.csv --lam 20 --interval 0.8 -o x.csv", text)
    found, holes = cm.complete(cm.read("in.csv"), lam=20), np.nonzero(np.isnan(table))
    listed = pd.read_csv("x.csv")
    assert listed.columns[2:].tolist() == ["prediction", "low", "high"]
    assert listed.iloc[:, 0].tolist() == [f"'=r{i}" for i in holes[0]]
    expected = found.predict(*holes), *found.interval(*holes, 0.8)
    np.testing.assert_allclose(listed.iloc[:, 2:].T, expected)


@pytest.mark.parametrize("output", ["x.csv", "x.xlsx"])
def test_a_new_id_has_an_infinite_range_and_a_category_has_none(run, output):
    Path("pairs.csv").write_text("row,column\n999,height\n1,town\n")
    run(f"complete in.csv --lam 40 --predict pairs.csv --interval 0.9 -o {output}", MIXED)
    listed = (pd.read_csv if output == "x.csv" else pd.read_excel)(output)
    ends = listed[["low", "high"]].astype(float)
    np.testing.assert_array_equal(ends, [[-np.inf, np.inf], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--interval 90 -o x.csv", "between 0 and 1"), ("--interval 0.9 -o x.npz", "needs a table")],
)
def test_an_interval_that_cannot_be_given_writes_nothing(run, flags, cause):
    assert cause in run(f"complete in.csv {flags}", MIXED, status=2).err
    assert not [*Path().glob("x.*")]


def test_a_triangle_is_asked_about_in_flags_and_then_mirrored(run):
    text = ",a,b,c\na,0,,\nb,3.5,0,\nc,4.5,2.5,0\n"
    assert "--structure symmetric" in run("complete in.csv -o x.csv", text, status=2).err
    found = json.loads(
        run("complete in.csv --lam 1 --structure symmetric -o x.csv --json", text).out
    )
    assert (found["structure"], len(found["errors"])) == ("symmetric", 3)
    assert filled().iloc[0].tolist() == ["a", "0", "3.5", "4.5"]
