import base64
import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import xlwt

from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.read import table_from_frame
from tallywood.tables.table import Table, preview

CSV = b"a,b\n1,x\n2,y\n"
TABLE = {"a": [1, 2], "b": ["x", "y"]}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def parquet(columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def test_a_zip_gives_its_one_table(values, refused):
    assert values(zipped({"d/t.csv": CSV, "__MACOSX/d/._t.csv": b"\0", "README.md": b"Hi"})) == TABLE
    assert '"u.csv"' in refused(zipped({"t.csv": CSV, "u.csv": CSV})).detail


@pytest.mark.parametrize("data", [gzip.compress(CSV), zipped({"t.csv": CSV}), parquet(TABLE), workbook(a=[[1]])])
def test_a_file_cut_short_is_refused(refused, data):
    assert refused(data[:-9]).code == "unreadable_file"


def test_a_workbook_keeps_digits_dates_and_codes(values):
    rows = [
        ["Report"],
        [],
        ["tiny", "day", "zip", "ok"],
        [1.23456789012e-11, date(2024, 2, 1), "02134", True],
        ["NA", datetime(2024, 3, 4, 5, 6, 7), "10001", False],
    ]
    assert values(workbook(data=rows)) == {
        "tiny": [1.23456789012e-11, None],
        "day": ["2024-02-01", "2024-03-04T05:06:07"],
        "zip": ["02134", "10001"],
        "ok": [True, False],
    }


def test_a_workbooks_faults_name_the_sheets_own_row(refused):
    assert refused(workbook(data=[[], ["a"], [1], [2], [3], ["oops"]])).faults[0]["line"] == 6


def test_the_first_sheet_with_rows_is_read_unless_another_is_named(read, values, refused):
    data = workbook(blank=[], first=[["a"], [1]], second=[["b"], [2]])
    assert values(data) == {"a": [1]}
    assert "`sheet`" in read(data).warnings[0]
    assert values(data, sheet="second") == values(data, sheet=3) == {"b": [2]}
    assert '"first"' in refused(data, sheet="third").detail


def test_the_old_excel_format_is_read(values):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for position, (name, cells) in enumerate(TABLE.items()):
        for row, cell in enumerate([name, *cells]):
            sheet.write(row, position, cell)
    book.save(buffer)
    assert values(buffer.getvalue()) == TABLE


def test_parquet_types_become_ours(values, refused):
    columns = {
        "price": [Decimal("1.50"), None],
        "ratio": pl.Series([0.5, float("nan")], dtype=pl.Float32),
        "when": pl.Series([datetime(2024, 1, 1, 12, tzinfo=UTC), None]).dt.convert_time_zone("Asia/Tokyo"),
        "kind": pl.Series(["1", "?"], dtype=pl.Categorical),
    }
    assert values(parquet(columns)) == {
        "price": [1.5, None],
        "ratio": [0.5, None],
        "when": ["2024-01-01T21:00:00", None],
        "kind": ["1", "?"],
    }
    assert refused(parquet({"a": [[1], [2]]})).code == "nested_value"


def test_json_rows_may_differ_in_keys_and_spelling(values):
    text = '{"rows": [{"a": 1, "b": NaN}, {"b": 2.5, "a": "1.5"}, {"c": true}]}'
    assert values(text) == {"a": [1, 1.5, None], "b": [None, 2.5, None], "c": [None, None, True]}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[{"a": 1}, {"a": {"b": 2}}]', {"row": 1, "column": "a"}),
        ('[{"a": 1}, 5]', {"row": 1}),
        ('{"a": 1}\n\n{"a": \n', {"line": 3}),
    ],
)
def test_bad_json_rows_are_located(refused, text, fault):
    assert fault.items() <= refused(text).faults[0].items()


ARFF = """% A comment
@RELATION 'a test'
@attribute 'the vowel' { hid, hId, '?', 'it\\'s, ok' } % more
@attribute size REAL
@attribute grade {1,2}
@data
hid, 1.5, 1
hId,?,2 % why
'?',2,?
'it\\'s, ok',3,1
{1 7}
"""


def test_arff_declarations_are_kept_exactly(read, values):
    assert values(ARFF) == {
        "the vowel": ["hid", "hId", "?", "it's, ok", "hid"],
        "size": [1.5, None, 2, 3, 7],
        "grade": ["1", "2", None, "1", "1"],
    }
    assert read(ARFF).warnings == []


