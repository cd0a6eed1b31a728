"""The service that BentoML runs, in its own environment."""

import bentoml
import joblib
import numpy as np


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Forest:
    def __init__(self) -> None:
        self.model = joblib.load("model.joblib")

    @bentoml.api
    def plain(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(rows)

    @bentoml.api(batchable=True, max_batch_size=32)
    def batched(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(rows)
