"""scikit-learn's fitted trees, forests and both kinds of gradient boosting."""

import warnings
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree

from tallywood.arrays import Integers
from tallywood.interop.loaders.foreign import NO_CHILD, Foreign, Tree, last_double_rounding_to, unsupported

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAM_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
ESTIMATORS = (BaseDecisionTree, *FORESTS, *BOOSTERS, *HISTOGRAM_BOOSTERS)


def from_object(model: Any) -> Foreign:
    """One of ESTIMATORS."""
    if getattr(model, "n_outputs_", 1) > 1:
        raise unsupported(f"a {type(model).__name__} of several targets", "Train a model for each.")
    if isinstance(model, HISTOGRAM_BOOSTERS):
        parts = _histogram_boosting(model)
    else:
        parts = _boosting(model) if isinstance(model, BOOSTERS) else _forest(model)
    return Foreign(
        library="scikit-learn",
        params={"estimator": type(model).__name__},
        classes=model.classes_.tolist() if is_classifier(model) else [],
        n_columns=model.n_features_in_,
        columns=list(getattr(model, "feature_names_in_", [])),
        **parts,
    )


def _forest(model: Any) -> dict[str, Any]:
    trees = [_tree(each) for each in getattr(model, "estimators_", [model])]
    return {
        "trees": trees,
        "weights": np.full(len(trees), 1 / len(trees)),
        "outputs": np.zeros(len(trees), np.int32),
        "base": np.zeros(trees[0].values.shape[1]),
        "link": "identity",
        "is_average": True,
    }


def _tree(estimator: Any) -> Tree:
    tree = estimator.tree_
    # A row is rounded to single precision, and then compared with a double.
    singles = tree.threshold.astype(np.float32)
    singles = np.where(singles > tree.threshold, np.nextafter(singles, np.float32(-np.inf)), singles)
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        column=tree.feature,
        threshold=last_double_rounding_to(singles),
        missing_left=tree.missing_go_to_left > 0,
        cover=tree.weighted_n_node_samples,
        values=tree.value[:, 0],
    )


def _boosting(model: Any) -> dict[str, Any]:
    if model.init not in (None, "zero"):
        raise unsupported("gradient boosting that starts from another estimator", "Train with init=None.")
    # The start is what is left of any row's scores without the trees'.
    row = np.zeros((1, model.n_features_in_))
    with warnings.catch_warnings(action="ignore"):  # The row has no column names.
        scores = model.decision_function(row) if is_classifier(model) else model.predict(row)
    steps = np.array([[tree.predict(row)[0] for tree in trees] for trees in model.estimators_])
    base = scores.ravel() - model.learning_rate * steps.sum(axis=0)
    slope = 2 if model.loss == "exponential" else 1
    return _rounds(model, list(map(_tree, model.estimators_.ravel())), slope * base, slope * model.learning_rate)


def _histogram_boosting(model: Any) -> dict[str, Any]:
    """scikit-learn has no public view of these trees."""
    columns, categories = np.arange(model.n_features_in_), {}
    if model.is_categorical_ is not None:
        # The trees know the columns of categories first.
        columns = np.argsort(~model.is_categorical_, kind="stable")
        for column, names in zip(columns.tolist(), model._preprocessor["encoder"].categories_, strict=False):
            categories[column] = {code: name for code, name in enumerate(names.tolist()) if name == name}
    trees = [_histogram_tree(tree, columns, categories) for trees in model._predictors for tree in trees]
    return _rounds(model, trees, model._baseline_prediction.ravel(), 1.0) | {"categories": categories}


def _histogram_tree(tree: Any, columns: Integers, categories: dict[int, dict[int, Any]]) -> Tree:
    nodes, subsets = tree.nodes, {}
    column = columns[nodes["feature_idx"]]
    for node in np.flatnonzero(nodes["is_categorical"]).tolist():
        words = tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        subsets[node] = np.flatnonzero(
            np.unpackbits(words.view(np.uint8), bitorder="little")[: len(categories[column[node]])]
        )
    return Tree(
        left=np.where(nodes["is_leaf"], NO_CHILD, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        column=column,
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] > 0,
        cover=nodes["count"].astype(np.float64),
        values=nodes["value"][:, None],
        subsets=subsets,
    )


def _rounds(model: Any, trees: list[Tree], base: np.ndarray, weight: float) -> dict[str, Any]:
    if not isinstance(model.loss, str):
        raise unsupported("gradient boosting with a loss of your own", "Train with a loss that has a name.")
    if is_classifier(model):
        link = "softmax" if len(base) > 1 else "logistic"
    else:
        link = "exp" if model.loss in ("poisson", "gamma") else "identity"
    return {
        "trees": trees,
        "weights": np.full(len(trees), float(weight)),
        "outputs": np.arange(len(trees)) % len(base),
        "base": base.astype(np.float64),
        "link": link,
    }
