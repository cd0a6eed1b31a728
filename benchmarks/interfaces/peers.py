"""The same features in other libraries, on arrays."""

import pickle
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import ensemble, metrics
from sklearn.model_selection import cross_val_score

from benchmarks.interfaces.local import run_python
from benchmarks.interfaces.sample import COMPARED_TREES, FOLDS, TARGET, Sample
from benchmarks.peers.runtimes import onnx_session
from tallywood.run import available_threads


def fit_forest(library: Any, sample: Sample) -> Any:
    return library.RandomForestClassifier(sample.trees, n_jobs=-1, random_state=0).fit(sample.matrix, sample.labels)


@cache
def scikit_forest(sample: Sample) -> Any:
    return fit_forest(ensemble, sample).set_params(n_jobs=1)


@cache
def pickled_forest(sample: Sample) -> Path:
    (file := sample.folder / f"{sample.name}.pickle").write_bytes(pickle.dumps(scikit_forest(sample)))
    return file


@cache
def onnx_forest(sample: Sample) -> Path:
    import skl2onnx

    graph = skl2onnx.to_onnx(scikit_forest(sample), sample.matrix[:1].astype(np.float32), options={"zipmap": False})
    (file := sample.folder / f"{sample.name}.onnx").write_bytes(graph.SerializeToString())
    return file


@dataclass
class Peer:
    served: Sample


class Polars(Peer):
    name = "Polars"

    def upload(self, sample: Sample) -> None:
        pl.read_csv(sample.file)


class Intelex(Peer):
    name = "scikit-learn-intelex"

    @property
    def library(self) -> Any:
        import sklearnex.ensemble

        return sklearnex.ensemble

    @cached_property
    def forest(self) -> Any:
        return fit_forest(self.library, self.served)

    def training(self, sample: Sample) -> None:
        fit_forest(self.library, sample)

    def evaluation(self, sample: Sample) -> None:
        chances = self.forest.predict_proba(sample.matrix)
        metrics.confusion_matrix(sample.labels, self.forest.classes_[chances.argmax(axis=1)])
        metrics.log_loss(sample.labels, chances)

    def predict(self, sample: Sample) -> None:
        self.forest.predict_proba(sample.matrix)

    def scoring(self, sample: Sample) -> None:
        rows = pl.read_csv(sample.file).drop(TARGET).to_numpy(order="c")
        pl.DataFrame(self.forest.predict_proba(rows)).write_csv(sample.folder / "scored.csv")

    def comparison(self, sample: Sample) -> None:
        for kind in self.library.RandomForestClassifier, self.library.ExtraTreesClassifier:
            cross_val_score(kind(COMPARED_TREES, n_jobs=-1), sample.matrix, sample.labels, cv=FOLDS)


class Onnx(Peer):
    name = "ONNX Runtime"

    @cached_property
    def session(self) -> Any:
        return onnx_session(onnx_forest(self.served).read_bytes(), available_threads())

    def predict(self, sample: Sample) -> None:
        self.session.run(None, {"X": sample.matrix.astype(np.float32)})

    def loading(self, sample: Sample) -> None:
        onnx_session(onnx_forest(sample).read_bytes(), 1).run(None, {"X": sample.matrix[:1].astype(np.float32)})

    def start_up(self, sample: Sample) -> None:
        session = f"onnxruntime.InferenceSession({str(onnx_forest(sample))!r}, providers=['CPUExecutionProvider'])"
        run_python(f"import onnxruntime; {session}.run(None, dict(X={sample.matrix[:1].tolist()}))")


class ScikitLearn(Peer):
    name = "scikit-learn"

    def votes(self, sample: Sample) -> None:
        rows = sample.matrix.astype(np.float32)
        for tree in scikit_forest(self.served).estimators_:
            tree.predict_proba(rows, check_input=False)

    def paths(self, sample: Sample) -> None:
        scikit_forest(self.served).decision_path(sample.matrix)

    def loading(self, sample: Sample) -> None:
        pickle.loads(pickled_forest(sample).read_bytes()).predict(sample.matrix[:1])

    def start_up(self, sample: Sample) -> None:
        forest = f"pickle.load(open({str(pickled_forest(sample))!r}, 'rb'))"
        run_python(f"import pickle; {forest}.predict({sample.matrix[:1].tolist()})")


class Shap(Peer):
    name = "shap"

    @cached_property
    def explainer(self) -> Any:
        import shap

        return shap.TreeExplainer(scikit_forest(self.served))

    def contributions(self, sample: Sample) -> None:
        self.explainer.shap_values(sample.matrix, check_additivity=False)


PEERS = [Polars, Intelex, Onnx, ScikitLearn, Shap]
