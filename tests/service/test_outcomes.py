"""Outcomes, and what follows from them: performance, replays, datasets and challengers."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error

from tests.service.harness import FLOWER, as_csv, problem

CSV = {"Content-Type": "text/csv"}


def customers(seed, count):
    rng = np.random.default_rng(seed)
    rows = [
        {"debt": round(rng.normal(), 3), "noise": round(rng.normal(), 3), "area": str(rng.choice(["01", "02", "75"]))}
        for _ in range(count)
    ]
    return rows, [int(row["debt"] + rng.normal(scale=0.3) > 0) for row in rows]


@pytest.fixture
def rivals(api, name):
    """Version 1 is served and sees only noise. Version 2 sees what matters."""
    rows, labels = customers(0, 400)
    table = as_csv([*rows[0], "late"], [[*row.values(), label] for row, label in zip(rows, labels, strict=True)])
    api.upload("customers", table).raise_for_status()
    common = {"params": {"n_estimators": 10}, "algorithm": "random_forest", "evaluation": "none"}
    api.train(name, "customers", "late", ignore=["debt"], **common)
    api.train(name, "customers", "late", promote=False, **common)
    api.put(f"/models/{name}/logging", json={"keep": "rows"}).raise_for_status()
    return name


def tell(api, name, ids, actuals):
    outcomes = [{"id": each, "actual": actual} for each, actual in zip(ids, actuals, strict=True)]
    return api.post(f"/models/{name}/outcomes", json={"outcomes": outcomes})


def column(predictions, field):
    return [each[field] for each in predictions]


def chances(predictions):
    """With the service's floor, as scikit-learn has another."""
    return np.maximum([list(each["probabilities"].values()) for each in predictions], 1e-15)


def test_performance_is_that_of_the_last_outcome_of_each_id(api, rivals):
    rows, labels = customers(1, 100)
    ids = [f"c{number}" for number in range(100)]
    early = tell(api, rivals, ["c0", "never"], [labels[0], 1]).json()
    answers = {version: api.predict(rivals, rows, version, ids=ids).json()["predictions"] for version in (1, 2)}
    api.predict(rivals, rows[::-1], ids=ids).raise_for_status()
    tell(api, rivals, ids[1:], [1 - label for label in labels[1:]]).raise_for_status()
    lines = [["c1", 1 - labels[1]], *zip(ids[1:80], labels[1:80], strict=True), *([each, ""] for each in ids[80:])]
    late = api.post(f"/models/{rivals}/outcomes", content=as_csv(["id", "actual"], lines), headers=CSV).json()

    report = api.get(f"/models/{rivals}/performance").json()
    assert (early["unknown"], late["unknown"], late["received"]) == (2, 0, 100)
    assert [(each["version"], each["predictions"], each["rows"]) for each in report["versions"]] == [
        (1, 200, 80),
        (2, 100, 80),
    ]
    for each in report["versions"]:
        given = answers[each["version"]][:80]
        assert each["metrics"]["accuracy"] == pytest.approx(accuracy_score(labels[:80], column(given, "label")))
        assert each["metrics"]["log_loss"] == pytest.approx(log_loss(labels[:80], chances(given)))
    assert sum(each["rows"] for day in report["days"] for each in day["versions"]) == 160
    assert api.get(f"/models/{rivals}/log/c1").json()["actual"] == labels[1]
    assert api.get(f"/models/{rivals}/performance?since=2999-01-01").json()["versions"] == []

    api.delete(f"/models/{rivals}/versions/2").raise_for_status()
    gone = api.get(f"/models/{rivals}/performance").json()["versions"][1]
    assert (gone["rows"], gone["metrics"]) == (80, None)


def test_a_regression_is_scored_and_takes_only_numbers(api, name):
    api.train_quickly(name, target="petal_width", ignore=["species"])
    api.put(f"/models/{name}/logging", json={"keep": "answers"}).raise_for_status()
    predictions = api.predict(name, [{**FLOWER, "petal_length": each} for each in (1, 4, 6)]).json()["predictions"]
    ids = column(predictions, "id")

    problem(tell(api, name, ids, [0.2, "wide", 2]), 422, "invalid_value")
    tell(api, name, ids, [0.2, "1.5", 2]).raise_for_status()
    (version,) = api.get(f"/models/{name}/performance").json()["versions"]
    expected = root_mean_squared_error([0.2, 1.5, 2], column(predictions, "value"))
    assert version["metrics"]["rmse"] == pytest.approx(expected)
    problem(api.post(f"/models/{name}/replay", json={"version": 1}), 409, "no_kept_rows")


