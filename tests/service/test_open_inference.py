import json
import os
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tallywood import load
from tests.needs import require
from tests.service.harness import FLOWER
from tests.trained import TARGETS, houses

FLOWERS = np.array([[*FLOWER.values()], [6.0, 2.7, 5.1, 1.6], [6.5, np.nan, 5.5, 1.8]])
MATRIX = {"name": "rows", "datatype": "FP64", "shape": [1, 4], "data": [*FLOWER.values()]}


@pytest.fixture
def triton(server):
    with closing(InferenceServerClient(server.url.removeprefix("http://"))) as client:
        yield client


def tensor(name, array, binary=True):
    return InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)


def over_http(api, name, rows, **options):
    predictions = api.predict(name, rows, **options).raise_for_status().json()["predictions"]
    if "value" in predictions[0]:
        return {"value": [each["value"] for each in predictions]}
    shares = [list(each["probabilities"].values()) for each in predictions]
    return {"label": [each["label"] for each in predictions], "probabilities": shares}


def flowers_over_http(api, flowers=FLOWERS, **options):
    return over_http(api, "iris", pl.DataFrame(flowers, list(FLOWER)).fill_nan(None).to_dicts(), **options)


def as_list(array):
    return [item.decode() if isinstance(item, bytes) else item for item in array.tolist()]


@pytest.mark.parametrize(
    ("target", "algorithm"), [("grade", "flt"), ("sold", "adaboost"), ("price", "gradient_boosting")]
)
def test_every_way_in_gives_the_same_answers(api, triton, name, target, algorithm):
    api.upload(name, houses().write_csv().encode()).raise_for_status()
    ignore = [other for other in TARGETS if other != target]
    api.train(name, name, target, algorithm=algorithm, ignore=ignore, params={"n_estimators": 20}, evaluation="none")
    rows = houses(300, seed=1).drop(TARGETS)
    rows = rows.with_columns(rows["town"].scatter([0, 1], ["Atlantis", None]), rows["listed"].dt.to_string("%F"))
    expected = over_http(api, name, rows.to_dicts())

    loaded = load(api.get(f"/models/{name}/versions/1/file").content)
    with pytest.warns(UserWarning, match="Atlantis"):
        from_file = [loaded.predict(rows), *([loaded.predict_proba(rows)] if "label" in expected else [])]
    columns = {column.name: column.to_numpy()[:, None] for column in rows.with_columns(rows["town"].fill_null(""))}
    result = triton.infer(name, [tensor(*each) for each in columns.items()])
    assert "Atlantis" in result.get_response()["parameters"]["warnings"]
    session = onnxruntime.InferenceSession(api.get(f"/models/{name}/versions/1/file?format=onnx").content)
    seconds = columns["listed"].astype("datetime64[s]").astype(np.float64)
    from_onnx = session.run(list(expected), columns | {"listed": seconds})

    for outputs in (from_file, map(result.as_numpy, expected), from_onnx):
        for (output, wanted), got in zip(expected.items(), outputs, strict=True):
            if output == "label":
                assert as_list(got) == wanted
            else:
                np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-6)


