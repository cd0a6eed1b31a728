import pickle
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tallywood import ServiceError, load
from tallywood.client import JobFailed, shapes
from tallywood.client.batches import source_of
from tallywood.ensemble.answers import PredictOptions
from tallywood.errors import InvalidInput
from tests.service.harness import FLOWER, iris_csv

QUICK = {"params": {"n_estimators": 5}, "evaluation": "none"}


def over_http(api, name, csv, **query):
    response = api.post(f"/models/{name}/predict", params=query, content=csv, headers={"Content-Type": "text/csv"})
    return response.raise_for_status().json()


def test_every_kind_of_rows_gives_the_answers_of_plain_http(client, api, iris_file, tmp_path):
    expected = over_http(api, "iris", iris_csv(), explain=True)
    frame = pl.read_csv(iris_file)
    frame.write_parquet(parquet := tmp_path / "iris.parquet")

    for rows in (iris_file, str(parquet), frame, frame.lazy(), pd.read_csv(iris_file), frame.to_dicts()):
        assert client.predict("iris", rows, explain=True) == expected
    for row in (frame.row(0, named=True), pd.read_csv(iris_file).iloc[0]):
        assert client.predict("iris", row, explain=True)["predictions"] == expected["predictions"][:1]


def test_a_file_is_read_as_it_was_spelt_in_training(client, api, tmp_path, name):
    days = [date(2024, 1, 1) + timedelta(days=11 * n) for n in range(40)]
    lines = [f"{n},5;{day:%d/%m/%Y};{'é' if n % 3 else 'NA'};{n * n}" for n, day in enumerate(days)]
    (path := tmp_path / f"{name}.csv").write_bytes("\n".join(["größe;day;kind;y", *lines]).encode("cp1252"))
    model = client.train(path, "y", **QUICK)
    typed = pl.DataFrame(
        {"größe": np.arange(40) + 0.5, "day": days, "kind": ["é" if n % 3 else "NA" for n in range(40)]}
    )

    expected = over_http(api, name, path.read_bytes())
    assert model.predict(path) == expected
    assert model.predict(typed)["predictions"] == expected["predictions"]


def test_durations_travel_as_durations(client, name):
    frame = pd.DataFrame({"took": pd.to_timedelta(np.arange(40), "min"), "y": np.arange(40) * 1.5})
    model = client.train(frame, "y", name=name, **QUICK)
    expected = model.predict(frame[30:31])["predictions"]
    for took in (1800, "0:30:00", timedelta(minutes=30), pd.Timedelta("30min"), np.timedelta64(1800 * 10**9, "ns")):
        assert model.predict({"took": took})["predictions"] == expected


@pytest.mark.parametrize("classes", [[False, True], [3, 10], list(range(25)), [0.5, 1.5, 2.5], ["1", "2"]])
def test_the_labels_of_a_categorical_target_keep_their_type(client, name, classes):
    labels = pd.Categorical([*classes, None] * 8)
    frame = pd.DataFrame({"x": labels.codes, "y": labels})
    model = client.train(frame, "y", name=name, validation=frame[: len(classes)], params={"n_estimators": 3})

    predicted = [each["label"] for each in model.predict(frame[: len(classes)])["predictions"]]
    assert repr(predicted) == repr(classes)
    assert model.describe()["metrics"]["accuracy"] == 1


def test_a_frame_keeps_its_types_and_its_missing_and_infinite_values(client, name):
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([10, 20, None, 30] * 10),
            "size": [1.5, np.inf, np.nan, 2.5] * 10,
            "count": pd.array([1, None, 3, 4] * 10, dtype="Int64"),
            "day": pd.to_datetime(["2024-01-05", None, "2024-03-01", "2024-04-01"] * 10),
            name: list("abcd") * 10,
        }
    )
    model = client.train(frame, name, **QUICK)
    by_size = client.train(frame, name, features=["size"], **QUICK)

    assert [column["type"] for column in model.describe()["columns"]] == ["category", "number", "number", "datetime"]
    assert model.predict(frame) == model.predict([row for _, row in frame.iterrows()])
    assert model.predict(frame)["warnings"] == []
    assert [each["label"] for each in by_size.predict(frame, limit=4)["predictions"]] == list("abcd")
    assert by_size.predict({"size": np.float32("inf")})["predictions"][0]["label"] == "b"


def test_an_edited_file_trains_the_next_version_and_leaves_the_first_dataset(client, iris_file, name):
    first = client.train(iris_file, "species", **QUICK)
    iris_file.write_bytes(iris_csv() + b"1,1,1,1,setosa\n")
    second = client.train(iris_file, "species", **QUICK)

    assert (first.name, first.version, second.name, second.version) == (name, 1, name, 2)
    assert [client.dataset(each.describe()["dataset"])["rows"] for each in (first, second)] == [150, 151]
    with pytest.raises(ServiceError, match="never change"):
        client.upload(iris_file, name)