def test_a_class_that_the_model_lacks_counts_as_wrong(api, name):
    api.train_quickly(name)
    api.put(f"/models/{name}/logging", json={"keep": "answers"}).raise_for_status()
    api.predict(name, [FLOWER, FLOWER], ids=["a", "b"]).raise_for_status()

    assert '"rose"' in tell(api, name, ["a", "b"], ["setosa", "rose"]).json()["warnings"][0]
    assert api.get(f"/models/{name}/performance").json()["versions"][0]["metrics"]["accuracy"] == 0.5


def test_a_replay_gives_what_the_version_would_have_answered(api, rivals):
    rows, labels = customers(2, 120)
    api.put(f"/models/{rivals}/logging", json={"keep": "nothing"})
    old, new = (api.predict(rivals, rows, version).json()["predictions"] for version in (1, 2))
    api.put(f"/models/{rivals}/logging", json={"keep": "rows"})
    lines = [[str(cell).replace(".", ",") for cell in row.values()] for row in rows[60:]]
    body = "\n".join(";".join(line) for line in [rows[0], *lines])
    sent = api.predict(rivals, rows[:60]).json()["predictions"]
    sent += api.post(f"/models/{rivals}/predict?decimal=,", content=body, headers=CSV).json()["predictions"]
    api.predict(rivals, [{"noise": 0, "area": "01"}]).raise_for_status()
    tell(api, rivals, column(sent, "id")[:100], labels[:100]).raise_for_status()

    job = api.finished(api.post(f"/models/{rivals}/replay", json={"version": 2}))
    result, changed = job["result"], sum(one["label"] != other["label"] for one, other in zip(old, new, strict=True))
    assert [result[each] for each in ("rows", "changed", "refused", "outcomes")] == [120, changed, 1, 100]
    assert result["logged"]["log_loss"] == pytest.approx(log_loss(labels[:100], chances(old[:100])))
    assert result["replayed"]["log_loss"] == pytest.approx(log_loss(labels[:100], chances(new[:100])))
    assert result["better"] == "replayed"
    assert '"debt"' in job["warnings"][0]
    same = api.finished(api.post(f"/models/{rivals}/replay", json={"version": 1}))["result"]
    assert (same["rows"], same["changed"], same["better"]) == (121, 0, None)


def test_kept_rows_with_outcomes_become_a_dataset_to_train_on(api, rivals):
    rows, labels = customers(3, 60)
    ids = column(api.predict(rivals, rows).json()["predictions"], "id")
    problem(api.post(f"/models/{rivals}/log/dataset", json={"name": rivals}), 409, "no_outcomes")
    tell(api, rivals, ids[:50], labels[:50]).raise_for_status()

    job = api.finished(api.post(f"/models/{rivals}/log/dataset", json={"name": rivals}))
    assert job["result"] == {"dataset": rivals, "rows": 50}
    stored = api.get(f"/datasets/{rivals}/rows").json()["items"]
    assert stored == [{**row, "late": label} for row, label in zip(rows[:50], labels, strict=False)]
    problem(api.post(f"/models/{rivals}/log/dataset", json={"name": rivals}), 409, "dataset_exists")

    api.delete(f"/jobs/{job['id']}").raise_for_status()
    api.train_quickly(rivals, dataset=rivals, target="late")
    assert "flatter" in api.finished(api.post(f"/models/{rivals}/replay", json={"version": 3}))["warnings"][0]


