from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from tallywood.ensemble.answers import PredictOptions, predictions_frame
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tests.trained import FOUR_ALGORITHMS, TARGETS, ask, houses, new_rows, train_on, trained


def assert_votes_add_up(prediction):
    votes = prediction["votes"]
    if "value" in prediction:
        total = votes["base"] + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
        assert total == pytest.approx(prediction["value"], abs=1e-5, rel=0)
        return
    totals = [
        base + sum(vote["weight"] * vote["scores"].get(key, 0) for vote in votes["trees"])
        for key, base in votes["base"].items()
    ]
    totals = softmax(totals) if votes["link"] == "softmax" else totals
    assert totals == pytest.approx(list(prediction["probabilities"].values()), abs=1e-5)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", TARGETS)
def test_votes_add_up_under_every_rule(target, algorithm):
    model = trained(target, algorithm).model
    for voting in (None, *(rule for rule in model.ensemble.rules() if "veto" not in rule)):
        for prediction in ask(model, new_rows(model), votes=True, voting=voting):
            assert_votes_add_up(prediction)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", TARGETS)
def test_a_row_gets_the_same_answer_alone_and_in_a_batch(target, algorithm):
    model = trained(target, algorithm).model
    matrix = new_rows(model)
    options = {"paths": True, "explain": True, "interval": 0.9 if target == "price" else None}
    assert [ask(model, row[None], **options)[0] for row in matrix] == ask(model, matrix, **options)


def test_a_plain_answer_has_the_likeliest_label_and_nothing_more():
    model = trained("grade").model
    for prediction in ask(model, new_rows(model)):
        assert list(prediction) == ["label", "probabilities"]
        assert prediction["label"] == max(prediction["probabilities"], key=prediction["probabilities"].get)


def test_no_rows_give_no_predictions():
    model = trained("price").model
    assert ask(model, new_rows(model)[:0], paths=True, explain=True, interval=0.9) == []


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], ["1", "2"], [0.5, 1.5], ['say "no"', "a\\b"]])
def test_labels_keep_their_type_and_spelling(labels):
    frame = pl.DataFrame({"x": np.linspace(0, 1, 40), "y": [labels[0]] * 20 + [labels[1]] * 20})
    model = train_on(frame, "y", params={"n_estimators": 3}, evaluation="none").model
    matrix = np.array([[0.0], [1.0]])
    predictions = ask(model, matrix, votes=True)
    in_bulk = predictions_frame(model, matrix, PredictOptions())["label"]
    for given in ([each["label"] for each in predictions], in_bulk.to_list()):
        assert [(type(label), label) for label in given] == [(type(label), label) for label in labels]
    assert list(predictions[0]["probabilities"]) == model.target.keys
    assert_votes_add_up(predictions[0])


def test_the_tally_counts_the_trees_labels_and_decides_a_majority():
    model = trained("grade", "random_forest").model
    for prediction in ask(model, new_rows(model), votes=True, voting="majority"):
        tally = prediction["votes"]["tally"]
        assert tally == Counter(vote["label"] for vote in prediction["votes"]["trees"])
        assert {key: prediction["probabilities"][key] * 12 for key in tally} == pytest.approx(tally)


def test_the_nearer_local_tree_has_more_say():
    model = trained("grade").model
    trees = ask(model, new_rows(model, 1), votes=True)[0]["votes"]["trees"]
    nearness = np.exp([-vote["distance"] / 2 for vote in trees])
    assert [vote["weight"] for vote in trees] == pytest.approx(nearness / nearness.sum())


@pytest.mark.parametrize(("target", "pushed_away"), [("sold", False), ("grade", None)])
def test_a_boosted_tree_is_labelled_by_the_class_that_it_pushes_toward(target, pushed_away):
    model = trained(target, "gradient_boosting").model
    votes = [vote for each in ask(model, new_rows(model), votes=True) for vote in each["votes"]["trees"]]
    classes = dict(zip(model.target.keys, model.target.classes, strict=True))
    for vote in votes:
        ((key, score),) = vote["scores"].items()
        assert vote["label"] == (classes[key] if score > 0 else pushed_away)
    assert pushed_away in {vote["label"] for vote in votes}


def test_too_many_votes_are_refused_with_the_number_of_rows_that_fit():
    model = trained("grade").model
    assert len(ask(model, new_rows(model, 10), Limits(max_votes=120), votes=True)) == 10
    with pytest.raises(TooLarge, match="at most 10 rows"):
        ask(model, new_rows(model, 11), Limits(max_votes=120), votes=True)


def test_paths_count_toward_the_size_of_a_response():
    model = trained("price").model
    with pytest.raises(TooLarge, match="path conditions"):
        ask(model, new_rows(model, 10), Limits(max_votes=120), paths=True)


@pytest.mark.parametrize(
    ("target", "options", "remedy"),
    [
        ("grade", {"voting": "loudest"}, "soft"),
        ("grade", {"veto_class": "top"}, 'Use one of "high", "low", "middle"'),
        ("price", {"veto_class": "top"}, "Leave out veto_class"),
        ("grade", {"interval": 0.9}, "for regression"),
        ("price", {"interval": 90}, "between 0 and 1"),
        ("price", {"interval": 0.9999}, "Ask for 0.98"),
        ("price", {"interval": 0.9, "voting": "soft"}, "Leave out voting"),
    ],
)
def test_options_that_do_not_fit_name_the_remedy(target, options, remedy):
    model = trained(target).model
    with pytest.raises(InvalidInput, match=remedy):
        ask(model, new_rows(model), **options)


def test_bulk_predictions_equal_the_answers():
    model = trained("grade").model
    frame, predictions = predictions_frame(model, new_rows(model), PredictOptions()), ask(model, new_rows(model))
    assert frame.columns == ["label", "probability_high", "probability_low", "probability_middle"]
    assert frame.rows() == [(each["label"], *each["probabilities"].values()) for each in predictions]


@pytest.mark.parametrize("algorithm", ["random_forest", "gradient_boosting"])
def test_intervals_cover_their_share_of_new_rows_and_widen_where_errors_are_larger(algorithm):
    features = ["area", "town", "noise"]
    model = train_on(houses(3_000), "price", features=features, algorithm=algorithm, params={"n_estimators": 30}).model
    fresh = houses(4_000, seed=1)
    bounds = predictions_frame(model, model.schema.encode_frame(fresh).matrix, PredictOptions(interval=0.9))
    assert 0.88 <= fresh["price"].is_between(bounds["low"], bounds["high"]).mean() <= 0.92
    if algorithm == "random_forest":
        widths, errors = bounds["high"] - bounds["low"], (bounds["value"] - fresh["price"]).abs()
        assert errors.filter(widths > widths.median()).mean() > 1.5 * errors.filter(widths < widths.median()).mean()


def test_a_member_that_is_no_tree_has_a_kind_and_no_leaf():
    model = train_on(houses(), "price", algorithm="bagging", params={"estimator": "svm", "n_estimators": 1}).model
    (prediction,) = ask(model, new_rows(model, 1), paths=True)
    assert [(vote["kind"], vote["leaf"]) for vote in prediction["votes"]["trees"]] == [("svm", None)]
    assert_votes_add_up(prediction)
