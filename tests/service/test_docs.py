import re
from pathlib import Path

import msgspec
import pytest

from app.config import Settings
from tallywood.learners.catalog import ALGORITHMS
from tallywood.prediction import PredictResponse


def test_the_docs_page_needs_no_other_site(api, server):
    page = api.get(f"{server.url}/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)

    assert len(links) == 4
    assert all(api.get(f"{server.url}/{link}").status_code == 200 for link in links)
    assert "://" not in page


@pytest.mark.slow
def test_the_examples_run_as_they_are(api, server, name):
    paths = api.get(f"{server.url}/openapi.json").json()["paths"]
    predict = paths["/api/v1/models/{name}/predict"]["post"]["requestBody"]["content"]
    train = paths["/api/v1/models"]["post"]["requestBody"]["content"]

    for example in predict["application/json"]["examples"].values():
        answer = api.post("/models/iris/predict", json=example["value"]).json()
        assert msgspec.convert(answer, PredictResponse) == answer
    csv = predict["text/csv"]["example"]
    api.post("/models/iris/predict", content=csv, headers={"Content-Type": "text/csv"}).raise_for_status()
    for example in train["application/json"]["examples"].values():
        api.finished(api.post("/models", json={**example["value"], "name": name}))


def test_every_algorithm_and_error_is_described(api, server):
    response = api.get(f"{server.url}/openapi.json")
    schemas = response.json()["components"]["schemas"]
    listed = {each["name"]: each["params"] for each in api.get("/algorithms").json()["items"]}

    for name, algorithm in ALGORITHMS.items():
        fields = algorithm.params.model_fields.keys()
        assert listed[name]["properties"].keys() == schemas[algorithm.params.__name__]["properties"].keys() == fields
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) <= schemas.keys()
    assert "HTTPValidationError" not in schemas


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`TALLYWOOD_{name.upper()}`" not in page] == []
