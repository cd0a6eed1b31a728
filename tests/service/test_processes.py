"""Servers and workers as separate processes, started and stopped as an operator would."""

import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from app.services.pulse import Pulse, Traffic
from app.worker.priority import Priority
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


def test_a_new_version_and_its_deletion_reach_every_process(split):
    deployment, server, api = split
    worker = deployment.worker()
    api.train_quickly("iris")
    assert {api.predict("iris").status_code for _ in range(20)} == {200}
    problem(server.api.predict("iris"), 401)
    api.delete("/models/iris").raise_for_status()
    until(lambda: {api.predict("iris").status_code for _ in range(20)} == {404})
    worker.stop()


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


@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="needs Linux's groups by session")
def test_a_job_gives_way_once_its_server_is_asked_for_predictions(deployment):
    def niceness(pid):
        # The file is empty for a process that is still in init's session, as the server may be.
        group = Path(f"/proc/{pid}/autogroup").read_text()
        return int(group.split()[-1]) if group else None

    server = deployment.serve(predictions_first=True)
    server.api.upload("iris", iris_csv()).raise_for_status()
    server.api.train_quickly("quick")
    [child] = [each for each in server.descendants() if os.getsid(each.pid) == each.pid]
    own, job = niceness(server.popen.pid), server.api.submit_slow("slow")
    server.api.get(f"{server.url}/v2/models/quick/ready").raise_for_status()  # A probe is no prediction.
    for _ in range(3):
        server.api.await_progress(job)
    assert (niceness(child.pid), os.sched_getscheduler(child.pid)) == (0, os.SCHED_IDLE)

    until(lambda: server.api.predict("quick") and niceness(child.pid) == 19)
    assert niceness(server.popen.pid) == own


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_job_keeps_off_one_core_for_as_long_as_traffic_is_heavy():
    def cores():
        return {len(os.sched_getaffinity(thread.id)) for thread in job.threads()}

    script = "import threading; threading.Thread(target=input).start(); print(flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as job:
        job.stdout.readline()
        every = len(os.sched_getaffinity(0))
        priority = Priority(iter([Traffic.LIGHT, Traffic.HEAVY, Traffic.LIGHT]).__next__)
        for expected in (every, every - 1, every):
            priority.adjust(job.pid)
            assert cores() == {expected}
        job.communicate(b"\n")


def test_traffic_is_heavy_only_above_a_rate(monkeypatch):
    def traffic_after(gaps, then=0.0):
        pulse, clock.now = Pulse(), 0.0
        for gap in gaps:
            clock.now += gap
            pulse.note_prediction()
        clock.now += then
        return pulse.traffic()

    clock = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr("app.services.pulse.time", clock)
    assert traffic_after([]) is Traffic.NONE
    assert traffic_after([1 / 150] * 1000) is Traffic.LIGHT
    assert traffic_after([1 / 250] * 1000) is Traffic.HEAVY
    assert traffic_after([1 / 5000] * 100_000, then=1) is Traffic.LIGHT
    assert traffic_after([1 / 5000] * 100_000, then=11) is Traffic.NONE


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
