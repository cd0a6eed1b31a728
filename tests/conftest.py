"""Fixtures for every test that needs a running service.

They use SQLite and a folder; `--backend=postgres` moves the same tests to Postgres and S3.
"""

import os
import uuid
from contextlib import closing

import pytest

from tests.service.harness import Deployment, iris_csv
from tests.service.servers import S3, Postgres


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["sqlite", "postgres"],
        default="sqlite",
        help="what the service runs on: SQLite and a folder, or Postgres and S3 servers that the tests start",
    )


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Servers leave their notes here, and clients look here, apart from those of the user."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
        yield folder


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    server = S3()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
    server.stop()


@pytest.fixture(scope="session")
def new_deployment(request, tmp_path_factory):
    """Makes deployments, each with an empty database and an empty storage."""

    def make(backend=None, **settings):
        if (backend or request.config.getoption("backend")) == "postgres":
            name = f"tallywood_{uuid.uuid4().hex}"
            settings["database_url"] = request.getfixturevalue("postgres").new_database(name)
            settings["storage_url"] = f"s3://{request.getfixturevalue('s3').BUCKET}/{name}"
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
