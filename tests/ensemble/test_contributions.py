import re
from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
import shap

from tallywood.errors import InvalidInput, TooLarge
from tallywood.learners.catalog import ALGORITHMS
from tallywood.limits import Limits
from tests.trained import FOUR_ALGORITHMS, TARGETS, ask, houses, new_rows, train_on, trained


def scores_of(trees, index, node):
    scores, first = np.zeros(trees.n_outputs), trees.outputs[index]
    scores[first : first + trees.width] = trees.tree(index).scores(node)
    return scores


def expectation(trees, index, row, known, node=0):
    """A tree's mean scores when only the known features of the row steer it."""
    tree = trees.tree(index)
    if not (left := tree.left[node]):
        return scores_of(trees, index, node)
    split = tree.split(node)
    if split.feature not in known:
        sides = [expectation(trees, index, row, known, child) for child in (left, left + 1)]
        return np.average(sides, axis=0, weights=tree.cover[left : left + 2].astype(float))
    if np.isnan(value := row[split.feature]):
        goes_left = split.missing_left
    else:
        goes_left = split.left_categories[int(value)] if split.threshold is None else value <= split.threshold
    return expectation(trees, index, row, known, left + (not goes_left))


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
def test_contributions_are_the_shapley_values_of_the_definition(algorithm):
    features, params = ["area", "town", "noise"], {"n_estimators": 2}
    model = train_on(houses(), "grade", features=features, algorithm=algorithm, params=params).model
    matrix = new_rows(model, 3)
    matrix[1, 0] = matrix[2, 1] = np.nan
    subsets = [frozenset(known) for size in range(4) for known in combinations(range(3), size)]
    for row, prediction in zip(matrix, ask(model, matrix, explain=True, votes=True), strict=True):
        votes, label = prediction["votes"]["trees"], model.target.classes.index(prediction["label"])
        worth = {
            known: sum(vote["weight"] * expectation(model.ensemble.members, vote["tree"], row, known) for vote in votes)
            for known in subsets
        }
        shapley = {
            name: sum(
                (worth[known | {at}] - worth[known])[label] / (3 * comb(2, len(known)))
                for known in subsets
                if at not in known
            )
            for at, name in enumerate(features)
        }
        assert prediction["contributions"] == pytest.approx(shapley, abs=1e-9)
        assert prediction["baseline"] == pytest.approx((model.ensemble.base + worth[frozenset()])[label], abs=1e-9)


def as_shap_tree(trees, index, weight):
    tree = trees.tree(index)
    inner = tree.left > 0
    splits = [tree.split(node) if inner[node] else None for node in range(len(tree))]
    left, right = np.where(inner, tree.left, -1), np.where(inner, tree.left + 1, -1)
    values = [np.zeros(trees.n_outputs) if inner[node] else scores_of(trees, index, node) for node in range(len(tree))]
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where([bool(split and split.missing_left) for split in splits], left, right),
        "features": np.where(inner, tree.feature.astype(int), -2),
        "thresholds": np.array([split.threshold if split else 0 for split in splits]),
        "values": np.array(values) * weight,
        "node_sample_weight": tree.cover.astype(float),
    }


