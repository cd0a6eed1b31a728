"""The data folder on a small disk that really fills."""

import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from tests.needs import require
from tests.service.harness import iris_csv, problem, until
from tests.service.log_losses import log_losses, losing_the_log

pytestmark = pytest.mark.slow

MIB = 2**20


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True)
    require(mounted.returncode == 0, "needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="module")
def deployment(new_deployment, disk):
    with new_deployment("sqlite", data_dir=disk / "data") as deployment:
        yield deployment


@pytest.fixture(scope="module")
def server(deployment):
    running = deployment.serve()
    running.api.upload("iris", iris_csv()).raise_for_status()
    running.api.train_quickly("iris")
    return running


@contextmanager
def filled(disk, spare=0):
    # With its log emptied, SQLite needs more room for any write, however many came before.
    with closing(sqlite3.connect(disk / "data" / "tallywood.db", timeout=60)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with (disk / "filler").open("wb", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(MIB))
        filler.truncate(filler.tell() - spare)
    try:
        yield
    finally:
        (disk / "filler").unlink()


def test_on_a_full_disk_writes_get_507_and_reads_go_on(server, deployment, disk, name):
    api = server.api
    with filled(disk):
        problem(api.upload(name, iris_csv()), 507, "storage_full")
        problem(api.submit(name), 507, "storage_full")
        assert api.predict("iris").json()["predictions"][0]["label"] == "setosa"
        assert api.get("/datasets/iris/rows").status_code == 200

    assert api.upload(name, iris_csv()).status_code == 201
    assert api.train_quickly(name)["version"] == 1
    deployment.await_tidiness()


@pytest.mark.parametrize("rows", [200_000, 45_000], ids=["the file", "its table"])
def test_an_upload_that_fills_the_disk_gets_507_and_gives_the_space_back(server, deployment, disk, name, rows):
    content = b"code\n" + b"".join(b"x%s\n" % os.urandom(9).hex().encode() for _ in range(rows))
    with filled(disk, spare=MIB):
        problem(server.api.upload(name, content), 507, "storage_full")
        assert server.api.upload(name, iris_csv()).status_code == 201
    deployment.await_tidiness()


def test_a_model_that_does_not_fit_fails_its_job_with_that_cause(server, deployment, disk, name):
    api = server.api
    with filled(disk, spare=MIB):
        large = api.submit(name, target="sepal_length", algorithm="random_forest", params={"n_estimators": 2_000})
        job = api.job(large.json(), wait=300)
        assert (job["state"], job["error_code"]) == ("failed", "storage_full")
        problem(api.get(f"/models/{name}"), 404)
        deployment.await_tidiness()


def test_a_running_job_outlasts_a_full_disk(server, disk, name):
    api, job = server.api, server.api.submit_slow(name)
    api.await_progress(job)
    with filled(disk):
        until(lambda: api.put("/models/iris/aliases/probe", json={"version": 1}).status_code == 507)

    api.await_progress(job)
    assert api.reached(job, "running", attempt=1)
    api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
    assert "Traceback" not in server.log


def test_on_a_full_disk_the_log_counts_its_losses_and_fails_no_prediction(server, disk, name):
    with losing_the_log(server, name), filled(disk):
        assert server.api.predict(name, ids=["lost"]).status_code == 200
        until(lambda: log_losses(server) == 1)
