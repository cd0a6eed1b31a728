"""Predictions as callers get them. This is the hot path of serving, where objects cost more than trees."""

from itertools import starmap
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.intervals import disagreement
from tallywood.ensemble.model import Labels, Model
from tallywood.ensemble.reasons import list_reasons
from tallywood.ensemble.votes import count_voters, list_votes
from tallywood.ensemble.voting.rules import Rule
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.prediction import Prediction, as_struct, reason_columns
from tallywood.tables.encoding.schema import Label
from tallywood.tables.encoding.sent import Sent, nothing_sent
from tallywood.tables.formats.json import text_series


class PredictOptions(msgspec.Struct, frozen=True, kw_only=True):
    votes: Annotated[bool, msgspec.Meta(description="Add every member's vote.")] = False
    paths: Annotated[bool, msgspec.Meta(description="Add the votes, with the rules that led to each leaf.")] = False
    voting: Annotated[str | None, msgspec.Meta(description="A voting rule in place of the model's own.")] = None
    veto_class: Annotated[Label | None, msgspec.Meta(description="The class that a veto imposes.")] = None
    veto_votes: Annotated[
        Annotated[int, msgspec.Meta(ge=1)] | None,
        msgspec.Meta(description="How many members it takes to veto: by default 1, or as the model was trained."),
    ] = None
    explain: Annotated[bool, msgspec.Meta(description="Add each column's contribution.")] = False
    explain_class: Annotated[
        Label | None,
        msgspec.Meta(description="The class that contributions and reasons are about. Default: the label."),
    ] = None
    reasons: Annotated[
        Annotated[int, msgspec.Meta(ge=1)] | None,
        msgspec.Meta(description="Add this many of the columns that push hardest toward that class, or a value up."),
    ] = None
    interval: Annotated[
        float | None, msgspec.Meta(description="Add an interval that holds this share of true values, such as 0.9.")
    ] = None

    @property
    def shows_members(self) -> bool:
        """Whether the answer tells how the members voted, and not only what came of it."""
        return self.votes or self.paths or self.needs_contributions

    @property
    def needs_contributions(self) -> bool:
        return self.explain or self.explain_class is not None or self.reasons is not None

    @property
    def lists_contributions(self) -> bool:
        """`explain_class` with no `reasons` could mean nothing else."""
        return self.explain or (self.explain_class is not None and self.reasons is None)


ClassPrediction = as_struct(Prediction, "label", "probabilities")
ValuePrediction = as_struct(Prediction, "value")


def answer(
    model: Model, matrix: Floats, options: PredictOptions, limits: Limits, threads: int = 1, sent: Sent = nothing_sent
) -> list[Any]:
    """One `Prediction` for each encoded row, ready for `msgspec.json.encode` or `msgspec.to_builtins`."""
    return predict_and_answer(model, matrix, options, limits, threads, sent=sent)[1]


def predict_and_answer(
    model: Model,
    matrix: Floats,
    options: PredictOptions,
    limits: Limits,
    threads: int = 1,
    hide_rare: bool = False,
    sent: Sent = nothing_sent,
) -> tuple[Floats, list[Any]]:
    """The predictions as rows × outputs, and as callers get them.

    `hide_rare` is for a caller who may not read the training rows: paths then leave out rare categories.
    """
    rule = chosen_rule(model, options)
    check_limits(model, len(matrix), options, limits)
    votes = (
        list_votes(model, matrix, rule, options.paths, hide_rare, limits) if options.votes or options.paths else None
    )
    predicted = model.ensemble.predict(matrix, rule, threads)
    bounds = None if options.interval is None else _bounds(model, matrix, predicted, options.interval, rule)

    predictions = plain_predictions(model, predicted)
    if votes is not None:
        _add(predictions, "votes", votes)
    if bounds is not None:
        _add(predictions, "interval", bounds.tolist())
    if options.needs_contributions:
        names = model.schema.encoder.names
        baselines, by_column = _contributions(model, matrix, predicted, options, rule, threads)
        if options.lists_contributions:
            _add(predictions, "baseline", baselines.tolist())
            _add(predictions, "contributions", [dict(zip(names, row, strict=True)) for row in by_column.tolist()])
        if options.reasons is not None:
            _add(predictions, "reasons", list_reasons(names, baselines, by_column, options.reasons, sent))
    return predicted, predictions


def plain_predictions(model: Model, predicted: Floats) -> list[Any]:
    """A `Prediction` for each row, with its value, or its label and probabilities."""
    if not (labels := model.labels):
        return list(map(ValuePrediction, predicted[:, 0].tolist()))
    chosen = labels.by_number[model.decide(predicted)].tolist()
    return list(map(ClassPrediction, chosen, starmap(labels.per_class, predicted.tolist())))


