"""The parts of the OpenAPI document that FastAPI cannot derive from its routes."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from tallywood.ensemble.answers import PredictOptions
from tallywood.learners.catalog import ALGORITHMS
from tallywood.prediction import PredictResponse
from tallywood.tables.options import ReadOptions

from ..jobs.ingest import IngestRequest
from ..problems import Conflict, Oversized
from . import API
from .errors import ProblemDetails, problems
from .examples import FLOWER_CSV, INGEST_EXAMPLES, PREDICTION_EXAMPLES
from .inference.routes import TAG, inference_paths
from .routes.datasets import form_schema
from .routes.monitoring import OutcomesRequest
from .routes.predict import PredictRequest
from .routing import COMMON_PROBLEMS

REFERENCE = "#/components/schemas/{}"

DESCRIPTION = """
Upload a table, train a named model on it, and get predictions that show how every tree voted.

The examples run as they are on the `iris` dataset and model, which `tallywood serve --demo` makes.
Under `/api/v1`, every error is `application/problem+json`,
with a `detail` that names the cause and the remedy and a stable `code`.
Until the first API key is made, only local callers are answered, and they need none.
"""


def build_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=DESCRIPTION, routes=app.routes)
    schemas = document["components"]["schemas"]
    described: list[type[BaseModel]] = [
        ProblemDetails,
        IngestRequest,
        *(algorithm.params for algorithm in ALGORITHMS.values()),
    ]
    _, definitions = models_json_schema(
        [(model, "validation") for model in described], ref_template=REFERENCE.format("{model}")
    )
    schemas.update(definitions["$defs"])
    _describe_dataset_bodies(schemas, document["paths"][f"{API}/datasets"]["post"])
    _describe_params(schemas["TrainRequest"], document["paths"][f"{API}/models"]["post"])
    document["paths"] = {f"{API}/models/{{name}}/predict": {"post": _predict_operation(schemas)}, **document["paths"]}
    document["paths"] |= inference_paths(schemas, REFERENCE.format("{name}"))
    for schema in schemas.values():
        _suit_generators(schema)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]
    sections = ("Datasets", "Models", "Prediction", "Monitoring", "Diagnostics", "Jobs", TAG, "Service")
    document["tags"] = [{"name": name} for name in sections]
    return document


def _suit_generators(schema: dict[str, Any]) -> None:
    """Client generators drop a call over two valid things: an array with no `items`, and an object as a default."""
    if schema.get("type") == "array":
        schema.setdefault("items", {})
    if isinstance(schema.get("default"), dict):
        del schema["default"]
    parts = [schema.get("items"), schema.get("additionalProperties"), *schema.get("properties", {}).values()]
    for part in (*parts, *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if isinstance(part, dict):
            _suit_generators(part)


def _reference(kind: type) -> dict[str, str]:
    return {"$ref": REFERENCE.format(kind.__name__)}


def _describe_dataset_bodies(schemas: dict[str, Any], operation: dict[str, Any]) -> None:
    form = "UploadDatasetBody"  # Generated clients name a class after it.
    schemas[form] = form_schema()
    content = {
        "multipart/form-data": {"schema": {"$ref": REFERENCE.format(form)}},
        "application/json": {"schema": _reference(IngestRequest), "examples": INGEST_EXAMPLES},
    }
    operation["requestBody"] = {"required": True, "content": content}


def _describe_params(request: dict[str, Any], operation: dict[str, Any]) -> None:
    request["properties"]["algorithm"]["enum"] = list(ALGORITHMS)
    request["properties"]["params"]["anyOf"] = [_reference(each.params) for each in ALGORITHMS.values()]
    for algorithm in ALGORITHMS.values():
        rows = [
            f"| `{name}` | `{msgspec.json.encode(field.get('default')).decode()}` | {field.get('description', '')} |"
            for name, field in algorithm.params.model_json_schema()["properties"].items()
        ]
        table = "\n".join(["| parameter | default | meaning |", "| --- | --- | --- |", *rows])
        operation["description"] += (
            f"\n\n<details><summary><b>{algorithm.name}</b>: {algorithm.summary}</summary>\n\n{table}\n\n</details>"
        )


def _predict_operation(schemas: dict[str, Any]) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components(
        [PredictRequest, PredictResponse, OutcomesRequest], ref_template=REFERENCE.format("{name}")
    )
    definitions["PredictRequest"]["properties"]["rows"]["items"] = {"type": "object"}
    schemas.update(definitions)

    options = definitions["PredictRequest"]["properties"]
    query = {
        "version": {"type": "string", "description": "A number or an alias. Default: the one served."},
        "id_column": {"type": "string", "description": "For CSV. The column of your own ids, for the log."},
        **{name: options[name] for name in PredictOptions.__struct_fields__},
        **{
            name: {"type": "string", "description": f"For CSV. {option.description}"}
            for name, option in ReadOptions.model_fields.items()
            if name not in ("sheet", "types")
        },
    }
    return {
        "tags": ["Prediction"],
        "summary": "Predict",
        "operationId": "predict",
        "description": "Send rows as JSON, or as CSV with the options in the query. "
        "With `votes`, `link(base + Σ weight × scores)` is the prediction.",
        "parameters": [
            {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}, "example": "iris"},
            *(_query_parameter(name, schema) for name, schema in query.items()),
            {
                "name": "X-Routing-Key",
                "in": "header",
                "description": "While there is a challenger, requests with the same key get the same version.",
                "schema": {"type": "string"},
            },
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": _reference(PredictRequest), "examples": PREDICTION_EXAMPLES},
                "text/csv": {"schema": {"type": "string"}, "example": FLOWER_CSV},
            },
        },
        "responses": {
            "200": {
                "description": "One prediction for each row, in order.",
                "content": {"application/json": {"schema": _reference(PredictResponse)}},
            },
            **COMMON_PROBLEMS,
            **problems(Conflict, Oversized),
        },
    }


def _query_parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    # With a default, the page would send the option and so override the body.
    plain = {key: value for key, value in schema.items() if key != "default"}
    return {"name": name, "in": "query", "description": schema.get("description", ""), "schema": plain}
