"""Voting rules. A rule only chooses the weights and the scores, so under every rule the votes add up."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tallywood.arrays import Floats
from tallywood.ensemble.locality import Locality
from tallywood.ensemble.members import Members

BOOSTED = "boosted"
"""The own rule of a boosted ensemble, whose members mean nothing under other weights."""


class Rule(NamedTuple):
    name: str
    veto_class: int | None = None
    veto_votes: int = 1


class Ballot(NamedTuple):
    members: Members
    weights: Floats
    """Rows × members; inside a rule, one row may stand for all."""
    distances: np.ndarray | None = None


class Electorate(Protocol):
    """What a rule may ask of an ensemble."""

    @property
    def members(self) -> Members: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def base(self) -> Floats: ...
    @property
    def voting(self) -> str: ...
    @property
    def locality(self) -> Locality | None: ...


class Method(NamedTuple):
    fits: Callable[[Electorate], bool]
    ballot: Callable[[Electorate, Floats, Rule], Ballot]


def averages(ensemble: Electorate) -> bool:
    return ensemble.voting != BOOSTED


def averages_classes(ensemble: Electorate) -> bool:
    return averages(ensemble) and len(ensemble.base) > 1


def own_weights(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    return Ballot(ensemble.members, ensemble.weights[None])


def majority(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    return Ballot(ensemble.members.hardened(), ensemble.weights[None])


def by_distance(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    assert ensemble.locality is not None
    distances = ensemble.locality.distances(matrix)
    return Ballot(ensemble.members, ensemble.locality.shares(distances), distances)


METHODS = {
    BOOSTED: Method(lambda ensemble: not averages(ensemble), own_weights),
    "soft": Method(averages, own_weights),
    "majority": Method(averages_classes, majority),
    "distance": Method(lambda ensemble: averages(ensemble) and ensemble.locality is not None, by_distance),
}
