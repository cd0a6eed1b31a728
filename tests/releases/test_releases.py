"""What each release stored must open in this one, and give the answers that it gave then."""

import json
import re
import shutil
from pathlib import Path

import pytest
import safetensors.numpy

from app.storage import MODEL_FILE
from tallywood.ensemble.model_file import KINDS
from tests.releases.make import KEY, MODELS, ROWS, ask, submit
from tests.service.harness import problem

RELEASES = sorted(answers.parent for answers in Path(__file__).parent.glob("*/answers.jsonl"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def server(release, new_deployment):
    with new_deployment("sqlite", auth=None, lease_seconds=120) as deployment:
        shutil.copytree(release / "data", deployment.settings["data_dir"])
        yield deployment.serve()


@pytest.fixture
def api(server):
    return server.client(KEY)


def assert_holds(answer, then, place):
    """A later release may add fields, but must keep those that were there."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(answer[key], value, (*place, key))
    elif isinstance(then, list):
        for index, pair in enumerate(zip(answer, then, strict=True)):
            assert_holds(*pair, (*place, index))
    else:
        assert answer == (pytest.approx(then, rel=1e-5, abs=1e-5) if isinstance(then, float) else then), place


def test_the_answers_are_those_of_the_release(release, api):
    for line in (release / "answers.jsonl").read_text().splitlines():
        exchange = json.loads(line)
        assert_holds(ask(api, exchange["request"]), exchange["answer"], (exchange["request"]["url"],))


def test_reports_name_the_metric_that_they_were_made_by(release, api):
    for_classes = "accuracy" if release.name == "0.1.0" else "log_loss"
    for model in api.get("/models").json()["items"]:
        version = model["versions"][0]
        if version["state"] == "ready" and version["metrics"]:
            report = api.get(f"/models/{model['name']}/versions/{version['version']}/report").json()
            named = {report["metric"], report["metrics"]["metric"], version["metrics"]["metric"]}
            assert named == {"rmse" if version["task"] == "regression" else for_classes}


def test_the_service_stays_closed_and_its_work_goes_on(server, api):
    problem(server.api.get("/models"), 401)
    queued = api.get("/jobs", params={"limit": 1}).json()["items"][0]

    assert submit(api, "queued", *MODELS["flt"]).json()["id"] == queued["id"]
    assert api.job(queued, wait=300)["state"] == "succeeded"
    assert api.finished(submit(api, "flt", *MODELS["flt"], evaluation="auto"))["version"] == 3
    assert api.finished(api.post("/models/online/update", json={"dataset": "houses"}))["version"] == 2


def test_a_worse_version_is_held_back_from_one_that_the_release_trained(api):
    target, algorithm, params = MODELS["boosting-price"]
    served = api.get("/models/boosting-price").json()["default_version"]
    job = api.finished(submit(api, "boosting-price", target, algorithm, {**params, "learning_rate": 0.001}, "auto"))

    assert "worse than the served version" in " ".join(job["warnings"])
    assert api.predict("boosting-price", ROWS).json()["version"] == served
    assert api.get("/events", params={"model": "boosting-price"}).json()["items"][0]["action"] == "held_back"


def test_a_downloaded_model_file_can_be_imported(api):
    file = api.get("/models/stacking/versions/1/file").raise_for_status().content
    api.post("/models/copy/import", files={"file": file}).raise_for_status()

    assert api.predict("copy", ROWS).json()["predictions"] == api.predict("stacking", ROWS).json()["predictions"]


def test_every_kind_of_stored_part_is_in_a_saved_release():
    files = [file for release in RELEASES for file in release.rglob(MODEL_FILE)]
    manifests = b"".join(safetensors.numpy.load_file(file)["manifest"].tobytes() for file in files).decode()

    assert {kind.name for kind in KINDS.values()} <= set(re.findall(r'"kind":"(\w+)"', manifests))


def test_a_stored_version_takes_a_decision(api):
    api.finished(api.post("/models/boosting/decision", json={"decision": {"threshold": {"high": 0}}}))

    before, after = (api.predict("boosting", ROWS, version).json()["predictions"] for version in (1, None))
    assert {each["label"] for each in before} != {"high"}
    assert after == [each | {"label": "high"} for each in before]
