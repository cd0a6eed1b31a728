"""Named models: their versions and aliases."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from typing import Any, BinaryIO, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tallywood.ensemble.model import Model
from tallywood.tables.messages import listed

from ..db import now
from ..models import AliasRow, ModelRow, VersionRow
from ..problems import Conflict, Invalid, NotFound
from ..storage import REPORT_FILE, PredictionKind, TableFormat
from . import folders, history
from .backend import Backend, Page, Window, announce_change, page
from .directory import DEFAULT_ALIAS, Located, Versions, locate, no_such_model, read_versions, ready_folder
from .monitoring.segments import remove_log


class VersionSummary(BaseModel):
    model: str
    version: int
    state: Literal["training", "ready"]
    algorithm: str
    target: str
    task: str
    params: dict[str, Any] = Field(description="Every parameter, as resolved.")
    dataset: str | None = None
    dataset_hash: str | None = Field(None, description="SHA-256 of the file as it was uploaded.")
    validation_dataset: str | None = None
    seed: int | None = None
    request: dict[str, Any] | None = Field(
        None, description="The training request, as it was sent. Imports and versions from 0.1.0 have none."
    )
    updated_from: int | None = Field(None, description="For an update, the version that it built on.")
    decision: dict[str, Any] | None = Field(None, description="What sets the label, if not the likeliest class.")
    decided_from: int | None = Field(None, description="The version that it equals in all but the decision.")
    metrics: dict[str, Any] | None = Field(
        None, description="On rows that it was not trained on. `metric` names the headline."
    )
    training_seconds: float | None = Field(None, description="Binning included, evaluation not.")
    needs_promotion: bool = Field(description="If so, it is not served or updated from until it is promoted.")
    held_back: list[str] = Field([], description="What spoke against serving it when it was made.")
    job: str | None
    created_at: datetime


class Version(VersionSummary):
    columns: list[dict[str, Any]] = Field([], description="What a row to predict must have.")
    classes: list[Any] | None = None
    n_trees: int | None = None
    voting_rules: list[str] = Field([], description="The rules that a prediction may ask for.")
    predictions: list[str] = Field([], description="The kinds of per-row predictions that can be downloaded.")
    warnings: list[str] = []


class Challenger(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, strict=True)
    share: float = Field(ge=0, le=1, strict=True, description="Of the alias's requests, or of its routing keys.")


class NamedModel(BaseModel):
    name: str
    target: str
    task: str
    default_version: int | None = Field(description="What is served when a request names no version.")
    aliases: dict[str, int]
    challengers: dict[str, Challenger] = Field(description="By alias.")
    versions: list[VersionSummary]


class Alias(BaseModel):
    model: str
    alias: str
    version: int
    challenger: Challenger | None = None
    warnings: list[str] | None = None


def any_summary(session: Session, name: str) -> dict[str, Any] | None:
    """Of one of the name's versions, which all have the same target and task."""
    return session.scalar(select(VersionRow.summary).where(VersionRow.model == name).limit(1))


def add_version(
    session: Session, name: str, summary: dict[str, Any], job_id: str | None, folder: str | None = None
) -> VersionRow:
    """Take the name's next number. The version is ready once it has a folder."""
    sibling = any_summary(session, name)
    if sibling and (sibling["target"], sibling["task"]) != (summary["target"], summary["task"]):
        raise Conflict(
            f'Model "{name}" is a {sibling["task"]} of "{sibling["target"]}", and its callers rely on that. '
            f'Use another name for a {summary["task"]} of "{summary["target"]}".',
            "target_mismatch",
        )
    model = session.get(ModelRow, name) or ModelRow(name=name, last_version=0)
    model.last_version += 1
    session.add(model)
    session.flush()
    version = VersionRow(
        model=name,
        number=model.last_version,
        folder=folder,
        needs_promotion=summary.get("promote") is False,
        job_id=job_id,
        summary=summary,
        details={},
        created_at=now(session),
    )
    session.add(version)
    announce_change(session, name)
    return version


def versions_of(session: Session, name: str) -> Versions:
    if (versions := read_versions(session, ModelRow.name == name).get(name)) is None:
        raise no_such_model(name)
    return versions


def find(session: Session, name: str, reference: str | None) -> Located:
    return locate(read_versions(session, ModelRow.name == name), name, reference)


def find_ready(session: Session, name: str, reference: int | str | None) -> VersionRow:
    version = find(session, name, None if reference is None else str(reference))
    ready_folder(version)
    return session.get_one(VersionRow, (name, version.number))


def needed_columns(version: VersionRow) -> list[str]:
    """Those that rows must have. None are known until the version is ready."""
    return [column["name"] for column in version.details.get("columns", []) if not column.get("optional")]


def list_page(backend: Backend, window: Window) -> Page[NamedModel]:
    names = select(VersionRow.model).distinct().order_by(VersionRow.model)
    with backend.database.read() as session:
        found = page(session, names, window, str)
        return Page(items=_model_views(session, found.items), total=found.total)


