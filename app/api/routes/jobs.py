"""Routes for jobs."""

import asyncio
import time
from typing import Annotated

from anyio import to_thread
from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from ...jobs import queue
from ...jobs.queue import Job, JobFilter
from ...models import UNFINISHED
from ...problems import Conflict
from ...services.backend import Page
from ...storage import TableFormat
from ..errors import problems
from ..routing import TABLE_RESPONSES, TheBackend, TheRuntime, download_table, resource

router = resource("/jobs", "Jobs")

LONGEST_WAIT = 3600


@router.get("")
def list_jobs(wanted: Annotated[JobFilter, Query()], backend: TheBackend) -> Page[Job]:
    """The newest first."""
    return queue.list_page(backend, wanted)


@router.get("/{id}")
async def get_job(
    id: str,
    request: Request,
    runtime: TheRuntime,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the job to end.")] = 0,
) -> Job:
    started = time.monotonic()
    while True:
        job = await to_thread.run_sync(queue.get, runtime.backend, id)
        waited = time.monotonic() - started
        if job.state not in UNFINISHED or waited >= wait or runtime.is_stopping or await request.is_disconnected():
            return job
        # Look often at first, so that a quick job is answered quickly and a long one costs little.
        await asyncio.sleep(min(0.005 + waited / 20, 0.25, wait - waited))


@router.post("/{id}/cancel", responses=problems(Conflict))
def cancel_job(id: str, backend: TheBackend) -> Job:
    """End a queued or running job. Nothing of it is kept."""
    return queue.cancel(backend, id)


@router.get("/{id}/result", response_class=StreamingResponse, responses=TABLE_RESPONSES)
def download_result(id: str, backend: TheBackend, format: TableFormat = "csv") -> StreamingResponse:
    """A scoring job's predictions, in the order of the dataset's rows."""
    return download_table(queue.open_result(backend, id, format), "predictions", format)


@router.delete("/{id}", status_code=204, responses=problems(Conflict))
def delete_job(id: str, backend: TheBackend) -> None:
    """Forget a job that has ended, and remove its result. A version that it made stays."""
    queue.remove(backend, id)
