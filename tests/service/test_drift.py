"""Drift through the service: counting, the report, warnings, /metrics and versions with no training counts."""

import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select, text, update

from app.models import DriftDayRow
from app.services.monitoring import drift, drift_counter
from app.services.monitoring.traffic import Answered
from app.services.serving import Served
from tallywood.client import Client
from tallywood.ensemble import model_file
from tests.service.harness import at_once, problem, until
from tests.trained import houses, trained

COLUMNS = ["area", "town", "noise", "listed"]


def rows(n_rows, *changes):
    return json.loads(houses(n_rows, seed=1).select(COLUMNS).with_columns(*changes).write_json())


def add(api, name, **changes):
    file = model_file.write(replace(trained("price", "random_forest").model, **changes))
    api.post(f"/models/{name}/import", files={"file": file}).raise_for_status()


def report(api, name, **query):
    return api.get(f"/models/{name}/drift", params=query).raise_for_status().json()


def shares(found, column):
    bins = next(each["bins"] for each in found["columns"] if each["column"] == column)
    return {each["label"]: each["sent"] for each in bins if each["sent"]}


def test_a_trained_version_counts_json_csv_and_tensors_but_no_refused_request(api, server, name):
    api.train_quickly(name)
    assert report(api, name)["rows"] == 0
    csv = "sepal_length,sepal_width,petal_length,petal_width\n5,3,1,0.2\n5,3,1,900\n"
    tensor = {"name": "rows", "datatype": "FP32", "shape": [1, 4], "data": [-5, 3, 1, 0.2]}

    assert api.predict(name).json()["warnings"] == []
    as_csv = api.post(f"/models/{name}/predict", content=csv, headers={"Content-Type": "text/csv"}).json()
    as_tensor = api.post(f"{server.url}/v2/models/{name}/infer", json={"inputs": [tensor]}).json()
    problem(api.predict(name, [{}]), 422)

    assert '"petal_width": 900 is far outside' in as_csv["warnings"][0]
    assert '"sepal_length": -5 is far outside' in as_tensor["parameters"]["warnings"]
    assert report(api, name)["rows"] == 4


def test_changed_columns_come_first_here_and_in_the_metrics_and_no_value_is_kept(api, server, shared_deployment, name):
    add(api, name)
    api.predict(name, rows(400, pl.lit(987_654.25).alias("area"), pl.col("town").replace("Ely", "Secretville")))
    found = report(api, name)
    page = api.get(f"{server.url}/metrics").text
    samples = [each for family in text_string_to_metric_families(page) for each in family.samples]
    gauges = {(x.name, x.labels.get("column")): x.value for x in samples if x.labels.get("model") == name}
    with shared_deployment.backend().database.read() as session:
        stored = str(session.execute(text("SELECT * FROM drift_days")).all())

    assert [(each["column"], each["drifted"]) for each in found["columns"][:2]] == [("area", True), ("town", True)]
    assert found["prediction"]["drifted"]
    assert found["disagreement"]["rows"] == 200
    assert shares(found, "town")["(unseen)"] == (houses(400, seed=1)["town"] == "Ely").mean()
    assert [(each["rows"], each["drifted"]) for each in found["days"]] == [(400, ["area", "town"])]
    assert gauges["tallywood_served_version", None] == 1
    assert gauges["tallywood_drifted_columns", None] == 2
    assert gauges["tallywood_drift_score", "area"] == found["columns"][0]["score"]
    assert not any(secret in json.dumps(found) + page + stored for secret in ("Secretville", "987654", "987,654"))


