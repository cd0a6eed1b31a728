"""An API process's copy of the versions follows the database by reading only what changed."""

import asyncio

import pytest
from sqlalchemy import delete

from app.models import AliasRow
from app.problems import Unavailable
from app.services import registry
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


def test_a_database_that_comes_back_without_its_last_writes_is_read_whole(backend):
    registry.set_alias(backend, "promoted", "default", 1)
    directory = Directory(backend)
    directory.outage = Unavailable("Away.", "database_unavailable")
    with backend.database.write() as session:
        session.execute(delete(AliasRow))

    assert locate(models_after_a_read(directory), "promoted", None).number == 2
