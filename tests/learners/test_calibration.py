"""Forests and AdaBoost are as sure as held-out rows allow, and boosting finds its own size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from tallywood.ensemble.voting.rules import Rule
from tallywood.limits import Limits
from tests.examples import examples_of, fit
from tests.learners.fitting import halves, labelled, rmse
from tests.trained import houses, train_on


def shrunk_by_definition(tree, matrix, strength):
    nodes, means = tree.tree_, tree.tree_.value[:, 0, 0]
    values = []
    for path in tree.decision_path(matrix).tolil().rows:
        steps = np.diff(means[path]) / (1 + strength / nodes.n_node_samples[path[:-1]])
        values.append(means[0] + steps.sum())
    return values


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.1, 500))
def test_shrinkage_equals_its_definition(seed, strength):
    random = np.random.default_rng(seed)
    matrix = random.integers(30, size=(300, 1)).astype(float)
    target = np.sin(matrix[:, 0]) + random.normal(size=300)
    forest = fit("random_forest", examples_of(matrix, target), n_estimators=1, bootstrap=False, shrinkage=strength)
    expected = shrunk_by_definition(DecisionTreeRegressor().fit(matrix, target), matrix, strength)
    np.testing.assert_allclose(forest.ensemble.predict(matrix)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["flt", "random_forest", "rotation_forest", "adaboost", "gradient_boosting"])
@pytest.mark.parametrize("shares", [None, [0.9, 0.1], [0.6, 0.3, 0.1], [0.45] + [0.05] * 11])
def test_on_noise_no_model_is_worse_than_a_constant(algorithm, shares):
    random = np.random.default_rng(0)
    target = random.choice(len(shares), 2400, p=shares) if shares else random.normal(size=2400)
    learnt, unseen = halves(examples_of(random.normal(size=(2400, 4)), target, len(shares or ())))
    predicted = fit(algorithm, learnt).ensemble.predict(unseen.matrix)
    if shares:
        assert log_loss(unseen.target, predicted) < 1.02 * log_loss(unseen.target, [shares] * len(unseen))
    else:
        assert rmse(predicted, unseen) < 1.02 * unseen.target.std()


def test_a_forest_that_is_nearly_always_right_is_made_surer_but_only_under_its_own_rule():
    learnt, unseen = halves(labelled(*load_digits(return_X_y=True)))
    calibrated, plain = (fit("random_forest", learnt, calibrate=each).ensemble for each in (True, False))
    losses = [log_loss(unseen.target, each.predict(unseen.matrix)) for each in (calibrated, plain)]
    assert losses[0] < losses[1] / 2

    weighting = calibrated.weigh(unseen.matrix)
    totals = calibrated.base + (weighting.weights[:, :, None] * weighting.members.scores(unseen.matrix)).sum(axis=1)
    np.testing.assert_allclose(calibrated.predict(unseen.matrix), np.exp(totals) / np.exp(totals).sum(1, keepdims=True))
    np.testing.assert_allclose(*(each.predict(unseen.matrix, Rule("majority")) for each in (calibrated, plain)))


def test_boosting_that_sizes_itself_beats_a_hundred_plain_rounds():
    learnt, unseen = halves(examples_of(*make_friedman1(2000, noise=1, random_state=0)))
    sized, plain = fit("gradient_boosting", learnt), fit("gradient_boosting", learnt, n_estimators=100)
    assert rmse(sized.ensemble.predict(unseen.matrix), unseen) < 0.9 * rmse(
        plain.ensemble.predict(unseen.matrix), unseen
    )
    assert len(sized.ensemble.members) == sized.notes["chosen"]["n_estimators"]
    assert plain.ensemble.weights.tolist() == [0.1] * 100


def test_what_is_given_is_kept_while_the_rest_is_sized():
    examples = examples_of(*make_friedman1(300, random_state=0))
    ensemble = fit("gradient_boosting", examples, learning_rate=0.07, max_leaf_nodes=3).ensemble
    assert set(ensemble.weights) == {0.07}
    assert np.diff(ensemble.members.starts).max() == 5


def test_boosting_sizes_itself_within_the_limit_on_trees():
    trained = train_on(houses(), "grade", algorithm="gradient_boosting", evaluation="none", limits=Limits(max_trees=31))
    assert len(trained.model.ensemble.members) == 30
