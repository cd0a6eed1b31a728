import numpy as np
import pytest

from tests.examples import fit, mixed_examples


def follow(tree, row):
    """The leaf by the tree's readable splits, on the row's own values."""
    node = 0
    while tree.left[node]:
        split = tree.split(node)
        value = row[split.feature]
        if np.isnan(value):
            goes_left = split.missing_left
        else:
            goes_left = value <= split.threshold if split.left_categories is None else split.left_categories[int(value)]
        node = tree.left[node] + (not goes_left)
    return node


@pytest.mark.parametrize("algorithm", ["random_forest", "gradient_boosting"])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("n_rows", [1, 7, 130])
def test_sweeping_and_walking_reach_the_leaves_that_the_splits_name(algorithm, n_classes, n_rows):
    trees = fit(algorithm, mixed_examples(2000, n_classes), n_estimators=2).ensemble.members
    matrix = mixed_examples(130, n_classes, seed=1).matrix[:n_rows]
    matrix[::2, 0] = np.resize(trees.bins.edges[: trees.bins.starts[1] : 7], len(matrix[::2]))
    expected = [[follow(tree, row) for row in matrix] for tree in map(trees.tree, range(len(trees)))]
    np.testing.assert_array_equal(trees.leaves(matrix).T, expected)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_totals_are_the_weighted_sum_of_the_leaves_scores(n_classes):
    examples = mixed_examples(1500, n_classes)
    trees = fit("random_forest", examples, n_estimators=4, min_samples_leaf=2).ensemble.members
    weights = np.random.default_rng(0).random((len(examples), 4))
    expected = np.einsum("rt,rtk->rk", weights, trees.scores(examples.matrix))
    np.testing.assert_allclose(trees.total(examples.matrix, weights), expected, atol=1e-12)
