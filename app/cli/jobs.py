"""The command for jobs."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.calling import AsJson, Url, calling
from app.cli.showing import moment, note, show_json, show_table

if TYPE_CHECKING:
    from tallywood.client.shapes import Job


def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job to end.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the job.")] = False,
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None, typer.Option(help="List only these.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the newest jobs, or show, wait for or cancel one."""
    if job_id is None and (wait or cancel):
        raise typer.BadParameter("--wait and --cancel need a job's ID.")
    with calling(url) as client:
        if job_id is None:
            return (show_json if as_json else _show_jobs)(client.jobs(state, limit))
        job = (client.cancel if cancel else client.wait if wait else client.job)(job_id)
    return show_json(job) if as_json else _show_jobs([job])


def _show_jobs(found: list["Job"]) -> None:
    if not found:
        return note("There are no jobs.")
    rows = [
        (
            job["id"],
            job["kind"],
            f"running {job['progress']:.0%}" if job["state"] == "running" else job["state"],
            job["model"] and f"{job['model']} v{job['version']}",
            moment(job["created_at"]),
            job["error"],
        )
        for job in found
    ]
    return show_table(["id", "kind", "state", "model", "made", "error"], rows)
