"""The prediction log, through HTTP: ids, lookups, erasure and retention."""

import io
from urllib.parse import quote

import polars as pl
import pytest
from fsspec.core import url_to_fs

from tests.service.harness import FLOWER, as_csv, problem, until

CSV = {"Content-Type": "text/csv"}


@pytest.fixture
def logged(api, name):
    """A model that keeps rows."""
    api.train_quickly(name)
    api.put(f"/models/{name}/logging", json={"keep": "rows"}).raise_for_status()
    return name


def entry(api, name, entry_id):
    return api.get(f"/models/{name}/log/{quote(entry_id, safe='')}")


def stored_text(deployment):
    """Every value in every file of every log, unpacked."""
    root = deployment.settings.get("storage_url") or deployment.settings["data_dir"]
    files, path = url_to_fs(f"{root}/artifacts", use_listings_cache=False)
    texts = []
    for file in files.find(path):
        if file.endswith(("entries.parquet", "rows.parquet")):
            try:
                texts.append(pl.read_parquet(io.BytesIO(files.cat_file(file))).write_csv())
            except FileNotFoundError:  # Merged into another meanwhile.
                return stored_text(deployment)
    return "".join(texts)


def test_the_log_is_off_until_asked_for(api, name):
    api.train_quickly(name)
    answer = api.predict(name, ids=["a"]).json()

    assert api.get(f"/models/{name}/logging").json() == {"keep": "nothing", "days": 30}
    assert "id" not in answer["predictions"][0]
    assert "log is off" in answer["warnings"][0]
    problem(entry(api, name, "a"), 404, "prediction_not_found")
    problem(api.post(f"/models/{name}/outcomes", json={"outcomes": [{"id": "a", "actual": "setosa"}]}), 409, "no_log")
    assert api.get(f"/models/{name}/performance").json()["versions"] == []


def test_an_entry_holds_the_answer_and_the_cells_as_they_were_sent(api, logged):
    row = {**FLOWER, "sepal_width": "3.50", "petal_width": None, "shop": "Köln\n"}
    (prediction,) = api.predict(logged, [row]).json()["predictions"]
    found = entry(api, logged, prediction.pop("id")).json()
    assert (found["version"], found["answer"], found["row"], found["repeats"]) == (1, prediction, row, [])

    api.put(f"/models/{logged}/logging", json={"keep": "answers", "days": 7}).raise_for_status()
    api.predict(logged, [row], ids=[17]).raise_for_status()
    assert entry(api, logged, "17").json()["row"] is None
    assert api.put(f"/models/{logged}/logging", json={"keep": "nothing"}).json() == {"keep": "nothing", "days": 7}
    assert "id" not in api.predict(logged).json()["predictions"][0]
    latest = api.get("/events", params={"model": logged}).json()["items"][0]
    assert (latest["action"], latest["old"]["keep"], latest["new"]["keep"]) == ("logging_set", "answers", "nothing")


