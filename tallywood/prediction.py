"""What a prediction holds. The library builds it, OpenAPI describes it and the client is typed by it, all from here."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta, defstruct

Label = str | int | float | bool


class Condition(TypedDict):
    column: str
    part: NotRequired[
        Annotated[
            str,
            Meta(
                description="What is tested, if not the value itself: a date's `month` or other calendar part; the "
                "`mean` target of a category's training rows, or their `frequency`; a text's `length`, or the target "
                "that its wording suggests, its `score`."
            ),
        ]
    ]
    label: NotRequired[Annotated[str, Meta(description="The class whose share a `mean` or a `score` is.")]]
    operator: str
    value: NotRequired[Any]
    unnamed: NotRequired[Annotated[int, Meta(description="For a predict key: how many rare categories `value` omits.")]]
    or_missing: Annotated[bool, Meta(description="Whether a missing value, or a category never seen, meets it.")]


class Vote(TypedDict):
    tree: int
    leaf: Annotated[int | None, Meta(description="The node that the row ends in; null for a member that is no tree.")]
    weight: float
    distance: NotRequired[Annotated[float, Meta(description="For FLT: from the row to the tree's centroid.")]]
    path: NotRequired[Annotated[list[Condition], Meta(description="With `paths`: what led to the leaf.")]]
    kind: NotRequired[Annotated[str, Meta(description="What a member is, if it is no tree.")]]
    votes: NotRequired[Annotated["Votes", Meta(description="Of a member that is itself an ensemble.")]]
    label: NotRequired[Annotated[Label | None, Meta(description="The class it favours; null if it only opposes one.")]]
    scores: NotRequired[Annotated[dict[str, float], Meta(description="By class; one that is left out counts 0.")]]
    value: NotRequired[Annotated[float, Meta(description="For regression.")]]


class Votes(TypedDict):
    """The prediction is `link(base + Σ weight × scores)`, with each vote's `value` as its score in regression."""

    link: Annotated[str, Meta(description="`identity`, `softmax`, `exp`, or `non_negative`, which is max(0, sum).")]
    base: float | dict[str, float]
    tally: NotRequired[Annotated[dict[str, int], Meta(description="How many members favour each class.")]]
    trees: list[Vote]


class Reason(TypedDict):
    column: str
    value: Annotated[Any, Meta(description="The cell as it was sent.")]
    contribution: Annotated[float, Meta(description="Above 0.")]


class Prediction(TypedDict, total=False):
    id: Annotated[str, Meta(description="While the model's log is on: its name there, and in outcomes.")]
    label: Annotated[Label, Meta(description="For classification, with the type that it had in training.")]
    probabilities: dict[str, float]
    value: Annotated[float, Meta(description="For regression.")]
    interval: Annotated[list[float], Meta(description="With `interval`: low and high.")]
    votes: Votes
    baseline: Annotated[float, Meta(description="With `explain`.")]
    contributions: Annotated[dict[str, float], Meta(description="With `explain`: by column.")]
    reasons: Annotated[list[Reason], Meta(description="With `reasons`: the strongest first. There may be fewer.")]


class PredictResponse(TypedDict):
    model: str
    version: int
    warnings: list[str]
    predictions: list[Prediction]


def reason_columns(reasons: Sequence[list[Reason]], count: int) -> dict[str, list[Any]]:
    """Each row's reasons as the columns of a table, with None where a row has fewer."""
    columns: dict[str, list[Any]] = {}
    for place in range(count):
        found: list[Any] = [row[place] if place < len(row) else {} for row in reasons]
        for suffix, key in {"": "column", "_value": "value", "_contribution": "contribution"}.items():
            columns[f"reason_{place + 1}{suffix}"] = [reason.get(key) for reason in found]
    return columns


def as_struct(shape: type, *always: str) -> Any:
    """A class that encodes as the shape does, and is built about twice as fast as a dict.

    It takes the fields named here first. The others follow in their declared order, and are left out while None.
    """
    others = [(name, Any, None) for name in shape.__annotations__ if name not in always]
    return defstruct(shape.__name__, [*always, *others], omit_defaults=True, gc=False)
