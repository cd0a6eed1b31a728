"""When a new model is held back, and on which rows that is decided."""

import re
import zlib
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tallywood.promotion import fingerprints
from tallywood.promotion.unseen import Contender
from tallywood.promotion.verdict import SKIPPED, Tables, judge
from tallywood.tables.cells import Cells
from tests.promotion.tables import GOOD, POOR, loans, with_shuffled_labels
from tests.trained import train_on

LOANS, OTHERS = loans(), loans(seed=1)
MEMORISING = {"algorithm": "extra_trees", "params": {"n_estimators": 30}}


def contender(frame, recipe=GOOD, **spec):
    trained = train_on(frame, "y", **recipe, **spec)
    kept = fingerprints.remember(trained.learnt, trained.model.target, trained.out_of_sample)
    return Contender(trained.model, trained.metrics or {}, kept, trained.out_of_sample)


def verdict(new, served, **frames):
    readers = {role: lambda frame=frame: Cells(frame.to_dict()) for role, frame in frames.items()}
    return judge(new, served, Tables(**readers))


def retrain(before, after, recipe=GOOD, **spec):
    return verdict(contender(after, recipe, **spec), contender(before), training=after, earlier_training=before)


def rows_judged(result):
    (reason,) = (each for each in result.reasons if "worse" in each)
    return int(re.search(r"on ([\d,]+) rows", reason)[1].replace(",", ""))


@pytest.mark.parametrize(
    ("after", "rows"),
    [
        (LOANS, 600),
        (LOANS.sample(fraction=1, shuffle=True, seed=0), 600),
        (pl.concat([OTHERS.head(200), LOANS]), 800),
        (OTHERS, 1_200),
        (LOANS.head(300), 600),
        (LOANS.select(pl.col("c", "b", "a").cast(pl.Float32), "y"), 600),
    ],
    ids=["same", "shuffled", "grown", "different", "cut short", "saved otherwise"],
)
def test_each_row_counts_once_however_the_table_changed(after, rows):
    assert rows_judged(retrain(LOANS, after, POOR)) == rows


@pytest.mark.parametrize("after", [LOANS, LOANS.reverse(), pl.concat([OTHERS.head(50), LOANS]), OTHERS])
def test_the_served_model_gets_no_credit_for_rows_that_it_learnt_even_once_they_are_deleted(after):
    result = verdict(contender(after, MEMORISING, seed=1), contender(LOANS, MEMORISING), training=after)

    assert (result.reasons, result.warnings) == ([], [])


def test_a_worse_model_is_found_without_the_served_ones_table():
    assert rows_judged(verdict(contender(LOANS, POOR), contender(LOANS), training=LOANS)) == 600


def test_a_table_that_lost_a_useful_column_is_judged_on_the_earlier_one():
    assert rows_judged(retrain(LOANS, LOANS.drop("a"))) == 600
    assert not retrain(LOANS, LOANS.drop("c")).reasons


def test_holdouts_are_compared_where_they_overlap():
    new, served = contender(LOANS, POOR, evaluation="holdout"), contender(LOANS, evaluation="holdout")

    assert rows_judged(verdict(new, served, training=LOANS)) == 120


def test_validation_rows_decide_alone_without_those_that_were_learnt():
    new, served = contender(LOANS, POOR, evaluation="none"), contender(LOANS, evaluation="none")
    validation = pl.concat([LOANS.head(100), OTHERS.head(250)])

    assert rows_judged(verdict(new, served, validation=validation, earlier_validation=OTHERS)) == 250
    assert rows_judged(verdict(new, served, earlier_validation=OTHERS)) == 600


def test_validation_rows_count_in_a_table_where_every_row_repeats():
    before, validation = (each.select(pl.col("a", "b").round().clip(-1, 1), "y") for each in (LOANS, OTHERS))
    new, served = contender(before, POOR, evaluation="none"), contender(before, evaluation="none")

    assert rows_judged(verdict(new, served, validation=validation)) == 600


