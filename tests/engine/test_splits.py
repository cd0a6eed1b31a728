"""Split search against trying every possible split in NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from tests.examples import examples_of, fit, single_tree


def impurity(examples, rows, criterion):
    weights, target = examples.weights[rows], examples.target[rows]
    if not examples.n_classes:
        return (weights * (target - np.average(target, weights=weights)) ** 2).sum()
    shares = np.bincount(target.astype(int), weights) / weights.sum()
    return weights.sum() * (entropy(shares) if criterion == "entropy" else 1 - (shares**2).sum())


def impurity_after(examples, left, criterion):
    return impurity(examples, left, criterion) + impurity(examples, ~left, criterion)


def every_split(examples):
    for column, n_categories in zip(examples.matrix.T, examples.categories, strict=True):
        values = np.unique(column[~np.isnan(column)])
        if n_categories:
            subsets = itertools.chain.from_iterable(itertools.combinations(values, n) for n in range(len(values) + 1))
            lefts = [np.isin(column, subset) for subset in subsets]
        else:
            lefts = [column <= value for value in values]
        for left in lefts:
            yield from (side for side in (left, left | np.isnan(column)) if 0 < side.sum() < len(side))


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
    [(0, "squared_error"), (2, "gini"), (4, "gini"), (11, "gini"), (2, "entropy"), (11, "entropy")],
)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(2, 14) | st.integers(15, 120))
def test_the_best_threshold_and_side_for_missing_values_is_found(n_classes, criterion, seed, n_rows):
    examples = random_examples(seed, n_rows, n_classes, [0] * 10)
    assert_is_the_best_split(examples, single_tree(examples, max_depth=1, criterion=criterion), criterion)


@pytest.mark.parametrize("n_classes", [0, 2])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(2, 80))
def test_the_best_subset_of_categories_is_found(n_classes, seed, n_rows):
    examples = random_examples(seed, n_rows, n_classes, [6])
    assert_is_the_best_split(examples, single_tree(examples, max_depth=1), "gini")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), n_rows=st.integers(3, 14))
def test_a_small_node_compares_numbers_and_categories_by_their_best_splits(seed, n_rows):
    examples = random_examples(seed, n_rows, 0, [6, 0, 6, 0])
    assert_is_the_best_split(examples, single_tree(examples, max_depth=1), "squared_error")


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
