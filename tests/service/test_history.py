"""GET /events: who changed what."""

import pytest

from app.scopes import KeyScope
from app.services import history, keys, registry
from tests.service.harness import PATIENCE_SECONDS, diabetes_csv, iris_csv, problem

CONFIGURED = "a-key-from-the-settings-0123456789"


def events(api, **query):
    """The oldest first."""
    return api.get("/events", params=query).raise_for_status().json()["items"][::-1]


def fields(found, *names):
    return [tuple(event[name] for name in names) for event in found]


@pytest.mark.slow
def test_only_admins_read_who_did_what_and_it_outlives_the_model_the_job_and_the_key(deployment, name):
    server, backend = deployment.serve(api_key=CONFIGURED), deployment.backend()
    nightly_id, nightly_key = keys.create(backend, "nightly", KeyScope.ADMIN)
    api, nightly = server.client(CONFIGURED), server.client(nightly_key)
    operator = server.client(keys.create(backend, "operator", KeyScope.ADMIN)[1])
    api.upload("iris", iris_csv()).raise_for_status()
    job = nightly.train_quickly(name, algorithm="online_forest")
    operator.finished(operator.post(f"/models/{name}/update", json={"dataset": "iris"}))
    file = api.get(f"/models/{name}/versions/1/file").content
    nightly.post(f"/models/{name}/import", files={"file": file}, data={"promote": "false"}).raise_for_status()
    operator.put(f"/models/{name}/aliases/default", json={"version": 3}).raise_for_status()
    nightly.delete(f"/models/{name}/versions/1").raise_for_status()
    operator.delete(f"/models/{name}").raise_for_status()
    api.delete(f"/jobs/{job['id']}").raise_for_status()
    keys.revoke(backend, nightly_id)
    found = events(api, model=name)

    assert fields(found, "action", "version", "key_name") == [
        ("trained", 1, "nightly"),
        ("promoted", 1, "nightly"),
        ("updated", 2, "operator"),
        ("promoted", 2, "operator"),
        ("imported", 3, "nightly"),
        ("promoted", 3, "operator"),
        ("deleted", 1, "nightly"),
        ("deleted", None, "operator"),
    ]
    assert (found[0]["key"], found[0]["job"], found[0]["new"]["dataset"]) == (nightly_id, job["id"], "iris")
    assert fields(found[1:6:2], "old", "new") == [(None, 1), (1, 2), (2, 3)]
    assert (found[6]["old"]["algorithm"], found[6]["new"]) == ("online_forest", None)
    assert found[7]["old"] == {"versions": [2, 3], "aliases": {"default": 3}, "served": 3}
    assert sorted(times := [event["created_at"] for event in found]) == times
    assert fields(events(api)[:1], "action", "key") == [("dataset_uploaded", "TALLYWOOD_API_KEY")]
    problem(server.client(keys.create(backend, "shop", KeyScope.PREDICT)[1]).get("/events"), 403)


def test_every_change_of_an_alias_or_of_the_served_version_is_there(api, name):
    api.train_quickly(name)
    api.train_quickly(name)
    for alias, number in [("trial", 1), ("trial", 2), ("trial", 2), ("default", 1)]:
        api.put(f"/models/{name}/aliases/{alias}", json={"version": number}).raise_for_status()
    for path in ("aliases/trial", "aliases/default", "versions/2"):
        api.delete(f"/models/{name}/{path}").raise_for_status()
    found = [event for event in events(api, model=name)[4:] if event["action"] != "deleted"]

    assert fields(found, "action", "subject", "old", "new") == [
        ("alias_set", "trial", None, 1),
        ("alias_set", "trial", 1, 2),
        ("promoted", "default", 2, 1),
        ("alias_deleted", "trial", 2, None),
        ("alias_deleted", "default", 1, None),
        ("fell_back", None, 1, 2),
        ("fell_back", None, 2, 1),
    ]


def test_a_version_that_is_held_back_is_recorded_once_with_its_reasons(api, name):
    api.train_quickly(name, ignore=["sepal_width"])
    api.train_quickly(name)
    *_, trained, held = found = events(api, model=name)

    assert (len(found), trained["action"], held["action"]) == (4, "trained", "held_back")
    assert "sepal_width" in held["new"][0]


def test_what_was_refused_or_failed_leaves_no_event(api, name):
    api.upload("diabetes", diabetes_csv()).raise_for_status()
    failing = api.submit(name, "diabetes", "progression", algorithm="gradient_boosting", params={"learning_rate": 5})
    assert api.job(failing.json(), wait=PATIENCE_SECONDS)["state"] == "failed"
    problem(api.delete(f"/models/{name}"), 404)

    assert events(api, model=name) == []


def test_a_change_whose_event_cannot_be_written_is_not_made(api, name, shared_deployment, monkeypatch):
    api.train_quickly(name)
    monkeypatch.setattr(history, "now", lambda session: None)
    with pytest.raises(Exception, match="created_at"):
        registry.remove_model(shared_deployment.backend(), name)

    assert api.get(f"/models/{name}").json()["default_version"] == 1


def test_the_whole_history_is_paged_and_has_datasets_too(api, name):
    sha256 = api.upload(name, iris_csv()).json()["sha256"]
    api.delete(f"/datasets/{name}").raise_for_status()
    pages = [api.get("/events", params={"limit": 1, "offset": offset}).json() for offset in (1, 0)]
    content = {"rows": 150, "sha256": sha256}

    assert fields([page["items"][0] for page in pages], "action", "subject", "old", "new") == [
        ("dataset_uploaded", name, None, content),
        ("dataset_deleted", name, content, None),
    ]
    assert pages[0]["total"] > 2


def test_a_name_that_no_model_could_have_is_refused(api):
    problem(api.get("/events", params={"model": "no\0name"}), 422)
