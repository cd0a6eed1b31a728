import io

import polars as pl
import pytest

from tests.learners.test_losses import FEATURES, FEW_ROUNDS, policies
from tests.service.harness import PATIENCE_SECONDS, problem

CLAIMS = {"features": FEATURES, "algorithm": "gradient_boosting", "exposure_column": "years"}


def test_an_exposure_holds_on_every_route(api, server, name):
    api.upload(name, policies(600).write_csv().encode()).raise_for_status()
    trained = api.train(name, name, "claims", params={"loss": "poisson"} | FEW_ROUNDS, **CLAIMS)
    assert trained["result"]["metrics"]["metric"] == "deviance"

    row = policies(600).select("region", "years", "age").row(0, named=True)
    answers = api.predict(name, [row, row | {"years": 2 * row["years"]}]).json()["predictions"]
    value = answers[0]["value"]
    assert answers[1]["value"] == pytest.approx(2 * value)
    assert problem(api.predict(name, [row, row | {"years": 0}]), 422, "invalid_exposure")["errors"][0]["row"] == 1

    scored = api.finished(api.post(f"/models/{name}/score", json={"dataset": name}))
    assert pl.read_csv(io.BytesIO(api.get(f"/jobs/{scored['id']}/result").content))["value"][0] == pytest.approx(value)

    def infer(row):
        inputs = [
            {"name": key, "shape": [1], "datatype": "BYTES" if key == "region" else "FP64", "data": [cell]}
            for key, cell in row.items()
        ]
        return api.post(f"{server.url}/v2/models/{name}/infer", json={"inputs": inputs})

    assert infer(row).json()["outputs"][0]["data"] == pytest.approx([value])
    assert "must be a number above 0" in infer(row | {"years": -1}).json()["error"]


def test_what_a_loss_cannot_take_is_refused(api, name):
    frame = policies(600)
    api.upload(name, frame.write_csv().encode()).raise_for_status()
    problem(api.submit(name, name, "claims", algorithm="random_forest", params={"loss": "poisson"}), 422)
    problem(api.submit(name, name, "claims", **CLAIMS), 422, "invalid_exposure")

    job = api.job(api.submit(name, name, "claims", params={"loss": "gamma"}, **CLAIMS).json(), PATIENCE_SECONDS)
    assert job["state"] == "failed"
    assert f"row {frame['claims'].to_list().index(0)} has 0" in str(job["error"])
