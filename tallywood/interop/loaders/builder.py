"""From a loader's description to the one trained form. The description may come from anyone's file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.model import Model
from tallywood.ensemble.voting.rules import BOOSTED
from tallywood.errors import InvalidInput
from tallywood.interop.loaders.features import Splits, code_splits
from tallywood.interop.loaders.foreign import NO_CHILD, Foreign, Tree, unsupported
from tallywood.interop.names import UNNAMED_TARGET, Names, renamed
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema, Target
from tallywood.tables.formats.frames import array_name
from tallywood.tables.messages import listed, quote
from tallywood.tables.values.categories import Category
from tallywood.tables.values.spelling import Spelling, tidy

MAX_DEPTH = 5_000
LEAST_COVER = 1e-30

Categories = dict[int, dict[int, Any]]


def build(foreign: Foreign, names: Names) -> Model:
    """Raises ValueError if the description does not hold together."""
    columns = names.columns_for(foreign.columns or list(map(array_name, range(foreign.n_columns))))
    if len(columns) != foreign.n_columns or not foreign.trees:
        raise ValueError("it has no trees, or not a name for each column")
    categories = _categories(foreign, columns, names)
    schema = Schema([_column(name, categories.get(at), foreign.missing.get(at, [])) for at, name in enumerate(columns)])

    classes, base, outputs, link = foreign.classes, foreign.base, foreign.outputs, foreign.link
    if link == "logistic" and (classes or names.classes):
        # As in our own boosting, the first of two classes scores 0.
        classes, base, outputs, link = classes or [0, 1], np.insert(base, 0, 0), outputs + 1, "softmax"
    trees = _trees(foreign.trees, categories, schema.categories, outputs, len(base))
    ensemble = Ensemble(trees, foreign.weights, base, link, "soft" if foreign.is_average else BOOSTED)
    target = Target(name=UNNAMED_TARGET, task="classification" if classes else "regression", classes=classes)
    model = Model(schema, target, ensemble, foreign.library, foreign.params)
    model.check()
    return renamed(model, Names(target=names.target, classes=names.classes))


def _categories(foreign: Foreign, columns: list[str], names: Names) -> Categories:
    if names.categories is None:
        if foreign.unnamed:
            raise unsupported(
                f"this model without more help: {foreign.unnamed}",
                'Give `categories`, each such column\'s in the order of their codes: {"town": ["Ely", "York"]}.',
            )
        return foreign.categories
    if unknown := [name for name in names.categories if name not in columns]:
        raise InvalidInput(f"`categories` names {listed(unknown)}, and the model's columns are {listed(columns)}.")
    return foreign.categories | {columns.index(name): dict(enumerate(each)) for name, each in names.categories.items()}


def _column(name: str, categories: dict[int, Any] | None, missing: list[float]) -> ModelColumn:
    if not categories:
        # The libraries take true and false for 1 and 0, and do not note which columns had them.
        spelling = Spelling(boolean=True, missing=tuple(map(repr, missing)))
        return ModelColumn(name=tidy(name), type="number", spelling=spelling)
    texts = list(map(_category, categories.values()))
    if len(set(texts)) < len(texts):
        raise ValueError(f"two categories of {quote(name)} have the same name")
    return ModelColumn(name=tidy(name), type="category", categories=texts)


def _category(value: Any) -> Category:
    if isinstance(value, bool):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _trees(trees: list[Tree], categories: Categories, counts: Integers, outputs: Integers, n_outputs: int) -> Trees:
    nodes, roots = _end_to_end(trees)
    # Our trees part the missing values from all others by sending them left.
    turned = (nodes.threshold == np.inf) & ~nodes.missing_left & ~np.isin(nodes.column, list(categories))
    left, right = np.where(turned, nodes.right, nodes.left), np.where(turned, nodes.left, nodes.right)
    is_leaf = nodes.left == NO_CHILD
    order, starts = _breadth_first(roots, np.column_stack([left, right]), is_leaf)

    is_leaf = is_leaf[order]
    splits = order[~is_leaf]
    columns = nodes.column[splits]
    thresholds = np.where(turned, -np.inf, np.minimum(nodes.threshold, np.finfo(float).max))[splits]
    if np.any((columns < 0) | (columns >= len(counts))):
        raise ValueError("a split names a column that does not exist")
    if np.isnan(thresholds).any() or not counts[nodes.column[list(nodes.subsets)]].all():
        raise ValueError("a split has no threshold, or takes a column of numbers for categories")
    subsets = _subsets(nodes, splits, categories)
    coded = code_splits(Splits(columns, thresholds, (nodes.missing_left | turned)[splits], subsets), counts)

    feature, test = np.full(len(order), LEAF, np.uint16), np.empty(len(order), np.uint32)
    feature[~is_leaf], test[~is_leaf] = coded.feature, coded.test
    test[is_leaf], values = _leaf_tests(nodes.values[order[is_leaf]])
    cover = np.maximum(nodes.cover[order], LEAST_COVER).astype(np.float32)
    return Trees(coded.bins, starts, feature, test, cover, coded.subsets, values, outputs.astype(np.int32), n_outputs)


def _end_to_end(trees: list[Tree]) -> tuple[Tree, Integers]:
    """With nodes numbered through all trees, and each one's root."""
    arrays = list(zip(*trees, strict=True))[:-1]
    sizes = np.array([list(map(len, each)) for each in arrays])
    if np.any(sizes != sizes[0]) or not sizes.all():
        raise ValueError("a tree is empty, or its lists differ in length")
    sizes, roots = sizes[0], np.cumsum(sizes[0]) - sizes[0]
    left, right, *rest = map(np.concatenate, arrays)
    is_split, shift = left != NO_CHILD, np.repeat(roots, sizes)
    if np.any(is_split & ((np.minimum(left, right) <= 0) | (np.maximum(left, right) >= np.repeat(sizes, sizes)))):
        raise ValueError("a split leads to a node that does not exist")
    subsets = {
        root + node: codes
        for root, tree in zip(roots.tolist(), trees, strict=True)
        for node, codes in tree.subsets.items()
    }
    return Tree._make([left + shift * is_split, right + shift, *rest, subsets]), roots


