"""Who gets in under TALLYWOOD_AUTH=local, and what keys allow. test_first_start.py has the default."""

import asyncio
import socket

import httpx
import pytest
from starlette.responses import Response

from app.api.errors import AnswerErrors
from app.api.middleware.access import Gate
from app.services.directory import Directory
from tests.service.harness import iris_csv, problem, until


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Origin": "http://example.com"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
    ],
    ids=str,
)
def test_without_a_key_only_direct_local_calls_are_answered(api, server, headers):
    assert "tallywood keys create" in problem(api.get("/models", headers=headers), 403)["detail"]
    problem(api.post("/models/iris/predict", headers=headers), 403)
    assert api.get(f"{server.url}/health", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_the_services_own_pages_may_call_it(api, host):
    assert api.get("/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize(("peer", "status"), [("192.0.2.1", 403), ("::ffff:127.0.0.1", 200)])
def test_without_a_key_the_peer_must_be_local_whatever_its_headers_say(deployment, peer, status):
    gated = AnswerErrors(Gate(Response(), Directory(deployment.backend())))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(gated, client=(peer, 1)))
    assert asyncio.run(client.post("http://localhost/api/v1/models/iris/predict")).status_code == status


def test_a_caller_is_refused_before_its_body_is_read(api):
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /api/v1/datasets HTTP/1.1\r\nHost: example.com\r\nContent-Length: 9999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 403"


@pytest.mark.slow
def test_keys_close_the_service_for_good_and_keep_to_their_scope(deployment):
    server = deployment.serve()
    server.api.upload("iris", iris_csv())
    server.api.train_quickly("iris")
    admin_key = deployment.run("keys", "create").stdout.strip()
    predict_key = deployment.run("keys", "create", "--scope", "predict", "--name", "shop").stdout.strip()
    admin, shop = server.client(admin_key), server.client(predict_key)

    assert shop.predict("iris").status_code == 200
    problem(shop.get("/datasets"), 403, "insufficient_scope")
    assert admin.get("/datasets", headers={"Host": "example.com"}).status_code == 200
    problem(server.api.predict("iris"), 401)
    problem(server.client(admin_key[:-1]).get("/datasets"), 401)
    assert server.api.get(f"{server.url}/docs").status_code == 200

    listing = deployment.run("keys", "list").stdout
    stored = b"".join(file.read_bytes() for file in deployment.folder.rglob("*") if file.is_file())
    assert "shop" in listing
    assert admin_key.encode() not in stored + listing.encode()

    for line in listing.splitlines():
        assert deployment.run("keys", "revoke", line.split()[0]).returncode == 0
    until(lambda: shop.predict("iris").status_code == 401)
    problem(admin.get("/datasets"), 401)
    problem(server.api.get("/datasets"), 401)
