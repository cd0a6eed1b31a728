"""A client that openapi-python-client writes from /openapi.json."""

import io
import shutil
import subprocess
from importlib import import_module

import pytest

from tests.needs import require
from tests.service.harness import FLOWER, PATIENCE_SECONDS, iris_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def generated(server, tmp_path_factory):
    """The package's folder, the document and what the generator said."""
    program = shutil.which("openapi-python-client")
    require(program, "needs openapi-python-client, which pins an older httpx: `uv tool install openapi-python-client`")
    folder = tmp_path_factory.mktemp("generated")
    document = server.api.get(f"{server.url}/openapi.json").raise_for_status()
    (folder / "openapi.json").write_bytes(document.content)
    (folder / "config.yml").write_text("post_hooks: []")  # They only format the code.
    options = ["--path", "openapi.json", "--config", "config.yml", "--meta", "none", "--output-path", "generated"]
    done = subprocess.run([program, "generate", *options], cwd=folder, capture_output=True, text=True, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder / "generated", document.json(), done.stdout + done.stderr


def test_no_call_and_no_schema_is_left_out(generated):
    package, document, said = generated
    calls = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]

    assert sorted(calls) == sorted(module.stem for module in package.glob("api/*/[!_]*.py")), said
    assert "Unable to" not in said
    assert "omitted" not in said


def test_it_uploads_trains_and_predicts(generated, server, api, name):
    models, types = import_module("generated.models"), import_module("generated.types")
    client = import_module("generated").Client(server.url, raise_on_unexpected_status=True)

    def call(module, *arguments, **options):
        return import_module(f"generated.api.{module}").sync(*arguments, client=client, **options)

    with server.client() as http:
        http.base_url = server.url
        client.set_httpx_client(http)
        upload = models.UploadDatasetBody(file=types.File(io.BytesIO(iris_csv()), "iris.csv"), name=name)
        assert call("datasets.upload_dataset", body=upload).rows == 150
        params = models.RandomForestParams(n_estimators=7)
        algorithm = models.TrainRequestAlgorithm.RANDOM_FOREST
        request = models.TrainRequest(name=name, dataset=name, target="species", algorithm=algorithm, params=params)
        job = call("models.train_model", body=request)
        assert call("jobs.get_job", job.id, wait=PATIENCE_SECONDS).state == "succeeded"
        rows = [models.PredictRequestRowsItem.from_dict(FLOWER)]
        (prediction,) = call("prediction.predict", name, body=models.PredictRequest(rows=rows, votes=True)).predictions
        matrix = models.Input(name="rows", datatype="FP64", shape=[1, 4], data=[*FLOWER.values()])
        label, shares = call("open_inference.infer", name, body=models.InferRequest(inputs=[matrix])).outputs

    expected = api.predict(name).json()["predictions"][0]["probabilities"]
    assert (prediction.label, len(prediction.votes.trees), label.data) == ("setosa", 7, ["setosa"])
    assert (prediction.probabilities.to_dict(), shares.data) == (expected, [*expected.values()])
