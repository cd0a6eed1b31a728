import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix

from tallywood.analysis.dependence import partial_dependence
from tallywood.analysis.evaluation import evaluate
from tallywood.ensemble.paths import readable_tree
from tallywood.errors import InvalidInput
from tests.trained import FOUR_ALGORITHMS, ask, cells_of, houses, new_rows, train_on, trained


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", ["grade", "price"])
def test_importance_is_per_column_and_finds_those_that_matter(target, algorithm):
    report = trained(target, algorithm).report
    assert [each["column"] for each in report["importance"][:2]] == ["area", "town"]
    area, _, *useless = report["importance"]
    assert {each["column"] for each in useless} == {"noise", "listed"}
    assert all(abs(each["permutation"]) < area["permutation"] / 5 for each in useless)
    assert sum(each["impurity"] for each in report["importance"]) == pytest.approx(1)


def test_only_the_likeliest_columns_of_a_wide_table_are_shuffled():
    matrix = np.random.default_rng(0).normal(size=(200, 300))
    frame = pl.from_numpy(matrix, orient="row").with_columns(y=matrix[:, 250] + matrix[:, 251] / 2 > 0)
    importance = train_on(frame, "y", params={"n_estimators": 10}, evaluation="holdout").report["importance"]
    assert importance[0]["column"] == "column_250"
    assert (len(importance), sum(each["permutation"] is not None for each in importance)) == (300, 16)


def test_attribute_statistics_count_the_splits_that_the_trees_show():
    result = trained("grade", "random_forest")
    trees = [readable_tree(result.model, index)["nodes"] for index in range(12)]
    for attribute in result.report["attributes"]:
        levels = [(nodes, nodes[0]) for nodes in trees]
        for level in attribute["levels"]:
            splits = [(nodes, node) for nodes, node in levels if "condition" in node]
            assert level["splits"] == sum(node["condition"]["column"] == attribute["column"] for _, node in splits)
            assert level["splits"] <= level["candidates"]
            levels = [(nodes, nodes[node[side]]) for nodes, node in splits for side in ("left", "right")]
        columns = [node["condition"]["column"] for nodes in trees for node in nodes if "condition" in node]
        assert (len(attribute["levels"]), attribute["splits"]) == (3, columns.count(attribute["column"]))


def test_a_forest_reports_its_strength_and_boosting_its_rounds():
    forest, boosted = trained("grade", "random_forest").report, trained("grade", "adaboost").report
    assert 0 < forest["strength"] < forest["member_accuracy"] < forest["metrics"]["accuracy"]
    assert 1 - forest["metrics"]["accuracy"] < forest["error_bound"]
    assert "strength" not in boosted
    assert [list(each) for each in boosted["rounds"]] == [["error", "weight"]] * 12


def test_without_evaluation_the_report_has_only_what_fitting_showed():
    report = train_on(houses(), "price", features=["area"], params={"n_estimators": 2}, evaluation="none").report
    assert list(report) == ["metric", "metrics", "importance", "attributes"]
    assert report["importance"] == [{"column": "area", "impurity": 1, "permutation": None}]


def test_evaluate_scores_other_rows_and_accounts_for_the_odd_ones(tmp_path):
    model, rows = trained("grade").model, houses(100, seed=1)
    truth = [None, "palace", *rows["grade"][2:]]
    result = evaluate(model, cells_of(rows.with_columns(grade=pl.Series(truth)), tmp_path))
    labels = [each["label"] for each in ask(model, new_rows(model, 100))]
    assert (result["rows"], result["accuracy"]) == (99, pytest.approx(accuracy_score(truth[1:], labels[1:])))
    assert result["confusion_matrix"]["counts"] == confusion_matrix(truth[2:], labels[2:]).tolist()
    assert result["warnings"] == [
        'Did not score 1 row with no value for "grade".',
        "Counted as wrong: 1 row of a class that training never saw.",
    ]


