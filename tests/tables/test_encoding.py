import csv
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.encoding.extending import extend_schema
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema
from tallywood.tables.formats.frames import cells_of
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_cells

TRAINING = """size;price;colour;floor;day;ok;y
5.1;1.234,5;Red;1;31/01/2024;true;a
2;2,5;Red;1;01/02/2024;true;b
3;3,5;Blue;2;02/02/2024;false;a
"""
ROW = {"size": 5.1, "price": 1234.5, "colour": "Blue", "floor": "2", "day": "2024-02-01", "ok": False}
ENCODED = [5.1, 1234.5, 1, 1, 1706745600, 2, 1, 4, 0, 1]


@pytest.fixture(scope="module")
def schema(prepared):
    trained = prepared(TRAINING, options={"types": {"floor": "category"}}).schema
    return Schema([ModelColumn.model_validate_json(each.model_dump_json()) for each in trained.columns])


def from_csv(schema, text, limits=None, **options):
    return schema.encode_csv(text.encode(), ReadOptions(**options), limits or Limits())


def as_csv(rows, separator=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, rows[0], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


@pytest.fixture(params=["json", "csv", "semicolons", "long csv", "pandas", "polars"])
def encode(request, schema):
    """Encode one row in each way that it can arrive."""

    def encode(row):
        matrix, warnings = {
            "json": lambda: schema.encode_rows([row]),
            "csv": lambda: from_csv(schema, as_csv([row])),
            "semicolons": lambda: from_csv(schema, as_csv([row], ";")),
            "long csv": lambda: from_csv(schema, as_csv([row] * 1600)),
            "pandas": lambda: schema.encode_frame(pd.DataFrame([row])),
            "polars": lambda: schema.encode_frame(pl.DataFrame([row])),
        }[request.param]()
        assert matrix.flags.c_contiguous
        assert matrix.flags.writeable
        return matrix[-1].tolist(), warnings

    return encode


def test_order_and_extra_columns_change_nothing(encode):
    assert encode({"y": "a", "other": "?", **dict(reversed(ROW.items()))}) == (ENCODED, [])


@pytest.mark.parametrize(
    "change",
    [
        {"size": "5.1", "price": "1.234,5", "floor": 2, "day": "01/02/2024", "ok": "FALSE"},
        {"size": " 5,1", "price": "1234.5", "floor": 2.0, "colour": " BLUE ", "ok": 0},
    ],
)
def test_other_spellings_give_the_same_numbers(encode, change):
    assert encode(ROW | change) == (ENCODED, [])


def test_null_is_missing_even_where_training_had_none(encode):
    values, warnings = encode(dict.fromkeys(ROW))
    assert np.isnan(values).all()
    assert warnings == []


def test_an_unseen_category_is_missing_with_a_warning(encode):
    values, warnings = encode(ROW | {"colour": "Green", "size": -1})
    np.testing.assert_array_equal(values[:3], [-1, 1234.5, np.nan])
    assert warnings == ['Column "colour": training never saw "Green", which counts as missing.']


def test_an_absent_column_is_named_with_the_nearest_sent(encode):
    with pytest.raises(InvalidInput, match=r'"colour" is absent.*"color"') as caught:
        encode({name.replace("colour", "color"): value for name, value in ROW.items()})
    assert caught.value.faults[0]["column"] == "colour"


@pytest.mark.parametrize(
    "change", [{"size": "abc"}, {"size": "1_0"}, {"size": "12%"}, {"size": "1,234"}, {"day": "02/13/2024"}, {"day": 5}]
)
def test_a_value_that_does_not_fit_is_refused(encode, change):
    with pytest.raises(InvalidInput) as caught:
        encode(ROW | change)
    assert caught.value.faults[0]["column"] in change


@pytest.mark.parametrize("value", [True, False])
def test_a_boolean_is_a_number_only_in_an_array(schema, value):
    with pytest.raises(InvalidInput, match=f'Row 1, column "size": "{str(value).lower()}" is not a number'):
        schema.encode_rows([ROW, ROW | {"size": value}])
    with pytest.raises(InvalidInput, match='column "size"'):
        schema.encode_cells(cells_of(pl.DataFrame([ROW | {"size": value}]).to_dict().items()))
    for frame in (pd.DataFrame, pl.DataFrame):
        assert schema.encode_frame(frame([ROW | {"size": value}])).matrix[0, 0] == value


def test_faults_give_the_row_in_json_and_the_line_in_csv(schema):
    with pytest.raises(InvalidInput, match='Row 1, column "size": "abc" is not a number') as caught:
        schema.encode_rows([ROW, ROW | {"size": "abc"}, ROW | {"colour": ["Red"], "price": {}}])
    assert [(fault["row"], fault["column"]) for fault in caught.value.faults] == [
        (1, "size"),
        (2, "price"),
        (2, "colour"),
    ]
    with pytest.raises(InvalidInput, match='Line 3, column "size"'):
        from_csv(schema, as_csv([ROW, ROW | {"size": "abc"}]))


@pytest.mark.parametrize("row", [5, None, "text", [1, 2]])
def test_a_row_must_be_an_object(schema, row):
    with pytest.raises(InvalidInput, match="Row 1"):
        schema.encode_rows([ROW, row])


def test_an_integer_past_every_float_is_infinite(schema):
    assert schema.encode_rows([ROW | {"size": -(10**400)}]).matrix[0, 0] == -np.inf


def test_a_case_that_fits_several_categories_is_unseen(prepared):
    schema = prepared("g,y\nAA,a\nAa,b\n").schema
    matrix, warnings = schema.encode_rows([{"g": "Aa"}, {"g": "aa"}])
    np.testing.assert_array_equal(matrix, [[1], [np.nan]])
    assert '"aa"' in warnings[0]


def test_csv_options_override_the_training_spelling(schema):
    text = as_csv([ROW | {"day": "02/01/2024", "size": "5,100"}])
    assert from_csv(schema, text, day_first=False, decimal=",").matrix.tolist() == [ENCODED]


def test_a_model_from_a_file_without_a_header_takes_such_rows(prepared):
    schema = prepared("1, a, yes\n2, b, no\n", target="column_3").schema
    for text in ("7, b\n", "7, b, no\n", "column_2,column_1\nb,7\n"):
        assert from_csv(schema, text).matrix.tolist() == [[7, 1]]


def test_without_a_header_columns_come_in_training_order(schema):
    assert from_csv(schema, as_csv([ROW]).partition("\n")[2], header=False).matrix.tolist() == [ENCODED]


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_blank_lines_are_no_rows(schema, n_rows):
    text = as_csv([ROW] * n_rows).replace("False\r\n", "False\r\n\r\n", 1) + "\r\n"
    assert from_csv(schema, "Title\n\n" + text).matrix.tolist() == [ENCODED] * n_rows


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_totals_and_blank_rows_below_the_data_are_skipped(schema, n_rows):
    matrix, warnings = from_csv(schema, as_csv([ROW] * n_rows) + ",,,,,\n15,3703,Total,,,\n,,,,,\n")
    assert matrix.tolist() == [ENCODED] * n_rows
    assert warnings[0] == f"Skipped the notes or totals on line {n_rows + 3}."
    assert warnings[1].startswith("Skipped 2 blank rows")


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_a_blank_row_among_the_data_keeps_its_place(schema, n_rows):
    matrix, warnings = from_csv(schema, as_csv([dict.fromkeys(ROW), *[ROW] * n_rows]))
    assert np.isnan(matrix[0]).all()
    assert matrix[1:].tolist() == [ENCODED] * n_rows
    assert warnings == ["Answered 1 blank row among the others, with every column missing."]


@pytest.mark.parametrize("n_rows", [1, 2000])
def test_a_point_beside_new_decimal_commas_asks_for_decimal(prepared, n_rows):
    schema, text = prepared("price,n,y\n1.5,900,a\n2.5,2846,b\n").schema, "price;n\n" + "2,5;2.846\n" * n_rows
    with pytest.raises(InvalidInput, match=r'Line 2, column "n".*`decimal`'):
        from_csv(schema, text)
    assert from_csv(schema, text, decimal=",").matrix[0].tolist() == [2.5, 2846]


def test_a_category_named_total_is_answered(prepared):
    schema = prepared("brand,n,y\nTotal,1,0\nShell,2,1\nShell,2,1\n").schema
    assert from_csv(schema, "brand,n\nShell,1\nShell,2\nTotal,3\n").matrix.tolist() == [[0, 1], [0, 2], [1, 3]]


CONSTANTS = "x,n,c,d,none,gaps,y\n1,7,k,2024-01-31,,5,a\n2,7,k,2024-01-31,,,b\n"


@pytest.mark.parametrize("n_rows", [1, 2000])
def test_columns_that_never_varied_may_be_left_out(prepared, n_rows):
    trained = prepared(CONSTANTS)
    schema, rows = (
        Schema([ModelColumn.model_validate_json(each.model_dump_json()) for each in trained.schema.columns]),
        [{"x": 1, "gaps": 5}] * n_rows,
    )
    for encoded in (schema.encode_rows(rows), from_csv(schema, as_csv(rows)), schema.encode_frame(pl.DataFrame(rows))):
        np.testing.assert_array_equal(encoded.matrix, trained.examples.matrix[[0] * n_rows])
    with pytest.raises(InvalidInput, match='"gaps" is absent'):
        schema.encode_rows([{"x": 1}])


def test_a_column_that_later_rows_vary_is_needed_again(prepared):
    later = cells_of({"x": [1], "n": [7], "c": ["other"], "d": ["2024-01-31"], "none": [3], "gaps": [5]}.items())
    assert extend_schema(prepared(CONSTANTS).schema, later).encoder.needed == ["x", "c", "none", "gaps"]


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_the_row_limit_is_exact(schema, n_rows):
    text = as_csv([ROW] * n_rows)
    assert len(from_csv(schema, text, Limits(max_prediction_rows=n_rows)).matrix) == n_rows
    with pytest.raises(TooLarge):
        from_csv(schema, text.rstrip(), Limits(max_prediction_rows=n_rows - 1))


def test_a_used_schema_can_be_pickled_with_an_estimator(schema):
    schema.encode_rows([ROW])
    assert pickle.loads(pickle.dumps(schema)).encode_rows([ROW]).matrix.tolist() == [ENCODED]


@pytest.mark.parametrize(("labels", "sent"), [("ab", ["b", "A", None, "c"]), ("12", ["2.0", "1", "", "3"])])
def test_targets_mark_missing_and_unseen_labels(prepared, labels, sent):
    target = prepared(f"x,y\n1,{labels[0]}\n2,{labels[1]}\n").target
    np.testing.assert_array_equal(target.encode_cells(cells_of([("y", sent)])), [1, 0, np.nan, -1])


@pytest.mark.parametrize("text", ["," * 30_000, '"a",' * 30_000, "size\n" + "\n" * 3_000_000], ids=range(3))
def test_a_flood_of_cells_or_lines_is_refused(schema, text):
    with pytest.raises(TooLarge):
        from_csv(schema, text)


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_notes_below_the_data_get_no_answer(schema, n_rows):
    matrix, warnings = from_csv(schema, as_csv([ROW] * n_rows) + "15,3703,Total,,,\n,,,,,\nPrices in euros,,,,,\n")
    assert matrix.tolist() == [ENCODED] * n_rows
    assert f"lines {n_rows + 2} to {n_rows + 4}" in warnings[0]


@pytest.mark.parametrize("n_rows", [1, 2000])
def test_the_dashes_and_the_count_of_a_sql_client_get_no_answer(schema, n_rows):
    header, rows = as_csv([ROW] * n_rows).split("\n", 1)
    text = f"{header}\n----,-----,------,-----,---,--\r\n{rows}\r\n({n_rows} rows affected)\r\n"
    assert from_csv(schema, text).matrix.tolist() == [ENCODED] * n_rows


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_a_separator_may_end_only_the_rows_or_only_the_header(schema, n_rows):
    header, rows = as_csv([ROW] * n_rows).split("\r\n", 1)
    for text in (header + "\n" + rows.replace("\r\n", ",\n"), header + ",\n" + rows):
        assert from_csv(schema, text).matrix.tolist() == [ENCODED] * n_rows


def test_a_lone_row_with_a_cell_too_many_is_refused(prepared):
    schema = prepared("a,b,y\n1,2,x\n3,4,z\n").schema
    with pytest.raises(InvalidInput, match="3 cells"):
        from_csv(schema, "a,b\n1,5,\n")


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize("other", ["€5", "€5.00", "5,00 €"])
def test_another_currency_than_training_had_is_refused(prepared, other, n_rows):
    schema = Schema(
        [
            ModelColumn.model_validate_json(each.model_dump_json())
            for each in prepared("price,y\n$1.50,a\n$2,b\n").schema.columns
        ]
    )
    for encode in (schema.encode_rows, lambda rows: from_csv(schema, as_csv(rows))):
        assert encode([{"price": "$5.00"}, {"price": "5"}] * n_rows).matrix.tolist() == [[5], [5]] * n_rows
        with pytest.raises(InvalidInput, match=r"another currency.*Give the amount in \$"):
            encode([{"price": "$5.00"}] * n_rows + [{"price": other}])


@pytest.mark.parametrize("n_rows", [3, 2000])
def test_a_row_of_units_that_are_all_dashes_gets_no_answer(schema, n_rows):
    header, rows = as_csv([ROW] * n_rows).split("\n", 1)
    matrix, warnings = from_csv(schema, f"{header}\n-,-,,,,\r\n{rows}")
    assert matrix.tolist() == [ENCODED] * n_rows
    assert warnings == ["Skipped the dashes on line 2."]
    assert np.isnan(from_csv(schema, f"{header}\n-,-,,,,\r\n").matrix).all()


@pytest.fixture
def from_file(tmp_path):
    """Encode a CSV as a job that scores a dataset does."""

    def from_file(schema, text, **options):
        (path := tmp_path / "rows").write_text(text)
        return schema.encode_cells(read_cells(path, ReadOptions(**options), Limits(), schema.encoder))

    return from_file


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize(
    ("last", "options", "expected"),
    [
        ("Total;6", {}, [[1, 6]]),
        ("Sum;6", {}, []),
        (";\nShell;3\n;", {}, [[np.nan, np.nan], [0, 3]]),
        ("\nShell;3\n", {}, [[0, 3]]),
        ("Shell;1.234\nShell;2,5", {"decimal": ","}, [[0, 1234], [0, 2.5]]),
        ("Shell;1.234\nShell;2.5", {"decimal": ","}, [[0, 1.234], [0, 2.5]]),
        ("Shell;-999", {"missing": "-999"}, [[0, np.nan]]),
    ],
)
def test_scoring_and_predicting_read_a_csv_alike(prepared, from_file, n_rows, last, options, expected):
    schema = prepared("brand,n,y\nTotal,1,0\nShell,2,1\nShell,2,1\n").schema
    text = "brand;n\n" + "Shell;1\nShell;2\n" * n_rows + last + "\n"
    for encode in (from_csv, from_file):
        np.testing.assert_array_equal(encode(schema, text, **options).matrix, [[0, 1], [0, 2]] * n_rows + expected)


def test_scoring_asks_for_decimal_where_predicting_does(prepared, from_file):
    with pytest.raises(InvalidInput, match=r'Line 2, column "a".*`decimal`'):
        from_file(prepared("a,b,y\n1.5,9,u\n2.5,2,v\n").schema, "a;b\n1.234;2,5\n")


def test_in_a_table_of_one_column_an_empty_line_is_a_missing_value(prepared):
    schema = prepared("a,y\n1,u\n2,v\n").schema
    np.testing.assert_array_equal(from_csv(schema, "a\n\n1\n\n2\n\n").matrix[:, 0], [np.nan, 1, np.nan, 2])


def test_blank_lines_under_a_wide_header_are_refused_before_they_get_cells(prepared):
    schema = prepared("a,y\n1,u\n2,v\n").schema
    with pytest.raises(TooLarge, match="blank lines"):
        from_csv(schema, "a" + ",b" * 5000 + "\n1" + "," * 5000 + "\n" * 50_000)
