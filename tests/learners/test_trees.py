"""Single trees, against scikit-learn's where binning loses nothing."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.examples import examples_of, fit, mixed_examples, single_tree


def gridded(n_classes, missing=0.0):
    random = np.random.default_rng(n_classes)
    matrix = random.integers(0, 50, (1500, 6)).astype(float)
    signal = matrix[:, 0] * matrix[:, 1] / 25 - matrix[:, 2] + random.normal(0, 12, 1500)
    matrix[random.random(matrix.shape) < missing] = np.nan
    target = signal.argsort().argsort() * n_classes // 1500 if n_classes else signal
    return examples_of(matrix, target, n_classes, weights=random.uniform(0.2, 2, 1500))


@pytest.mark.parametrize("shape", [{"max_depth": 4}, {"max_leaf_nodes": 20}, {"min_samples_leaf": 40}])
@pytest.mark.parametrize(("n_classes", "criterion"), [(0, "squared_error"), (2, "gini"), (5, "gini"), (5, "entropy")])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_tree_equals_scikit_learns(shape, n_classes, criterion, missing):
    examples = gridded(n_classes, missing)
    theirs = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(
        criterion=criterion, random_state=0, **shape
    )
    theirs.fit(examples.matrix, examples.target, examples.weights)
    expected = theirs.predict_proba(examples.matrix) if n_classes else theirs.predict(examples.matrix)[:, None]
    np.testing.assert_allclose(
        single_tree(examples, criterion=criterion, **shape).predict(examples.matrix), expected, atol=1e-9
    )


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_impurity_decrease_equals_scikit_learns(n_classes):
    examples = gridded(n_classes)
    theirs = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(max_depth=4, random_state=0)
    theirs.fit(examples.matrix, examples.target, examples.weights)
    notes = fit(
        "random_forest",
        examples,
        n_estimators=1,
        bootstrap=False,
        max_features=1.0,
        max_depth=4,
        criterion=theirs.criterion,
    ).notes
    gains = np.array(notes["impurity_decrease"])
    np.testing.assert_allclose(gains / gains.sum(), theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_fits_every_row(n_classes, splitter):
    examples = mixed_examples(800, n_classes)
    answers = single_tree(examples, splitter=splitter).predict(examples.matrix)
    np.testing.assert_allclose(answers.argmax(axis=1) if n_classes else answers[:, 0], examples.target)


def test_one_huge_target_does_not_blur_the_others():
    target = np.append(np.arange(200) * 1e-3, 1e14)
    examples = examples_of(np.arange(201), target)
    np.testing.assert_allclose(single_tree(examples).predict(examples.matrix)[:, 0], target)


@pytest.mark.parametrize(("n_low", "expected"), [(30, 0.0), (10, 1.0)])
@pytest.mark.parametrize("categories", [[0], [2]])
def test_a_missing_value_goes_to_the_heavier_side_where_training_had_none(n_low, expected, categories):
    column = np.arange(40) >= n_low
    assert single_tree(examples_of(column, column, 0, categories)).predict(np.array([[np.nan]])) == expected


def test_being_missing_can_itself_be_the_split():
    column = np.where(np.arange(40) % 2, np.nan, np.arange(40.0))
    tree = single_tree(examples_of(column, np.isnan(column)), max_depth=1)
    assert tree.predict(np.array([[np.nan], [-np.inf], [5.0], [np.inf]]))[:, 0].tolist() == [1, 0, 0, 0]


def test_pruning_removes_the_splits_that_fit_noise():
    random = np.random.default_rng(0)
    matrix = random.integers(0, 100, (2000, 3))
    examples = examples_of(matrix, (matrix[:, 0] >= 50) ^ (random.random(2000) < 0.08), 2)
    pruned, full = (single_tree(examples, criterion="gain_ratio", prune=prune) for prune in (True, False))
    assert len(pruned.members.tree(0)) < len(full.members.tree(0)) / 10
    assert np.mean(pruned.predict(examples.matrix).argmax(axis=1) == (matrix[:, 0] >= 50)) > 0.99


def test_gain_ratio_passes_over_a_split_with_more_gain_but_far_more_entropy():
    # The first column parts the rows 100 : 100 and gains 0.13 nats, a ratio of 0.19.
    # The second parts off 30 rows of one class and gains 0.12, a ratio of 0.28.
    target = np.repeat([1, 0, 1, 0], [75, 25, 25, 75])
    examples = examples_of(np.column_stack([np.arange(200) >= 100, np.arange(200) < 30]), target, 2)
    roots = {
        criterion: single_tree(examples, criterion=criterion, max_depth=1, prune=False).members.tree(0).split(0).feature
        for criterion in ("entropy", "gain_ratio")
    }
    assert roots == {"entropy": 0, "gain_ratio": 1}


def test_a_forest_is_as_accurate_as_scikit_learns():
    matrix, labels = load_digits(return_X_y=True)
    ours = fit("random_forest", examples_of(matrix[::2], labels[::2], 10)).ensemble.predict(matrix[1::2].copy())
    theirs = RandomForestClassifier(random_state=0).fit(matrix[::2], labels[::2]).score(matrix[1::2], labels[1::2])
    assert np.mean(ours.argmax(axis=1) == labels[1::2]) > theirs - 0.015


def test_out_of_bag_rows_are_exactly_those_that_a_tree_did_not_learn():
    examples = examples_of(np.arange(200), np.arange(200))
    fitted = fit("random_forest", examples, n_estimators=3)
    wrong = fitted.ensemble.members.scores(examples.matrix)[:, :, 0] != examples.target[:, None]
    np.testing.assert_array_equal(wrong.T, [fitted.out_of_bag(tree) for tree in range(3)])
