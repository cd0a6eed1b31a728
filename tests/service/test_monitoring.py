import json
import logging
import socket
from collections import Counter
from urllib.parse import urlsplit

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.config import Settings
from app.logs import configure_logging
from tests.service.harness import FLOWER, iris_csv, problem, until

KEY = "a-key-that-no-log-may-show"
PREDICT = "/api/v1/models/{name}/predict"


@pytest.fixture(scope="module")
def pair(new_deployment):
    """A server of two processes, with a key."""
    with new_deployment(api_key=KEY) as deployment:
        server = deployment.serve("--processes", "2")
        server.admin = server.client(KEY)
        server.admin.upload("iris", iris_csv()).raise_for_status()
        server.admin.train_quickly("iris")
        yield server


def ask_afresh(api, method, url, **request):
    """On a new connection, which either process may take."""
    return api.request(method, url, headers={"Connection": "close"}, **request)


def samples(api, name, **labels):
    page = ask_afresh(api, "GET", api.base_url.join("/metrics")).raise_for_status().text
    found = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    return [each for each in found if each.name == f"tallywood_{name}" and labels.items() <= each.labels.items()]


def total(api, name, **labels):
    return sum(sample.value for sample in samples(api, name, **labels))


def events(server, **fields):
    return [event for event in map(json.loads, server.log.splitlines()) if fields.items() <= event.items()]


@pytest.mark.slow
def test_every_process_reports_the_predictions_of_all(pair, name):
    pair.admin.train_quickly(name)
    answered = Counter()

    def both_have_answered():
        response = ask_afresh(pair.admin, "POST", f"/models/{name}/predict", json={"rows": [FLOWER]}).raise_for_status()
        answered[response.headers["x-request-id"].partition("-")[0]] += 1
        return len(answered) == 2

    until(both_have_answered)

    def counted():
        return total(pair.admin, "request_seconds_count", route=PREDICT, model=name, status="200")

    until(lambda: counted() >= answered.total())
    assert {counted() for _ in range(10)} == {answered.total()}


@pytest.mark.slow
def test_callers_cannot_make_up_series(pair):
    for number in range(3):
        pair.admin.predict(f"made-up-{number}")
        pair.admin.get(f"/jobs/made-up-{number}")
        pair.admin.request("PURGE", f"/made-up-{number}")

    # A request is counted after its answer, and the other process may be asked first.
    until(lambda: total(pair.admin, "request_seconds_count", route="/api/v1/jobs/{id}", status="404") == 3)
    until(lambda: total(pair.admin, "request_seconds_count", route="other", method="other") == 3)
    assert "made-up" not in str(samples(pair.admin, "request_seconds_count"))


@pytest.mark.slow
def test_metrics_need_a_key(pair):
    problem(pair.api.get(f"{pair.url}/metrics"), 401)


@pytest.mark.slow
def test_metrics_follow_the_jobs(pair, name):
    running, queued = pair.admin.submit_slow(name), pair.admin.submit_slow(name)
    until(lambda: total(pair.admin, "jobs", state="running") == 1)
    assert total(pair.admin, "jobs", kind="train", state="queued") == 1
    assert total(pair.admin, "queue_wait_seconds") > 0

    for job in (queued, running):
        pair.admin.post(f"/jobs/{job['id']}/cancel")

    assert [total(pair.admin, "jobs", state=state) for state in ("queued", "running", "cancelled")] == [0, 0, 2]
    assert total(pair.admin, "queue_wait_seconds") == 0
    assert total(pair.admin, "recent_job_seconds", kind="train") > 0
    assert total(pair.admin, "database_up") == 1


def test_one_process_reports_its_requests_and_failed_jobs(api, name):
    before = total(api, "request_seconds_count", model="iris")
    api.predict("iris").raise_for_status()
    api.upload(name, b"sepal_length,sepal_width,petal_length,petal_width\nabc,1,1,1\nxyz,1,1,1\n").raise_for_status()
    job = api.job(api.post("/models/iris/score", json={"dataset": name}).raise_for_status().json(), wait=300)

    assert total(api, "request_seconds_count", model="iris") == before + 1
    assert total(api, "recent_job_failures", code=job["error_code"]) >= 1


@pytest.mark.slow
def test_a_request_id_leads_from_the_response_to_the_log_and_the_job(pair, name):
    response = pair.admin.submit_quick(name, headers={"X-Request-ID": "order-17.a"})

    assert response.headers["x-request-id"] == "order-17.a"
    [event] = until(lambda: events(pair, request_id="order-17.a"))
    assert (event["method"], event["path"], event["status"]) == ("POST", "/api/v1/models", 202)
    assert event["job"] == pair.admin.finished(response)["id"]


@pytest.mark.slow
@pytest.mark.parametrize("given", ["", 'a" b', "x" * 129, "tw_0123_secret"])
def test_an_unfit_request_id_is_replaced(pair, given):
    made = {pair.api.get("/models", headers={"X-Request-ID": given}).headers["x-request-id"] for _ in range(2)}
    assert len(made - {given}) == 2


@pytest.mark.slow
def test_the_log_has_failures_but_no_rows_keys_or_forged_lines(pair):
    answered = pair.admin.predict("iris").raise_for_status()
    refused = pair.admin.predict("iris", [{**FLOWER, "petal_width": "a-private-cell"}])
    forged = pair.admin.get("/models/x%0A%7B%22message%22:%22forged%22%7D", params={"key": "a-private-query"})

    for response in (refused, forged):
        until(lambda response=response: events(pair, request_id=response.headers["x-request-id"]))
    assert "a-private-cell" in refused.text
    assert not events(pair, request_id=answered.headers["x-request-id"])
    assert not events(pair, message="forged")
    assert "a-private" not in pair.log
    assert KEY not in pair.log


@pytest.mark.parametrize("log_format", ["json", "text"])
@pytest.mark.parametrize("log_level", ["info", "debug"])
def test_an_errors_text_is_logged_only_for_debugging(log_format, log_level, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging(Settings(log_format=log_format, log_level=log_level))
    cell = "a-private-cell"
    try:
        float(cell)
    except ValueError:
        logging.getLogger("app").exception("Cannot read %s", "one\ntwo\x1b[2J")

    logged = capsys.readouterr().err
    assert "ValueError" in logged
    assert "float(cell)" in logged
    assert r"one\ntwo\u001b[2J" in logged
    assert (cell in logged) == (log_level == "debug")


@pytest.mark.slow
def test_a_stopping_server_finishes_the_requests_that_it_has_begun(pair):
    body, address = json.dumps({"rows": [FLOWER]}).encode(), urlsplit(pair.url)
    head = f"POST /api/v1/models/iris/predict HTTP/1.1\r\nHost: tests\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection((address.hostname, address.port), 60) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(1024)
        pair.popen.terminate()
        until(lambda: not is_answering(pair))

        connection.sendall(body)
        answer = connection.makefile("rb").read()

    assert answer.startswith(b"HTTP/1.1 200")
    assert b'"setosa"' in answer
    assert pair.popen.wait(60) == 0


def is_answering(server):
    try:
        return server.api.get(f"{server.url}/health", headers={"Connection": "close"}, timeout=1).is_success
    except httpx.TransportError:
        return False
