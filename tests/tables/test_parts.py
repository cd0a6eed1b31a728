"""Several files give the table that one would."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.parts import Part, cells_of_parts, table_of_parts
from tallywood.tables.read import read_table

PLAIN = ReadOptions()


def saved(path, content):
    path.write_text(content) if isinstance(content, str) else content.write_parquet(path)
    return path


def stacked(folder, *contents, options=PLAIN, own=None):
    files = [
        (Part(name=f"P{at}", **{"options": options, **(own[at] if own else {})}), saved(folder / str(at), content))
        for at, content in enumerate(contents)
    ]
    return table_of_parts(files, options, Limits(), folder, lambda done: None)


def assert_same(table, folder, content):
    whole = read_table(saved(folder / "whole", content), PLAIN, Limits())
    assert (table.columns, table.frame.rows()) == (whole.columns, whole.frame.rows())


@pytest.mark.parametrize("seed", range(4))
def test_csv_cut_anywhere_reads_as_one_file(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows = pl.DataFrame(
        {
            "amount": [str(at) if at < 60 else f"{at}.50" for at in range(90)],
            "late": [None if at < 70 else "NA" if at % 5 == 0 else str(at) for at in range(90)],
            "zip": [f"{at * 200:05}" for at in range(90, 0, -1)],
            "day": [f"{1 + at // 4:02}/03/2024" for at in range(90)],
            "kind": [f"kind {'abc'[at // 30]}" for at in range(90)],
        }
    )
    cuts = [0, *sorted(random.integers(1, 90, 3)), 90, 90]
    parts = [rows[start:end] for start, end in pairwise(cuts)]
    texts = [parts[0].write_csv(), *(part[list(random.permutation(rows.columns))].write_csv() for part in parts[1:])]
    assert_same(stacked(tmp_path, *texts, ""), tmp_path, rows.write_csv())


def test_parquet_parts_may_differ_in_their_types(tmp_path):
    first = pl.DataFrame({"x": [1, 2], "y": [None, None], "c": pl.Series(["a", "b"], dtype=pl.Categorical)})
    second = pl.DataFrame({"c": pl.Series(["c", "a"], dtype=pl.Categorical), "x": [0.5, 1.5], "y": [3, 4]})
    years = [{"constants": {"year": year}} for year in ("2023", "2024", None)]
    whole = pl.concat([first, second], how="diagonal_relaxed").with_columns(year=pl.Series([2023, 2023, 2024, 2024]))
    assert_same(stacked(tmp_path, first, second, first.clear(), own=years), tmp_path, whole)


@pytest.mark.parametrize(
    ("second", "column"),
    [("x\n1\n2\n", "y"), ("x,y,z\n1,2,3\n", "z"), ("x,y\n1,low\n2,high\n", "y"), ("x,y\n1,2024-01-31\n", "y")],
)
def test_parts_that_disagree_are_named_with_the_column(tmp_path, second, column):
    with pytest.raises(InvalidInput, match=f'Part "P1": the column "{column}"') as refusal:
        stacked(tmp_path, "x,y\n1,2\n3,4\n", second)
    assert refusal.value.code == "parts_disagree"


def test_another_locale_does_not_decide_what_a_point_means(tmp_path):
    german, english = "x;y\n1.500;2,5\n", "x,y\n2.25,3.5\n"
    with pytest.raises(InvalidInput, match=r'Part "P0": the column "x" has "1\.500"'):
        stacked(tmp_path, german, english)
    assert stacked(tmp_path, "x;y\n1,5;2,5\n", english).frame.rows() == [(1.5, 2.5), (2.25, 3.5)]


def test_a_column_of_nan_is_an_empty_one(tmp_path):
    table = stacked(tmp_path, pl.DataFrame({"y": [np.nan]}), pl.DataFrame({"y": ["a", "a"]}))
    assert table.frame["y"].to_list() == [None, "a", "a"]


def test_a_bad_cell_is_found_in_its_part(tmp_path):
    with pytest.raises(InvalidInput, match='Line 3 of part "P1", column "y"'):
        stacked(tmp_path, "x,y\n1,2\n3,4\n5,6\n", "x,y\n1,2\n3,oops\n5,6\n")


def test_a_marker_of_one_part_leaves_the_others_alone(tmp_path):
    own = [{"options": ReadOptions(missing=["9"])}, {}]
    assert stacked(tmp_path, "x,y\n1,9\n2,3\n", "x,y\n1,9\n", own=own).frame["y"].to_list() == [None, 3, 9]


def test_a_model_gets_the_cells_as_written(tmp_path):
    texts = ["x,y\n1.50,007\n", "y,x\n8,2\n"]
    files = [(Part(name=f"P{at}", options=PLAIN), saved(tmp_path / str(at), text)) for at, text in enumerate(texts)]
    cells = cells_of_parts(files, PLAIN, Limits(), tmp_path)
    assert {name: list(column) for name, column in cells.columns.items()} == {"x": ["1.50", "2"], "y": ["007", "8"]}
    assert cells.take(np.array([1])).fault(0, "x", "")["part"] == "P1"
