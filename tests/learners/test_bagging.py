import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.ensemble import BaggingClassifier, BaggingRegressor, ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LinearRegression

from tallywood.engine.nodes import LEAF
from tallywood.errors import InvalidInput
from tests.examples import examples_of, fit
from tests.learners.fitting import accuracy, halves, labelled, resolve, rmse

SUBSPACES = {"bootstrap": False, "max_features": 0.5}


@pytest.mark.parametrize(
    ("algorithm", "peer"),
    [
        ("extra_trees", ExtraTreesClassifier()),
        ("bagging", BaggingClassifier()),
        ("random_subspace", BaggingClassifier(**SUBSPACES)),
    ],
)
def test_accuracy_is_scikit_learns(algorithm, peer):
    learnt, unseen = halves(labelled(*load_digits(return_X_y=True)))
    peer.set_params(n_estimators=60, random_state=0).fit(learnt.matrix, learnt.target)
    expected = peer.score(unseen.matrix, unseen.target)
    assert accuracy(fit(algorithm, learnt, n_estimators=60), unseen) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("algorithm", "peer"),
    [
        ("extra_trees", ExtraTreesRegressor()),
        ("bagging", BaggingRegressor()),
        ("random_subspace", BaggingRegressor(**SUBSPACES)),
    ],
)
def test_error_is_scikit_learns(algorithm, peer):
    learnt, unseen = halves(examples_of(*make_friedman1(800, noise=1, random_state=0)))
    peer.set_params(n_estimators=150, random_state=0).fit(learnt.matrix, learnt.target)
    ours = fit(algorithm, learnt, n_estimators=150, calibrate=False).ensemble.predict(unseen.matrix)
    assert rmse(ours, unseen) == pytest.approx(rmse(peer.predict(unseen.matrix), unseen), rel=0.06)


def test_extra_trees_draw_their_thresholds_and_see_every_row():
    examples = labelled(np.arange(100.0)[:, None], np.arange(100) >= 50)
    fitted = fit("extra_trees", examples, n_estimators=200, max_depth=1)
    thresholds = [fitted.ensemble.members.tree(index).split(0).threshold for index in range(200)]
    assert np.histogram(thresholds, 4, (0, 100))[0].min() > 30
    assert fitted.out_of_bag is None


def test_each_disjoint_chunk_has_a_least_squares_line_of_its_own():
    matrix, values = load_diabetes(return_X_y=True)
    fitted = fit("bagging", examples_of(matrix, values), estimator="linear", alpha=1e-6, disjoint=True, n_estimators=4)
    chunks = np.array([~fitted.out_of_bag(member) for member in range(4)])
    assert (chunks.sum(axis=0) == 1).all()
    assert sorted(chunks.sum(axis=1)) == [110, 110, 111, 111]
    lines = [LinearRegression().fit(matrix[chunk], values[chunk]).predict(matrix) for chunk in chunks]
    np.testing.assert_allclose(fitted.ensemble.predict(matrix)[:, 0], np.mean(lines, axis=0), atol=0.01)


def test_a_bagged_tree_knows_exactly_the_rows_that_are_not_out_of_its_bag():
    examples = examples_of(np.arange(200.0)[:, None], np.random.default_rng(0).random(200))
    fitted = fit("bagging", examples, n_estimators=5)
    known = np.isclose(fitted.ensemble.members.scores(examples.matrix)[:, :, 0].T, examples.target, rtol=1e-12)
    np.testing.assert_array_equal(~known, [fitted.out_of_bag(member) for member in range(5)])
    assert known.mean() == pytest.approx(1 - 1 / np.e, abs=0.04)


def test_a_subspace_line_is_least_squares_on_its_own_columns():
    matrix, values = load_diabetes(return_X_y=True)
    examples = examples_of(matrix, values)
    members = fit("random_subspace", examples, estimator="linear", alpha=1e-6, max_features=3).ensemble.members
    subsets = members.slopes[:, 0] != 0
    assert (subsets.sum(axis=1) == 3).all()
    assert len(np.unique(subsets, axis=0)) > 5
    expected = [LinearRegression().fit(matrix[:, used], values).predict(matrix[:, used]) for used in subsets]
    np.testing.assert_allclose(members.scores(matrix)[:, :, 0].T, expected, atol=0.01)


def test_a_subspace_tree_tries_all_of_its_columns_and_no_others():
    fitted = fit("random_subspace", examples_of(*make_friedman1(300, random_state=0)), n_estimators=6)
    assert [len(set(fitted.ensemble.members.tree(index).feature) - {LEAF}) for index in range(6)] == [5] * 6
    assert sum(fitted.notes["candidates"][0]) == 6 * 5


def test_a_chunk_of_nearly_weightless_rows_still_makes_a_sound_tree():
    examples = examples_of([0, 1, 2, 3], [0, 1, 2, 3], weights=[1e60, 1, 1, 1])
    trees = fit("bagging", examples, disjoint=True, n_estimators=2).ensemble.members
    assert trees.cover.min() > 0


def test_chunks_take_no_bootstrap_and_need_a_row_each():
    with pytest.raises(InvalidInput, match="Leave out bootstrap"):
        resolve("bagging", 2, disjoint=True, bootstrap=True)
    with pytest.raises(InvalidInput, match="3 training rows cannot make 10 disjoint chunks"):
        fit("bagging", examples_of([[0], [1], [2]], [0, 1, 2]), disjoint=True)
