import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.harness import FLOWER, as_csv, iris_csv, problem, until


def served(api, name, version=None):
    return api.predict(name, version=version).json()["version"]


def test_training_answers_with_a_job_that_can_be_followed(api, server, name):
    response = api.submit(name)

    assert response.status_code == 202
    expected = {"state": "queued", "progress": 0.0, "model": name, "version": 1, "error": None}
    assert response.json().items() >= expected.items()
    job = api.get(server.url + response.headers["location"], params={"wait": 300}).json()
    assert (job["state"], job["progress"]) == ("succeeded", 1.0)
    assert job in api.get("/jobs", params={"state": "succeeded"}).json()["items"]
    problem(api.post(f"/jobs/{job['id']}/cancel"), 409, "job_finished")


def test_a_version_records_how_it_was_made(api):
    version = api.get("/models/iris/versions/1").json()

    assert (version["algorithm"], version["dataset"], version["seed"]) == ("flt", "iris", 0)
    assert version["dataset_hash"] == hashlib.sha256(iris_csv()).hexdigest()
    assert version["params"]["n_estimators"] == version["n_trees"]
    assert [column["name"] for column in version["columns"]] == list(FLOWER)
    assert version["classes"] == ["setosa", "versicolor", "virginica"]
    assert version["metrics"]["method"] == "cross_validation"
    assert 0.9 < version["metrics"]["accuracy"] < 1
    assert version["training_seconds"] > 0


def test_a_version_has_a_report_and_readable_trees(api):
    assert api.get("/models/iris/versions/1/report").json()["importance"]
    assert api.get("/models/iris/versions/1/trees/0").json()["nodes"][0]["condition"]["column"] in FLOWER
    problem(api.get("/models/iris/versions/1/trees/100000"), 404)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"target": "specis"}, "species"),
        ({"algorithm": "magic"}, "flt"),
        ({"params": {"n_trees": 5}}, "n_trees"),
        ({"params": {"n_estimators": 0}}, "n_estimators"),
        ({"parameters": {}}, "parameters"),
        ({"seed": 10**30}, "seed"),
    ],
)
def test_what_can_be_known_at_once_is_refused_at_once(api, name, change, named):
    assert named in problem(api.submit(name, **change), 422)["detail"]
    problem(api.get(f"/models/{name}"), 404)


@pytest.mark.parametrize(
    "value", ["NaN", "1e999", '"\\ud800"', "[" * 400 + "]" * 400, "[" * 100_000], ids=lambda value: value[:8]
)
def test_json_that_cannot_be_stored_is_refused(api, value):
    body = f'{{"name": "a", "dataset": "iris", "target": "species", "params": {{"max_depth": {value}}}}}'
    problem(api.post("/models", content=body), 422)


def test_a_name_keeps_its_target(api):
    problem(api.submit("iris", target="petal_width"), 409, "target_mismatch")


def test_the_newest_version_is_served_until_an_alias_says_otherwise(api, name):
    api.train_quickly(name)
    assert served(api, name) == 1
    api.train_quickly(name)
    assert served(api, name) == 2

    api.put(f"/models/{name}/aliases/default", json={"version": 1}).raise_for_status()
    api.put(f"/models/{name}/aliases/next", json={"version": 2}).raise_for_status()
    assert (served(api, name), served(api, name, "next"), served(api, name, 2)) == (1, 2, 2)
    model = api.get(f"/models/{name}").json()
    assert (model["default_version"], model["aliases"]) == (1, {"default": 1, "next": 2})
    assert model in api.get("/models", params={"limit": 1000}).json()["items"]

    problem(api.delete(f"/models/{name}/versions/1"), 409, "in_use")
    problem(api.put(f"/models/{name}/aliases/next", json={"version": 3}), 404)
    problem(api.put(f"/models/{name}/aliases/7", json={"version": 1}), 422)
    api.delete(f"/models/{name}/aliases/default").raise_for_status()
    assert served(api, name) == 2


def test_a_version_number_is_never_used_twice(api, name, shared_deployment):
    jobs = [api.train_quickly(name), api.train_quickly(name)]
    api.delete(f"/models/{name}/versions/2").raise_for_status()
    assert served(api, name) == 1
    jobs.append(api.train_quickly(name))
    api.delete(f"/models/{name}").raise_for_status()

    problem(api.predict(name), 404)
    until(lambda: not {f"{job['id']}-1" for job in jobs} & shared_deployment.stored_folders())
    assert [job["version"] for job in [*jobs, api.train_quickly(name)]] == [1, 2, 3, 4]


def test_requests_at_the_same_moment_get_distinct_versions(api, name):
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(api.train_quickly, [name] * 16))

    assert sorted(job["version"] for job in jobs) == list(range(1, 17))
    assert {job["attempt"] for job in jobs} == {1}


def test_a_retry_with_the_same_idempotency_key_makes_no_second_version(api, name):
    headers = {"Idempotency-Key": name}
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: api.train_quickly(name, headers=headers), range(4)))

    assert len({job["id"] for job in jobs}) == 1
    assert len(api.get(f"/models/{name}").json()["versions"]) == 1
    problem(api.submit(name, seed=1, headers=headers), 409, "idempotency_key_reused")


def test_metrics_come_from_the_validation_dataset(api, name):
    labels = ["setosa", "setosa", "setosa", "virginica"]
    api.upload(name, as_csv([*FLOWER, "species"], [[*FLOWER.values(), label] for label in labels]))
    api.train(name, validation_dataset=name)

    assert api.get(f"/models/{name}/versions/1").json()["metrics"]["accuracy"] == 0.75


def test_the_training_rows_as_a_validation_dataset_draw_a_warning_under_any_name(api, name):
    api.upload(name, iris_csv())
    job = api.train(name, validation_dataset=name, params={"n_estimators": 3})

    assert "holds the training rows" in job["warnings"][0]
    assert api.get(f"/models/{name}/versions/1").json()["warnings"] == job["warnings"]


def test_a_failed_job_names_the_bad_cell_and_leaves_no_model(api, name):
    api.upload(name, as_csv([*FLOWER, "species"], [["wide", 1, 1, 1, "setosa"]] * 2), header="true")
    job = api.job(api.submit(name, validation_dataset=name).json(), wait=300)

    assert (job["state"], job["attempt"]) == ("failed", 1)
    assert "wide" in job["error"]
    assert (job["errors"][0]["line"], job["errors"][0]["column"]) == (2, "sepal_length")
    problem(api.get(f"/models/{name}"), 404)


def test_a_monotonic_constraint_holds_when_served_and_is_refused_where_it_could_not(api, name):
    measured, *others = FLOWER
    request = {"target": measured, "algorithm": "extra_trees", "evaluation": "none"}
    api.train(name, params={"n_estimators": 10, "monotonic_cst": {others[1]: 1}}, **request)
    rows = [{**FLOWER, "species": "versicolor", others[1]: step / 10} for step in range(10, 70)]
    values = [each["value"] for each in api.predict(name, rows).json()["predictions"]]

    assert values == sorted(values) != sorted(values, reverse=True)
    refusal = problem(api.submit(name, params={"monotonic_cst": {"species": 1}}, **request), 422, "invalid_params")
    assert 'names "species"' in refusal["detail"]
