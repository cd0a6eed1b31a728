"""Fixtures for every test that needs a running service.

They use SQLite and a folder. TALLYWOOD_TEST_DATABASE_URL (a Postgres server on which databases may be
made) and TALLYWOOD_TEST_STORAGE_URL (a bucket) move the same tests to those.
"""

import os
import uuid
from contextlib import closing

import pytest
from sqlalchemy import create_engine, make_url, text

from tests.service.harness import Deployment, iris_csv


@pytest.fixture(scope="session")
def new_deployment(tmp_path_factory):
    """Makes deployments, each with an empty database and an empty storage."""

    def make(**settings):
        name = f"tallywood_{uuid.uuid4().hex}"
        if database := os.environ.get("TALLYWOOD_TEST_DATABASE_URL"):
            url = make_url(database)
            engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
            with engine.connect() as connection:
                connection.execute(text(f"CREATE DATABASE {name}"))
            engine.dispose()
            settings["database_url"] = url.set(database=name).render_as_string(hide_password=False)
        if storage := os.environ.get("TALLYWOOD_TEST_STORAGE_URL"):
            settings["storage_url"] = f"{storage}/{name}"
        return closing(Deployment(tmp_path_factory.mktemp("deployment"), **settings))

    return make


@pytest.fixture
def deployment(new_deployment):
    """For a test that starts, stops or configures processes of its own."""
    with new_deployment() as fresh:
        yield fresh


@pytest.fixture(scope="session")
def shared_deployment(new_deployment):
    with new_deployment() as shared:
        yield shared


@pytest.fixture(scope="session")
def server(shared_deployment):
    """One server for most tests, which keep apart by their names. It has the dataset and the model `iris`."""
    running = shared_deployment.serve()
    running.api.upload("iris", iris_csv()).raise_for_status()
    running.api.train("iris")
    return running


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def name():
    """A name that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"