def test_a_model_from_training_to_deletion(client, iris_file, tmp_path, name):
    first = client.train(iris_file, "species", algorithm="online_forest", params={"n_estimators": 5})
    second = first.update(name)
    first.promote()
    copy = client.import_model(name, second.download(tmp_path / "model"))
    scored = pl.read_parquet(copy.score(name, tmp_path / "scored.parquet"))

    assert client.predict(name, FLOWER)["version"] == 1
    assert (second.version, copy.version) == (2, 3)
    assert copy.predict(iris_file)["predictions"] == second.predict(iris_file)["predictions"]
    assert scored["label"].to_list() == list(load(tmp_path / "model").predict(pl.read_csv(iris_file)))
    assert first.evaluate(name)["rows"] == first.dependence("petal_width")["rows"] == 150
    assert len(pl.read_csv(first.download_predictions(tmp_path / "unseen.csv"))) == 150
    assert first.tree(0)["nodes"]
    assert first.report()["importance"]

    client.delete_alias(name, "default")
    client.delete_version(name, 3)
    assert client.model(name).history()["default_version"] == 2
    client.delete_model(name)
    client.delete_dataset(name)
    assert name not in [each["name"] for each in [*client.models(), *client.datasets()]]


def test_lists_go_on_past_a_page(client, name):
    client.upload(pl.DataFrame({"n": range(2_300)}), name)

    assert [row["n"] for row in client.rows(name, limit=None)] == list(range(2_300))
    assert [row["n"] for row in client.rows(name, limit=1_100, offset=50)] == list(range(50, 1_150))


def test_a_bad_cell_is_located_in_the_whole_table_or_file(client, tmp_path):
    rows = [FLOWER] * 250 + [{**FLOWER, "petal_width": "wide"}]
    pl.DataFrame(rows, infer_schema_length=None).write_csv(path := tmp_path / "rows.csv")

    for given, key, place in ((rows, "row", 250), (path, "line", 252)):
        with pytest.raises(ServiceError, match=f'^{key.capitalize()} {place}, column "petal_width"') as caught:
            client.predict("iris", given, explain=True)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.status, error.code, error.errors[0][key]) == (422, "invalid_value", place)


@pytest.mark.slow
def test_waiting_for_a_cancelled_job_raises(client, api, name):
    job = client.cancel(api.submit_slow(name))
    with pytest.raises(JobFailed, match="cancelled"):
        client.wait(job["id"])


@pytest.mark.parametrize("alias", ["..", "../versions/1", "", "a?b"])
def test_a_name_cannot_address_something_else(client, alias):
    with pytest.raises(InvalidInput):
        client.delete_alias("absent", alias)


def test_a_failed_download_leaves_the_old_file(client, iris_file):
    with pytest.raises(ServiceError):
        client.model("iris", 99).download(iris_file)
    assert iris_file.read_bytes() == iris_csv()


@pytest.mark.parametrize("shape", ["Dataset", "Job", "Version", "NamedModel"])
def test_the_types_have_the_services_fields(api, server, shape):
    schemas = api.get(f"{server.url}/openapi.json").json()["components"]["schemas"]
    assert getattr(shapes, shape).__annotations__.keys() == schemas[shape]["properties"].keys()


@pytest.mark.slow
def test_the_client_and_the_commands_load_no_heavy_library(server):
    code = (
        f"import sys, app.cli; from tallywood import Client; Client('{server.url}').predict('iris', {FLOWER});"
        "print(*{'numba', 'numpy', 'polars', 'pydantic', 'sklearn', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.slow
def test_a_pipe_is_uploaded_like_a_file(client, iris_file, name):
    with subprocess.Popen(["cat", iris_file], stdout=subprocess.PIPE) as cat:
        assert client.upload(f"/dev/fd/{cat.stdout.fileno()}", name)["rows"] == 150


def test_the_target_is_a_name_and_not_the_values(client, iris_file):
    frame = pd.read_csv(iris_file)
    with pytest.raises(InvalidInput, match="name of a column, not this Series"):
        client.train(frame, frame["species"])


def test_common_slips_are_named(client, iris_file, name, tmp_path):
    with pytest.raises(InvalidInput, match="Give its name"):
        client.train(client.upload(iris_file, name), "species")
    with pytest.raises(InvalidInput, match=r"not as \.xlsx"):
        client.model(name).score(iris_file, tmp_path / "scored.xlsx")
    with pytest.raises(InvalidInput, match='No row has the column "ID"'):
        source_of([{"id": 1}]).column("ID")
    with pytest.raises(ServiceError, match=r'no option "seperator"\. The options are separator, '):
        client.upload(iris_file, reading={"seperator": ";"})
    with pytest.raises(ServiceError, match=r"^name: "):
        client.train(name, "species", name="my model")


def test_reading_options_go_to_the_file_when_the_other_table_is_stored(client, iris_file, name):
    options = {"reading": {"types": {"petal_width": "category"}}, "params": {"n_estimators": 3}}
    version = client.train(iris_file, "species", validation="iris", **options).describe()

    assert (version["validation_dataset"], version["columns"][3]["type"]) == ("iris", "category")
    with pytest.raises(InvalidInput, match="with a file only"):
        client.train("iris", "species", name=name, validation="iris", **options)


def test_the_client_types_every_option_of_a_prediction():
    assert list(shapes.PredictOptions.__annotations__) == list(PredictOptions.__struct_fields__)
