"""Every member's vote on a row: the terms of the sum that is its prediction."""

from collections.abc import Iterator
from itertools import chain, cycle, islice, repeat
from typing import Any

import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.model import Model
from tallywood.ensemble.paths import favoured_classes, named_scores, read_paths
from tallywood.ensemble.voting.rules import Rule
from tallywood.errors import TooLarge
from tallywood.limits import Limits
from tallywood.prediction import Condition, Vote, Votes, as_struct

DETAILS_PER_VOTE = 5
"""Times the limit on votes, how many scores and path conditions one response may list."""


ClassVote = as_struct(Vote, "tree", "leaf", "weight", "label", "scores")
ValueVote = as_struct(Vote, "tree", "leaf", "weight", "value")


def list_votes(
    model: Model, matrix: Floats, rule: Rule | None, paths: bool, hide_rare: bool, limits: Limits
) -> list[Votes]:
    n_members = count_voters(model.ensemble)
    lister = _VoteLister(model, paths, hide_rare, limits.max_votes * DETAILS_PER_VOTE)
    blocks = row_blocks(len(matrix), n_members * len(model.ensemble.base))
    return [votes for rows in blocks for votes in lister.record(model.ensemble, matrix[rows], rule)]


class _VoteLister:
    """Writes down votes a block of rows at a time, each field for the whole block at once."""

    def __init__(self, model: Model, paths: bool, hide_rare: bool, most_details: int) -> None:
        self.model, self.paths, self.hide_rare = model, paths, hide_rare
        self.most_details, self.details = most_details, 0

    def record(self, ensemble: Ensemble, matrix: Floats, rule: Rule | None = None) -> Iterator[Votes]:
        weighting = ensemble.weigh(matrix, rule)
        members, n_members = weighting.members, len(weighting.members)
        leaves, scores, outputs = members.votes(matrix)
        before = (cycle(range(n_members)), _flat(leaves), _flat(weighting.weights))
        after = (
            _flat(weighting.distances),
            self._paths(members, matrix, leaves),
            cycle(members.kinds()),
            self._inner_votes(ensemble, matrix),
        )
        link, base = ensemble.under(rule).link, ensemble.under(rule).base.tolist()

        if not (labels := self.model.labels):
            values = map(ValueVote, *before, _flat(scores), *after)
            for offset in ensemble.offsets(matrix).tolist():
                yield Votes(link=link, base=base[0] + offset, trees=list(islice(values, n_members)))
            return

        self._count_details(int(np.count_nonzero(scores)))
        favoured = favoured_classes(scores, outputs, len(base))
        chosen = _flat(labels.by_number[favoured])
        votes = map(ClassVote, *before, chosen, named_scores(scores, outputs, labels), *after)
        named_base: Any = labels.per_class(*base)
        for row in favoured + 1:
            counts = np.bincount(row, minlength=len(base) + 1)[1:].tolist()
            tally = {key: count for key, count in zip(labels.keys, counts, strict=True) if count}
            yield Votes(link=link, base=named_base, tally=tally, trees=list(islice(votes, n_members)))

    def _inner_votes(self, ensemble: Ensemble, matrix: Floats) -> Iterator[Votes | None]:
        inner = [repeat(None) if each is None else self.record(each, matrix) for each in _inner_ensembles(ensemble)]
        return chain.from_iterable(zip(*inner, strict=False)) if inner else repeat(None)

    def _paths(self, members: Members, matrix: Floats, leaves: Integers | None) -> Iterator[list[Condition] | None]:
        if not self.paths or leaves is None:
            return repeat(None)
        return read_paths(self.model, members.path_trees(), matrix, leaves, self.hide_rare, self._count_details)

    def _count_details(self, count: int) -> None:
        self.details += count
        if self.details > self.most_details:
            raise TooLarge(
                f"These votes would list over {self.most_details:,} scores and path conditions. "
                "Send fewer rows at a time.",
                "too_many_votes",
            )


def _inner_ensembles(ensemble: Ensemble) -> list[Ensemble | None]:
    """Where the members are whole models, those that have votes of their own to show."""
    return [each if each.members.has_votes() else None for each in ensemble.members.submodels()]


def count_voters(ensemble: Ensemble) -> int:
    return len(ensemble.members) + sum(count_voters(each) for each in _inner_ensembles(ensemble) if each)


def _flat(array: np.ndarray | None) -> Any:
    return repeat(None) if array is None else array.ravel().tolist()
