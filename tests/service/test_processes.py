"""Servers and workers as separate processes, started and stopped as an operator would."""

import json
import os
import subprocess
import sys
from http.client import HTTPConnection

import psutil
import pytest

from tests.service.harness import iris_csv, is_gone, problem, until


@pytest.fixture(scope="module")
def split(new_deployment):
    """Two API processes behind one port, a key from the settings, and no worker yet."""
    with new_deployment(api_key="a-key-for-tests") as deployment:
        server = deployment.serve("--no-worker", "--processes", "2")
        api = server.client("a-key-for-tests")
        api.headers["Connection"] = "close"
        api.upload("iris", iris_csv()).raise_for_status()
        yield deployment, server, api


@pytest.mark.slow
def test_a_job_outlives_workers_that_stop_or_die_and_ends_when_cancelled(split):
    deployment, _, api = split
    job = api.submit_slow("slow")

    stopped = deployment.worker()
    until(lambda: api.reached(job, "running", attempt=1))
    children = stopped.descendants()
    assert stopped.stop() == 0
    assert api.job(job)["state"] == "queued"

    killed = deployment.worker()
    until(lambda: api.reached(job, "running", attempt=2))
    children += killed.descendants()
    killed.popen.kill()
    until(lambda: all(map(is_gone, children)))
    deployment.expire_lease(job)

    last = deployment.worker()
    until(lambda: api.reached(job, "running", attempt=3))
    child = last.child()
    api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
    until(lambda: is_gone(child))
    assert api.job(job)["state"] == "cancelled"
    assert not any(job["id"] in folder for folder in deployment.stored_folders())
    last.stop()


@pytest.mark.slow
def test_a_new_version_and_its_deletion_reach_every_process(split):
    deployment, server, api = split
    worker = deployment.worker()
    api.train_quickly("iris")
    assert {api.predict("iris").status_code for _ in range(20)} == {200}
    problem(server.api.predict("iris"), 401)
    api.delete("/models/iris").raise_for_status()
    until(lambda: {api.predict("iris").status_code for _ in range(20)} == {404})
    worker.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "code"), [({"max_job_seconds": 0.2}, "time_limit"), ({"max_job_memory_bytes": 2**20}, "memory_limit")]
)
def test_each_job_past_a_limit_fails_with_that_cause(split, name, limit, code):
    deployment, _, api = split
    worker = deployment.worker(**limit)
    for _ in range(2):
        job = api.job(api.submit_slow(name), wait=300)
        assert (job["state"], job["error_code"], job["attempt"]) == ("failed", code, 1)
    worker.stop()


@pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's scheduling")
def test_a_job_is_scheduled_as_its_server_is_while_predictions_arrive(server):
    def scheduling(process):
        return process.nice(), os.sched_getscheduler(process.pid), os.getsid(process.pid), process.cpu_affinity()

    server.api.predict("iris").raise_for_status()
    server.api.train_quickly("fairly-scheduled")
    own = scheduling(psutil.Process(server.popen.pid))
    assert server.child()
    assert all(scheduling(child) == own for child in server.descendants())


@pytest.mark.slow
def test_a_stopping_server_answers_its_long_polls(deployment):
    server = deployment.serve("--no-worker")
    job = server.api.submit_slow("waiting")
    poll = HTTPConnection(server.api.base_url.host, server.api.base_url.port)
    poll.request("GET", f"/api/v1/jobs/{job['id']}?wait=600")
    server.api.job(job)  # Once this is answered, the poll has arrived too.

    assert server.stop() == 0
    assert json.load(poll.getresponse())["state"] == "queued"


@pytest.mark.slow
def test_a_bad_setting_is_explained_without_a_traceback(deployment):
    failed = deployment.run("serve", threads="many")
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: TALLYWOOD_THREADS")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("app.cli", {"numba", "polars", "fastapi", "sqlalchemy"}),
        ("app.api.application", {"sklearn", "scipy.stats"}),
        ("app.worker.handlers", {"sklearn", "fastapi"}),
    ],
)
def test_no_process_starts_by_importing_what_it_does_not_need(module, unneeded):
    script = f"import sys, {module}; print({unneeded} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
