"""Monotonic constraints: from column names to a direction per feature, and what makes a forest keep to them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial, wraps
from itertools import pairwise
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import Field

from tallywood.arrays import Integers
from tallywood.engine.monotonic import make_monotonic
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.model import Labels
from tallywood.ensemble.voting.rules import ROW_DEPENDENT_RULES
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted, Params
from tallywood.run import Run
from tallywood.tables.encoding.schema import Label
from tallywood.tables.messages import listed, quote
from tallywood.tables.preparing.examples import Examples


class MonotonicParams(Params):
    monotonic_cst: dict[str, Annotated[int, Field(ge=-1, le=1)]] | None = None
    """By column of numbers: 1 if the prediction must never fall as it rises, -1 if it must never rise."""
    monotonic_class: Label | None = None
    """Of two classes, the one whose probability `monotonic_cst` is about. By default the second."""

    @property
    def constraints(self) -> dict[str, int]:
        return {name: direction for name, direction in (self.monotonic_cst or {}).items() if direction}

    def resolved(self, n_features: int, n_classes: int) -> Self:
        if self.monotonic_class is not None and not (n_classes and self.constraints):
            raise _refusal("monotonic_class needs a target of classes, and a direction in monotonic_cst. Leave it out.")
        if self.constraints and n_classes > 2:
            raise _refusal(
                f"monotonic_cst needs a number or two classes to predict, and this target has {n_classes:,} classes. "
                "Merge them into two, or leave monotonic_cst out."
            )
        if self.constraints and (voting := getattr(self, "voting", None)) in ROW_DEPENDENT_RULES:
            raise _refusal(
                f'The voting rule "{voting}" weighs the trees anew for each row, which would break monotonic_cst. '
                'Use voting "soft".'
            )
        if self.constraints and getattr(self, "criterion", None) == "gain_ratio":
            raise _refusal('criterion "gain_ratio" cannot keep to monotonic_cst. Use "entropy" or "gini".')
        return super().resolved(n_features, n_classes)

    def check_columns(self, number_columns: Collection[str]) -> None:
        """Raise InvalidInput unless every constraint names one of these."""
        if unfit := [name for name in self.constraints if name not in number_columns]:
            remedy = f"Choose among {listed(number_columns)}" if number_columns else "Leave monotonic_cst out"
            raise _refusal(
                f"monotonic_cst names {quote(unfit[0])}, which is not a column of numbers that the model learns from. "
                f"{remedy}, or send that column as numbers: categories, text and dates have no single order."
            )

    def class_sign(self, classes: Sequence[Label]) -> int:
        """−1 if the constraints are about the first class. Raises InvalidInput if they name none."""
        if self.monotonic_class is None:
            return 1
        return 2 * Labels.of(classes).number(self.monotonic_class, "monotonic_class") - 1

    def directions(self, examples: Examples) -> Integers:
        """Per feature, the direction of the value, or of the second class's probability."""
        names = examples.number_names()
        self.check_columns([name for name in names if name is not None])
        sign, constraints = self.class_sign(examples.classes or range(examples.n_classes)), self.constraints
        return np.array([0 if name is None else sign * constraints.get(name, 0) for name in names], np.int8)


def _refusal(detail: str) -> InvalidInput:
    return InvalidInput(detail, "invalid_params")


Constrained = TypeVar("Constrained", bound=MonotonicParams)
Fit = Callable[[Examples, Constrained, Run], Fitted]


def with_directions(fit: Fit[Constrained]) -> Fit[Constrained]:
    """For a learner that keeps to `examples.directions` by itself."""

    @wraps(fit)
    def fit_constrained(examples: Examples, params: Constrained, run: Run) -> Fitted:
        if not params.constraints:
            return fit(examples, params, run)
        params.resolved(examples.n_features, examples.n_classes)
        fitted = fit(replace(examples, directions=params.directions(examples)), params, run)
        return replace(fitted, ensemble=replace(fitted.ensemble, is_monotonic=True))

    return fit_constrained


def with_monotonic_leaves(fit: Fit[Constrained]) -> Fit[Constrained]:
    """For a forest, whose leaves are put in order last, after any shrinkage."""

    @with_directions
    @wraps(fit)
    def fit_in_order(examples: Examples, params: Constrained, run: Run) -> Fitted:
        fitted = fit(examples, params, run)
        if examples.directions is None:
            return fitted
        members = fitted.ensemble.members.map_trees(partial(monotonic_trees, directions=examples.directions))
        return replace(fitted, ensemble=replace(fitted.ensemble, members=members))

    return fit_in_order


def monotonic_trees(trees: Trees, directions: Integers) -> Trees:
    """The same trees, with the monotonic leaves that are nearest to theirs."""
    leaves = np.flatnonzero(trees.feature == LEAF)
    values, covers = trees.node_scores(leaves)[:, -1].copy(), trees.cover[leaves].astype(np.float64)
    for start, end in pairwise(trees.starts):
        own = slice(*leaves.searchsorted([start, end]))
        make_monotonic(trees.feature[start:end], trees.test[start:end], directions, values[own], covers[own])
    # Clipping leaves many equal, and they can share a row of values.
    distinct, rows = np.unique(values, return_inverse=True)
    test = trees.test.copy()
    if trees.width == 1:
        test[leaves] = rows
        return replace(trees, test=test, values=distinct[:, None].copy())
    test[leaves] = trees.width + rows
    return replace(trees, test=test, values=np.column_stack([1 - distinct, distinct]))
