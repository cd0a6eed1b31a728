"""Another library's model, in terms that all the loaders share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.errors import InvalidInput

NO_CHILD = -1


class Tree(NamedTuple):
    """Each array has an item per node, and the root is node 0. A leaf's `left` is NO_CHILD."""

    left: Integers
    right: Integers
    column: Integers
    threshold: Floats
    """Doubles up to this go left."""
    missing_left: Flags
    cover: Floats
    """Whatever the library's own Shapley values weigh a node by."""
    values: Floats
    """Nodes × the outputs that a leaf scores."""
    subsets: Mapping[int, Integers] = {}
    """For a node that splits on categories, the library's codes of those that go left."""


@dataclass(frozen=True)
class Foreign:
    """It predicts link(base + Σ weight × values)."""

    library: str
    params: dict[str, str]
    trees: list[Tree]
    weights: Floats
    outputs: Integers
    """Where a tree scores a single output, which one; else 0."""
    base: Floats
    link: str
    classes: list[Any]
    """Empty for regression. Two that share the logistic link have one output: the log odds of the second."""
    n_columns: int
    columns: list[str]
    """Empty if the library knows no names."""
    categories: dict[int, dict[int, Any]] = field(default_factory=dict)
    """By column, the name of each code, in rising order of the codes."""
    unnamed: str = ""
    """Why the user has to name the categories, if the model cannot."""
    missing: dict[int, list[float]] = field(default_factory=dict)
    """By column, the numbers that count as missing."""
    is_average: bool = False
    """Whether each tree answers alone, as in a forest."""


def unsupported(what: str, remedy: str) -> InvalidInput:
    return InvalidInput(f"Tallywood cannot give exactly the answers of {what}. {remedy}", "unsupported_model")


def unsupported_objective(library: str, objective: str, known: Iterable[str], is_ranking: bool) -> InvalidInput:
    kind = "ranking model" if is_ranking else "model"
    return unsupported(
        f'this {library} {kind}, whose objective is "{objective[:50]}"', f"Train with one of: {', '.join(known)}."
    )


def codes_as_names(codes: Iterable[int]) -> dict[int, Any]:
    return {code: code for code in codes}


def last_double_rounding_to(singles: np.ndarray) -> Floats:
    """The thresholds on doubles that stand for `float32(x) <= single`, so that rows need no rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        halfway = (singles.astype(np.float64) + np.nextafter(singles, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) <= singles, halfway, np.nextafter(halfway, -np.inf))
