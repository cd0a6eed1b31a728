"""Split search against trying every possible split in NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from tallywood.engine.criteria import CRITERIA
from tests.examples import examples_of, fit, single_tree


def impurity(examples, rows, criterion):
    weights, target = examples.weights[rows], examples.target[rows]
    if not examples.n_classes:
        return (weights * (target - np.average(target, weights=weights)) ** 2).sum()
    shares = np.bincount(target.astype(int), weights) / weights.sum()
    return weights.sum() * ({"entropy": entropy(shares), "gini": 1 - (shares**2).sum()}[criterion])


def impurity_after(examples, left, criterion):
    return impurity(examples, left, criterion) + impurity(examples, ~left, criterion)


def splits_of(column, n_categories):
    values = np.unique(column[~np.isnan(column)])
    if n_categories:
        subsets = itertools.chain.from_iterable(itertools.combinations(values, n) for n in range(len(values) + 1))
        lefts = [np.isin(column, subset) for subset in subsets]
    else:
        lefts = [column <= value for value in values]
    for left in lefts:
        yield from (side for side in (left, left | np.isnan(column)) if 0 < side.sum() < len(side))


def every_split(examples):
    for column, n_categories in zip(examples.matrix.T, examples.categories, strict=True):
        yield from splits_of(column, n_categories)


def random_examples(seed, n_rows, n_classes, categories):
    random = np.random.default_rng(seed)
    matrix = random.integers(0, 6 if any(categories) else 40, (n_rows, len(categories))).astype(float)
    matrix[2:][random.random((n_rows - 2, len(categories))) < 0.15] = np.nan
    matrix[:2] = [[0], [1]]
    target = random.integers(0, n_classes, n_rows) if n_classes else 1e6 + random.normal(size=n_rows)
    target[:2] = [0, 1] if n_classes else target[:2]
    return examples_of(matrix, target, n_classes, categories, random.uniform(0.1, 3, n_rows))


def assert_is_the_best_split(examples, ensemble, criterion):
    left = ensemble.members.leaves(examples.matrix)[:, 0] == 1
    best = min(impurity_after(examples, side, criterion) for side in every_split(examples))
    whole = impurity(examples, np.ones(len(examples), bool), criterion)
    assert impurity_after(examples, left, criterion) == pytest.approx(best, abs=1e-5 * whole)


@pytest.mark.parametrize(
    ("n_classes", "criterion"),
    [
        (n_classes, name)
        for name, criterion in CRITERIA.items()
        for n_classes in ([2, 4, 11] if criterion.for_classes else [0])
        if not criterion.is_ratio
    ],
)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(2, 32) | st.integers(33, 120) | st.just(1300))
def test_the_best_threshold_and_side_for_missing_values_is_found(n_classes, criterion, seed, n_rows):
    examples = random_examples(seed, n_rows, n_classes, [0] * 10)
    assert_is_the_best_split(examples, single_tree(examples, max_depth=1, criterion=criterion), criterion)


@pytest.mark.parametrize("n_classes", [0, 2])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(2, 80))
def test_the_best_subset_of_categories_is_found(n_classes, seed, n_rows):
    examples = random_examples(seed, n_rows, n_classes, [6])
    assert_is_the_best_split(examples, single_tree(examples, max_depth=1), "gini")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(3, 32) | st.integers(33, 300))
def test_categories_beyond_two_each_pay_for_what_they_gain_by_chance(seed, n_rows):
    examples = random_examples(seed, n_rows, 0, [6, 0, 6, 0])
    whole = impurity(examples, np.ones(n_rows, bool), "squared_error")
    costs = [
        min(impurity_after(examples, side, "squared_error") for side in splits_of(column, n_categories))
        + 0.7 * whole / n_rows * (len(np.unique(column)) - 2) * bool(n_categories)
        for column, n_categories in zip(examples.matrix.T, examples.categories, strict=True)
    ]
    chosen = single_tree(examples, max_depth=1).members.tree(0).split(0).feature
    assert costs[chosen] == pytest.approx(min(costs), abs=1e-5 * whole)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(2, 900), least=st.integers(1, 6))
def test_training_rows_reach_the_leaves_that_they_grew(splitter, n_classes, seed, n_rows, least):
    examples = random_examples(seed, n_rows, n_classes, [6, 0, 0, 6, 0])
    trees = single_tree(examples, splitter=splitter, min_samples_leaf=least).members
    trees.check(examples.categories, examples.n_outputs)
    leaves, is_leaf = trees.leaves(examples.matrix)[:, 0], trees.tree(0).left == 0
    covers = np.bincount(leaves, examples.weights / examples.weights.mean(), len(is_leaf))
    np.testing.assert_allclose(covers[is_leaf], trees.cover[is_leaf], rtol=1e-5)
    assert np.bincount(leaves)[is_leaf].min() >= min(least, n_rows)


@pytest.mark.parametrize(
    ("n_classes", "criterion"), [(0, "squared_error"), (2, "entropy"), (3, "gini"), (11, "gini"), (11, "entropy")]
)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(3, 40) | st.integers(200, 600), width=st.sampled_from([3, 37]))
def test_the_best_random_cut_is_taken_where_each_column_has_just_one(n_classes, criterion, seed, n_rows, width):
    examples = random_examples(seed, n_rows, n_classes, [0] * width)
    matrix = examples.matrix % 2
    matrix[:, 1] = np.nan_to_num(matrix[:, 1])
    examples = examples_of(matrix, examples.target, n_classes, [0, 2] + [0] * (width - 2), examples.weights)
    tree = single_tree(examples, max_depth=1, criterion=criterion, splitter="random")

    sides = [*(matrix == 0).T, *(matrix == 1).T]
    best = min(impurity_after(examples, side, criterion) for side in sides)
    found = impurity_after(examples, tree.members.leaves(matrix)[:, 0] == 1, criterion)
    assert found == pytest.approx(best, abs=1e-5 * impurity(examples, np.ones(n_rows, bool), criterion))


def test_random_cuts_favour_no_column_and_reach_every_subset_of_categories():
    codes = np.arange(12) % 4
    examples = examples_of(np.column_stack([codes] * 3), np.arange(12), 0, [4] * 3)
    trees = fit("extra_trees", examples, n_estimators=600, max_depth=1, max_features=1).ensemble.members
    leaves = trees.leaves(examples.matrix[:4])
    assert len(np.unique(leaves == leaves[0], axis=1).T) == 7
    chosen = [trees.tree(index).split(0).feature for index in range(600)]
    np.testing.assert_allclose(np.bincount(chosen), 200, rtol=0.3)


@pytest.mark.parametrize("n_rows", [20, 200])
def test_random_cuts_fall_evenly_between_the_ends(n_rows):
    examples = examples_of(np.arange(n_rows), np.arange(n_rows))
    trees = fit("extra_trees", examples, n_estimators=600, max_depth=1).ensemble.members
    thresholds = [trees.tree(index).split(0).threshold for index in range(600)]
    np.testing.assert_allclose(np.histogram(thresholds, 3, (0, n_rows - 1))[0], 200, rtol=0.3)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(5, 150))
def test_a_boosted_tree_finds_the_best_split_too(seed, n_rows):
    examples = random_examples(seed, n_rows, 0, [0] * 5)
    examples = examples_of(examples.matrix, examples.target)
    fitted = fit("gradient_boosting", examples, n_estimators=1, max_leaf_nodes=2, min_samples_leaf=1)
    assert_is_the_best_split(examples, fitted.ensemble, "squared_error")


@pytest.mark.parametrize("algorithm", ["random_forest", "gradient_boosting"])
def test_a_column_of_many_random_categories_does_not_outbid_a_weak_real_one(algorithm):
    random = np.random.default_rng(0)
    real, noise = random.integers(0, 2, 2000), random.integers(0, 200, 2000)
    examples = examples_of(np.column_stack([noise, real]), 0.4 * real + random.normal(size=2000), 0, [200, 0])
    trees = fit(
        algorithm,
        examples,
        n_estimators=1,
        max_features=1.0,
        **{"bootstrap": False} if algorithm == "random_forest" else {},
    )
    assert trees.ensemble.members.tree(0).split(0).feature == 1
