"""The rules by which a job ends exactly once, stepped through on a real database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command

from app.db import alembic_config
from app.jobs import leases, queue
from app.jobs.queue import Outcome
from app.problems import StorageFull
from app.services import folders
from tests.service.harness import until


@pytest.fixture
def backend(deployment):
    return deployment.backend(lease_seconds=0.001)


def submit(backend):
    return queue.submit(backend, None, None, lambda session, job_id: queue.Order("score", {}, {})).id


def write_result(backend, folder):
    with backend.artifacts.scratch() as scratch:
        (scratch / "output").mkdir()
        (scratch / "output" / "result.csv").write_text(folder)
        backend.artifacts.store(scratch / "output", folder)
    return Outcome(has_files=True)


def let_expire(backend, job_id):
    until(lambda: leases.reclaim_expired(backend) or queue.get(backend, job_id).state != "running")


def test_each_job_is_claimed_once(backend):
    submitted = [submit(backend) for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(leases.claim_next, [backend] * 30))

    assert sorted(claim.job_id for claim in claims if claim) == sorted(submitted)


def test_a_worker_that_lost_its_lease_publishes_nothing(backend, deployment):
    job_id = submit(backend)
    stale = leases.claim_next(backend)
    let_expire(backend, job_id)
    current = leases.claim_next(backend)
    folders.sweep(backend)

    assert not leases.renew(backend, stale, 0.5)
    leases.publish(backend, stale, write_result(backend, stale.folder))
    assert queue.get(backend, job_id).state == "running"

    outcome = write_result(backend, current.folder)
    for _ in range(2):  # As after a commit whose acknowledgement was lost.
        leases.publish(backend, current, outcome)
    folders.sweep(backend)
    assert deployment.stored_folders() == {current.folder}
    with queue.open_result(backend, job_id, "csv") as file:
        assert file.read().decode() == current.folder


def test_three_lost_attempts_fail_a_job_but_handing_it_back_costs_none(backend):
    job_id = submit(backend)
    leases.give_up(backend, leases.claim_next(backend), None)
    while leases.claim_next(backend):
        let_expire(backend, job_id)

    job = queue.get(backend, job_id)
    assert (job.state, job.attempt, job.error_code) == ("failed", 4, "worker_lost")


def test_a_folder_that_was_never_adopted_is_removed_and_unknown_ones_are_left(backend, deployment):
    write_result(backend, "of-another-database")
    with folders.provisional(backend) as folder:
        write_result(backend, folder)
    folders.sweep(backend)

    assert deployment.stored_folders() == {"of-another-database"}


@pytest.mark.slow
def test_migrations_may_run_at_once_and_match_the_tables(deployment):
    deployment.settings["data_dir"].mkdir()
    with ThreadPoolExecutor(4) as pool:
        assert {done.returncode for done in pool.map(lambda _: deployment.run("keys", "list"), range(4))} == {0}
    with deployment.backend().database.write() as session:
        command.check(alembic_config(session))


def test_a_full_database_is_reported_as_a_full_disk(backend):
    if not backend.database.is_sqlite:
        pytest.skip("caps the size of a SQLite file")

    def overfill(session, job_id):
        session.connection().exec_driver_sql("PRAGMA max_page_count = 1")
        return queue.Order("score", {"padding": "x" * 100_000}, {})

    with pytest.raises(StorageFull):
        queue.submit(backend, None, None, overfill)


def test_a_cancelled_attempts_folder_is_removed_even_if_it_is_written_after_the_first_sweep(backend, deployment):
    job_id = submit(backend)
    claim = leases.claim_next(backend)
    queue.cancel(backend, job_id)
    folders.sweep(backend)
    write_result(backend, claim.folder)

    until(lambda: folders.sweep(backend) or not deployment.stored_folders(), seconds=20)
