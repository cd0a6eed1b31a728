import numpy as np
import pytest
import shap
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tallywood
from tallywood.interop.measuring import split_gains
from tests.interop import checks
from tests.interop.checks import assert_same_answers, assert_same_contributions, table, target_of

FORESTS = [
    ("four", tree.DecisionTreeClassifier(class_weight="balanced")),
    ("value", tree.DecisionTreeRegressor()),
    ("two", tree.ExtraTreeClassifier(max_leaf_nodes=30)),
    ("two", ensemble.RandomForestClassifier(6, min_samples_leaf=3)),
    ("four", ensemble.RandomForestClassifier(6, criterion="entropy", ccp_alpha=0.01)),
    ("value", ensemble.RandomForestRegressor(8)),
    ("amount", ensemble.RandomForestRegressor(4, criterion="poisson", max_depth=5)),
    ("four", ensemble.ExtraTreesClassifier(6)),
    ("value", ensemble.ExtraTreesRegressor(6, min_samples_leaf=2)),
]
BOOSTERS = [
    ("two", ensemble.GradientBoostingClassifier(n_estimators=8, subsample=0.7)),
    ("two", ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential")),
    ("four", ensemble.GradientBoostingClassifier(n_estimators=5)),
    ("value", ensemble.GradientBoostingRegressor(n_estimators=8, init="zero")),
    ("value", ensemble.GradientBoostingRegressor(n_estimators=8, loss="huber")),
    ("value", ensemble.GradientBoostingRegressor(loss="quantile", learning_rate=0.9, n_iter_no_change=2)),
]
HISTOGRAM_BOOSTERS = [
    ("two", ensemble.HistGradientBoostingClassifier(max_iter=8)),
    ("four", ensemble.HistGradientBoostingClassifier(max_iter=5, class_weight="balanced")),
    ("value", ensemble.HistGradientBoostingRegressor(max_iter=8, loss="absolute_error")),
    ("amount", ensemble.HistGradientBoostingRegressor(max_iter=8, loss="poisson")),
    ("amount", ensemble.HistGradientBoostingRegressor(max_iter=8, loss="gamma", early_stopping=True)),
]


def fit(estimator, rows, score, kind):
    target = target_of(score, kind)
    labels = np.array(["d", "b", "c", "a"])[target] if is_classifier(estimator) else target
    return clone(estimator).set_params(random_state=0).fit(rows, labels)


def their_answers(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def probes(model, rows, missing):
    trees = [each.tree_ for each in (np.ravel(model.estimators_) if hasattr(model, "estimators_") else [model])]
    thresholds = {
        name: np.concatenate([each.threshold[each.feature == at] for each in trees]) for at, name in enumerate(rows)
    }
    return checks.at_thresholds(rows, thresholds, missing)


def by_shap(model, rows):
    explained = shap.TreeExplainer(model)(rows, check_additivity=False)
    values = explained.values.reshape(*rows.shape, -1).transpose(0, 2, 1)
    return np.concatenate([values, explained.base_values.reshape(len(rows), -1, 1)], axis=2)


@pytest.mark.parametrize(("kind", "estimator"), FORESTS)
def test_trees_and_forests_answer_as_scikit_learn_does_and_explain_as_shap_does(kind, estimator):
    rows, score = table(len(repr(estimator)), categories=False)
    model = fit(estimator, rows, score, kind)
    ours, probed = tallywood.convert(model), probes(model, rows, missing=True)
    assert_same_answers(ours, probed, their_answers(model, probed))
    assert ours.classes_.tolist() == list(getattr(model, "classes_", []))
    assert_same_contributions(ours, rows[:20], by_shap(model, rows[:20]))
    checks.assert_reads_and_exports(ours, probed)


@pytest.mark.parametrize(("kind", "estimator"), BOOSTERS)
def test_gradient_boosting_answers_as_scikit_learn_does(kind, estimator):
    rows, score = table(len(repr(estimator)), categories=False, missing=False)
    model = fit(estimator, rows, score, kind)
    probed = probes(model, rows, missing=False)
    assert_same_answers(tallywood.convert(model), probed, their_answers(model, probed))


@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize(("kind", "estimator"), HISTOGRAM_BOOSTERS)
def test_histogram_boosting_answers_as_scikit_learn_does(kind, estimator, categories):
    rows, score = table(len(repr(estimator)), categories=categories)
    model = fit(estimator, rows, score, kind)
    edges = model._bin_mapper.bin_thresholds_[-3:]
    ours, probed = (
        tallywood.convert(model),
        checks.at_thresholds(rows, dict(zip(["area", "rooms", "age"], edges, strict=True))),
    )
    assert_same_answers(ours, probed, their_answers(model, probed))
    checks.assert_reads_and_exports(ours, probed)


@pytest.mark.parametrize(
    ("kind", "estimator"), [BOOSTERS[0], BOOSTERS[4], HISTOGRAM_BOOSTERS[0], HISTOGRAM_BOOSTERS[2]]
)
def test_boosting_explains_as_shap_does(kind, estimator):
    rows, score = table(categories=False, missing=False)
    model = fit(estimator, rows, score, kind)
    assert_same_contributions(tallywood.convert(model), rows[:20], by_shap(model, rows[:20]), 1e-6)


def test_one_path_may_read_many_features_of_a_column():
    rows, score = table(n_rows=3_000, categories=False)
    model = tree.DecisionTreeRegressor(random_state=0).fit(rows, score)
    ours = tallywood.convert(model)
    assert checks.features_per_column(ours).max() > 4
    assert_same_contributions(ours, rows[:20], by_shap(model, rows[:20]))


@pytest.mark.parametrize(("kind", "estimator"), [FORESTS[0], FORESTS[1]])
def test_the_gains_worked_out_from_the_leaves_are_scikit_learns_importances(kind, estimator):
    model = fit(estimator, *table(categories=False), kind)
    gains = split_gains(tallywood.convert(model).model)
    assert gains / gains.sum() == pytest.approx(model.feature_importances_, rel=1e-5)


def test_a_search_and_a_bare_pipeline_stand_for_their_model_and_arrays_need_no_names():
    rows, score = table(categories=False)
    search = GridSearchCV(
        make_pipeline(tree.DecisionTreeRegressor()), {"decisiontreeregressor__max_depth": [1, 3]}, cv=2
    )
    search.fit(rows.to_numpy(), score)
    assert_same_answers(tallywood.convert(search), rows, search.predict(rows.to_numpy()))
    named = tallywood.convert(search, target="price", columns=["a", "b", "c"])
    assert (named.columns, named.model.target.name) == (["a", "b", "c"], "price")
