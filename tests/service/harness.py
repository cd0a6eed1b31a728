"""Real `tallywood` processes for tests to talk to."""

import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from fsspec.core import url_to_fs
from sklearn.datasets import load_diabetes, load_iris
from sqlalchemy import select, update

from app.config import Settings
from app.db import now
from app.models import DatasetRow, JobRow, VersionRow
from app.services.backend import Backend

COMMAND = str(Path(sys.executable).with_name("tallywood"))
FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
# Long enough for the first start, which compiles the kernels.
PATIENCE_SECONDS = 400
ENDLESS = {"algorithm": "bagging", "params": {"estimator": "model_tree", "n_estimators": 100_000}}
"""On the diabetes table, minutes of work for each fold, mostly in Python, where more cores do not shorten it."""


def until(condition, seconds=180):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def at_once(*calls):
    """Each call's result, having run them all at the same time."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _is_spawned(process):
    with suppress(psutil.NoSuchProcess):
        return "--multiprocessing-fork" in process.cmdline()
    return False


def as_csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows]).encode()


def iris_csv():
    iris = load_iris()
    rows = [[*row, iris.target_names[label]] for row, label in zip(iris.data, iris.target, strict=True)]
    return as_csv([*FLOWER, "species"], rows)


def diabetes_csv():
    table = load_diabetes(scaled=False)
    rows = [[*row, value] for row, value in zip(table.data, table.target, strict=True)]
    return as_csv([*table.feature_names, "progression"], rows)


def problem(response, status, code=None):
    """The body of an error, checked for its form."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    assert all(body[field] for field in ("title", "detail", "code"))
    assert code in (None, body["code"])
    return body


class Api(httpx.Client):
    """A client of /api/v1, with the steps that many tests share."""

    def upload(self, name, content, **options):
        return self.post("/datasets", files={"file": ("table", content)}, data={"name": name, **options})

    def submit(self, name, dataset="iris", target="species", headers=None, **request):
        body = {"name": name, "dataset": dataset, "target": target, **request}
        return self.post("/models", json=body, headers=headers)

    def submit_slow(self, name):
        """A job that is still running when the test is done with it."""
        self.upload("diabetes", diabetes_csv()).raise_for_status()
        response = self.submit(name, "diabetes", "progression", evaluation="cross_validation", **ENDLESS)
        return response.raise_for_status().json()

    def job(self, job, wait=0):
        return self.get(f"/jobs/{job['id']}", params={"wait": wait}).raise_for_status().json()

    def finished(self, response):
        assert response.status_code == 202, response.text
        job = self.job(response.json(), wait=PATIENCE_SECONDS)
        assert job["state"] == "succeeded", job
        return job

    def train(self, name, *args, **request):
        return self.finished(self.submit(name, *args, **request))

    def submit_quick(self, name, **request):
        return self.submit(name, params={"n_estimators": 3}, evaluation="none", **request)

    def train_quickly(self, name, **request):
        return self.finished(self.submit_quick(name, **request))

    def await_progress(self, job):
        before = self.job(job)["progress"]
        until(lambda: self.job(job)["progress"] > before, PATIENCE_SECONDS)

    def reached(self, job, state, attempt):
        return (seen := self.job(job))["state"] == state and seen["attempt"] == attempt

    def predict(self, name, rows=(FLOWER,), version=None, **options):
        query = {} if version is None else {"version": version}
        return self.post(f"/models/{name}/predict", params=query, json={"rows": list(rows), **options})


class Process:
    def __init__(self, command, environment, log):
        self._log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition):
        def holds():
            assert self.popen.poll() is None, self.log
            return condition()

        return until(holds, PATIENCE_SECONDS)

    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def status(self):
        return psutil.Process(self.popen.pid).status()

    def cpu_seconds(self):
        """Of this process and all that it started, living or ended."""
        return sum(sum(each.cpu_times()[:4]) for each in (psutil.Process(self.popen.pid), *self.descendants()))

    def child(self):
        """A worker's process for jobs, or None while it has none."""
        return next((each for each in self.descendants() if not is_gone(each) and _is_spawned(each)), None)

    def kill(self):
        """SIGKILL this process alone, and wait for all that it started to end by themselves."""
        descendants = self.descendants()
        self.popen.kill()
        self.popen.wait()
        until(lambda: all(map(is_gone, descendants)))

    def stop(self):
        self.popen.terminate()
        try:
            return self.popen.wait(30)
        finally:
            self.popen.kill()


