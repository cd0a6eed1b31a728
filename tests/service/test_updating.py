"""POST /models/{name}/update."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.jobs import leases, queue
from app.jobs.queue import Outcome
from app.services import registry
from app.storage import MODEL_FILE
from tallywood.ensemble.model import Model
from tests.service.harness import FLOWER, PATIENCE_SECONDS, as_csv, iris_csv, problem


def flowers(species, size):
    return as_csv([*FLOWER, "species"], [[size + row / 100] * 4 + [species] for row in range(60)])


def update(api, name, dataset):
    return api.post(f"/models/{name}/update", json={"dataset": dataset})


@pytest.mark.slow
def test_concurrent_updates_each_build_on_the_one_before(deployment):
    api = deployment.serve(concurrent_jobs=2).api
    sizes = {"giant": 20, "huge": 40, "vast": 60, "immense": 80}
    api.upload("iris", iris_csv()).raise_for_status()
    for species, size in sizes.items():
        api.upload(species, flowers(species, size)).raise_for_status()
    api.submit("garden", algorithm="online_forest").raise_for_status()
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda species: update(api, "garden", species), sizes))
    assert sorted(api.finished(response)["version"] for response in responses) == [2, 3, 4, 5]

    versions = api.get("/models/garden").json()["versions"]
    assert [version["updated_from"] for version in versions] == [None, 1, 2, 3, 4]
    assert versions[-1]["metrics"]["method"] == "before_update"
    assert versions[-1]["metrics"]["accuracy"] == 0
    version = api.get("/models/garden/versions/5").json()
    assert set(version["classes"]) == {"setosa", "versicolor", "virginica", *sizes}
    assert api.predict("garden").json()["version"] == 5
    backend = deployment.backend()
    with backend.database.read() as session:
        stored = backend.artifacts.read(registry.find(session, "garden", None).folder, MODEL_FILE)
    assert Model.load(stored).ensemble.members.rows_learnt == 150 + 4 * 60


def test_a_failed_update_is_skipped_and_a_pinned_default_stays(api, name):
    api.train_quickly(name, algorithm="online_forest")
    api.put(f"/models/{name}/aliases/default", json={"version": 1}).raise_for_status()
    api.upload(name, as_csv([*FLOWER, "species"], [[1, 2, 3, 4, "setosa"], [1, "wide", 3, 4, "setosa"]]))
    first, bad, last = (update(api, name, dataset) for dataset in ("iris", name, "iris"))
    failed = api.job(bad.json(), wait=PATIENCE_SECONDS)
    assert (failed["state"], failed["errors"][0]["line"], failed["errors"][0]["column"]) == ("failed", 3, "sepal_width")
    version = api.get(f"/models/{name}/versions/{api.finished(last)['version']}").json()
    assert (version["version"], version["updated_from"]) == (4, first.json()["version"])
    assert api.predict(name).json()["version"] == 1


def test_an_update_that_cannot_work_is_refused_at_once(api, name):
    problem(update(api, name, "iris"), 404, "model_not_found")
    problem(update(api, "iris", "iris"), 422, "not_updatable")
    api.train_quickly(name, algorithm="online_forest")
    problem(update(api, name, "nothing"), 404)
    api.upload(name, as_csv(list(FLOWER), [[1, 2, 3, 4], [2, 3, 4, 5]])).raise_for_status()
    assert "species" in problem(update(api, name, name), 422, "missing_column")["detail"]


def test_an_update_waits_for_earlier_versions_of_its_own_model_only(deployment):
    backend = deployment.backend()

    def submit(kind, name):
        def order(session, job_id):
            version = registry.add_version(session, name, {"target": "y", "task": "regression"}, job_id)
            return queue.Order(kind, {}, {}, name, version.number)

        return queue.submit(backend, None, None, order).id

    training, waiting, other = submit("train", "a"), submit("update", "a"), submit("update", "b")
    first = leases.claim_next(backend)
    assert (first.job_id, leases.claim_next(backend).job_id, leases.claim_next(backend)) == (training, other, None)
    leases.publish(backend, first, Outcome())
    claim = leases.claim_next(backend)
    base = claim.inputs["model"]
    assert (claim.job_id, base["folder"], base["version"]) == (waiting, first.folder, 1)
