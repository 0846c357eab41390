"""Columns of words in a wide table: which are categories, and which of their cells are holes."""

import re

import numpy as np
import pandas as pd
import pytest

from convexmc.files import read_table


@pytest.fixture
def read(tmp_path):
    """Reads two columns of numbers, whose one hole is written as `hole`, beside some words."""

    def read(words, hole="", **options):
        lines = [f"{k % 7}.5,{k % 5}.25,{word}" for k, word in enumerate(words)]
        lines[0] = hole + lines[0].removeprefix("0.5")
        (path := tmp_path / "a.csv").write_text("\n".join(["x,y,w", *lines]), encoding="utf-8")
        return read_table(path, categories=True, layout="wide", **options)

    return read


def column(table):
    """The word in each row of the last column, or an empty text for a hole."""
    data, found = table.data, [""] * table.data.shape[0]
    for i, value in zip(data.rows[data.cols == 2], data.values[data.cols == 2], strict=True):
        found[i] = table.words[2][int(value)]
    return found


@pytest.mark.parametrize(
    ("words", "hole"),
    [
        (["AF", "EU", "NA"], ""),
        (["AF", "EU", "NA"], "NA"),
        (["EMEA", "LATAM", "NA"], "NA"),
        (["K", "Ca", "Na"], "NA"),
        (["wild", "weak", "null"], ""),
        (["Agree", "Disagree", "N/A"], "?"),
    ],
)
def test_a_mark_that_could_be_a_word_is_asked_about_and_both_answers_work(read, words, hole):
    cells = [*words, ""] * 3
    with pytest.raises(ValueError, match=f"column w: '{words[2]}' could be a word") as asked:
        read(cells, hole)
    as_hole, as_word = re.findall('missing="(.*?)"', str(asked.value))
    assert column(read(cells, hole, missing=as_hole)) == [*words[:2], "", ""] * 3
    assert column(read(cells, hole, missing=as_word)) == cells


@pytest.mark.parametrize(("mark", "hole"), [("NA", "NA"), ("nan", "nan"), ("?", ""), ("#N/A", "")])
def test_a_mark_that_the_numbers_use_or_that_is_no_word_is_a_hole_and_is_named(read, mark, hole):
    table = read(["MALE", "FEMALE", mark] * 3, hole)
    assert column(table) == ["MALE", "FEMALE", ""] * 3
    assert f"{mark} is a hole in w" in table.description


@pytest.mark.parametrize("missing", [None, "none", "99,none"])
def test_none_is_an_answer_unless_it_is_named_as_a_mark(read, missing):
    cells = ["none", "some", "all", ""] * 3
    assert column(read(cells, missing=missing)) == cells
    assert column(read(cells, missing="None")) == ["", "some", "all", ""] * 3


def test_none_among_codes_is_asked_about(read):
    cells = ["None", "mild", "severe"] * 3
    with pytest.raises(ValueError, match='codes="mild=1,severe=2,None=NUMBER"'):
        read(cells, codes="mild=1,severe=2")
    assert len(read(cells, codes="mild=1,severe=2,None=0").data) == 26


@pytest.mark.parametrize(
    ("word", "hole", "width"), [("NA", "", 2), ("None", "", 2), ("NA", "NA", 3)]
)
def test_a_column_of_one_such_word_is_empty_only_if_the_numbers_use_that_mark(
    read, word, hole, width
):
    assert read([word] * 9, hole).data.shape == (9, width)


def test_spellings_that_recur_and_differ_in_case_are_asked_about(read):
    cells = ["Bb", "Bb", "bb", "BB", ""] * 2
    with pytest.raises(ValueError, match=r"column w: 'bb' differs from 'Bb'.*case="):
        read(cells)
    assert column(read(cells, case="keep")) == cells
    assert column(read([*cells, "oo"], case="ignore")) == ["Bb", "Bb", "Bb", "Bb", ""] * 2 + ["oo"]


@pytest.mark.parametrize(
    "bands",
    [
        ["18-29", "30-44", "45-60", "> 60"],
        ["<18", "18–64", "65+"],
        ["0", "1", "2 to 5", "6+"],
        ["<10%", "10-20%", ">20%"],
        ["$0 - $999", "$1000+"],
        ["<18", "18+"],
    ],
)
def test_bands_are_categories(read, bands):
    assert column(read([*bands, ""] * 3)) == [*bands, ""] * 3


@pytest.mark.parametrize("cells", [["1", "2", "3", "4", "3-4"], ["<0.1", "<0.2", "0.3"]])
def test_a_stray_range_or_limit_does_not_turn_numbers_into_text(read, cells):
    with pytest.raises(ValueError, match="is not a finite number"):
        read(cells * 3)


def test_a_question_that_few_answered_is_a_category_but_remarks_are_not(read):
    answers = ["Yes", "No"] * 3 + [""] * 30
    assert column(read(answers)) == answers
    remarks = ["late"] * 6 + ["wet scale", "no tag"] + [""] * 30
    assert "left out: w" in read(remarks).description


def test_a_dataframe_whose_text_is_na_is_asked_about_too():
    frame = pd.DataFrame({"x": [1.5, np.nan, 2, 4], "y": 2.5, "w": ["EU", "NA"] * 2})
    with pytest.raises(ValueError, match="'NA' could be a word"):
        read_table(frame, categories=True)
