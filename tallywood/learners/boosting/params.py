"""The parameters of gradient boosting. Without `n_estimators`, those left open are found on held-out rows."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tallywood.engine.boosting.grower import TreeParams
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import check_choice
from tallywood.learners.base.tree import UNLIMITED, Count, FeatureCount, Share
from tallywood.learners.monotonic import MonotonicParams
from tallywood.metrics.losses import LOSS_NAMES, USUAL_POWER, USUAL_QUANTILE, Loss

MAX_LEAVES = 4096
"""Each leaf holds a histogram while its tree grows."""
MOST_ROUNDS, FEWEST_ROUNDS, MOST_TREES = 400, 100, 2_000
"""What a model that sizes itself may come to. More would gain little, slow predictions and swamp the votes."""
SEARCHED_COLUMNS = 0.4
"""In a mix, the share of the columns that each node tries in a tree of best splits."""
ROWS_PAST_QUANTILE, MOST_QUANTILE_ROWS = 2, 50
"""A leaf needs so many rows on the far side of its quantile to tell where that is."""
LossName = Literal["log_loss", "squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie", "quantile"]


class GradientBoostingParams(MonotonicParams):
    n_estimators: Count | None = None
    """Rounds, each of one tree, or with three or more classes of one per class. By default held-out rows decide."""
    max_rounds: Count | None = None
    """Without `n_estimators`, the most rounds. By default 400, or down to 100 for many classes."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] | None = None
    """The weight of every tree. By default it is chosen with the rounds, or 0.1 if they are given."""
    loss: LossName | None = None
    """By default `log_loss` for classes and `squared_error` for regression. `poisson` is for counts, `gamma` for
    amounts above 0, `tweedie` for amounts that are often 0, and `quantile` for a value that a set share stays below."""
    tweedie_power: Annotated[float, Field(gt=1, lt=2)] | None = None
    """For the loss `tweedie`: near 1 it is like `poisson`, and near 2 like `gamma`. By default 1.5."""
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For the loss `quantile`: the share of outcomes that should lie below the prediction. By default 0.5."""
    max_leaf_nodes: Annotated[int, Field(ge=2, le=MAX_LEAVES)] | Literal["auto"] | None = "auto"
    """`auto` is chosen with the rounds, or 31 if they are given. With null, `max_depth` decides, up to 4096 leaves."""
    max_depth: Count | None = None
    """By default only the leaves are limited."""
    splitter: Literal["best", "random", "mixed"] | None = None
    """`random` tries one threshold per column; `mixed` does in two rounds of three. `best` if the rounds are given."""
    min_samples_leaf: Count | None = None
    """The fewest rows in a leaf. By default 3, more for a quantile; with given rounds, 20 or a tenth of few rows."""
    l2_regularization: Annotated[float, Field(ge=0, le=1e9)] | None = None
    """Shrinks the values of light leaves. By default 1, or 0 if the rounds are given."""
    subsample: Share = 1.0
    """The share of the rows that each round learns from."""
    max_features: FeatureCount = 1.0
    """Columns that each round may use: a count, a share, `sqrt` or `log2`."""
    early_stopping: bool = False
    """One run that holds rows out, and keeps the rounds up to the one that did best on them."""
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of the rows that early stopping holds out."""
    n_iter_no_change: Count = 10
    """Early stopping ends after this many rounds without a gain."""
    voting: Literal["boosted"] = "boosted"
    """Boosted trees correct one another, so no other rule fits."""

    @property
    def sizes_itself(self) -> bool:
        return self.n_estimators is None and not self.early_stopping

    @property
    def most_rounds(self) -> int:
        return self.n_estimators or self.max_rounds or MOST_ROUNDS

    @property
    def measured_loss(self) -> Loss | None:
        """The loss, if it has a metric of its own."""
        return Loss.of(vars(self))

    def resolved(self, n_features: int, n_classes: int) -> Self:
        losses = ["log_loss"] if n_classes else ["squared_error", "absolute_error", "huber", *LOSS_NAMES]
        params = super().resolved(n_features, n_classes).with_defaults(loss=losses[0])
        check_choice("loss", params.loss, losses, n_classes)
        for loss, name, usual in (("tweedie", "tweedie_power", USUAL_POWER), ("quantile", "quantile", USUAL_QUANTILE)):
            if params.loss == loss:
                params = params.with_defaults(**{name: usual})
            elif getattr(params, name) is not None:
                raise InvalidInput(f'{name} is for the loss "{loss}". Set loss, or leave {name} out.', "invalid_params")
        if self.n_estimators is None:
            affordable = MOST_TREES // trees_per_round(n_classes)
            params = params.with_defaults(max_rounds=min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS))
        if self.sizes_itself and params.quantile:
            rows = round(ROWS_PAST_QUANTILE / min(params.quantile, 1 - params.quantile))
            params = params.with_defaults(min_samples_leaf=min(rows, MOST_QUANTILE_ROWS))
        if self.sizes_itself:
            return params.with_defaults(splitter="mixed", min_samples_leaf=3, l2_regularization=1.0)
        params = params.with_defaults(learning_rate=0.1, splitter="best", l2_regularization=0.0)
        return params.model_copy(update={"max_leaf_nodes": 31}) if self.max_leaf_nodes == "auto" else params

    def within(self, max_trees: int, n_classes: int) -> Self:
        if self.n_estimators or "max_rounds" in self.model_fields_set:
            return self
        most = self.resolved(1, n_classes).most_rounds
        return self.model_copy(update={"max_rounds": min(most, max(max_trees // trees_per_round(n_classes), 1))})

    def tree_count(self, n_classes: int) -> int:
        return self.most_rounds * trees_per_round(n_classes)

    def tree_cycle(self, n_rows: int, learnt_share: float) -> list[TreeParams]:
        """The trees that the rounds take in turn. Rows that a round leaves out still count in a leaf."""
        assert self.max_leaf_nodes != "auto", "resolve or size the parameters first"
        max_depth = self.max_depth or UNLIMITED
        best = TreeParams(
            max_leaves=min(self.max_leaf_nodes or MAX_LEAVES, 2 ** min(max_depth, 12), max(n_rows, 2)),
            max_depth=max_depth,
            min_leaf_rows=(self.min_samples_leaf or min(20, max(n_rows // 10, 1))) / self.subsample / learnt_share,
            l2=float(self.l2_regularization or 0),
        )
        random = best._replace(random_cuts=True)
        if self.splitter != "mixed":
            return [random if self.splitter == "random" else best]
        # Random thresholds make a smooth sum, but miss a sharp edge. A best split needs fewer leaves to find it.
        leaves = min(best.max_leaves, round(2 * best.max_leaves**0.6))
        return [best._replace(max_leaves=leaves, colsample_bynode=SEARCHED_COLUMNS), random, random]


def trees_per_round(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1
