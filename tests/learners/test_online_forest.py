from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tallywood.engine.online.state import EVER
from tallywood.learners.forests.online_forest import REPEATS, OnlineForestParams, fit, fit_more
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

RUN = Run(threads=1)


def examples(matrix, target, n_classes, categories=None, weights=None):
    matrix = np.array(matrix, np.float64)
    categories = np.zeros(matrix.shape[1], np.int64) if categories is None else np.array(categories)
    weights = np.ones(len(matrix)) if weights is None else weights
    return Examples(matrix, categories, np.array(target, np.float64), n_classes, weights)


def learnt(*batches, run=RUN, **params):
    params = OnlineForestParams(**{"n_estimators": 20} | params)
    ensemble = fit(batches[0], params, run).ensemble
    for batch in batches[1:]:
        ensemble = fit_more(ensemble.members, np.arange(batch.n_outputs), batch, params, run).ensemble
    ensemble.check(batches[0].categories, batches[0].n_outputs)
    return ensemble


def accuracy(ensemble, unseen):
    return (ensemble.predict(unseen.matrix).argmax(axis=1) == unseen.target).mean()


@pytest.mark.parametrize("n_classes", [3, 0])
def test_a_leaf_is_the_weighted_mean_of_rows_repeated_poisson_times(n_classes):
    random = np.random.default_rng(0)
    rows = examples(random.random((500, 2)), random.integers(3, size=500), n_classes, weights=random.random(500))
    params = OnlineForestParams(n_estimators=3, min_samples_split=10_000, shuffle=False)
    fitted = fit(rows, params, RUN)
    for tree, scores in enumerate(fitted.ensemble.members.scores(rows.matrix[:1])[0]):
        repeats = RUN.random(0, tree, REPEATS).poisson(1, 500)
        repeats[0] = max(repeats[0], 1)
        answers = np.eye(3)[rows.target.astype(int)] if n_classes else rows.target
        assert scores == pytest.approx(np.average(answers, axis=0, weights=repeats * rows.weights))
        assert np.array_equal(fitted.out_of_bag(tree), repeats == 0)


@pytest.mark.parametrize(("n_classes", "oracle"), [(2, DecisionTreeClassifier), (0, DecisionTreeRegressor)])
def test_the_first_split_and_what_its_children_inherit_match_a_batch_stump(n_classes, oracle):
    random = np.random.default_rng(0)
    matrix = random.integers(2, size=(300, 4))
    rows = examples(matrix, matrix[:, 2] ^ (random.random(300) < 0.2), n_classes)
    trees = learnt(rows, n_estimators=1, n_tests=40, min_samples_split=100, max_depth=1, shuffle=False).members
    repeats = RUN.random(0, 0, REPEATS).poisson(1, 300)
    repeats[0] = max(repeats[0], 1)
    stump = oracle(max_depth=1).fit(matrix, rows.target, sample_weight=repeats)
    expected = stump.predict_proba(matrix) if n_classes else stump.predict(matrix)[:, None]
    assert trees.scores(rows.matrix)[:, 0] == pytest.approx(expected)

    # The gain is that of the rows up to the one that passed α.
    first = slice(np.argmax(repeats.cumsum() > 100) + 1)
    nodes = oracle(max_depth=1).fit(matrix[first], rows.target[first], sample_weight=repeats[first]).tree_
    gain = (nodes.impurity * nodes.weighted_n_node_samples) @ [1, -1, -1]
    assert trees.memories[0].gains == pytest.approx([0, 0, gain, 0])


def test_no_leaf_splits_on_a_gain_under_beta():
    random = np.random.default_rng(0)
    noise = examples(random.random((3_000, 3)), random.integers(2, size=3_000), 2)
    assert len(learnt(noise, min_samples_split=100, min_gain=0.5).members.feature) == 20
    assert len(learnt(noise, min_samples_split=100, min_gain=0).members.feature) > 400


def test_digits_are_learnt_as_well_in_small_batches_as_in_one():
    digits = examples(*load_digits(return_X_y=True), 10)
    order = np.random.default_rng(0).permutation(len(digits))
    unseen = digits.take(order[1_400:])
    at_once = accuracy(learnt(digits.take(order[:1_400])), unseen)
    in_batches = accuracy(learnt(*map(digits.take, np.split(order[:1_400], [1, 2, 5, *range(50, 1_400, 150)]))), unseen)
    assert at_once > 0.9
    assert in_batches > at_once - 0.03


def test_a_batch_of_one_new_class_is_learnt_and_the_others_are_kept():
    digits = examples(*load_digits(return_X_y=True), 10)
    old, new = (digits.take(np.flatnonzero(rows)) for rows in (digits.target != 3, digits.target == 3))
    ensemble = learnt(old.take(np.arange(1_200)), new.take(np.arange(130)))
    assert accuracy(ensemble, old.take(np.arange(1_200, len(old)))) > 0.8
    assert accuracy(ensemble, new.take(np.arange(130, len(new)))) > 0.8


