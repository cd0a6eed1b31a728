import csv
import gzip
import io
import json
import math
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.convert import BadCells, parse_instants, parse_numbers
from tallywood.tables.values.spelling import BadCell, Spelling

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

CELLS = [
    st.integers(-(10**12), 10**12),
    st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
    st.sampled_from(["red", "São Paulo", "a,b", "x;y", 'say "hi"', "it's", "two\nlines", "p|q"]),
    st.datetimes(datetime(1950, 1, 1), datetime(2050, 1, 1)).map(lambda at: at.replace(microsecond=0, second=1)),
]


@st.composite
def tables(draw):
    n_rows = draw(st.integers(2, 8))
    table = {"key": list(range(10, 10 + n_rows))}
    for position in range(draw(st.integers(1, 4))):
        cells = draw(st.sampled_from(CELLS))
        table[f"field {position}"] = draw(st.lists(st.none() | cells, min_size=n_rows, max_size=n_rows))
    return table


def rows_of(table):
    return list(zip(*table.values(), strict=True))


def shown(cell):
    return cell.isoformat() if isinstance(cell, datetime) else cell


@st.composite
def as_csv(draw, table):
    separator, comma = draw(st.sampled_from([(",", False), (";", False), (";", True), ("\t", False), ("|", False)]))
    buffer = io.StringIO()
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(
        buffer, delimiter=separator, quoting=quoting, lineterminator=draw(st.sampled_from(["\n", "\r\n"]))
    )
    writer.writerows([*draw(st.sampled_from([[], [["A title"], []]])), list(table)])
    for row in rows_of(table):
        writer.writerow(str(cell).replace(".", ",") if comma and isinstance(cell, float) else cell for cell in row)
    return buffer.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


def as_json(table, lines):
    records = [json.dumps(dict(zip(table, map(shown, row), strict=True))) for row in rows_of(table)]
    return ("\n".join(records) if lines else f"[{','.join(records)}]").encode()


def as_arff(table):
    kinds = {int: "integer", float: "real", datetime: "date", str: "string"}
    header = [
        f"@attribute '{name}' {kinds[type(next((cell for cell in cells if cell is not None), 0))]}"
        for name, cells in table.items()
    ]
    rows = [
        ",".join("?" if cell is None else json.dumps(shown(cell), ensure_ascii=False) for cell in row)
        for row in rows_of(table)
    ]
    return "\n".join(["@relation r", *header, "@data", *rows]).encode()


def as_binary(table, kind):
    buffer = io.BytesIO()
    if kind == "parquet":
        pl.DataFrame(table).write_parquet(buffer)
    else:
        with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm", "in_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([list(table), *rows_of(table)]):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def text_forms(table):
    return as_csv(table) | st.builds(as_json, st.just(table), st.booleans()) | st.just(as_arff(table))


@seeded
@given(tables(), st.data())
def test_a_table_reads_back_equal_in_every_form(values, table, data):
    binary = st.builds(as_binary, st.just(table), st.sampled_from(["parquet", "xlsx"]))
    content = data.draw(as_csv(table) | text_forms(table) | binary | as_csv(table).map(gzip.compress))
    assert values(content) == {name: list(map(shown, cells)) for name, cells in table.items()}


@st.composite
def mutated_files(draw):
    content = bytearray(draw(tables().flatmap(text_forms)))
    pieces = st.binary(max_size=2) | st.sampled_from([b'"', b"'", b",", b"\n", b"\r", b"{", b"\\", b" ", b"e999"])
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(content)))
        content[at : at + draw(st.integers(0, 3))] = draw(pieces)
    return bytes(content)