def _breadth_first(roots: Integers, children: Integers, is_leaf: Flags) -> tuple[Integers, NDArray[np.int64]]:
    """The nodes that the roots lead to, tree after tree and level after level; and where each tree starts."""
    if np.any(np.bincount(children[~is_leaf].ravel()) > 1):
        raise ValueError("two splits lead to the same node")
    levels = [roots]
    while len(level := levels[-1]):
        if len(levels) > MAX_DEPTH:
            raise unsupported(f"a tree over {MAX_DEPTH:,} levels deep", "Train with a limit on the depth.")
        levels.append(children[level[~is_leaf[level]]].ravel())
    reached = np.concatenate(levels)
    owners = np.searchsorted(roots, reached, side="right")
    return reached[np.argsort(owners, kind="stable")], np.bincount(owners).cumsum()


def _subsets(nodes: Tree, splits: Integers, categories: Categories) -> dict[int, Integers]:
    """For each split of a category column, the places of the categories that go left."""
    codes = {column: np.array(list(names), np.int64) for column, names in categories.items() if names}
    subsets: dict[int, Integers] = {}
    for split in np.flatnonzero(np.isin(nodes.column[splits], list(codes))).tolist():
        node = int(splits[split])
        known = codes[nodes.column[node]]
        if (going := nodes.subsets.get(node)) is None:  # Ordered categories are split as numbers.
            subsets[split] = np.flatnonzero(known <= nodes.threshold[node])
            continue
        subsets[split] = places = known.searchsorted(going)
        if known.take(places, mode="clip").tolist() != sorted(set(going.tolist())):
            raise ValueError("a split names a category that its column does not have")
    return subsets


def _leaf_tests(values: Floats) -> tuple[Integers, Floats]:
    """As `Trees` keeps them: a leaf of one class needs no row of values."""
    if (width := values.shape[1]) == 1:
        return np.arange(len(values)), values
    is_mixed = values.max(axis=1) < 1
    return np.where(is_mixed, width + np.cumsum(is_mixed) - 1, values.argmax(axis=1)), values[is_mixed]