class Server(Process):
    def await_health(self):
        self.url = self.wait_for(lambda: re.search(r"(?:Listening|running) on (http://[\w.:]+)", self.log))[1]
        self.api = self.client()
        self.wait_for(self._is_healthy)
        return self

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return Api(base_url=f"{self.url}/api/v1", headers=headers, timeout=PATIENCE_SECONDS + 5, trust_env=False)

    def _is_healthy(self):
        try:
            return self.api.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            return False


class Terminal(Server):
    """A server whose output goes to a terminal, and its log to a file."""

    def __init__(self, command, environment, log):
        self._log, self._shown = log, b""
        self._screen, output = os.openpty()
        os.set_blocking(self._screen, False)
        with log.open("wb") as errors:
            self.popen = subprocess.Popen(command, env=environment, stdout=output, stderr=errors)
        os.close(output)

    @property
    def shown(self):
        with suppress(BlockingIOError):
            self._shown += os.read(self._screen, 2**16)
        return self._shown.decode()

    def await_welcome(self):
        """The links and the commands that it prints."""
        self.wait_for(lambda: re.search(r"curl .*\r\n\r\n", self.shown))
        return re.findall(r"(?:Console|API) +(\S+)", self.shown), re.findall(r"curl [^\r]*", self.shown)


class Deployment:
    """One database and one storage, and the processes started on them. Settings go by their lower-case names."""

    def __init__(self, folder, **settings):
        self.folder = folder
        # On a busy test machine, a short lease could run out. `auth=None` gives the default, which needs a key.
        self.settings = {"data_dir": folder / "data", "auth": "local", "lease_seconds": 3600, **settings}
        self.processes = []

    def serve(self, *arguments, kind=Server, **settings):
        return self._start(kind, ["serve", "--port", "0", *arguments], settings).await_health()

    @property
    def admin_key(self):
        return (self.settings["data_dir"] / "admin.key").read_text().strip()

    def worker(self, **settings):
        worker = self._start(Process, ["worker"], settings)
        worker.wait_for(lambda: "The worker is ready" in worker.log)
        return worker

    def run(self, *arguments, **settings):
        return subprocess.run([COMMAND, *arguments], env=self.environment(**settings), capture_output=True, text=True)

    def backend(self, **settings):
        backend = Backend.connect(Settings(**self._given(settings)))
        backend.database.migrate()
        return backend

    def expire_lease(self, job):
        """A short lease would also run out whenever the machine is busy."""
        with self.backend().database.write() as session:
            session.execute(update(JobRow).filter_by(id=job["id"]).values(lease_until=now(session)))

    def stored_folders(self):
        root = self.settings.get("storage_url") or self.settings["data_dir"]
        files, path = url_to_fs(f"{root}/artifacts", use_listings_cache=False)
        return {Path(file).parent.name for file in files.find(path)}

    def await_tidiness(self):
        """Wait until the storage holds exactly what the database names, and scratch space nothing."""
        database = self.backend().database

        def owned():
            with database.read() as session:
                tables = (DatasetRow, VersionRow, JobRow)
                return {folder for table in tables for folder in session.scalars(select(table.folder)) if folder}

        until(lambda: self.stored_folders() == owned() and not any(self.settings["data_dir"].glob("scratch/*")))

    def close(self):
        if self.processes:
            at_once(*(process.stop for process in self.processes))

    def launch(self, command, environment, kind=Server):
        process = kind(command, environment, self.folder / f"{uuid.uuid4().hex}.log")
        self.processes.append(process)
        return process

    def _start(self, kind, arguments, settings):
        return self.launch([COMMAND, *arguments], self.environment(**settings), kind)

    def _given(self, settings):
        return {name: value for name, value in (self.settings | settings).items() if value is not None}

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TALLYWOOD_")}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each of the many processes would compile our source.
        ours = {f"TALLYWOOD_{name.upper()}": str(value) for name, value in self._given(settings).items()}
        return inherited | ours
