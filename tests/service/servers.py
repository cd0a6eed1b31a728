"""Postgres and an S3-compatible server, started on loopback for the tests alone."""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import httpx

from tests.needs import require

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        # Debian keeps the server's programs off the PATH.
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        require(found and find_spec("psycopg"), "needs a Postgres server's programs and the `postgres` extra")
        self._pg_ctl = found
        self._user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="tallywood-postgres-"))
        self._port, password = free_port(), secrets.token_hex()
        self._url = f"postgresql://tests:{password}@{HOST}:{self._port}"
        (self._folder / "password").write_text(password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self._control("initdb", "-o", "--no-sync --no-locale -E UTF8 -U tests -A password --pwfile password")
        self.start()

    def start(self):
        self._control("start", "-l", "log", "-o", f"-h {HOST} -p {self._port} -k '' -c max_connections=300")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._control("stop", "-m", mode)

    def new_database(self, name):
        import psycopg

        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._url}/{name}"

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def _control(self, *arguments):
        command = [self._pg_ctl, *arguments, "--pgdata", self._folder / "data"]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class S3:
    """Moto's server. What it holds outlasts a stop."""

    BUCKET = "tallywood-tests"

    def __init__(self):
        require(find_spec("moto") and find_spec("s3fs"), "needs the `s3` and `test` extras")
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        self._port = free_port()
        endpoint = f"http://{HOST}:{self._port}"
        # All that a client could look for elsewhere, so that none finds real credentials or another host.
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": "tests",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        self.start()
        httpx.put(f"{endpoint}/{self.BUCKET}", trust_env=False, timeout=60).raise_for_status()

    def start(self):
        from moto.server import ThreadedMotoServer

        self._server = ThreadedMotoServer(HOST, self._port, verbose=False)
        self._server.start()

    def stop(self):
        self._server.stop()