def test_regression_learns_a_target_far_from_zero():
    matrix, values = make_friedman1(4_000, random_state=0)
    ensemble = learnt(examples(matrix[:3_000], values[:3_000] + 1e9, 0))
    assert r2_score(values[3_000:], ensemble.predict(matrix[3_000:])[:, 0] - 1e9) > 0.75


def test_subsets_of_categories_and_missing_values_are_learnt():
    random = np.random.default_rng(0)
    category, missing = random.integers(30, size=4_000), random.random(4_000) < 0.3
    matrix = np.column_stack([category, np.where(missing, np.nan, random.random(4_000))])
    rows = examples(matrix, np.where(missing, 2, category % 2), 3, categories=[30, 0])
    assert accuracy(learnt(rows.take(np.arange(3_000))), rows.take(np.arange(3_000, 4_000))) > 0.99


def test_a_missing_value_that_training_never_met_goes_the_heavier_way():
    for common in (0, 1):
        values = (np.arange(400) % 10 == 0) ^ common
        assert learnt(examples(values[:, None], values, 2)).predict(np.array([[np.nan]]))[0, common] == pytest.approx(1)


def test_values_beyond_the_first_range_are_told_apart_and_old_splits_hold():
    values = np.random.default_rng(0).random((2_000, 1))
    early, late = examples(values, values[:, 0] > 0.5, 2), examples(values + 5, values[:, 0] < 0.5, 2)
    before, after = learnt(early), learnt(early, late)
    assert min(accuracy(after, early), accuracy(after, late)) > 0.95
    assert [after.members.tree(at).split(0) for at in range(20)] == [
        before.members.tree(at).split(0) for at in range(20)
    ]


@pytest.mark.parametrize("n_classes", [2, 0])
def test_replanting_recovers_after_the_labels_drift(n_classes):
    matrix = np.random.default_rng(0).random((8_000, 4))
    above = matrix[:, 0] > matrix[:, 1]
    old = examples(matrix[:6_000], above[:6_000], n_classes)
    new, unseen = (
        examples(matrix[rows], ~above[rows], n_classes) for rows in np.split(np.arange(6_000, 8_000), [1_500])
    )

    def right(ensemble):
        return ((ensemble.predict(unseen.matrix)[:, -1] > 0.5) == unseen.target).mean()

    assert right(learnt(old, new, replant=True)) > 0.93
    assert right(learnt(old, new)) < 0.75


@pytest.mark.parametrize("n_classes", [2, 0])
def test_no_tree_is_replanted_without_drift(n_classes):
    random = np.random.default_rng(0)
    matrix = random.random((6_000, 4))
    target = matrix[:, 0] + random.normal(0, 0.3, 6_000)
    rows = examples(matrix, target > 0.5 if n_classes else target, n_classes)
    assert np.array_equal(learnt(rows, replant=True).predict(matrix), learnt(rows, shuffle=False).predict(matrix))


def test_a_full_tree_stops_growing_and_goes_on_learning():
    digits = examples(*load_digits(return_X_y=True), 10)
    once, twice = learnt(digits, max_leaf_nodes=8).members, learnt(digits, digits, max_leaf_nodes=8).members
    assert set(np.diff(twice.starts)) == {15}
    added = twice.memories[0].weights[:, EVER].sum() - once.memories[0].weights[:, EVER].sum()
    assert added == pytest.approx(len(digits), rel=0.1)


def test_threads_do_not_change_the_model():
    digits = examples(*load_digits(return_X_y=True), 10)
    one, two = (learnt(digits, digits, run=replace(RUN, threads=threads)) for threads in (1, 2))
    assert np.array_equal(one.predict(digits.matrix), two.predict(digits.matrix))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0, 2, 7]), st.lists(st.integers(1, 300), min_size=1, max_size=6))
def test_any_stream_gives_a_valid_model_that_answers_within_the_targets(seed, n_classes, sizes):
    random = np.random.default_rng(seed)

    def batch(n_rows):
        odd = random.choice([np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 0, 1], n_rows)
        drifting = random.normal(random.normal(0, 100), 1, n_rows)
        matrix = np.column_stack([odd, drifting, random.integers(300, size=n_rows), np.full(n_rows, np.nan)])
        target, weights = random.integers(n_classes or 2, size=n_rows), 10 ** random.uniform(-20, 20, n_rows)
        return examples(matrix, target, n_classes, [0, 0, 300, 0], weights if seed % 2 else None)

    ensemble = learnt(*map(batch, sizes), n_estimators=3, min_samples_split=2, replant=True)
    predicted = ensemble.predict(batch(50).matrix)
    assert np.all((predicted > -1e-6) & (predicted < 1 + 1e-6))
    assert not n_classes or predicted.sum(axis=1) == pytest.approx(1)
