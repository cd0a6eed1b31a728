"""The algorithms that train their own members. A new one is listed here; those in `selection` build on them."""

from tallywood.learners.algorithm import Algorithm
from tallywood.learners.boosting import adaboost, gradient_boosting
from tallywood.learners.boosting.params import GradientBoostingParams
from tallywood.learners.forests import bagging, flt, online_forest, random_forest, rotation_forest

TREE_ENSEMBLES = {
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
            "Small trees that each correct the sum of the earlier ones. It sizes itself, and is very accurate.",
            GradientBoostingParams,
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
    ]
}
