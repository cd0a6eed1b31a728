"""Loaded by Schemathesis, to steer its requests past the 404s and 409s that would hide the code behind them."""

import os
from itertools import count

import schemathesis
from tallywood_server.api.examples import FLOWER
from tallywood_server.api.inference.routes import EXAMPLE

REAL = {"name": "iris", "version": "1", "id": os.environ["SCORING_JOB"]}
numbers = count()


@schemathesis.hook
def before_call(context, case, kwargs):
    number, path = next(numbers), case.path_parameters or {}
    for key in path.keys() & REAL.keys():
        if case.method.upper() != "DELETE":
            path[key] = REAL[key] if number % 4 else path[key]
        elif key != "version" and path[key] == REAL[key]:
            path[key] = "spare"
    if case.headers and "Idempotency-Key" in case.headers and number % 4:
        case.headers["Idempotency-Key"] = str(number)
    if case.query and "wait" in case.query and path.get("id") != REAL["id"]:
        del case.query["wait"]  # The job may never end.
    if case.path.endswith("/predict") and isinstance(case.body, dict) and number % 2:
        case.body["rows"], case.query = [FLOWER], {}
    if case.path.endswith("/infer") and isinstance(case.body, dict) and number % 2:
        case.body["inputs"] = EXAMPLE["inputs"]
