"""Every algorithm, by its name in the API."""

from dataclasses import replace

import numpy as np

from tallywood.engine.boosting.grower import CELLS_PER_SHARD
from tallywood.learners.selection.combining import SELECTING
from tallywood.learners.tree_ensembles import TREE_ENSEMBLES
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

ALGORITHMS = TREE_ENSEMBLES | SELECTING

WARM_UP_FITS: list[tuple[str, dict[str, object]]] = [
    ("flt", {"voting": "dynamic_voting"}),
    ("random_forest", {"voting": "dynamic_voting", "calibrate": True, "shrinkage": 1}),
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
        for name, params in WARM_UP_FITS:
            algorithm = ALGORITHMS[name]
            fitted = algorithm.fit(
                examples, algorithm.params.model_validate({"n_estimators": 2, **params}), Run(threads=2)
            )
            fitted.ensemble.predict(matrix[:2])
    forest = ALGORITHMS["random_forest"]
    constrained = forest.params.model_validate({"n_estimators": 1, "monotonic_cst": {"x0": 1}})
    forest.fit(replace(examples, n_classes=0), constrained, Run())
    boosting = ALGORITHMS["gradient_boosting"]
    for loss in ("poisson", "quantile"):
        one_round = boosting.params.model_validate({"n_estimators": 1, "loss": loss})
        boosting.fit(replace(examples, n_classes=0), one_round, Run())
