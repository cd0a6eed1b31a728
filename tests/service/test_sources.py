"""Datasets read from folders and buckets, and stacked from stored ones."""

import io
import json
import os
import subprocess

import polars as pl
import pytest
from fsspec.core import url_to_fs

from app.config import Settings
from app.problems import Problem
from app.services import sources
from tests.service.harness import COMMAND, PATIENCE_SECONDS, iris_csv, problem, until

IRIS = pl.read_csv(iris_csv())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def fetched(source, listed, into):
    """Each part's content by its name, or the refusal."""
    try:
        found = {}
        for file in sources.list_files(str(source), Settings(sources=str(listed)))[0]:
            file.copy_to(into / "copy")
            found[file.name] = (into / "copy").read_text()
    except Problem as refusal:
        return refusal.code
    return found


def test_nothing_leads_out_of_a_listed_folder(tmp_path):
    listed, secret = tmp_path / "sales", tmp_path / "sales-secret"
    write(listed / "good/a.csv", "inside")
    write(secret / "a.csv", "outside")
    (listed / "good/latest.csv").symlink_to(listed / "good/a.csv")
    (listed / "good/loop").symlink_to(listed / "good")
    for kind, target in {"file": secret / "a.csv", "folder": secret, "absent": secret / "none.csv"}.items():
        (listed / kind).mkdir()
        (listed / kind / "link").symlink_to(target)
    (secret / "in").symlink_to(listed / "good")

    assert fetched(listed / "good", listed, tmp_path) == {"a.csv": "inside"}
    assert fetched(listed / "good", "", tmp_path) == "source_not_allowed"
    outside = [secret, secret / "none", secret / "in", f"{listed}/../sales-secret", f"{listed}*", "sales/good"]
    outside += [f"simplecache::file://{secret}", f"file://{listed}/good", f"{listed}/\0"]
    outside += [listed / kind / below for kind in ("file", "folder", "absent") for below in ("", "link")]
    assert {fetched(each, listed, tmp_path) for each in outside} == {"source_not_allowed"}
    literal = [f"{listed}/good/*.csv", f"{listed}/good::file://{secret}"]
    assert {fetched(each, listed, tmp_path) for each in literal} == {"source_not_found"}


def test_a_link_or_a_pipe_put_in_after_the_listing_is_not_read(tmp_path):
    for name in ("listed/day/a.csv", "listed/pipe.csv", "secret/a.csv"):
        write(tmp_path / name, "x")
    files, _ = sources.list_files(f"{tmp_path}/listed", Settings(sources=f"{tmp_path}/listed"))
    (tmp_path / "listed/day").rename(tmp_path / "moved")
    (tmp_path / "listed/day").symlink_to(tmp_path / "secret")
    (tmp_path / "listed/pipe.csv").unlink()
    os.mkfifo(tmp_path / "listed/pipe.csv")

    assert len(files) == 2
    for file in files:
        with pytest.raises(Problem, match="cannot be read"):
            file.copy_to(tmp_path / "copy")


def test_a_prefix_admits_only_what_lies_under_it(s3, name, tmp_path):
    top = f"s3://{s3.BUCKET}/{name}"
    bucket, _ = url_to_fs(top, use_listings_cache=False)
    for key in ("sales/p-10.csv", "sales/p-2.csv", "sales/_tmp/p.csv", "sales/notes.md", "sales-secret/p.csv"):
        bucket.pipe_file(f"{top}/{key}", key.encode())

    def read(source):
        return fetched(source, f"{top}/sales", tmp_path)

    assert list(read(f"{top}/sales").items()) == [("p-2.csv", "sales/p-2.csv"), ("p-10.csv", "sales/p-10.csv")]
    assert read(f"{top}/sales/p-2.csv") == {"p-2.csv": "sales/p-2.csv"}
    outside = [f"{top}/sales-secret", f"{top}/sales/../sales-secret", f"{top}/sales*", f"simplecache::{top}/sales"]
    assert set(map(read, outside)) == {"source_not_allowed"}
    assert {read(f"{top}/sales/*"), read(f"{top}/sales/p-")} == {"source_not_found"}


