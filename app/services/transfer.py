"""Model files out of the service and into it.

A child process reads a stranger's file, and builds an ONNX graph: either could stall predictions for seconds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import msgspec
from pydantic import BaseModel, Field, Json

from tallywood.analysis.candidates import Candidate
from tallywood.ensemble.model import Model
from tallywood.interop.importing import read_model
from tallywood.interop.measuring import measure
from tallywood.interop.names import LIBRARIES, UNNAMED_TARGET, CategoryNames, Names, TargetName, renamed
from tallywood.promotion.trial import try_loaded
from tallywood.run import Run
from tallywood.tables.cells import check_shape
from tallywood.tables.encoding.schema import Label
from tallywood.tables.preparing.roles import check_classes

from ..children import Child, ChildDied
from ..config import Settings
from ..problems import Invalid, Oversized
from ..storage import MODEL_FILE, REPORT_FILE
from . import datasets, folders, promotion, registry, snapshots
from .backend import Backend, Name
from .promotion import Promote, Reviewed
from .registry import describe
from .review import Review, carry_out

Format = Literal["tallywood", "onnx"]


class ImportOptions(BaseModel):
    target: TargetName | None = Field(
        None, description="What it predicts. By default as in its earlier versions, or the dataset's spare column."
    )
    classes: Json[list[Label]] | None = Field(
        None,
        description='The labels in the model\'s order, as a JSON list: `["no", "yes"]`. By default their numbers.',
    )
    dataset: Name | None = Field(None, description="Labelled rows to take its metrics and report from.")
    columns: Json[list[str]] | None = Field(None, description="Names for its columns in their order, as a JSON list.")
    categories: Json[CategoryNames] | None = Field(
        None, description='Where the file has only codes, their names in order: `{"town": ["Ely", "York"]}`.'
    )
    promote: Promote = None


@dataclass(frozen=True)
class Inspect:
    folder: Path
    """In scratch space; holds the model file."""
    names: Names
    earlier_target: str | None
    dataset: dict[str, Any] | None


class Inspected(NamedTuple):
    summary: dict[str, Any]
    details: dict[str, Any]
    warnings: Sequence[str]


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
        names = Names(**{field: getattr(options, field) for field in Names.model_fields})
        with self._backend.database.read() as session:
            earlier = registry.any_summary(session, name)
            dataset = datasets.as_input(datasets.find(session, options.dataset)) if options.dataset else None
        request = Inspect(source, names, earlier["target"] if earlier else None, dataset)
        summary, details, cautions = self._call(request)
        summary |= {"promote": options.promote, "validation_dataset": options.dataset}

        def publish(reviewed: Reviewed | None) -> int:
            with self._backend.database.write() as session:
                folders.adopt(session, folder)
                version = registry.add_version(session, name, summary, None)
                warnings = promotion.release(session, version, folder, "imported", reviewed)
                version.details = details | {"warnings": [*cautions, *warnings]}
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
        return _inspect(request, settings)
    if isinstance(request, Compare):
        return carry_out(request.review, request.scratch, settings)
    from tallywood.interop.onnx_export import to_onnx

    return request.destination.write_bytes(to_onnx(Model.load(request.source)))


def warm_up(settings: Settings) -> None:
    """Nothing: the child starts only when a request is already waiting."""


def _inspect(request: Inspect, settings: Settings) -> Inspected:
    """Hold the model to what training here allows, try it, and put our own files in place of the upload."""
    folder = request.folder
    model = read_model((folder / MODEL_FILE).read_bytes(), request.names, settings)
    _check_limits(model, settings)
    params = _checked_params(model, settings)
    if model.algorithm in LIBRARIES and model.target.name == UNNAMED_TARGET and not request.names.target:
        model = renamed(model, Names(target=request.earlier_target))
    try_loaded(model)

    cells = snapshots.read_input(request.dataset, folder.parent, settings) if request.dataset else None
    model, report, metrics, warnings, predictions = measure(model, cells, Run(threads=settings.threads))
    model.save(folder / MODEL_FILE)
    (folder / REPORT_FILE).write_bytes(msgspec.json.encode(report))
    if predictions is not None:
        datasets.save_table(folder, "out_of_sample", predictions.to_dict())
    summary = {"algorithm": model.algorithm, "target": model.target.name, "task": model.target.task}
    details = describe(model) | {"predictions": [] if predictions is None else ["out_of_sample"]}
    details["training_warnings"] = list(warnings)
    decision = model.decision and model.decision.as_given()
    return Inspected(summary | {"params": params, "metrics": metrics, "decision": decision}, details, warnings)


def _checked_params(model: Model, settings: Settings) -> dict[str, Any]:
    if model.algorithm in LIBRARIES:  # A few words on where it came from.
        return {name[:50]: str(value)[:50] for name, value in islice(model.params.items(), 5)}
    candidate = Candidate(algorithm=model.algorithm, params=model.params)
    learner = candidate.learner(len(model.schema.categories), len(model.target.classes), settings)
    return learner.params.model_dump(mode="json")


def _check_limits(model: Model, settings: Settings) -> None:
    check_shape(0, len(model.schema.columns), settings)
    if model.target.classes:
        check_classes(model.target.name, len(model.target.classes), settings)
    if (n_trees := len(model.ensemble.members)) > settings.max_trees:
        raise Oversized(
            f"The model has {n_trees:,} trees, and the limit is {settings.max_trees:,}. Raise TALLYWOOD_MAX_TREES.",
            "too_many_trees",
        )