@pytest.mark.parametrize("row", ["hid,1", "hod,1,1", "hid,x,1", "'hid,1,1", "{9 1}"])
def test_a_bad_arff_row_is_refused_with_its_line(refused, row):
    assert refused(ARFF + row).faults[0]["line"] == 12


@pytest.mark.parametrize(
    "data",
    [
        b"a\n" + b"1\n" * 50_000,
        gzip.compress(b"a\n" + b"1\n" * 50_000),
        zipped({"t.csv": b"a\n" + b"1\n" * 50_000}),
        parquet({"a": [1] * 50_000}),
        workbook(data=[[1]] * 1500),
        json.dumps([{f"k{number}": 1} for number in range(200)]),
    ],
    ids=["plain", "gzip", "zip", "parquet", "xlsx", "sparse json"],
)
def test_the_size_limit_holds_after_unpacking(refused, data):
    assert isinstance(refused(data, limits=Limits(max_upload_bytes=30_000)), TooLarge)


@pytest.mark.parametrize(
    "data", [CSV, parquet(TABLE), workbook(data=[["a", "b"], [1, 2]]), '[{"a": 1, "b": 2}]', ARFF], ids=range(5)
)
def test_the_column_limit_holds_in_every_format(refused, data):
    assert refused(data, limits=Limits(max_columns=1)).code == "too_many_columns"


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a":' * 100_000, '{"a": 1}\n' + '{"a":' * 100_000], ids=range(3))
def test_deep_nesting_is_refused(refused, text):
    assert "recursion limit" in refused(text).detail


def test_a_stored_table_comes_back_whole(read, tmp_path):
    table = read("Title\nn,^c.*$,d,b\n1.5,x,2024-01-01,true\n,y,,false\ninf,,2024-01-02,\n")
    path = tmp_path / "table [1].parquet"
    table.write(path)
    stored = Table.open(io.BytesIO(path.read_bytes()))
    assert (stored.columns, stored.warnings) == (table.columns, table.warnings)
    assert stored.frame.equals(table.frame)
    assert preview(path, 1, 1) == [{"n": None, "^c.*$": "y", "d": None, "b": False}]
    assert preview(path, 10**30, 1) == []


def test_pandas_types_become_ours(stored_rows):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int64"),
            "word": ["a", None],
            "kind": pd.Categorical([7, None]),
            "when": pd.to_datetime(["2024-01-01 01:00+01:00", None]),
            "day": pd.to_datetime(["2024-01-01", None]),
            5: [0.5, np.nan],
        }
    )
    first, second = stored_rows(table_from_frame(frame, {"y": [True, False]}))
    assert first == {
        "count": 1,
        "word": "a",
        "kind": "7",
        "when": "2024-01-01T01:00:00",
        "day": "2024-01-01",
        "5": 0.5,
        "y": True,
    }
    assert set(second.values()) == {None, False}


@pytest.mark.parametrize("frame", [np.zeros(3), np.zeros((0, 2)), np.ones((2, 2), complex), {"a": [1], "b": [1, 2]}])
def test_arrays_that_are_no_table_are_refused(frame):
    with pytest.raises(InvalidInput):
        table_from_frame(frame)


def test_a_cover_note_is_not_taken_for_the_table(values):
    assert values(workbook(note=[["Read me"], ["Exported today"]], data=[["a", "b"], [1, "x"], [2, "y"]])) == TABLE


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_json_lines_take_any_line_end(values, line_end):
    assert values('{"a": 1, "b": "x"}' + line_end + '{"a": 2, "b": "y"}') == TABLE


def test_a_stray_distant_cell_is_named_but_only_on_the_sheet_that_is_read(values, refused):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        formatted, stray = book.add_worksheet("formatted"), book.add_worksheet("stray")
        for sheet in (formatted, stray):
            sheet.write_column("A1", ["a", 1, 2])
            sheet.write_column("B1", ["b", "x", "y"])
        formatted.write_blank("ZZ500000", None, book.add_format({"bold": True}))
        stray.write("ZZ500000", "note")

    assert values(buffer.getvalue()) == TABLE
    assert "column ZZ and row 500,000" in refused(buffer.getvalue(), sheet="stray").detail


def test_a_stray_distant_cell_is_named_whatever_the_sheets_file_is_called(refused):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 1, 2])
        sheet.write("Z500000", "note")
    written = zipfile.ZipFile(buffer)
    renamed = {
        name.replace("sheet1.xml", "sheet1.part"): written.read(name).replace(b"sheet1.xml", b"sheet1.part")
        for name in written.namelist()
    }
    assert "column Z and row 500,000" in refused(zipped(renamed)).detail