@pytest.mark.slow
def test_a_folder_and_a_bucket_become_snapshots_that_every_job_reads(s3, deployment, name, tmp_path):
    folder, prefix = tmp_path / "iris", f"s3://{s3.BUCKET}/{name}"
    bucket, _ = url_to_fs(prefix, use_listings_cache=False)
    for (species,), rows in IRIS.group_by("species"):
        write(folder / f"species={species}/part-0.csv", rows.drop("species").write_csv())
        rows.write_parquet(content := io.BytesIO())
        bucket.pipe_file(f"{prefix}/{species}.parquet", content.getvalue())
    write(folder / "_SUCCESS", "done")
    server = deployment.serve(sources=f"{folder}, {prefix}", max_upload_bytes=500)
    api = server.api

    def ended(**request):
        return api.job(api.post("/datasets", json=request).raise_for_status().json(), wait=PATIENCE_SECONDS)

    def command(*arguments):
        line = [COMMAND, *arguments, "--json", "--url", server.url]
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)

    problem(api.post("/datasets", json={"name": "x", "source": str(tmp_path)}), 403, "source_not_allowed")
    problem(api.post("/datasets", json={"name": "x"}), 422, "invalid_request")
    problem(api.post("/datasets", json={"name": "x", "datasets": ["none"]}), 404, "dataset_not_found")
    for _ in range(2):
        assert ended(name="iris", source=str(folder))["result"] == {"dataset": "iris", "rows": 150, "parts": 3}
    assert command("read-source", "remote", prefix)["columns"] == api.get("/datasets/iris").json()["columns"]

    write(folder / "species=setosa/part-0.csv", IRIS.head(9).drop("species").write_csv())
    assert ended(name="iris", source=str(folder))["error_code"] == "dataset_exists"
    write(folder / "species=setosa/part-1.csv", IRIS.head(9).drop("species", "petal_width").write_csv())
    (fault,) = ended(name="bad", source=str(folder))["errors"]
    assert (fault["part"], fault["column"]) == ("species=setosa/part-1.csv", "petal_width")
    assert api.get("/datasets/iris/rows", params={"limit": 150}).json()["items"] == IRIS.to_dicts()

    api.upload("few", IRIS.head(5).write_csv(separator="|").encode(), separator="|").raise_for_status()
    assert command("stack", "all", "iris", "remote", "few")["rows"] == 305
    problem(api.post("/datasets/all/reread", json={"name": "again"}), 409, "dataset_has_parts")
    api.train_quickly("iris")
    api.delete("/datasets/remote").raise_for_status()
    api.train_quickly("iris", dataset="all")
    job = api.finished(api.post("/models/iris/score", json={"dataset": "all", "keep_columns": ["species"]}))
    scored = pl.read_csv(api.get(f"/jobs/{job['id']}/result").content)
    assert scored["species"].to_list() == [*IRIS["species"], *IRIS["species"], *IRIS["species"][:5]]
    assert (scored["species"] == scored["label"]).mean() > 0.9
    api.finished(api.post("/models/iris/evaluate", json={"dataset": "all"}))

    actions = [event["action"] for event in api.get("/events").json()["items"]]
    assert (actions.count("dataset_from_source"), actions.count("dataset_stacked")) == (2, 1)
    deployment.await_tidiness()


@pytest.mark.slow
def test_a_long_read_shows_progress_and_leaves_nothing_when_cancelled(deployment, tmp_path):
    for number in range(5000):
        write(tmp_path / f"part-{number}.csv", IRIS.write_csv())
    api = deployment.serve(sources=tmp_path).api
    job = api.post("/datasets", json={"name": "long", "source": str(tmp_path)}).raise_for_status().json()

    until(lambda: api.job(job)["progress"])
    assert api.post(f"/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    deployment.await_tidiness()
    assert (deployment.stored_folders(), api.get("/datasets").json()["items"]) == (set(), [])