def get_model(backend: Backend, name: str) -> NamedModel:
    with backend.database.read() as session:
        versions_of(session, name)
        return _model_views(session, [name])[0]


def get_version(backend: Backend, name: str, reference: str) -> Version:
    with backend.database.read() as session:
        row = session.get_one(VersionRow, (name, find(session, name, reference).number))
        return Version(**_summary_fields(row), **row.details)


def number_and_folder(backend: Backend, name: str, reference: str) -> tuple[int, str]:
    with backend.database.read() as session:
        version = find(session, name, reference)
    return version.number, ready_folder(version)


def read_report(backend: Backend, name: str, reference: str) -> bytes:
    with backend.database.read() as session:
        version = find_ready(session, name, reference)
    report = msgspec.json.decode(backend.artifacts.read(str(version.folder), REPORT_FILE))
    task = version.summary["task"]
    return msgspec.json.encode(_naming_metric(report, task) | {"metrics": _naming_metric(report["metrics"], task)})


def _naming_metric(stored: Any, task: str) -> Any:
    """Reports and metrics that name none are from 0.1.0, which judged by accuracy or RMSE."""
    return stored and {"metric": "rmse" if task == "regression" else "accuracy"} | stored


def set_alias(backend: Backend, name: str, alias: str, number: int, challenger: Challenger | None = None) -> Alias:
    with backend.database.write() as session:
        version, before = find_ready(session, name, number), versions_of(session, name)
        if before.aliases.get(alias) != number:
            move_alias(session, version, alias)
            if alias == DEFAULT_ALIAS and before.served_number != number:
                history.record(session, "promoted", name, number, subject=alias, old=before.served_number, new=number)
            else:
                history.record(
                    session, "alias_set", name, number, subject=alias, old=before.aliases.get(alias), new=number
                )
        warnings = _challenge(session, version, alias, challenger)
    return Alias(model=name, alias=alias, version=number, challenger=challenger, warnings=warnings or None)


def _challenge(session: Session, champion: VersionRow, alias: str, challenger: Challenger | None) -> list[str]:
    """Start, change or end the alias's trial. Gives warnings."""
    name, warnings = champion.model, []
    if challenger:
        if challenger.version == champion.number:
            raise Invalid("A version cannot challenge itself. Name another as the challenger.", "invalid_challenger")
        warnings = _differences(champion, find_ready(session, name, challenger.version))
        if versions_of(session, name).log is None:
            warnings.append("The model's log is off, so the two cannot be compared. Turn it on, and send outcomes.")
    _set_challenger(session, session.get_one(AliasRow, (name, alias)), challenger)
    return warnings


def _differences(champion: VersionRow, challenger: VersionRow) -> list[str]:
    """What the alias's callers may trip over."""
    found, known = [], set(needed_columns(champion))
    if more := [name for name in needed_columns(challenger) if name not in known]:
        found.append(f"The challenger also needs {listed(more)}, and refuses requests that lack such a column.")
    if champion.details.get("classes") != challenger.details.get("classes"):
        found.append("The challenger's classes are not the champion's, so callers may get labels that are new to them.")
    if challenger.needs_promotion:
        found += (f"The challenger is held back. {reason}" for reason in challenger.summary.get("held_back", ()))
    return found


def _set_challenger(session: Session, alias: AliasRow, new: Challenger | None) -> None:
    old = alias.challenger and {"version": alias.challenger, "share": alias.challenger_share}
    if old != (wanted := new and new.model_dump()):
        alias.challenger, alias.challenger_share = (new.version, new.share) if new else (None, None)
        action = "challenger_set" if new else "challenger_removed"
        history.record(session, action, alias.model, alias.version, subject=alias.name, old=old, new=wanted)
        announce_change(session, alias.model)


def move_alias(session: Session, version: VersionRow, alias: str) -> None:
    """Moving `default` promotes the version, for good. Any move ends the alias's trial."""
    if alias == DEFAULT_ALIAS:
        version.needs_promotion = False
    _set_challenger(session, session.merge(AliasRow(model=version.model, name=alias, version=version.number)), None)
    announce_change(session, version.model)


def remove_alias(backend: Backend, name: str, alias: str) -> None:
    with backend.database.write() as session:
        if (row := session.get(AliasRow, (name, alias))) is None:
            raise NotFound(f'Model "{name}" has no alias "{alias}".', "alias_not_found")
        with _recording_fallback(session, name):
            _set_challenger(session, row, None)
            session.delete(row)
            history.record(session, "alias_deleted", name, row.version, subject=alias, old=row.version)
        announce_change(session, name)