def test_days_and_versions_are_kept_apart_and_go_with_age_or_with_their_version(api, shared_deployment, name):
    database, today = shared_deployment.backend().database, datetime.now(UTC).date()
    add(api, name)
    add(api, name)
    for age, n_rows in ((100, 1), (10, 20), (0, 300)):
        api.predict(name, rows(n_rows), version=1).raise_for_status()
        report(api, name)
        with database.write() as session:
            session.execute(update(DriftDayRow).filter_by(model=name, day=today).values(day=today - timedelta(age)))

    assert (report(api, name)["version"], report(api, name)["rows"]) == (2, 0)
    assert report(api, name, version=1)["rows"] == 300
    assert [each["rows"] for each in report(api, name, version=1, since="2000-01-01")["days"]] == [20, 300]
    api.predict(name, rows(1), version=1)
    api.delete(f"/models/{name}/versions/1").raise_for_status()
    report(api, name)
    with database.read() as session:
        assert not session.scalars(select(DriftDayRow).filter_by(model=name)).all()


def test_a_version_with_no_counts_says_how_to_get_some_and_then_counts_and_warns(api, server, name, tmp_path):
    add(api, name, reference=None)
    negative = rows(1, pl.lit(-5).alias("area"))
    assert api.predict(name, negative).json()["warnings"] == []
    assert f"/models/{name}/drift/reference" in problem(api.get(f"/models/{name}/drift"), 409)["detail"]
    problem(api.post(f"/models/{name}/drift/reference", json={"dataset": "iris"}), 422, "missing_column")

    with Client(server.url, progress=False) as client:
        client.model(name).add_drift_reference(houses().select(COLUMNS))
        assert len(api.predict(name, negative).json()["warnings"]) == 1
        found = client.model(name).drift()

    assert (found["rows"], shares(found, "area")) == (1, {"(far outside)": 1})
    assert not found["prediction"]["out_of_sample"]
    problem(api.post(f"/models/{name}/drift/reference", json={"dataset": "iris"}), 409, "has_drift_reference")


def test_past_its_budget_a_flush_counts_a_sample_that_stands_for_all_rows(api, shared_deployment, name):
    add(api, name)
    backend, model = shared_deployment.backend(), trained("price", "random_forest").model
    counter, served = drift_counter.DriftCounter(backend), Served(name, 1, model)
    for town in ["Bath"] * 5 + ["York"] * 15:
        matrix = np.repeat(model.schema.encode_rows(rows(1, pl.lit(town).alias("town"))).matrix, 50_001, axis=0)
        counter.see(Answered(served, matrix, np.zeros((len(matrix), 1))))
    held = sum(each.matrix.size for each in counter._seen)
    counter.flush()
    found = drift.report(backend, name, None, None).model_dump()

    assert held < 5 * drift_counter.CELLS_PER_FLUSH
    assert found["rows"] == 20 * 50_001
    assert shares(found, "town") == pytest.approx({"Bath": 0.25, "York": 0.75})


@pytest.mark.slow
def test_the_command_shows_what_grew(api, server, shared_deployment, name):
    add(api, name)
    api.predict(name, rows(100, pl.lit(None).alias("noise")))
    shown = shared_deployment.run("drift", name, "--url", server.url).stdout
    assert "100 rows" in shown
    assert "(missing): 0% → 100%" in next(line for line in shown.splitlines() if "noise" in line)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_the_counts_of_several_processes_add_up_and_a_stop_loses_none(new_deployment, backend):
    with new_deployment(backend) as deployment, ExitStack() as stack:
        first, second = at_once(*[lambda: deployment.serve("--no-worker")] * 2)
        add(first.api, "houses")

        def send(server, town):
            api = stack.enter_context(server.client())
            for row in rows(100, pl.lit(town).alias("town")):
                api.predict("houses", [row]).raise_for_status()
                report(api, "houses")  # Each flushes, so the two processes often write at once.

        at_once(lambda: send(first, "Bath"), lambda: send(second, "York"))
        second.api.predict("houses", rows(100, pl.lit("Hull").alias("town")))
        until(lambda: report(first.api, "houses")["rows"] == 300)
        second.api.predict("houses", rows(100, pl.lit("Ely").alias("town")))
        second.stop()

        assert shares(report(first.api, "houses"), "town") == dict.fromkeys(["Bath", "Ely", "Hull", "York"], 0.25)
