import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tallywood import Client
from tests.service.harness import iris_csv


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def iris_file(tmp_path, name):
    path = tmp_path / f"{name}.csv"
    path.write_bytes(iris_csv())
    return path


@pytest.fixture
def proxy(server):
    """Stands before the service. `meddle(number, body, forward)` gives each answer, or None to hang up."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            relays.seen.append((self.command, self.path))

            def forward():
                return server.api.request(
                    self.command, server.url + self.path, content=body, headers=dict(self.headers)
                )

            answer: httpx.Response | None = relays.meddle(len(relays.seen), body, forward)
            if answer is not None:
                self.send_response_only(answer.status_code)
                self.send_header("Content-Length", str(len(answer.content)))
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = relay  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relays:
        relays.seen, relays.url = [], f"http://127.0.0.1:{relays.server_port}"
        threading.Thread(target=relays.serve_forever, args=(0.01,)).start()
        yield relays
        relays.shutdown()