def test_tritons_client_reads_health_and_metadata(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert [triton.is_model_ready(*each) for each in (["iris"], ["iris", "1"], ["iris", "9"], ["no"])] == [1, 1, 0, 0]
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data", "classification"]
    metadata = triton.get_model_metadata("iris", "1")
    assert (metadata["name"], metadata["versions"]) == ("iris", ["1"])
    assert metadata["inputs"] == [{"name": name, "datatype": "FP64", "shape": [-1, 1]} for name in FLOWER]
    assert [(each["name"], each["datatype"], each["shape"]) for each in metadata["outputs"]] == [
        ("label", "BYTES", [-1]),
        ("probabilities", "FP64", [-1, 3]),
    ]
    with pytest.raises(InferenceServerException, match='No model is named "no"'):
        triton.get_model_metadata("no")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_tritons_client_sends_a_matrix_or_columns(api, triton, binary, dtype):
    flowers = (np.nan_to_num(FLOWERS) if dtype == np.int32 else FLOWERS).astype(dtype)
    expected = flowers_over_http(api, flowers.astype(np.float64))
    columns = [tensor(name, column, binary) for name, column in zip(FLOWER, flowers.T, strict=True)]
    outputs = [InferRequestedOutput("probabilities", binary), InferRequestedOutput("label", not binary)]
    for inputs in ([tensor("input__0", flowers, binary)], columns[::-1]):
        result = triton.infer("iris", inputs, "1", outputs, request_id="42")
        assert {output: as_list(result.as_numpy(output)) for output in expected} == expected
        assert (result.get_response()["id"], result.get_response()["model_version"]) == ("42", "1")


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_tritons_client_may_compress(api, triton, compression):
    flowers = np.tile(FLOWERS, (10_000, 1))  # Several pieces, once expanded.
    both_ways = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    result = triton.infer("iris", [tensor("rows", flowers)], **both_ways)
    assert result.as_numpy("probabilities").tolist() == flowers_over_http(api)["probabilities"] * 10_000


@pytest.mark.parametrize(("count", "binary"), [(1, True), (2, False), (9, True)])
def test_tritons_client_may_ask_for_the_likeliest_classes(api, triton, count, binary):
    result = triton.infer(
        "iris", [tensor("rows", FLOWERS)], outputs=[InferRequestedOutput("probabilities", binary, count)]
    )

    for texts, shares in zip(result.as_numpy("probabilities"), flowers_over_http(api)["probabilities"], strict=True):
        classes = zip(shares, range(3), ["setosa", "versicolor", "virginica"], strict=True)
        named = [(float(share), int(index), label) for share, index, label in (t.split(":") for t in as_list(texts))]
        assert named == sorted(classes, key=lambda each: -each[0])[:count]


@pytest.mark.parametrize("binary", [True, False])
def test_no_rows_get_empty_outputs(triton, binary):
    for inputs in ([tensor("rows", FLOWERS[:0], binary)], [tensor(name, FLOWERS[:0, :1], binary) for name in FLOWER]):
        outputs = [InferRequestedOutput(name, binary) for name in ("label", "probabilities")]
        result = triton.infer("iris", inputs, outputs=outputs)
        assert (result.as_numpy("label").shape, result.as_numpy("probabilities").shape) == ((0,), (0, 3))


def test_a_request_may_choose_the_voting_rule(api, triton):
    result = triton.infer("iris", [tensor("rows", FLOWERS)], parameters={"voting": "majority"})
    assert result.as_numpy("probabilities").tolist() == flowers_over_http(api, voting="majority")["probabilities"]
    assert result.as_numpy("probabilities").tolist() != flowers_over_http(api)["probabilities"]


@pytest.mark.slow
def test_kserves_client_is_answered(api, server):
    python = os.environ.get("TALLYWOOD_TEST_KSERVE_PYTHON")
    require(python, "KServe pins older packages than ours: set TALLYWOOD_TEST_KSERVE_PYTHON to a Python that has it")
    command = [python, Path(__file__).with_name("kserve_caller.py"), server.url, "iris", json.dumps(FLOWERS.tolist())]
    called = subprocess.run(command, capture_output=True, text=True)
    assert called.returncode == 0, called.stderr
    expected = {"id": "7"} | flowers_over_http(api)
    assert json.loads(called.stdout) == {"health": [True, True, True, False], "answers": [expected, expected]}


@pytest.mark.parametrize("changes", [{}, {"data": [MATRIX["data"]]}, {"shape": [4]}, {"parameters": None}])
def test_json_data_may_be_flat_or_nested(api, server, changes):
    answer = api.post(f"{server.url}/v2/models/iris/infer", json={"inputs": [MATRIX | changes]}).json()
    assert answer["outputs"][0] == {"name": "label", "datatype": "BYTES", "shape": [1], "data": ["setosa"]}


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"inputs": []}, "inputs"),
        ({"inputs": [MATRIX, MATRIX]}, "twice"),
        ({"inputs": [MATRIX | {"datatype": "FP128"}]}, "FP128"),
        ({"inputs": [MATRIX | {"shape": [2, 4]}]}, "8 FP64 values"),
        ({"inputs": [MATRIX | {"shape": [2, 2]}]}, "2 columns"),
        ({"inputs": [MATRIX | {"shape": [-1, 4]}]}, "shape"),
        ({"inputs": [MATRIX | {"shape": [1, 10**30]}]}, "shape"),
        ({"inputs": [MATRIX | {"data": None}]}, "either"),
        ({"inputs": [MATRIX | {"data": [1, 2, [3], {}]}]}, "4 FP64 values"),
        ({"inputs": [MATRIX | {"datatype": "BYTES", "data": ["1", "2", "3", "abc"]}]}, '"abc" is not a number'),
        ({"inputs": [MATRIX | {"datatype": "INT64", "data": [1, 2, 3, {}]}]}, "petal_width"),
        ({"inputs": [MATRIX | {"name": "petal_width", "shape": [4, 1]}]}, '"sepal_length" is absent'),
        ({"inputs": [MATRIX | {"name": name, "shape": [2, 2]} for name in FLOWER]}, "one column"),
        ({"inputs": [MATRIX], "outputs": [{"name": "predict"}]}, '"label"'),
        ({"inputs": [MATRIX], "outputs": [{"name": "label", "parameters": {"classification": 1}}]}, "no classes"),
        ({"inputs": [MATRIX | {"shape": [1, 0], "data": []}]}, "0 columns"),
        ({"inputs": [MATRIX | {"shape": [0, 10**12], "data": []}]}, "columns"),
        ({"inputs": [MATRIX], "parameters": {"voting": "boosted"}}, "does not fit"),
        ({"inputs": [MATRIX], "parameters": {"votes": True}}, "/api/v1"),
    ],
)
def test_a_bad_request_gets_the_protocols_error(api, server, request_, cause):
    response = api.post(f"{server.url}/v2/models/iris/infer", json=request_)
    assert (response.status_code, response.headers["content-type"]) == (400, "application/json")
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("datatype", "size", "content", "length"),
    [
        ("FP64", 32, bytes(31), None),
        ("FP64", 32, bytes(33), None),
        ("FP64", 40, bytes(32), None),
        ("FP64", 32, bytes(32), "-1"),
        ("FP64", 32, bytes(32), "9999"),
        ("FP64", 32, bytes(32), "5"),
        ("BYTES", 16, bytes(12) + struct.pack("<I", 2**32 - 1), None),
        ("BYTES", 17, bytes(12) + struct.pack("<I", 1) + b"\xff", None),
    ],
)
def test_binary_data_must_match_what_is_declared(api, server, datatype, size, content, length):
    declared = {"name": "rows", "datatype": datatype, "shape": [1, 4], "parameters": {"binary_data_size": size}}
    text = json.dumps({"inputs": [declared]}).encode()
    headers = {"Inference-Header-Content-Length": length or str(len(text))}
    response = api.post(f"{server.url}/v2/models/iris/infer", content=text + content, headers=headers)
    assert response.status_code == 400
    assert response.json()["error"]
