"""docker-compose.yml, as Compose itself resolves it. No container is started."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.needs import require

COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"
OURS = ("api", "worker", "dask-scheduler", "dask-worker")


@pytest.fixture
def services_with(tmp_path):
    """The services, given these lines in `.env`."""
    commands = ["docker compose", "docker-compose"]
    working = [each for each in commands if "Docker Compose version" in subprocess.getoutput(f"{each} version")]
    require(working, "needs Docker Compose 2.24 or later")
    shutil.copy(COMPOSE_FILE, tmp_path)

    def resolve(*lines):
        if lines:
            (tmp_path / ".env").write_text("\n".join(lines))
        command = [*working[0].split(), "--profile", "dask", "config", "--format", "json"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TALLYWOOD_")}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))["services"]

    return resolve


def test_one_image_is_built_at_every_start_and_none_of_that_name_is_pulled(services_with):
    services = services_with()

    assert [name for name, service in services.items() if "build" in service] == ["api"]
    assert {services[name]["image"] for name in OURS} == {"tallywood:local"}
    assert [services[name]["pull_policy"] for name in OURS] == ["build", "never", "never", "never"]
    assert services["worker"]["environment"]["TALLYWOOD_DATABASE_URL"].endswith("?host=/run/postgresql")


def test_the_env_file_reaches_every_service_but_cannot_move_the_data_off_its_volume(services_with):
    url = "postgresql://us:secret@database.example/records"
    services = services_with(
        f"TALLYWOOD_DATABASE_URL={url}",
        "TALLYWOOD_DATA_DIR=elsewhere",
        "TALLYWOOD_KERNELS=host",
        "TALLYWOOD_DASK_SCHEDULER=tls://dask-scheduler:8786",
        "EXTRAS=postgres,no-avx2",
    )

    def setting(name):
        return [services[service]["environment"][f"TALLYWOOD_{name}"] for service in OURS]

    assert setting("KERNELS") == ["host"] * 4
    assert setting("DATABASE_URL") == [url, url, "", ""]
    assert setting("DATA_DIR")[:2] == ["/data"] * 2
    assert "tls://dask-scheduler:8786" in services["dask-worker"]["command"]
    assert services["api"]["build"]["args"] == {"EXTRAS": "postgres,no-avx2"}
