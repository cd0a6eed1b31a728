"""Learning a table's encodings so that no row's features know its own target, in training or in an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.errors import InvalidInput
from tallywood.features.calendar import without_false_seasons
from tallywood.features.categories import CategorySource
from tallywood.features.text import TextSource
from tallywood.limits import Limits
from tallywood.splits.copies import find_originals
from tallywood.splits.splitter import Splitter
from tallywood.tables.encoding.schema import Encoding, Schema, label_key
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import Prepared, leak_warnings, prepare
from tallywood.tables.preparing.roles import MOST_FEATURES, Roles
from tallywood.tables.table import Table

FEW_CATEGORIES = 16
"""Trees search the subsets of up to this many well enough."""
MOST_CLASSES = 20
"""Each class adds a feature to each encoded column, so only the commonest have one."""
FOLDS = 7

Source = CategorySource | TextSource


def prepare_encoded(table: Table, roles: Roles, limits: Limits) -> Prepared:
    prepared = prepare(table, roles, limits)
    schema, examples = with_encodings(prepared.schema, prepared.examples, prepared.read.texts)
    warnings = prepared.warnings + leak_warnings(schema, examples)
    return replace(prepared, schema=schema, examples=examples, warnings=warnings)


def with_encodings(schema: Schema, examples: Examples, texts: Mapping[str, Sequence[str]]) -> tuple[Schema, Examples]:
    """The schema with its columns of text and of many categories encoded, and the examples with those features."""
    examples = without_false_seasons(schema, examples)
    if examples.categories.max() <= FEW_CATEGORIES and not texts:
        return schema, examples
    scored = _scored_classes(examples)
    keys = tuple(label_key(examples.classes[number]) for number in scored)
    sources, codes, identities = [], [], {}
    for index, feature in enumerate(schema.features):
        if feature.part == "length":
            source, rows = _text_source(feature.column, keys, texts[schema.columns[feature.column].name])
            identities[index] = rows
        elif len(feature.categories) > FEW_CATEGORIES:
            source = CategorySource(feature.column, keys, len(feature.categories))
            rows = np.fmin(examples.matrix[:, index], len(feature.categories)).astype(np.int64)
        else:
            continue
        sources.append(source)
        codes.append(rows)

    examples = _with_copies(examples, identities)
    encoder = EncodedColumns(tuple(sources), np.column_stack(codes), scored)
    encodings, learnt = encoder.fit(examples)
    schema = replace(schema, encodings=encodings)
    if len(schema.features) > MOST_FEATURES:
        raise InvalidInput(
            f"With the features of their text and categories, these columns make more than {MOST_FEATURES:,}. "
            "Name fewer in `features`.",
            "too_many_columns",
        )
    is_learnt = np.array([feature.is_learnt for feature in schema.features])
    matrix = np.empty((len(examples), len(is_learnt)))
    matrix[:, ~is_learnt], matrix[:, is_learnt] = examples.matrix, learnt
    encoder = replace(encoder, features=np.flatnonzero(is_learnt))
    return schema, replace(
        examples,
        matrix=matrix,
        categories=schema.categories,
        number_columns=schema.number_columns,
        exposure_feature=schema.exposure_feature,
        encoded=encoder,
    )


@dataclass(frozen=True, eq=False)
class EncodedColumns:
    """What examples carry along, so that each fold can learn its encodings anew."""

    sources: tuple[Source, ...]
    codes: Integers
    """Rows × sources."""
    classes: list[int]
    features: Integers | None = None
    """Where the learnt features are in the examples' matrix."""

    def take(self, rows: Integers) -> Self:
        return replace(self, codes=self.codes[rows])

    def fit(self, examples: Examples) -> tuple[tuple[Encoding, ...], Floats]:
        """The encodings, and the rows' features from rows that are not their copies, their group or their future."""
        folds = Splitter.of(examples).folds(FOLDS, np.random.default_rng(0))
        targets = (examples.target[:, None] == self.classes) * 1.0 if self.classes else examples.target[:, None]
        weights = examples.weights / examples.weights.max()
        if (exposure := examples.exposure) is not None:
            targets, weights = targets / exposure[:, None], weights * exposure
        weights = np.maximum(weights / weights.mean(), 1e-12)
        fits = [
            each.fit(codes, targets, weights, folds) for each, codes in zip(self.sources, self.codes.T, strict=True)
        ]
        return tuple(encoding for encoding, _ in fits), np.hstack([features for _, features in fits])

    def divide(self, examples: Examples, train: Integers, test: Integers) -> tuple[Examples, Examples]:
        learnt, unseen = examples.take(train), replace(examples.take(test), encoded=None)
        encodings, learnt.matrix[:, self.features] = self.take(train).fit(learnt)
        columns = zip(self.sources, encodings, self.codes[test].T, strict=True)
        unseen.matrix[:, self.features] = np.hstack([source.encode(each, codes) for source, each, codes in columns])
        return learnt, unseen


def _scored_classes(examples: Examples) -> list[int]:
    if examples.n_classes <= 2:
        return [1] if examples.n_classes else []
    sizes = np.bincount(examples.target.astype(np.int64), minlength=examples.n_classes)
    return sorted(np.argsort(-sizes, kind="stable")[:MOST_CLASSES].tolist())


def _text_source(column: int, classes: tuple[str, ...], texts: Sequence[str]) -> tuple[Source, Integers]:
    distinct: dict[str, int] = {}
    codes = np.array([distinct.setdefault(text, len(distinct)) for text in texts])
    return TextSource.of(column, classes, list(distinct), np.bincount(codes)), codes


def _with_copies(examples: Examples, texts: Mapping[int, Integers]) -> Examples:
    """The matrix holds only a text's length, which does not tell it from another."""
    matrix, categories = examples.matrix.copy() if texts else examples.matrix, examples.categories.copy()
    for feature, codes in texts.items():
        matrix[:, feature], categories[feature] = codes, codes.max() + 1
    return replace(examples, copies=find_originals(replace(examples, matrix=matrix, categories=categories), texts))
