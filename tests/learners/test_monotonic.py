"""Monotonic constraints: no violation anywhere, and a refusal wherever they could not hold."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from threadpoolctl import threadpool_limits

import tallywood
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.voting.rules import Rule
from tallywood.errors import InvalidInput
from tallywood.learners.monotonic import monotonic_trees
from tallywood.limits import Limits
from tallywood.tables.read import table_from_frame
from tallywood.training import TrainingSpec, check
from tests.examples import examples_of, fit, mixed_examples, single_tree
from tests.trained import train_on

CASES = [
    ("gradient_boosting", 0, {}),
    ("gradient_boosting", 0, {"loss": "absolute_error"}),
    ("gradient_boosting", 0, {"loss": "huber", "l2_regularization": 5, "subsample": 0.7}),
    ("gradient_boosting", 2, {"min_samples_leaf": 1, "learning_rate": 1}),
    ("random_forest", 0, {}),
    ("random_forest", 0, {"max_leaf_nodes": 12, "min_samples_leaf": 3}),
    ("random_forest", 2, {"criterion": "entropy", "prune": True}),
    ("random_forest", 2, {"voting": "majority"}),
    ("random_forest", 0, {"shrinkage": 5, "calibrate": True}),
    ("extra_trees", 2, {"shrinkage": 5, "calibrate": True}),
    ("extra_trees", 0, {}),
    ("extra_trees", 2, {}),
]


def rises(ensemble, matrix, feature, rule=None):
    """Rows × steps: how the last output moves as one feature climbs through its range, with the others fixed."""
    known = np.sort(matrix[np.isfinite(matrix[:, feature]), feature])
    grid = np.r_[-np.inf, known[:: len(known) // 100 + 1], np.inf]
    rows = np.repeat(matrix[:40], len(grid), axis=0)
    rows[:, feature] = np.tile(grid, len(rows) // len(grid))
    return np.diff(ensemble.predict(rows, rule)[:, -1].reshape(-1, len(grid)))


@pytest.mark.parametrize(("algorithm", "n_classes", "params"), CASES)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10_000),
    n_rows=st.integers(60, 1200),
    directions=st.tuples(st.sampled_from([-1, 1]), st.integers(-1, 1), st.integers(-1, 1)),
)
def test_no_constraint_is_ever_violated(algorithm, n_classes, params, seed, n_rows, directions):
    constraints = {f"x{feature}": direction for feature, direction in enumerate(directions)}
    examples = mixed_examples(n_rows, n_classes, seed)
    ensemble = fit(algorithm, examples, seed, n_estimators=20, monotonic_cst=constraints, **params).ensemble
    ensemble.check(examples.categories, examples.n_outputs)
    new_rows = mixed_examples(300, n_classes, seed + 1).matrix
    for feature, direction in enumerate(directions):
        assert (direction * rises(ensemble, new_rows, feature)).min() >= 0


@pytest.mark.parametrize(("algorithm", "n_classes", "params"), CASES)
def test_a_true_constraint_removes_the_dips_and_keeps_the_trend(algorithm, n_classes, params):
    examples = mixed_examples(1000, n_classes)
    free, held = (
        rises(fit(algorithm, examples, n_estimators=20, monotonic_cst=each, **params).ensemble, examples.matrix, 0)
        for each in (None, {"x0": 1})
    )
    assert free.min() < 0
    assert held.sum() > 0.8 * free.sum() > 0


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("algorithm", ["gradient_boosting", "random_forest"])
def test_a_model_that_sizes_and_calibrates_itself_keeps_its_constraints(algorithm, n_classes):
    examples = mixed_examples(500, n_classes)
    ensemble = fit(algorithm, examples, monotonic_cst={"x0": 1, "x1": -1}).ensemble
    assert rises(ensemble, examples.matrix, 0).min() >= 0 >= rises(ensemble, examples.matrix, 1).max()


def test_leaves_move_to_the_nearest_values_that_are_in_order():
    trees = single_tree(mixed_examples(300, 0), max_leaf_nodes=25).members
    tree, directions = trees.tree(0), np.array([1, -1, 0, 0, 0], np.int8)
    leaves = np.flatnonzero(trees.feature == LEAF)
    values, covers = trees.node_scores(leaves)[:, 0], trees.cover[leaves] / trees.cover[0]

    def under(node):
        return under(tree.left[node]) + under(tree.left[node] + 1) if tree.left[node] else [leaves.searchsorted(node)]

    unit = np.eye(len(leaves))
    gaps = np.array(
        [
            directions[tree.feature[node]] * (unit[right] - unit[left])
            for node in np.flatnonzero(tree.left)
            if directions[tree.feature[node]] and tree.split(node).threshold > -np.inf
            for left in under(tree.left[node])
            for right in under(tree.left[node] + 1)
        ]
    )
    in_order = {"type": "ineq", "fun": lambda moved: gaps @ moved, "jac": lambda _: gaps}
    nearest = minimize(lambda moved: covers @ (moved - values) ** 2, values, constraints=in_order, tol=1e-14).x
    assert (gaps @ values).min() < 0
    np.testing.assert_allclose(monotonic_trees(trees, directions).node_scores(leaves)[:, 0], nearest, atol=1e-4)


@pytest.mark.parametrize("algorithm", ["gradient_boosting", "random_forest", "extra_trees"])
@pytest.mark.parametrize("n_rows", [30, 900])
@pytest.mark.parametrize("direction", [1, -1])
def test_missing_values_are_free_of_the_order(algorithm, n_rows, direction):
    examples = examples_of(np.resize([np.nan, 1, 2], n_rows), np.resize([9, 0, direction], n_rows))
    params = {"learning_rate": 0.5} if algorithm == "gradient_boosting" else {}
    ensemble = fit(algorithm, examples, n_estimators=19, monotonic_cst={"x0": direction}, **params).ensemble
    np.testing.assert_allclose(ensemble.predict(examples.matrix[:3])[:, 0], [9, 0, direction], atol=0.1)


@pytest.mark.parametrize(
    ("algorithm", "peer"),
    [("gradient_boosting", HistGradientBoostingRegressor(max_iter=30)), ("random_forest", RandomForestRegressor(30))],
)
def test_constrained_models_predict_as_well_as_scikit_learns(algorithm, peer):
    random = np.random.default_rng(0)
    matrix = random.random((3000, 4))
    truth = 3 * matrix[:, 0] * matrix[:, 2] - 2 * matrix[:, 1] ** 2 + np.sin(6 * matrix[:, 3])
    examples = examples_of(matrix[:1500], truth[:1500] + random.normal(0, 0.5, 1500))
    with threadpool_limits(1):
        peer.set_params(monotonic_cst=[1, -1, 0, 0], random_state=0).fit(examples.matrix, examples.target)
        theirs = peer.predict(matrix[1500:])
    params = {"n_estimators": 30} | (
        {"learning_rate": 0.1} if algorithm == "gradient_boosting" else {"max_features": 1.0}
    )
    ours = fit(algorithm, examples, monotonic_cst={"x0": 1, "x1": -1}, **params).ensemble
    errors = ours.predict(matrix[1500:])[:, 0] - truth[1500:], theirs - truth[1500:]
    assert np.mean(errors[0] ** 2) < 1.05 * np.mean(errors[1] ** 2)


def loans(n_rows=400):
    random = np.random.default_rng(0)
    income, debt = random.normal(size=(2, n_rows))
    risk = debt - income + random.normal(size=n_rows)
    return pl.DataFrame(
        {
            "opened": np.datetime64("2020-01-01") + random.integers(0, 900, n_rows),
            "branch": [f"b{number}" for number in random.integers(0, 40, n_rows)],
            "income": income,
            "debt": debt,
            "outcome": np.where(risk > 0.5, "bad", "good"),
            "grade": np.array(["a", "b", "c"])[np.digitize(risk, [-1, 1])],
        }
    )


def along_income(n_steps=60):
    return loans().head(10).drop("income").join(pl.DataFrame({"income": np.linspace(-3, 3, n_steps)}), how="cross")


@pytest.mark.parametrize("algorithm", ["gradient_boosting", "random_forest", "auto"])
@pytest.mark.parametrize(
    "about", [{"monotonic_cst": {"income": 1}}, {"monotonic_cst": {"income": -1}, "monotonic_class": "bad"}]
)
def test_constraints_go_by_column_name_and_by_class(algorithm, about):
    params = about | ({"time_budget": 1} if algorithm == "auto" else {"n_estimators": 20})
    model = train_on(loans(), "outcome", ignore=["grade"], algorithm=algorithm, params=params, evaluation="none").model
    good = model.ensemble.predict(model.schema.encode_frame(along_income()).matrix)[:, 1].reshape(10, -1)
    assert np.diff(good).min() >= 0
    assert np.mean(good[:, -1] - good[:, 0]) > 0.3


def test_a_saved_estimator_keeps_its_constraints_and_refuses_a_veto(tmp_path):
    forest = tallywood.ExtraTreesClassifier(n_estimators=20, monotonic_cst={"income": 1}, random_state=0)
    forest.fit(loans().select("branch", "debt", "income"), loans()["outcome"]).save(tmp_path / "model")
    loaded = tallywood.load(tmp_path / "model")
    assert np.diff(loaded.predict_proba(along_income())[:, 1].reshape(10, -1)).min() >= 0
    with pytest.raises(InvalidInput, match="monotonic"):
        loaded.predictions(along_income(), voting="veto", veto_class="bad")


def test_every_rule_that_a_constrained_forest_offers_keeps_the_constraint():
    examples = mixed_examples(600, 2)
    ensemble = fit("random_forest", examples, n_estimators=20, voting="weighted", monotonic_cst={"x1": 1}).ensemble
    assert ensemble.rules() == ["soft", "majority", "weighted"]
    assert all(rises(ensemble, examples.matrix, 1, Rule(name)).min() >= 0 for name in ensemble.rules())
    unguarded = replace(ensemble, is_monotonic=False)
    assert rises(unguarded, examples.matrix, 1, Rule("veto", 0, 3)).min() < 0


RISING = {"monotonic_cst": {"income": 1}}


@pytest.mark.parametrize(
    ("algorithm", "target", "params", "cause"),
    [
        ("flt", "outcome", RISING, "no such parameter"),
        ("bagging", "outcome", RISING, "no such parameter"),
        ("voting", "outcome", {"estimators": ["linear", {"algorithm": "extra_trees", "params": RISING}]}, "a member"),
        ("gradient_boosting", "grade", RISING, "3 classes"),
        ("auto", "grade", RISING, "3 classes"),
        ("random_forest", "outcome", RISING | {"voting": "dynamic_voting"}, "dynamic_voting"),
        ("random_forest", "outcome", RISING | {"voting": "veto", "veto_class": "bad"}, "veto"),
        ("random_forest", "outcome", RISING | {"criterion": "gain_ratio"}, "gain_ratio"),
        ("random_forest", "outcome", RISING | {"monotonic_class": "fair"}, "not a class"),
        ("random_forest", "debt", RISING | {"monotonic_class": "bad"}, "target of classes"),
        ("extra_trees", "outcome", {"monotonic_cst": {"income": 2}}, "less than or equal to 1"),
        *(
            ("auto", "debt", {"monotonic_cst": {name: 1}}, f'names "{name}"')
            for name in ("branch", "opened", "debt", "x")
        ),
    ],
)
def test_what_cannot_keep_a_constraint_is_refused_before_training(algorithm, target, params, cause):
    with pytest.raises(InvalidInput, match=cause):
        check(
            TrainingSpec(target=target, algorithm=algorithm, params=params), table_from_frame(loans()).columns, Limits()
        )


def test_an_estimator_refuses_a_constraint_on_categories():
    with pytest.raises(InvalidInput, match='names "branch"'):
        tallywood.GradientBoostingRegressor(monotonic_cst={"branch": 1}).fit(
            loans()["branch", "income"], loans()["debt"]
        )
