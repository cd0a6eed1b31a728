"""LightGBM's text file: lines of `name=value`, in a header and then a paragraph per tree."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tallywood.arrays import Integers
from tallywood.interop.loaders.foreign import (
    NO_CHILD,
    Foreign,
    Tree,
    codes_as_names,
    unsupported,
    unsupported_objective,
)

LINKS = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["binary", "cross_entropy"], "logistic"),
    "multiclass": "softmax",
}
RANKING = ("lambdarank", "rank_xendcg")

# A split's `decision_type` holds two flags, and above them what counts as missing.
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_IS_MISSING, ZERO_IS_MISSING, NAN_IS_MISSING = range(3)
ZERO = float(np.float32(1e-35))
"""LightGBM reads numbers up to this size as 0."""

Fields = dict[str, str]


def from_object(model: Any) -> Foreign:
    """A Booster or a scikit-learn wrapper. Like `predict`, its text ends at the best iteration."""
    foreign = from_text(getattr(model, "booster_", model).model_to_string())
    if not hasattr(model, "booster_"):
        return foreign
    return replace(foreign, classes=model.classes_.tolist() if hasattr(model, "classes_") else [])


def from_text(text: str) -> Foreign:
    body, is_whole, tail = text.replace("\r\n", "\n").partition("\nend of trees\n")
    if not is_whole:
        raise ValueError("it ends before its last tree does")
    header, *paragraphs = map(_fields, body.split("\nTree="))
    objective, link, slope = _objective(header.get("objective", "custom"))
    if any(each.get("is_linear", "0") != "0" for each in paragraphs):
        raise unsupported("a LightGBM model with linear leaves", "Train with linear_tree=False.")
    n_outputs = int(header["num_tree_per_iteration"])
    if n_outputs < 1 or not paragraphs or len(paragraphs) % n_outputs or (n_outputs > 1) != (link == "softmax"):
        raise ValueError("its trees do not fit its classes")

    decisions = [_numbers(each, "decision_type", np.int64) for each in paragraphs]
    trees = list(map(_tree, paragraphs, decisions))
    columns = header["feature_names"].split(" ")
    categories, unnamed = _categories(header["feature_infos"].split(" "), tail)
    return Foreign(
        library="lightgbm",
        params={"objective": objective},
        trees=trees,
        weights=np.full(len(trees), slope * (n_outputs / len(trees) if "average_output" in header else 1)),
        outputs=np.arange(len(trees)) % n_outputs,
        base=np.zeros(n_outputs),
        link=link,
        classes=list(range(max(n_outputs, 2))) if objective in ("binary", "multiclass") else [],
        n_columns=int(header["max_feature_idx"]) + 1,
        columns=columns,
        categories=_with_split_codes(categories, trees),
        unnamed=unnamed,
        missing={column: [0, ZERO, -ZERO] for column in _missing_at_zero(trees, decisions)},
    )


def _fields(paragraph: str) -> Fields:
    return {name: value for name, _, value in (line.partition("=") for line in paragraph.split("\n"))}


def _numbers(fields: Fields, name: str, dtype: type) -> np.ndarray:
    return np.array(fields.get(name, "").split(), dtype)


def _objective(line: str) -> tuple[str, str, float]:
    """Its name, its link, and what multiplies the scores before that."""
    name, *words = line.split(" ")
    if name not in LINKS:
        raise unsupported_objective("LightGBM", name, LINKS, name in RANKING)
    if "sqrt" in words:
        raise unsupported("a LightGBM model that squares its scores", "Train with reg_sqrt=False.")
    return name, LINKS[name], next((float(word[8:]) for word in words if word.startswith("sigmoid:")), 1.0)


def _tree(fields: Fields, decisions: Integers) -> Tree:
    """The splits, and then the leaves, to which LightGBM points by their complements."""
    values, n_splits = _numbers(fields, "leaf_value", np.float64), len(decisions)
    if len(values) != n_splits + 1:
        raise ValueError("a tree does not have one leaf more than it has splits")

    def with_leaves(of_splits: np.ndarray, filler: int = 0) -> np.ndarray:
        return np.concatenate([of_splits, np.full(len(values), filler, of_splits.dtype)])

    def children(name: str) -> Integers:
        numbers = _numbers(fields, name, np.int64)
        return with_leaves(np.where(numbers < 0, n_splits + ~numbers, numbers), NO_CHILD)

    written = _numbers(fields, "threshold", np.float64)
    thresholds = np.where(np.abs(written) > ZERO, written, np.where(written < 0, np.nextafter(-ZERO, -1), ZERO))
    # A split that knows of no missing values reads them as 0. With categories, they go right.
    missing_left = np.where(decisions >> 2 == NOTHING_IS_MISSING, thresholds >= 0, decisions & DEFAULT_LEFT > 0)
    by_category = decisions & IS_CATEGORICAL > 0
    counts = [_numbers(fields, name, np.float64) for name in ("internal_count", "leaf_count")]
    return Tree(
        left=children("left_child"),
        right=children("right_child"),
        column=with_leaves(_numbers(fields, "split_feature", np.int64)),
        threshold=with_leaves(np.where(np.isnan(written), np.nan, thresholds)),
        missing_left=with_leaves(missing_left & ~by_category),
        cover=np.concatenate(counts) if n_splits else np.ones(1),
        values=np.concatenate([np.zeros(n_splits), values])[:, None],
        subsets=_subsets(fields, {int(node): int(written[node]) for node in np.flatnonzero(by_category)}),
    )


def _subsets(fields: Fields, numbers: dict[int, int]) -> dict[int, Integers]:
    """Each such split has, in place of a threshold, the number of a run of 32-bit words with a bit per code."""
    if not numbers:
        return {}
    if len(set(numbers.values())) < len(numbers):
        raise ValueError("two splits share their categories")
    bits = np.unpackbits(_numbers(fields, "cat_threshold", np.uint32).astype("<u4").view(np.uint8), bitorder="little")
    ends = 32 * _numbers(fields, "cat_boundaries", np.int64)
    return {node: np.flatnonzero(bits[ends[number] : ends[number + 1]]) for node, number in numbers.items()}


def _missing_at_zero(trees: list[Tree], decisions: list[Integers]) -> list[int]:
    """The columns of `zero_as_missing`."""
    columns = np.concatenate([tree.column[: len(each)] for tree, each in zip(trees, decisions, strict=True)])
    kinds = np.concatenate(decisions)
    zero, nan = (
        columns[(kinds >> 2 == kind) & (kinds & IS_CATEGORICAL == 0)] for kind in (ZERO_IS_MISSING, NAN_IS_MISSING)
    )
    if np.isin(zero, nan).any():
        raise unsupported("a LightGBM model that has zero_as_missing in only some trees", "Train it in one go.")
    return np.unique(zero).tolist()


def _categories(infos: list[str], tail: str) -> tuple[dict[int, dict[int, Any]], str]:
    """A column's info is `[low:high]`, or its category codes between colons, or `none` if no split could use it."""
    codes = {
        column: sorted(code for code in map(int, info.split(":")) if code >= 0)
        for column, info in enumerate(infos)
        if info != "none" and not info.startswith("[")
    }
    categories = {column: codes_as_names(known) for column, known in codes.items()}
    found = re.search("^pandas_categorical:(.*)", tail, re.MULTILINE)
    lists = (json.loads(found[1]) if found else None) or []

    # The file has a list of names for each of the data frame's category columns, but does not say which those were.
    def is_declared(column: int, names: list[Any]) -> bool:
        return column in codes and max(codes[column], default=0) < len(names)

    def is_declared_or_unused(column: int, names: list[Any]) -> bool:
        return is_declared(column, names) or infos[column] == "none"

    def could_be_ordered(column: int, names: list[Any]) -> bool:
        span = re.fullmatch(r"\[\d+:(\d+)]", infos[column])
        return is_declared_or_unused(column, names) or (span is not None and int(span[1]) < len(names))

    def spans_all(column: int, names: list[Any]) -> bool:
        return is_declared_or_unused(column, names) or infos[column] == f"[0:{len(names) - 1}]"

    for fits in (is_declared, is_declared_or_unused, spans_all, could_be_ordered):
        earliest = _place(lists, range(len(infos)), fits)
        if len(earliest) < len(lists):
            continue
        latest = _place(lists[::-1], range(len(infos))[::-1], fits)[::-1]
        placed = list(zip(earliest, latest, lists, strict=True))
        if any(first != last and {infos[first], infos[last]} != {"none"} for first, last, _ in placed):
            break
        # An unused column whose place is in doubt takes any value, as one with no known category does.
        doubtful = {
            column
            for first, last, _ in placed
            if first != last
            for column in range(first, last + 1)
            if infos[column] == "none"
        }
        named = {first: dict(enumerate(names)) for first, last, names in placed if first == last}
        return categories | {column: {0: ""} for column in doubtful} | named, ""
    return categories, "LightGBM's file does not tell which columns its lists of categories are for"


def _place(lists: list[list[Any]], columns: range, fits: Callable[[int, list[Any]], bool]) -> list[int]:
    """In order, each list takes the next column that it fits. Lists that find none are left out."""
    unused = iter(columns)
    found = (next((column for column in unused if fits(column, names)), None) for names in lists)
    return [column for column in found if column is not None]


def _with_split_codes(categories: dict[int, dict[int, Any]], trees: list[Tree]) -> dict[int, dict[int, Any]]:
    """A model that was trained further lists only the codes of its last table, and its first trees may have others."""
    used: dict[int, set[int]] = {}
    for tree in trees:
        for node, codes in tree.subsets.items():
            used.setdefault(int(tree.column[node]), set()).update(codes.tolist())
    return categories | {
        column: dict(sorted((codes_as_names(codes) | categories.get(column, {})).items()))
        for column, codes in used.items()
    }