@pytest.mark.parametrize(("count", "options"), [(3, {}), (3, {"votes": True}), (30_000, {})])
def test_each_row_of_a_request_has_its_own_entry(api, logged, count, options):
    rows = [{**FLOWER, "petal_length": 1 + 5 * number / count} for number in range(count)]
    predictions = api.predict(logged, rows, **options).json()["predictions"]

    assert len({each["id"] for each in predictions}) == count
    for place in (0, count // 2, -1):
        found = entry(api, logged, predictions[place]["id"]).json()
        assert (found["row"], found["answer"]["probabilities"]) == (rows[place], predictions[place]["probabilities"])


@pytest.mark.parametrize("count", [2, 2_000])
def test_csv_is_logged_with_ids_of_its_own_or_of_the_service(api, logged, count):
    body = as_csv(["order", *FLOWER], [[f"00{number}", 5.1, 3.5, number, 0.2] for number in range(count)])
    own, given = (
        api.post(f"/models/{logged}/predict", params=query, content=body, headers=CSV).json()["predictions"]
        for query in ({"id_column": "order"}, {})
    )
    cells = {"sepal_length": "5.1", "sepal_width": "3.5", "petal_length": "1", "petal_width": "0.2"}

    assert [each["id"] for each in own] == [f"00{number}" for number in range(count)]
    assert entry(api, logged, "001").json()["row"] == cells
    assert entry(api, logged, given[1]["id"]).json()["row"] == {"order": "001", **cells}
    problem(api.post(f"/models/{logged}/predict?id_column=ordre", content=body, headers=CSV), 422, "missing_column")


def test_open_inference_is_logged_and_gives_the_ids_as_a_tensor(api, server, logged):
    def ids(rows, *more, **fields):
        matrix = {"name": "rows", "datatype": "FP64", "shape": [rows, 4], "data": [*FLOWER.values()] * rows}
        answer = api.post(f"{server.url}/v2/models/{logged}/infer", json={"inputs": [matrix, *more], **fields})
        return {each["name"]: each["data"] for each in answer.json()["outputs"]}["id"]

    made = ids(2, id="for-the-request")
    assert ids(1, id="alone") == ["alone"]
    assert ids(2, {"name": "ids", "datatype": "BYTES", "shape": [2], "data": ["x", "y"]}) == ["x", "y"]
    for each in (*made, "alone", "y"):
        found = entry(api, logged, each).json()
        assert (found["row"], found["answer"]["label"]) == (FLOWER, "setosa")


def test_a_repeated_id_never_overwrites(api, logged):
    rows = [{**FLOWER, "petal_length": length} for length in (1, 2, 3)]
    api.predict(logged, rows[:2], ids=["a/b ?#é", "a/b ?#é"]).raise_for_status()
    entry(api, logged, "a/b ?#é").raise_for_status()
    api.predict(logged, rows[2:], ids=["a/b ?#é"]).raise_for_status()

    found = entry(api, logged, "a/b ?#é").json()
    assert [each["row"] for each in (found, *found["repeats"])] == rows


def test_ids_that_could_not_be_asked_for_are_refused_and_nothing_is_logged(api, logged):
    for ids in ([], ["a", "b"], [""], [" a"], ["a/"], [".."], ["a\n"], ["a" * 201]):
        problem(api.predict(logged, ids=ids), 422, "invalid_id")
    problem(api.predict(logged, [{**FLOWER, "petal_width": "wide"}]), 422)
    assert api.get(f"/models/{logged}/performance").json()["versions"] == []


def test_erasing_an_id_leaves_none_of_it_anywhere(api, server, shared_deployment, logged):
    secret, other = f"{logged}-erased", f"{logged}-stays"
    for _ in range(2):
        rows = [{**FLOWER, "note": f"cell-of-{each}"} for each in (secret, other)]
        api.predict(logged, rows, ids=[secret, other]).raise_for_status()
        api.post(f"/models/{logged}/outcomes", json={"outcomes": [{"id": secret, "actual": "setosa"}]})
    assert f"cell-of-{secret}" in stored_text(shared_deployment)

    assert api.delete(f"/models/{logged}/log/{secret}").status_code == 204
    events = api.get("/events", params={"model": logged})
    assert secret not in stored_text(shared_deployment) + events.text + server.log
    assert [each["action"] for each in events.json()["items"]].count("log_erased") == 1
    assert len(entry(api, logged, other).json()["repeats"]) == 1
    problem(entry(api, logged, secret), 404)
    problem(api.delete(f"/models/{logged}/log/{secret}"), 404)

    api.predict(logged, ids=[secret]).raise_for_status()
    assert entry(api, logged, secret).json()["actual"] is None


def test_expired_entries_are_hidden_at_once_and_then_removed(api, shared_deployment, logged):
    api.predict(logged, ids=[f"{logged}-old"]).raise_for_status()
    entry(api, logged, f"{logged}-old").raise_for_status()
    api.put(f"/models/{logged}/logging", json={"keep": "rows", "days": 1e-9}).raise_for_status()

    problem(entry(api, logged, f"{logged}-old"), 404)
    until(lambda: f"{logged}-old" not in stored_text(shared_deployment))


def test_a_deleted_model_takes_its_log_along(api, shared_deployment, logged):
    api.predict(logged, ids=[f"{logged}-stored"]).raise_for_status()
    entry(api, logged, f"{logged}-stored").raise_for_status()
    api.predict(logged, ids=[f"{logged}-waiting"]).raise_for_status()
    api.delete(f"/models/{logged}").raise_for_status()
    api.train_quickly(logged)

    assert api.get(f"/models/{logged}/logging").json()["keep"] == "nothing"
    problem(entry(api, logged, f"{logged}-waiting"), 404)
    assert logged not in stored_text(shared_deployment)
