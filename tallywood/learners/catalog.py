"""Every algorithm, by its name in the API."""

import numpy as np

from tallywood.engine.boosting.grower import CELLS_PER_SHARD
from tallywood.learners import adaboost, bagging, flt, gradient_boosting, online_forest, random_forest, rotation_forest
from tallywood.learners.algorithm import Algorithm
from tallywood.learners.selection import auto, stacking, voting
from tallywood.run import Run
from tallywood.tables.examples import Examples

ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in [
        Algorithm(
            "flt",
            "Forest of Local Trees: each tree is an expert on one area of the data and has more say there.",
            flt.FltParams,
            flt.fit,
        ),
        Algorithm(
            "random_forest",
            "Full trees on bootstrap samples, each split chosen among a few random columns.",
            random_forest.RandomForestParams,
            random_forest.fit,
        ),
        Algorithm(
            "adaboost",
            "Members trained in turn, each on the rows that the earlier ones got wrong.",
            adaboost.AdaBoostParams,
            adaboost.fit,
        ),
        Algorithm(
            "gradient_boosting",
            "Small trees that each correct the sum of the earlier ones. Often the most accurate on large tables.",
            gradient_boosting.GradientBoostingParams,
            gradient_boosting.fit,
        ),
        Algorithm(
            "extra_trees",
            "Full trees on every row, each split chosen among random thresholds.",
            random_forest.ExtraTreesParams,
            random_forest.fit,
        ),
        Algorithm(
            "bagging",
            "Trees or other members, on bootstrap samples or on disjoint chunks of the rows.",
            bagging.BaggingParams,
            bagging.fit,
        ),
        Algorithm(
            "random_subspace",
            "Trees or other members, each on a random subset of the columns.",
            bagging.SubspaceParams,
            bagging.fit,
        ),
        Algorithm(
            "rotation_forest",
            "Trees or other members, each on its own rotation of the columns. Good where numbers are correlated.",
            rotation_forest.RotationForestParams,
            rotation_forest.fit,
        ),
        Algorithm(
            "online_forest",
            "A forest that learns each row once, and can be updated from new rows alone.",
            online_forest.OnlineForestParams,
            online_forest.fit,
        ),
        Algorithm(
            "voting",
            "Models of different kinds, averaged equally or with given weights.",
            voting.PanelParams,
            voting.fit,
        ),
        Algorithm(
            "stacking",
            "Models of different kinds, weighed by how well they predict rows that they did not train on.",
            stacking.StackingParams,
            stacking.fit,
        ),
        Algorithm(
            "auto",
            "Tries algorithms and parameters within a time budget, and keeps the best one or the best blend.",
            auto.AutoParams,
            auto.fit,
        ),
    ]
}


TRIALS: list[tuple[str, dict[str, object]]] = [
    ("flt", {"voting": "dynamic_voting"}),
    ("random_forest", {"voting": "dynamic_voting"}),
    ("online_forest", {}),
    ("adaboost", {}),
    ("rotation_forest", {}),
    ("gradient_boosting", {}),
]
"""Between them, these reach every kernel."""


def warm_up() -> None:
    # Enough cells for boosting to call in a second thread.
    matrix = np.random.default_rng(0).random((CELLS_PER_SHARD // 10, 20))
    for n_classes in (0, 3):
        examples = Examples(matrix, np.zeros(20, np.int32), np.floor(3 * matrix[:, 0]), n_classes, np.ones(len(matrix)))
        for name, params in TRIALS:
            algorithm = ALGORITHMS[name]
            fitted = algorithm.fit(
                examples, algorithm.params.model_validate({"n_estimators": 2, **params}), Run(threads=2)
            )
            fitted.ensemble.predict(matrix[:2])
