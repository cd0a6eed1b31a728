"""What every library is asked to do, and how Tallywood does it."""

from typing import Any

import numpy as np

from tallywood.arrays import Floats
from tallywood.learners.catalog import ALGORITHMS
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

SAME_WORK: dict[str, Any] = {"calibrate": False}
"""No peer fits a pilot first, so here Tallywood does not either. The accuracy benchmark times it with its defaults."""
USUAL_FORESTS: dict[str, dict[str, Any]] = {
    "random_forest": {"criterion": "gini", "max_features": "sqrt"},
    "flt": {"criterion": "gini"},
}
"""For classes, the settings that every peer has and is tuned for."""


class Contender:
    """Only `fit`, `predict` and `explain` are timed. They get rows in the form that the library likes best."""

    name: str
    most_cells = float("inf")
    """A slow library sits out larger training tables, unless the run is `--full`."""

    def __init__(self, train: Examples, algorithm: str, settings: dict[str, Any], threads: int, seed: int = 0) -> None:
        self.train, self.algorithm, self.threads, self.seed = train, algorithm, threads, seed
        # Peers read Tallywood's resolved parameters, so the two sides cannot drift apart.
        kind = ALGORITHMS[algorithm].params
        settings = SAME_WORK | (USUAL_FORESTS.get(algorithm, {}) if train.n_classes else {}) | settings
        params = kind.model_validate({name: value for name, value in settings.items() if name in kind.model_fields})
        self.params: Any = params.resolved(train.n_features, train.n_classes)
        self.target: Any = train.target.astype(np.int32) if train.n_classes else train.target
        self.rows = self.encode(train.matrix)
        self.model: Any = None

    def encode(self, matrix: Floats) -> Any:
        return matrix

    def fit(self) -> None:
        raise NotImplementedError

    def predict(self, rows: Any) -> Any:
        raise NotImplementedError

    def explain(self, rows: Any) -> Any:
        raise NotImplementedError

    def classes(self) -> Any:
        """The class of each column that `predict` gives."""
        return range(self.train.n_classes)

    def scores(self, matrix: Floats) -> Floats:
        """Rows × outputs, whatever the library's own layout."""
        given = np.asarray(self.predict(self.encode(matrix)), np.float64).reshape(len(matrix), -1)
        if not self.train.n_classes:
            return given
        scores = np.zeros((len(matrix), self.train.n_classes))
        scores[:, self.classes()] = np.hstack([1 - given, given]) if given.shape[1] < len(self.classes()) else given
        return scores


class Tallywood(Contender):
    name = "Tallywood"

    def fit(self) -> None:
        self.model = ALGORITHMS[self.algorithm].fit(self.train, self.params, Run(self.seed, self.threads)).ensemble

    def predict(self, rows: Floats) -> Floats:
        return self.model.predict(rows, threads=self.threads)

    def explain(self, rows: Floats) -> Any:
        return self.model.contributions(rows, self.predict(rows).argmax(axis=1), threads=self.threads)
