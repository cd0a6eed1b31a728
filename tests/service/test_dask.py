import os
import signal
import time
import uuid
from contextlib import closing

import dask
import numpy as np
import pytest
from distributed import Client

from app.config import Settings
from app.problems import Conflict, Oversized, Unavailable
from app.worker.cluster import DaskCluster
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import compare
from tallywood.errors import InvalidInput
from tallywood.learners.catalog import ALGORITHMS
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tests.service.dask_cluster import Dask, tls_environment
from tests.service.harness import ENDLESS, PATIENCE_SECONDS, at_once, diabetes_csv, until
from tests.service.servers import HOST, free_port
from tests.test_features import reviews, shops
from tests.trained import houses, train_on

FEW = {"n_estimators": 6}


@pytest.fixture(scope="module", autouse=True)
def tls(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in tls_environment(tmp_path_factory.mktemp("tls")).items():
            patch.setenv(name, value)
        dask.config.refresh()
        yield
    dask.config.refresh()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with closing(Dask(tmp_path_factory.mktemp("dask"))) as started:
        started.workers = [started.add_worker(), started.add_worker()]
        yield started


@pytest.fixture
def watcher(servers):
    with Client(servers.address, set_as_default=False) as client:
        client.wait_for_workers(2, PATIENCE_SECONDS)
        yield client


@pytest.fixture
def run(servers, watcher, name):
    with connected(servers.address, name) as cluster:
        yield Run(threads=2, cluster=cluster)


@pytest.fixture(scope="module")
def service(servers, new_deployment):
    with new_deployment(dask_scheduler=servers.address) as deployment:
        api = deployment.serve().api
        api.upload("diabetes", diabetes_csv()).raise_for_status()
        yield api


def connected(address, attempt, **settings):
    return closing(DaskCluster(Settings(dask_scheduler=address, **settings), attempt))


def known_tasks(watcher):
    return watcher.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def busy_workers(watcher):
    return sum(watcher.run(lambda dask_worker: len(dask_worker.active_threads)).values())


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS))
def test_the_model_and_its_metrics_equal_the_local_ones(run, algorithm, tmp_path):
    target = "price" if algorithm in ("random_forest", "voting") else "grade"
    params, results = {} if algorithm == "auto" else FEW, []
    for place, each in enumerate([run, Run(threads=2)]):
        trained = train_on(houses(600), target, run=each, algorithm=algorithm, params=params, seed=7)
        trained.model.save(tmp_path / str(place))
        results.append(((tmp_path / str(place)).read_bytes(), trained.metrics))

    assert results[0] == results[1]


@pytest.mark.slow
def test_a_comparison_equals_the_local_one(run):
    candidates = [Candidate(algorithm=algorithm, params=FEW) for algorithm in ("flt", "adaboost")]
    arguments = table_from_frame(houses()), Roles(target="grade"), candidates, 3, 1
    assert compare(*arguments, run, Limits()) == compare(*arguments, Run(threads=1), Limits())


@pytest.mark.slow
def test_the_automatic_search_outlasts_candidates_that_run_out_of_time(run):
    trained = train_on(houses(), "grade", run=run, algorithm="auto", params={"time_budget": 1}, evaluation="none")
    assert trained.report["leaderboard"][0]["accuracy"] > 0.8


@pytest.mark.slow
def test_pieces_use_every_worker_and_their_data_is_sent_once(run, watcher, servers, name):
    data = np.random.default_rng(0).random(500_000)

    def received():
        return watcher.run_on_scheduler(
            lambda dask_scheduler: {each.key for each in dask_scheduler.transition_log if name in str(each.key)}
        )

    first = run.map(lambda index: (data[index], os.getpid()), range(5_000))
    second = run.map(lambda index: data.flags.writeable and data.flags.aligned, range(4))

    assert [value for value, _ in first] == data[:5_000].tolist()
    assert {pid for _, pid in first} == {worker.pid for worker in servers.workers}
    assert all(second)
    kinds = [kind for kind, _ in received()]
    assert kinds.count(f"array-{name}") == 1
    assert 4 < sum(kind.startswith("pieces") for kind in kinds) < 500
    data = None
    until(lambda: not known_tasks(watcher))


@pytest.mark.slow
def test_a_worker_that_joins_gets_pieces_although_their_data_is_large(servers, run, watcher, tmp_path):
    data = np.random.default_rng(0).random(10_000_000)
    run.map(abs, range(100))  # Must not teach Dask that pieces are too short to move.

    def join():
        until(lambda: busy_workers(watcher))
        servers.workers.append(servers.add_worker())

    def piece(index):
        """The first workers are stuck until another has had a piece."""
        if os.getpid() not in first:
            (tmp_path / "helped").touch()
        while not (tmp_path / "helped").exists() and time.time() < deadline:
            time.sleep(0.05)
        return data[index], os.getpid()

    first, deadline = {worker.pid for worker in servers.workers}, time.time() + 90
    results, _ = at_once(lambda: run.map(piece, range(32)), join)
    (joined := servers.workers.pop()).kill()
    until(lambda: len(watcher.nthreads()) == 2)

    assert [value for value, _ in results] == data[:32].tolist()
    assert joined.pid in {pid for _, pid in results}


