"""Input past each default limit, sent to a server none of whose processes may allocate over 2 GiB."""

import gzip
import io
import zipfile
from http.client import HTTPConnection
from itertools import chain, repeat

import polars as pl
import psutil
import pytest
import xlsxwriter

from tests.service.harness import FLOWER, as_csv, iris_csv, problem

MIB, GIB = 2**20, 2**30
REFUSAL_CPU_SECONDS = 60
"""Several times what a refusal takes, and far less than reading a bomb to its end would."""

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="caps the memory of running processes")


@pytest.fixture(scope="module")
def capped(new_deployment):
    with new_deployment(threads=2) as deployment:
        server = deployment.serve()
        for process in (psutil.Process(server.popen.pid), *server.descendants()):
            process.rlimit(psutil.RLIMIT_DATA, (2 * GIB, 2 * GIB))
        server.api.upload("iris", iris_csv()).raise_for_status()
        server.api.train("iris", evaluation="none")
        yield server


@pytest.fixture
def api(capped, name):
    """After the test, the server must have spent little on it and must serve the next requests."""
    before = capped.cpu_seconds()
    yield capped.api
    assert capped.api.predict("iris").status_code == 200
    assert capped.api.upload(f"{name}-next", iris_csv()).status_code == 201
    assert capped.cpu_seconds() - before < REFUSAL_CPU_SECONDS


def gzipped(size):
    return gzip.compress(b"1\n" * (8 * MIB)) * (size // (16 * MIB))


def zipped(content, declared_size=None):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", content)
        archive.getinfo("table.csv").file_size = declared_size or len(content)
    return packed.getvalue()


def workbook_reaching(cell):
    with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["size", "kind"])
        sheet.write_row("A2", [1.5, "a"])
        sheet.write(cell, "stray")
    return saved.getvalue()


def parquet_of_repeats():
    pl.select(pl.repeat("x" * MIB, 5_000, dtype=pl.Categorical).alias("text")).write_parquet(saved := io.BytesIO())
    return saved.getvalue()


UPLOADS = {
    "gzip bomb": (lambda: gzipped(100 * GIB), 413),
    "gzip bomb in a zip": (lambda: zipped(gzipped(3 * GIB)), 413),
    "gzip within the size limit but not the memory": (lambda: gzipped(2 * GIB - 16 * MIB), 413),
    "zip that declares too much": (lambda: zipped(b"1\n", declared_size=3 * GIB), 413),
    "zip that holds more than it declares": (lambda: zipped(b"1\n" * (32 * MIB), declared_size=10), 422),
    "one column too many": (lambda: as_csv([f"c{n}" for n in range(20_001)], [[1] * 20_001] * 3), 413),
    "millions of columns": (lambda: b"a," * (16 * MIB) + b"a\n", 413),
    "a new key in each record": (lambda: b"".join(b'{"k%d": 1}\n' % n for n in range(200_000)), 413),
    "deep JSON": (lambda: b'[{"a": ' + b"[" * MIB + b"]" * MIB + b"}]", 422),
    "workbook with the last cell filled": (lambda: workbook_reaching("XFD1048576"), 413),
    "workbook with a distant cell": (lambda: workbook_reaching("ZZ500000"), 413),
    "parquet bomb": (parquet_of_repeats, 422),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", UPLOADS)
def test_a_file_past_a_limit_is_refused(api, name, case):
    make, status = UPLOADS[case]
    problem(api.upload(name, make()), status)


@pytest.mark.slow
def test_an_upload_declared_too_large_is_refused_unread(api):
    connection = HTTPConnection(api.base_url.host, api.base_url.port)
    headers = {"Content-Length": str(3 * GIB), "Content-Type": "multipart/form-data; boundary=B"}
    connection.request("POST", "/api/v1/datasets", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.slow
def test_a_chunked_upload_larger_than_the_memory_is_refused(api):
    start = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
    pieces = chain([start], repeat(b"1" * MIB, 2_049), [b"\r\n--B--\r\n"])
    headers = {"Content-Type": "multipart/form-data; boundary=B"}
    problem(api.post("/datasets", content=pieces, headers=headers), 413, "too_large")


def rows_of(item, count):
    return b'{"rows": [' + (item + b",") * count + item + b"]}"


HEADER = ",".join(FLOWER).encode() + b"\n"
JSON, CSV = "application/json", "text/csv"
PREDICTIONS = {
    "too many bytes, chunked": (JSON, lambda: repeat(b" " * MIB, 65), 413),
    "millions of empty rows": (JSON, lambda: rows_of(b"{}", 20 * MIB), 413),
    "millions of numbers": (JSON, lambda: rows_of(b"1.5", 15 * MIB), 413),
    "millions of texts": (JSON, lambda: rows_of(b'"ab"', 12 * MIB), 413),
    "deep JSON": (JSON, lambda: rows_of(b"[" * MIB + b"]" * MIB, 0), 422),
    "one CSV row too many": (CSV, lambda: HEADER + b"1,1,1,1\n" * 100_001, 413),
    "millions of CSV rows": (CSV, lambda: HEADER + b"1,1,1,1\n" * (7 * MIB), 413),
    "millions of CSV columns": (CSV, lambda: b"a," * (30 * MIB) + HEADER, 413),
    "millions of cells in a CSV row": (CSV, lambda: HEADER + b"1,1,1,1\n" * 500 + b"1," * (30 * MIB) + b"1\n", 413),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PREDICTIONS)
def test_a_prediction_past_a_limit_is_refused(api, case):
    content_type, make, status = PREDICTIONS[case]
    problem(api.post("/models/iris/predict", content=make(), headers={"Content-Type": content_type}), status)


@pytest.mark.slow
def test_too_many_votes_are_refused(api):
    problem(api.predict("iris", [FLOWER] * 20_001, votes=True), 413, "too_many_votes")


@pytest.mark.slow
def test_training_past_a_limit_is_refused(api, name):
    api.upload(name, as_csv(["size", "kind"], [[n, f"k{n % 1_001}"] for n in range(5_005)])).raise_for_status()

    problem(api.submit(name, name, "kind"), 422, "too_many_classes")
    problem(api.submit(name, params={"n_estimators": 100_001}), 422, "too_many_trees")
    problem(api.post("/models", content=b"[" * MIB), 422, "invalid_json")
