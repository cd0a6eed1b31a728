"""What clients and proxies may do to any request: compress its body, and end its path with a slash."""

import asyncio
import gzip
import json
import random
import tracemalloc
import zlib

import pytest

from app.api.bodies import Body
from app.problems import Oversized
from tests.service.harness import FLOWER, iris_csv, problem

ROWS = json.dumps({"rows": [FLOWER]}).encode()
GZIP = {"Content-Encoding": "gzip"}


def read_compressed(chunks, limit):
    messages = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
    messages[-1]["more_body"] = False

    async def receive():
        return messages.pop(0)

    return asyncio.run(Body({"headers": [(b"content-encoding", b"gzip")]}, receive, limit, "LIMIT").read())


@pytest.mark.parametrize("seed", range(20))
def test_a_compressed_body_is_the_same_however_it_is_cut(seed):
    chance = random.Random(seed)
    content = chance.randbytes(chance.choice([0, 1, 1000])) + bytes(chance.choice([0, 2**18, 2**19, 10**6]))
    packed = gzip.compress(content)
    cuts = sorted(chance.choices([*range(len(packed)), *[len(packed)] * 200], k=chance.randrange(5)))
    chunks = [packed[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    assert read_compressed(chunks, limit=len(content)) == content


def test_a_body_stops_expanding_at_the_limit():
    bomb = gzip.compress(bytes(50 * 2**20))
    tracemalloc.start()
    try:
        with pytest.raises(Oversized):
            read_compressed([bomb], limit=2**20)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


def test_predictions_uploads_and_other_requests_may_be_compressed(api, name):
    form = api.build_request("POST", "/datasets", files={"file": ("table", iris_csv())}, data={"name": name})
    form_type = {"Content-Type": form.headers["Content-Type"]}
    assert api.post("/datasets", content=gzip.compress(form.read()), headers=GZIP | form_type).json()["rows"] == 150
    assert (
        api.post("/models/iris/predict", content=gzip.compress(ROWS), headers=GZIP).json() == api.predict("iris").json()
    )
    scoring = gzip.compress(json.dumps({"dataset": name}).encode())
    api.finished(api.post("/models/iris/score", content=scoring, headers=GZIP))


@pytest.mark.parametrize(
    ("encoding", "content", "cause"),
    [
        ("br", ROWS, '"br" is not supported'),
        ("gzip", ROWS, "not compressed as"),
        ("gzip", b"", "not one whole"),
        ("gzip", gzip.compress(ROWS)[:-4], "not one whole"),
        ("deflate", zlib.compress(ROWS) + b"more", "not one whole"),
    ],
    ids=["unknown", "plain", "empty", "cut short", "with a tail"],
)
def test_a_body_that_cannot_be_expanded_is_refused_as_such(api, encoding, content, cause):
    response = api.post("/models/iris/predict", content=content, headers={"Content-Encoding": encoding})
    assert cause in problem(response, 422, "invalid_encoding")["detail"]


def test_a_last_slash_changes_nothing_and_redirects_nobody(api):
    assert api.get("/datasets/iris/").json() == api.get("/datasets/iris").json()
    assert api.post("/models/iris/predict/", content=ROWS).json() == api.predict("iris").json()
    problem(api.get("/datasets//"), 404)
