"""Decisions, reasons and segments through a real server."""

import io
import json

import polars as pl
import pytest
from typer.testing import CliRunner

from app.cli import main
from tallywood import Client
from tests.loans import BOOSTING, COSTS, FEATURES, loans
from tests.service.harness import diabetes_csv, problem, until

LATER = loans(300, seed=1)


@pytest.fixture(scope="module", autouse=True)
def datasets(server):
    for name, table in {"loans": loans(), "later-loans": LATER}.items():
        server.api.upload(name, table.write_csv().encode()).raise_for_status()


@pytest.fixture
def train(api, name):
    return lambda **request: api.train(name, "loans", "outcome", **{"features": FEATURES} | BOOSTING | request)


def decide(api, name, decision, **request):
    return api.post(f"/models/{name}/decision", json={"decision": decision, **request})


def score(api, name, **request):
    job = api.finished(api.post(f"/models/{name}/score", json={"dataset": "later-loans", **request}))
    return pl.read_parquet(api.get(f"/jobs/{job['id']}/result", params={"format": "parquet"}).content)


def test_a_new_decision_is_a_version_that_sets_the_label_everywhere(api, name, train):
    before = train()["result"]["metrics"]
    risks = [each["probabilities"]["bad"] for each in api.predict(name, LATER.to_dicts()).json()["predictions"]]
    expected, decision = ["bad" if risk >= 0.1 else "good" for risk in risks], {"threshold": {"bad": 0.1}}

    job = api.finished(decide(api, name, decision))

    answer = api.predict(name, LATER.to_dicts()).json()
    assert (answer["version"], job["warnings"]) == (2, [])
    assert [(each["label"], each["probabilities"]["bad"]) for each in answer["predictions"]] == [
        *zip(expected, risks, strict=True)
    ]
    assert score(api, name)["label"].to_list() == expected
    inputs = [
        {"name": each.name, "shape": [300], "datatype": kind, "data": each.fill_null("").to_list()}
        if kind == "BYTES"
        else {"name": each.name, "shape": [300], "datatype": kind, "data": each.to_list()}
        for each, kind in zip(LATER[FEATURES], ["FP64", "FP64", "BYTES"], strict=True)
    ]
    tensors = api.post(api.base_url.join(f"/v2/models/{name}/infer"), json={"inputs": inputs}).json()
    assert tensors["outputs"][0]["data"] == expected
    evaluated = api.finished(api.post(f"/models/{name}/evaluate", json={"dataset": "later-loans"}))["result"]
    assert evaluated["accuracy"] == pytest.approx((LATER["outcome"] == pl.Series(expected)).mean())

    version = api.get(f"/models/{name}/versions/2").json()
    assert (version["decision"], version["decided_from"]) == (decision, 1)
    rows = pl.read_csv(api.get(f"/models/{name}/versions/2/predictions").content)
    assert ((rows["label"] == "bad") == (rows["probability_bad"] >= 0.1)).all()
    assert version["metrics"]["accuracy"] == pytest.approx((rows["label"] == rows["actual"]).mean())
    assert version["metrics"]["recall"] > before["recall"]
    assert version["metrics"]["log_loss"] == before["log_loss"]
    assert api.get(f"/models/{name}/versions/2/report").json()["metrics"] == version["metrics"]

    promoted, decided = api.get("/events", params={"model": name}).json()["items"][:2]
    assert (promoted["action"], decided["action"]) == ("promoted", "decided")
    assert (decided["old"], decided["new"]["decision"]) == ({"version": 1, "decision": None}, decision)

    file = api.get(f"/models/{name}/versions/2/file").content
    assert api.post(f"/models/{name}-copy/import", files={"file": file}).json()["decision"] == decision
    api.delete(f"/models/{name}/versions/1").raise_for_status()
    assert any("has a `decision`" in warning for warning in train()["warnings"])


def test_a_decision_that_is_worse_by_the_served_metric_is_held_back(api, name, train):
    train(metric="accuracy")
    api.finished(decide(api, name, {"threshold": {"bad": 0.01}}))
    assert any("accuracy" in reason for reason in api.get(f"/models/{name}/versions/2").json()["held_back"])
    assert api.get(f"/models/{name}").json()["default_version"] == 1

    api.finished(decide(api, name, {"costs": {}}, version=2))
    assert api.get(f"/models/{name}").json()["default_version"] == 3
    api.finished(decide(api, name, {"threshold": {"bad": 0.01}}, promote=True))
    assert api.get(f"/models/{name}").json()["default_version"] == 4


def test_a_decision_does_not_slip_an_unpromoted_model_into_service(api, name, train):
    train(evaluation="none")
    train(evaluation="none", promote=False)
    api.finished(decide(api, name, COSTS, version=2))
    assert api.get(f"/models/{name}").json()["default_version"] == 1


@pytest.mark.parametrize(
    "decision",
    [
        {},
        {"threshold": {"rose": 0.1}},
        {"threshold": {"setosa": 1.5}},
        {"threshold": {"setosa": 0.1, "virginica": 0.2}},
        {"costs": {"setosa": {"rose": 1}}},
        {"costs": {"setosa": {"virginica": -1}}},
        {"costs": {}, "threshold": {"setosa": 0.1}},
    ],
)
def test_a_decision_that_does_not_fit_is_refused_at_once(api, name, decision):
    problem(decide(api, "iris", decision), 422)
    problem(api.submit(name, decision=decision), 422)


