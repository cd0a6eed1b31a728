"""The service as it is installed from a wheel, and as it runs from a clone."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from app.jobs import queue
from tallywood import Client
from tests.service.harness import FLOWER, PATIENCE_SECONDS, iris_csv, is_gone, problem, until
from tests.service.servers import HOST

ROOT = Path(__file__).parents[2]
INSTALLED_AS = {"tallywood": "tallywood", "app": "tallywood_server", "migrations": "tallywood_migrations"}
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the clone, as building leaves files behind."""
    copy = tmp_path_factory.mktemp("source")
    for folder in INSTALLED_AS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "."], cwd=source, check=True)
    [built] = source.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    subprocess.run([*PIP, "install", "--no-deps", "--no-index", "--target", site, wheel], check=True)
    # Kernels are cached by their path, so the clone's library stands in for its copy and saves compiling them.
    shutil.rmtree(site / "tallywood")
    return site


def test_the_service_imports_itself_by_neither_of_its_names():
    for file in ROOT.glob("app/**/*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 0]
        modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
        assert {module.split(".")[0] for module in modules}.isdisjoint({"app", "tallywood_server"}), file


@pytest.mark.slow
def test_the_wheel_has_every_file_and_only_names_of_its_own(source, wheel):
    expected = {
        f"{name}/{file.relative_to(source / folder)}"
        for folder, name in INSTALLED_AS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
@pytest.mark.parametrize("files", [["main.py"], ["main.py", "__init__.py"]], ids=" and ".join)
def test_the_wheel_lives_beside_a_users_own_app(installed, deployment, tmp_path, files):
    (tmp_path / "app").mkdir()
    for file in files:
        (tmp_path / "app" / file).write_text("raise SystemExit('theirs')")
    environment = deployment.environment() | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, installed]))}

    def python(code):
        return subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True)

    assert python("import app.main").stderr.strip() == b"theirs"
    assert bytes(installed) in python("import tallywood_server; print(tallywood_server)").stdout

    server = deployment.launch([installed / "bin/tallywood", "serve", "--port", "0"], environment).await_health()
    server.api.upload("iris", iris_csv()).raise_for_status()
    server.api.train_quickly("iris")
    assert server.api.predict("iris").is_success
    assert server.api.get(f"{server.url}/console/main.js").is_success


def uvicorn(deployment, **settings):
    command = [sys.executable, "-m", "uvicorn", "app.main:app", "--app-dir", ROOT, "--host", HOST, "--port", "0"]
    return deployment.launch(command, deployment.environment(**settings))


@pytest.mark.slow
def test_uvicorn_serves_the_whole_service_from_a_clone(deployment, tmp_path, monkeypatch):
    monkeypatch.delenv("TALLYWOOD_API_KEY", raising=False)
    server = uvicorn(deployment, auth=None).await_health()
    problem(server.api.get("/models"), 401)
    (table := tmp_path / "iris.csv").write_bytes(iris_csv())
    with Client(server.url) as client:
        model = client.train(table, target="species", evaluation="none")
        assert model.predict(FLOWER)["predictions"][0]["label"] == "setosa"

    api = server.client(deployment.admin_key)
    job = api.submit_slow("slow")
    until(lambda: api.reached(job, "running", attempt=1))
    children = server.descendants()
    server.stop()
    until(lambda: all(map(is_gone, children)))
    assert queue.get(deployment.backend(), job["id"]).state == "queued"
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_uvicorn_stops_if_the_service_cannot_start(deployment):
    server = uvicorn(deployment, threads="many")
    assert server.popen.wait(PATIENCE_SECONDS) != 0
    assert "threads" in server.log
