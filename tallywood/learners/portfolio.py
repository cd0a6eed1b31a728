"""What `auto` tries, in order: quick and varied candidates first, slow refinements last."""

from typing import Any

from tallywood.learners.committee import Member
from tallywood.tables.examples import Examples

SMALL_TABLE = 3_000
MOST_TREES = 20_000
"""Per candidate, so that boosting on hundreds of classes cannot make a model too large to serve."""
MOST_LINEAR_CELLS = 300_000
"""A linear model's fit cannot be stopped at a deadline."""


def _boosting(rounds: int, rate: float, leaves: int, **others: Any) -> tuple[str, dict[str, Any]]:
    return "gradient_boosting", {"n_estimators": rounds, "learning_rate": rate, "max_leaf_nodes": leaves, **others}


SMALL_FIRST: list[tuple[str, dict[str, Any]]] = [
    ("random_forest", {}),
    ("linear", {}),
    _boosting(200, 0.05, 8, max_features=0.5, subsample=0.8, min_samples_leaf=5, l2_regularization=1),
    ("extra_trees", {"n_estimators": 200}),
    ("flt", {"rotate": True}),
    ("naive_bayes", {}),
    _boosting(300, 0.1, 3, min_samples_leaf=5, l2_regularization=1),
    ("rotation_forest", {}),
    ("flt", {}),
    ("linear", {"alpha": 0.03}),
    ("linear", {"alpha": 30}),
    ("adaboost", {}),
    ("flt", {"rotate": True, "splitter": "random", "n_estimators": 200}),
    _boosting(800, 0.03, 12, max_features=0.3, subsample=0.7, min_samples_leaf=3),
    ("bagging", {"estimator": "model_tree", "n_estimators": 20}),
    ("random_forest", {"min_samples_leaf": 5, "max_features": 0.5}),
]

LARGE_FIRST: list[tuple[str, dict[str, Any]]] = [
    ("random_forest", {"n_estimators": 20, "min_samples_leaf": 2}),
    _boosting(100, 0.1, 31, l2_regularization=1),
    _boosting(1000, 0.05, 48, max_features=0.6, l2_regularization=1, early_stopping=True, n_iter_no_change=30),
    ("flt", {}),
    _boosting(300, 0.05, 16, max_features=0.6, l2_regularization=1),
    ("extra_trees", {"max_features": 0.6}),
    _boosting(600, 0.06, 127, max_features=0.6, min_samples_leaf=10),
    ("flt", {"rotate": True}),
    ("random_forest", {"min_samples_leaf": 5, "max_features": 0.4}),
    _boosting(1500, 0.05, 8, max_features=0.6, subsample=0.8),
    ("linear", {}),
]


def candidates_for(examples: Examples) -> list[Member]:
    """The portfolio for a table of this size, less whatever does not fit its task."""
    n_classes = examples.n_classes
    unfit = {"model_tree" if n_classes else "naive_bayes"}
    if examples.matrix.size > MOST_LINEAR_CELLS:
        unfit.add("linear")
    portfolio = SMALL_FIRST if len(examples) <= SMALL_TABLE else LARGE_FIRST
    members = [
        Member(algorithm=name, params=params)
        for name, params in portfolio
        if params.get("estimator", name) not in unfit
    ]
    return [member for member in members if member.parsed(n_classes)[1].tree_count(n_classes) <= MOST_TREES]
