"""An API process's copy of the versions follows the database by reading only what changed."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from app.services import registry
from app.services.backend import REMEMBERED_CHANGES
from app.services.directory import Directory, locate


@pytest.fixture
def backend(deployment):
    backend = deployment.backend()
    for name in ("kept", "promoted", "promoted", "deleted"):
        add_version(backend, name)
    return backend


def add_version(backend, name):
    with backend.database.write() as session:
        registry.add_version(session, name, {"target": "y", "task": "regression"}, None, f"folder-of-{name}")


def models_after_a_read(directory):
    async def read():
        following = asyncio.create_task(directory.follow())
        await directory.catch_up()
        following.cancel()

    asyncio.run(read())
    return directory.snapshot.models


def test_changes_to_several_models_arrive_and_the_others_are_not_read_again(backend):
    directory = Directory(backend)
    before = directory.snapshot.models
    registry.set_alias(backend, "promoted", "default", 1)
    registry.remove_model(backend, "deleted")
    add_version(backend, "new")
    after = models_after_a_read(directory)

    assert {name: locate(after, name, None).number for name in after} == {"kept": 1, "promoted": 1, "new": 1}
    assert after["kept"] is before["kept"]


@pytest.mark.parametrize("later_changes", [0, 1, 5, 2 * REMEMBERED_CHANGES])
def test_a_database_that_lost_its_last_writes_is_read_whole(new_deployment, later_changes):
    with new_deployment("sqlite") as deployment:
        backend = deployment.backend()
        add_version(backend, "kept")
        with (
            closing(sqlite3.connect(backend.database.url.database)) as live,
            closing(sqlite3.connect(":memory:")) as copy,
        ):
            live.backup(copy)
            for name in ("kept", "lost"):
                add_version(backend, name)
            directory = Directory(backend)
            copy.backup(live)
        later = [f"later-{number}" for number in range(later_changes)]
        for name in later:
            add_version(backend, name)
        after = models_after_a_read(directory)

    assert {name: locate(after, name, None).number for name in after} == dict.fromkeys(["kept", *later], 1)
