"""XGBoost's model, which is the same document in JSON and in UBJSON."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tallywood.interop.loaders import ubjson
from tallywood.interop.loaders.foreign import (
    NO_CHILD,
    Foreign,
    Tree,
    codes_as_names,
    last_double_rounding_to,
    unsupported,
    unsupported_objective,
)
from tallywood.limits import Limits
from tallywood.tables.cells import check_shape
from tallywood.tables.preparing.roles import check_classes

LINKS = {
    **dict.fromkeys(["reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], "exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logistic"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
}
INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {"exp": np.log, "logistic": lambda share: np.log(share / (1 - share))}
"""The base score is written as a prediction, but for classes, whose scores are written as they are."""
FEWEST_CODES, MOST_CODES = 255, 2_000_000


def from_object(model: Any, limits: Limits) -> Foreign:
    """As with their `predict`, a scikit-learn wrapper ends at the best iteration and a Booster does not."""
    is_wrapper = hasattr(model, "get_booster")
    document = ubjson.decode(bytes((model.get_booster() if is_wrapper else model).save_raw("ubj")))
    foreign = from_document(document, limits, ends_at_best=is_wrapper)
    if not is_wrapper:
        return foreign
    markers = [] if model.missing is None or math.isnan(model.missing) else [float(model.missing)]
    return replace(
        foreign,
        classes=model.classes_.tolist() if hasattr(model, "predict_proba") else [],
        missing=dict.fromkeys(range(foreign.n_columns), markers),
    )


def from_document(document: Any, limits: Limits, ends_at_best: bool = True) -> Foreign:
    learner = document["learner"]
    booster, shape, objective = (
        learner["gradient_booster"],
        learner["learner_model_param"],
        learner["objective"]["name"],
    )
    if booster["name"] == "gblinear":
        raise unsupported("XGBoost's gblinear, which is a linear model", 'Train with booster="gbtree".')
    if objective not in LINKS:
        raise unsupported_objective("XGBoost", objective, LINKS, objective.startswith("rank:"))
    if int(shape.get("num_target", 1)) > 1:
        raise unsupported("an XGBoost model of several targets or quantiles", "Train a model for each.")
    n_columns, n_outputs, link = int(shape["num_feature"]), max(int(shape["num_class"]), 1), LINKS[objective]
    check_shape(0, n_columns, limits)
    if n_outputs > 1:
        check_classes("target", n_outputs, limits)

    forest, params = booster.get("gbtree", booster)["model"], {"objective": objective}
    n_trees = len(forest["trees"])
    if ends_at_best and (best := learner.get("attributes", {}).get("best_iteration")):
        per_round = n_outputs * int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
        n_trees, params["best_iteration"] = min(n_trees, (int(best) + 1) * per_round), best
    trees = list(map(_tree, forest["trees"][:n_trees]))
    base = np.array(shape["base_score"].strip("[]").split(","), np.float32).astype(np.float64)
    categories, unnamed = _categories(forest.get("cats", {}).get("enc", []), trees)
    return Foreign(
        library="xgboost",
        params=params,
        trees=trees,
        weights=np.array((forest | booster).get("weight_drop", np.ones(n_trees))[:n_trees], float),
        outputs=np.array(forest["tree_info"][:n_trees], np.int32),
        base=INVERSE_LINKS.get(link, np.array)(base) + np.zeros(n_outputs),
        link=link,
        classes=list(range(max(n_outputs, 2))) if link == "softmax" or objective == "binary:logistic" else [],
        n_columns=n_columns,
        columns=list(learner.get("feature_names", [])),
        categories=categories,
        unnamed=unnamed,
    )


def _tree(tree: dict[str, Any]) -> Tree:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise unsupported("an XGBoost model with vector leaves", 'Train with multi_strategy="one_output_per_tree".')
    left, right, column = (
        np.array(tree[name], np.int64) for name in ("left_children", "right_children", "split_indices")
    )
    conditions, missing_left = np.array(tree["split_conditions"], np.float32), np.array(tree["default_left"], bool)
    # XGBoost rounds a row to single precision, and sends it left if it is below the condition.
    thresholds = last_double_rounding_to(np.nextafter(conditions, np.float32(-np.inf)))

    codes, subsets = np.array(tree.get("categories", []), np.int64), {}
    listed = (tree.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*listed, strict=True):
        if left[node] != NO_CHILD:
            subsets[int(node)] = codes[start : start + size]
    if nodes := list(subsets):  # The listed categories go right, so the children change places.
        left[nodes], right[nodes], missing_left[nodes], thresholds[nodes] = (
            right[nodes],
            left[nodes],
            ~missing_left[nodes],
            0,
        )
    cover = np.array(tree["sum_hessian"], np.float64)
    return Tree(left, right, column, thresholds, missing_left, cover, conditions.astype(np.float64)[:, None], subsets)


def _categories(encodings: list[dict[str, Any]], trees: list[Tree]) -> tuple[dict[int, dict[int, Any]], str]:
    """XGBoost keeps the names that a data frame had since release 3.1."""
    highest: dict[int, int] = {}
    for tree in trees:
        for node, codes in tree.subsets.items():
            column = int(tree.column[node])
            highest[column] = max(highest.get(column, 0), int(codes.max(initial=0)))
    categories, unnamed = {}, ""
    for column, encoding in enumerate(encodings):
        values = np.array(encoding["values"], np.int64)
        if "offsets" not in encoding:
            categories[column] = dict(enumerate(values.tolist()))
        elif (letters := values.astype(np.uint8).tobytes()).isascii():
            categories[column] = dict(
                enumerate(letters[start:end].decode() for start, end in pairwise(encoding["offsets"]))
            )
        else:
            # It takes each name's length in letters for its length in bytes, and so loses the end of the list.
            unnamed = "XGBoost's file garbles the names of categories that are not plain ASCII"
    # Nor does it tell how many codes a column has without names. Training may have had higher ones than any split.
    counts = {column: max(FEWEST_CODES, 2 * code) for column, code in highest.items() if not categories.get(column)}
    if sum(counts.values()) > MOST_CODES:
        raise unsupported("an XGBoost model with category codes in the millions", "Number the categories from 0.")
    return categories | {column: codes_as_names(range(count)) for column, count in counts.items()}, unnamed
