"""Periods, times of day, durations and scaled amounts keep their order and their size, however they arrive."""

import io
from datetime import UTC, datetime, time, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tallywood.errors import InvalidInput
from tallywood.estimators.inputs import read_values
from tallywood.limits import Limits
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema
from tallywood.tables.formats.frames import cells_of
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.prepare import prepare
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tests.tables.texts import column

NUMBERS = [
    {"$3.2M": 3_200_000, "$850K": 850_000, "$1.2bn": 1_200_000_000, "($1.1M)": -1_100_000, "$950": 950},
    {"$3M": 3_000_000, "$4M": 4_000_000},
    {"850K": 850_000, "12M": 12_000_000},
    {"850 K": 850_000, "1.2 M": 1_200_000},
    {"1.5k": 1500, "900": 900, "-2k": -2000},
    {"250000": 250_000, "900.5": 900.5, "1.5 million": 1_500_000},
    {"1,5 Mio. €": 1_500_000, "850 Tsd. €": 850_000},
    {"£1.5m": 1_500_000, "£1.250m": 1_250_000},
    {"1.2B": 1_200_000_000, "3.4B": 3_400_000_000},
    {"1.2M views": 1_200_000, "850K views": 850_000},
    {"1.5 m": 1.5, "2 m": 2},
    {"300.5 K": 300.5, "280 K": 280},
    {"1:23:45": 5025, "0:00:07.5": 7.5, "123:00:00": 442_800, "-0:01:00": -60},
    {"59:30": 3570, "1:00:10": 3610, "4:05": 245},
    {"1:23.4": 83.4, "1:24": 84},
    {"09:30": 34_200, "23:59": 86_340, "13:05:10": 47_110},
    {"12:00 AM": 0, "1:05 PM": 47_100, "12:30 p.m.": 45_000, "9am": 32_400},
    {"13:05:00+02:00": 47_100, "13:06:00-08:00": 47_160, "13:07Z": 47_220, "13h08": 47_280},
    {"1h 30m": 5400, "45m": 2700, "2h": 7200, "1h30m15s": 5415, "0": 0},
    {"1 hour, 5 minutes and 3 seconds": 3903, "2 days": 172_800, "1.5 hrs": 5400, "250ms": 0.25},
    {"90 min": 5400, "2 h": 7200, "45 min": 2700, "50 min": 3000},
    {"PT1H30M": 5400, "P1DT0.5S": 86_400.5, "P2W": 1_209_600, "P1M": 2_629_800},
    {"1 day, 2:03:04": 93_784, "0 days 01:30:00": 5400, "-1 days +23:00:00": -3600, "1.02:03:04": 93_784},
]
PERIODS = [
    {"2019-01": "2019-01-01", "2019-12": "2019-12-01"},
    {"2019/3": "2019-03-01", "04/2019": "2019-04-01", "2019M05": "2019-05-01"},
    {"Jan 2019": "2019-01-01", "February, 2019": "2019-02-01", "Mar-19": "2019-03-01", "2019 Sept": "2019-09-01"},
    {"2019Q1": "2019-01-01", "2019-Q2": "2019-04-01", "Q3 2019": "2019-07-01", "4Q19": "2019-10-01"},
    {"Q1'20": "2020-01-01", "H2 2019": "2019-07-01", "FY2019": "2019-01-01", "FY19 Q2": "2019-04-01"},
    {"19Q1": "2019-01-01", "Q22019": "2019-04-01", "2019_Q3": "2019-07-01", "2019_11": "2019-11-01"},
    {"2019-W05": "2019-01-28", "2020W01": "2019-12-30", "Week 5 2019": "2019-01-28", "2019-W05-3": "2019-01-30"},
    {"2019-01-28/2019-02-03": "2019-01-28", "2019-02-04/2019-02-10": "2019-02-04"},
]


def trained_on(frame):
    """The schema as a model file gives it back, and the matrix that it was trained on."""
    labels = ["a", "b"] * len(frame)
    trained = prepare(table_from_frame(frame, {"y": labels[: len(frame)]}), Roles(target="y"), Limits())
    return Schema(
        [ModelColumn.model_validate_json(each.model_dump_json()) for each in trained.schema.columns]
    ), trained.examples.matrix


def every_way(schema, cells):
    """The matrix of these cells as JSON, as a short and a long CSV, and as data frames."""
    for times in (1, 1600):
        many = cells * times
        yield schema.encode_csv(column(*many).encode(), ReadOptions(), Limits()).matrix[: len(cells)]
        for frame in (pd.DataFrame, pl.DataFrame):
            yield schema.encode_frame(frame({"x": many})).matrix[: len(cells)]
    yield np.vstack([schema.encode_rows([{"x": cell}]).matrix for cell in cells])


