"""What the routers share."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response

from app.api.bodies import JsonRoute
from app.api.errors import problems
from app.api.paths import API
from app.problems import Forbidden, Invalid, NotFound, StorageFull, Unauthorized, Unavailable
from app.services.backend import Backend
from app.services.jobs import Job
from app.services.runtime import Runtime
from app.services.shapes import Window

COMMON_PROBLEMS = problems(Unauthorized, Forbidden, NotFound, Invalid, Unavailable, StorageFull)


def resource(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=API + prefix, tags=[tag], route_class=JsonRoute, responses=COMMON_PROBLEMS)


def accepted(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"{API}/jobs/{job.id}"
    return job


async def _runtime(request: Request) -> Runtime:
    return request.app.state.runtime


async def _backend(request: Request) -> Backend:
    return request.app.state.runtime.backend


TheRuntime = Annotated[Runtime, Depends(_runtime)]
TheBackend = Annotated[Backend, Depends(_backend)]
PageWindow = Annotated[Window, Query()]
NameInPath = Annotated[str, Path(examples=["iris"])]
VersionInPath = Annotated[str, Path(description="A number or an alias.", examples=["1"])]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A retry with the same key returns the first call's job."),
]
