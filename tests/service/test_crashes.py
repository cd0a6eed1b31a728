"""Whichever process is killed or paused, and whenever, each accepted job ends exactly once."""

import signal
import socket
import threading
import time
from contextlib import suppress
from functools import partial

import httpx
import pytest

from app.models import JobRow
from app.services import folders
from tests.service.harness import PATIENCE_SECONDS, at_once, iris_csv, is_gone, problem, until

pytestmark = pytest.mark.slow


class Cluster:
    """A server and one worker. Each test's last worker is the next test's first, as a start is slow."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.backend = deployment.backend()
        self.database = self.backend.database
        self.worker = None
        at_once(self.start_server, self.start_worker)
        self.api.upload("iris", iris_csv()).raise_for_status()

    def start_server(self):
        self.server = self.deployment.serve("--no-worker")
        self.api = self.server.api

    def start_worker(self):
        self.worker = self.deployment.worker(threads=1)

    def expire_lease(self, job):
        self.deployment.expire_lease(job)
        until(lambda: self.api.job(job)["state"] == "queued")

    def hand_over_but_hold(self, name):
        """A quick job that the child has been sent but cannot start, and that child, paused."""
        self.api.train_quickly("warm-up")
        child = self.worker.child()
        child.suspend()
        job = self.api.submit_quick(name).json()
        first_lease = until(lambda: self._lease(job))
        until(lambda: self._lease(job) > first_lease)  # Renewals start once the job is sent.
        return job, child

    def pause(self, process):
        with self.database.write():  # So that it is not paused while it holds the lock.
            process.popen.send_signal(signal.SIGSTOP)
            until(lambda: process.status() == "stopped")

    def await_artifact(self, job):
        until(lambda: f"{job['id']}-1" in self.deployment.stored_folders())

    def assert_succeeds_once(self, job, attempt):
        ended = self.api.job(job, wait=300)
        assert (ended["state"], ended["attempt"]) == ("succeeded", attempt)
        versions = self.api.get(f"/models/{job['model']}").json()["versions"]
        assert [(version["version"], version["state"]) for version in versions] == [(1, "ready")]
        assert self.api.predict(job["model"]).json()["predictions"][0]["label"] == "setosa"
        self.deployment.await_tidiness()

    def _lease(self, job):
        with self.database.read() as session:
            return session.get_one(JobRow, job["id"]).lease_until


@pytest.fixture(scope="module")
def cluster(new_deployment):
    with new_deployment() as deployment:
        yield Cluster(deployment)


def test_a_child_killed_while_idle_and_while_starting_costs_no_attempt(cluster, name):
    for _ in ("idle", "starting"):
        child = until(cluster.worker.child)
        child.kill()
        child.wait(PATIENCE_SECONDS)

    cluster.assert_succeeds_once(cluster.api.submit_quick(name).json(), attempt=1)


def test_a_job_whose_child_is_killed_runs_again(cluster, name):
    job, child = cluster.hand_over_but_hold(name)
    child.kill()

    cluster.assert_succeeds_once(job, attempt=2)


def test_a_job_whose_child_is_killed_three_times_in_training_fails_with_that_cause(cluster, name):
    api, job = cluster.api, cluster.api.submit_slow(name)
    for attempt in (1, 2, 3):
        until(lambda attempt=attempt: api.reached(job, "running", attempt) and api.job(job)["progress"] > 0)
        cluster.worker.child().kill()

    ended = api.job(job, wait=300)
    assert (ended["state"], ended["error_code"], ended["attempt"]) == ("failed", "process_died", 3)
    problem(api.get(f"/models/{name}"), 404)
    cluster.deployment.await_tidiness()


def test_a_worker_killed_between_storing_and_publishing_leaves_no_half_made_version(cluster, name):
    job, child = cluster.hand_over_but_hold(name)
    cluster.pause(cluster.worker)
    child.resume()
    cluster.await_artifact(job)
    cluster.worker.kill()

    problem(cluster.api.predict(name), 409, "model_not_ready")
    cluster.expire_lease(job)
    cluster.start_worker()
    cluster.assert_succeeds_once(job, attempt=2)


def test_a_paused_worker_that_wakes_without_its_lease_publishes_nothing(cluster, name):
    job, child = cluster.hand_over_but_hold(name)
    cluster.pause(cluster.worker)
    child.resume()
    cluster.await_artifact(job)
    cluster.expire_lease(job)
    cluster.worker.popen.send_signal(signal.SIGCONT)

    cluster.assert_succeeds_once(job, attempt=2)


def test_what_a_lost_workers_child_stores_late_is_removed_too(cluster, name):
    job, child = cluster.hand_over_but_hold(name)
    cluster.pause(cluster.worker)
    cluster.expire_lease(job)
    folders.sweep(cluster.backend)
    cluster.pause(cluster.server)  # Or it might remove the artifact before the test has seen it.
    child.resume()
    cluster.await_artifact(job)
    cluster.worker.kill()
    cluster.server.popen.send_signal(signal.SIGCONT)

    cluster.start_worker()
    cluster.assert_succeeds_once(job, attempt=2)


def test_cancelling_frees_the_cpu_within_two_seconds(cluster, name):
    api, worker = cluster.api, cluster.worker
    job = api.submit_slow(name)
    api.await_progress(job)
    child = worker.child()
    api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
    before = worker.cpu_seconds()
    until(lambda: is_gone(child))
    cluster.deployment.await_tidiness()
    time.sleep(1)  # Time for what must not happen: a new child that spends seconds warming up.

    assert worker.child() is None
    # The job has one thread, so these are the seconds that it would have run on an idle machine.
    assert worker.cpu_seconds() - before < 2
    cluster.assert_succeeds_once(api.submit_quick(f"{name}-next").json(), attempt=1)


def test_a_server_killed_amid_requests_loses_no_accepted_job_and_keeps_no_half_upload(cluster, name):
    api, scratch = cluster.api, cluster.deployment.settings["data_dir"] / "scratch"
    sent, accepted, enough = [], {}, threading.Event()

    def submit(api, key):
        return api.submit_quick(name, headers={"Idempotency-Key": key}).raise_for_status().json()["id"]

    def submit_until_cut_off(client):
        with suppress(httpx.TransportError):
            for number in range(100):
                sent.append(key := f"{name}-{client}-{number}")
                accepted[key] = submit(api, key)
                if len(accepted) >= 8:
                    enough.set()

    with socket.create_connection((api.base_url.host, api.base_url.port)) as upload:
        upload.sendall(
            b"POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
            b"Content-Type: multipart/form-data; boundary=B\r\n\r\n--B\r\n"
        )
        until(lambda: any(scratch.glob("*/dataset/*")))
        clients = [partial(submit_until_cut_off, client) for client in range(4)]
        at_once(*clients, lambda: enough.wait(PATIENCE_SECONDS) and cluster.server.kill())
    cluster.start_server()

    retried = {key: submit(cluster.api, key) for key in sent}
    assert accepted.items() <= retried.items()
    ended = [cluster.api.job({"id": job_id}, wait=300) for job_id in retried.values()]
    assert {(job["state"], job["attempt"]) for job in ended} == {("succeeded", 1)}
    assert sorted(job["version"] for job in ended) == list(range(1, len(sent) + 1))
    cluster.deployment.await_tidiness()


def test_stopping_every_process_at_once_hands_the_job_back_at_no_cost(cluster, name):
    """As systemd does. The child may hear of it long before its parent."""
    api, worker = cluster.api, cluster.worker
    job = api.submit_slow(name)
    api.await_progress(job)
    child = worker.child()
    child.terminate()
    for _ in range(2):
        api.await_progress(job)

    assert worker.stop() == 0
    assert is_gone(child)
    assert api.reached(job, "queued", attempt=1)
    cluster.deployment.await_tidiness()