@pytest.mark.parametrize("expected", NUMBERS, ids=lambda cells: next(iter(cells)))
def test_amounts_durations_and_times_of_day_are_numbers(values, prepared, expected):
    text, numbers = column(*expected), list(expected.values())
    assert values(text)["x"] == values(text, types={"x": "number"})["x"] == numbers
    assert prepared(text, target="x", task="regression").examples.target.tolist() == numbers
    for matrix in every_way(trained_on(pl.DataFrame({"x": list(expected)}))[0], list(expected)):
        assert matrix[:, 0].tolist() == numbers


@pytest.mark.parametrize("expected", PERIODS, ids=lambda cells: next(iter(cells)))
def test_a_period_is_its_first_day(values, expected):
    assert values(column(*expected))["x"] == list(expected.values())
    seconds = np.array(list(expected.values()), "datetime64[s]").astype(int).tolist()
    for matrix in every_way(trained_on(pd.DataFrame({"x": list(expected)}))[0], list(expected)):
        assert matrix[:, 0].tolist() == seconds


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.lists(st.timedeltas(timedelta(days=-400), timedelta(days=400)), min_size=1, max_size=5),
    st.sampled_from([str, lambda span: str(pd.Timedelta(span)), lambda span: pd.Timedelta(abs(span)).isoformat()]),
)
def test_durations_read_back_as_python_and_pandas_write_them(values, spans, write):
    texts = list(map(write, spans))
    assert values(column(*texts))["x"] == pytest.approx([pd.Timedelta(text).total_seconds() for text in texts])


@pytest.mark.parametrize(
    "cells",
    [
        ["4K", "8K"],
        ["12B", "14B"],
        ["2T", "3T"],
        ["36 months", "60 months"],
        ["80s", "90s"],
        ["2:1", "16:9"],
        ["09:00-12:00", "08:00-11:00"],
        ["1234-05", "5678-11"],
        ["May", "June"],
        ["1h 30m", "90", "2h", "45"],
    ],
)
def test_labels_stay_labels(read, cells):
    assert read(column(*cells * 10)).columns[0].type == "category"


def test_a_warning_says_how_durations_were_read(read):
    assert read(column("3:45", "4:10")).warnings == ['Column "x": read as seconds, so that "3:45" is 13500.']


def test_a_word_among_durations_is_refused_with_its_line(refused):
    assert (
        'Line 5, column "x": "DNF" is not a duration' in refused(column("1:02:03", "1:04:05", "1:06:07", "DNF")).detail
    )


def test_periods_and_durations_may_name_columns_and_be_totals(values):
    text = "shop,2019-01,Feb 2019,24h,took\nx,1,2,3,1h 5m\ny,4,5,6,2h\nTotal,5,7,9,3h 5m\n"
    assert values(text) == {
        "shop": ["x", "y"],
        "2019-01": [1, 4],
        "Feb 2019": [2, 5],
        "24h": [3, 6],
        "took": [3900, 7200],
    }


@pytest.mark.parametrize(("frequency", "stored"), [("M", "M"), ("Q", "Q-DEC"), ("W", "W-SUN"), ("D", "D"), ("h", "h")])
def test_the_periods_of_pandas_are_dates_in_frames_and_in_parquet(values, frequency, stored):
    periods = pd.period_range("2019-01-28", periods=60, freq=frequency)
    seconds = periods.start_time.as_unit("s").asi8.tolist()
    schema, matrix = trained_on(pd.DataFrame({"x": periods}))
    assert matrix[:, 0].tolist() == seconds
    assert schema.encode_frame(pd.DataFrame({"x": periods[:1]})).matrix[0, 0] == seconds[0]

    counts = pl.Series(periods.asi8).ext.to(pl.Extension("pandas.period", pl.Int64, f'{{"freq": "{stored}"}}'))
    pl.DataFrame({"x": counts}).write_parquet(file := io.BytesIO())
    assert np.array(values(file.getvalue())["x"], "datetime64[s]").astype(int).tolist() == seconds
    assert schema.encode_cells(cells_of([("x", counts)])).matrix[:, 0].tolist() == seconds
    as_numbers = Schema([ModelColumn(name="x", type="number")])
    assert as_numbers.encode_cells(cells_of([("x", counts)])).matrix[:, 0].tolist() == periods.asi8.tolist()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cells", [[timedelta(minutes=90), timedelta(hours=2), None], [time(1, 30), time(2), None]])
def test_the_durations_and_times_of_frames_are_seconds(frame, cells):
    schema, matrix = trained_on(frame({"x": cells}))
    for encoded in (
        matrix,
        schema.encode_frame(frame({"x": cells})).matrix,
        schema.encode_frame(frame({"x": cells * 50})).matrix[:3],
        schema.encode_rows([{"x": cell} for cell in cells]).matrix,
        schema.encode_rows([{"x": "1:30:00"}, {"x": 7200}, {"x": None}]).matrix,
    ):
        np.testing.assert_array_equal(encoded[:, 0], [5400, 7200, np.nan])


