"""The child's side of a job. A new kind of job is one module in `jobs` and one line in the table."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from tallywood import training
from tallywood.promotion.verdict import Verdict
from tallywood.run import Cluster, Run

from ..config import Settings
from ..jobs import (
    compare,
    decide,
    dependence,
    drift_reference,
    evaluate,
    ingest,
    log_dataset,
    replay,
    score,
    train,
    update,
)
from ..jobs.queue import Claim, Outcome
from ..jobs.task import Task
from ..services.review import Review, carry_out
from ..storage import Artifacts

HANDLERS: dict[str, Callable[[Task], Outcome]] = {
    "train": train.handle,
    "update": update.handle,
    "decide": decide.handle,
    "score": score.handle,
    "evaluate": evaluate.handle,
    "dependence": dependence.handle,
    "compare": compare.handle,
    "replay": replay.handle,
    "ingest": ingest.handle,
    "log_dataset": log_dataset.handle,
    "drift_reference": drift_reference.handle,
}


def warm_up(settings: Settings) -> None:
    # A service manager signals every process at once. Dying of it would cost the job an attempt.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Artifacts(settings)  # Imports a bucket's client, which would otherwise count against the first job's time.
    training.warm_up()


def work(
    request: tuple[Claim | Review, Path], settings: Settings, progress: Callable[[float], None]
) -> Outcome | Verdict:
    claim, scratch = request
    if isinstance(claim, Review):
        return carry_out(claim, scratch, settings)
    artifacts, output = Artifacts(settings), scratch / "output"
    output.mkdir()
    with _cluster(settings, claim) as cluster:
        run = Run(threads=settings.threads, progress=progress, cluster=cluster)
        outcome = HANDLERS[claim.kind](Task(claim.spec, claim.inputs, run, settings, artifacts, scratch, output))
    if any(output.iterdir()):
        artifacts.store(output, claim.folder)
        outcome.has_files = True
    return outcome


def _cluster(settings: Settings, claim: Claim) -> AbstractContextManager[Cluster | None]:
    if settings.dask_scheduler is None:
        return nullcontext()
    from .cluster import DaskCluster  # Dask is an extra.

    return closing(DaskCluster(settings, claim.folder))
