"""The Dask worker's side of a job: unpack some pieces, run them, and stop once nobody waits for them.

The scheduler imports this module too, so it leaves the kernels to be imported by what it unpacks.
"""

import pickle
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from distributed import get_worker

from tallywood.arrays import Bytes
from tallywood.run import Run

from ..problems import Conflict

RELEASE = version("tallywood")


class Block:
    """Bytes that are aligned and writable wherever they land, as the kernels were compiled to expect."""

    def __init__(self, content: Bytes) -> None:
        self.content = np.array(content)

    def __reduce__(self) -> tuple[type[Self], tuple[Bytes]]:
        return type(self), (self.content,)

    def __sizeof__(self) -> int:
        return self.content.nbytes


class Abandoned(Exception):
    """The job was cancelled, or its process is gone."""


def run_batch(release: str, work: list[Block], items: list[Block]) -> Block:
    """The pickled results."""
    if release != RELEASE:
        raise Conflict(
            f"A Dask worker has Tallywood {RELEASE}, and the job's worker has {release}. Install the same on both.",
            "cluster_mismatch",
        )
    piece, run = _unpack(work), remote_run(0)
    results = []
    for item in _unpack(items):
        run.progress(0)
        results.append(piece(item))
    return Block(np.frombuffer(pickle.dumps(results, protocol=5), np.uint8))


def remote_run(seed: int) -> Run:
    """What a job's `Run` becomes here. Dask cannot end running code, so each report of progress looks for itself."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_abandoned(fraction: float) -> None:
        if task.state == "cancelled":
            raise Abandoned

    return Run(seed, threads=1, progress=stop_if_abandoned)


def _unpack(blocks: list[Block]) -> Any:
    outline, *arrays = (block.content.data for block in blocks)
    return pickle.loads(outline, buffers=arrays)
