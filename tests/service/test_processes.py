"""Servers and workers as separate processes, started and stopped as an operator would."""

import json
import subprocess
import sys
from http.client import HTTPConnection

import pytest

from tests.service.harness import iris_csv, is_gone, problem, until


@pytest.fixture(scope="module")
def split(new_deployment):
    """Two API processes behind one port, a key from the settings, and no worker yet."""
    with new_deployment(api_key="a-key-for-tests", lease_seconds=2) as deployment:
        server = deployment.serve("--no-worker", "--processes", "2")
        api = server.client("a-key-for-tests")
        api.headers["Connection"] = "close"
        until(lambda: api.upload("iris", iris_csv()).is_success)
        yield deployment, server, api


def test_a_job_outlives_workers_that_stop_or_die_and_ends_when_cancelled(split):
    deployment, _, api = split
    job = api.submit_slow("slow")

    def started(attempt):
        return (state := api.job(job))["attempt"] == attempt and state["state"] == "running"

    stopped = deployment.worker()
    until(lambda: started(1))
    children = stopped.descendants()
    assert stopped.stop() == 0
    assert api.job(job)["state"] == "queued"

    killed = deployment.worker()
    until(lambda: started(2))
    children += killed.descendants()
    killed.popen.kill()
    until(lambda: all(map(is_gone, children)))

    last = deployment.worker()
    until(lambda: started(3))
    busiest = max(last.descendants(), key=lambda child: child.memory_info().rss)
    api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
    until(lambda: is_gone(busiest))
    assert api.job(job)["state"] == "cancelled"
    assert not any(job["id"] in folder for folder in deployment.stored_folders())
    last.stop()


def test_a_job_past_its_time_fails_and_the_next_reaches_every_process(split):
    deployment, server, api = split
    worker = deployment.worker(max_job_seconds=5)
    job = api.job(api.submit_slow("endless"), wait=300)
    assert (job["state"], job["error_code"], job["attempt"]) == ("failed", "time_limit", 1)

    api.train_quickly("iris")
    assert {api.predict("iris").status_code for _ in range(20)} == {200}
    problem(server.api.predict("iris"), 401)
    api.delete("/models/iris").raise_for_status()
    until(lambda: {api.predict("iris").status_code for _ in range(20)} == {404})
    worker.stop()


def test_a_job_past_its_memory_fails_with_that_cause(split):
    deployment, _, api = split
    worker = deployment.worker(max_job_memory_bytes=2**20)
    job = api.job(api.submit_slow("greedy"), wait=300)

    assert (job["state"], job["error_code"]) == ("failed", "memory_limit")
    worker.stop()


def test_the_demo_works_again_on_a_second_start_and_leaves_no_process(deployment):
    for _ in range(2):
        server = deployment.serve("--demo")
        server.wait_for(lambda server=server: "curl" in server.log or "demo stopped" in server.log)

        assert "weight" in server.log, server.log
        models = server.api.get("/models").json()["items"]
        assert [model["default_version"] for model in models] == [1, 1, 1, 1]
        children = server.descendants()
        assert server.stop() == 0
        until(lambda children=children: all(map(is_gone, children)))
        assert "Traceback" not in server.log


def test_a_stopping_server_answers_its_long_polls(deployment):
    server = deployment.serve("--no-worker")
    job = server.api.submit_slow("waiting")
    poll = HTTPConnection(server.api.base_url.host, server.api.base_url.port)
    poll.request("GET", f"/api/v1/jobs/{job['id']}?wait=600")
    server.api.job(job)  # Once this is answered, the poll has arrived too.

    assert server.stop() == 0
    assert json.load(poll.getresponse())["state"] == "queued"


def test_a_bad_setting_is_explained_without_a_traceback(deployment):
    failed = deployment.run("serve", threads="many")
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: TALLYWOOD_THREADS")


def test_the_command_line_imports_nothing_heavy():
    script = "import sys, app.cli; print({'numba', 'polars', 'fastapi', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
