"""What the routers share: parameters, dependencies, and responses that are jobs or files."""

from collections.abc import Iterator
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from ..jobs.queue import Job
from ..problems import Conflict, Forbidden, Invalid, NotFound, StorageFull, Unauthorized, Unavailable
from ..services.backend import Backend, Window
from ..services.runtime import Runtime
from ..storage import TableFormat
from . import API
from .bodies import JsonRoute
from .errors import problems
from .workload import Workload

COMMON_PROBLEMS = problems(Unauthorized, Forbidden, NotFound, Invalid, Unavailable, StorageFull)


def resource(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=API + prefix, tags=[tag], route_class=JsonRoute, responses=COMMON_PROBLEMS)


def accepted(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"{API}/jobs/{job.id}"
    return job


async def _runtime(request: Request) -> Runtime:
    return request.app.state.runtime


async def _workload(request: Request) -> Workload:
    return request.app.state.workload


async def _backend(request: Request) -> Backend:
    return request.app.state.runtime.backend


TheWorkload = Annotated[Workload, Depends(_workload)]
TheRuntime = Annotated[Runtime, Depends(_runtime)]
TheBackend = Annotated[Backend, Depends(_backend)]
PageWindow = Annotated[Window, Query()]
NameInPath = Annotated[str, Path(examples=["iris"])]
VersionInPath = Annotated[str, Path(description="A number or an alias.", examples=["1"])]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A retry with the same key returns the first call's job."),
]


TABLE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
TABLE_RESPONSES = {200: {"content": {media_type: {} for media_type in TABLE_TYPES.values()}}, **problems(Conflict)}


def download(file: BinaryIO, filename: str, media_type: str) -> StreamingResponse:
    def pieces() -> Iterator[bytes]:
        with file:
            while piece := file.read(2**20):
                yield piece

    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(pieces(), headers=headers, media_type=media_type)


def download_table(file: BinaryIO, stem: str, file_format: TableFormat) -> StreamingResponse:
    return download(file, f"{stem}.{file_format}", TABLE_TYPES[file_format])