def predictions_frame(
    model: Model, matrix: Floats, options: PredictOptions, threads: int = 1, sent: Sent = nothing_sent
) -> pl.DataFrame:
    """Predictions in bulk, with all that the options ask for but votes."""
    rule = chosen_rule(model, options)
    predicted = model.ensemble.predict(matrix, rule, threads)
    frame = as_frame(model, predicted)
    if options.interval is not None:
        low, high = _bounds(model, matrix, predicted, options.interval, rule).T
        frame = frame.with_columns(pl.Series("low", low), pl.Series("high", high))
    if not options.needs_contributions:
        return frame
    names, added = model.schema.encoder.names, {}
    baselines, by_column = _contributions(model, matrix, predicted, options, rule, threads)
    if options.lists_contributions:
        added["baseline"] = pl.Series(baselines)
        added |= {f"contribution_{name}": pl.Series(each) for name, each in zip(names, by_column.T, strict=True)}
    if options.reasons is not None:
        reasons = list_reasons(names, baselines, by_column, options.reasons, sent)
        for name, values in reason_columns(reasons, min(options.reasons, len(names))).items():
            # One type whatever the rows hold, so that blocks of rows can be joined.
            added[name] = pl.Series(values, dtype=pl.Float64) if name.endswith("contribution") else text_series(values)
    return frame.hstack(pl.DataFrame(added))


def _contributions(
    model: Model, matrix: Floats, predicted: Floats, options: PredictOptions, rule: Rule | None, threads: int
) -> tuple[Floats, Floats]:
    """Each row's baseline, and rows × columns."""
    fixed = explained_class(model.labels, options.explain_class)
    outputs = model.decide(predicted) if fixed is None else np.full(len(matrix), fixed)
    baselines, shares = model.ensemble.contributions(matrix, outputs, rule, threads)
    return baselines, model.sum_by_column(shares)


def explained_class(labels: Labels | None, asked: Label | None) -> int | None:
    if asked is None:
        return None
    if not labels:
        raise InvalidInput("A regression has no class to explain. Leave out explain_class.", "unknown_class")
    return labels.number(asked, "explain_class")


def as_frame(model: Model, predicted: Floats) -> pl.DataFrame:
    """`value`, or `label` and a `probability_…` for each class."""
    if not model.labels:
        return pl.DataFrame({"value": predicted[:, 0]})
    chosen = label_series(model.labels, model.decide(predicted))
    names = (f"probability_{key}" for key in model.labels.keys)
    return pl.DataFrame({"label": chosen} | dict(zip(names, predicted.T, strict=True)))


def label_series(labels: Labels, numbers: Integers) -> pl.Series:
    """Labels with their type; null for the number −1."""
    return pl.Series(labels.by_number.tolist(), strict=False).gather(numbers)


def _add(predictions: list, field: str, values: list) -> None:
    for prediction, value in zip(predictions, values, strict=True):
        setattr(prediction, field, value)


def chosen_rule(model: Model, options: PredictOptions) -> Rule | None:
    """None for the model's own."""
    if options.veto_class is None:
        is_own = options.voting is None and options.veto_votes is None
        return None if is_own else Rule(options.voting or model.ensemble.voting, None, options.veto_votes)
    if not model.labels:
        raise InvalidInput("A regression has no class to veto with. Leave out veto_class.", "unknown_class")
    veto_class = model.labels.number(options.veto_class, "veto_class")
    return Rule(options.voting or model.ensemble.voting, veto_class, options.veto_votes)


def _bounds(model: Model, matrix: Floats, predicted: Floats, level: float, rule: Rule | None) -> Floats:
    if not 0 < level < 1:
        raise InvalidInput(f"interval must be between 0 and 1, such as 0.9, not {level}.")
    if model.labels:
        problem = "Intervals are for regression. Leave out interval, and read the probabilities."
    elif not model.intervals:
        problem = 'Intervals need out-of-sample errors. Train the model again with evaluation "auto".'
    elif rule and rule.name != model.ensemble.voting:
        problem = f'Intervals hold for the model\'s own rule, "{model.ensemble.voting}". Leave out voting.'
    else:
        return model.intervals.bounds(level, predicted, disagreement(model.ensemble, matrix))
    raise InvalidInput(problem, "interval_unavailable")


def check_limits(model: Model, n_rows: int, options: PredictOptions, limits: Limits) -> None:
    """Raise TooLarge for more votes or explanations than one request may have."""
    if options.needs_contributions:
        _limit_explanations(model, n_rows, limits)
    if (options.votes or options.paths) and n_rows * (n_members := count_voters(model.ensemble)) > limits.max_votes:
        raise TooLarge(
            f"{n_rows:,} rows × {n_members:,} members is over the limit of {limits.max_votes:,} votes in "
            f"one response. Send at most {limits.max_votes // n_members:,} rows at a time, or leave out votes.",
            "too_many_votes",
        )


def _limit_explanations(model: Model, n_rows: int, limits: Limits) -> None:
    n_nodes = model.ensemble.members.explained_nodes()
    most = max(1, min(limits.max_explained_nodes // n_nodes, limits.max_votes // len(model.schema.columns)))
    if n_rows > most:
        raise TooLarge(
            f"This model can explain {most:,} rows in one request, and {n_rows:,} were sent. Send fewer at a time.",
            "too_many_explanations",
        )
