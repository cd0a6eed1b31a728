"""The boosting grower: its count of rows, and its random draws."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from tallywood.engine.boosting.grower import TreeGrower, TreeParams
from tallywood.engine.boosting.histogram import lay_out
from tallywood.engine.nodes import LEAF, last_left_code
from tallywood.learners.base.tree import TrainingSet
from tests.examples import examples_of, fit, mixed_examples


def grow(examples, n_trees, threads=1, seed=0, **params):
    """Trees that all fit the target itself."""
    data = TrainingSet.of(examples)
    layout = lay_out(data.columns, len(data), data.bins.sizes, data.bins.categorical)
    params = TreeParams(**{"max_leaves": 2, "max_depth": 99, "min_leaf_rows": 1.0, "l2": 0.0} | params)
    scores, seeds, features = np.zeros((1, len(data))), np.array([seed], np.uint64), np.arange(examples.n_features)
    grower = TreeGrower(layout, data.directions, scores, seeds, params, len(features), threads, counts_rows=False)
    grower.gradients[:], grower.hessians[:] = -examples.target, 1
    with grower.thread_pool():
        return [grower.grow(features, 0, np.inf, 0.0) for _ in range(n_trees)]


def test_one_heavy_row_does_not_make_the_others_too_few_for_a_leaf():
    x, weights = np.arange(200) % 2, np.r_[10_000, np.ones(199)]
    model = fit("gradient_boosting", examples_of(x, 0.5 + 10 * x, weights=weights), n_estimators=100).ensemble
    np.testing.assert_allclose(model.predict(np.array([[0.0], [1.0]]))[:, 0], [0.5, 10.5], atol=0.01)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_weighted_rows_are_counted_as_scikit_learn_counts_them(n_classes):
    random = np.random.default_rng(0)
    matrix, weights = random.integers(0, 30, (1500, 4)).astype(float), random.lognormal(0, 1.5, 1500)
    matrix[random.random(matrix.shape) < 0.05] = np.nan
    signal = np.nansum(matrix[:, :2], axis=1) + random.normal(0, 8, 1500)
    examples = examples_of(matrix, signal > 28 if n_classes else signal, n_classes, weights=weights)
    settings = {"min_samples_leaf": 60, "max_leaf_nodes": 8, "learning_rate": 0.1, "l2_regularization": 0.0}
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    with threadpool_limits(1):
        theirs = kind(max_iter=5, **settings).fit(matrix, examples.target, weights)
        expected = theirs.predict_proba(matrix) if n_classes else theirs.predict(matrix)[:, None]
    ours = fit("gradient_boosting", examples, n_estimators=5, **settings).ensemble
    np.testing.assert_allclose(ours.predict(matrix), expected, atol=1e-3)


@pytest.mark.parametrize("threads", [1, 2])
def test_no_leaf_of_weighted_rows_has_too_few(threads):
    examples = mixed_examples(15_000, 2)
    trees = fit("gradient_boosting", examples, threads=threads, n_estimators=10, min_samples_leaf=150).ensemble.members
    assert min(np.unique(leaves, return_counts=True)[1].min() for leaves in trees.leaves(examples.matrix).T) >= 150


def test_each_node_chooses_among_its_own_share_of_the_columns():
    matrix = np.indices((4, 4, 4, 4)).reshape(4, -1).T
    examples = examples_of(matrix, matrix @ [8, 4, 2, 1])
    roots = [tree.feature[0] for tree in grow(examples, 600, colsample_bynode=0.5)]
    # The stronger of two columns wins: of the six pairs, the first is in three, the second leads two, the third one.
    np.testing.assert_allclose(np.bincount(roots, minlength=4), [300, 200, 100, 0], rtol=0.25)
    (deep,) = grow(examples, 1, colsample_bynode=0.25, max_leaves=60)
    assert set(deep.feature) == {0, 1, 2, 3, LEAF}


def test_random_cuts_fall_evenly_among_those_that_leave_enough_rows():
    trees = grow(examples_of(np.arange(20), np.arange(20)), 900, random_cuts=True, min_leaf_rows=6.0)
    cuts, counts = np.unique([last_left_code(tree.test[0]) for tree in trees], return_counts=True)
    assert cuts.tolist() == list(range(6, 15))
    np.testing.assert_allclose(counts, 100, rtol=0.35)


def test_random_draws_follow_the_seed_and_not_the_threads():
    examples = mixed_examples(20_000, 0)

    def tests_of(**options):
        trees = grow(examples, 3, max_leaves=20, random_cuts=True, colsample_bynode=0.6, **options)
        return [(tree.feature.tolist(), tree.test.tolist(), tree.scores.tolist()) for tree in trees]

    assert tests_of(threads=1) == tests_of(threads=3) != tests_of(seed=1)
