import io

import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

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


def test_live_baselines_are_one_rate_times_the_kept_exposures(api, name):
    api.upload(name, policies(600).write_csv().encode()).raise_for_status()
    api.train(name, name, "claims", params={"loss": "poisson"} | FEW_ROUNDS, evaluation="none", **CLAIMS)
    live = policies(200)
    claims, years = live["claims"], live["years"]

    def tell(ids, actuals):
        outcomes = [{"id": each, "actual": actual} for each, actual in zip(ids, actuals, strict=True)]
        return api.post(f"/models/{name}/outcomes", json={"outcomes": outcomes})

    def live_metrics(keep):
        api.put(f"/models/{name}/logging", json={"keep": keep}).raise_for_status()
        answers = api.predict(name, live.select(FEATURES).with_columns(years).to_dicts()).json()["predictions"]
        tell([each["id"] for each in answers], claims).raise_for_status()
        return api.get(f"/models/{name}/performance").json()["versions"][0]["metrics"]

    with_rows = live_metrics("rows")
    replay = api.finished(api.post(f"/models/{name}/replay", json={"version": 1}))["result"]
    expected = mean_poisson_deviance(claims, years * claims.sum() / years.sum())
    for metrics in (with_rows, replay["logged"], replay["replayed"]):
        assert metrics["baseline_deviance"] == pytest.approx(expected)

    without = live_metrics("answers")
    assert without["deviance"] == pytest.approx(with_rows["deviance"])
    assert (without["baseline_deviance"], without["beats_baseline"]) == (None, None)
    assert problem(tell(["a", "b", "c"], [0, None, -1]), 422, "invalid_target")["errors"][0]["row"] == 2


def test_what_a_loss_cannot_take_is_refused(api, name):
    frame = policies(600)
    api.upload(name, frame.write_csv().encode()).raise_for_status()
    problem(api.submit(name, name, "claims", algorithm="random_forest", params={"loss": "poisson"}), 422)
    problem(api.submit(name, name, "claims", **CLAIMS), 422, "invalid_exposure")

    job = api.job(api.submit(name, name, "claims", params={"loss": "gamma"}, **CLAIMS).json(), PATIENCE_SECONDS)
    assert job["state"] == "failed"
    assert f"row {frame['claims'].to_list().index(0)} has 0" in str(job["error"])