def remove_version(backend: Backend, name: str, reference: str) -> None:
    with backend.database.write() as session:
        number = find(session, name, reference).number
        aliases = select(AliasRow.name).filter_by(model=name)
        if alias := session.scalar(aliases.filter_by(challenger=number)):
            raise Conflict(
                f'Version {number} is the challenger of the alias "{alias}". '
                "End the trial first: set the alias again, with no challenger.",
                "in_use",
            )
        if alias := session.scalar(aliases.filter_by(version=number)):
            raise Conflict(f'The alias "{alias}" points to version {number}. Move or delete the alias first.', "in_use")
        version = session.get_one(VersionRow, (name, number))
        with _recording_fallback(session, name):
            history.record(session, "deleted", name, number, old=in_brief(version))
            _remove_versions(session, name, [version])
    folders.sweep(backend)


def remove_model(backend: Backend, name: str) -> None:
    with backend.database.write() as session:
        before, versions = versions_of(session, name), _versions(session, [name])
        old = {
            "versions": [each.number for each in versions],
            "aliases": before.aliases,
            "served": before.served_number,
        }
        history.record(session, "deleted", name, old=old)
        session.execute(delete(AliasRow).where(AliasRow.model == name))
        _remove_versions(session, name, versions)
    folders.sweep(backend)


def in_brief(version: VersionRow) -> dict[str, Any]:
    """What the history keeps of a version."""
    kept = ("algorithm", "params", "dataset", "dataset_hash", "updated_from", "decision", "promote")
    return {name: version.summary[name] for name in kept if version.summary.get(name) is not None}


@contextmanager
def _recording_fallback(session: Session, name: str) -> Iterator[None]:
    """A deletion may leave callers with another version, or with none."""
    before = versions_of(session, name).served_number
    yield
    after = read_versions(session, ModelRow.name == name).get(name, Versions()).served_number
    if after != before:
        history.record(session, "fell_back", name, after, old=before, new=after)


def _remove_versions(session: Session, name: str, versions: Sequence[VersionRow]) -> None:
    subject = f'model "{name}"'
    folders.require_unneeded(session, subject, {version.folder for version in versions})
    for version in versions:
        if version.folder is None:
            raise folders.in_use(subject, version.job_id)
        folders.discard(session, version.folder)
        session.delete(version)
    if not any(version.folder for version in _versions(session, [name])):
        remove_log(session, name)
    announce_change(session, name)


def _versions(session: Session, names: Sequence[str]) -> Sequence[VersionRow]:
    rows = select(VersionRow).where(VersionRow.model.in_(names))
    return session.scalars(rows.order_by(VersionRow.model, VersionRow.number)).all()


def summary_of(row: VersionRow) -> VersionSummary:
    return VersionSummary(**_summary_fields(row))


def _summary_fields(row: VersionRow) -> dict[str, Any]:
    return {
        **row.summary,
        "metrics": _naming_metric(row.summary.get("metrics"), row.summary["task"]),
        "model": row.model,
        "version": row.number,
        "state": "training" if row.folder is None else "ready",
        "needs_promotion": row.needs_promotion,
        "job": row.job_id,
        "created_at": row.created_at,
    }


def _model_views(session: Session, names: Sequence[str]) -> list[NamedModel]:
    models = read_versions(session, ModelRow.name.in_(names))
    views = []
    for name, rows in groupby(_versions(session, names), lambda row: row.model):
        versions = list(map(summary_of, rows))
        view = NamedModel(
            name=name,
            target=versions[0].target,
            task=versions[0].task,
            default_version=models[name].served_number,
            aliases=models[name].aliases,
            challengers={
                alias: Challenger(version=trial.challenger, share=trial.share)
                for alias, trial in models[name].trials.items()
            },
            versions=versions,
        )
        views.append(view)
    return views


REFERENCE = "drift_reference"
COLUMN_FIELDS = {"name", "type", "categories", "optional"}


def describe(model: Model) -> dict[str, Any]:
    return {
        "columns": [column.model_dump(include=COLUMN_FIELDS) for column in model.schema.columns],
        "classes": model.target.classes or None,
        "n_trees": len(model.ensemble.members),
        "voting_rules": model.ensemble.rules(),
        REFERENCE: model.reference and model.reference.model_dump(mode="json"),
    }


WHO_HAS_PREDICTIONS = {
    "out_of_sample": "They come with the metrics of a version that was trained here.",
    "out_of_bag": "They need members that train on samples of the rows, as in random_forest, "
    'an evaluation other than "none", and a table of modest size. Ask for kind=out_of_sample.',
}


def open_predictions(
    backend: Backend, name: str, reference: str, kind: PredictionKind, file_format: TableFormat
) -> BinaryIO:
    with backend.database.read() as session:
        version = find_ready(session, name, reference)
        if kind not in version.details.get("predictions", []):
            raise NotFound(f"This version has no {kind} predictions. {WHO_HAS_PREDICTIONS[kind]}", "no_predictions")
    return backend.artifacts.open(str(version.folder), f"{kind}.{file_format}")
