"""The deep tree that forests, FLT and AdaBoost are made of: its parameters, and the rows that it grows on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictFloat, StrictInt

from tallywood.arrays import Bytes, Floats, Integers
from tallywood.engine.binning import Bins, transposed
from tallywood.engine.boosting.histogram import Layout, lay_out
from tallywood.engine.criteria import CRITERIA
from tallywood.engine.forest.grower import grow_trees
from tallywood.engine.forest.state import BLOCK, BinnedData, GrowerParams
from tallywood.engine.nodes import Grown
from tallywood.engine.numerics import count_draws, random_state
from tallywood.learners.algorithm import Params, check_choice
from tallywood.tables.preparing.examples import Examples

UNLIMITED = 2**31 - 1

Count = Annotated[int, Field(ge=1, le=UNLIMITED)]
LeafCount = Annotated[int, Field(ge=2, le=UNLIMITED)]
Share = Annotated[float, Field(gt=0, le=1)]
CountOrShare = Annotated[StrictInt, Field(ge=1, le=UNLIMITED)] | Annotated[StrictFloat, Field(gt=0, le=1)]
FeatureCount = CountOrShare | Literal["sqrt", "log2"]


def count_of(amount: int | float | str | None, whole: int) -> int:
    """A count, a share or a rule, as a count from 1 to the whole."""
    match amount:
        case "sqrt":
            amount = math.isqrt(whole)
        case "log2":
            amount = int(math.log2(whole))
        case float():
            amount = int(amount * whole + 1e-9)
    return min(max(int(amount), 1), whole) if amount is not None else whole


class TreeParams(Params):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `gini` for classes and `squared_error` for regression."""
    splitter: Literal["best", "random"] = "best"
    """`random` tries one random threshold per candidate column."""
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share such as 0.3, `sqrt` or `log2`."""
    max_depth: Count | None = None
    """By default trees grow in full."""
    max_leaf_nodes: LeafCount | None = None
    """With a limit, the splits that gain most are made first."""
    min_samples_leaf: Count = 1
    """The fewest distinct rows in a leaf."""
    prune: bool | None = None
    """C4.5's pessimistic pruning, for classes. By default only with `gain_ratio`."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        criteria = [name for name, criterion in CRITERIA.items() if criterion.for_classes == bool(n_classes)]
        params = self.with_defaults(criterion=criteria[0], prune=self.criterion == "gain_ratio", max_features=1.0)
        check_choice("criterion", params.criterion, criteria, n_classes)
        check_choice("prune", params.prune, [False, True] if n_classes else [False], n_classes)
        return params

    def grower_params(self, n_features: int) -> GrowerParams:
        return GrowerParams(
            max_features=count_of(self.max_features, n_features),
            max_depth=self.max_depth or UNLIMITED,
            max_leaves=self.max_leaf_nodes or 0,
            min_leaf_rows=self.min_samples_leaf,
            criterion=CRITERIA[self.criterion or "gini"],
            random_cuts=self.splitter == "random",
            prune=bool(self.prune),
        )


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Examples binned once, for any number of trees."""

    bins: Bins
    columns: Bytes
    target: Floats
    labels: Integers
    """The target as class numbers."""
    n_classes: int
    weights: Floats
    """The rows' own weights, with a mean of 1."""
    directions: Integers
    """Each feature's monotonic direction: 1, -1, or 0 for none."""
    exposure_feature: int | None = None
    exposure: Floats | None = None

    @classmethod
    def of(cls, examples: Examples, threads: int = 1) -> Self:
        bins = Bins.fit(examples.matrix, examples.categories, threads)
        return cls.of_codes(examples, bins, bins.columns(examples.matrix, threads))

    @classmethod
    def of_codes(cls, examples: Examples, bins: Bins, columns: Bytes) -> Self:
        target = np.array(examples.target, np.float64)
        labels = target.astype(np.uint16) if examples.n_classes else np.zeros(len(examples), np.uint16)
        directions = np.zeros(len(columns), np.int8) if examples.directions is None else examples.directions
        n_classes, weights = int(examples.n_classes), unit_weights(examples.weights)
        return cls(
            bins, columns, target, labels, n_classes, weights, directions, examples.exposure_feature, examples.exposure
        )

    @cached_property
    def binned(self) -> BinnedData:
        codes, bins = transposed(self.columns, len(self), BLOCK), self.bins
        return BinnedData(
            codes=codes,
            columns=self.columns,
            sizes=bins.sizes,
            categorical=bins.categorical,
            directions=self.directions,
            target=self.target,
            labels=self.labels,
            n_classes=self.n_classes,
        )

    @cached_property
    def layout(self) -> Layout:
        """For boosting."""
        return lay_out(self.columns, len(self), self.bins.sizes, self.bins.categorical)

    def __len__(self) -> int:
        return len(self.weights)

    def grow(
        self, weights: Floats, params: TreeParams, random: np.random.Generator, features: Integers | None = None
    ) -> Grown:
        """One tree on the rows that have weight, and on all features or the given ones."""
        allowed = np.zeros((1, len(self.columns)), np.uint32)
        allowed[0, slice(None) if features is None else features] = 1
        return self.grow_each(weights[None], params, random_state(random), allowed)[0]

    def grow_each(self, weights: Floats, params: TreeParams, seeds: Integers, features: Integers) -> list[Grown]:
        """A tree for each seed, with that row of the weights and of the counts of features drawn."""
        return grow_trees(self.binned, weights, features, params.grower_params(int(features[0].sum())), seeds)


def unit_weights(weights: Floats) -> Floats:
    """The same weights with a mean of 1, and none of them 0."""
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), 1e-100)


def draw_samples(whole: int, amount: int | float | str | None, replace: bool, seeds: Integers) -> Integers:
    """For each seed, how often each row or column is in a sample of this many, or this share."""
    return count_draws(whole, count_of(amount, whole), replace, seeds)
