"""Ensembles assembled from scikit-learn's parts."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.peers.scikit import Forest, HistogramBoosting, Scikit
from tallywood.arrays import Floats
from tallywood.ensemble.scaling import Design, UnitSpace
from tallywood.learners.base.rotation import MOST_CATEGORIES_ROTATED
from tallywood.learners.base.tree import count_of
from tallywood.learners.forests.flt import choose_centroids
from tallywood.run import Run, in_threads


class Assembled(Scikit):
    def member(self, index: int, **settings: Any) -> Any:
        return self.for_task(tree, "DecisionTree", random_state=self.seed + index, **settings)

    def answer(self, member: Any, rows: Any) -> Floats:
        return member.predict_proba(rows) if self.train.n_classes else member.predict(rows)[:, None]


class LocalTrees(Assembled):
    """Tallywood's centroids and distances, so that only the trees differ."""

    def fit(self) -> None:
        self.space = UnitSpace.fit(self.train.matrix, self.train.categories)
        points = self.space.place(self.train.matrix)
        self.centroids, _ = choose_centroids(self.space, points, self.params, Run(self.seed).random())

        def local_tree(index: int) -> Any:
            weights = np.exp(-self.space.distances(self.centroids[:, [index]], points)[0] / 2)
            member = self.member(index, max_features=count_of(self.params.max_features, self.train.n_features))
            return member.fit(self.rows, self.target, sample_weight=weights)

        self.model = in_threads(local_tree, range(self.params.n_estimators), self.threads)

    def predict(self, rows: Any) -> Any:
        distances = self.space.distances(self.space.place(rows.astype(np.float64)), self.centroids)
        weights = softmax(-distances / 2, axis=1)
        return sum(weights[:, [index]] * self.answer(member, rows) for index, member in enumerate(self.model))


class RotatedTrees(Assembled):
    """On the columns that Tallywood rotates: scaled numbers and one-hot categories. Wide categories stay codes."""

    @cached_property
    def design(self) -> Design:
        return Design.fit(self.train.matrix, self.train.categories, self.train.categories > MOST_CATEGORIES_ROTATED)

    def encode(self, matrix: Floats) -> Any:
        wide = np.nan_to_num(matrix[:, self.train.categories > MOST_CATEGORIES_ROTATED], nan=-1)
        return np.hstack([self.design.columns(matrix), wide], dtype=np.float32)

    def fit(self) -> None:
        def rotated_tree(index: int) -> tuple[Floats, Any]:
            rotation = self.rotation(Run(self.seed).random(index))
            settings = self.params.model_dump(include={"criterion", "max_features", "min_samples_leaf"})
            member = self.member(index, **settings)
            return rotation, member.fit(self.rows @ rotation, self.target)

        self.model = in_threads(rotated_tree, range(self.params.n_estimators), self.threads)

    def rotation(self, random: np.random.Generator) -> Any:
        rotation = np.eye(self.rows.shape[1], dtype=np.float32)
        size = self.params.group_size
        for group in np.split(random.permutation(len(self.design)), range(size, len(self.design), size)):
            rows = random.random(len(self.rows)) < 0.5
            if self.train.n_classes:
                of_some_classes = rows & (random.random(self.train.n_classes) < 0.5)[self.target]
                rows = of_some_classes if of_some_classes.sum() > size else rows
            rotation[np.ix_(group, group)] = PCA().fit(self.rows[:, group][rows]).components_.T
        return rotation

    def predict(self, rows: Any) -> Any:
        return np.mean([self.answer(member, rows @ rotation) for rotation, member in self.model], axis=0)


class Voting(Scikit):
    """Tallywood's default members: a forest, boosted trees and a linear model. Each has all the threads in turn."""

    takes_missing = False

    def members(self) -> list[tuple[str, Any]]:
        size = {"n_estimators": self.params.n_estimators}
        one_hot = OneHotEncoder(handle_unknown="ignore"), self.train.categories > 0
        line = LogisticRegression() if self.train.n_classes else Ridge()
        return [
            ("forest", Forest(self.train, "random_forest", size, self.threads).estimator()),
            ("boosting", HistogramBoosting(self.train, "gradient_boosting", size, self.threads).estimator()),
            ("linear", make_pipeline(make_column_transformer(one_hot, remainder=StandardScaler()), line)),
        ]

    def estimator(self) -> Any:
        if self.train.n_classes:
            return ensemble.VotingClassifier(self.members(), voting="soft")
        return ensemble.VotingRegressor(self.members())


class Stacking(Voting):
    def estimator(self) -> Any:
        kind = ensemble.StackingClassifier if self.train.n_classes else ensemble.StackingRegressor
        return kind(self.members(), cv=self.params.cv)
