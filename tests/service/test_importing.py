import io
import json
import pickle

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from tallywood import Client
from tests.interop.checks import table, target_of
from tests.service.harness import problem

ROWS, SCORE = table(n_rows=900)
ROWS = ROWS.rename(columns={"area": "floor area"})
LABELS = target_of(SCORE, "two")
CLASSES = ["yes", "no"]
LEARNT, HELD_OUT = slice(600), slice(600, None)


def lightgbm_model(labels=LABELS):
    params = {"objective": "binary", "verbose": -1, "num_threads": 1}
    return lightgbm.train(params, lightgbm.Dataset(ROWS[LEARNT], labels[LEARNT]), 20)


def send(api, name, content, **fields):
    content = content.model_to_string().encode() if isinstance(content, lightgbm.Booster) else content
    return api.post(f"/models/{name}/import", files={"file": ("model", content)}, data=fields)


def records(rows):
    return json.loads(rows.to_json(orient="records", double_precision=15))


@pytest.fixture
def dataset(api, name):
    labelled = ROWS.assign(sold=np.array(CLASSES)[LABELS])[HELD_OUT]
    api.upload(name, labelled.to_csv(index=False).encode()).raise_for_status()
    return name


def test_a_lightgbm_file_with_labelled_rows_has_what_a_trained_version_has(api, server, name, dataset):
    booster = lightgbm_model()
    expected = booster.predict(ROWS[HELD_OUT])
    version = send(api, name, booster, classes=json.dumps(CLASSES), dataset=dataset).raise_for_status().json()
    assert (version["algorithm"], version["target"], version["classes"]) == ("lightgbm", "sold", CLASSES)
    assert [column["name"] for column in version["columns"]] == list(ROWS)
    assert version["metrics"]["log_loss"] == pytest.approx(log_loss(LABELS[HELD_OUT], expected))
    report = api.get(f"/models/{name}/versions/1/report").json()
    assert report["importance"][0]["permutation"] > 0
    assert np.sum(report["confusion_matrix"]["counts"]) == 300

    row = ROWS[HELD_OUT].dropna()[:1]
    chance = booster.predict(row)[0]
    (prediction,) = api.predict(name, records(row), paths=True, explain=True).json()["predictions"]
    assert prediction["probabilities"]["no"] == pytest.approx(chance)
    assert len(prediction["votes"]["trees"]) == 20
    assert list(prediction["contributions"]) == list(ROWS)
    assert api.get(f"/models/{name}/versions/1/trees/0").json()["nodes"][0]["condition"]["column"] in ROWS

    cells = {
        key: np.array([[str(value)]], object) if key in ("town", "floor") else np.array([[value]])
        for key, value in records(row)[0].items()
    }
    exported = api.get(f"/models/{name}/versions/1/file", params={"format": "onnx"}).content
    assert onnxruntime.InferenceSession(exported).run(None, cells)[1][0, 1] == pytest.approx(chance)
    tensors = [
        {"name": key, "datatype": "BYTES" if cell.dtype == object else "FP64", "shape": [1], "data": cell[0].tolist()}
        for key, cell in cells.items()
    ]
    inferred = api.post(f"{server.url}/v2/models/{name}/infer", json={"inputs": tensors}).json()
    assert inferred["outputs"][1]["data"][1] == pytest.approx(chance)

    job = api.finished(api.post(f"/models/{name}/score", json={"dataset": dataset}))
    scored = pd.read_csv(io.BytesIO(api.get(f"/jobs/{job['id']}/result").content))
    assert scored.probability_no.to_numpy() == pytest.approx(expected)
    evaluated = api.finished(api.post(f"/models/{name}/evaluate", json={"dataset": dataset}))["result"]
    assert evaluated["log_loss"] == pytest.approx(version["metrics"]["log_loss"])
    api.finished(api.post(f"/models/{name}/dependence", json={"column": "town", "dataset": dataset}))
    problem(api.post(f"/models/{name}/update", json={"dataset": dataset}), 422)