@seeded
@given(mutated_files())
def test_mutated_files_give_a_sound_table_or_a_clean_error(read, prepared, stored_rows, content):
    schema = prepared("key,y\n1,a\n1,b\n").schema
    with suppress(InvalidInput):
        assert schema.encode_csv(content, ReadOptions(), Limits()).matrix.shape[1] == 1
    with suppress(InvalidInput):
        table = read(content)
        rows = json.loads(json.dumps(stored_rows(table), allow_nan=False))
        for column in table.columns:
            assert column.missing == sum(row[column.name] is None for row in rows)


PIECES = [*"0129.,-+e %$/:T", "00", "123", "2024-01-", "12:30:", "31", "60", "inf", "nan", "Jan", "9" * 19]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def joined(*choices):
    return st.tuples(*(st.sampled_from(each.split("|")) for each in choices)).map("".join)


dates = st.builds(
    lambda fields, mark, clock: mark.join(fields) + clock,
    st.tuples(*map(joined, ["2024|0024|1|01|13|31|0", "2|02|12|13|30", "2024|2023|24|1|29|31"])),
    st.sampled_from("-/."),
    st.just("")
    | joined(
        " |T",
        "0|09|12|13|24",
        ":05|:60",
        "|:59|:60|:01.5|:01.1234567",
        "| AM| PM",
        "|Z|+05:30|-0800|-12:00|-17:00|+13:45|+14:00|+15:00",
    ),
)
amounts = joined(
    "|-|(", "|$|€", "1|0|007|123|1234", "|,234|.234|,23|,234,567", "|.5|,50|.500|,5000", "| €|€|%|K|:30|:30:59|:60:00"
)


@settings(seeded, max_examples=400)
@given(
    st.one_of(st.lists(cells, min_size=1, max_size=6) for cells in [dates, amounts, texts | dates | amounts]),
    *map(st.sampled_from, [[None, ".", ","], [None, True, False], ["", "$"]]),
    st.booleans(),
)
@example(["0,"], ",", None, "", False)
@example(["2024-01-31T09:05:00+05:30", "2024-01-31T09:05:00-12:00", "2024-01-31"], None, None, "", True)
def test_whole_columns_are_parsed_like_single_cells(cells, decimal, day_first, currency, newer):
    spelling = Spelling(
        decimal=decimal, day_first=day_first, currency=currency, local_time=newer, scaled=newer, duration=newer
    )
    for rule, parse in [(spelling.number, parse_numbers), (spelling.instant, parse_instants)]:
        alone = {}
        for cell in cells:
            with suppress(BadCell):
                alone[cell] = rule(cell)
        if refused := set(cells) - set(alone):
            with pytest.raises(BadCells) as caught:
                parse(pl.Series(cells), spelling)
            assert set(caught.value.reasons) == refused
        readable = [cell for cell in cells if cell in alone]
        together = parse(pl.Series([*readable, None], dtype=pl.String), spelling).to_physical()
        kind = float if together.dtype.is_float() else int
        assert together.to_list() == [None if alone[cell] is None else kind(alone[cell]) for cell in readable] + [None]
        assert kind is float or not any(isinstance(value, float) for value in alone.values())


@seeded
@given(st.lists(st.tuples(st.none() | st.floats() | st.integers(), st.sampled_from(["a", "B", "z", None])), min_size=1))
def test_a_row_is_the_same_alone_or_in_a_batch_as_json_or_csv(prepared, pairs):
    schema = prepared("n,c,y\n1,a,u\n2,b,v\n").schema
    rows = [{"n": number, "c": category} for number, category in pairs]
    expected = [[math.nan if n is None else float(n), {"a": 0, "B": 1}.get(c, math.nan)] for n, c in pairs]
    text = "n,c\n" + "".join(f"{'?' if n is None else n},{c or ''}\n" for n, c in pairs)
    np.testing.assert_array_equal(schema.encode_rows(rows).matrix, expected)
    np.testing.assert_array_equal([schema.encode_rows([row]).matrix[0] for row in rows], expected)
    np.testing.assert_array_equal(schema.encode_csv(text.encode(), ReadOptions(), Limits()).matrix, expected)
