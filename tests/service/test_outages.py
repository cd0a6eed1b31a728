"""Postgres and S3 going away under a running service, which must recover by itself."""

import time
from contextlib import contextmanager

import pytest
from alembic import command

from app.db import alembic_config
from tests.service.harness import at_once, iris_csv, problem, until
from tests.service.log_losses import log_losses, losing_the_log

pytestmark = pytest.mark.slow

LEASE_SECONDS = 4


@pytest.fixture(scope="module")
def deployment(new_deployment):
    with new_deployment("postgres", lease_seconds=LEASE_SECONDS) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def server(deployment):
    """Has the model `iris` loaded. Two commands race it to make the tables."""
    running, *commands = at_once(deployment.serve, *[lambda: deployment.run("keys", "list")] * 2)
    assert [(done.returncode, done.stderr) for done in commands] == [(0, "")] * 2
    running.api.upload("iris", iris_csv()).raise_for_status()
    running.api.train_quickly("iris")
    running.api.predict("iris").raise_for_status()
    return running


def health(server):
    return server.api.get(f"{server.url}/health").raise_for_status().json()["status"]


@contextmanager
def stopped(service, *how):
    service.stop(*how)
    try:
        yield
    finally:
        service.start()


def test_the_migrations_match_the_tables_on_postgres(server, deployment):
    with deployment.backend().database.write() as session:
        command.check(alembic_config(session))


def test_artifacts_live_in_the_bucket_alone(server, deployment, name):
    api = server.api
    job = api.finished(api.post("/models/iris/score", json={"dataset": "iris"}))

    assert len(api.get(f"/jobs/{job['id']}/result").text.splitlines()) == 151
    assert api.get("/datasets/iris/rows", params={"offset": 149}).json()["items"][0]["species"] == "virginica"
    assert f"{job['id']}-1" in deployment.stored_folders()
    assert not (deployment.settings["data_dir"] / "artifacts").exists()
    api.delete(f"/jobs/{job['id']}").raise_for_status()
    deployment.await_tidiness()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_while_postgres_is_away_loaded_models_answer_and_the_rest_is_503(server, deployment, postgres, name, mode):
    api = server.api
    with stopped(postgres, mode):
        until(lambda: health(server) == "degraded")
        assert api.predict("iris").json()["predictions"][0]["label"] == "setosa"
        for refused in (api.get("/models"), api.submit(name), api.upload(name, iris_csv()), api.predict("unknown")):
            problem(refused, 503, "database_unavailable")
            assert "Retry-After" in refused.headers

    assert api.train_quickly(name)["version"] == 1
    until(lambda: health(server) == "ok")
    deployment.await_tidiness()
    assert "Traceback" not in server.log


def test_a_running_job_outlasts_an_outage_longer_than_its_lease(server, postgres, name):
    api, job = server.api, server.api.submit_slow(name)
    api.await_progress(job)
    with stopped(postgres):
        time.sleep(LEASE_SECONDS)

    api.await_progress(job)
    assert api.reached(job, "running", attempt=1)
    api.post(f"/jobs/{job['id']}/cancel").raise_for_status()


def test_while_the_bucket_is_away_loaded_models_answer_and_jobs_wait(server, deployment, s3, name):
    api = server.api
    api.train_quickly(unloaded := f"{name}-unloaded")
    api.upload(doomed := f"{name}-doomed", iris_csv()).raise_for_status()
    with stopped(s3):
        job = api.submit_quick(name).json()
        assert api.predict("iris").status_code == 200
        *refusals, deletion = at_once(
            lambda: api.upload(name, iris_csv()),
            lambda: api.predict(unloaded),
            lambda: api.get("/datasets/iris/rows"),
            lambda: api.delete(f"/datasets/{doomed}"),
        )
        for refused in refusals:
            problem(refused, 503, "storage_unavailable")
        assert deletion.status_code == 204
        until(lambda: server.log.count("The worker waits for the storage") and api.reached(job, "queued", attempt=1))

    assert api.job(job, wait=300)["state"] == "succeeded"
    assert api.predict(unloaded).status_code == 200
    deployment.await_tidiness()


def test_a_bucket_that_does_not_exist_is_named_at_start(deployment):
    failed = deployment.run("worker", storage_url="s3://absent-bucket/prefix")

    assert failed.returncode == 1
    assert "TALLYWOOD_STORAGE_URL" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_while_the_bucket_is_away_the_log_counts_its_losses_and_fails_no_prediction(server, s3, name):
    with losing_the_log(server, name), stopped(s3):
        assert server.api.predict(name, ids=["lost"]).status_code == 200
        until(lambda: log_losses(server) == 1)
