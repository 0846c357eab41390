"""Files and DataFrames are read as their authors meant, or refused with the cause."""

import gzip
import io
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import convexmc as cm
from convexmc.files import read_table

LONG = "user,film,rating\nAnn,Alien,4.5\n007,Alien,0\nAnn,NA,1200.5\nZoë Li,NA,-2\n"
LONG_CELLS = [
    ("Ann", "Alien", 4.5),
    ("007", "Alien", 0),
    ("Ann", "NA", 1200.5),
    ("Zoë Li", "NA", -2),
]
WIDE = "name,a,b,c\nAnn,4.5,,1200.5\nNA,0,-2,\nZoë Li,,3,7\n"
WIDE_CELLS = [
    *[("Ann", "a", 4.5), ("Ann", "c", 1200.5), ("NA", "a", 0), ("NA", "b", -2)],
    *[("Zoë Li", "b", 3), ("Zoë Li", "c", 7)],
]
SAVED_AS = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + "  \n",
    "bare separators": lambda text: text + ",,\n,,\n",
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands": lambda text: text.replace("1200.5", '"1,200.5"'),
    "thousands points": lambda text: SAVED_AS["decimal commas"](text).replace("1200", "1.200"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "title": lambda text: "Survey of 2024\n\n# exported today\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "last separator": lambda text: text.replace("\n", ",\n"),
    "separate accent": lambda text: text.replace("ë", "e\u0308"),
    "no-break space": lambda text: text.replace(" ", "\xa0"),
    "minus sign": lambda text: text.replace("-", "−"),
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def cells(data):
    rows, cols = data.row_labels or range(data.shape[0]), data.col_labels or range(data.shape[1])
    found = zip(data.rows, data.cols, data.values, strict=True)
    return [(rows[i], cols[j], value) for i, j, value in found]


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize(("text", "expected"), [(LONG, LONG_CELLS), (WIDE, WIDE_CELLS)], ids=[0, 1])
def test_every_way_of_saving_a_table_gives_the_same_cells(file, text, expected, way):
    assert cells(cm.read(file(SAVED_AS[way](text)))) == expected


@pytest.mark.parametrize("sep", ["\t", "::", " ", "   ", ","])
@pytest.mark.parametrize("stamp", [[], ["881250949"]])
def test_headerless_triples_are_long_with_ids_in_numerical_order(file, sep, stamp):
    triples = [(str(i), str(j), (i + j) % 5) for i in range(12, 0, -1) for j in range(5, 15)]
    text = "".join(sep.join([i, j, str(y), *stamp]) + "\n" for i, j, y in triples)
    data = cm.read(file(gzip.compress(text.encode()), "u.data.gz"))
    assert cells(data) == triples
    assert data.row_labels == tuple(str(i) for i in range(1, 13))


@pytest.mark.parametrize("largest", ["9" * 18, "9" * 19])
def test_whole_numbers_of_any_length_are_ordered_and_keep_their_zeros(file, largest):
    triples = [(user, "1", k) for k, user in enumerate(["10", largest, "7", "007", "10"])]
    data = cm.read(file("user,item,rating\n" + "".join(f"{i},{j},{y}\n" for i, j, y in triples)))
    assert (cells(data), data.row_labels) == (triples, ("7", "007", "10", largest))


@pytest.mark.parametrize("late", ["0" * 8, "0" * 8 + "1", "é" * 50])
def test_a_label_far_down_that_is_longer_than_the_first_ones_stays_whole(file, late):
    lines = [f"{i},{i % 7},1\n" for i in range(7000)] + [f"{late}{k},3,2\n" for k in "ab"]
    data = cm.read(file("user,item,rating\n" + "".join(lines)))
    assert cells(data)[-2:] == [(late + "a", "3", 2), (late + "b", "3", 2)]


def test_labels_that_differ_only_late_in_their_text_stay_apart(file):
    triples = [(f"a long user name {i}", f"film {i % 3} of many", i) for i in range(20)]
    text = "user,film,rating\n" + "".join(f"{i},{j},{y}\n" for i, j, y in triples)
    assert cells(cm.read(file(text))) == triples


@pytest.mark.parametrize(
    ("text", "options", "first", "shape"),
    [
        (",rating,film,user\n0,5,x,a\n1,3,y,b\n", {}, ("a", "x", 5), (2, 2)),
        ("p,q,r,s\n1,5,x,a\n2,3,y,b\n", {"columns": "s,3,Q"}, ("a", "x", 5), (2, 2)),
        ("user,film,rating\na,x,5\nb,y,NA\n", {}, ("a", "x", 5), (2, 2)),
        ("i,j,v\n0,0,1\n0,1,2\n", {}, ("0", "0", 1), (1, 2)),
        ("state,1970,1971\nOhio,1.5,\nUtah,2,3\n", {}, ("Ohio", "1970", 1.5), (2, 2)),
        (",0,1,2\n0,1.5,,2\n1,2,3,4\n", {}, ("0", "0", 1.5), (2, 3)),
        ("id,a,b\n007,1.5,\n008,2,3\n", {}, ("007", "a", 1.5), (2, 2)),
        ("Year,a,b\n1970,1.5,\n1971,2,3\n", {}, ("1970", "a", 1.5), (2, 2)),
        ('"a" "b"\n"x" 1.5 NA\n"y" 2 3\n', {}, ("x", "a", 1.5), (2, 2)),
        ("1.5,,2\n,,\n2,3,4\n", {}, (0, 0, 1.5), (3, 3)),
        ("party,a,b\nx,y,?\nx,n,y\n", {}, (0, "a", 1), (2, 2)),
        ("a,b\nlow,-\nhigh,low\n", {"codes": "low=1,high=2", "missing": "-"}, (0, "a", 1), (2, 2)),
        ("a,b\n0.0,1\n1,0\n", {"codes": {"0": -1, "1": 0}}, (0, "a", -1), (2, 2)),
        ("a,b\n99.0,1\n2,99\n", {"missing": 99}, (0, "b", 1), (2, 2)),
        ("a;b\n1.200;5\n7;\n", {"decimal": ","}, (0, "a", 1200), (2, 2)),
        ("a,b,c\n1,2,3\n1,3,4\n", {"layout": "wide"}, (0, "a", 1), (2, 3)),
        ("a,b,c\n1,2,3\n1,3,4\n", {"layout": "long"}, ("1", "2", 3), (1, 2)),
        ("x,y\nt,u\na,b\n1,2\n", {"skip": 2}, (0, "a", 1), (1, 2)),
    ],
)
def test_names_and_options_settle_the_reading(file, text, options, first, shape):
    data = cm.read(file(text), **options)
    assert (cells(data)[0], data.shape) == (first, shape)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data"),
        ("user,film,rating\n", "no data below line 1"),
        ("age,height,weight\n30,170,65\n30,180,80\n41,170,72\n", 'layout="long".*layout="wide"'),
        ("a,b,timestamp,r\nx,p,99999,4\ny,p,88888,5\n", "columns="),
        ("dose,0.5,1.5\nx,1.5,\ny,2,3\n", "line 1 .*header=True.*header=False"),
        ("1,2,3,4,5\n5,,1,2,2\n,4,4,1,3\n", "header=True"),
        ("318,296,356\n5,,1\n,4,4\n3,3,2\n", "header=True"),
        ("Ann,x,about 4\nAnn,y,3\nBob,x,2\n", "line 1 .*about 4"),
        ("name,year,a,b\nx,1990,1.5,2\ny,1985,,3\n", 'column year .*ignore="year"'),
        ("n,a,b\n11,1.5,2\n12,,3\n15,1,1\n19,2,2\n", 'column n .*labels="n"'),
        ("2,1.5,2\n1,,3\n2,1.5,1\n1,2.5,\n", "column 1 looks like a count"),
        ("name,a,b\nx,1.5,2\ny,1,3\nTotal,2.5,5\n", r"line 4 \('Total'\)"),
        ("name,a,b\nx,1.5,2\ny,1,3\nAverage,1.25,2.5\n", r"line 4 \('Average'\)"),
        ("name,phone,a,b\nx,5551234,1.5,2\ny,,1,3\n", "column phone looks like ids"),
        ("name,a,b,c\nx,$1.50,2,3\ny,$2.50,,3\n", "line 2, column a: .*no unit, currency"),
        ("a,b\n1.5,99\n99,2\n2,1\n", 'line 2: 99 .*missing="99"'),
        ('a,b\n"1,200",5\n7,\n', "line 2: '1,200' could be 1200 or 1.2"),
        ("a;b\n7;\n1.200;5\n", "line 3: '1.200' could be 1.2 or 1200"),
        ("user;film;rating\na;x;1.200\nb;x;900\n", "line 2: '1.200' could be"),
        ("a;b\n1,5;2.5\n1;2\n", "line 2, column b: '2.5' does not fit"),
        ("name,a,b,c\nx,1.5,2,5%\ny,1,3,7%\n", "line 2, column c: '5%'"),
        (WIDE + "Ed,1,2\n", r"line 5 \('Ed, 1, 2'\) has 3 fields"),
        (LONG + "Ed,4\n", r"line 6 \('Ed, 4'\) has 2 fields"),
        (LONG + "Ed,Up,\nEd,4\n\n", "line 7 .*has 2 fields"),
        (LONG + "Ed,Up,1,200.5\n", "line 6 .*has 4 fields"),
        ("user,film,rating\na,x,4,5\nb,x,3,5\n", "line 1 .*has 3 fields"),
        (LONG + "\nEd,Up,four\n", "line 7, column rating: 'four'"),
        (LONG + '"two\nlines",Up,1\nEd,Up,inf\n', "line 8, column rating: 'inf'"),
        (LONG + ",Up,4\n", "line 6 .*no label in column user"),
        (LONG + 'Ed,"Up,4\nFay,Up,3\n', "line 6 .*stray quote"),
        (LONG + "Ed,Up,1\x005\n", "line 6 .*encoding="),
        (LONG.encode("cp1252"), 'line 5 .*encoding="cp1252"'),
    ],
)
def test_doubt_or_a_fault_is_refused_with_its_place_and_the_way_out(file, text, message):
    with pytest.raises(ValueError, match="data.csv: .*" + message):
        cm.read(file(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(file, encoding):
    assert cells(cm.read(file(LONG.encode(encoding)), encoding=encoding)) == LONG_CELLS


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.npy", "a.mtx", "a.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(file, name):
    with pytest.raises(ValueError, match=name):
        cm.read(file(LONG, name))


def test_the_description_says_what_was_used_and_left_out(file):
    found = read_table(file("Title\nuser;film;rating;when\na;x;4,5;noon\nb;x;;dusk\n"))
    assert found.description == (
        "long, semicolon-separated, with a header; lines skipped above it: 1; rows from column "
        "user, columns from film, values from rating; left out: when; lines with no value: 1; "
        "decimal comma"
    )


def test_a_workbook_gives_its_one_table_and_refuses_formulas_with_no_result(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["name", "a", "b"], ["007", 1.5], ["NA", 0, 2], ["x", None, 3]):
        sheet.append(row)
    book.save(path)
    assert cells(cm.read(path)) == [
        ("007", "a", 1.5),
        ("NA", "a", 0),
        ("NA", "b", 2),
        ("x", "b", 3),
    ]
    sheet.append(["y", "=1+1", 2])
    book.save(path)
    with pytest.raises(ValueError, match="line 7 has a formula"):
        cm.read(path)


@pytest.mark.parametrize(("results", "found"), [((3, 6), [3, 6]), ((3, 0), None), ((0, 0), None)])
def test_the_zero_that_a_writer_stores_for_a_formula_is_no_result(tmp_path, results, found):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["name", "a", "b"])
        for i, (name, a) in enumerate([("x", 1.5), ("y", 3)], 1):
            sheet.write_row(i, 0, [name, a])
            sheet.write_formula(i, 2, f"=2*B{i + 1}", value=results[i - 1])
    if found:
        assert cm.read(path).values[1::2].tolist() == found
    else:
        with pytest.raises(ValueError, match="formula that was never calculated"):
            cm.read(path)


def test_a_calculated_formula_may_give_zero_or_empty_text(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.calc_on_load = False
        sheet = book.add_worksheet()
        for i, row in enumerate([["name", "a", "b"], ["x", 1.5], ["y", 3]]):
            sheet.write_row(i, 0, row)
        sheet.write_formula(1, 2, "=B2-B2", value=0)
        sheet.write_formula(2, 2, '=""', value="blank")
    with ZipFile(path) as archive:  # as Excel stores a result of empty text
        parts = {name: archive.read(name).replace(b">blank<", b"><") for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    assert cells(cm.read(path)) == [("x", "a", 1.5), ("x", "b", 0), ("y", "a", 3)]


def test_true_and_false_in_a_workbook_are_what_they_are_in_text(tmp_path):
    table = pd.DataFrame({"a": [True, False], "b": [False, True]}, ["x", "y"])
    table.to_excel(tmp_path / "a.xlsx")
    assert cm.read(tmp_path / "a.xlsx").values.tolist() == [1, -1, -1, 1]


def test_a_stray_cell_in_a_sheets_far_corner_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD20000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(cm.TooLargeError):
        cm.read(tmp_path / "a.xlsx")


def test_dataframes_are_read_as_files_are_and_keep_their_labels():
    long = pd.DataFrame({"user": [30, 7, 30], "film": ["x", "x", "y"], "rating": [1.0, 0, 3]})
    wide = long.pivot(index="user", columns="film", values="rating")
    indexed = long.set_index(["user", "film"])
    for frame in (long, long[::-1], indexed, wide, wide.astype("Float64"), wide.assign(note="t")):
        assert set(cells(cm.read(frame))) == {(30, "x", 1), (7, "x", 0), (30, "y", 3)}


BANNER = "%%MatrixMarket matrix "


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real general\r2 3 3\r1 1 0\r2 3 1.5\r2 3 2\r", [[0, 0, 0], [0, 0, 3.5]]),
        ("coordinate integer symmetric\n% note\n2 2 2\n1 1 1\n2 1 5\n", [[1, 5], [5, 0]]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 5\n", [[0, -5], [5, 0]]),
        ("coordinate pattern general\n2 2 1\n1 2\n", [[0, 1], [0, 0]]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
        ("array real symmetric\n2 2\n1\n+2e+1\n3\n", [[1, 20], [20, 3]]),
        ("array integer skew-symmetric\n2 2\n+5\n", [[0, -5], [5, 0]]),
        ("coordinate real general\n1 1 1\n1 1 +3.5 ", [[3.5]]),
        ("coordinate unsigned-integer general\n1 2 1\n\n1 2 3", [[0, 3]]),
    ],
)
def test_matrix_market_gives_the_matrix_that_it_stores(file, text, expected):
    assert read_table(file(BANNER + text, "a.mtx")).to_dense().tolist() == expected


@pytest.mark.parametrize("hole", ["nan", "-nan", "+NaN", "-nan(ind)"])
def test_matrix_market_is_read_as_c_and_fortran_write_it(file, hole):
    data = cm.read(file(BANNER + f"array real general\n2 2\n1.0D+00\n{hole}\n-.25d1\n5D-1\n"))
    assert cells(data) == [(0, 0, 1), (0, 1, -2.5), (1, 1, 0.5)]


def test_matrix_market_keeps_stored_zeros_and_repeats(file):
    data = cm.read(file(BANNER + "coordinate real general\n2 2 3\n1 1 0\n2 2 1\n2 2 1\n"))
    assert cells(data) == [(0, 0, 0), (1, 1, 1), (1, 1, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate complex general\n1 1 1\n1 1 1\n", "not a complex coordinate entry"),
        ("array pattern general\n1 1\n", "no pattern array format"),
        ("coordinate real general\n2 2 1\n1 1 3,5\n", "line 3: '1 1 3,5'"),
        ("coordinate real general\n2 2 2\n1 1 3\n", "calls for 2 entries, but it holds 1"),
        ("coordinate real general\n2 2 1\n3 1 3\n", r"\(3, 1\) is outside"),
        ("coordinate real general\n9000000000 2 1\n1 1 3\n", "past the limit"),
        (f"coordinate real general\n{10**30} 2 1\n1 1 3\n", "past the limit"),
        ("coordinate real general\n2 2 9000000000\n1 1 3\n", "but it holds 1"),
        ("array real symmetric\n2 2\n1\n2\n", "calls for 3 entries"),
        ("array real skew-symmetric\n3 3\n1\n2\n", "calls for 3 entries"),
        ("array real symmetric\n3 2\n1\n2\n3\n4\n5\n", "must be square"),
        ("array real general\n0 2\n", "shape must be"),
        ("array real skew-symmetric\n1 1\n1\n2\n3\n", "calls for 0 entries"),
        ("coordinate real general\n2 2\n1 1 3\n", "gives its size"),
        ("coordinate real general\n2 2 1\n0 1 3\n", "outside"),
        ("array real general\n900000 900000\n1\n", "but it holds 1"),
    ],
)
def test_a_faulty_or_absurd_matrix_market_file_is_refused(file, text, message):
    with pytest.raises(ValueError, match=message):
        cm.read(file(BANNER + text, "a.mtx"))


@pytest.mark.parametrize(
    "body", ["coordinate {}\n3 3 3\n2 1 99\n3 1 -99\n3 2 5\n", "array {}\n3 3\n99\n-99\n5\n"]
)
def test_the_mirror_of_a_missing_mark_is_missing_and_that_of_a_value_is_not(file, body):
    data = cm.read(file(BANNER + body.format("real skew-symmetric")), missing="99")
    off_diagonal = {cell for cell in cells(data) if cell[0] != cell[1]}
    assert off_diagonal == {(2, 0, -99), (0, 2, 99), (2, 1, 5), (1, 2, -5)}


@pytest.mark.parametrize("name", ["a.mtx", "a.npy", "a.csv", "a.csv.gz"])
def test_a_file_with_any_byte_changed_or_cut_off_is_read_or_refused(file, name):
    np.save(array := io.BytesIO(), [[1.5, 2], [3, 4]])
    content = {
        "a.mtx": (BANNER + "coordinate real symmetric\n2 2 2\n1 1 1.5\n2 1 3\n").encode(),
        "a.npy": array.getvalue(),
        "a.csv": WIDE.encode(),
        "a.csv.gz": gzip.compress(LONG.encode()),
    }[name]
    refusals = []
    for at in range(len(content)):
        for end in (b"", *(byte + content[at + 1 :] for byte in (b"0", b" ", b'"', b"(", b"\n"))):
            try:
                cm.read(file(content[:at] + end, name))
            except ValueError as error:
                refusals.append(str(error))
    assert refusals
    assert all(name in message for message in refusals)


def test_npy_has_nan_for_a_hole_and_is_never_unpickled(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, [[0, np.nan], [2, 3]])
    assert cells(cm.read(path)) == [(0, 0, 0), (1, 0, 2), (1, 1, 3)]
    np.save(path, np.array([[1, None]]))
    with pytest.raises(ValueError, match="file of numbers"):
        cm.read(path)


@pytest.mark.parametrize("seed", range(20))
def test_a_random_table_written_by_pandas_comes_back_whole(file, seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(3, 12, 2)
    table = np.where(rng.random((n, m)) < 0.7, rng.normal(size=(n, m)).round(6), np.nan)
    frame = pd.DataFrame(table, [f'r, "{i}"' for i in range(n)], [f"c;{j}" for j in range(m)])
    sep, decimal = [(",", "."), (";", ","), ("\t", ".")][seed % 3]
    stacked = frame.stack().dropna()
    expected = [(i, j, y) for (i, j), y in stacked.items()]
    for shaped in (frame, stacked.rename_axis(["who", "what"]).rename("amount")):
        assert cells(cm.read(file(shaped.to_csv(sep=sep, decimal=decimal)))) == expected


def test_ids_with_a_sign_or_leading_zeros_stay_apart_from_their_number(file):
    ids = [*map(str, range(300)), "007", "+7", "7.000", "7.10", "7.1", "7e0", "NA"]
    data = cm.read(file("user,item,rating\n" + "".join(f"{i},1,2\n" for i in ids)))
    assert [row for row, _, _ in cells(data)] == ids


@pytest.mark.parametrize("typed", ["103.0", "103.00", "103.000000", '"103,0"', "1.0300e+02"])
def test_a_whole_number_typed_as_a_float_is_the_same_id(file, typed):
    data = cm.read(file(f"user,item,rating\na,{typed},1\nb,103,2\nb,20.0,3\n"))
    assert cells(data) == [("a", "103", 1), ("b", "103", 2), ("b", "20", 3)]
    assert data.col_labels == ("20", "103")


def test_a_label_among_fractions_keeps_its_spelling(file):
    data = cm.read(file("user,item,rating\na,0.5,1\na,1.0,2\nb,1,3\n"))
    assert cells(data) == [("a", "0.5", 1), ("a", "1.0", 2), ("b", "1.0", 3)]


@pytest.mark.parametrize(("first", "twin"), [("oslo", "Oslo"), ("Straße", "STRASSE")])
def test_labels_that_differ_only_in_case_are_asked_about(file, first, twin):
    path = file(f"user,item,rating\n{first},x,1\n{first},y,2\nRome,x,3\n{twin},z,4\n")
    with pytest.raises(ValueError, match=f"line 5: '{twin}' differs from '{first}'.*case="):
        cm.read(path)
    assert cm.read(path, case="ignore").row_labels == (first, "Rome")
    assert cm.read(path, case="keep").row_labels == (first, "Rome", twin)


def test_a_quoted_label_may_span_lines(file):
    assert cells(cm.read(file(LONG + '"a,b,1\nc",Up,1\n')))[4:] == [("a,b,1\nc", "Up", 1)]


@pytest.mark.parametrize("end", ["\n\n", "Ann,NA,\n", "Ann,NA,NA"])
def test_a_missing_value_or_a_closing_blank_line_is_no_fault(file, end):
    assert cells(cm.read(file(LONG + end))) == LONG_CELLS


def test_lines_are_counted_past_blank_ones_and_quoted_line_ends(file):
    with pytest.raises(ValueError, match="line 9 has the value"):
        cm.read(file("1::2::3\n\n" * 4 + "::2::3\n\n"), sep="::")
    with pytest.raises(ValueError, match="line 4 has the value"):
        cm.read(file('user,item,rating\n"a\nb",x,1\n,the last film,2'))


@pytest.mark.parametrize("header", ["user,item,rating", "name,a,b"])
def test_every_digit_of_a_float_is_kept(file, header):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=2000) * 10.0 ** rng.integers(-30, 30, 2000)).tolist()
    lines = (f"u{k},{k % 2 or 2.5},{value!r}" for k, value in enumerate(values))
    data = cm.read(file("\n".join([header, *lines])), ignore="none")
    assert set(values) <= set(data.values.tolist())


def measurements(seed, n=200):
    """Columns in several units, as a table of sensor readings has."""
    rng = np.random.default_rng(seed)
    columns = rng.normal(900, 150, n).round(1), rng.gamma(2, 1, n).round(1), rng.integers(1, 6, n)
    return rng, pd.DataFrame(dict(zip("abc", columns, strict=True)), [f"r{i}" for i in range(n)])


@pytest.mark.parametrize("mark", [-200, -77, 8888, -999.25, 1e20])
@pytest.mark.parametrize("shape", ["wide", "long", "npy"])
def test_any_number_that_recurs_far_from_the_rest_is_asked_about(tmp_path, mark, shape):
    rng, table = measurements(0)
    holes = rng.random(table.shape) < 0.05
    table, path = table.astype(float).mask(holes, mark), tmp_path / f"a.{shape}"
    if shape == "npy":
        np.save(path, table)
    else:
        (table if shape == "wide" else table.stack()).to_csv(path, header=shape == "wide")
    with pytest.raises(ValueError, match=f"occurs {holes.sum()} times") as asked:
        cm.read(path)
    offered = re.search('missing="(.*?)"', str(asked.value))[1]
    assert len(cm.read(path, missing=offered)) == (~holes).sum()
    assert len(cm.read(path, missing="none")) == holes.size


def test_a_mark_is_found_once_in_each_of_some_columns_beside_larger_values(file):
    lines = ["a,b,c,d", "77,1,2.5,60", "1.5,77,1,310", "2,2,77,95", "3,4,2,120"]
    with pytest.raises(ValueError, match="line 2: 77 occurs 3 times"):
        cm.read(file("\n".join(lines)))


def test_naming_one_mark_does_not_let_a_second_pass(file):
    path = file("a,b\n1,-\n99,2\n2,99\n3,1.5\n")
    with pytest.raises(ValueError, match=r'missing="-,99".*missing="-,none"'):
        cm.read(path, missing="-")
    assert len(cm.read(path, missing="-,none")) == 7


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_tables_raise_no_question(seed):
    rng, table = measurements(seed)
    shape = table.shape[0], 40
    for values in (
        table,
        table.assign(b=np.where(table.c > 3, 0, table.a), c=table.a.clip(upper=1000)),
        rng.lognormal(1, 1.5, shape).round(),
        rng.poisson(0.3, shape),
        rng.choice([-1, 1], shape),
        np.cumsum(rng.integers(1, 9, shape), axis=0),
    ):
        frame = pd.DataFrame(values, table.index)
        assert len(cm.read(frame)) == frame.size


@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.parametrize("options", [{}, {"labels": 1}, {"ignore": "a"}])
def test_rising_whole_numbers_are_asked_about_in_any_column(file, place, options):
    rng, table = measurements(1, n=12)
    table.insert(place, "q", 4000 + np.cumsum(rng.integers(1, 30, 12)))
    path = file(table.to_csv())
    with pytest.raises(ValueError, match="column q looks like ids"):
        cm.read(path, layout="wide", **options)
    assert cm.read(path, ignore="q").col_labels == ("a", "b", "c")
    assert "q" in cm.read(path, layout="wide", ignore="none").col_labels


def test_a_polars_frame_is_read_as_a_pandas_one():
    long = {"user": [30, 7, 30, 7], "film": ["x", "x", "y", "z"], "rating": [1.5, 0, 3, None]}
    wide = {"name": ["Ann", "Bo", "Cy"], "a": [1, None, 4], "b": [2.5, 3, None]}
    for columns, expected in (
        (long, [(30, "x", 1.5), (7, "x", 0), (30, "y", 3)]),
        (wide, [("Ann", "a", 1), ("Ann", "b", 2.5), ("Bo", "b", 3), ("Cy", "a", 4)]),
    ):
        frame = pl.DataFrame(columns, strict=False)
        assert cells(cm.read(frame)) == cells(cm.complete(frame, lam=1).data) == expected
    numbers = frame.drop("name")
    assert cells(cm.Observations.from_dense(numbers)) == [
        (0, 0, 1),
        (0, 1, 2.5),
        (1, 1, 3),
        (2, 0, 4),
    ]
    filled, twin = (
        cm.MatrixCompleter(lam=1).fit_transform(x)
        for x in (numbers, pd.DataFrame(wide)[["a", "b"]])
    )
    assert filled.to_dict(as_series=False) == twin.to_dict("list")


def test_a_polars_candidate_is_matched_by_its_column_names_if_it_has_any():
    data = cm.Observations([0, 0, 1, 1], [0, 1, 0, 1], [3, 0, 0, 2], col_labels=["a", "b"])
    problem = cm.Penalized(data, cm.TraceNorm(), 1)  # the optimum is diag(2, 1)
    assert cm.check(problem, pl.DataFrame({"b": [0, 1], "a": [2, 0]}))
    assert cm.check(problem, pl.DataFrame(np.diag([2, 1])))


def test_observations_do_not_change_with_the_dataframe_that_they_came_from():
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [5, 6, 5], "rating": [3.0, 4.0, 5.0]})
    data = cm.read(frame)
    frame.loc[0, "rating"] = 1.0
    assert (list(data.values), list(frame.rating)) == ([3, 4, 5], [1, 4, 5])


def test_a_long_dataframe_stays_long_whatever_its_index():
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [5, 6, 5], "rating": [3.0, 4.0, 5.0]})
    data = cm.read(frame.set_axis(pd.date_range("2020-01-01", periods=3, name="when")))
    assert (data.shape, list(data.values)) == ((2, 2), [3, 4, 5])


@pytest.mark.parametrize("nothing", [None, ""])
def test_a_frames_empty_column_is_part_of_the_matrix_only_if_its_type_is_numeric(nothing):
    frame = pd.DataFrame({"a": [1.5, np.nan], "b": [2.5, 3.5], "c": np.nan, "note": nothing})
    assert list(cm.read(frame, layout="wide").col_labels) == ["a", "b", "c"]


def test_a_lone_negative_mark_is_asked_about_however_wide_the_other_values_span():
    table = pd.DataFrame(np.square(np.arange(60.0).reshape(20, 3)) // 9, columns=list("abc"))
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    table.iloc[[3, 8], 1] = -9
    with pytest.raises(ValueError, match="-9 occurs 2 times"):
        cm.read(table, layout="wide")
    table.iloc[5, 0] = -4  # so values can be negative
    assert len(cm.read(table, layout="wide")) == 60
