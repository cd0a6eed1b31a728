"""Peers that only predict or explain. Their forests come from scikit-learn, and their boosted trees from LightGBM."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.contender import Contender
from benchmarks.peers.libraries import LightGbm
from benchmarks.peers.scikit import Forest
from tallywood.arrays import Floats


def onnx_session(graph: bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxForest(Forest):
    name = "ONNX Runtime"
    takes_missing = False

    def fit(self) -> None:
        import skl2onnx

        super().fit()
        options = {"zipmap": False} if self.train.n_classes else None
        graph = skl2onnx.to_onnx(self.model, self.rows[:1], options=options)
        self.model = onnx_session(graph.SerializeToString(), self.threads)

    def predict(self, rows: Any) -> Any:
        return self.model.run(None, {"X": rows})[-1]


class ConvertedBoosting(LightGbm):
    # Threshold splits only, which the runtimes take and are fastest at.
    takes_categories = False

    def encode(self, matrix: Floats) -> Any:
        return matrix.astype(np.float32)


class OnnxBoosting(ConvertedBoosting):
    name = "ONNX Runtime"

    def fit(self) -> None:
        from onnxmltools import convert_lightgbm
        from onnxmltools.convert.common.data_types import FloatTensorType

        super().fit()
        inputs = [("X", FloatTensorType([None, self.train.n_features]))]
        graph = convert_lightgbm(self.model, initial_types=inputs, zipmap=False)
        self.model = onnx_session(graph.SerializeToString(), self.threads)

    def predict(self, rows: Any) -> Any:
        return self.model.run(None, {"X": rows})[-1]


class IntelBoosting(ConvertedBoosting):
    name = "scikit-learn-intelex"

    def fit(self) -> None:
        import daal4py

        super().fit()
        daal4py.daalinit(self.threads)
        self.model = daal4py.mb.convert_model(self.model)

    def predict(self, rows: Any) -> Any:
        return self.model.predict_proba(rows) if self.train.n_classes else self.model.predict(rows)


class Tl2cgenBoosting(ConvertedBoosting):
    name = "TL2cgen"

    def fit(self) -> None:
        import tl2cgen
        import treelite

        super().fit()
        with TemporaryDirectory() as folder:
            library = Path(folder, "model.so")
            trees = treelite.frontend.from_lightgbm(self.model)
            tl2cgen.export_lib(trees, "gcc", library, params={"parallel_comp": 8, "quantize": 1})
            self.model = tl2cgen.Predictor(library, nthread=self.threads)

    def encode(self, matrix: Floats) -> Any:
        return matrix

    def predict(self, rows: Any) -> Any:
        import tl2cgen

        return self.model.predict(tl2cgen.DMatrix(rows))


class Shap(Contender):
    """Mixed in before a contender, explains its model."""

    name = "shap"

    def fit(self) -> None:
        import shap

        super().fit()
        self.explainer = shap.TreeExplainer(self.model)

    def explain(self, rows: Any) -> Any:
        return self.explainer.shap_values(rows, check_additivity=False)


class ShapForest(Shap, Forest): ...


class ShapBoosting(Shap, LightGbm): ...
