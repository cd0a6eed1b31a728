"""An algorithm with its parameters: as a user names it, and once checked against a table."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Algorithm, Fitted, Params, parse_params
from tallywood.learners.catalog import ALGORITHMS
from tallywood.learners.class_weights import class_weights, weighted_by_class
from tallywood.learners.monotonic import MonotonicParams
from tallywood.limits import Limits
from tallywood.metrics import Loss
from tallywood.metrics.losses import LOSS_NAMES
from tallywood.run import Run
from tallywood.tables.messages import quote
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.roles import Plan, Roles
from tallywood.tables.table import Column
from tallywood.tables.values.dates import PARTS


@dataclass(frozen=True)
class Learner:
    algorithm: Algorithm
    params: Params

    def fit(self, examples: Examples, run: Run) -> Fitted:
        fitted = self.algorithm.fit(weighted_by_class(examples, self.class_weights(examples)), self.params, run)
        if examples.n_classes or examples.target.min() < 0:
            return fitted
        return replace(fitted, ensemble=fitted.ensemble.never_negative())

    def class_weights(self, examples: Examples) -> dict[str, float]:
        return class_weights(self.params.class_weight, examples)

    def check_constraints(self, planned: Plan, columns: list[Column], roles: Roles) -> None:
        """Raise InvalidInput for a monotonic constraint that names no fitting column or class."""
        if isinstance(self.params, MonotonicParams):
            by_name = {column.name: column for column in columns}
            numbers = [name for name in planned.features if by_name[name].type == "number"]
            self.params.check_columns([name for name in numbers if name != roles.exposure_column])
            if len(by_name[roles.target].commonest) == planned.n_classes:
                self.params.class_sign([each.value for each in by_name[roles.target].commonest])

    def sharing_time(self, share: float) -> "Learner":
        return Learner(self.algorithm, self.params.sharing_time(share))


class Candidate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    algorithm: str = Field(default="flt", description=f"One of: {', '.join(ALGORITHMS)}.")
    params: dict[str, Any] = Field(
        default={}, description="The algorithm's parameters; those left out take their defaults."
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed and rows give the same model.")

    @property
    def loss(self) -> Loss | None:
        """Its loss, if that has a metric of its own."""
        if self.params.get("loss") not in LOSS_NAMES:
            return None
        if self.algorithm != "gradient_boosting":
            raise InvalidInput(
                f"The loss {quote(self.params['loss'])} is for the algorithm gradient_boosting, and "
                f"{quote(self.algorithm)} cannot take it. Set `algorithm`, or leave out `params.loss`.",
                "invalid_params",
            )
        return Loss.of(vars(parse_params(ALGORITHMS[self.algorithm], self.params)))

    def learner(self, n_features: int, n_classes: int, limits: Limits) -> Learner:
        """Raises InvalidInput unless the algorithm can train on such a table."""
        if self.algorithm not in ALGORITHMS:
            raise InvalidInput(
                f"There is no algorithm {quote(self.algorithm)}. Use one of: {', '.join(ALGORITHMS)}.",
                "unknown_algorithm",
            )
        algorithm = ALGORITHMS[self.algorithm]
        params = (
            parse_params(algorithm, self.params).within(limits.max_trees, n_classes).resolved(n_features, n_classes)
        )
        if params.class_weight is not None and not n_classes:
            raise InvalidInput(
                "class_weight needs a target of classes. Leave it out, or weigh the rows by a `weight_column`.",
                "invalid_params",
            )
        if (trees := params.tree_count(n_classes)) > limits.max_trees:
            raise InvalidInput(
                f"These parameters make {trees:,} trees, over the limit of {limits.max_trees:,}. Lower n_estimators.",
                "too_many_trees",
            )
        return Learner(algorithm, params)


def count_features(planned: Plan, columns: list[Column]) -> int:
    """How many features the planned columns will make."""
    dates = {column.name for column in columns if column.type == "datetime"}
    return sum(len(PARTS) if name in dates else 1 for name in planned.features)
