import subprocess
import sys

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine, make_friedman1
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from tallywood.errors import InvalidInput
from tallywood.learners.base.model_tree import smoothed
from tallywood.learners.base.trainer import one_blas_thread
from tests.examples import examples_of, fit
from tests.learners.fitting import fit_alone, halves, labelled, resolve, rmse


def predicted(name, examples, **params):
    return fit_alone(name, examples, **params).ensemble.predict(examples.matrix)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize(
    ("name", "peer", "tolerance"),
    [("linear", LogisticRegression(), 1e-3), ("naive_bayes", GaussianNB(var_smoothing=0.01), 1e-4)],
)
def test_probabilities_are_scikit_learns_on_standardised_columns(load, name, peer, tolerance):
    matrix, labels = load(return_X_y=True)
    expected = peer.fit(scale(matrix), labels).predict_proba(scale(matrix))
    np.testing.assert_allclose(predicted(name, labelled(matrix, labels)), expected, atol=tolerance)


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_svm_and_pls_choose_scikit_learns_classes(load):
    matrix, labels = load(return_X_y=True)
    examples, columns = labelled(matrix, labels), scale(matrix)
    svm = LinearSVC().fit(columns, labels).predict(columns)
    pls = PLSRegression(2, scale=False).fit(columns, np.eye(labels.max() + 1)[labels]).predict(columns)
    np.testing.assert_array_equal(predicted("svm", examples).argmax(axis=1), svm)
    np.testing.assert_array_equal(predicted("pls", examples, n_components=2).argmax(axis=1), pls.argmax(axis=1))


@pytest.mark.parametrize("name", ["svm", "pls"])
def test_svm_and_pls_are_as_sure_as_they_are_right(name):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(4_000, 2))
    chances = 1 / (1 + np.exp(-2 * matrix[:, 0]))
    probabilities = predicted(name, labelled(matrix, random.random(4_000) < chances))
    assert np.abs(probabilities[:, 1] - chances).mean() < 0.02


@pytest.mark.parametrize(
    ("name", "params", "peer"),
    [
        ("linear", {"alpha": 30.0}, Ridge(30)),
        ("svm", {}, LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive", dual=False)),
        ("pls", {"n_components": 2}, PLSRegression(2)),
    ],
)
def test_values_are_scikit_learns_on_standardised_columns(name, params, peer):
    matrix, values = load_diabetes(return_X_y=True, scaled=False)
    expected = peer.fit(scale(matrix), scale(values)).predict(scale(matrix)) * values.std() + values.mean()
    np.testing.assert_allclose(predicted(name, examples_of(matrix, values), **params)[:, 0], expected, atol=0.02)


def test_naive_bayes_counts_categories_as_scikit_learn_does():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200)
    matrix = (labels[:, None] + random.poisson(0.7, (200, 3))) % 4
    expected = CategoricalNB().fit(matrix, labels).predict_proba(matrix)
    np.testing.assert_allclose(predicted("naive_bayes", labelled(matrix, labels, [4, 4, 4])), expected)


@pytest.mark.parametrize(("name", "params"), [("linear", {"alpha": 1e-6}), ("pls", {"n_components": 2})])
def test_a_weight_counts_as_that_many_rows(name, params):
    matrix, values = load_diabetes(return_X_y=True)
    counts = np.where(values > 200, 4, 1)
    repeated = fit_alone(name, examples_of(matrix.repeat(counts, axis=0), values.repeat(counts)), **params)
    weighted = predicted(name, examples_of(matrix, values, weights=counts), **params)
    np.testing.assert_allclose(weighted, repeated.ensemble.predict(matrix), atol=1e-3)


def test_a_missing_number_is_the_mean_and_an_infinite_one_the_end_of_the_range():
    line = fit_alone("linear", examples_of([[0], [1], [5]], [0, 2, 10]), alpha=1e-6).ensemble
    np.testing.assert_allclose(
        line.predict(np.array([[np.nan], [np.inf], [-np.inf], [7]]))[:, 0], [4, 10, 0, 14], atol=1e-4
    )


def test_a_class_outside_the_sample_gets_no_probability():
    probabilities = predicted("linear", labelled([[0], [1], [2], [3]], [0, 0, 2, 2]))
    assert probabilities.argmax(axis=1).tolist() == [0, 0, 2, 2]
    assert not probabilities[:, 1].any()


