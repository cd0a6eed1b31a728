"""Rows written under the last release's revision mean the same under today's."""

import pytest
from alembic import command
from sqlalchemy import text

from app.config import Settings
from app.db import alembic_config
from app.services import history, registry
from app.services.backend import Backend

SUMMARY = '{"algorithm": "flt", "target": "y", "task": "regression", "params": {}}'


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_versions_from_before_are_served_as_before_and_their_changes_are_recorded(new_deployment, database):
    with new_deployment(database) as deployment:
        backend = Backend.connect(Settings(**deployment.settings))
        with backend.database.write() as session:
            command.upgrade(alembic_config(session), "0002")
            session.execute(text("INSERT INTO models (name, last_version) VALUES ('old', 2)"))
            session.execute(
                text(
                    "INSERT INTO versions VALUES ('old', :number, :folder, NULL, :summary, '{}', '2026-01-01 00:00:00')"
                ),
                [{"number": number, "folder": f"folder-{number}", "summary": SUMMARY} for number in (1, 2)],
            )
        backend.database.migrate()
        with backend.database.write() as session:
            command.check(alembic_config(session))
        model = registry.get_model(backend, "old")
        registry.set_alias(backend, "old", "default", 1)
        (event,) = history.list_page(backend, history.EventFilter(model="old")).items

    assert model.default_version == 2
    assert [(each.needs_promotion, each.held_back) for each in model.versions] == [(False, [])] * 2
    assert (event.action, event.old, event.new) == ("promoted", 2, 1)
