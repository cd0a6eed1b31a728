import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from tallywood import FLTClassifier, OnlineForestClassifier, load
from tallywood.ensemble import model_file
from tests.service.harness import FLOWER, problem
from tests.trained import trained


def import_file(api, name, content):
    return api.post(f"/models/{name}/import", files={"file": ("model", content)})


def test_a_downloaded_model_becomes_a_version_with_the_same_answers(api, name):
    download = api.get("/models/iris/versions/default/file")
    assert download.headers["content-disposition"] == 'attachment; filename="iris-1.tallywood"'

    response = import_file(api, name, download.content)
    assert response.status_code == 201, response.text
    assert response.headers["location"] == f"/api/v1/models/{name}/versions/1"
    version, original = response.json(), api.get("/models/iris/versions/1").json()
    assert all(version[key] == original[key] for key in ("state", "target", "params", "columns", "classes", "n_trees"))
    assert api.predict(name, votes=True).json()["predictions"] == api.predict("iris", votes=True).json()["predictions"]
    assert api.get(f"/models/{name}/versions/1/report").json()["metrics"] is None
    assert api.get(f"/models/{name}/versions/1/file").content == download.content
    assert import_file(api, name, download.content).json()["version"] == 2


def test_an_estimators_file_is_served_and_updated(api, name, tmp_path):
    iris = load_iris(as_frame=True)
    rows, species = iris.data.set_axis(list(FLOWER), axis=1), iris.target.map(dict(enumerate(iris.target_names)))
    estimator = OnlineForestClassifier(n_estimators=5, random_state=0).fit(rows, species.rename("species"))
    estimator.save(tmp_path / "model")

    import_file(api, name, (tmp_path / "model").read_bytes()).raise_for_status()
    served = api.predict(name).json()["predictions"][0]["probabilities"]
    assert list(served.values()) == pytest.approx(estimator.predict_proba([FLOWER])[0])
    assert api.finished(api.post(f"/models/{name}/update", json={"dataset": "iris"}))["version"] == 2


def test_a_name_keeps_its_target_and_a_refused_import_leaves_nothing(api, shared_deployment, name):
    import_file(api, name, model_file.write(trained("grade").model)).raise_for_status()
    before = shared_deployment.stored_folders()
    problem(import_file(api, name, model_file.write(trained("price").model)), 409, "target_mismatch")
    assert shared_deployment.stored_folders() <= before
    assert len(api.get(f"/models/{name}").json()["versions"]) == 1


def test_a_bad_file_is_refused(api, name):
    model = trained("grade").model
    good, trees = model_file.write(model), model.ensemble.members
    stray = replace(model.ensemble, members=replace(trees, test=trees.test + np.uint32(10**6)))
    for content in (b"", good[:-9], pickle.dumps({"a": 1}), model_file.write(replace(model, ensemble=stray))):
        problem(import_file(api, name, content), 422, "invalid_model_file")
    problem(import_file(api, name, model_file.write(replace(model, algorithm="magic"))), 422, "unknown_algorithm")
    problem(import_file(api, name, model_file.write(replace(model, params={"depth": 1}))), 422, "invalid_params")
    problem(import_file(api, "not a name", good), 422)
    problem(api.post(f"/models/{name}/import", content=good), 422, "invalid_form")
    problem(api.get(f"/models/{name}"), 404)


def test_a_download_says_why_it_cannot_be_had(api, name):
    problem(api.get("/models/iris/versions/99/file"), 404, "version_not_found")
    problem(api.get("/models/iris/versions/1/file", params={"format": "pickle"}), 422)
    api.train(name, params={"n_estimators": 3, "voting": "dynamic_voting"}, evaluation="none")
    problem(api.get(f"/models/{name}/versions/1/file", params={"format": "onnx"}), 422, "onnx_unavailable")


@pytest.mark.slow
def test_keys_and_limits_hold_for_files_and_tensors(deployment):
    server = deployment.serve(
        "--no-worker", api_key="admin", max_upload_bytes=20_000, max_trees=5, max_prediction_rows=3
    )
    key = deployment.run("keys", "create", "--scope", "predict").stdout.strip()
    admin, reader = server.client("admin"), server.client(key)

    def file_of(n_estimators):
        estimator = FLTClassifier(n_estimators=n_estimators).fit(*load_iris(return_X_y=True))
        return model_file.write(estimator.predictor_.model)

    problem(import_file(admin, "iris", bytes(20_001)), 413, "too_large")
    problem(import_file(admin, "iris", file_of(6)), 413, "too_many_trees")
    problem(import_file(reader, "iris", file_of(2)), 403)
    import_file(admin, "iris", file_of(2)).raise_for_status()
    problem(reader.get("/models/iris/versions/1/file"), 403)
    assert load(admin.get("/models/iris/versions/1/file").content).columns == ["x0", "x1", "x2", "x3"]

    def infer(client, n_rows):
        tensor = {"name": "rows", "datatype": "FP64", "shape": [n_rows, 4], "data": [1.0] * 4 * n_rows}
        return client.post(f"{server.url}/v2/models/iris/infer", json={"inputs": [tensor]})

    assert [infer(reader, 3).status_code, infer(reader, 4).status_code] == [200, 413]
    for refused in (infer(server.api, 1), server.api.get(f"{server.url}/v2/models/iris")):
        assert refused.status_code == 401
        assert "API key" in refused.json()["error"]
    assert server.api.get(f"{server.url}/v2/health/ready").status_code == 200
