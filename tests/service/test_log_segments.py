"""The log's storage, driven directly: merging, expiry, and erasure beside a process that has not flushed."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest
from sqlalchemy import select

from app.models import LogRow, ModelRow, SegmentRow, VersionRow
from app.problems import NotFound
from app.services import folders
from app.services.monitoring import performance, prediction_log, recorder, segments, upkeep
from app.services.monitoring.id_filter import Probes
from app.services.monitoring.traffic import Answered, Receipt
from app.services.serving import Served
from tallywood.ensemble.model import Model
from tests.service.harness import at_once


@pytest.fixture
def backend(deployment):
    """Has the model `m`, with a log of ten days."""
    backend = deployment.backend()
    with backend.database.write() as session:
        session.add(ModelRow(name="m", last_version=1))
        session.flush()
        session.add(VersionRow(model="m", number=1, summary={}, details={}, created_at=datetime.now(UTC)))
        session.add(LogRow(id="log", model="m", keep="rows", days=10))
    return backend


@pytest.fixture(scope="module")
def served(server):
    return Served("m", 1, Model.load(server.api.get("/models/iris/versions/1/file").content))


def answered(served, ids, age=timedelta(0), rows=True):
    moment = time.time_ns() - int(age.total_seconds() * 1e9)
    receipt = Receipt("log", moment, None, None, None, ids, [{"of": each} for each in ids] if rows else None, 0, None)
    return Answered(served, np.zeros((len(ids), 4)), np.tile([0.5, 0.25, 0.25], (len(ids), 1)), receipt)


def record(backend, *requests):
    process = recorder.Recorder(backend)
    for request in requests:
        process.see(request)
    process.flush()


def listed(backend):
    with backend.database.read() as session:
        return session.scalars(select(SegmentRow)).all()


def stored_ids(backend):
    return sorted(
        each for segment in listed(backend) for each in segments.read(backend.artifacts, segment.folder)["id"]
    )


def test_a_filter_finds_all_its_ids_and_few_others():
    id_filter = Probes.of(f"order-{number}" for number in range(30_000)).as_filter()
    found = Probes.of(f"order-{number}" for number in range(130_000)).may_be_in(id_filter)
    assert found[:30_000].all()
    assert found[30_000:].mean() < 0.003


def test_stored_filters_stay_readable():
    assert Probes.of(["a", "order-17", "é", "0"]).as_filter().hex() == "0000000000000000204220842a52d300"


def test_rival_merges_and_erasures_lose_nothing_and_leave_few_files(backend, deployment, served, monkeypatch):
    monkeypatch.setattr(segments, "FULL_ENTRIES", 60)
    rng, expected, tidy = np.random.default_rng(0), {}, partial(upkeep.keep_up, backend)
    for step in range(40):
        ids, has_rows = [f"{step}-{number}" for number in range(rng.integers(1, 8))], bool(step % 3)
        record(backend, answered(served, ids, rows=has_rows))
        expected |= {each: {"of": each} if has_rows else None for each in ids}
        if step % 10 == 9:
            del expected[doomed := str(rng.choice(list(expected)))]
            at_once(tidy, tidy, partial(prediction_log.erase, backend, "m", doomed))
    tidy()
    folders.sweep(backend)

    assert stored_ids(backend) == sorted(expected)
    assert all(prediction_log.look_up(backend, "m", each).row == expected[each] for each in list(expected)[::5])
    assert len(listed(backend)) < 16
    assert deployment.stored_folders() == {segment.folder for segment in listed(backend)}


def test_a_large_flush_is_split_into_full_segments(backend, served, monkeypatch):
    monkeypatch.setattr(segments, "FULL_BYTES", 20_000)
    record(backend, answered(served, ids := [f"{number:04}" for number in range(1_000)]))
    assert stored_ids(backend) == ids
    assert all(0.9 < segment.fullness < 2 for segment in listed(backend))


def test_each_day_is_counted_apart_and_expires_entry_by_entry(backend, served):
    now = datetime.now(UTC)
    noon = now.replace(hour=12, minute=0) - timedelta(days=3)
    moments = {
        "old": noon - timedelta(days=1),
        "morning": noon - timedelta(hours=3),
        "evening": noon + timedelta(hours=3),
    }
    record(backend, *(answered(served, [name], now - moment) for name, moment in moments.items()))

    def traffic():
        return [(day.day, day.versions[0].predictions) for day in performance.report(backend, "m", None, None).days]

    assert traffic() == [(moments["old"].date(), 1), (noon.date(), 2)]
    change = prediction_log.LoggingChange(keep="rows", days=(now - noon) / timedelta(days=1))
    prediction_log.configure(backend, "m", change)
    assert traffic() == [(noon.date(), 1)]
    with pytest.raises(NotFound):
        prediction_log.look_up(backend, "m", "morning")
    upkeep.keep_up(backend)
    assert stored_ids(backend) == ["evening"]


def test_an_erased_id_that_another_process_still_holds_is_never_stored(backend, served):
    other = recorder.Recorder(backend)
    other.see(answered(served, ["erased", "kept"]))
    with pytest.raises(NotFound):
        prediction_log.erase(backend, "m", "erased")
    other.flush()
    assert stored_ids(backend) == ["kept"]


def test_what_would_fill_the_memory_is_dropped_and_counted(backend, served, monkeypatch):
    def dropped():
        return next(each.value for each in recorder.DROPPED.collect()[0].samples if each.labels["reason"] == "overflow")

    monkeypatch.setattr(recorder, "MOST_WAITING_BYTES", 1)
    process, before = recorder.Recorder(backend), dropped()
    process.see(answered(served, ["first"]))
    process.see(answered(served, ["second", "third"]))
    process.flush()
    process.see(answered(served, ["fourth"]))
    process.flush()
    assert (stored_ids(backend), dropped() - before) == (["first", "fourth"], 2)
