"""Saves a small data folder and its answers, for every later release to open.

When a release changes what is stored, run `python -m tests.releases.make` and commit the new folder
beside the others. Never remake one that has been released.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl

from app.db import now
from app.models import KeyRow
from app.services import keys
from tests.service.harness import Deployment
from tests.trained import TARGETS, houses

KEY = "a-key-for-tests"
SMALL = {"n_estimators": 3, "max_depth": 3}
MEMBERS = ["linear", {"algorithm": "random_forest", "params": SMALL}]
MODELS = {
    "flt": ("grade", "flt", SMALL),
    "flt-dynamic": ("price", "flt", {**SMALL, "voting": "dynamic_voting"}),
    "forest-dynamic": ("grade", "random_forest", {**SMALL, "voting": "dynamic_selection"}),
    "forest-veto": ("grade", "random_forest", {**SMALL, "voting": "trusted_veto", "veto_class": "high"}),
    "adaboost": ("sold", "adaboost", SMALL),
    "adaboost-svm": ("grade", "adaboost", {"n_estimators": 3, "estimator": "svm"}),
    "boosting": ("grade", "gradient_boosting", SMALL),
    "boosting-price": ("price", "gradient_boosting", SMALL),
    "bayes": ("sold", "random_subspace", {"n_estimators": 3, "estimator": "naive_bayes"}),
    "model-trees": ("price", "bagging", {**SMALL, "estimator": "model_tree"}),
    "rotation": ("grade", "rotation_forest", SMALL),
    "online": ("grade", "online_forest", SMALL),
    "voting": ("price", "voting", {"estimators": MEMBERS}),
    "stacking": ("grade", "stacking", {"estimators": MEMBERS}),
}
ROWS = [
    {"area": 61.5, "town": "Ely", "noise": 0.3, "listed": "2020-06-01"},
    {"area": 188, "town": "York", "noise": -1.2, "listed": "2022-01-15"},
    {"area": None, "town": "Leeds", "noise": 0, "listed": None},
]
POLICY_MODELS = {
    "calibrated": {"target": "claimed", "algorithm": "random_forest", "params": {"n_estimators": 20, "max_depth": 4}},
    "blend": {"target": "cost", "algorithm": "auto", "params": {"max_trees": 40}},
    "claims": {"target": "claims", "algorithm": "gradient_boosting", "params": {**SMALL, "loss": "poisson"}}
    | {"exposure_column": "years"},
    "decided": {"target": "claimed", "algorithm": "gradient_boosting", "decision": {"threshold": {"true": 0.2}}}
    | {"params": {**SMALL, "monotonic_cst": {"years": 1}}},
}
POLICIES = [
    {"broker": "b3", "note": "Young driver, new car!", "years": 2.5},
    {"broker": "unknown", "note": "careful driver of an old car", "years": 0.5},
    {"broker": None, "note": None, "years": 1},
]


def policies_csv():
    """With a column of many categories and one of text."""
    random = np.random.default_rng(0)
    broker, is_young, years = random.integers(20, size=150), random.random(150) < 0.5, random.uniform(0.2, 3, 150)
    claims = random.poisson(years * np.where(is_young, 3, 0.02) * (1 + broker / 20))
    notes = [f"{'young' if each else 'careful'} driver of car {number}" for number, each in enumerate(is_young)]
    columns = {"broker": [f"b{each}" for each in broker], "note": notes, "years": years.round(2), "claims": claims}
    return pl.DataFrame(columns | {"claimed": claims > 0, "cost": 40 * years + 5 * claims}).write_csv().encode()


def submit(api, name, target, algorithm, params, evaluation="none"):
    ignore = [other for other in TARGETS if other != target]
    options = {"algorithm": algorithm, "params": params, "ignore": ignore, "evaluation": evaluation}
    return api.submit(name, "houses", target, headers={"Idempotency-Key": f"{name}-{evaluation}"}, **options)


def lightgbm_file():
    frame = pd.DataFrame(houses(120).to_dict(as_series=False)).astype({"town": "category"})
    data = lightgbm.Dataset(frame[["area", "town"]], frame.price.abs())
    params = {"objective": "gamma", "min_data_in_leaf": 5, "min_data_per_group": 5, "verbose": -1}
    return lightgbm.train(params, data, 3).model_to_string().encode()


def fill(api):
    """Returns the requests whose answers are to be kept."""
    api.upload("houses", houses(120).write_csv(datetime_format="%Y-%m-%d").encode()).raise_for_status()
    for name, recipe in MODELS.items():
        api.finished(submit(api, name, *recipe))
    api.finished(submit(api, "boosting-price", *MODELS["boosting-price"], evaluation="cross_validation"))
    api.finished(submit(api, "flt", *MODELS["flt"], evaluation="holdout"))
    api.put("/models/flt/aliases/default", json={"version": 1}).raise_for_status()
    api.delete("/models/flt/versions/2").raise_for_status()
    scoring = api.finished(api.post("/models/flt/score", json={"dataset": "houses", "keep_columns": ["town"]}))

    api.post("/models/imported/import", files={"file": lightgbm_file()}).raise_for_status()
    api.upload("policies", policies_csv()).raise_for_status()
    for name, request in POLICY_MODELS.items():
        api.finished(api.submit(name, "policies", features=list(POLICIES[0]), evaluation="none", **request))
    explained = {"rows": POLICIES, "explain": True}

    reads = ["/datasets/houses", "/datasets/houses/rows?limit=3", "/models/flt", "/models/flt/versions/1"]
    reads += ["/models/flt/versions/1/report", "/models/flt/versions/1/trees/0", f"/jobs/{scoring['id']}"]
    reads += [f"/jobs/{scoring['id']}/result", "/models/boosting-price/versions/2/predictions"]
    return [
        *({"method": "GET", "url": url} for url in reads),
        *({"method": "POST", "url": f"/models/{name}/predict", "json": {"rows": ROWS}} for name in MODELS),
        *({"method": "POST", "url": f"/models/{name}/predict", "json": explained} for name in POLICY_MODELS),
        {"method": "POST", "url": "/models/flt/predict", "json": {"rows": ROWS, "paths": True, "explain": True}},
        {"method": "POST", "url": "/models/imported/predict", "json": {"rows": ROWS, "paths": True, "explain": True}},
        {"method": "POST", "url": "/models/boosting-price/predict", "json": {"rows": ROWS, "interval": 0.8}},
    ]


def ask(api, request):
    response = api.request(**request)
    assert response.is_success, (request, response.text)
    return response.json() if "json" in response.headers["content-type"] else response.text


def make(deployment, destination):
    with deployment.backend().database.write() as session:
        digest = keys.digest(KEY.encode())
        session.add(KeyRow(id="00000000", name="tests", scope="admin", sha256=digest, created_at=now(session)))
    api = deployment.serve("--no-worker").client(KEY)
    worker = deployment.worker()
    exchanges = [{"request": request, "answer": ask(api, request)} for request in fill(api)]
    worker.stop()
    submit(api, "queued", *MODELS["flt"]).raise_for_status()
    deployment.await_tidiness()

    data = deployment.settings["data_dir"]
    shutil.copytree(data / "artifacts", destination / "data" / "artifacts")
    with closing(sqlite3.connect(data / "tallywood.db")) as database:
        database.execute("VACUUM INTO ?", [str(destination / "data" / "tallywood.db")])
    (destination / "answers.jsonl").write_text("".join(json.dumps(exchange) + "\n" for exchange in exchanges))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder), lease_seconds=120)) as fresh:
        make(fresh, Path(__file__).with_name(version("tallywood")))