@pytest.mark.slow
def test_a_failing_piece_reports_its_cause_and_ends_the_others(run, watcher):
    def piece(index):
        while index:
            run.progress(0)
            time.sleep(0.01)
        raise InvalidInput("Too few rows.", "too_few_rows")

    with pytest.raises(InvalidInput) as caught:
        run.map(piece, range(2))

    assert (caught.value.detail, caught.value.code) == ("Too few rows.", "too_few_rows")
    until(lambda: not busy_workers(watcher))


@pytest.mark.slow
def test_workers_of_another_release_are_refused(run, monkeypatch):
    monkeypatch.setattr("app.worker.cluster.RELEASE", "0.0.1")
    with pytest.raises(Conflict, match=r"0\.0\.1"):
        run.map(abs, [1])


def map_on(address, work, items, patience, progress=bool):
    with connected(address, uuid.uuid4().hex, dask_wait_seconds=patience) as cluster:
        return Run(cluster=cluster, progress=progress).map(work, items)


def test_an_unreachable_scheduler_is_named():
    address = f"tls://{HOST}:{free_port()}"
    with pytest.raises(Unavailable, match=address):
        map_on(address, abs, [1], patience=0.2)


@pytest.mark.slow
def test_an_empty_cluster_is_waited_for_and_each_loss_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with closing(Dask(tmp_path)) as empty:
        Client(empty.address, timeout=PATIENCE_SECONDS, set_as_default=False).close()  # It has finished starting.
        with pytest.raises(Unavailable, match="has had no worker for 2 seconds"):
            map_on(empty.address, abs, [-1], patience=2)
        empty.add_worker()
        with pytest.raises(Oversized, match="One Dask worker after another died"):
            map_on(empty.address, os._exit, [1], PATIENCE_SECONDS)
        empty.add_worker()
        assert map_on(empty.address, abs, [-1, -2], PATIENCE_SECONDS) == [1, 2]
        with pytest.raises(Unavailable, match="connection to the Dask scheduler was lost"):
            map_on(empty.address, time.sleep, [0.1] * 1_000, patience=2, progress=lambda _: empty.scheduler.kill())


@pytest.mark.slow
def test_cancelling_a_job_stops_even_its_long_pieces(service, watcher):
    request = {"dataset": "diabetes", "target": "progression", "candidates": [ENDLESS, ENDLESS]}
    job = service.post("/comparisons", json=request).raise_for_status().json()
    until(lambda: sum("bagging.py" in str(stacks) for stacks in watcher.call_stack().values()) == 2)
    assert all(kind.endswith(f"{job['id']}-1") for kind, _ in known_tasks(watcher))

    service.post(f"/jobs/{job['id']}/cancel").raise_for_status()

    until(lambda: not known_tasks(watcher) and not busy_workers(watcher))


@pytest.mark.slow
def test_a_job_outlives_the_death_of_every_dask_worker(service, servers, watcher, api, name):
    request = {"algorithm": "random_forest", "params": {"n_estimators": 1_000}, "evaluation": "none"}
    servers.workers[0].send_signal(signal.SIGSTOP)  # It sits on its first pieces, so the job cannot end early.
    submitted = service.submit(name, "diabetes", "progression", **request)
    until(lambda: any(kind.startswith("pieces") for kind, _ in known_tasks(watcher)))
    for worker in servers.workers:
        worker.kill()
    until(lambda: not watcher.nthreads())
    assert service.job(submitted.json())["state"] == "running"

    servers.workers = [servers.add_worker(), servers.add_worker()]

    assert service.finished(submitted)["attempt"] == 1
    api.upload("diabetes", diabetes_csv()).raise_for_status()
    api.train(name, "diabetes", "progression", **request)
    files = [each.get(f"/models/{name}/versions/1/file").raise_for_status().content for each in (service, api)]
    assert files[0] == files[1]


@pytest.mark.slow
def test_text_and_many_categories_are_learnt_on_a_cluster_as_they_are_here(run):
    frame = reviews().with_columns(shop=shops(400)["shop"].str.head(3))
    here, there = (train_on(frame, "liked", run=each, params={"n_estimators": 20}) for each in (None, run))
    assert len(there.model.schema.encodings) == 2
    assert there.metrics == here.metrics
