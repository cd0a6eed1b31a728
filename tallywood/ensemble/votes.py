"""Every member's vote on a row: the terms of the sum that is its prediction."""

from collections.abc import Iterator
from itertools import chain, cycle, islice, repeat
from typing import Any

import msgspec
import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.members.linear import Linear, ModelTrees
from tallywood.ensemble.members.submodels import Panel
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.model import Model
from tallywood.ensemble.paths import Condition, favoured_classes, named_scores, read_paths
from tallywood.ensemble.voting.rules import Rule
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.schema import Label

DETAILS_PER_VOTE = 5
"""Times the limit on votes, how many scores and path conditions one response may list."""


class ClassVote(msgspec.Struct, omit_defaults=True, gc=False):
    tree: int
    leaf: int | None
    weight: float
    label: Label | None
    scores: dict[str, float]
    distance: float | None = None
    path: list[Condition] | None = None
    kind: str | None = None
    votes: "Votes | None" = None


class ValueVote(msgspec.Struct, omit_defaults=True, gc=False):
    tree: int
    leaf: int | None
    weight: float
    value: float
    distance: float | None = None
    path: list[Condition] | None = None
    kind: str | None = None
    votes: "Votes | None" = None


class Votes(msgspec.Struct, omit_defaults=True, gc=False, kw_only=True):
    link: str
    base: object
    tally: dict[str, int] | None = None
    trees: list[ClassVote] | list[ValueVote]


def list_votes(model: Model, matrix: Floats, rule: Rule | None, paths: bool, limits: Limits) -> list[Votes]:
    n_members = _count_voters(model.ensemble)
    if len(matrix) * n_members > limits.max_votes:
        raise TooLarge(
            f"{len(matrix):,} rows × {n_members:,} members is over the limit of {limits.max_votes:,} votes in "
            f"one response. Send at most {limits.max_votes // n_members:,} rows at a time, or leave out votes.",
            "too_many_votes",
        )
    clerk = _Clerk(model, paths, limits.max_votes * DETAILS_PER_VOTE)
    blocks = row_blocks(len(matrix), n_members * len(model.ensemble.base))
    return [votes for rows in blocks for votes in clerk.record(model.ensemble, matrix[rows], rule)]


class _Clerk:
    """Writes down votes a block of rows at a time, each field for the whole block at once."""

    def __init__(self, model: Model, paths: bool, most_details: int) -> None:
        self.labels, self.schema, self.paths = model.labels, model.schema, paths
        self.most_details, self.details = most_details, 0

    def record(self, ensemble: Ensemble, matrix: Floats, rule: Rule | None = None) -> Iterator[Votes]:
        ballot = ensemble.ballot(matrix, rule)
        members, n_members = ballot.members, len(ballot.members)
        leaves, scores, outputs = _poll(members, matrix)
        before = (cycle(range(n_members)), _flat(leaves), _flat(ballot.weights))
        after = (
            _flat(ballot.distances),
            self._paths(members, leaves),
            cycle(members.kinds()),
            self._inner_votes(ensemble, matrix),
        )
        link, base = ensemble.link, ensemble.base.tolist()

        if not (labels := self.labels):
            values = map(ValueVote, *before, _flat(scores), *after)
            for _ in range(len(matrix)):
                yield Votes(link=link, base=base[0], trees=list(islice(values, n_members)))
            return

        self._count_details(int(np.count_nonzero(scores)))
        favoured = favoured_classes(scores, outputs, len(base))
        chosen = _flat(labels.by_number[favoured])
        votes = map(ClassVote, *before, chosen, named_scores(scores, outputs, labels), *after)
        for row in favoured + 1:
            counts = np.bincount(row, minlength=len(base) + 1)[1:].tolist()
            tally = {key: count for key, count in zip(labels.keys, counts, strict=True) if count}
            yield Votes(link=link, base=labels.per_class(*base), tally=tally, trees=list(islice(votes, n_members)))

    def _inner_votes(self, ensemble: Ensemble, matrix: Floats) -> Iterator[Votes | None]:
        inner = [repeat(None) if each is None else self.record(each, matrix) for each in _inner_ensembles(ensemble)]
        return chain.from_iterable(zip(*inner, strict=False)) if inner else repeat(None)

    def _paths(self, members: Members, leaves: Integers | None) -> Iterator[list[Condition] | None]:
        if not self.paths or leaves is None:
            return repeat(None)
        members = members.trees if isinstance(members, ModelTrees) else members
        if not isinstance(members, Trees):
            raise InvalidInput(
                "This model has trees that split on rotated columns, which have no names. Leave out paths.",
                "paths_unavailable",
            )
        return read_paths(self.schema, members, leaves, self._count_details)

    def _count_details(self, count: int) -> None:
        self.details += count
        if self.details > self.most_details:
            raise TooLarge(
                f"These votes would list over {self.most_details:,} scores and path conditions. "
                "Send fewer rows at a time.",
                "too_many_votes",
            )


def _inner_ensembles(ensemble: Ensemble) -> list[Ensemble | None]:
    """Where the members are whole models, those that have votes of their own to show: a lone line has none."""
    if not isinstance(ensemble.members, Panel):
        return []
    inner = ensemble.members.ensembles
    return [None if isinstance(each.members, Linear) and len(each.members) == 1 else each for each in inner]


def _count_voters(ensemble: Ensemble) -> int:
    return len(ensemble.members) + sum(_count_voters(each) for each in _inner_ensembles(ensemble) if each)


def _poll(members: Members, matrix: Floats) -> tuple[Integers | None, Floats, Integers]:
    """Leaves if the members are trees, their scores, and the output that each one's first score is for."""
    if isinstance(members, Trees):
        leaves = members.leaves(matrix)
        return leaves, members.leaf_scores(leaves), members.outputs
    return members.leaves(matrix), members.scores(matrix), np.zeros(len(members), np.int64)


def _flat(array: np.ndarray | None) -> Any:
    return repeat(None) if array is None else array.ravel().tolist()
