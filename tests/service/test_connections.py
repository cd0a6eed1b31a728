"""Callers that send too much, say nothing or stop reading."""

import json
import socket
from contextlib import ExitStack, suppress
from http.client import HTTPConnection

import psutil
import pytest

from tests.service.harness import FLOWER, iris_csv, problem, until

pytestmark = pytest.mark.slow

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def impatient(new_deployment):
    with new_deployment(stall_seconds=1, keep_alive_seconds=2) as deployment:
        server = deployment.serve()
        server.api.upload("iris", iris_csv()).raise_for_status()
        server.api.train("iris", evaluation="none")
        yield server


def connect(server):
    return socket.create_connection((server.api.base_url.host, server.api.base_url.port), timeout=60)


def prediction_head(server, length):
    key = server.api.headers.get("Authorization", "")
    lines = ["POST /api/v1/models/iris/predict HTTP/1.1", "Host: localhost", f"Authorization: {key}"]
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


def read_until_closed(connection):
    received = bytearray()
    with suppress(ConnectionResetError):
        while piece := connection.recv(2**20):
            received += piece
    return bytes(received)


def holds(server, connection):
    peers = (each.raddr for each in psutil.Process(server.popen.pid).net_connections())
    return connection.getsockname() in map(tuple, peers)


def test_headers_are_limited(impatient):
    assert impatient.api.get("/models", headers={"Cookie": "c" * 60_000}).status_code == 200
    problem(impatient.api.get("/models", headers={"Cookie": "c" * 66_000}), 431, "headers_too_large")


def test_a_body_is_not_counted_as_headers(impatient):
    body = json.dumps({"rows": [FLOWER] * 3_000}).encode()
    with connect(impatient) as connection:
        connection.sendall((prediction_head(impatient, len(body)) + body) * 2)
        assert read_until_closed(connection).count(b"HTTP/1.1 200 OK") == 2


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(b"", id="nothing"),
        pytest.param(HEALTH, id="half a head"),
        pytest.param(HEALTH + b"\r\n", id="idle after an answer"),
        pytest.param(HEALTH + b"\r\n" + HEALTH, id="half a second head"),
    ],
)
def test_a_silent_connection_is_closed(impatient, sent):
    with connect(impatient) as connection:
        connection.sendall(sent)
        assert read_until_closed(connection).count(b"200 OK") == sent.count(b"\r\n\r\n")


def test_a_body_that_never_comes_is_given_up(impatient):
    with connect(impatient) as connection:
        connection.sendall(prediction_head(impatient, 100) + b"{")
        assert read_until_closed(connection) == b""


def test_a_head_that_trickles_gains_no_time(impatient):
    def is_closed():
        with suppress(ConnectionError):
            connection.sendall(b"x")
            return False
        return True

    with connect(impatient) as connection:
        connection.sendall(HEALTH + b"Cookie: ")
        until(is_closed, 60)


def test_a_caller_that_stops_reading_is_dropped(impatient):
    body = json.dumps({"rows": [FLOWER] * 3_000, "votes": True}).encode()
    with connect(impatient) as connection:
        connection.sendall(prediction_head(impatient, len(body)) + body)
        assert connection.recv(15) == b"HTTP/1.1 200 OK"
        until(lambda: not holds(impatient, connection), 60)
        assert not read_until_closed(connection).endswith(b"]}")


def test_a_caller_that_waits_for_its_answer_is_not_taken_for_silent(impatient):
    job = impatient.api.submit_slow("slow")
    assert impatient.api.job(job, wait=3)["state"] in ("queued", "running")
    impatient.api.post(f"/jobs/{job['id']}/cancel").raise_for_status()


@pytest.mark.skipif(not psutil.LINUX, reason="limits the files of a running process")
def test_more_silent_connections_than_open_files_leave_room_for_others(deployment):
    server = deployment.serve("--no-worker", stall_seconds=600)
    psutil.Process(server.popen.pid).rlimit(psutil.RLIMIT_NOFILE, (200, 200))
    with ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(server))
        probe = HTTPConnection(server.api.base_url.host, server.api.base_url.port, timeout=60)
        probe.request("GET", "/health")
        assert probe.getresponse().status == 200
        probe.close()
