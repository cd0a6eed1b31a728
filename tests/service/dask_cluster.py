"""A real Dask scheduler and its workers, on loopback and behind TLS."""

import json
import os
import subprocess
import sys

from tests.service.harness import PATIENCE_SECONDS, until
from tests.service.servers import HOST

PRIVATE = ["--host", HOST, "--protocol", "tls", "--no-dashboard", "--dashboard-address", f"{HOST}:0"]


def tls_environment(folder):
    """Dask's settings for one self-signed certificate that every party holds."""
    key, certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=tests"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__KEY": key, f"TLS__{role}__CERT": certificate}
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}


class Dask:
    def __init__(self, folder):
        self._folder = folder
        self._processes = []
        described = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", described)
        until(lambda: described.exists() and described.read_text().endswith("}"), PATIENCE_SECONDS)
        self.address = json.loads(described.read_text())["address"]

    def add_worker(self):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", self._folder)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *PRIVATE]
        # Workers unpack the pieces that tests define.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with (self._folder / f"{len(self._processes)}.log").open("wb") as log:
            self._processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        return self._processes[-1]
