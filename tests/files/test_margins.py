"""What stands around a table's numbers: dates, limits, empty lines and closing lines."""

import re

import numpy as np
import pandas as pd
import pytest

import convexmc as cm
from convexmc.files import read_table

WIDE = "name,a,b\nAnn,1.5,\nBo,2,3\nCy,4,1\n"
PLAIN = "a,b,c\n1.5,,2\n2,3.5,1\n4,1,2.5\n"
LONG = "user,item,rating\n1,7,4\n2,7,3\n1,8,5\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return path

    return write


def content(data):
    return data.shape, data.row_labels, data.rows.tolist(), data.values.tolist()


def offered(option, source, **options):
    """The first value for `option` in the message that refuses `source`."""
    with pytest.raises(ValueError, match=option) as refusal:
        cm.read(source, **options)
    return re.search(option + r'=("[^"]*"|\d+)', str(refusal.value))[1].strip('"')


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d.%m.%y", "%d. %m. %Y", "%Y.%m.%d", "%d/%m/%Y"])
@pytest.mark.parametrize("place", [0, 2])
def test_dates_under_any_name_label_the_rows(file, form, place):
    days = pd.date_range("2021-01-13", periods=3).strftime(form)
    table = pd.DataFrame({"a": [1.5, None, 2], "b": [3, 4.5, 1]})
    table.insert(place, "Datum", days)
    data = cm.read(file(table.to_csv(sep=";", decimal=",", index=False)))
    assert content(data) == ((3, 2), tuple(days), [0, 0, 1, 2, 2], [1.5, 3, 4.5, 2, 1])


@pytest.mark.parametrize("limit", ["<10", "<=10", "> 99", "<0,5"])
@pytest.mark.parametrize("text", [WIDE + "Di,{},2\n", LONG + "2,8,{}\n"], ids=["wide", "long"])
def test_the_options_named_for_a_limit_of_measurement_work(file, text, limit):
    path = file(text.format(f'"{limit}"'))
    coded = cm.read(path, codes=offered("codes", path).replace("NUMBER", "7"))
    holed = cm.read(path, missing=offered("missing", path))
    assert holed.values.tolist() == [value for value in coded.values if value != 7]
    assert len(coded) == len(holed) + 1


@pytest.mark.parametrize(
    "closing",
    [
        "Source: survey of 2021\n",
        "Source: survey of 2021,,\n",
        "Source: UN, Geneva, 2021, page 4\n",
        "\nProvisional\n\n",
        ",,\nProvisional,,\n,,\n",
        "* estimated,,\nAll rights reserved,,\n",
        "* estimated,,\nEnd",
        '"Open quote,,\n',
    ],
)
@pytest.mark.parametrize("text", [WIDE, PLAIN, LONG], ids=["wide", "plain", "long"])
def test_the_footer_named_for_closing_lines_gives_the_table_without_them(file, text, closing):
    options = {"layout": "long" if text is LONG else "wide"}
    expected, path = content(cm.read(file(text), **options)), file(text + closing)
    try:
        footer = offered("footer", path, **options)
        found = cm.read(path, footer=int(footer), **options)
    except ValueError:  # a ragged line is named before a note above it
        footer = offered("footer", path, footer=int(footer), **options)
        found = cm.read(path, footer=int(footer), **options)
    assert content(found) == expected


@pytest.mark.parametrize("kind", ["csv", "xlsx", "frame"])
def test_a_line_of_totals_is_left_out_by_the_footer_that_is_named(file, tmp_path, kind):
    expected = content(cm.read(file(WIDE)))
    source = file(WIDE + "Total,7.5,4\n")
    frame = pd.read_csv(source, index_col=0)
    if kind == "xlsx":
        frame.to_excel(source := tmp_path / "a.xlsx")
    elif kind == "frame":
        source = frame.reset_index()
    table = read_table(source, footer=int(offered("footer", source)))
    assert content(table.data) == expected
    assert "lines skipped under it: 1" in table.description


def test_a_last_row_with_no_values_is_a_row(file):
    assert cm.read(file(WIDE + "Di Lu,,\n")).shape == (4, 2)
    assert cm.read(file(WIDE + "Alien: Covenant,,\n"), footer=0).shape == (4, 2)
    assert cm.read(file("day,a,b\n1 Jan 2021,1.5,\n2 Jan 2021,2,3\n3 Jan 2021,,\n")).shape == (3, 2)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("words", [["x", "y"] * 2, None])
def test_a_line_of_empty_cells_is_a_row_where_rows_have_no_labels(file, place, words):
    table = pd.DataFrame(
        {"a": [1.5, 2, 4, 3], "b": [2.5, 1, 0, 7]} | ({"w": words} if words else {})
    )
    table = table.reindex(np.insert(np.arange(4), place, 9))
    data = cm.read(file(table.to_csv(index=False)), layout="wide")
    assert (data.shape, data.empty_rows.tolist()) == ((5, 2), [place])
