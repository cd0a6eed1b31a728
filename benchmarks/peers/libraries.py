"""Libraries with trees of their own, each through its native interface and with its own handling of categories."""

from typing import Any

import numpy as np

from benchmarks.contender import Contender
from tallywood.arrays import Floats
from tallywood.learners.base.tree import count_of


class LightGbm(Contender):
    name = "LightGBM"
    takes_categories = True

    def settings(self) -> dict[str, Any]:
        return {
            "learning_rate": self.params.learning_rate,
            "num_leaves": self.params.max_leaf_nodes,
            "min_data_in_leaf": int(self.params.tree_cycle(len(self.train), 1)[0].min_leaf_rows),
            "lambda_l2": self.params.l2_regularization,
        }

    def fit(self) -> None:
        import lightgbm

        n_classes = self.train.n_classes
        task: dict[str, Any] = {"objective": "binary" if n_classes else "regression"}
        if n_classes > 2:
            task = {"objective": "multiclass", "num_class": n_classes}
        categories = np.flatnonzero(self.train.categories).tolist() if self.takes_categories else []
        if self.params.constraints:
            task["monotone_constraints"] = self.params.directions(self.train).tolist()
        data = lightgbm.Dataset(self.rows, self.target, categorical_feature=categories)
        settings = self.settings() | task | {"num_threads": self.threads, "verbose": -1}
        self.model = lightgbm.train(settings, data, self.params.n_estimators)

    def predict(self, rows: Any) -> Any:
        return self.model.predict(rows, num_threads=self.threads)


class XgBoost(Contender):
    name = "XGBoost"

    def encode(self, matrix: Floats) -> Any:
        return matrix.astype(np.float32)

    def fit(self) -> None:
        import xgboost

        n_classes = self.train.n_classes
        task: dict[str, Any] = {"objective": "binary:logistic" if n_classes else "reg:squarederror"}
        if n_classes > 2:
            task = {"objective": "multi:softprob", "num_class": n_classes}
        types = ["c" if size else "q" for size in self.train.categories]
        data = xgboost.QuantileDMatrix(
            self.rows, self.target, feature_types=types, enable_categorical=True, nthread=self.threads
        )
        # Its penalty and least leaf weight stay at their defaults: it has no limit on a leaf's rows.
        shape = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": self.params.max_leaf_nodes}
        settings = task | shape | {"eta": self.params.learning_rate, "nthread": self.threads}
        self.model = xgboost.train(settings, data, self.params.n_estimators)

    def predict(self, rows: Any) -> Any:
        return self.model.inplace_predict(rows, validate_features=False)


class YdfForest(Contender):
    name = "YDF"
    most_cells: float = 260_000

    def encode(self, matrix: Floats) -> Any:
        return {
            f"x{index}": np.where(np.isnan(column), b"", b"c" + np.nan_to_num(column).astype(np.int32).astype("S"))
            if size
            else column.astype(np.float32)
            for index, (column, size) in enumerate(zip(matrix.T, self.train.categories, strict=True))
        }

    def learner(self, ydf: Any, **shared: Any) -> Any:
        return ydf.RandomForestLearner(
            num_candidate_attributes=count_of(self.params.max_features, self.train.n_features),
            min_examples=self.params.min_samples_leaf,
            winner_take_all=False,
            compute_oob_performances=False,
            **shared,
        )

    def fit(self) -> None:
        import ydf

        task = ydf.Task.CLASSIFICATION if self.train.n_classes else ydf.Task.REGRESSION
        shared = {"num_trees": self.params.n_estimators, "max_depth": -1, "num_threads": self.threads}
        self.model = self.learner(ydf, label="y", task=task, **shared).train(self.rows | {"y": self.target}, verbose=0)

    def predict(self, rows: Any) -> Any:
        return self.model.predict(rows, num_threads=self.threads)

    def classes(self) -> Any:
        return [int(label) for label in self.model.label_classes()]


class YdfBoosting(YdfForest):
    def learner(self, ydf: Any, **shared: Any) -> Any:
        return ydf.GradientBoostedTreesLearner(
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=self.params.max_leaf_nodes,
            shrinkage=self.params.learning_rate,
            min_examples=int(self.params.tree_cycle(len(self.train), 1)[0].min_leaf_rows),
            use_hessian_gain=True,
            validation_ratio=0.0,
            early_stopping="NONE",
            **shared,
        )


class River(Contender):
    """Its adaptive random forest without drift detection, learning each row Poisson(1) times as Tallywood does."""

    name = "River"

    def encode(self, matrix: Floats) -> Any:
        return [{index: value for index, value in enumerate(row) if value == value} for row in matrix.tolist()]

    def fit(self) -> None:
        from river import drift, forest

        self.model = (forest.ARFClassifier if self.train.n_classes else forest.ARFRegressor)(
            n_models=self.params.n_estimators,
            lambda_value=1,
            drift_detector=drift.NoDrift(),
            warning_detector=drift.NoDrift(),
            nominal_attributes=[index for index, size in enumerate(self.train.categories) if size],
            seed=self.seed,
        )
        for row, target in zip(self.rows, self.target.tolist(), strict=True):
            self.model.learn_one(row, target)

    def predict(self, rows: Any) -> Any:
        if not self.train.n_classes:
            return [self.model.predict_one(row) for row in rows]
        answers = map(self.model.predict_proba_one, rows)
        return [[answer.get(label, 0.0) for label in self.classes()] for answer in answers]