def test_what_names_no_class_is_refused_at_once(api, name):
    api.upload("diabetes", diabetes_csv())
    problem(api.submit(name, "diabetes", "progression", decision=COSTS), 422, "invalid_decision")
    problem(api.submit(name, "diabetes", "progression", params={"class_weight": "balanced"}), 422, "invalid_params")
    problem(api.submit(name, "diabetes", "sex", params={"class_weight": {"3": 2}}), 422, "unknown_class")
    member = {"algorithm": "tree", "params": {"class_weight": "balanced"}}
    problem(api.submit(name, algorithm="voting", params={"estimators": [member, "linear"]}), 422, "invalid_params")
    problem(api.predict("iris", explain_class="rose"), 422, "unknown_class")
    problem(api.predict("iris", reasons=0), 422)
    problem(api.post("/models/iris/score", json={"dataset": "iris", "explain_class": "rose"}), 422, "unknown_class")
    problem(api.post("/models/iris/evaluate", json={"dataset": "iris", "by": "colour"}), 422, "missing_column")


def test_reasons_are_the_same_for_json_csv_and_a_scored_dataset(api, name, train):
    train(decision=COSTS, evaluation="none")
    options, many = {"reasons": 2, "explain_class": "bad"}, pl.concat([LATER] * 20)
    answers = api.predict(name, many.to_dicts(), **options).json()["predictions"]
    as_csv = {"content": many.write_csv(), "headers": {"Content-Type": "text/csv"}}
    from_csv = api.post(f"/models/{name}/predict", params=options, **as_csv).json()["predictions"]

    for row, answer, other in zip(many.to_dicts(), answers, from_csv, strict=True):
        for reason, written in zip(answer["reasons"], other["reasons"], strict=True):
            assert reason["value"] == row[reason["column"]]
            assert written | {"value": written["value"] or ""} == reason | {"value": str(reason["value"] or "")}
    table = score(api, name, **options)
    for row, answer in zip(table.to_dicts(), from_csv[:300], strict=True):
        found = [tuple(row[f"reason_{n}{part}"] for part in ("", "_value", "_contribution")) for n in (1, 2)]
        expected = [tuple(reason.values()) for reason in answer["reasons"]]
        assert found == expected + [(None, None, None)] * (2 - len(expected))


def test_logged_answers_are_judged_by_the_labels_that_were_given(api, name, train):
    train(decision=COSTS, evaluation="none")
    api.put(f"/models/{name}/logging", json={"keep": "rows"}).raise_for_status()
    answers = api.predict(name, LATER.to_dicts()).json()["predictions"]
    outcomes = [{"id": each["id"], "actual": actual} for each, actual in zip(answers, LATER["outcome"], strict=True)]
    until(lambda: api.get(f"/models/{name}/log/{answers[-1]['id']}").is_success)
    api.post(f"/models/{name}/outcomes", json={"outcomes": outcomes}).raise_for_status()
    api.finished(decide(api, name, {"threshold": {"bad": 0}}))

    result = api.finished(api.post(f"/models/{name}/replay", json={"version": 2}))["result"]

    labels = pl.Series([each["label"] for each in answers])
    assert result["logged"]["accuracy"] == pytest.approx((labels == LATER["outcome"]).mean())
    assert (result["changed"], result["replayed"]["recall"]) == ((labels == "good").sum(), 1)


def test_the_client_names_classes_by_their_values(server, name):
    table = loans().with_columns(outcome=pl.col("outcome") == "bad")
    with Client(server.url) as client:
        model = client.train(table, "outcome", name=name, params={"n_estimators": 3, "class_weight": {True: 2}})
        version = model.decide({"threshold": {True: 0.1}}).describe()
    assert (version["decision"], version["params"]["class_weight"]) == ({"threshold": {"true": 0.1}}, {"true": 2})


def test_the_client_and_the_commands_reach_it_all(server, name, train, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), env={"TALLYWOOD_URL": server.url})
        assert result.exit_code == 0, result.output
        return result.stdout

    train()
    with Client(server.url) as client:
        model = client.model(name).decide(COSTS)
        assert model.describe()["decision"] == COSTS
        segments = model.evaluate("later-loans", by="amount")["segments"]
    assert {each["value"]: each["rows"] for each in segments} == dict(LATER["amount"].value_counts().rows())

    assert "expected_cost" in run("decide", name, "--costs", json.dumps(COSTS["costs"]))
    assert '{"threshold": {"bad": 0.2}}' in run("decide", name, "--threshold", "bad=0.2")
    assert "(missing)" in run("evaluate", name, "later-loans", "--by", "channel")
    LATER.write_csv(tmp_path / "later.csv")
    written = pl.read_csv(io.StringIO(run("predict", name, tmp_path / "later.csv", "--reasons", 2)))
    assert written["reason_1"].to_list() == score(server.api, name, reasons=2)["reason_1"].to_list()
