"""The examples in the README and the docs run as they are written.

A page's `python` and `sh` blocks run in order, in a folder with iris.csv and diabetes.csv, against a service that has
the dataset and the model `iris`, and keeps its data in that folder's tallywood-data.
What cannot run here, such as installing or serving, is fenced as `py` or `bash`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from sqlalchemy import case, update

from app.models import ModelRow
from tallywood import Client
from tests.needs import require, require_curl
from tests.service.harness import PATIENCE_SECONDS, diabetes_csv, iris_csv

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(python|sh)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]

# Variables and functions carry over to the page's next block, and an HTTP error fails the command.
SHELL = """
set -aeo pipefail; shopt -s inherit_errexit
curl() {{ command curl --fail-with-body --silent --show-error "$@"; }}
. "$SHELL_STATE"
{code}
{{ export -p; declare -f; }} > "$SHELL_STATE"
"""


@pytest.fixture(scope="module")
def examples_server(new_deployment):
    with new_deployment(auth=None) as deployment:
        server = deployment.serve()
        server.api, server.data_dir = server.client(deployment.admin_key), deployment.settings["data_dir"]
        server.api.upload("iris", iris_csv()).raise_for_status()
        server.api.train("iris")
        server.database = deployment.backend().database
        yield server


@pytest.fixture
def run_page(examples_server, tmp_path, monkeypatch):
    for name, content in {"iris.csv": iris_csv(), "diabetes.csv": diabetes_csv(), ".state": b""}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "tallywood-data").symlink_to(examples_server.data_dir)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TALLYWOOD_API_KEY", raising=False)
    monkeypatch.setenv("TALLYWOOD_URL", examples_server.url)
    monkeypatch.setenv("SHELL_STATE", str(tmp_path / ".state"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(text, filename):
        text = re.sub(r"(127\.0\.0\.1|localhost):8000", examples_server.url.removeprefix("http://"), text)
        namespace = {"__name__": "__main__"}
        for block in BLOCK.finditer(text):
            # Padded, so that an error names the page's own line.
            code = "\n" * text.count("\n", 0, block.start(2)) + dedent(block[2])
            if block[1] == "python":
                exec(compile(code, filename, "exec"), namespace)
            else:
                require_curl()
                require(shutil.which("jq"), "the shell examples need jq")
                command = ["bash", "-c", SHELL.format(code=code.strip())]
                subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)

    yield run
    with Client(examples_server.url) as client:
        forget_all_but_iris(client)
    # The service never uses a version number twice, but each page counts from the start.
    with examples_server.database.write() as session:
        session.execute(update(ModelRow).values(last_version=case((ModelRow.name == "iris", 1), else_=0)))


def forget_all_but_iris(client):
    """A job that the page left behind must succeed too."""
    for job in client.jobs(limit=None):
        try:
            if job["state"] != "cancelled":
                client.wait(job)
        finally:
            client.delete_job(job)
    for model in client.models():
        for alias in model["aliases"]:
            client.delete_alias(model["name"], alias)
        for version in model["versions"]:
            if (model["name"], version["version"]) != ("iris", 1):
                client.delete_version(model["name"], version["version"])
    for dataset in client.datasets():
        if dataset["name"] != "iris":
            client.delete_dataset(dataset["name"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, run_page):
    run_page(page.read_text(), str(page))


def test_an_example_that_gets_an_http_error_is_caught(run_page):
    with pytest.raises(subprocess.CalledProcessError):
        run_page("```sh\ncurl http://127.0.0.1:8000/api/v1/models/absent | cat\ntrue\n```", "page")