def test_each_request_s_spelling_applies_to_its_own_rows_in_the_dataset(api, rivals):
    def send(query, line):
        body = f"id;debt;noise;area;day\n{line}\n"
        return api.post(f"/models/{rivals}/predict?id_column=id&{query}", content=body, headers=CSV)

    send("decimal=,&day_first=true&missing=-1", "a;1.500;-1;01;03/04/2026").raise_for_status()
    api.predict(rivals, [{"debt": 1.234, "noise": -1, "area": "02", "day": "2026-01-02"}], ids=["b"]).raise_for_status()
    send("day_first=false", "c;2.5;0;75;03/04/2026").raise_for_status()
    assert "id is missing" in problem(send("", ";2.5;0;75;03/04/2026"), 422, "invalid_id")["detail"]
    tell(api, rivals, "abc", [0, 1, 0]).raise_for_status()

    api.finished(api.post(f"/models/{rivals}/log/dataset", json={"name": rivals}))
    assert [list(row.values()) for row in api.get(f"/datasets/{rivals}/rows").json()["items"]] == [
        [1500, None, "01", "2026-04-03", 0],
        [1.234, -1, "02", "2026-01-02", 1],
        [2.5, 0, "75", "2026-03-04", 0],
    ]


def challenge(api, name, share, version=2):
    body = {"version": 1, "challenger": {"version": version, "share": share}}
    return api.put(f"/models/{name}/aliases/default", json=body)


def test_a_routing_key_keeps_its_side_and_a_larger_share_only_adds_keys(api, rivals):
    def sides():
        ask, body = f"/models/{rivals}/predict", {"rows": customers(4, 1)[0]}
        return [api.post(ask, json=body, headers={"X-Routing-Key": f"k{key}"}).json()["version"] for key in range(200)]

    assert '"debt"' in challenge(api, rivals, 0.2).json()["warnings"][0]
    few = sides()
    assert few == sides()
    assert 12 <= Counter(few)[2] <= 72
    challenge(api, rivals, 0.7).raise_for_status()
    many = sides()
    assert 105 <= Counter(many)[2] <= 172
    assert all(before <= after for before, after in zip(few, many, strict=True))


def test_a_trial_is_judged_on_its_own_requests_and_ends_with_a_promotion(api, rivals):
    rows, labels = customers(5, 610)
    ids = column(api.predict(rivals, rows[600:]).json()["predictions"], "id")
    challenge(api, rivals, 0.5).raise_for_status()
    answers = [api.predict(rivals, rows[start : start + 5]).json() for start in range(0, 600, 5)]
    ids = [each["id"] for answer in answers for each in answer["predictions"]] + ids
    tell(api, rivals, ids, labels).raise_for_status()

    assert {api.predict(rivals, rows[:1], 1).json()["version"] for _ in range(20)} == {1}
    assert api.get(f"/models/{rivals}").json()["challengers"] == {"default": {"version": 2, "share": 0.5}}
    assert "End the trial" in problem(api.delete(f"/models/{rivals}/versions/2"), 409, "in_use")["detail"]
    (contest,) = api.get(f"/models/{rivals}/performance").json()["challengers"]
    requests = Counter(column(answers, "version"))
    assert (contest["champion"]["rows"], contest["challenger"]["rows"]) == (5 * requests[1], 5 * requests[2])
    assert (contest["is_running"], contest["better"]) == (True, 2)

    api.put(f"/models/{rivals}/aliases/default", json={"version": 2}).raise_for_status()
    assert api.get(f"/models/{rivals}").json()["challengers"] == {}
    assert not api.get(f"/models/{rivals}/performance").json()["challengers"][0]["is_running"]
    actions = column(api.get("/events", params={"model": rivals}).json()["items"], "action")
    assert actions[:4] == ["promoted", "challenger_removed", "outcomes_added", "challenger_set"]
    assert actions[4] == "alias_set", "version 1 was served already, so starting the trial promoted nothing"


def test_a_challenger_that_is_held_back_says_why(api, name):
    api.train_quickly(name, ignore=["sepal_width"])
    api.train_quickly(name)
    (reason,) = api.get(f"/models/{name}/versions/2").json()["held_back"]
    assert f"The challenger is held back. {reason}" in challenge(api, name, 0.1).json()["warnings"]


def test_a_challenger_must_be_another_version_that_exists(api, rivals):
    problem(challenge(api, rivals, 0.1, version=1), 422, "invalid_challenger")
    problem(challenge(api, rivals, 0.1, version=9), 404, "version_not_found")
    problem(challenge(api, rivals, 1.5), 422)
    assert api.get(f"/models/{rivals}").json()["aliases"] == {}
