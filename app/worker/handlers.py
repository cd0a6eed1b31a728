"""The child's side of a job. A new kind of job is one function and one line in the table."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from app.config import Settings
from app.messages import Claim, Outcome
from app.storage import Artifacts
from app.worker.diagnose import compare, evaluate, trace_dependence
from app.worker.priority import stand_apart
from app.worker.score import score
from app.worker.task import Task
from app.worker.train import train
from app.worker.update import update
from tallywood import training
from tallywood.run import Cluster, Run

HANDLERS: dict[str, Callable[[Task], Outcome]] = {
    "train": train,
    "update": update,
    "score": score,
    "evaluate": evaluate,
    "dependence": trace_dependence,
    "compare": compare,
}


def warm_up(settings: Settings) -> None:
    # A service manager signals every process at once. Dying of it would cost the job an attempt.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Artifacts(settings)  # Imports a bucket's client, which would otherwise count against the first job's time.
    training.warm_up()
    if settings.predictions_first:
        stand_apart()


def work(request: tuple[Claim, Path], settings: Settings, progress: Callable[[float], None]) -> Outcome:
    claim, scratch = request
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
    from app.worker.cluster import DaskCluster  # Dask is an extra.

    return closing(DaskCluster(settings, claim.folder))
