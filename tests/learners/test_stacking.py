from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import StackingRegressor, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale

from tallywood.errors import InvalidInput
from tallywood.learners.selection.combining import weigh_classes
from tallywood.run import Run
from tallywood.splits.splitter import Splitter
from tests.examples import examples_of, fit
from tests.learners.fitting import fit_alone, labelled, resolve
from tests.trained import train_on

MEMORISER = {"algorithm": "extra_trees", "params": {"n_estimators": 10}}


def stack_report(matrix, target, estimators, **spec):
    frame = pl.from_numpy(matrix, orient="row").with_columns(y=target)
    return train_on(frame, "y", algorithm="stacking", params={"estimators": estimators, "cv": 3}, **spec).report


def test_voting_is_scikit_learns_weighted_average():
    matrix, labels = load_wine(return_X_y=True)
    peers = [("a", LogisticRegression()), ("b", GaussianNB(var_smoothing=0.01))]
    expected = VotingClassifier(peers, voting="soft", weights=[3, 1]).fit(scale(matrix), labels)
    fitted = fit("voting", labelled(matrix, labels), estimators=["linear", "naive_bayes"], weights=[3, 1])
    np.testing.assert_allclose(fitted.ensemble.predict(matrix), expected.predict_proba(scale(matrix)), atol=1e-3)


def test_two_members_of_one_kind_differ():
    examples = examples_of(*load_diabetes(return_X_y=True))
    scores = fit("voting", examples, estimators=["bagging"] * 2, n_estimators=2).ensemble.members.scores(
        examples.matrix
    )
    assert np.mean(scores[:, 0] != scores[:, 1]) > 0.3


def test_a_stack_of_values_is_scikit_learns_on_the_same_folds():
    matrix, values = load_diabetes(return_X_y=True)
    examples = examples_of(matrix, values)
    folds = [(fold.train, fold.test) for fold in Splitter.of(examples).split("auto", Run().random()).folds]
    peers = [("a", LinearRegression()), ("b", PLSRegression(1))]
    peer = StackingRegressor(peers, LinearRegression(positive=True), cv=folds).fit(matrix, values)
    members = [{"algorithm": "linear", "params": {"alpha": 1e-6}}, {"algorithm": "pls", "params": {"n_components": 1}}]
    fitted = fit("stacking", examples, estimators=members)
    coefficients = [member["coefficient"] for member in fitted.notes["stack"]["members"]]
    np.testing.assert_allclose(coefficients, peer.final_estimator_.coef_, atol=1e-4)
    np.testing.assert_allclose(fitted.ensemble.predict(matrix)[:, 0], peer.predict(matrix), atol=0.01)


def test_the_combiner_of_two_classes_is_a_logistic_regression_on_log_odds():
    random = np.random.default_rng(0)
    odds = random.uniform(-2, 2, (20_000, 2))
    labels = random.logistic(size=20_000) < odds @ [1.2, 0.3] + 0.5
    chances = 1 / (1 + np.exp(-odds))
    coefficients, base = weigh_classes(labelled(odds, labels), np.stack([1 - chances, chances], axis=2))
    peer = LogisticRegression(C=1e6).fit(odds, labels)
    np.testing.assert_allclose([*coefficients, base[1] - base[0]], [*peer.coef_[0], *peer.intercept_], atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 0])
def test_select_best_keeps_the_member_that_generalises_and_not_the_one_that_memorises(n_classes):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(400, 8))
    values = matrix.sum(axis=1) + random.normal(size=400)
    examples = examples_of(matrix, values > 0 if n_classes else values, n_classes)
    fitted = fit("stacking", examples, estimators=["tree", "linear"], combiner="select_best")
    assert fitted.notes["stack"]["best_member"] == 1
    np.testing.assert_allclose(fitted.ensemble.predict(matrix), fit_alone("linear", examples).ensemble.predict(matrix))


