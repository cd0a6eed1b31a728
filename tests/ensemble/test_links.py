from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from tallywood.ensemble import model_file
from tallywood.ensemble.links import LINKS, Link
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.interop.onnx_export import to_onnx
from tests.trained import ask, houses, train_on


@pytest.fixture(scope="module")
def model():
    frame = houses().select("noise", "area", y=houses()["price"].log())
    plain = train_on(frame, "y", algorithm="gradient_boosting", params={"n_estimators": 5}, evaluation="none").model
    return replace(plain, ensemble=replace(plain.ensemble, link="square"))


def test_one_entry_serves_predictions_votes_contributions_the_file_and_onnx(model, monkeypatch):
    monkeypatch.setitem(LINKS, "square", Link(np.square, lambda graph, totals: graph.add("Mul", totals, totals)))
    rows = np.array([[0.0, 50.0], [1.0, 180.0]])
    predictions = ask(Model.load(model_file.write(model)), rows, votes=True, explain=True)
    (exported,) = onnxruntime.InferenceSession(to_onnx(model)).run(None, {"noise": rows[:, :1], "area": rows[:, 1:]})

    for prediction, by_onnx in zip(predictions, exported, strict=True):
        votes = prediction["votes"]
        total = votes["base"] + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
        assert votes["link"] == "square"
        assert prediction["value"] == pytest.approx(total**2) == by_onnx
        assert prediction["baseline"] + sum(prediction["contributions"].values()) == pytest.approx(total)


def test_a_file_with_an_unknown_link_is_refused(model):
    with pytest.raises(InvalidInput, match="link is unknown"):
        Model.load(model_file.write(model))
