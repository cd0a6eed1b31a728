"""Schemathesis over the whole OpenAPI document: no server error, and no answer off the schema."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.harness import iris_csv

pytestmark = pytest.mark.slow

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_generated_requests_get_only_documented_answers(deployment):
    server = deployment.serve(threads=1)
    api = server.api
    for name in ("iris", "spare"):
        api.upload(name, iris_csv()).raise_for_status()
        api.train(name, algorithm="online_forest", params={"n_estimators": 3})
    scoring = api.finished(api.post("/models/iris/score", json={"dataset": "iris"}))

    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--checks", ",".join(CHECKS), "--seed", "0", "--max-examples", "15", "--request-timeout", "120"]
    command += ["--no-shrink", "--no-color", "--suppress-health-check", "all"]
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("contract_hooks.py")), "SCORING_JOB": scoring["id"]}
    done = subprocess.run(command, cwd=deployment.folder, env=os.environ | hooks, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Unexpected error" not in server.log  # Nor in the jobs that those requests started.