def test_a_workbooks_times_and_durations_are_seconds(values):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["opens", "took"])
        sheet.write_column(1, 0, [0.375, 0.5], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [0.25, 1.25], book.add_format({"num_format": "[h]:mm:ss"}))
    assert values(file.getvalue()) == {"opens": [32_400, 43_200], "took": [21_600, 108_000]}


LOCAL = ["2023-01-02T05:00:00", "2023-01-07T23:30:00"]
PACIFIC = [f"{text}-08:00" for text in LOCAL]


@pytest.mark.parametrize("training", [LOCAL, PACIFIC])
def test_a_clock_time_means_the_same_with_or_without_its_offset(training):
    schema, matrix = trained_on(pl.DataFrame({"x": training}))
    assert matrix[:, 1:].tolist() == [[1, 2, 1, 5], [1, 7, 6, 23]]
    zoned = pl.Series("x", LOCAL).str.to_datetime().dt.replace_time_zone("America/Los_Angeles").to_frame()
    others = [schema.encode_frame(frame).matrix for frame in (zoned, pd.DataFrame({"x": pd.to_datetime(PACIFIC)}))]
    for encoded in [*every_way(schema, LOCAL), *every_way(schema, PACIFIC), *others, trained_on(zoned)[1]]:
        assert encoded.tolist() == matrix.tolist()


def test_times_from_a_far_zone_draw_a_warning(read):
    schema = trained_on(pl.DataFrame({"x": PACIFIC}))[0]
    moment = datetime(2023, 7, 1, 12, tzinfo=UTC)
    for encoded in (
        schema.encode_rows([{"x": moment.isoformat()}]),
        schema.encode_frame(pl.DataFrame({"x": [moment]})),
        schema.encode_csv(b"x\n2023-07-01 12:00Z\n", ReadOptions(), Limits()),
    ):
        assert "times in +00:00 are read as their clocks show them, and training had -08:00" in encoded.warnings[0]
    assert not schema.encode_rows([{"x": moment.astimezone(timezone(timedelta(hours=-7)))}, {"x": LOCAL[0]}]).warnings
    assert "from -08:00 to +05:30" in read(column(*PACIFIC, "2023-01-02T05:00:00+05:30")).warnings[0]


def test_a_stored_model_reads_rows_as_it_was_trained_to():
    columns = [
        {"name": "at", "type": "datetime"},
        {"name": "month", "type": "category", "categories": ["2019-01", "2019-02"]},
        {"name": "size", "type": "number", "spelling": {"unit": "million"}},
    ]
    schema = Schema(list(map(ModelColumn.model_validate, columns)))
    row = {"at": datetime.fromisoformat(PACIFIC[0]), "month": "2019-02", "size": "1.5 million"}
    for encoded in (schema.encode_rows([row]), schema.encode_frame(pl.DataFrame([row] * 60))):
        assert encoded.matrix[0, 4:].tolist() == [13, 1, 1.5]
    with pytest.raises(InvalidInput, match="not a number"):
        schema.encode_rows([row | {"size": "1:30"}])


@pytest.mark.parametrize(
    "form",
    [
        "{}kg",
        "5'{}\"",
        "<{}.5",
        "{0}-{0}9",
        "USD {}00",
        "R$ {},50",
        "2019-01-01 {:02}",
        "{}m",
        "Week {}",
        "{} janvier 2024",
        "1.{} MB",
        "{}/100",
        "~{}",
    ],
)
def test_other_quantities_that_became_words_draw_a_warning(read, form):
    cells = [form.format(number) for number in range(1, 31)]
    table = read(column(*cells, *(cell.replace("MB", "GB") for cell in cells)))
    assert table.columns[0].type != "number"
    assert len(table.warnings) == 1
    assert "looks like quantities" in table.warnings[0] or "mostly numbers" in table.warnings[0]


@pytest.mark.parametrize(
    "form", ["shop_{}", "Store {}", "C{}", "0{:04}", "555-010-{:04}", "10.0.0.{}", "{} Long Road Name"]
)
def test_names_with_digits_draw_none(read, form):
    assert read(column(*[form.format(number) for number in range(1, 31)] * 2)).warnings == []


def test_the_example_in_the_docs_reads_as_they_say(values):
    page = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text()
    assert values(page.partition("```text\n")[2].partition("```")[0]) == {
        "month": ["2024-01-01", "2024-02-01"],
        "shop": ["North", "North"],
        "revenue": [1_200_000, 850_000],
        "handling time": [5400, 2700],
    }


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_an_estimators_target_of_durations_is_seconds(series):
    assert read_values(series([timedelta(minutes=90), timedelta(seconds=0.5)])).tolist() == [5400, 0.5]