@pytest.mark.parametrize(
    "document",
    [
        "<!DOCTYPE html>\n<title>Not found</title>\n",
        "\ufeff\n<html lang=en>\n<body>Sign in</body>\n</html>\n",
        "<table>\n<tr><td>1</td></tr>\n</table>\n",
        '<?xml version="1.0"?>\n<Workbook>\n</Workbook>\n',
        "%PDF-1.4\n1 0 obj\nendobj\n",
        "{\\rtf1\\ansi\nsome words\n}\n",
    ],
)
def test_a_web_page_or_a_document_is_no_table(read, document):
    with pytest.raises(InvalidInput, match="not a table"):
        read(document.encode())


def test_column_names_may_look_like_tags(values):
    assert values(b"<DATE>,<CLOSE>\nx,2\n") == {"<DATE>": ["x"], "<CLOSE>": [2]}
    assert values(b"<table>,n\nx,2\n", separator=",") == {"<table>": ["x"], "n": [2]}


@pytest.mark.parametrize(
    "data",
    [workbook(data=[["x"], [1.234], ["1,5"], [2.125]]), '[{"x": 1.234}, {"x": "1,5"}, {"x": 2.125}]'],
    ids=range(2),
)
def test_a_typed_decimal_comma_does_not_turn_number_cells_into_thousands(values, refused, data):
    assert "`decimal`" in refused(data).detail
    assert values(data, decimal=".") == {"x": [1.234, 1.5, 2.125]}


def test_parquet_times_may_have_a_zone_of_half_hours(values):
    plain = parquet({"x": pl.Series([datetime(2024, 1, 1, 12, tzinfo=UTC)]).dt.convert_time_zone("Poland")})
    # Polars cannot write the offset that pandas does, so it takes the place of a name of the same length.
    schema = pl.read_parquet_metadata(plain)["ARROW:schema"].encode()
    with_offset = base64.b64encode(base64.b64decode(schema).replace(b"Poland", b"+05:30"))
    assert with_offset != schema
    assert values(plain.replace(schema, with_offset)) == {"x": ["2024-01-01T17:30:00"]}


def test_parquet_extension_types_are_read_as_they_are_stored(values):
    cents = pl.Series([648, 649]).ext.to(pl.Extension("shop.cents", pl.Int64, "{}"))
    assert values(parquet({"price": cents})) == {"price": [648, 649]}


def test_whole_decimals_keep_every_digit(values):
    keys = [10**17 + 1, 10**17 + 2]
    assert values(parquet({"key": pl.Series(keys).cast(pl.Decimal(38, 0))})) == {"key": keys}


def test_the_index_that_pandas_stores_in_parquet_is_no_feature(prepared):
    data = parquet({"x": [1.5, 2.5, 1.5], "y": ["a", "b", "a"], "__index_level_0__": [7, 2, 40]})
    assert [column.name for column in prepared(data).schema.columns] == ["x"]


def test_a_hidden_sheet_gives_way_to_a_visible_one(values):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        lists, data = book.add_worksheet("lists"), book.add_worksheet("data")
        for sheet, names in ((lists, "pq"), (data, "ab")):
            sheet.write_column("A1", [names[0], 1, 2])
            sheet.write_column("B1", [names[1], "x", "y"])
        data.activate()
        lists.hide()

    assert values(buffer.getvalue()) == TABLE
    assert list(values(buffer.getvalue(), sheet="lists")) == ["p", "q"]


def test_json_rows_may_sit_beside_other_keys(read, values):
    text = pd.DataFrame(TABLE).to_json(orient="table", index=False)
    assert values(text) == TABLE
    assert read(text).warnings == ['Read the rows under "data", and skipped "schema".']


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_json_in_another_layout_is_told_the_right_one(refused, orient):
    assert 'orient="records"' in refused(pd.DataFrame(TABLE).to_json(orient=orient)).detail


@pytest.mark.parametrize("dtype", [pl.UInt64, pl.Decimal(38, 0)])
def test_parquet_integers_past_64_bits_keep_their_digits(values, dtype):
    ids = [2**63 + 1, 2**63 + 2, 7]
    assert values(parquet({"a": pl.Series(ids, dtype=pl.UInt64).cast(dtype)}))["a"] == list(map(str, ids))
