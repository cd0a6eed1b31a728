import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris

from tests.service.harness import FLOWER, as_csv, diabetes_csv, problem

IRIS = load_iris()
FLOWERS = [dict(zip(FLOWER, row, strict=True)) for row in IRIS.data.tolist()]
CSV = {"Content-Type": "text/csv"}


@pytest.mark.parametrize("algorithm", ["flt", "random_forest", "adaboost", "gradient_boosting"])
def test_each_algorithm_learns_iris_and_its_votes_add_up(api, name, algorithm):
    api.train(name, algorithm=algorithm)
    answer = api.predict(name, FLOWERS, votes=True).json()

    assert (answer["model"], answer["version"], answer["warnings"]) == (name, 1, [])
    labels = [prediction["label"] for prediction in answer["predictions"]]
    assert np.mean(labels == IRIS.target_names[IRIS.target]) > 0.9
    for prediction in answer["predictions"][::10]:
        votes = prediction["votes"]
        totals = [
            base + sum(tree["weight"] * tree["scores"].get(label, 0) for tree in votes["trees"])
            for label, base in votes["base"].items()
        ]
        expected = softmax(totals) if votes["link"] == "softmax" else totals
        assert list(prediction["probabilities"].values()) == pytest.approx(expected, abs=1e-5)


def test_a_regression_answers_with_values_that_its_votes_add_up_to(api, name):
    row = api.get(api.upload(name, diabetes_csv()).headers["location"].removeprefix("/api/v1") + "/rows")
    api.train(name, name, "progression", params={"n_estimators": 10})
    [prediction] = api.predict(name, row.json()["items"][:1], votes=True).json()["predictions"]

    votes = prediction["votes"]
    total = votes["base"] + sum(tree["weight"] * tree["value"] for tree in votes["trees"])
    assert prediction["value"] == pytest.approx(total)


def test_a_row_gets_the_same_answer_alone_in_a_large_batch_and_as_csv(api):
    batch = api.predict("iris", FLOWERS * 5).json()["predictions"]
    alone = api.predict("iris", [FLOWERS[70]]).json()["predictions"]
    csv = api.post("/models/iris/predict", content=as_csv(FLOWER, IRIS.data), headers=CSV).json()["predictions"]

    assert alone == [batch[70]]
    assert csv == batch[:150]


def test_csv_takes_its_options_from_the_query(api):
    body = as_csv(FLOWER, [FLOWER.values()]).replace(b",", b";").replace(b".", b",")
    query = {"votes": "true", "voting": "majority", "decimal": ",", "version": 1}
    answer = api.post("/models/iris/predict", content=body, headers=CSV, params=query)

    assert answer.json() == api.predict("iris", votes=True, voting="majority").json()


def test_json_takes_options_from_the_query_too(api):
    answer = api.post("/models/iris/predict?votes=true", json={"rows": [FLOWER]})
    assert answer.json() == api.predict("iris", votes=True).json()


def test_a_bad_cell_is_named_by_row_and_column(api):
    body = problem(api.predict("iris", [FLOWER, {**FLOWER, "petal_width": "abc"}]), 422)
    assert [(fault["row"], fault["column"]) for fault in body["errors"]] == [(1, "petal_width")]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"rows": []}',
        b'{"rows": [1]}',
        b'{"rows": [{"sepal_length": NaN}]}',
        b'{"rows": [{"sepal_length": 1e999}]}',
        b'{"rows": [{"\xff": 1}]}',
        b'{"rows": [{"\\ud800": 1}]}',
        b'{"rows": [{}], "vote": true}',
        pytest.param(b'{"rows": ' + b"[" * 5_000, id="deep"),
        pytest.param(b'{"rows": ' + b"[" * 500_000, id="deep and large"),
    ],
)
def test_a_malformed_body_is_refused(api, body):
    problem(api.post("/models/iris/predict", content=body), 422)


@pytest.mark.parametrize("query", ["votes=perhaps", "vote=true", "voting=by_lot"])
def test_a_bad_query_is_refused(api, query):
    problem(api.post(f"/models/iris/predict?{query}", json={"rows": [FLOWER]}), 422)


def test_unknown_models_versions_and_methods_are_told_apart(api):
    problem(api.predict("nothing"), 404, "model_not_found")
    problem(api.predict("iris", version=999), 404, "version_not_found")
    problem(api.get("/models/iris/predict"), 405)
    problem(api.get("/models/a%00b"), 404)