def test_a_model_tree_is_pruned_to_one_line_where_that_fits():
    matrix = np.random.default_rng(0).random((400, 2))
    values = 3 * matrix[:, 0] - 2 * matrix[:, 1]
    ensemble = fit_alone("model_tree", examples_of(matrix, values)).ensemble
    assert len(ensemble.members.trees.feature) == 1
    np.testing.assert_allclose(ensemble.predict(matrix)[:, 0], values, atol=0.01)


def test_a_model_tree_has_a_line_on_each_side_of_a_step():
    x = np.linspace(0, 1, 200)
    values = np.where(x < 0.5, x, 10 - 2 * x)
    ensemble = fit_alone("model_tree", examples_of(x[:, None], values), alpha=1e-6, max_leaf_nodes=4).ensemble
    whole = np.polyval(np.polyfit(x, values, 1), x)
    expected = np.clip((100 * values + 15 * whole) / 115, 0, values.max())
    np.testing.assert_allclose(ensemble.predict(x[:, None])[:, 0], expected, atol=1e-4)


def test_smoothing_meets_each_ancestor_in_turn():
    lines, cover = np.array([[8.0], [4], [1], [2], [6]]), np.array([75, 60, 15, 45, 15])
    nodes, leaves = smoothed(np.array([1, 3, 0, 0, 0]), lines, cover)
    # Node 3: (45·2 + 15·4) / 60 = 2.5, then (60·2.5 + 15·8) / 75. Node 4: 5, then (60·5 + 15·8) / 75.
    assert nodes == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(leaves[:, 0], [4.5, 3.6, 5.6])


def test_a_model_tree_beats_a_plain_tree_and_a_line_on_a_smooth_surface():
    learnt, unseen = halves(examples_of(*make_friedman1(2_000, random_state=0)))
    peers = (DecisionTreeRegressor(min_samples_leaf=4, random_state=0), Ridge())
    best = min(rmse(peer.fit(learnt.matrix, learnt.target).predict(unseen.matrix), unseen) for peer in peers)
    assert rmse(fit_alone("model_tree", learnt).ensemble.predict(unseen.matrix), unseen) < 0.85 * best


def test_boosted_naive_bayes_has_scikit_learns_errors_and_weights():
    matrix, labels = load_iris(return_X_y=True)
    columns = StandardScaler().fit_transform(matrix)
    peer = AdaBoostClassifier(GaussianNB(var_smoothing=0.01), n_estimators=4).fit(columns, labels)
    rounds = fit("adaboost", labelled(matrix, labels), estimator="naive_bayes", n_estimators=4).notes["rounds"]
    np.testing.assert_allclose([each["error"] for each in rounds], peer.estimator_errors_, atol=1e-6)
    np.testing.assert_allclose([each["weight"] for each in rounds], peer.estimator_weights_, atol=1e-4)


@pytest.mark.parametrize("sampling", ["reweighting", "resampling"])
def test_boosted_lines_have_scikit_learns_errors(sampling):
    # With this many rows, scikit-learn's resampling comes close to reweighting.
    matrix, values = make_friedman1(20_000, random_state=0)
    peer = AdaBoostRegressor(Ridge(), n_estimators=3, random_state=0).fit(matrix, values)
    fitted = fit(
        "adaboost", examples_of(matrix, values), estimator="linear", sampling=sampling, n_estimators=3, learning_rate=1
    )
    np.testing.assert_allclose([each["error"] for each in fitted.notes["rounds"]], peer.estimator_errors_, rtol=0.05)


@pytest.mark.parametrize(
    ("n_classes", "params", "remedy"),
    [
        (3, {"estimator": "model_tree"}, "tree, naive_bayes, linear, svm, pls"),
        (0, {"estimator": "naive_bayes"}, "tree, model_tree, linear, svm, pls"),
        (0, {"estimator": "linear", "max_depth": 3}, "max_depth .* tree, model_tree"),
        (3, {"alpha": 2.0}, "alpha .* naive_bayes, linear, svm"),
        (3, {"estimator": "svm", "n_components": 2}, "n_components .* pls"),
    ],
)
@pytest.mark.parametrize("algorithm", ["bagging", "random_subspace", "rotation_forest", "adaboost"])
def test_a_base_learner_that_does_not_fit_is_refused_with_those_that_do(algorithm, n_classes, params, remedy):
    with pytest.raises(InvalidInput, match=remedy):
        resolve(algorithm, n_classes, **params)


def test_blas_gets_its_threads_back_when_the_last_fit_ends():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_listing_the_algorithms_does_not_import_scikit_learn():
    code = (
        "import sys, tallywood.updating, tallywood.analysis.comparison; "
        "sys.exit(not {'sklearn', 'scipy.sparse', 'scipy.special'}.isdisjoint(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
