import gzip

import pytest

from tests.service.harness import FLOWER, iris_csv, problem, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def strict(new_deployment):
    limits = {
        "max_upload_bytes": 50_000,
        "max_prediction_bytes": 40_000,
        "max_request_bytes": 2_000,
        "max_prediction_rows": 10,
        "max_votes": 20,
        "max_queued_jobs": 1,
        "model_cache_bytes": 1,
    }
    with new_deployment(**limits) as deployment:
        api = deployment.serve().api
        api.upload("iris", iris_csv())
        api.train_quickly("iris")
        yield api


def chunked(content):
    return iter([content[start : start + 1000] for start in range(0, len(content), 1000)])


@pytest.mark.parametrize("frame", [bytes, chunked])
def test_bodies_past_their_limit_are_refused_however_they_are_framed(strict, frame):
    form = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + b"1\n" * 25_001 + b"\r\n--B--\r\n"
    multipart = {"Content-Type": "multipart/form-data; boundary=B"}

    assert "MAX_UPLOAD" in problem(strict.post("/datasets", content=frame(form), headers=multipart), 413)["detail"]
    assert "MAX_REQUEST" in problem(strict.post("/models", content=frame(b" " * 2_001)), 413)["detail"]
    too_long = strict.post("/models/iris/predict", content=frame(b" " * 40_001))
    assert "MAX_PREDICTION" in problem(too_long, 413)["detail"]
    assert strict.predict("iris").status_code == 200


def test_an_upload_is_limited_after_decompression_too(strict):
    problem(strict.upload("packed", gzip.compress(b"n\n" + b"1\n" * 100_000)), 413)


def test_rows_and_votes_are_limited(strict):
    assert strict.predict("iris", [FLOWER] * 10).status_code == 200
    problem(strict.predict("iris", [FLOWER] * 11), 413, "too_many_rows")
    problem(strict.predict("iris", [{**FLOWER, "extra": [[]] * 9_000}]), 413, "too_many_rows")
    problem(strict.predict("iris", [FLOWER] * 10, votes=True), 413, "too_many_votes")


def test_models_that_do_not_fit_in_the_cache_together_still_answer(strict):
    strict.train_quickly("other")
    assert [strict.predict(name).json()["model"] for name in ["iris", "other"] * 2] == ["iris", "other"] * 2


def test_the_queue_is_limited_and_what_its_jobs_need_is_kept(strict):
    running = strict.submit_slow("slow")
    until(lambda: strict.job(running)["state"] == "running")
    queued = strict.submit("waiting").json()

    problem(strict.submit("refused"), 422, "queue_full")
    problem(strict.delete("/datasets/iris"), 409, "in_use")
    problem(strict.delete("/models/waiting"), 409, "in_use")
    problem(strict.predict("waiting"), 409, "model_not_ready")

    assert strict.post(f"/jobs/{running['id']}/cancel").json()["state"] == "cancelled"
    assert strict.job(queued, wait=300)["state"] == "succeeded"
    problem(strict.get("/models/slow"), 404)
