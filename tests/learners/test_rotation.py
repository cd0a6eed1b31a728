import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import minmax_scale

from tallywood.engine.binning import MAX_BINS
from tallywood.engine.rotation import bin_axes
from tallywood.ensemble.scaling import MOST_LEVELS
from tallywood.learners.base.rotation import RotatedTreeTrainer
from tallywood.learners.base.tree import TreeParams
from tests.examples import examples_of, fit
from tests.learners.fitting import accuracy, halves, labelled

WINE = labelled(*load_wine(return_X_y=True))


def rotation(examples, seed):
    """Axes × columns."""
    axes = RotatedTreeTrainer(examples, TreeParams(), group_size=3).principal_axes(np.random.default_rng(seed))
    matrix = np.zeros((len(axes), len(axes)))
    np.add.at(matrix, (np.arange(len(axes))[:, None], axes.columns), axes.loadings)
    return matrix


@pytest.mark.parametrize("n_columns", [1, 2, 3, 11, 13])
def test_a_rotation_keeps_every_component_of_groups_of_three(n_columns):
    matrix = rotation(labelled(WINE.matrix[:, :n_columns], WINE.target), seed=n_columns)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(n_columns), atol=1e-12)
    mixed = (np.abs(matrix) > 1e-12).sum(axis=1)
    assert mixed.tolist() == [3] * (n_columns - n_columns % 3) + [n_columns % 3] * (n_columns % 3)


def test_the_axes_are_scikit_learns_principal_components_of_the_scaled_columns():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(20_000, 3)) @ [[3, 2, 100], [1, -1, 0], [0, 0.1, 20]]
    expected = PCA().fit(minmax_scale(matrix)).components_
    cosines = rotation(examples_of(matrix, matrix[:, 0]), seed=0) @ expected.T
    np.testing.assert_allclose(np.abs(cosines), np.eye(3), atol=0.02)


def test_each_rotation_follows_its_own_subset_of_the_classes():
    along = np.random.default_rng(0).uniform(-1, 1, 400)
    labels = np.arange(400) % 2
    examples = labelled(np.column_stack([along, np.where(labels, along, -along)]), labels)
    slopes = {np.round(np.divide(*rotation(examples, seed)[0]), 1) for seed in range(12)}
    assert {-1.0, 1.0} <= slopes


@pytest.mark.parametrize(("algorithm", "params"), [("rotation_forest", {}), ("flt", {"rotate": True})])
def test_rotated_trees_beat_a_random_forest_on_an_oblique_boundary(algorithm, params):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(600, 1)) + 0.2 * random.normal(size=(600, 6))
    learnt, unseen = halves(labelled(matrix, matrix[:, :3].sum(axis=1) > matrix[:, 3:].sum(axis=1)))
    peer = RandomForestClassifier(50, random_state=0).fit(learnt.matrix, learnt.target)
    ours = accuracy(fit(algorithm, learnt, n_estimators=50, **params), unseen)
    assert ours > peer.score(unseen.matrix, unseen.target) + 0.08


def test_joined_trees_keep_only_the_axes_that_they_use_and_still_know_their_rows():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=(100, 7)), random.integers(40, size=100)])
    examples = examples_of(matrix, matrix[:, 0] + 2 * (matrix[:, 7] % 2), categories=[0] * 7 + [40])
    trainers = [RotatedTreeTrainer(examples, TreeParams(max_depth=depth)) for depth in (1, None, None)]
    pieces = [trainer.fit(trainer.weights, random) for trainer in trainers]
    members = trainers[0].join(pieces)
    members.check(examples.categories, 1)
    np.testing.assert_allclose(members.scores(matrix)[:, 1:, 0].T, [examples.target] * 2)
    assert len(pieces[0].axes) == 1


@pytest.mark.parametrize("outlier", [1, 1e5])
def test_axes_get_many_bins_and_the_codes_that_prediction_will_find(outlier):
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=(3_000, 2)), random.integers(2, size=3_000)])
    matrix[7, :2] = outlier
    rotating = RotatedTreeTrainer(examples_of(matrix, matrix[:, 0]), TreeParams())
    for _ in range(5):
        axes, codes = rotating.principal_axes(random), np.empty((3, 3_000), np.uint8)
        edges, counts = bin_axes(rotating.by_column, axes.columns, axes.loadings, codes)
        rotated = axes.rotate(rotating.points, matrix[:, :0])
        for own_edges, values, own_codes in zip(np.split(edges, counts.cumsum()[:-1]), rotated.T, codes, strict=True):
            np.testing.assert_array_equal(own_codes, np.searchsorted(own_edges, values) + 1)
        assert 100 < counts.max() < MAX_BINS


def test_a_row_is_rotated_to_the_same_bits_alone_and_in_a_batch():
    members = fit("rotation_forest", WINE, n_estimators=5).ensemble.members

    def rotated(matrix):
        return members.rotations[0].axes.rotate(members.design.columns(matrix), matrix[:, :0])

    np.testing.assert_array_equal(rotated(WINE.matrix), np.vstack([rotated(row[None]) for row in WINE.matrix]))


def test_a_column_of_many_categories_is_not_rotated_and_still_counts():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.integers(200, size=4_000), random.integers(30, size=(4_000, 25))])
    learnt, unseen = halves(labelled(matrix, matrix[:, 0] % 2, [200] + [30] * 25))
    fitted = fit("rotation_forest", learnt, n_estimators=2, max_features=1.0)
    assert len(fitted.ensemble.members.design) == MOST_LEVELS
    assert accuracy(fitted, unseen) > 0.99


def test_rotated_lines_stay_sane_on_a_category_that_training_never_saw():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.integers(2, size=200), random.random(200)])
    examples = examples_of(matrix, matrix.sum(axis=1), categories=[2, 0])
    ensemble = fit("rotation_forest", examples, estimator="linear").ensemble
    assert ensemble.predict(np.array([[np.nan, 0.5]]))[0, 0] == pytest.approx(1, abs=0.05)


def test_gains_on_rotated_axes_go_back_to_the_original_columns():
    matrix = np.random.default_rng(0).random((500, 9))
    gains = fit("rotation_forest", examples_of(matrix, matrix[:, 4]), n_estimators=20).notes["impurity_decrease"]
    assert gains[4] > 3 * max(np.delete(gains, 4))
    assert sum(gains) == pytest.approx(20 * 500 * matrix[:, 4].var(), rel=0.01)
