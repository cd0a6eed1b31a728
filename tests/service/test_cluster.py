"""Two servers and two workers on one database and one storage."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from app.scopes import KeyScope
from app.services import keys
from tests.service.harness import at_once, iris_csv, until

pytestmark = pytest.mark.slow

KEY = "a-key-for-tests"


@pytest.fixture(scope="module")
def cluster(new_deployment):
    """All four start at the same moment, on a database that has no tables yet."""
    with new_deployment(api_key=KEY, threads=1) as deployment:
        serve = partial(deployment.serve, "--no-worker")
        started = at_once(serve, serve, deployment.worker, deployment.worker)
        started[0].client(KEY).upload("iris", iris_csv()).raise_for_status()
        yield deployment, started[:2], started[2:]


def test_200_jobs_from_20_clients_each_run_once_with_distinct_versions(cluster, name):
    deployment, servers, workers = cluster

    def client(number):
        with servers[number % 2].client(KEY) as api:
            responses = [api.submit_quick(name) for _ in range(10)]
            return [api.finished(response) for response in responses]

    jobs = [job for batch in at_once(*(partial(client, number) for number in range(20))) for job in batch]

    assert sorted(job["version"] for job in jobs) == list(range(1, 201))
    assert {job["attempt"] for job in jobs} == {1}
    logs = [worker.log for worker in workers]
    runners = Counter(tuple(job["id"] in log for log in logs) for job in jobs)
    assert runners.keys() == {(True, False), (False, True)}
    versions = servers[0].client(KEY).get(f"/models/{name}").json()["versions"]
    assert {version["job"] for version in versions if version["state"] == "ready"} == {job["id"] for job in jobs}
    deployment.await_tidiness()


@contextmanager
def predicting(apis, name):
    """Predict without pause through each client, and fail if any request does."""
    done = threading.Event()

    def repeat(api):
        while not done.is_set():
            assert (response := api.predict(name)).status_code == 200, response.text

    with ThreadPoolExecutor(len(apis)) as pool:
        callers = [pool.submit(repeat, api) for api in apis]
        try:
            yield
        finally:
            done.set()
    for caller in callers:
        caller.result()


def test_versions_aliases_and_deletions_reach_every_server_and_no_request_fails(cluster, name):
    _, servers, _ = cluster
    admin, other = (server.client(KEY) for server in servers)

    def await_served(version):
        assert admin.predict(name).json()["version"] == version
        until(lambda: other.predict(name).json()["version"] == version)

    admin.train_quickly(name)
    with predicting([server.client(KEY) for server in servers], name):
        for newest in (2, 3, 4):
            admin.train_quickly(name)
            await_served(newest)
        for chosen in (2, 1):
            admin.put(f"/models/{name}/aliases/default", json={"version": chosen}).raise_for_status()
            await_served(chosen)
        admin.delete(f"/models/{name}/aliases/default").raise_for_status()
        for deleted in (4, 3, 2):
            admin.delete(f"/models/{name}/versions/{deleted}").raise_for_status()
            await_served(deleted - 1)
    admin.delete(f"/models/{name}").raise_for_status()
    until(lambda: other.predict(name).status_code == 404)


def test_a_key_works_everywhere_at_once_and_nowhere_once_revoked(cluster):
    deployment, servers, _ = cluster
    backend = deployment.backend()
    key_id, key = keys.create(backend, "brief", KeyScope.ADMIN)
    apis = [server.client(key) for server in servers]

    assert [api.get("/datasets").status_code for api in apis] == [200, 200]
    keys.revoke(backend, key_id)
    until(lambda: [api.get("/datasets").status_code for api in apis] == [401, 401])
