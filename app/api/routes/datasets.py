"""Routes for datasets."""

from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Body, Request, Response

from tallywood.names import name_from
from tallywood.tables.options import ReadOptions

from ...jobs import ingest
from ...jobs.ingest import IngestRequest
from ...jobs.queue import Job
from ...problems import Conflict, Oversized
from ...services import datasets
from ...services.backend import Name, Page
from ...services.datasets import Dataset, Upload
from ...services.runtime import Runtime
from ...services.serving import Cost
from ...storage import ORIGINAL_FILE
from ..bodies import read_options, receive_form, receive_json
from ..errors import problems
from ..routing import IdempotencyKey, NameInPath, PageWindow, TheBackend, TheRuntime, TheWorkload, accepted, resource
from ..workload import ENCODER, Listing, WorkedResponse

router = resource("/datasets", "Datasets")

CELL = Cost(seconds=500e-9, size=100)
COLUMN_SECONDS = 50e-6
"""Roughly what it takes to read them from a stored table."""


class UploadFields(ReadOptions):
    name: Name


def form_schema() -> dict[str, Any]:
    descriptions = {
        "name": "Letters, digits, `.`, `_` and `-`. Default: from the file's name.",
        **{name: option.description for name, option in ReadOptions.model_fields.items()},
    }
    properties = {
        "file": {"type": "string", "format": "binary", "description": "CSV, Excel, Parquet, JSON or ARFF."},
        **{name: {"type": "string", "default": "", "description": text} for name, text in descriptions.items()},
    }
    return {"type": "object", "required": ["file"], "properties": properties, "additionalProperties": False}


@router.post(
    "",
    status_code=201,
    responses={
        200: {"model": Dataset, "description": "The same bytes and options were already stored under this name."},
        202: {"model": Job, "description": "For JSON: the job that makes the dataset."},
        **problems(Conflict, Oversized),
    },
    response_model=Dataset,
)
async def upload_dataset(
    request: Request, response: Response, runtime: TheRuntime, idempotency_key: IdempotencyKey = None
) -> Dataset | Response:
    """Store a table, sent as a form. The answer shows how each column was understood.

    JSON starts a job instead, which reads a `source` that the operator has listed, or stacks stored `datasets`.
    """
    backend = runtime.backend
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        wanted = await receive_json(request, IngestRequest, backend.settings)
        job = await to_thread.run_sync(ingest.submit, backend, wanted, idempotency_key)
        answer = Response(job.model_dump_json(), 202, media_type="application/json")
        accepted(job, answer)
        return answer
    with backend.artifacts.scratch() as scratch:
        folder = scratch / "dataset"
        folder.mkdir()
        form = await receive_form(request, folder / ORIGINAL_FILE, backend.settings)
        fields = read_options(UploadFields, [("name", name_from(form.filename)), *form.fields])
        return await _store(folder, fields, response, runtime)


@router.post(
    "/{name}/reread",
    status_code=201,
    responses={
        200: {"model": Dataset, "description": "The same bytes and options were already stored under that name."},
        **problems(Conflict, Oversized),
    },
)
async def reread_dataset(
    name: NameInPath,
    fields: Annotated[UploadFields, Body(examples=[{"name": "iris-2", "missing": ["-999"]}])],
    response: Response,
    runtime: TheRuntime,
) -> Dataset:
    """Read a dataset's file again, as a new dataset. These options replace the earlier ones."""
    with runtime.backend.artifacts.scratch() as scratch:
        folder = scratch / "dataset"
        folder.mkdir()
        await to_thread.run_sync(datasets.copy_original, runtime.backend, name, folder)
        return await _store(folder, fields, response, runtime)


async def _store(folder: Path, fields: UploadFields, response: Response, runtime: Runtime) -> Dataset:
    upload = Upload(fields.name, folder, ReadOptions(**fields.model_dump(exclude={"name"})))
    dataset, is_new = await to_thread.run_sync(
        datasets.add, runtime.backend, upload, runtime.parsers.parse, limiter=runtime.upload_threads
    )
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"{router.prefix}/{dataset.name}"
    return dataset


@router.get("")
def list_datasets(window: PageWindow, backend: TheBackend) -> Page[Dataset]:
    return datasets.list_page(backend, window)


@router.get("/{name}")
def get_dataset(name: NameInPath, backend: TheBackend) -> Dataset:
    return datasets.get(backend, name)


@router.get("/{name}/rows", response_model=Page[dict[str, Any]], responses=problems(Oversized))
def preview_rows(name: NameInPath, window: PageWindow, backend: TheBackend, workload: TheWorkload) -> Response:
    """Rows as they were typed."""
    page = datasets.page_of_rows(backend, name, window)

    def listing() -> Listing:
        rows = page.read()
        row_cost = Cost(page.columns * CELL.seconds, len(ENCODER.encode(rows[:1])))
        remedy = "Ask for at most {most:,} rows at a time with `limit`."
        return Listing({"total": page.total}, "items", len(rows), row_cost, rows.__getitem__, remedy)

    cells = page.rows * page.columns
    return WorkedResponse(
        workload, listing, Cost(cells * CELL.seconds + page.columns * COLUMN_SECONDS, cells * CELL.size)
    )


@router.delete("/{name}", status_code=204, responses=problems(Conflict))
def delete_dataset(name: NameInPath, backend: TheBackend) -> None:
    """Models trained on it keep working. Refused while a job needs it."""
    datasets.remove(backend, name)
