"""Voting rules. A rule only chooses the weights and the scores, so under every rule the votes add up."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.scaling import Locality
from tallywood.ensemble.voting.competence import LEAST_ERROR, Neighbours, Skill, shares, top_classes
from tallywood.errors import InvalidInput

BOOSTED = "boosted"
"""The own rule of a boosted ensemble, whose members mean nothing under other weights."""
STACKED = "stacked"
"""The own rule of a stack, whose combiner is folded into its members."""

VETO_RULES = ("veto", "trusted_veto")
DYNAMIC_RULES = ("dynamic_voting", "dynamic_selection", "dynamic_voting_selection")
SKILL_RULES = ("weighted", "trusted_veto", *DYNAMIC_RULES)
FOR_CLASSES_ONLY = ("majority", *VETO_RULES)


class Rule(NamedTuple):
    name: str
    veto_class: int | None = None
    veto_votes: int | None = None
    """Where either is None, the ensemble's own."""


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
    @property
    def veto_class(self) -> int | None: ...
    @property
    def veto_votes(self) -> int: ...
    @property
    def skill(self) -> Skill | None: ...
    @property
    def neighbours(self) -> Neighbours | None: ...


def averages(ensemble: Electorate) -> bool:
    return ensemble.voting not in (BOOSTED, STACKED)


def obstacle(ensemble: Electorate, name: str) -> str | None:
    """Why a rule does not fit an ensemble; None if it does."""
    if name not in METHODS:
        return "there is no such rule"
    if not averages(ensemble) or name in (BOOSTED, STACKED):
        return None if name == ensemble.voting else "its members were not trained to vote that way"
    if name in FOR_CLASSES_ONLY and len(ensemble.base) == 1:
        return "it predicts no classes"
    if name == "distance" and ensemble.locality is None:
        return "its members have no centroids"
    if name in DYNAMIC_RULES and ensemble.neighbours is None:
        return "it keeps no training rows, as it would if trained with this rule as its `voting`"
    if name in SKILL_RULES and ensemble.skill is None:
        return "it has no record on rows that its members did not train on, as it would if trained with this rule"
    return None


def check_veto(name: str, has_class: bool, votes: int, n_members: int) -> None:
    if name in VETO_RULES and not has_class:
        problem = f'The voting rule "{name}" needs veto_class, the class that a veto imposes.'
    elif name not in VETO_RULES and (has_class or votes != 1):
        problem = f'veto_class and veto_votes mean nothing under "{name}". Set voting to "veto" or "trusted_veto".'
    elif not 1 <= votes <= n_members:
        problem = f"veto_votes must be from 1 to the number of members, {n_members:,}."
    else:
        return
    raise InvalidInput(problem, "invalid_veto")


def own_weights(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    return Ballot(ensemble.members, ensemble.weights[None])


def majority(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    return Ballot(ensemble.members.hardened(), ensemble.weights[None])


def by_distance(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    assert ensemble.locality is not None
    distances = ensemble.locality.distances(matrix)
    return Ballot(ensemble.members, ensemble.locality.shares(distances), distances)


def by_skill(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    assert ensemble.skill is not None
    return Ballot(ensemble.members, ensemble.skill.weights[None])


def dynamic(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    """Tsymbal, Pechenizkiy and Cunningham 2006: members count by how well they did near the row."""
    assert ensemble.skill is not None
    assert ensemble.neighbours is not None
    merits = ensemble.neighbours.local_merits(ensemble.members, matrix)
    say = np.fmax(merits if len(ensemble.base) > 1 else 1 / (LEAST_ERROR + np.abs(merits)), 0)
    if rule.name == "dynamic_voting":
        return Ballot(ensemble.members, shares(say))
    n_chosen = 1 if rule.name == "dynamic_selection" else -(-len(ensemble.members) // 2)
    return Ballot(ensemble.members, shares(say, among=_best(merits, ensemble.skill, n_chosen)))


def _best(merits: Floats, skill: Skill, count: int) -> Flags:
    """Each row's best members. Of equal ones, those that are better overall; NaN comes last."""
    overall = np.argsort(-skill.weights, kind="stable")
    ranking = overall[np.argsort(-merits[:, overall], axis=1, kind="stable")[:, :count]]
    chosen = np.zeros(merits.shape, np.bool_)
    np.put_along_axis(chosen, ranking, True, axis=1)
    return chosen


def veto(ensemble: Electorate, matrix: Floats, rule: Rule) -> Ballot:
    """Where a veto holds, the vetoers share the weight equally; elsewhere the ensemble votes as it usually does."""
    usual = ensemble.voting if ensemble.voting not in VETO_RULES else "distance" if ensemble.locality else "soft"
    ballot = METHODS[usual](ensemble, matrix, Rule(usual))
    chosen = top_classes(ensemble.members, matrix, len(ensemble.base))
    vetoers = chosen == rule.veto_class
    holds = vetoers.sum(axis=1) >= rule.veto_votes
    if rule.name == "trusted_veto":
        assert ensemble.skill is not None
        holds &= _more_trusted(vetoers, chosen, ensemble.skill)
    return ballot._replace(weights=np.where(holds[:, None], shares(vetoers), ballot.weights))


def _more_trusted(vetoers: Flags, chosen: Integers, skill: Skill) -> Flags:
    trust = skill.trust[np.arange(len(skill.trust)), chosen]
    return (trust * vetoers).sum(axis=1) > (trust * ~vetoers).sum(axis=1)


METHODS: dict[str, Callable[[Electorate, Floats, Rule], Ballot]] = {
    BOOSTED: own_weights,
    STACKED: own_weights,
    "soft": own_weights,
    "majority": majority,
    "weighted": by_skill,
    "distance": by_distance,
    **dict.fromkeys(DYNAMIC_RULES, dynamic),
    **dict.fromkeys(VETO_RULES, veto),
}
