"""Every algorithm, by its name in the API."""

from tallywood.learners import adaboost, flt, gradient_boosting, random_forest
from tallywood.learners.recipe import Algorithm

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
    ]
}