@pytest.mark.parametrize("unscored", ["new", "served"])
def test_with_no_unseen_rows_the_test_is_said_to_be_skipped(unscored):
    new = contender(LOANS, POOR, evaluation="none" if unscored == "new" else "auto")
    served = contender(LOANS, evaluation="none" if unscored == "served" else "auto")
    result = verdict(new, served, training=LOANS, earlier_training=LOANS)

    assert (result.reasons, result.warnings) == ([], [SKIPPED])


def test_a_model_of_unknown_past_can_lose_but_not_pass():
    served, unknown = contender(LOANS), {"metrics": {}, "fingerprints": None, "out_of_sample": None}

    assert rows_judged(verdict(replace(contender(LOANS, POOR), **unknown), served, earlier_training=LOANS)) == 600
    assert verdict(replace(served, **unknown), served, earlier_training=LOANS).warnings == [SKIPPED]
    assert verdict(contender(LOANS), replace(served, **unknown), training=LOANS).warnings == [SKIPPED]


def test_a_fit_is_not_blamed_for_the_rows_that_its_evaluation_kept_from_it():
    def sample(seed):
        columns = np.random.default_rng(seed).random((2, 4_000))
        return pl.DataFrame(dict(zip("ab", columns, strict=True)) | {"y": np.sin(30 * columns).sum(axis=0)})

    assert not verdict(contender(sample(1), MEMORISING), contender(sample(0), MEMORISING), training=sample(1)).reasons


def test_a_model_that_followed_a_change_in_the_world_goes_live():
    assert not retrain(LOANS, loans(200, seed=1, slope=-1)).reasons


def test_corrected_labels_go_live_and_spoilt_ones_do_not():
    spoilt = pl.concat([with_shuffled_labels(LOANS.head(300)), LOANS.tail(300)])

    assert not retrain(spoilt, LOANS).reasons
    assert rows_judged(retrain(LOANS, spoilt))


def test_a_growing_time_line_is_not_lost_to_a_model_that_saw_its_latest_rows():
    days = np.arange(1_100)
    trend = days / 100 + np.random.default_rng(0).normal(0, 0.1, len(days))
    line = pl.DataFrame({"day": [datetime(2020, 1, 1) + timedelta(int(day)) for day in days], "y": trend})

    assert not retrain(line.head(1_000), line).reasons


def test_holding_out_whole_groups_is_not_taken_for_a_worse_model():
    visits = pl.concat([LOANS.head(80).with_row_index("person")] * 8)
    visits = visits.with_columns(c=np.arange(640) * 0.001, y=(pl.col("person") * 7919 % 101).cast(pl.Float64) + 0.5)
    served, new = contender(visits, MEMORISING, ignore=["person"]), contender(visits, MEMORISING, group_column="person")

    assert verdict(new, served, training=visits).warnings == [SKIPPED]


def test_past_the_fingerprints_kept_no_row_is_taken_for_unseen(monkeypatch):
    monkeypatch.setattr(fingerprints, "MOST_KEPT", 200)

    assert rows_judged(verdict(contender(LOANS, POOR), contender(LOANS), training=LOANS)) == 200


def test_fingerprints_never_change():
    frame = pl.DataFrame({"a": [0.5, None, -3.0, 4.0], "town": ["Ely", "Ely", "Ely", "York"], "y": list("nynn")})
    first = contender(frame, evaluation="none").fingerprints.row(0, named=True)

    assert (first["values"], first["label"]) == (13246653608025391104, zlib.crc32(b"n"))


@pytest.mark.parametrize("metric", ["log_loss", "auc", "f1", "accuracy"])
def test_shuffled_labels_do_no_better_than_the_baseline(metric):
    useless, sound = contender(with_shuffled_labels(LOANS), metric=metric), contender(LOANS, metric=metric)

    assert "baseline" in verdict(useless, sound).reasons[0]
    assert not verdict(useless, contender(with_shuffled_labels(OTHERS), metric=metric)).reasons


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [GOOD, MEMORISING], ids=["boosting", "forest"])
def test_another_seed_is_not_held_back(recipe):
    fits = [contender(LOANS, recipe, seed=seed) for seed in range(10)]
    held = [verdict(new, served, training=LOANS).reasons for new in fits for served in fits if new is not served]

    assert sum(map(bool, held)) <= 1
