"""Routes for training, versions and aliases."""

import asyncio
from typing import Annotated, Any

import msgspec
from fastapi import Body, Path, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.errors import problems
from app.api.examples import TRAINING_EXAMPLES
from app.api.routing import (
    IdempotencyKey,
    NameInPath,
    PageWindow,
    TheBackend,
    TheRuntime,
    VersionInPath,
    accepted,
    resource,
)
from app.problems import Conflict, NotFound, Oversized
from app.services import registry, scoring, training, updating
from app.services.jobs import Job
from app.services.registry import Alias, NamedModel, Version
from app.services.scoring import ScoreRequest
from app.services.shapes import Page
from app.services.training import TrainRequest
from app.services.updating import UpdateRequest
from tallywood.ensemble.readable import readable_tree
from tallywood.errors import InvalidInput
from tallywood.names import ALIAS_PATTERN, MAX_NAME_LENGTH

router = resource("/models", "Models")

AliasInPath = Annotated[
    str,
    Path(
        pattern=ALIAS_PATTERN,
        max_length=MAX_NAME_LENGTH,
        description="Starts with a letter. `default` decides what is served.",
        examples=["default"],
    ),
]


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, strict=True, examples=[1])


@router.post("", status_code=202, responses=problems(Conflict, Oversized))
def train_model(
    request: Annotated[TrainRequest, Body(openapi_examples=TRAINING_EXAMPLES)],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start training the next version of a named model."""
    return accepted(training.submit(backend, request, idempotency_key), response)


@router.get("")
def list_models(window: PageWindow, backend: TheBackend) -> Page[NamedModel]:
    return registry.list_page(backend, window)


@router.get("/{name}")
def get_model(name: NameInPath, backend: TheBackend) -> NamedModel:
    return registry.get_model(backend, name)


@router.delete("/{name}", status_code=204, responses=problems(Conflict))
def delete_model(name: NameInPath, backend: TheBackend) -> None:
    """Delete every version and alias. Refused while a job needs one."""
    registry.remove_model(backend, name)


@router.post("/{name}/update", status_code=202, responses=problems(Conflict, Oversized))
def update_model(
    name: NameInPath,
    request: Annotated[UpdateRequest, Body(examples=[{"dataset": "iris"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start teaching an online forest more rows, as its next version. Each update builds on the one before."""
    return accepted(updating.submit(backend, name, request, idempotency_key), response)


@router.post("/{name}/score", status_code=202, responses=problems(Conflict, Oversized))
def score_dataset(
    name: NameInPath,
    request: Annotated[ScoreRequest, Body(examples=[{"dataset": "iris", "keep_columns": ["species"]}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start predicting every row of a dataset. The file is then at `/jobs/{id}/result`."""
    return accepted(scoring.submit(backend, name, request, idempotency_key), response)


@router.get("/{name}/versions/{version}")
def get_version(name: NameInPath, version: VersionInPath, backend: TheBackend) -> Version:
    return registry.get_version(backend, name, version)


@router.delete("/{name}/versions/{version}", status_code=204, responses=problems(Conflict))
def delete_version(name: NameInPath, version: VersionInPath, backend: TheBackend) -> None:
    """Refused while an alias points to it or a job needs it. Its number is not used again."""
    registry.remove_version(backend, name, version)


@router.get("/{name}/versions/{version}/report", response_model=dict[str, Any], responses=problems(Conflict))
def get_report(name: NameInPath, version: VersionInPath, backend: TheBackend) -> Response:
    """Metrics, importance and what else was learnt in training."""
    return Response(registry.read_report(backend, name, version), media_type="application/json")


@router.get("/{name}/versions/{version}/trees/{index}", response_model=dict[str, Any], responses=problems(Conflict))
async def get_tree(
    name: NameInPath, version: VersionInPath, index: Annotated[int, Path(examples=[0])], runtime: TheRuntime
) -> Response:
    """One tree, in the dataset's own column names, categories and units."""
    served = await runtime.served(name, version)
    try:
        tree = await asyncio.to_thread(readable_tree, served.model, index)
    except InvalidInput as error:
        raise NotFound(error.detail, error.code) from None
    return Response(msgspec.json.encode(tree), media_type="application/json")


@router.put("/{name}/aliases/{alias}", responses=problems(Conflict, Oversized))
def set_alias(name: NameInPath, alias: AliasInPath, target: AliasTarget, backend: TheBackend) -> Alias:
    """Point an alias at a version, to promote it or to roll back."""
    return registry.set_alias(backend, name, alias, target.version)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: NameInPath, alias: AliasInPath, backend: TheBackend) -> None:
    registry.remove_alias(backend, name, alias)
