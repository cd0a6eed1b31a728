import io

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

from tests.service.harness import FLOWER, as_csv, diabetes_csv, problem

IRIS = load_iris()
FLOWERS = [dict(zip(FLOWER, row, strict=True)) for row in IRIS.data.tolist()]
SPECIES = IRIS.target_names[IRIS.target].tolist()


def download(api, name, **query):
    return api.get(f"/models/{name}/versions/1/predictions", params=query)


def test_evaluation_counts_what_predictions_get_right(api, name):
    truth = ["setosa"] * 20 + ["rose"] * 5 + ["virginica"] * 15
    rows = [[*row.values(), label] for row, label in zip(FLOWERS, [*truth, ""], strict=False)]
    api.upload(name, as_csv([*FLOWER, "species"], rows))
    job = api.finished(api.post("/models/iris/evaluate", json={"dataset": name}))

    assert (job["result"]["accuracy"], job["result"]["rows"], job["version"]) == (0.5, 40, 1)
    assert len(job["warnings"]) == 4  # The unlabelled row, the unknown class, the baseline and the training rows.


def test_evaluating_on_the_training_file_draws_a_warning(api):
    job = api.finished(api.post("/models/iris/evaluate", json={"dataset": "iris", "version": 1}))
    assert "flatter" in job["warnings"][0]


def test_evaluating_on_training_rows_in_another_file_draws_a_warning(api, name):
    api.upload(name, as_csv([*FLOWER, "species"], [[*FLOWERS[row].values(), SPECIES[row]] for row in range(0, 150, 2)]))
    [warning] = api.finished(api.post("/models/iris/evaluate", json={"dataset": name}))["warnings"]
    assert "flatter" in warning


def test_what_cannot_work_is_refused_before_a_job_is_made(api, name):
    api.upload(name, as_csv(FLOWER, [FLOWER.values()]))
    comparison = {"dataset": "iris", "target": "species", "candidates": [{}, {}]}

    problem(api.post("/models/iris/evaluate", json={"dataset": name}), 422, "missing_column")
    problem(api.post("/models/iris/evaluate", json={"dataset": "iris", "version": 9}), 404, "version_not_found")
    problem(api.post("/models/iris/dependence", json={"column": "species"}), 422, "unknown_column")
    problem(api.post("/comparisons", json={**comparison, "dataset": "absent"}), 404)
    for fault in ({"folds": 1}, {"target": "absent"}, {"candidates": [{}]}, {"candidates": [{}, {"params": {"x": 1}}]}):
        problem(api.post("/comparisons", json=comparison | fault), 422)


def test_a_comparison_tells_a_forest_from_a_stump(api):
    stump = {"algorithm": "random_forest", "params": {"n_estimators": 1, "max_depth": 1}}
    request = {"dataset": "iris", "target": "species", "candidates": [stump, {"params": {"n_estimators": 10}}]}
    result = api.finished(api.post("/comparisons", json={**request, "folds": 4, "repeats": 3}))["result"]

    assert result["best"] == "flt"
    assert result["pairs"][0]["significant"]
    assert [len(candidate["scores"]) for candidate in result["candidates"]] == [12, 12]


def test_dependence_is_the_mean_prediction_with_the_column_set(api):
    job = api.finished(api.post("/models/iris/dependence", json={"column": "petal_width", "points": 3}))

    assert len(job["result"]["points"]) == 3
    for point in job["result"]["points"]:
        answers = api.predict("iris", [{**row, "petal_width": point["at"]} for row in FLOWERS]).json()["predictions"]
        mean = np.mean([each["probabilities"]["setosa"] for each in answers])
        assert point["probabilities"]["setosa"] == pytest.approx(mean)


def test_dependence_does_not_take_other_rows_under_the_training_datasets_name(api, name):
    api.upload(name, b"x,y\n1,a\n2,b\n3,a\n")
    api.train_quickly(name, dataset=name, target="y")
    api.delete(f"/datasets/{name}").raise_for_status()
    api.upload(name, b"x\n7\n8\n")

    problem(api.post(f"/models/{name}/dependence", json={"column": "x"}), 422, "dataset_needed")
    api.finished(api.post(f"/models/{name}/dependence", json={"column": "x", "dataset": name}))
    problem(download(api, name), 404, "no_predictions")


def test_out_of_sample_predictions_give_the_versions_accuracy(api):
    frame = pl.read_parquet(download(api, "iris", format="parquet").content)
    accuracy = api.get("/models/iris/versions/1").json()["metrics"]["accuracy"]

    assert frame["actual"].to_list() == SPECIES
    assert (frame["actual"] == frame["label"]).mean() == pytest.approx(accuracy)
    assert pl.read_csv(download(api, "iris").content, schema=frame.schema).equals(frame)
    problem(download(api, "iris", kind="out_of_bag"), 404, "no_predictions")


def test_out_of_bag_predictions_cover_every_row_and_know_nothing_of_noise(api, name):
    random = np.random.default_rng(0)
    labels = random.choice(["=a", "b"], 400).tolist()
    labels[7] = ""
    api.upload(name, as_csv(["x", "y"], zip(random.random(400), labels, strict=True)))
    api.train(name, name, "y", algorithm="random_forest", evaluation="holdout")
    frame = pl.read_csv(io.BytesIO(download(api, name, kind="out_of_bag").content))

    assert frame["row"].to_list() == [row for row in range(400) if row != 7]
    assert frame["actual"].to_list() == [label.replace("=", "'=") for label in labels if label]
    assert 0.4 < (frame["actual"] == frame["label"]).mean() < 0.6
    assert np.allclose(frame["probability_=a"] + frame["probability_b"], 1)


def test_a_value_is_explained_and_bounded_in_json_and_csv(api, name):
    api.upload("diabetes", diabetes_csv())
    api.train(name, "diabetes", "progression", params={"n_estimators": 10})
    rows = api.get("/datasets/diabetes/rows?limit=3").json()["items"]
    answers = api.predict(name, rows, explain=True, interval=0.9).json()["predictions"]
    as_text = api.post(
        f"/models/{name}/predict?explain=true&interval=0.9",
        content=as_csv(rows[0], [row.values() for row in rows]),
        headers={"Content-Type": "text/csv"},
    )

    assert as_text.json()["predictions"] == answers
    for each in answers:
        assert each["baseline"] + sum(each["contributions"].values()) == pytest.approx(each["value"])
        assert each["interval"][0] < each["value"] < each["interval"][1]
    problem(api.predict("iris", interval=0.9), 422, "interval_unavailable")
