"""Answers are bounded by their size, and costly requests leave room for the rest."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from select import select

import numpy as np
import psutil
import pytest

from tests.service.harness import FLOWER, as_csv, iris_csv, problem, until

pytestmark = pytest.mark.slow

LIMIT = 8 * 2**20
MOST_COSTLY = 4
CSV = {"Content-Type": "text/csv"}
POINTS = np.random.default_rng(0).random((100_000, 2)).round(5)
ENDLESS = json.dumps({"rows": [{"x": 0.5, "y": 0.5}] * 10_000, "explain": True})
"""Minutes of work for the model `noise`, and a small answer."""


@pytest.fixture(scope="module")
def bounded(new_deployment):
    limits = {"max_answer_bytes": LIMIT, "max_costly_requests": MOST_COSTLY, "max_explained_nodes": 10**12}
    with new_deployment(answering_memory_bytes=4 * LIMIT, threads=1, **limits) as deployment:
        server = deployment.serve()
        api, forest = server.api, {"algorithm": "random_forest", "evaluation": "none"}
        api.upload("iris", iris_csv()).raise_for_status()
        api.train("iris", **forest)
        kinds = [[x, y, f"kind-{int(x * 300)}"] for x, y in POINTS[:3_000]]
        api.upload("kinds", as_csv(["x", "y", "kind"], kinds)).raise_for_status()
        api.train("kinds", "kinds", "kind", params={"n_estimators": 3}, **forest)
        api.upload("noise", as_csv(["x", "y", "z"], np.c_[POINTS, POINTS[::-1, 0]])).raise_for_status()
        api.train("noise", "noise", "z", params={"n_estimators": 10, "min_samples_leaf": 1}, **forest)
        yield server


@pytest.fixture
def api(bounded):
    return bounded.api


def rows(count):
    return [{"x": x, "y": y} for x, y in POINTS[:count].tolist()]


def infer(server, count, **request):
    tensor = {"name": "rows", "datatype": "FP64", "shape": [count, 2], "data": POINTS[:count].ravel().tolist()}
    return server.api.post(f"{server.url}/v2/models/kinds/infer", json={"inputs": [tensor], **request})


def advised_rows(detail):
    return int(detail.split("at most ")[1].split()[0].replace(",", ""))


def send_and_stay(server, model, body):
    connection = HTTPConnection(server.api.base_url.host, server.api.base_url.port, timeout=120)
    connection.request("POST", f"/api/v1/models/{model}/predict", body, dict(server.api.headers))
    return closing(connection)


def is_full(api):
    """Whether the smallest costly request is refused."""
    return api.predict("noise", rows(20), explain=True).status_code == 503


@pytest.mark.parametrize(
    "ask",
    [
        pytest.param(lambda api, count: api.predict("kinds", rows(count)), id="JSON"),
        pytest.param(
            lambda api, count: api.post("/models/kinds/predict", content=as_csv("xy", POINTS[:count]), headers=CSV),
            id="CSV",
        ),
        pytest.param(lambda api, count: api.predict("iris", [FLOWER] * count, votes=True), id="votes"),
        pytest.param(lambda api, count: api.predict("noise", rows(count), paths=True), id="paths"),
    ],
)
def test_an_answer_past_its_size_is_refused_with_a_number_of_rows_that_fits(api, ask):
    most = advised_rows(problem(ask(api, 10_000), 413, "answer_too_large")["detail"])
    fitting = ask(api, most)
    assert len(fitting.json()["predictions"]) == most
    assert 0.7 * LIMIT < len(fitting.content) <= LIMIT


@pytest.mark.parametrize("is_binary", [False, True])
def test_tensors_are_bounded_by_the_outputs_that_are_asked_for(bounded, is_binary):
    parameters = {"binary_data_output": is_binary}
    refused = infer(bounded, 20_000, parameters=parameters)
    assert refused.status_code == 413
    assert len(infer(bounded, advised_rows(refused.json()["error"]), parameters=parameters).content) <= LIMIT
    assert infer(bounded, 20_000, parameters=parameters, outputs=[{"name": "label"}]).status_code == 200


def test_tensors_made_in_slices_hold_what_each_row_gets_alone(bounded):
    alone = [each for start in range(0, 2_000, 100) for each in predictions(bounded.api, "kinds", start, 100)]
    shares = [share for each in alone for share in each["probabilities"].values()]
    labels, probabilities = infer(bounded, 2_000).json()["outputs"]
    assert (labels["shape"], labels["data"]) == ([2_000], [each["label"] for each in alone])
    assert (probabilities["shape"], probabilities["data"]) == ([2_000, 300], shares)

    outputs = [{"name": "probabilities", "parameters": {"binary_data": True}}, {"name": "label"}]
    mixed = infer(bounded, 2_000, outputs=outputs)
    length = int(mixed.headers["Inference-Header-Content-Length"])
    described, mixed_labels = json.loads(mixed.content[:length])["outputs"]
    assert (described["parameters"], mixed_labels) == ({"binary_data_size": 8 * len(shares)}, labels)
    assert np.frombuffer(mixed.content[length:]).tolist() == shares


def predictions(api, model, start, count, **options):
    return api.predict(model, rows(start + count)[start:], **options).raise_for_status().json()["predictions"]


@pytest.mark.parametrize(("options", "count"), [({"paths": True}, 300), ({"explain": True}, 30)])
def test_an_answer_made_in_slices_holds_what_each_row_gets_alone(api, options, count):
    whole = predictions(api, "noise", 0, count, **options)
    assert whole == [predictions(api, "noise", row, 1, **options)[0] for row in range(count)]


def test_a_body_that_is_decoded_by_the_row_gives_the_same_answers_and_errors(api):
    padded = [{**row, "note": "a, b, " * 500} for row in rows(1_000)]
    assert api.predict("noise", padded).json() == api.predict("noise", rows(1_000)).json()
    [fault] = problem(api.predict("noise", [*padded, {"x": "abc", "y": 1}]), 422)["errors"]
    assert (fault["row"], fault["column"]) == (1_000, "x")
    body = json.dumps({"rows": padded}).encode()
    problem(api.post("/models/noise/predict", content=body.replace(b"a, b", b"\xff", 1)), 422, "invalid_json")


def test_a_page_of_rows_is_bounded_by_its_size(api):
    api.upload("essays", as_csv(["n", "essay"], [[n, f"{n} " + "word " * 4_000] for n in range(1_000)]))
    most = advised_rows(problem(api.get("/datasets/essays/rows?limit=1000"), 413, "answer_too_large")["detail"])
    page = api.get("/datasets/essays/rows", params={"limit": most, "offset": 1}).json()
    assert ([row["n"] for row in page["items"]], page["total"]) == (list(range(1, most + 1)), 1_000)


def test_a_page_of_rows_is_bounded_by_its_cells(api):
    api.upload("wide", as_csv([f"c{n}" for n in range(2_001)], [[n % 2] * 2_001 for n in range(1_000)]))
    assert advised_rows(problem(api.get("/datasets/wide/rows?limit=1000"), 413, "answer_too_large")["detail"]) == 999
    assert len(api.get("/datasets/wide/rows?limit=1000&offset=990").json()["items"]) == 10


def test_a_tree_is_bounded_by_its_size(api):
    api.upload("deep", as_csv("wxyz", np.c_[POINTS, POINTS[::-1]])).raise_for_status()
    params = {"n_estimators": 1, "min_samples_leaf": 1}
    api.train("deep", "deep", "z", algorithm="random_forest", params=params, evaluation="none")
    assert "Download the model" in problem(api.get("/models/deep/versions/1/trees/0"), 413)["detail"]


def test_a_tree_made_in_slices_is_whole(api):
    params = {"n_estimators": 1, "min_samples_leaf": 4}
    api.train("one", "noise", "z", algorithm="random_forest", params=params, evaluation="none")
    nodes = api.get("/models/one/versions/1/trees/0").json()["nodes"]
    assert [node["node"] for node in nodes] == list(range(len(nodes)))
    assert len(nodes) > 10_000
    for row, prediction in zip(rows(50), predictions(api, "one", 0, 50), strict=True):
        node = nodes[0]
        while test := node.get("condition"):
            node = nodes[node["left" if row[test["column"]] <= test["value"] else "right"]]
        assert node["value"] == prediction["value"]


def test_costly_requests_hold_up_no_cheap_one_and_stop_when_their_callers_leave(bounded, api):
    with ExitStack() as stack:
        callers = [stack.enter_context(send_and_stay(bounded, "noise", ENDLESS)) for _ in range(MOST_COSTLY + 1)]
        sockets = [caller.sock for caller in callers]
        [turned_away] = select(sockets, [], [], 60)[0]
        refusal = callers[sockets.index(turned_away)].getresponse()
        assert (refusal.status, refusal.headers["Retry-After"], json.load(refusal)["code"]) == (503, "1", "busy")

        assert api.post("/models/iris/predict", content=as_csv(FLOWER, [FLOWER.values()]), headers=CSV).is_success
        assert api.predict("iris", [FLOWER] * 1_000).is_success
        assert api.predict("iris", explain=True).is_success
        assert infer(bounded, 1_000, outputs=[{"name": "label"}]).is_success
        assert api.get("/models/iris/versions/1/trees/0").is_success
        assert is_full(api)
        assert not select([each for each in sockets if each is not turned_away], [], [], 0)[0]

    until(lambda: not is_full(api), 30)
    process = psutil.Process(bounded.popen.pid)
    until(lambda: process.cpu_percent(0.5) < 10, 30)


def test_a_costly_request_takes_turns_with_those_before_it(bounded, api):
    with ExitStack() as stack:
        sockets = [stack.enter_context(send_and_stay(bounded, "noise", ENDLESS)).sock for _ in range(MOST_COSTLY - 1)]
        assert len(predictions(api, "noise", 0, 20, explain=True)) == 20
        assert not select(sockets, [], [], 0)[0]
    until(lambda: psutil.Process(bounded.popen.pid).cpu_percent(0.5) < 10, 30)


def test_bodies_and_answers_in_progress_share_a_limit_of_memory(bounded, api):
    def is_refused():
        return api.predict("iris", [{**FLOWER, "note": "x" * 6 * 2**20}]).status_code == 503

    assert not is_refused()
    padded = json.dumps({**json.loads(ENDLESS), "rows": [{"x": 0.5, "y": 0.5, "note": "x" * 1_100}] * 10_000})
    with send_and_stay(bounded, "noise", padded):
        until(lambda: psutil.Process(bounded.popen.pid).cpu_percent(0.5) > 5, 30)
        until(is_refused, 30)
        assert api.predict("iris", [FLOWER] * 1_000).is_success
    until(lambda: not is_refused(), 30)