@pytest.mark.parametrize("rows", [houses(5).drop("price"), houses(5).with_columns(price=None)])
def test_evaluate_needs_labelled_rows(rows, tmp_path):
    with pytest.raises(InvalidInput, match='"price"'):
        evaluate(trained("price").model, cells_of(rows, tmp_path))


def test_partial_dependence_recovers_the_effects_that_made_the_data():
    model = train_on(houses(2_000), "price", features=["area", "town", "listed"], algorithm="gradient_boosting").model
    matrix = new_rows(model, 600)

    def curve(column):
        return {point["at"]: point["value"] for point in partial_dependence(model, matrix, column)["points"]}

    area, town, listed = curve("area"), curve("town"), curve("listed")
    assert np.polyfit(list(area), list(area.values()), 1)[0] == pytest.approx(20_000, rel=0.05)
    assert town["Ely"] - town["Bath"] == pytest.approx(1e6, rel=0.05)
    assert min(listed).startswith("2020-")
    assert np.ptp(list(listed.values())) < 2e5
    with pytest.raises(InvalidInput, match='nearest name is "area"'):
        curve("aera")


def test_partial_dependence_of_a_classifier_gives_probabilities():
    model = trained("sold").model
    small, large = partial_dependence(model, new_rows(model), "area", points=2)["points"]
    assert small["probabilities"]["true"] < 0.5 < large["probabilities"]["true"]


def test_other_rows_count_by_their_weights_if_they_have_them(tmp_path):
    def weighted(frame):
        return frame.with_columns(weight=pl.Series(np.arange(len(frame)) % 4))

    rows = weighted(houses(100, seed=1))
    cells = cells_of(rows, tmp_path)
    result = train_on(weighted(houses()), "price", cells, features=["area"], weight_column="weight")
    errors = (
        result.model.ensemble.predict(result.model.schema.encode_frame(rows).matrix)[:, 0] - rows["price"].to_numpy()
    )
    for metrics in (result.metrics, evaluate(result.model, cells)):
        assert metrics["mae"] == pytest.approx(np.average(np.abs(errors), weights=rows["weight"]))
        assert metrics["rows"] == 75

    unweighted = evaluate(result.model, cells_of(rows.drop("weight"), tmp_path))
    assert unweighted["mae"] == pytest.approx(np.abs(errors).mean())
    assert "count equally" in unweighted["warnings"][0]


def test_training_rows_among_those_that_score_a_model_are_counted(tmp_path):
    mixed = cells_of(pl.concat([houses(30, seed=1), houses()[:20]]), tmp_path)
    result = train_on(houses(), "grade", mixed, ignore=["sold", "price"], params={"n_estimators": 3})
    training = cells_of(houses(), tmp_path)
    for warnings in (result.warnings, evaluate(result.model, mixed, training=training)["warnings"]):
        assert "trained on 20 of the 50 rows" in warnings[-1]
    warnings = evaluate(result.model, cells_of(houses(30, seed=1), tmp_path), training=training)["warnings"]
    assert not any("trained on" in warning for warning in warnings)


def test_rows_that_repeat_by_nature_are_not_taken_for_training_rows(tmp_path):
    others = cells_of(houses(50, seed=1), tmp_path)
    warnings = train_on(houses(), "sold", others, features=["town"], params={"n_estimators": 3}).warnings
    assert not any("trained on" in warning for warning in warnings)


def test_a_selection_does_not_report_the_gain_of_a_stack_among_its_members():
    stack = {"algorithm": "stacking", "params": {"estimators": ["linear", "naive_bayes"], "cv": 2}}
    params = {"estimators": [stack, "linear", "naive_bayes"], "combiner": "select_best", "cv": 2}
    coin = pl.Series(np.random.default_rng(0).random(300) < 0.5)
    result = train_on(
        houses().with_columns(sold=coin), "sold", features=["area", "noise"], algorithm="stacking", params=params
    )
    assert result.metrics["rows"] == 300
    assert "gain" not in result.report["stack"]
