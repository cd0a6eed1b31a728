"""scikit-learn and Intel's extension of it. Their forests know no categories, and get each one's rank by frequency."""

from functools import cached_property
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import ensemble, tree

from benchmarks.contender import Contender
from tallywood.arrays import Floats
from tallywood.learners.base.tree import count_of


class Scikit(Contender):
    name = "scikit-learn"
    most_cells: float = 5_000_000
    takes_missing = True

    def estimator(self) -> Any:
        raise NotImplementedError

    def for_task(self, module: Any, family: str, **settings: Any) -> Any:
        kind = getattr(module, family + ("Classifier" if self.train.n_classes else "Regressor"))
        return kind(**{"random_state": self.seed} | settings)

    @cached_property
    def fillers(self) -> Floats:
        """For a missing cell: the column's median, or a category of its own."""
        medians = np.ma.median(np.ma.masked_invalid(self.train.matrix[:10_000]), axis=0).filled(0)
        return np.where(self.train.categories > 0, self.train.categories, medians)

    def encode(self, matrix: Floats) -> Any:
        return (matrix if self.takes_missing else np.where(np.isnan(matrix), self.fillers, matrix)).astype(np.float32)

    def fit(self) -> None:
        self.model = self.estimator().fit(self.rows, self.target)

    def predict(self, rows: Any) -> Any:
        return self.model.predict_proba(rows) if self.train.n_classes else self.model.predict(rows)

    def classes(self) -> Any:
        return np.unique(self.target)


class OneHot(Scikit):
    """Mixed in before a contender, gives it a column per category."""

    def encode(self, matrix: Floats) -> Any:
        columns = zip(super().encode(matrix).T, self.train.categories, strict=True)
        blocks = [column[:, None] == np.arange(size) if size else column[:, None] for column, size in columns]
        return np.hstack(blocks, dtype=np.float32)


class DefaultForest(Scikit):
    def estimator(self) -> Any:
        return self.for_task(ensemble, "RandomForest", n_estimators=self.params.n_estimators, n_jobs=self.threads)


class Forest(Scikit):
    def library(self) -> Any:
        return ensemble

    def estimator(self) -> Any:
        return self.for_task(
            self.library(),
            "ExtraTrees" if self.algorithm == "extra_trees" else "RandomForest",
            n_estimators=self.params.n_estimators,
            max_features=count_of(self.params.max_features, self.train.n_features),
            min_samples_leaf=self.params.min_samples_leaf,
            n_jobs=self.threads,
        )


class IntelForest(Forest):
    name = "scikit-learn-intelex"
    most_cells = float("inf")
    # Given a missing cell, it would hand the work to scikit-learn.
    takes_missing = False

    def library(self) -> Any:
        import sklearnex.ensemble

        return sklearnex.ensemble


class AdaBoost(Scikit):
    takes_missing = False

    def estimator(self) -> Any:
        growth = self.params.model_dump(include={"max_depth", "min_samples_leaf"})
        rounds = self.params.model_dump(include={"n_estimators", "learning_rate"})
        return self.for_task(ensemble, "AdaBoost", estimator=self.for_task(tree, "DecisionTree", **growth), **rounds)


class Bagging(Scikit):
    def estimator(self) -> Any:
        return self.for_task(ensemble, "Bagging", n_estimators=self.params.n_estimators, n_jobs=self.threads)

    def fit(self) -> None:
        # Its default, processes, would have to start first, and fails on the read-only arrays that they get.
        with parallel_config(backend="threading"):
            super().fit()


class Subspace(Bagging):
    def estimator(self) -> Any:
        return super().estimator().set_params(bootstrap=False, max_features=self.params.max_features)


class HistogramBoosting(Scikit):
    most_cells = float("inf")

    def encode(self, matrix: Floats) -> Any:
        # It takes 255 categories at most, so the rarest share one.
        return np.where(self.train.categories > 0, np.minimum(matrix, 254), matrix)

    def estimator(self) -> Any:
        return self.for_task(
            ensemble,
            "HistGradientBoosting",
            max_iter=self.params.n_estimators,
            learning_rate=self.params.learning_rate,
            max_leaf_nodes=self.params.max_leaf_nodes,
            min_samples_leaf=int(self.params.tree_cycle(len(self.train), 1)[0].min_leaf_rows),
            l2_regularization=self.params.l2_regularization,
            categorical_features=self.train.categories > 0,
            early_stopping=False,
        )
