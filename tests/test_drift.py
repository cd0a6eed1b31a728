"""Training counts, the verdict on later rows, and the warnings for values far outside."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import chi2_contingency

from tallywood.analysis.drift import tally
from tallywood.drift.histogram import Histogram
from tallywood.drift.reference import Fences
from tallywood.drift.rounding import fences
from tallywood.drift.verdict import distance, judge
from tallywood.ensemble import model_file
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.updating import update
from tests.trained import TARGETS, cells_of, houses, train_on, trained

AREA = pl.col("area")


def verdict_on(model, frame):
    matrix = model.schema.encode_frame(frame).matrix
    return judge(model.reference, tally(model, matrix, model.ensemble.predict(matrix), np.ones(len(matrix)), 1_000))


def drifted(verdict):
    return [each.column for each in verdict.columns if each.drifted]


def warnings_on(model, frame):
    return Fences(model.schema, model.reference).warnings(model.schema.encode_frame(frame).matrix)


def histogram_of(values):
    return Histogram.of_column(ModelColumn(name="x", type="number"), values, np.arange(len(values)))


@pytest.mark.parametrize("target", TARGETS)
def test_rows_like_the_training_rows_raise_nothing(target):
    model = trained(target, "random_forest").model
    verdict = verdict_on(model, houses(2_000, seed=1))

    assert sorted(each.column for each in verdict.columns) == ["area", "listed", "noise", "town"]
    assert (drifted(verdict), verdict.prediction.drifted, verdict.disagreement.drifted) == ([], False, False)
    assert verdict.prediction.out_of_sample
    assert warnings_on(model, houses(2_000, seed=1)) == []


@pytest.mark.parametrize(
    "change",
    [
        AREA + 30,
        AREA * 100,
        pl.lit(None, pl.Float64).alias("area"),
        pl.col("town").replace("Ely", "York"),
        pl.col("listed") + pl.duration(days=400),
    ],
)
def test_a_changed_column_is_found_and_comes_first(change):
    verdict = verdict_on(trained("price").model, houses(500, seed=1).with_columns(change))
    assert drifted(verdict) == [verdict.columns[0].column] == [change.meta.output_name()]


def test_the_prediction_drifts_and_the_trees_disagree_more_near_the_border_between_classes():
    borderline = houses(3_000, seed=1).filter((pl.col("price") - 3e6).abs() < 1.5e5)
    forest = {"algorithm": "random_forest", "params": {"n_estimators": 12, "max_features": 1.0}}
    model = train_on(houses(), "sold", features=["area", "town"], **forest).model
    verdict = verdict_on(model, borderline)
    assert verdict.prediction.drifted
    assert verdict.disagreement.drifted


def test_boosted_trees_are_not_meant_to_agree():
    assert trained("sold", "gradient_boosting").model.reference.disagreement is None


@pytest.mark.parametrize("n_rows", [10, 5_000])
def test_unseen_categories_are_told_from_missing_ones_and_answered_alike(n_rows):
    model = trained("price").model
    frame = houses(n_rows, seed=1).with_columns(town=pl.Series((["Leeds"] * 3 + [None] * 2) * (n_rows // 5)))
    town = next(each for each in verdict_on(model, frame).columns if each.column == "town")
    missing = model.schema.encode_frame(frame.with_columns(town=None)).matrix

    assert {each.label: each.sent for each in town.bins if each.sent} == {"(unseen)": 0.6, "(missing)": 0.4}
    assert np.array_equal(
        model.ensemble.predict(model.schema.encode_frame(frame).matrix), model.ensemble.predict(missing)
    )


def test_a_column_of_many_rare_categories_expects_unseen_ones():
    def shops(seed):
        random = np.random.default_rng(seed)
        return pl.DataFrame({"shop": [f"s{n}" for n in random.zipf(1.4, 1_000)], "y": random.normal(size=1_000)})

    model = train_on(shops(0), "y", features=["shop"], params={"n_estimators": 3}, evaluation="none").model
    (shop,) = verdict_on(model, shops(1)).columns
    assert next(each.sent for each in shop.bins if each.label == "(unseen)") > 0.05
    assert not shop.drifted


def test_categories_that_were_the_commonest_by_luck_are_not_missed_later():
    random = np.random.default_rng(0)
    ranks = np.argsort(np.argsort(-np.bincount(shops := random.integers(150, size=600), minlength=150))) * 1.0
    column = ModelColumn(name="shop", type="category", categories=list(map(str, range(150))))
    histogram = Histogram.of_column(column, ranks[shops], np.arange(600))
    later = histogram.count(ranks[random.integers(150, size=10_000)])
    assert later[: len(histogram.categories)].sum() / 10_000 == pytest.approx(
        sum(histogram.counts[: len(histogram.categories)]) / 600, abs=0.02
    )


def test_the_distance_and_the_test_agree_with_scipy():
    counts = np.array([[4e6, 3e6, 2e6, 0], [3e6, 3e6, 3e6, 1e6]])
    assert distance(counts)[0] == pytest.approx(jensenshannon(*counts, base=2), rel=1e-4)
    few = np.array([[40.0, 30, 20], [30, 35, 31]])
    assert distance(few)[1] == pytest.approx(chi2_contingency(few, lambda_="log-likelihood").pvalue)


@pytest.mark.parametrize("seed", range(20))
def test_every_value_has_one_bin_and_keeps_it_as_a_32_bit_float(seed):
    random = np.random.default_rng(seed)
    values = (random.lognormal(0, 1, random.integers(1, 500)) * (seed % 3 - 0.5)).round(1) * 10.0 ** (seed - 10)
    values[random.random(len(values)) < 0.1] = random.choice([np.nan, np.inf, 0])
    histogram = histogram_of(values)

    assert sum(histogram.counts) == len(values)
    assert len(histogram.labels()) == len(histogram.counts)
    assert histogram.count(values.astype(np.float32).astype(np.float64)).tolist() == histogram.counts


def test_values_far_outside_draw_a_warning_each():
    model, row = trained("price").model, houses(1, seed=1)
    (too_large,) = warnings_on(model, row.with_columns(area=12_000))
    negative, low = warnings_on(model, row.with_columns(area=-5, noise=-100))

    assert too_large.startswith('Column "area": 12,000 is far outside')
    assert '"area": -5 ' in negative
    assert '"noise": -100 ' in low


def test_the_fences_are_round_and_no_single_row_moves_them():
    amounts = np.sort(np.random.default_rng(0).uniform(10, 523, 1_000))
    assert fences(amounts) == fences(np.append(amounts[:-1], 987_654.32)) == (0, 3_000)


def test_the_counts_travel_in_the_model_file_and_must_fit_it():
    model = trained("grade").model
    assert Model.load(model_file.write(model)).reference.model_dump() == model.reference.model_dump()

    first, *rest = model.reference.columns
    for columns in (rest, [first.model_copy(update={"counts": [1]}), *rest]):
        damaged = replace(model, reference=model.reference.model_copy(update={"columns": columns}))
        with pytest.raises(InvalidInput, match="damaged"):
            Model.load(model_file.write(damaged))


def test_an_update_adds_its_rows_and_moves_the_fences(tmp_path):
    model, estates = trained("price", "online_forest").model, houses(200, seed=1).with_columns(AREA * 100)
    updated = update(model, cells_of(estates, tmp_path), Run(threads=1), Limits()).model

    assert [sum(each.counts) for each in updated.reference.columns] == [500] * 4
    assert warnings_on(model, estates)
    assert warnings_on(updated, estates) == []


def test_columns_of_huge_tiny_or_no_values_have_counts_that_json_holds():
    for values in ([1e308, -1e308] * 50, np.arange(100) * 5e-324, [np.nan] * 100, [7.0] * 100):
        json.dumps(histogram_of(np.array(values)).model_dump(), allow_nan=False)
