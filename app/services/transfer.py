"""Model files out of the service and into it.

A child process reads a stranger's file, and builds an ONNX graph: either could stall predictions for seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
from pydantic import BaseModel

from tallywood.analysis.candidates import Candidate
from tallywood.analysis.report import build_report
from tallywood.ensemble.model import Model
from tallywood.promotion.trial import try_loaded
from tallywood.tables.cells import check_shape
from tallywood.tables.roles import check_classes

from ..children import Child, ChildDied
from ..config import Settings
from ..problems import Invalid, Oversized
from ..storage import MODEL_FILE, REPORT_FILE
from . import folders, promotion, registry
from .backend import Backend
from .promotion import Promote, Reviewed
from .registry import describe
from .review import Review, carry_out

Format = Literal["tallywood", "onnx"]


class ImportOptions(BaseModel):
    promote: Promote = None


@dataclass(frozen=True)
class Inspect:
    folder: Path
    """In scratch space; holds the model file."""


@dataclass(frozen=True)
class Compare:
    review: Review
    scratch: Path


@dataclass(frozen=True)
class Export:
    source: Path
    destination: Path


class Transfers:
    """For one thread at a time. The child starts on first use."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._child = Child(__name__, backend.settings)

    def open_onnx(self, folder: str) -> BinaryIO:
        artifacts = self._backend.artifacts
        with artifacts.scratch() as scratch:
            export = Export(artifacts.local_path(folder, MODEL_FILE, scratch), scratch / "model.onnx")
            self._call(export)
            return export.destination.open("rb")  # An open file outlives its folder.

    def add(self, name: str, source: Path, options: ImportOptions) -> registry.Version:
        """Make the model file in the folder `source` the next version of this name."""
        summary, details = self._call(Inspect(source))

        def publish(reviewed: Reviewed | None) -> int:
            with self._backend.database.write() as session:
                folders.adopt(session, folder)
                version = registry.add_version(session, name, summary | {"promote": options.promote}, None)
                warnings = promotion.release(session, version, folder, "imported", reviewed)
                version.details = details | {"warnings": warnings}
            return version.number

        with folders.provisional(self._backend) as folder:
            self._backend.artifacts.store(source, folder)
            number = promotion.once_reviewed(publish, lambda review: self._call(Compare(review, source.parent)))
        return registry.get_version(self._backend, name, str(number))

    def _call(self, request: Inspect | Compare | Export) -> Any:
        try:
            return self._child.call(request, self._backend.settings.max_parse_seconds)
        except ChildDied:
            raise Invalid(
                "The model ended the process that read it: it is damaged, or too large for the server's memory. "
                "Save it again, or use a smaller model.",
                "invalid_model_file",
            ) from None


def work(request: Inspect | Compare | Export, settings: Settings, progress: Callable[[float], None]) -> Any:
    if isinstance(request, Inspect):
        return _inspect(request.folder, settings)
    if isinstance(request, Compare):
        return carry_out(request.review, request.scratch, settings)
    from tallywood.interop.onnx_export import to_onnx

    return request.destination.write_bytes(to_onnx(Model.load(request.source)))


def warm_up(settings: Settings) -> None:
    """Nothing: the child starts only when a request is already waiting."""


def _inspect(folder: Path, settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """Hold the model to what training here allows, try it, and write its report. Gives its summary and details."""
    model = Model.load(folder / MODEL_FILE)
    _check_limits(model, settings)
    learner = Candidate(algorithm=model.algorithm, params=model.params).learner(
        len(model.schema.categories), len(model.target.classes), settings
    )
    try_loaded(model)
    (folder / REPORT_FILE).write_bytes(msgspec.json.encode(build_report(model, {})))
    summary = {"algorithm": model.algorithm, "target": model.target.name, "task": model.target.task}
    return summary | {"params": learner.params.model_dump(mode="json")}, describe(model)


def _check_limits(model: Model, settings: Settings) -> None:
    check_shape(0, len(model.schema.columns), settings)
    if model.target.classes:
        check_classes(model.target.name, len(model.target.classes), settings)
    if (n_trees := len(model.ensemble.members)) > settings.max_trees:
        raise Oversized(
            f"The model has {n_trees:,} trees, and the limit is {settings.max_trees:,}. Raise TALLYWOOD_MAX_TREES.",
            "too_many_trees",
        )