def test_an_import_that_is_worse_or_spells_its_labels_differently_is_held_back(api, name, dataset):
    fields = {"classes": json.dumps(CLASSES), "dataset": dataset}
    send(api, name, lightgbm_model(), **fields).raise_for_status()
    worse = send(api, name, lightgbm_model(np.roll(LABELS, 1)), **fields).json()
    assert any("worse than the served version" in reason for reason in worse["held_back"])
    numbered = send(api, name, lightgbm_model(), columns=json.dumps(list(ROWS))).json()
    assert (numbered["target"], len(numbered["held_back"])) == ("sold", 1)
    assert "spells the labels differently" in numbered["held_back"][0]
    assert api.get(f"/models/{name}").json()["default_version"] == 1
    assert send(api, name, lightgbm_model(), **fields).json()["held_back"] == []


def test_classes_that_are_numbers_out_of_order_are_measured_rightly(api, name):
    api.upload(name, ROWS.assign(code=np.array([7, 3])[LABELS])[HELD_OUT].to_csv(index=False).encode())
    booster = lightgbm_model()
    metrics = send(api, name, booster, classes="[7, 3]", dataset=name).json()["metrics"]
    assert metrics["log_loss"] == pytest.approx(log_loss(LABELS[HELD_OUT], booster.predict(ROWS[HELD_OUT])))


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_xgboosts_files_are_told_apart_by_their_bytes(api, name, form):
    rows = ROWS.assign(garden=SCORE > 2)
    model = xgboost.XGBRegressor(n_estimators=5, objective="count:poisson", enable_categorical=True, n_jobs=1)
    model.fit(rows, target_of(SCORE, "amount"))
    assert send(api, name, bytes(model.get_booster().save_raw(form)), target="visits").json()["target"] == "visits"
    as_json = api.predict(name, records(rows[:50]), votes=True).json()["predictions"]
    headers = {"Content-Type": "text/csv", "Accept": "application/json"}
    as_csv = api.post(f"/models/{name}/predict", content=rows[:50].to_csv(index=False), headers=headers).json()[
        "predictions"
    ]
    for predictions in (as_json, as_csv):
        assert [each["value"] for each in predictions] == pytest.approx(model.predict(rows[:50]), rel=1e-5)
    assert as_json[0]["votes"]["link"] == "exp"


def test_the_client_takes_a_fitted_model_and_a_frame_to_measure_it_on(server, name):
    rows = ROWS.select_dtypes("number")
    forest = RandomForestRegressor(5, random_state=0).fit(rows[LEARNT], SCORE[LEARNT])
    with Client(server.url) as client:
        model = client.import_model(name, forest, dataset=rows.assign(price=SCORE)[HELD_OUT])
        version, (prediction,) = model.describe(), model.predict(rows[:1], interval=0.9)["predictions"]
    assert (version["algorithm"], version["target"]) == ("scikit-learn", "price")
    assert version["metrics"]["rmse"] == pytest.approx(
        root_mean_squared_error(SCORE[HELD_OUT], forest.predict(rows[HELD_OUT]))
    )
    assert prediction["interval"][0] < prediction["value"] == pytest.approx(forest.predict(rows[:1])[0])


def test_what_cannot_be_imported_is_told_why_and_leaves_nothing(api, name, dataset):
    text = lightgbm_model().model_to_string().encode()
    for content, fields, status, words in [
        (pickle.dumps(lightgbm_model()), {}, 422, "tallywood.convert"),
        (text[: len(text) // 2], {}, 422, "LightGBM model cannot be read"),
        (text.replace(b"binary sigmoid:1", b"lambdarank"), {}, 422, "ranking"),
        (text, {"classes": "yes,no"}, 422, "classes"),
        (text, {"classes": "[1, 2, 3]"}, 422, "has 2 classes"),
        (text, {"dataset": dataset}, 422, "Give `classes`"),
        (text, {"dataset": dataset, "target": "bought"}, 422, 'no column "bought"'),
        (text, {"dataset": "absent"}, 404, "absent"),
    ]:
        assert words in problem(send(api, name, content, **fields), status)["detail"]
    problem(api.get(f"/models/{name}"), 404)
