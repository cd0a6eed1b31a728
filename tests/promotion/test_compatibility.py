"""Changes of columns and labels that would break a model's callers, and those that would not."""

from datetime import datetime

import polars as pl
import pytest

from tallywood.promotion.compatibility import breaking_changes, lost_options
from tests.promotion.tables import POOR, loans
from tests.trained import train_on

LOANS = loans(60)
CLASS = pl.col("y") == "good"
AMOUNT = (pl.col("c") * 100).abs().cast(pl.Int64).cast(pl.String)


def model(**columns):
    frame = LOANS.with_columns(**{name: value for name, value in columns.items() if value is not None})
    dropped = [name for name, value in columns.items() if value is None]
    return train_on(frame.drop(dropped), "y", evaluation="none", **POOR).model


def first_row(value, others):
    return pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(value)).otherwise(others)


def words(when_good, when_bad):
    return pl.when(CLASS).then(pl.lit(when_good)).otherwise(pl.lit(when_bad))


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({}, {"d": pl.col("a") * 2}, 'leave out "d"'),
        ({"c": 1.5}, {}, 'leave out "c"'),
        ({"c": words("x", "z")}, {}, 'for "c"'),
        ({}, {"c": words(datetime(2020, 1, 1), datetime(2021, 1, 1))}, 'for "c"'),
        ({"c": "$" + AMOUNT}, {"c": "€" + AMOUNT}, '"$1"'),
        ({"c": "$" + AMOUNT + words("K", "M")}, {"c": "$" + AMOUNT}, '"1K"'),
        ({}, {"y": CLASS.cast(pl.Int64)}, "labels"),
        ({}, {"y": words("Good", "bad")}, '"Good"'),
        ({"y": CLASS}, {"y": CLASS.cast(pl.Int64)}, "labels"),
    ],
)
def test_what_callers_would_trip_over_is_named(before, after, named):
    (reason,) = breaking_changes(model(**after), model(**before))

    assert named in reason


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"c": None}),
        ({}, {"d": 1.5}),
        ({}, {"c": pl.col("c").round().cast(pl.Int64)}),
        ({"c": words("x", "z")}, {"c": words("v", "w")}),
        ({}, {"y": first_row("doubtful", pl.col("y"))}),
        ({"y": first_row("doubtful", pl.col("y"))}, {}),
    ],
    ids=["fewer columns", "an optional one", "whole numbers", "other categories", "a class more", "a class less"],
)
def test_other_changes_break_nobody(before, after):
    assert breaking_changes(model(**after), model(**before)) == []


def test_options_that_go_with_the_algorithm_draw_a_warning():
    forest = train_on(LOANS, "a", params={"n_estimators": 3}).model
    boosted = train_on(LOANS, "a", evaluation="none", **POOR).model
    (warning,) = lost_options(boosted, forest)

    assert "`interval` or `voting`" in warning
    assert lost_options(forest, forest) == []
