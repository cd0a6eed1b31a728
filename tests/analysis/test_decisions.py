"""Decisions, the figures that follow from them, and class weights, against scikit-learn's metrics and plain loops."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference
from sklearn.utils.class_weight import compute_class_weight

from tallywood import GradientBoostingClassifier, load
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import compare
from tallywood.analysis.evaluation import evaluate
from tallywood.deciding import Kept, decide
from tallywood.ensemble.decision import Decision
from tallywood.ensemble.model import decision_rule
from tallywood.errors import InvalidInput
from tallywood.learners.catalog import ALGORITHMS
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tallywood.updating import update
from tests.loans import BOOSTING, COSTS, FEATURES, loans
from tests.trained import cells_of, train_on


def train(**spec):
    return train_on(loans(), "outcome", **{"features": FEATURES} | BOOSTING | spec)


@cache
def with_costs():
    return train(decision=COSTS, weight_column="amount", metric="f1")


def scored(trained):
    """Whether each out-of-sample row is bad, its probability of that, and its weight."""
    rows = trained.out_of_sample
    return (rows["actual"] == "bad").to_numpy(), rows["probability_bad"].to_numpy(), loans()["amount"].to_numpy()


@pytest.mark.parametrize("seed", range(5))
def test_each_rule_gives_the_label_of_its_definition(seed):
    random, classes = np.random.default_rng(seed), list("abcd")
    probabilities, threshold = random.dirichlet(np.ones(4), 200), random.random()
    costs = {actual: {each: random.random() * 9 for each in classes if random.random() < 0.5} for actual in classes[:3]}

    def cost(row, answer):
        return sum(p * costs.get(each, {}).get(answer, each != answer) for each, p in zip(classes, row, strict=True))

    by_costs = decision_rule(Decision(costs=costs), classes).choose(probabilities)
    by_threshold = decision_rule(Decision(threshold={"c": threshold}), classes).choose(probabilities)
    for row, cheapest, reached in zip(probabilities, by_costs, by_threshold, strict=True):
        assert classes[cheapest] == min(classes, key=lambda answer: cost(row, answer))
        assert reached == (2 if row[2] >= threshold else max([0, 1, 3], key=row.__getitem__))


def test_a_threshold_holds_from_its_own_probability_up():
    rule = decision_rule(Decision(threshold={True: 0.3}), [False, True])
    assert rule.choose(np.array([[0.7, 0.3], [0.7, 0.7 - 0.4], [0.71, 0.29]])).tolist() == [1, 1, 0]


def test_the_label_metrics_are_those_of_the_decided_labels():
    trained = with_costs()
    is_bad, risk, weights = scored(trained)
    refused, figures = risk > 1 / 11, trained.metrics

    assert (trained.out_of_sample["label"] == "bad").to_list() == refused.tolist()
    for name in ("accuracy", "balanced_accuracy", "precision", "recall"):
        expected = getattr(reference, f"{name}_score")(is_bad, refused, sample_weight=weights)
        assert figures[name] == pytest.approx(expected), name
    assert figures["f1"] == pytest.approx(reference.f1_score(is_bad, refused, sample_weight=weights, average="macro"))
    assert figures["expected_cost"] == pytest.approx(np.average(np.where(is_bad, 10 * ~refused, refused), 0, weights))
    assert figures["baseline_expected_cost"] == pytest.approx(np.average(~is_bad, weights=weights))
    assert figures["baseline_accuracy"] == pytest.approx(np.average(~is_bad, weights=weights))
    assert trained.report["confusion_matrix"]["counts"] == reference.confusion_matrix(~is_bad, ~refused).tolist()


def test_the_curve_shows_what_each_threshold_would_do():
    is_bad, risk, weights = scored(with_costs())
    curve = with_costs().report["threshold_curve"]

    assert (curve["class"], curve["threshold"]) == ("bad", pytest.approx(1 / 11))
    for point in curve["points"]:
        refused = risk >= point["threshold"]
        precision = np.average(is_bad[refused], weights=weights[refused]) if refused.any() else None
        assert point == pytest.approx(
            {
                "threshold": point["threshold"],
                "share": np.average(refused, weights=weights),
                "precision": precision,
                "recall": np.average(refused[is_bad], weights=weights[is_bad]),
                "lift": precision and precision / np.average(is_bad, weights=weights),
                "expected_cost": np.average(np.where(is_bad, 10 * ~refused, refused), weights=weights),
            }
        )


def test_lift_is_that_of_the_likeliest_rows_and_owes_nothing_to_the_order_of_ties():
    trained = train()
    is_bad, risk, _ = scored(trained)
    lifts = {point["share"]: point["lift"] for point in trained.report["lift"]["points"]}
    assert lifts[0.2] == pytest.approx(is_bad[np.argsort(-risk)[:160]].mean() / is_bad.mean(), rel=0.02)

    blind = loans().sort("outcome").with_columns(debt=pl.lit(1))
    report = train_on(blind, "outcome", features=["debt"], evaluation="holdout", **BOOSTING).report
    assert [point["lift"] for point in report["lift"]["points"]] == pytest.approx([1] * 13)


def test_deciding_afterwards_gives_what_training_with_that_decision_gives():
    plain, expected = train(weight_column="amount", metric="f1"), with_costs()
    kept = Kept(plain.model, plain.report, plain.warnings, {"out_of_sample": plain.out_of_sample}, plain.evidence)

    decided = decide(kept, Decision(**COSTS))

    assert decided.predictions["out_of_sample"].equals(expected.out_of_sample)
    assert decided.warnings == expected.warnings
    assert decided.report["metrics"].keys() == expected.metrics.keys()
    for name, figure in expected.metrics.items():
        assert decided.report["metrics"][name] == pytest.approx(figure), name
    assert decided.report["confusion_matrix"] == expected.report["confusion_matrix"]

    by_threshold = decide(decided, Decision(threshold={"bad": 0.2})).report
    assert "expected_cost" not in by_threshold["metrics"]
    assert by_threshold["threshold_curve"]["costs"] == COSTS["costs"]


def test_a_decision_that_gives_up_accuracy_is_not_blamed_on_the_algorithm():
    [warning] = train(decision=COSTS, metric="accuracy").warnings
    assert warning.startswith("The decision's labels do not beat a constant in accuracy")


def test_an_estimator_and_its_file_follow_the_decision(tmp_path):
    rows, is_bad = loans()[FEATURES], (loans()["outcome"] == "bad").to_numpy()
    estimator = GradientBoostingClassifier(n_estimators=20, decision={"threshold": {True: 0.1}}).fit(rows, is_bad)
    risk = estimator.predict_proba(rows)[:, 1]
    assert np.array_equal(estimator.predict(rows), risk >= 0.1)

    estimator.set_decision({"costs": {True: {False: 3}}}).save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(rows), risk > 0.25)
    assert np.array_equal(load(tmp_path / "model").with_decision(None).predict(rows), risk > 0.5)
    with pytest.raises(InvalidInput, match="either `costs` or `threshold`"):
        estimator.set_decision({})


def test_each_segment_has_the_metrics_of_its_own_rows(tmp_path):
    model, later = with_costs().model, loans(500, seed=1)
    segments = evaluate(model, cells_of(later, tmp_path), by="channel")["segments"]

    assert [each["value"] for each in segments] == ["branch", "web", None]
    for segment in segments:
        rows = later.filter(pl.col("channel").eq_missing(segment["value"]))
        alone = evaluate(model, cells_of(rows, tmp_path))
        for name in ("rows", "auc", "f1", "recall", "expected_cost", "baseline_log_loss", "mean_outcome"):
            assert segment[name] == pytest.approx(alone[name]), name


def test_a_segment_where_the_rare_class_is_common_is_still_about_it(tmp_path):
    segments = evaluate(with_costs().model, cells_of(loans(), tmp_path), by="outcome")["segments"]
    assert [(each["positive_class"], each["mean_outcome"], each["auc"]) for each in segments] == [
        ("bad", 0, None),
        ("bad", 1, None),
    ]


@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS.keys() - {"auto"}))
def test_class_weights_are_row_weights_in_every_algorithm(algorithm):
    table = loans(200).with_columns(weight=pl.when(pl.col("outcome") == "bad").then(6.0).otherwise(1.0))

    # A leaf of one class has no shares for weights to tilt.
    small = {"n_estimators": 4} | ({"max_depth": 3} if algorithm == "extra_trees" else {})

    def risks(params, **spec):
        spec |= {"algorithm": algorithm, "params": small | params, "evaluation": "none"}
        model = train_on(table, "outcome", features=FEATURES, **spec).model
        return model.ensemble.predict(model.schema.encode_frame(loans(200, seed=1)).matrix)[:, 0]

    weighted = risks({"class_weight": {"bad": 6}})
    assert weighted == pytest.approx(risks({}, weight_column="weight"))
    assert weighted != pytest.approx(risks({}))


def test_auto_takes_class_weights():
    params = {"time_budget": 1, "class_weight": "balanced"}
    model = train_on(loans(200), "outcome", features=FEATURES, algorithm="auto", params=params, evaluation="none").model
    assert model.ensemble.predict(model.schema.encode_frame(loans(200, seed=1)).matrix)[:, 0].mean() > 0.25


def test_only_the_headline_metric_and_its_baseline_use_class_weights():
    trained = train(params=BOOSTING["params"] | {"class_weight": "balanced"})
    is_bad, risk, _ = scored(trained)
    bad, good = compute_class_weight("balanced", classes=np.array([0, 1]), y=1 - is_bad)
    weights, figures = np.where(is_bad, bad, good), trained.metrics

    assert figures["class_weight"] == pytest.approx({"bad": bad, "good": good})
    assert figures["log_loss"] == pytest.approx(reference.log_loss(is_bad, risk, sample_weight=weights))
    assert figures["baseline_log_loss"] == pytest.approx(np.log(2))
    assert figures["beats_baseline"]
    assert figures["average_precision"] == pytest.approx(reference.average_precision_score(is_bad, risk))


def test_class_weights_do_not_change_which_class_average_precision_is_about():
    trained = train(params=BOOSTING["params"] | {"class_weight": {"bad": 20}}, metric="average_precision")
    is_bad, risk, _ = scored(trained)
    expected = reference.average_precision_score(is_bad, risk, sample_weight=1 + 19 * is_bad)
    assert trained.metrics["average_precision"] == pytest.approx(expected)


def test_a_comparison_uses_class_weights_only_if_all_candidates_share_them():
    def compared(*weights):
        candidates = [Candidate(params={"n_estimators": 2, "class_weight": each}) for each in weights]
        roles = Roles(target="outcome", features=FEATURES)
        return compare(table_from_frame(loans()), roles, candidates, 2, 1, Run(threads=1), Limits())

    assert compared("balanced", "balanced")["baseline"] == pytest.approx(np.log(2), abs=1e-3)
    mixed = compared("balanced", None)
    assert mixed["baseline"] < 0.5
    assert "without class weights" in mixed["warnings"][-1]


def test_an_update_keeps_the_decision_and_learns_with_the_class_weights(tmp_path):
    def updated(**params):
        first = train(algorithm="online_forest", params={"n_estimators": 5} | params, decision=COSTS, evaluation="none")
        return update(first.model, cells_of(loans(4000, seed=1), tmp_path), Run(threads=1), Limits()).model

    model = updated(class_weight={"bad": 6})
    assert (model.decision.as_given(), model.class_weights) == (COSTS, {"bad": 6, "good": 1})
    matrix = model.schema.encode_frame(loans()).matrix
    assert model.ensemble.predict(matrix)[:, 0].mean() > 2 * updated().ensemble.predict(matrix)[:, 0].mean()
