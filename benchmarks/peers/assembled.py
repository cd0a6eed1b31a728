"""Ensembles that scikit-learn lacks, assembled from its parts."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import tree
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler

from benchmarks.peers.scikit import Scikit
from tallywood.arrays import Floats
from tallywood.ensemble.locality import UnitSpace
from tallywood.learners.flt import spread_centroids
from tallywood.learners.tree import count_of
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
        centres = spread_centroids(self.space, points, self.params.n_estimators, Run(self.seed).random())
        self.centroids = np.ascontiguousarray(points[:, centres])

        def local_tree(index: int) -> Any:
            weights = np.exp(-self.space.distances(self.centroids[:, [index]], points)[0] / 2)
            member = self.member(index, max_features=count_of(self.params.max_features, self.train.n_features))
            return member.fit(self.rows, self.target, sample_weight=weights)

        self.model = list(in_threads(local_tree, range(len(centres)), self.threads))

    def predict(self, rows: Any) -> Any:
        distances = self.space.distances(self.space.place(rows.astype(np.float64)), self.centroids)
        weights = softmax(-distances / 2, axis=1)
        return sum(weights[:, [index]] * self.answer(member, rows) for index, member in enumerate(self.model))


class RotatedTrees(Assembled):
    """Numbers are rotated in groups of three; categories stay as they are."""

    takes_missing = False

    def fit(self) -> None:
        self.scaler = MinMaxScaler().fit(self.rows)
        scaled = self.scaler.transform(self.rows)

        def rotated_tree(index: int) -> tuple[Floats, Any]:
            rotation = self.rotation(scaled, Run(self.seed).random(index))
            member = self.member(index, criterion="entropy" if self.train.n_classes else "squared_error")
            return rotation, member.fit(scaled @ rotation, self.target)

        self.model = list(in_threads(rotated_tree, range(self.params.n_estimators), self.threads))

    def rotation(self, scaled: Floats, random: np.random.Generator) -> Any:
        rotation = np.eye(scaled.shape[1], dtype=np.float32)
        numbers = random.permutation(np.flatnonzero(self.train.categories == 0))
        for group in np.split(numbers, range(3, len(numbers), 3)) if len(numbers) else []:
            rows = random.random(len(scaled)) < 0.5
            if self.train.n_classes:
                of_some_classes = rows & (random.random(self.train.n_classes) < 0.5)[self.target]
                rows = of_some_classes if of_some_classes.sum() > 3 else rows
            rotation[np.ix_(group, group)] = PCA().fit(scaled[:, group][rows]).components_.T
        return rotation

    def predict(self, rows: Any) -> Any:
        scaled = self.scaler.transform(rows)
        return np.mean([self.answer(member, scaled @ rotation) for rotation, member in self.model], axis=0)
