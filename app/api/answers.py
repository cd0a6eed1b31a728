"""A prediction's response, as OpenAPI describes it. No request builds these; a test holds them to real answers."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tallywood.tables.schema import Label


class Vote(BaseModel):
    tree: int
    leaf: int | None = Field(description="The node that the row ends in; null for a member that is no tree.")
    weight: float
    label: Label | None = Field(None, description="The class that it favours; null if it only pushes one away.")
    scores: dict[str, float] = Field({}, description="By class; one that is left out counts 0.")
    value: float | None = Field(None, description="For regression.")
    distance: float | None = Field(None, description="For FLT: from the row to the tree's centroid.")
    path: list[dict[str, Any]] = Field([], description="With `paths`: the conditions that led to the leaf.")
    kind: str | None = Field(None, description="What a member is, if it is no tree.")
    votes: "Votes | None" = Field(None, description="Of a member that is itself an ensemble.")


class Votes(BaseModel):
    """The prediction is `link(base + Σ weight × scores)`, or `base + Σ weight × value` for regression."""

    link: Literal["identity", "softmax"]
    base: float | dict[str, float]
    tally: dict[str, int] = Field({}, description="How many members favour each class.")
    trees: list[Vote]


class Prediction(BaseModel):
    label: Label | None = Field(None, description="For classification, with the type that it had in training.")
    probabilities: dict[str, float] = {}
    value: float | None = Field(None, description="For regression.")
    interval: list[float] = Field([], description="With `interval`: low and high.")
    votes: Votes | None = None
    baseline: float | None = Field(None, description="With `explain`.")
    contributions: dict[str, float] = Field({}, description="With `explain`: by column.")


class PredictResponse(BaseModel):
    model: str
    version: int
    warnings: list[str]
    predictions: list[Prediction]
