from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from scipy.stats import binomtest, t, ttest_ind, ttest_rel
from sklearn import metrics as reference

from tallywood.errors import InvalidInput
from tallywood.metrics import (
    METRICS,
    MetricName,
    Outcomes,
    beats_baseline,
    choose_metric,
    confidence_interval,
    is_worse,
    p_value,
)
from tallywood.metrics.significance import unpaired_p_value


def outcomes_of(n_classes, n_rows=400, seed=0):
    """Honest probabilities with ties, or values with some error."""
    random = np.random.default_rng(seed)
    weights = random.uniform(0.5, 2, n_rows)
    if not n_classes:
        predicted = random.normal(size=(n_rows, 1))
        return Outcomes(predicted[:, 0] + random.normal(size=n_rows), predicted, weights)
    counts = random.integers(1, 12, (n_rows, n_classes)) * np.arange(1, n_classes + 1)
    predicted = counts / counts.sum(axis=1, keepdims=True)
    target = (random.random((n_rows, 1)) > predicted.cumsum(axis=1)).sum(axis=1)
    return Outcomes(target.astype(float), predicted, weights)


def outcomes_for(metric, n_rows=400, seed=0):
    return outcomes_of(2 if metric.task == "classification" else 0, n_rows, seed)


def test_the_request_offers_every_metric():
    assert get_args(MetricName) == (*METRICS, "deviance", "pinball")


def test_each_task_has_a_proper_score_by_default_and_refuses_the_others_metrics():
    assert (choose_metric(None, 3).name, choose_metric(None, 0).name) == ("log_loss", "rmse")
    with pytest.raises(InvalidInput, match=r'"auc" does not fit regression\. Use one of: rmse, mae'):
        choose_metric("auc", 0)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_metrics_equal_scikit_learns(n_classes):
    outcomes = outcomes_of(n_classes)
    truth, predicted, weighted = outcomes.classes, outcomes.predicted, {"sample_weight": outcomes.weights}
    guess = predicted.argmax(axis=1)
    # Of two classes, the first is the rarer here.
    positive, scores = (truth == 0, predicted[:, 0]) if n_classes == 2 else (np.eye(n_classes)[truth], predicted)
    expected = {
        "accuracy": reference.accuracy_score(truth, guess, **weighted),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, guess, **weighted),
        "f1": reference.f1_score(truth, guess, average="macro", **weighted),
        "log_loss": reference.log_loss(truth, predicted, **weighted),
        "auc": reference.roc_auc_score(positive, scores, **weighted),
        "average_precision": reference.average_precision_score(positive, scores, **weighted),
    }
    assert {name: METRICS[name].score(outcomes) for name in expected} == pytest.approx(expected)


def test_regression_metrics_equal_scikit_learns():
    outcomes = outcomes_of(0)
    for name, score in (("rmse", reference.root_mean_squared_error), ("mae", reference.mean_absolute_error)):
        expected = score(outcomes.target, outcomes.predicted, sample_weight=outcomes.weights)
        assert METRICS[name].score(outcomes) == pytest.approx(expected)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_a_rows_influence_is_what_its_weight_does_to_the_score(metric):
    for outcomes in [outcomes_of(n, 40) for n in ((2, 3) if metric.task == "classification" else (0,))]:
        nudged = [metric.score(replace(outcomes, weights=outcomes.weights * (1 + 1e-6 * row))) for row in np.eye(40)]
        slopes = (np.array(nudged) - metric.score(outcomes)) / 1e-6
        assert metric.estimate(outcomes).influence == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("name", ["log_loss", "accuracy", "rmse", "mae"])
def test_no_constant_beats_the_best_one(name):
    metric, outcomes = METRICS[name], outcomes_for(METRICS[name])
    if not outcomes.n_classes:
        outcomes = replace(outcomes, target=np.exp(outcomes.target))
    best = metric.best_constant(outcomes.target, outcomes.weights, outcomes.n_classes)
    others = [[at, 1 - at] if outcomes.n_classes else [4 * at] for at in np.linspace(0.01, 0.99, 99)]
    assert metric.loss(outcomes.answering(best)) <= min(metric.loss(outcomes.answering(each)) for each in others)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_intervals_cover_the_score_on_endless_rows_even_when_rows_come_in_fours(metric):
    truth, units = metric.score(outcomes_for(metric, 100_000)), np.repeat(np.arange(200), 4)
    covered = 0
    for seed in range(1, 201):
        some = outcomes_for(metric, 200, seed)
        low, high = confidence_interval(
            metric, Outcomes(some.target[units], some.predicted[units], some.weights[units], units)
        )
        covered += low < truth < high
    assert 180 <= covered <= 198


@pytest.mark.parametrize("right", [1_000, 950])
def test_the_interval_of_an_accuracy_is_wilsons(right):
    outcomes = Outcomes(np.zeros(1_000), np.eye(2)[(np.arange(1_000) >= right).astype(int)], np.ones(1_000))
    expected = binomtest(right, 1_000).proportion_ci(method="wilson")
    assert confidence_interval(METRICS["accuracy"], outcomes) == pytest.approx(expected, abs=1e-4)


def test_the_paired_test_of_a_mean_loss_is_students():
    first = replace(outcomes_of(0), weights=np.ones(400))
    second, mae = first.answering(first.predicted * 0.4), METRICS["mae"]
    errors = [np.abs(each.predicted[:, 0] - each.target) for each in (first, second)]
    assert p_value(mae, first, second) == pytest.approx(ttest_rel(*errors).pvalue)
    assert is_worse(mae, second, first)
    assert not is_worse(mae, first, second)
    assert not is_worse(mae, first, first)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_skill_beats_the_baseline_and_blind_guesses_seldom_do(metric):
    outcomes = outcomes_for(metric, 3_000)
    assert beats_baseline(metric, outcomes)
    random = np.random.default_rng(0)
    blind = [outcomes.answering(random.permutation(outcomes.predicted)) for _ in range(100)]
    assert sum(beats_baseline(metric, each) for each in blind) <= 6


def test_the_unpaired_test_is_students_on_sides_of_one_size():
    errors = np.random.default_rng(0).exponential([[1], [1.3]], (2, 200))
    first, second = (Outcomes(np.zeros(200), each[:, None], np.ones(200)) for each in errors)
    expected = 2 * t.sf(abs(ttest_ind(*errors).statistic), 199)
    assert unpaired_p_value(METRICS["mae"], first, second) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["log_loss", "accuracy", "auc"])
@pytest.mark.parametrize("rows_per_unit", [1, 10])
def test_a_small_side_of_the_same_model_seldom_differs_by_more_than_chance(name, rows_per_unit):
    rng = np.random.default_rng(0)

    def side(n_units):
        chance = rng.beta(0.3, 0.3, n_units)
        units = np.arange(n_units).repeat(rows_per_unit)
        target = (rng.random(n_units) < chance).astype(float)
        return Outcomes(target[units], np.column_stack([1 - chance, chance])[units], np.ones(len(units)), units)

    assert np.mean([unpaired_p_value(METRICS[name], side(360), side(40)) < 0.05 for _ in range(400)]) < 0.07
