import csv
import io

import polars as pl
from sklearn.datasets import load_iris

from tests.service.harness import FLOWER, as_csv, problem, until

IRIS = load_iris()


def score(api, dataset, **request):
    return api.finished(api.post("/models/iris/score", json={"dataset": dataset, **request}))


def result(api, job, file_format):
    return api.get(f"/jobs/{job['id']}/result", params={"format": file_format}).raise_for_status().content


def test_a_dataset_is_scored_in_order_as_single_predictions_would(api, name):
    flowers = IRIS.data[::-1].tolist()
    api.upload(name, as_csv(["id", *FLOWER], [[f"{n:04}", *row] for n, row in enumerate(flowers)]))
    job = score(api, name, keep_columns=["id"])
    frame = pl.read_parquet(result(api, job, "parquet"))

    expected = api.predict("iris", [dict(zip(FLOWER, row, strict=True)) for row in flowers]).json()["predictions"]
    assert frame["id"].to_list() == [f"{n:04}" for n in range(150)]
    assert frame["label"].to_list() == [each["label"] for each in expected]
    assert frame["probability_virginica"].to_list() == [each["probabilities"]["virginica"] for each in expected]
    assert pl.read_csv(result(api, job, "csv"), schema=frame.schema).equals(frame)


def test_text_cannot_run_as_a_formula_in_the_csv(api, name):
    notes = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", "-2.5", "plain"]
    api.upload(name, as_csv(["=note", "label", *FLOWER], [[note, "mine", *FLOWER.values()] for note in notes]))
    job = score(api, name, keep_columns=["=note", "label"])
    rows = list(csv.reader(io.StringIO(result(api, job, "csv").decode())))

    assert rows[0][:3] == ["'=note", "input_label", "label"]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'@SUM(A1)", "'+cmd", "'-2+3", "-2.5", "plain"]
    assert pl.read_parquet(result(api, job, "parquet"))["=note"].to_list() == notes


def test_absent_columns_are_refused_at_once(api, name):
    api.upload(name, b"sepal_length,other\n1,2\n")
    problem(api.post("/models/iris/score", json={"dataset": name}), 422, "missing_column")
    problem(api.post("/models/iris/score", json={"dataset": "iris", "keep_columns": ["id"]}), 422)


def test_deleting_the_job_removes_its_result(api, shared_deployment):
    job = score(api, "iris")
    assert f"{job['id']}-1" in shared_deployment.stored_folders()
    api.delete(f"/jobs/{job['id']}").raise_for_status()

    until(lambda: f"{job['id']}-1" not in shared_deployment.stored_folders())
    problem(api.get(f"/jobs/{job['id']}/result"), 404)


def test_a_column_that_never_varied_in_training_may_be_left_out(api, name):
    api.upload(name, as_csv(["size", "site", "kind"], [[n, 7, "ab"[n > 9]] for n in range(20)])).raise_for_status()
    api.train_quickly(name, dataset=name, target="kind", features=["size", "site"])
    api.upload(f"{name}-new", b"size\n0\n19\n").raise_for_status()
    job = api.finished(api.post(f"/models/{name}/score", json={"dataset": f"{name}-new"}))

    assert pl.read_parquet(result(api, job, "parquet"))["label"].to_list() == ["a", "b"]
