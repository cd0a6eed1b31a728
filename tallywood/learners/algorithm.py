"""What every algorithm takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tallywood.arrays import Flags
from tallywood.engine.nodes import Grown
from tallywood.ensemble.decision import BY_CLASS
from tallywood.ensemble.ensemble import Ensemble
from tallywood.errors import Fault, InvalidInput
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

ClassWeights = Annotated[dict[str, Annotated[float, Field(ge=1e-9, le=1e9)]], BY_CLASS]


class Params(BaseModel):
    """An algorithm's parameters. The request schema, the docs page and the console's form derive from them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    class_weight: Literal["balanced"] | ClassWeights | None = None
    """`balanced`, or a weight per class. It tilts the probabilities; to change only the label, give a `decision`."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        """With the defaults that depend on the table filled in. Raises InvalidInput where they do not fit it."""
        return self

    def tree_count(self, n_classes: int) -> int:
        """How many members training makes at most."""
        raise NotImplementedError

    def within(self, max_trees: int, n_classes: int) -> Self:
        """For an algorithm that finds its own size: with no more trees than this, unless more were asked for."""
        return self

    def sharing_time(self, share: float) -> Self:
        """For a fit that gets this share of the job's time. Only an algorithm with a time budget cares."""
        return self

    def with_defaults(self, **defaults: object) -> Self:
        return self.model_copy(update={name: value for name, value in defaults.items() if getattr(self, name) is None})

    def unless_given(self, **values: object) -> Self:
        """With other defaults than the declared ones."""
        return self.model_copy(update={name: values[name] for name in values.keys() - self.model_fields_set})


def check_choice(name: str, chosen: object, fitting: Sequence[object], n_classes: int) -> None:
    """Refuse a choice that is not among those that fit the task."""
    if chosen not in fitting:
        task = "classification" if n_classes else "regression"
        raise InvalidInput(
            f'{name} "{chosen}" does not fit this {task} model. Use one of: {", ".join(map(str, fitting))}.',
            "invalid_params",
        )


@dataclass(frozen=True)
class Fitted:
    ensemble: Ensemble
    notes: dict[str, Any] = field(default_factory=dict)
    """By-products for the report, ready for JSON.

    `impurity_decrease`: per feature, summed over the trees.
    `candidates`: for each of the top three levels and each feature, how often split search tried it.
    `chosen`: the parameters that held-out rows decided.
    `rounds`: per round of boosting, its `error` and `weight` (AdaBoost) or its `validation_loss` (early stopping).
    """
    out_of_bag: Callable[[int], Flags] | None = None
    """Given a member's number, the training rows that it did not see. None where members see every row."""


def tree_notes(grown: Sequence[Grown]) -> dict[str, Any]:
    gains = np.nan_to_num(sum(tree.gains for tree in grown))
    return {"impurity_decrease": gains.tolist(), "candidates": np.asarray(sum(t.candidates for t in grown)).tolist()}


class Algorithm(NamedTuple):
    name: str
    summary: str
    params: type[Params]
    fit: Callable[[Examples, Any, Run], Fitted]


def parse_params(algorithm: Algorithm, given: Mapping[str, Any]) -> Params:
    try:
        return algorithm.params.model_validate(given)
    except ValidationError as error:
        raise _bad_params(algorithm, error) from error


def _bad_params(algorithm: Algorithm, error: ValidationError) -> InvalidInput:
    problems = []
    for fault in error.errors()[:10]:
        name = ".".join(["params", *map(str, fault["loc"][:1])])
        unknown = fault["type"] == "extra_forbidden"
        problems.append(f"{name}: {'there is no such parameter' if unknown else fault['msg']}.")
    has_unknown = any(fault["type"] == "extra_forbidden" for fault in error.errors())
    known = f" {algorithm.name} takes: {', '.join(algorithm.params.model_fields)}." if has_unknown else ""
    return InvalidInput(
        " ".join(problems) + known,
        "invalid_params",
        [Fault(message=problem) for problem in problems],
    )
