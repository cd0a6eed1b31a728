"""The types of the service's JSON, and of the options that calls take. `/docs` on the service describes each field."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from tallywood.errors import Fault
from tallywood.prediction import Label

Task = Literal["classification", "regression"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
TableFormat = Literal["csv", "parquet"]


class Decision(TypedDict, total=False):
    costs: Mapping[Any, Mapping[Any, float]]
    threshold: Mapping[Any, float]


class Dataset(TypedDict):
    name: str
    rows: int
    columns: list[dict[str, Any]]
    warnings: list[str]
    options: dict[str, Any]
    sha256: str
    created_at: str


class Job(TypedDict):
    id: str
    kind: str
    state: JobState
    progress: float
    model: str | None
    version: int | None
    attempt: int
    warnings: list[str]
    result: dict[str, Any] | None
    error: str | None
    error_code: str | None
    errors: list[Fault]
    created_at: str
    started_at: str | None
    finished_at: str | None


class VersionSummary(TypedDict):
    model: str
    version: int
    state: Literal["training", "ready"]
    algorithm: str
    target: str
    task: Task
    params: dict[str, Any]
    dataset: str | None
    dataset_hash: str | None
    validation_dataset: str | None
    seed: int | None
    request: dict[str, Any] | None
    updated_from: int | None
    decision: Decision | None
    decided_from: int | None
    metrics: dict[str, Any] | None
    training_seconds: float | None
    needs_promotion: bool
    held_back: list[str]
    job: str | None
    created_at: str


class Version(VersionSummary):
    columns: list[dict[str, Any]]
    classes: list[Label] | None
    n_trees: int | None
    voting_rules: list[str]
    predictions: list[str]
    warnings: list[str]


class Event(TypedDict):
    id: int
    created_at: str
    action: str
    model: str | None
    version: int | None
    subject: str | None
    old: Any
    new: Any
    key: str | None
    key_name: str | None
    job: str | None


class NamedModel(TypedDict):
    name: str
    target: str
    task: Task
    default_version: int | None
    aliases: dict[str, int]
    challengers: dict[str, dict[str, Any]]
    versions: list[VersionSummary]


class Candidate(TypedDict, total=False):
    algorithm: str
    params: Mapping[str, Any]
    seed: int


class Roles(TypedDict, total=False):
    task: Task | None
    features: Sequence[str] | None
    ignore: Sequence[str] | None
    weight_column: str | None
    exposure_column: str | None
    group_column: str | None
    time_column: str | None
    metric: str | None


class TrainOptions(Candidate, Roles, total=False):
    evaluation: Literal["auto", "none", "cross_validation", "holdout"]
    decision: Decision | None
    promote: bool | None


class CompareOptions(Roles, total=False):
    folds: int | None
    repeats: int | None
    seed: int


class ScoreOptions(TypedDict, total=False):
    keep_columns: Sequence[str]
    voting: str | None
    interval: float | None
    explain: bool
    explain_class: Label | None
    reasons: int | None


class PredictOptions(TypedDict, total=False):
    votes: bool
    paths: bool
    voting: str | None
    veto_class: Label | None
    veto_votes: int | None
    explain: bool
    explain_class: Label | None
    reasons: int | None
    interval: float | None


def with_text_keys(value: Any) -> Any:
    """A mapping by class may have keys such as True, which JSON must write as text."""
    if not isinstance(value, Mapping):
        return value
    plain = ((key.item() if hasattr(key, "item") else key, each) for key, each in value.items())
    return {str(key).lower() if isinstance(key, bool) else str(key): with_text_keys(each) for key, each in plain}