@pytest.mark.parametrize("algorithm", ["random_forest", "gradient_boosting"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_contributions_equal_shaps_on_deep_trees_with_missing_values(algorithm, n_classes):
    random = np.random.default_rng(0)
    matrix = np.where(random.random((1_500, 40)) < 0.05, np.nan, random.normal(size=(1_500, 40)))
    target = random.integers(n_classes, size=1_500) if n_classes else random.normal(size=1_500)
    frame = pl.from_numpy(matrix, orient="row").with_columns(y=target)
    ensemble = train_on(frame, "y", algorithm=algorithm, params={"n_estimators": 3}, evaluation="none").model.ensemble
    trees = [as_shap_tree(ensemble.members, index, weight) for index, weight in enumerate(ensemble.weights)]
    expected = shap.TreeExplainer({"trees": trees}).shap_values(matrix[:10], check_additivity=False)
    for output in range(max(n_classes, 1)):
        _, shares = ensemble.contributions(matrix[:10], np.full(10, output))
        assert shares == pytest.approx(expected.reshape(10, 40, -1)[:, :, output], abs=1e-6)


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", TARGETS)
def test_contributions_per_column_add_up_to_the_prediction_before_the_link(target, algorithm):
    model = trained(target, algorithm).model
    for voting in (rule for rule in model.ensemble.rules() if "veto" not in rule):
        for prediction in ask(model, new_rows(model), explain=True, votes=True, voting=voting):
            assert list(prediction["contributions"]) == ["area", "town", "noise", "listed"]
            explained, votes = prediction["baseline"] + sum(prediction["contributions"].values()), prediction["votes"]
            if target == "price":
                expected = prediction["value"]
            elif (target, algorithm) == ("sold", "gradient_boosting"):
                expected = np.log(max(prediction["probabilities"].values()) / min(prediction["probabilities"].values()))
            else:
                key = str(prediction["label"]).lower()
                expected = votes["base"][key] + sum(
                    vote["weight"] * vote["scores"].get(key, 0) for vote in votes["trees"]
                )
            assert explained == pytest.approx(expected, abs=1e-5, rel=0)


def test_more_explaining_than_the_limit_is_refused_with_the_rows_that_fit():
    model = trained("price").model
    limits = Limits(max_explained_nodes=3 * len(model.ensemble.members.feature))
    with pytest.raises(TooLarge, match="can explain 3 rows"):
        ask(model, new_rows(model, 4), limits, explain=True)


def test_a_blend_refuses_to_explain_and_names_the_algorithms_that_do():
    blend = trained("sold", "voting").model
    with pytest.raises(InvalidInput, match="blend") as refusal:
        ask(blend, new_rows(blend, 1), explain=True)

    named = set(re.findall(r"\w+", refusal.value.detail)).intersection(ALGORITHMS)
    assert named == set(ALGORITHMS) - {"rotation_forest", "voting", "stacking", "auto"}
    for algorithm in named:
        model = trained("sold", algorithm).model
        assert ask(model, new_rows(model, 1), explain=True)[0]["contributions"]["area"] != 0


@pytest.mark.parametrize(
    ("target", "algorithm", "params"),
    [
        ("grade", "voting", {"estimators": ["flt", "tree"], "weights": [3, 1]}),
        ("price", "voting", {"estimators": ["flt", "gradient_boosting"], "voting": "dynamic_voting"}),
        ("price", "stacking", {"estimators": ["random_forest", "gradient_boosting"], "cv": 2}),
    ],
)
def test_a_weighted_sum_of_forests_explains_its_prediction(target, algorithm, params):
    spec = {"features": ["area", "town", "noise"], "algorithm": algorithm, "evaluation": "none"}
    model = train_on(houses(), target, params=params | {"n_estimators": 10}, **spec).model
    predictions = ask(model, new_rows(model), explain=True)
    for prediction in predictions:
        expected = prediction["value"] if target == "price" else max(prediction["probabilities"].values())
        assert prediction["baseline"] + sum(prediction["contributions"].values()) == pytest.approx(expected, rel=1e-6)
    area, _, noise = np.abs([list(each["contributions"].values()) for each in predictions]).mean(axis=0)
    assert area > 5 * noise


@pytest.mark.parametrize(
    ("algorithm", "second", "voting"),
    [("voting", "gradient_boosting", None), ("voting", "tree", "majority"), ("stacking", "tree", None)],
)
def test_a_blend_that_is_no_sum_of_its_trees_refuses_to_explain(algorithm, second, voting):
    params = {"estimators": ["flt", second], "n_estimators": 3}
    model = train_on(houses(), "sold", features=["area"], algorithm=algorithm, params=params, evaluation="none").model
    with pytest.raises(InvalidInput, match="weighted sum"):
        ask(model, new_rows(model, 1), explain=True, voting=voting)
