from datetime import datetime, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.read import table_from_frame
from tallywood.training import TrainingSpec, check
from tests.trained import FOUR_ALGORITHMS, TARGETS, ask, cells_of, houses, new_rows, train_on, trained

FEW = {"n_estimators": 15}


def noise(n_rows, classes=2):
    random = np.random.default_rng(0)
    frame = pl.from_numpy(random.normal(size=(n_rows, 5)))
    return frame.with_columns(y=random.integers(classes, size=n_rows) if classes else random.normal(size=n_rows))


def test_iris_is_cross_validated_beside_its_baseline():
    metrics = train_on(load_iris(as_frame=True).frame, "target").metrics
    assert (metrics["method"], metrics["rows"]) == ("cross_validation", 150)
    assert 0.92 < metrics["accuracy"] < 0.99
    assert metrics["baseline_accuracy"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
def test_pure_noise_scores_as_chance(algorithm):
    metrics = train_on(noise(1_000), "y", algorithm=algorithm, params=FEW).metrics
    assert (metrics["accuracy"], metrics["auc"]) == pytest.approx((0.5, 0.5), abs=0.05)
    assert train_on(noise(1_000, classes=0), "y", algorithm=algorithm, params=FEW).metrics["r2"] < 0.02


def test_copied_rows_do_not_flatter():
    metrics = train_on(pl.concat([noise(400)] * 3), "y", params=FEW).metrics
    assert metrics["accuracy"] < 0.58
    assert "800 copied rows" in metrics["held_out"]


def test_groups_do_not_flatter():
    visits = pl.concat([noise(200).with_row_index("patient")] * 4)
    visits = visits.with_columns(pl.col("column_0") + np.random.default_rng(1).normal(0, 0.01, 800))
    assert train_on(visits, "y", params=FEW, ignore=["patient"]).metrics["accuracy"] > 0.9
    assert train_on(visits, "y", params=FEW, group_column="patient").metrics["accuracy"] < 0.6


def test_a_trend_over_time_does_not_flatter():
    days = [datetime(2020, 1, 1) + timedelta(day) for day in range(300)]
    result = train_on(pl.DataFrame({"day": days, "y": np.linspace(0, 1, 300)}), "y", params=FEW)
    assert result.metrics["r2"] < 0
    assert result.out_of_sample["row"].to_list() == list(range(240, 300))


def test_every_algorithm_is_scored_on_the_same_rows():
    rows = [
        train_on(noise(100), "y", algorithm=algorithm, params=FEW, evaluation="holdout").out_of_sample["row"].to_list()
        for algorithm in FOUR_ALGORITHMS
    ]
    assert rows == [rows[0]] * 4
    assert len(rows[0]) == 20


def test_the_served_model_is_the_same_whatever_the_evaluation_or_the_threads():
    spec = {"features": ["area", "town"], "params": FEW, "seed": 3}
    one, two = (train_on(houses(), "price", run=Run(threads=threads), **spec) for threads in (1, 2))
    unscored = train_on(houses(), "price", evaluation="none", **spec)
    assert one.report == two.report
    assert ask(unscored.model, new_rows(one.model)) == ask(one.model, new_rows(one.model))
    assert (unscored.metrics, unscored.out_of_sample, unscored.model.intervals) == (None, None, None)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", [["a", "b"], ["a"] * 9 + ["b"], ["a"] * 9 + ["b"] * 9 + ["c"], [0.5, 1.5, 2.5]])
def test_tiny_tables_and_a_class_with_one_row_train_and_evaluate(target, algorithm):
    frame = pl.DataFrame({"x": np.linspace(0.1, 0.9, len(target)), "y": target})
    result = train_on(frame, "y", algorithm=algorithm, params=FEW)
    assert result.metrics["rows"] == len(target)
    assert msgspec.json.decode(msgspec.json.encode(result.report)) == result.report


def test_one_group_trains_without_metrics_and_says_why():
    result = train_on(noise(30).with_columns(site=pl.lit("a")), "y", params=FEW, group_column="site")
    assert result.metrics is None
    assert "one group" in result.warnings[-1]


def test_out_of_sample_predictions_line_up_with_the_table_and_give_the_metrics():
    frame = houses().with_columns(pl.when(pl.int_range(300) % 10 > 0).then("grade"))
    result = train_on(frame, "grade", features=["area", "town"], params=FEW)
    scored = result.out_of_sample
    assert scored["actual"].to_list() == frame["grade"].gather(scored["row"]).to_list()
    assert len(scored) == 270
    assert (scored["actual"] == scored["label"]).mean() == pytest.approx(result.metrics["accuracy"])


def test_a_validation_dataset_gives_the_metrics(tmp_path):
    other = houses(80, seed=1)
    result = train_on(houses(), "price", cells_of(other, tmp_path), features=["area", "town"], params=FEW)
    values = [each["value"] for each in ask(result.model, new_rows(result.model, 80))]
    assert (result.metrics["method"], result.metrics["rows"]) == ("validation_dataset", 80)
    assert result.metrics["mae"] == pytest.approx(np.abs(values - other["price"].to_numpy()).mean())


def test_progress_rises_to_one():
    seen = []
    train_on(noise(100), "y", run=Run(threads=1, progress=seen.append), params=FEW)
    assert seen == sorted(seen)
    assert seen[0] < 0.2
    assert seen[-1] == pytest.approx(1)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", TARGETS)
def test_check_foretells_the_task_and_the_parameters(target, algorithm):
    ignore = [other for other in TARGETS if other != target]
    spec = TrainingSpec(target=target, ignore=ignore, algorithm=algorithm, params={"n_estimators": 12})
    checked, result = check(spec, table_from_frame(houses()).columns, Limits()), trained(target, algorithm)
    assert (checked.task, checked.params) == (result.model.target.task, result.params)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"algorithm": "oak"}, "Use one of: flt"),
        ({"params": {"n_trees": 5}}, "params.n_trees: there is no such parameter.*n_estimators"),
        ({"params": {"n_estimators": 0}}, "params.n_estimators"),
        ({"algorithm": "gradient_boosting", "params": {"n_estimators": 40}}, "120 trees, over the limit of 100"),
    ],
)
def test_check_refuses_what_can_be_known_at_once(spec, message):
    with pytest.raises(InvalidInput, match=message):
        check(TrainingSpec(target="grade", **spec), table_from_frame(houses()).columns, Limits(max_trees=100))