def test_a_stack_on_pure_noise_reports_chance():
    random = np.random.default_rng(0)
    report = stack_report(random.normal(size=(1_000, 5)), random.random(1_000) < 0.5, [MEMORISER, "tree", "linear"])
    assert report["metrics"]["accuracy"] == pytest.approx(0.5, abs=0.05)
    assert report["metrics"]["log_loss"] == pytest.approx(np.log(2), abs=0.02)
    assert all(member["accuracy"] < 0.56 for member in report["stack"]["members"])
    assert not report["stack"]["gain"]["significant"]


def test_copied_rows_do_not_teach_the_combiner_to_trust_a_memoriser():
    random = np.random.default_rng(0)
    examples = examples_of(random.normal(size=(300, 5)), random.normal(size=300)).take(np.arange(900) % 300)
    memoriser = fit("stacking", examples, estimators=[MEMORISER, "linear"]).notes["stack"]["members"][0]
    assert memoriser["coefficient"] < 0.3
    assert memoriser["rmse"] > 0.9


def test_groups_do_not_teach_the_combiner_to_trust_a_memoriser():
    random = np.random.default_rng(0)
    groups = np.arange(900) % 150
    matrix = np.column_stack([random.normal(size=(150, 4))[groups] + random.normal(0, 0.01, (900, 4)), groups])
    labels = (random.random(150) < 0.5)[groups]
    apart, together = (
        stack_report(matrix, labels, [MEMORISER, "linear"], **role)
        for role in ({"ignore": ["column_4"]}, {"group_column": "column_4"})
    )
    assert apart["stack"]["members"][0]["accuracy"] > 0.95
    assert together["stack"]["members"][0]["accuracy"] < 0.62
    assert together["metrics"]["accuracy"] < 0.62


def test_a_gain_is_significant_where_members_know_different_things():
    random = np.random.default_rng(0)
    matrix = random.uniform(-1, 1, (600, 5))
    values = matrix[:, 1:].sum(axis=1) + 2 * (np.abs(matrix[:, 0]) > 0.5)
    small_tree = {"algorithm": "tree", "params": {"max_depth": 2}}
    report = stack_report(matrix, values, [small_tree, "linear"])
    gain = report["stack"]["gain"]
    assert gain["stack"] == pytest.approx(report["metrics"]["rmse"])
    # A line explains the sum and nothing of the band, whose standard deviation is 1.
    assert gain["best_member"] == pytest.approx(1, abs=0.05)
    assert gain["significant"]
    assert gain["p_value"] < 0.001


def test_stacking_one_group_is_refused():
    examples = replace(examples_of(*load_diabetes(return_X_y=True)), groups=np.zeros(442, np.int64))
    with pytest.raises(InvalidInput, match="all of one group"):
        fit("stacking", examples)


def nested(depth):
    return {"estimators": ["tree", {"algorithm": "voting", "params": nested(depth - 1)} if depth else "linear"]}


@pytest.mark.parametrize(
    ("params", "remedy"),
    [
        ({"estimators": ["tree", "forest"]}, r"estimators\[1\].*random_forest.*naive_bayes"),
        ({"estimators": ["model_tree", "tree"]}, r"estimators\[0\].*naive_bayes, linear"),
        ({"estimators": ["tree", {"algorithm": "flt", "params": {"depth": 3}}]}, "flt takes: .*max_depth"),
        ({"estimators": ["tree", {"algorithm": "svm", "params": {"estimator": "pls"}}]}, "one of: svm"),
        ({"weights": [1, 2]}, "3 numbers"),
        ({"weights": [0, 0, 0]}, "not all 0"),
        ({"weights": [1, 2, 3], "voting": "weighted"}, "Leave out weights"),
        ({"voting": "veto", "veto_class": 1, "veto_votes": 4}, "members, 3"),
        (nested(2), "two deep"),
        (nested(200), "two deep"),
    ],
)
def test_members_that_make_no_sense_are_refused_with_what_does(params, remedy):
    with pytest.raises(InvalidInput, match=remedy):
        resolve("voting", 3, **params)


def test_every_tree_of_every_fold_counts_toward_the_limit():
    inner = {"algorithm": "voting", "params": {"estimators": ["flt", "svm"]}}
    params = resolve("stacking", 3, estimators=[inner, "gradient_boosting"], n_estimators=10, cv=4)
    assert params.tree_count(3) == (10 + 1 + 3 * 10) * 5
