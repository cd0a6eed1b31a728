"""Routes for models: training, versions, aliases, and their files in and out."""

from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Body, Path, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from tallywood.ensemble.paths import count_nodes, readable_nodes
from tallywood.errors import InvalidInput
from tallywood.names import ALIAS_PATTERN, MAX_NAME_LENGTH

from ...jobs import decide, score, train, update
from ...jobs.decide import DecisionRequest
from ...jobs.queue import Job
from ...jobs.score import ScoreRequest
from ...jobs.train import TrainRequest
from ...jobs.update import UpdateRequest
from ...problems import Conflict, NotFound, Oversized
from ...services import registry, transfer
from ...services.backend import Name, Page
from ...services.registry import Alias, Challenger, NamedModel, Version
from ...services.serving import Cost
from ...services.transfer import ImportOptions
from ...storage import MODEL_FILE
from ..bodies import FILE_FIELD, read_options, receive_form
from ..errors import problems
from ..examples import DECISION_EXAMPLES, TRAINING_EXAMPLES
from ..routing import (
    IdempotencyKey,
    NameInPath,
    PageWindow,
    TheBackend,
    TheRuntime,
    TheWorkload,
    VersionInPath,
    accepted,
    download,
    resource,
)
from ..workload import Listing, WorkedResponse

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
    challenger: Challenger | None = Field(
        None,
        description="Answers a share of the requests; those with one `X-Routing-Key` always get the same side.",
        examples=[None],
    )


@router.post("", status_code=202, responses=problems(Conflict, Oversized))
def train_model(
    request: Annotated[TrainRequest, Body(openapi_examples=TRAINING_EXAMPLES)],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start training the next version of a named model."""
    return accepted(train.submit(backend, request, idempotency_key), response)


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
    return accepted(update.submit(backend, name, request, idempotency_key), response)


@router.post("/{name}/decision", status_code=202, responses=problems(Conflict, Oversized))
def set_decision(
    name: NameInPath,
    request: Annotated[DecisionRequest, Body(examples=DECISION_EXAMPLES)],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start making the next version from another, with no training: costs or a threshold set its label."""
    return accepted(decide.submit(backend, name, request, idempotency_key), response)


@router.post("/{name}/score", status_code=202, responses=problems(Conflict, Oversized))
def score_dataset(
    name: NameInPath,
    request: Annotated[ScoreRequest, Body(examples=[{"dataset": "iris", "keep_columns": ["species"]}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start predicting every row of a dataset. The file is then at `/jobs/{id}/result`."""
    return accepted(score.submit(backend, name, request, idempotency_key), response)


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


@router.get(
    "/{name}/versions/{version}/trees/{index}", response_model=dict[str, Any], responses=problems(Conflict, Oversized)
)
async def get_tree(
    name: NameInPath,
    version: VersionInPath,
    index: Annotated[int, Path(examples=[0])],
    runtime: TheRuntime,
    workload: TheWorkload,
) -> Response:
    """One tree, in the dataset's own column names, categories and units."""
    served = await runtime.served(name, version)
    try:
        n_nodes = count_nodes(served.model, index)
    except InvalidInput as error:
        raise NotFound(error.detail, error.code) from None
    read, remedy = partial(readable_nodes, served.model, index), "Download the model, and read the tree in Python."
    listing = Listing({"tree": index}, "nodes", n_nodes, served.node_cost, read, remedy)
    return WorkedResponse(workload, lambda: listing, Cost(0, 0))


@router.put("/{name}/aliases/{alias}", responses=problems(Conflict, Oversized), response_model_exclude_none=True)
def set_alias(name: NameInPath, alias: AliasInPath, target: AliasTarget, backend: TheBackend) -> Alias:
    """Point an alias at a version, to promote it or to roll back, or to try a challenger beside it."""
    return registry.set_alias(backend, name, alias, target.version, target.challenger)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: NameInPath, alias: AliasInPath, backend: TheBackend) -> None:
    registry.remove_alias(backend, name, alias)


FILE_TYPE = "application/octet-stream"
FORM_SCHEMA = {
    "type": "object",
    "required": [FILE_FIELD],
    "properties": {
        FILE_FIELD: {
            "type": "string",
            "format": "binary",
            "description": "Tallywood's model file, LightGBM's text, or XGBoost's JSON or UBJSON.",
        },
        **{
            name: {"type": "string", "default": "", "description": option.description}
            for name, option in ImportOptions.model_fields.items()
        },
    },
    "additionalProperties": False,
}


@router.get(
    "/{name}/versions/{version}/file",
    response_class=StreamingResponse,
    responses={200: {"content": {FILE_TYPE: {}}}, **problems(Conflict, Oversized)},
)
async def download_model(
    name: NameInPath, version: VersionInPath, runtime: TheRuntime, format: transfer.Format = "tallywood"
) -> StreamingResponse:
    """The model, for `tallywood.load`, another server or an ONNX runtime. An FLT model holds some training rows."""
    number, folder = await to_thread.run_sync(registry.number_and_folder, runtime.backend, name, version)
    if format == "onnx":
        file = await to_thread.run_sync(runtime.transfers.open_onnx, folder, limiter=runtime.transfer_thread)
    else:
        file = await to_thread.run_sync(runtime.backend.artifacts.open, folder, MODEL_FILE)
    return download(file, f"{name}-{number}.{format}", FILE_TYPE)


@router.post(
    "/{name}/import",
    status_code=201,
    responses=problems(Conflict, Oversized),
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM_SCHEMA}}}},
)
async def import_model(
    name: Annotated[Name, Path(examples=["iris"])], request: Request, response: Response, runtime: TheRuntime
) -> Version:
    """Make a Tallywood, LightGBM or XGBoost model file the next version. None of it is run as code."""
    with runtime.backend.artifacts.scratch() as scratch:
        folder = scratch / "version"
        folder.mkdir()
        form = await receive_form(request, folder / MODEL_FILE, runtime.backend.settings)
        options = read_options(ImportOptions, form.fields)
        add = runtime.transfers.add
        version = await to_thread.run_sync(add, name, folder, options, limiter=runtime.transfer_thread)
    response.headers["Location"] = f"{router.prefix}/{name}/versions/{version.version}"
    return version
