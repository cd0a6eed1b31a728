"""Postgres, PgBouncer and an S3-compatible server, started on loopback for the tests alone."""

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
from tests.service.harness import until

HOST = "127.0.0.1"
SERVER_USER = "nobody" if os.geteuid() == 0 else None  # Postgres and PgBouncer refuse to run as root.


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def private_folder(files):
    """With these files, for a server that may run as another user."""
    folder = Path(tempfile.mkdtemp(prefix="tallywood-postgres-"))
    for name, text in files.items():
        (folder / name).write_text(text)
    if SERVER_USER:
        for path in (folder, *folder.iterdir()):
            shutil.chown(path, SERVER_USER)
    return folder


class Postgres:
    def __init__(self, copy_of=None):
        """A new server, or a replica that has what `copy_of` has now and receives no more."""
        # Debian keeps the server's programs off the PATH.
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        require(found and find_spec("psycopg"), "needs a Postgres server's programs and the `postgres` extra")
        self._programs = Path(found).resolve().parent
        self.port = free_port()
        self.password = copy_of.password if copy_of else secrets.token_hex()
        self._url = f"postgresql://tests:{self.password}@{HOST}:{self.port}"
        self._folder = private_folder({"password": self.password})
        if copy_of:
            self._run("pg_basebackup", "--dbname", copy_of._url, "--checkpoint", "fast", "--no-sync")
            (self._folder / "data" / "standby.signal").touch()
        else:
            self._control("initdb", "-o", "--no-sync --no-locale -E UTF8 -U tests -A password --pwfile password")
        self.start()

    def start(self):
        self._control("start", "-l", "log", "-o", f"-h {HOST} -p {self.port} -k '' -c max_connections=300")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._control("stop", "-m", mode)

    def promote(self):
        self._control("promote")

    def new_database(self, name):
        import psycopg

        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._url}/{name}"

    def close(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def _control(self, *arguments):
        self._run("pg_ctl", *arguments)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata", self._folder / "data"]
        done = subprocess.run(command, cwd=self._folder, user=SERVER_USER, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class PgBouncer:
    """In transaction mode, with one connection to Postgres for all its clients."""

    def __init__(self, postgres):
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        require(program, "needs PgBouncer")
        self.port = free_port()
        settings = f"""
[databases]
* = host={HOST} port={postgres.port}
[pgbouncer]
listen_addr = {HOST}
listen_port = {self.port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 1
logfile = log
"""
        self._folder = private_folder(
            {"settings.ini": settings, "users": f'"tests" "{postgres.password}"\n', "log": ""}
        )
        self._process = subprocess.Popen([program, "--quiet", "settings.ini"], cwd=self._folder, user=SERVER_USER)
        until(lambda: "process up" in (self._folder / "log").read_text())

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)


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
