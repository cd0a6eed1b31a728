import gzip
import hashlib
import io
import zipfile

import polars as pl
import pytest

from tests.service.harness import iris_csv, problem, until


def test_an_upload_shows_what_was_understood_and_its_rows_can_be_read(api, name):
    content = b"size,colour\n1.5,red\n,blue\n3,red\n"
    response = api.upload(name, content)

    assert response.status_code == 201
    dataset = response.json()
    assert (dataset["rows"], dataset["sha256"]) == (3, hashlib.sha256(content).hexdigest())
    assert [(each["name"], each["type"], each["missing"], each["distinct"]) for each in dataset["columns"]] == [
        ("size", "number", 1, 2),
        ("colour", "category", 0, 2),
    ]
    assert api.get(f"/datasets/{name}").json() == dataset
    assert dataset in api.get("/datasets", params={"limit": 1000}).json()["items"]
    rows = api.get(f"/datasets/{name}/rows", params={"offset": 1, "limit": 1}).json()
    assert rows == {"items": [{"size": None, "colour": "blue"}], "total": 3}


def test_a_stored_file_is_read_again_as_a_dataset_of_its_own(api, name):
    first = api.upload(name, b"age\n-999\n30\n").json()
    again = {"name": f"{name}-2", "missing": ["-999"]}
    assert api.post(f"/datasets/{name}/reread", json=again).json()["sha256"] == first["sha256"]
    assert api.post(f"/datasets/{name}/reread", json=again).status_code == 200
    assert api.post(f"/datasets/{name}/reread", json=again | {"name": name}).status_code == 409
    api.delete(f"/datasets/{name}").raise_for_status()
    assert api.post(f"/datasets/{name}/reread", json=again).status_code == 404
    assert api.get(f"/datasets/{name}-2/rows").json()["items"] == [{"age": None}, {"age": 30}]


@pytest.mark.parametrize(("stem", "spelt"), [("données été", "donnees-ete"), ("Продажи", "Prodazhi")])
def test_a_files_name_is_spelt_in_latin_letters(api, stem, spelt):
    assert api.post("/datasets", files={"file": (f"{stem}.csv", b"n\n1\n")}).json()["name"] == spelt


def test_a_document_is_refused_as_what_it_is(api, name):
    word = io.BytesIO()
    with zipfile.ZipFile(word, "w") as archive:
        for part in ("[Content_Types].xml", "word/document.xml"):
            archive.writestr(part, "<x/>")
    for kind, content in {"a PDF": b"%PDF-1.7\n\0\1", "a Word document": word.getvalue()}.items():
        assert api.upload(name, content).json()["detail"].startswith(f"The file is {kind}, not a table.")


def test_a_dataset_never_changes(api, name):
    assert api.upload(name, iris_csv()).status_code == 201
    assert api.upload(name, iris_csv()).status_code == 200
    problem(api.upload(name, b"a,b\n1,2\n"), 409, "dataset_exists")
    problem(api.upload(name, iris_csv(), missing="0.2"), 409, "dataset_exists")


def test_the_name_comes_from_the_file_name_and_never_becomes_a_path(api, name, shared_deployment):
    response = api.post("/datasets", files={"file": (f"../up/{name} (1).csv.gz", gzip.compress(iris_csv()))})

    assert (response.json()["name"], response.json()["rows"]) == (f"{name}-1", 150)
    assert not any(name in folder for folder in shared_deployment.stored_folders())


def test_a_file_of_many_chunks_arrives_whole(api, name):
    file = io.BytesIO()
    pl.select(n=pl.int_range(400_000)).write_parquet(file, compression="uncompressed")
    dataset = api.upload(name, file.getvalue()).json()

    assert (dataset["rows"], dataset["sha256"]) == (400_000, hashlib.sha256(file.getvalue()).hexdigest())


def test_reading_options_are_applied(api, name):
    content = b"zip;price\n10001;1,234\n10002;-\n10003;x\n"
    api.upload(name, content, decimal=",", missing=["-", "x"], types='{"zip": "category"}', sheet="")

    assert api.get(f"/datasets/{name}/rows").json()["items"] == [
        {"zip": "10001", "price": 1.234},
        {"zip": "10002", "price": None},
        {"zip": "10003", "price": None},
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"", {}),
        (b"a,b\n", {}),
        (b"PAR1\0\0\0", {}),
        (b"a,b\n1,2\n", {"seperator": ","}),
        (b"a,b\n1,2\n", {"types": "[" * 5000}),
    ],
    ids=["empty", "no rows", "damaged", "unknown option", "bad option"],
)
def test_a_refused_upload_stores_nothing(api, name, shared_deployment, content, options):
    before = shared_deployment.stored_folders()
    problem(api.upload(name, content, **options), 422)

    problem(api.get(f"/datasets/{name}"), 404, "dataset_not_found")
    assert shared_deployment.stored_folders() <= before


def test_a_ragged_row_is_named_by_its_line(api, name):
    body = problem(api.upload(name, b"a,b\n1,2\n3,4\n5,6,7\n8,9\n"), 422)
    assert body["errors"][0]["line"] == 4


@pytest.mark.parametrize("bad", ["a/b", "..", "é", "x" * 101, "a\n"])
def test_a_bad_name_is_refused(api, bad):
    problem(api.upload(bad, iris_csv()), 422, "invalid_request")


def test_the_rule_for_names_is_given_in_words(api):
    for refusal in (
        api.upload("my data", iris_csv()),
        api.submit("my model"),
        api.put("/models/iris/aliases/2nd", json={"version": 1}),
    ):
        assert "digits, `.`, `_` and `-`" in problem(refusal, 422, "invalid_request")["detail"]


def test_a_form_that_is_malformed_or_cut_short_is_refused(api):
    form = {"Content-Type": "multipart/form-data; boundary=B"}
    cut = b'--B\r\nContent-Disposition: form-data; name="file"; filename="cut.csv"\r\n\r\na,b\n1,2\n'

    problem(api.post("/datasets", content=cut, headers=form), 422, "invalid_form")
    problem(api.post("/datasets", content=b"nonsense", headers=form), 422, "invalid_form")
    problem(api.post("/datasets", data={"name": "no-file"}), 422, "invalid_form")
    problem(api.post("/datasets", files={"table": ("a.csv", b"a\n1\n")}), 422, "invalid_form")


def test_deleting_a_dataset_removes_its_files_and_leaves_its_models_working(api, name, shared_deployment):
    before = shared_deployment.stored_folders()
    api.upload(name, iris_csv())
    [folder] = shared_deployment.stored_folders() - before
    api.train_quickly(name, dataset=name)

    assert api.delete(f"/datasets/{name}").status_code == 204
    until(lambda: folder not in shared_deployment.stored_folders())
    assert api.predict(name).json()["predictions"][0]["label"] == "setosa"
