"""Tables on which a careless evaluation reports a number that use would not bear out."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

from tallywood.analysis.evaluation import evaluate
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.learners.catalog import ALGORITHMS
from tallywood.metrics.catalog import metrics_for
from tests.trained import cells_of, houses, train_on

FEW = {"n_estimators": 20}


def days(offsets):
    return pl.Series([None if day is None else datetime(2015, 1, 1) + timedelta(int(day)) for day in offsets])


def warned(result, words):
    return any(words in warning for warning in result.warnings)


def test_the_headline_metric_is_reported_with_its_interval_and_stored_with_the_model(tmp_path):
    result = train_on(houses(), "sold", features=["area", "town"], params=FEW, metric="auc")
    low, high = result.metrics["confidence_interval"]
    assert 0.8 < low < result.metrics["auc"] < high <= 1
    assert (result.report["metric"], result.metrics["beats_baseline"], result.warnings) == ("auc", True, [])
    result.model.save(tmp_path / "model")
    assert evaluate(Model.load(tmp_path / "model"), cells_of(houses(50, seed=1), tmp_path))["metric"] == "auc"


def test_the_baseline_of_a_headline_mae_is_the_median():
    frame = houses().with_columns(pl.col("price") ** 3)
    by_mae, by_rmse = (train_on(frame, "price", features=["area"], params=FEW, metric=name) for name in ("mae", None))
    price = frame["price"].to_numpy()
    assert by_mae.metrics["baseline_mae"] == pytest.approx(np.abs(price - np.median(price)).mean())
    assert by_rmse.metrics["baseline_mae"] == pytest.approx(np.abs(price - price.mean()).mean())


@pytest.mark.parametrize("n_rows", [3_000, 20_000])
def test_the_column_behind_a_rare_class_is_the_most_important(n_rows):
    random = np.random.default_rng(0)
    frame = pl.from_numpy(random.normal(size=(n_rows, 6)))
    frame = frame.with_columns(y=random.logistic(size=n_rows) < 1.2 * frame["column_3"].to_numpy() - 4.2)
    result = train_on(frame, "y", algorithm="gradient_boosting", params=FEW)
    first, second = result.report["importance"][:2]
    assert first["column"] == "column_3"
    assert first["permutation"] > 3 * max(second["permutation"], 0.002)
    scored = result.out_of_sample
    assert result.metrics["positive_class"] is True
    assert result.metrics["mean_outcome"] == pytest.approx(scored["actual"].mean())
    assert result.metrics["mean_prediction"] == pytest.approx(scored["probability_true"].mean())


@pytest.mark.parametrize("choices", [None, [45, 2, 4, 4, 3]])
def test_noise_with_an_oversampled_minority_scores_as_chance_and_says_so(choices):
    random = np.random.default_rng(0)
    matrix = random.integers(choices, size=(600, 5)) if choices else random.normal(size=(600, 5))
    frame = pl.from_numpy(matrix).with_columns(y=np.arange(600) < 20)
    result = train_on(frame[np.r_[20:600, random.integers(20, size=580)]], "y", params=FEW)
    assert result.metrics["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert warned(result, "no better than a constant")


def test_out_of_bag_predictions_come_from_members_that_saw_no_copy():
    random = np.random.default_rng(0)
    frame = pl.from_numpy(random.normal(size=(400, 5))).with_columns(y=random.random(400) < 0.5)
    scored = train_on(pl.concat([frame] * 2), "y", algorithm="random_forest", params={"n_estimators": 40}).out_of_bag
    assert len(scored) > 700
    assert (scored["actual"] == scored["label"]).mean() < 0.6


def visits(n_patients, name, spell=int):
    random = np.random.default_rng(0)
    patient = random.permutation(np.repeat(np.arange(n_patients), 8))
    level, height = random.normal(size=(2, n_patients))
    reading, error = random.normal(size=(2, len(patient)))
    score = 3 * level[patient] + reading + error / 3
    return pl.DataFrame({name: list(map(spell, patient)), "height": height[patient], "reading": reading, "y": score})


@pytest.mark.parametrize(
    ("n_patients", "name", "spell", "ignored"),
    [
        (60, "patient_id", int, False),
        (60, "chart", int, True),
        (60, "who", "P{}".format, False),
        (400, "n", int, False),
    ],
)
def test_a_repeated_subject_is_measured_on_new_subjects_too(n_patients, name, spell, ignored):
    frame = visits(n_patients, name, spell)
    result = train_on(frame, "y", params=FEW, ignore=[name] if ignored else None)
    new = result.metrics["new_subjects"]
    assert new["column"] == name
    assert new["r2"] < min(0.2, result.metrics["r2"] - 0.3)
    assert warned(result, f'set `group_column` to "{name}"')
    assert "new_subjects" not in train_on(frame, "y", params=FEW, group_column=name).metrics


def test_a_quantity_or_a_subject_that_does_not_matter_costs_no_more_fits():
    random = np.random.default_rng(0)
    age, customer = random.integers(18, 80, 1_000), random.integers(100, size=1_000)
    frame = pl.DataFrame({"age": age, "customer_id": customer, "y": np.sin(age / 9) + random.normal(0, 0.3, 1_000)})
    assert "new_subjects" not in train_on(frame, "y", params=FEW).metrics


@pytest.mark.parametrize(
    ("offsets", "name", "ignored", "is_time_line"),
    [
        (np.arange(400), "when", True, True),
        (np.arange(400)[::-1] * 40, "when", False, True),
        (np.tile(np.arange(20), 20), "when", True, True),
        (np.random.default_rng(0).integers(700, size=400), "when", False, True),
        (np.random.default_rng(0).permutation(400) // 2 * 30, "when", False, True),
        (np.random.default_rng(0).integers(700, size=400), "when", True, False),
        (np.random.default_rng(0).integers(700, size=400), "date_of_birth", False, False),
        (-np.random.default_rng(0).exponential(4_000, 400), "joined", False, False),
        ([day if day % 5 == 0 else None for day in range(400)], "when", False, False),
        ([day if day % 5 == 0 else 0 for day in range(400)], "when", False, False),
    ],
)
def test_a_date_orders_the_split_only_if_it_behaves_like_a_time_line(offsets, name, ignored, is_time_line):
    frame = houses(400).select("area", "price", days(offsets).alias(name))
    result = train_on(frame, "price", params={"n_estimators": 2}, ignore=[name] if ignored else None)
    assert result.metrics["time_column"] == (name if is_time_line else None)
    if is_time_line:
        assert frame[name].gather(result.out_of_sample["row"]).min() > frame[name].quantile(0.75)
    else:
        assert result.metrics["rows"] == 400


def test_time_column_names_a_number_or_says_that_there_is_no_time_line():
    spec = {"features": ["area", "listed"], "params": {"n_estimators": 2}}
    scored = train_on(houses(), "price", time_column="noise", **spec).out_of_sample
    assert sorted(scored["row"]) == sorted(houses()["noise"].arg_sort()[-60:])
    assert train_on(houses(), "price", time_column="", **spec).metrics["held_out"] == "random rows"
    with pytest.raises(InvalidInput, match='`time_column` "town" must hold dates or numbers'):
        train_on(houses(), "price", time_column="town", **spec)


def test_totals_that_are_too_high_get_a_warning_unless_the_model_aims_at_a_median(tmp_path):
    cheaper = cells_of(houses(seed=1).with_columns(pl.col("price") / 1.4), tmp_path)
    spec = {"features": ["area", "town"], "algorithm": "gradient_boosting"}
    result = train_on(houses(), "price", cheaper, **spec)
    excess = result.metrics["mean_prediction"] / result.metrics["mean_outcome"] - 1
    assert excess == pytest.approx(0.4, abs=0.04)
    assert warned(result, f"in total its predictions are {excess:.0%} too high")
    assert not warned(train_on(houses(), "price", **spec), "biased")
    assert not warned(train_on(houses(), "price", cheaper, params={"loss": "absolute_error"}, **spec), "biased")


@pytest.mark.parametrize(
    ("name", "values", "are_codes"),
    [
        ("account", np.random.default_rng(0).integers(4_000, 9_000, 25), True),
        ("product_code", np.arange(101, 131), True),
        ("age", np.arange(18, 80), False),
        ("amount", np.arange(1, 40) * 500, False),
    ],
)
def test_a_target_of_codes_that_is_taken_as_a_quantity_gets_a_warning(name, values, are_codes):
    frame = houses().select("area", pl.Series(name, np.random.default_rng(0).choice(values, 300)))
    spec = {"params": {"n_estimators": 2}, "evaluation": "none"}
    assert warned(train_on(frame, name, **spec), "`task` set to classification") == are_codes
    assert not train_on(frame, name, task="regression", **spec).warnings


def random_labels(random):
    """Noise, with a random mix of all that could let a model recognise a row that scores it."""
    has_copies, has_groups, has_dates, has_text, has_codes = random.random(5) < 0.5
    n_rows, n_classes = 240, random.choice([0, 2, 3])
    owners = random.integers(60, size=n_rows) if has_groups else np.arange(n_rows)
    labels = (
        random.choice(n_classes, n_rows, p=random.dirichlet([8] * n_classes)) if n_classes else random.random(n_rows)
    )
    columns = {"y": labels[owners], "x": random.normal(size=n_rows), "trait": random.normal(size=n_rows)[owners]}
    roles = {"metric": random.choice(list(metrics_for(n_classes))).item()}
    if has_dates:
        offsets = random.integers(500, size=n_rows)
        columns["day"] = days(np.sort(offsets) if random.random() < 0.5 else offsets)
    if has_text:
        notes = [" ".join(f"word{word}" for word in words) for words in random.integers(400, size=(n_rows, 9))]
        columns["note"] = np.array(notes)[owners]
    if has_codes:
        columns["shop"] = [f"s{shop}" for shop in random.integers(150, size=n_rows)[owners]]
    roles["features"] = [name for name in columns if name != "y"]
    if has_groups:
        columns["owner"], roles["group_column"] = owners, "owner"
    counts = np.where(random.random(n_rows) < random.random(), random.integers(2, 8), 1) if has_copies else 1
    return pl.DataFrame(columns)[np.repeat(np.arange(n_rows), counts)], roles


@pytest.mark.parametrize("n_tables", [3, pytest.param(24, marks=pytest.mark.slow)])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_on_random_labels_no_algorithm_beats_its_baseline_by_more_than_chance(algorithm, n_tables):
    fields = ALGORITHMS[algorithm].params.model_fields
    quick = {"n_estimators": 8, "time_budget": 0.3, "cv": 2, "estimators": ["tree", "linear"]}
    params = {name: value for name, value in quick.items() if name in fields}
    random, wins = np.random.default_rng([n_tables, *algorithm.encode()]), 0
    for _ in range(n_tables):
        frame, roles = random_labels(random)
        result = train_on(frame, "y", algorithm=algorithm, params=params, **roles)
        wins += result.metrics["beats_baseline"]
        assert result.metrics["beats_baseline"] or warned(result, "no better than a constant")
        assert (result.metrics.get("r2") or 0) < 0.2
    # Chance gives one win in 40.
    assert wins <= binom.isf(0.002, n_tables, 1 / 40)
