"""Voting rules. A rule only chooses the weights and the scores, so under every rule the votes add up."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.graph import Graph, Tensor, inexpressible
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.voting.competence import LEAST_ERROR, Competence, shares
from tallywood.errors import InvalidInput
from tallywood.tables.messages import quote

if TYPE_CHECKING:
    from tallywood.ensemble.ensemble import Ensemble

BOOSTED = "boosted"
"""The own rule of a boosted ensemble, whose members mean nothing under other weights."""
STACKED = "stacked"
"""The own rule of a stack, whose combiner is folded into its members."""

RuleName = Literal[
    "soft",
    "majority",
    "weighted",
    "dynamic_voting",
    "dynamic_selection",
    "dynamic_voting_selection",
    "veto",
    "trusted_veto",
]
"""The rules that any averaging algorithm can be trained with."""
VETO_RULES = ("veto", "trusted_veto")
DYNAMIC_RULES = ("dynamic_voting", "dynamic_selection", "dynamic_voting_selection")
ROW_DEPENDENT_RULES = ("distance", *DYNAMIC_RULES, *VETO_RULES)
COMPETENCE_RULES = ("weighted", "trusted_veto", *DYNAMIC_RULES)
FOR_CLASSES_ONLY = ("majority", *VETO_RULES)


class Rule(NamedTuple):
    name: str
    veto_class: int | None = None
    veto_votes: int | None = None
    """Where either is None, the ensemble's own."""


class Weighting(NamedTuple):
    members: Members
    weights: Floats
    """Rows × members; inside a rule, one row may stand for all."""
    distances: np.ndarray | None = None


def averages(ensemble: "Ensemble") -> bool:
    return ensemble.voting not in (BOOSTED, STACKED)


def obstacle(ensemble: "Ensemble", name: str) -> str | None:
    """Why a rule does not fit an ensemble; None if it does."""
    if name not in METHODS:
        return "there is no such rule"
    if not averages(ensemble) or name in (BOOSTED, STACKED):
        return None if name == ensemble.voting else "its members were not trained to vote that way"
    if name in FOR_CLASSES_ONLY and len(ensemble.base) == 1:
        return "it predicts no classes"
    if name in ROW_DEPENDENT_RULES and ensemble.is_monotonic:
        return "weights that differ from row to row would break its monotonic constraints"
    if name == "distance" and ensemble.locality is None:
        return "its members have no centroids"
    if name in DYNAMIC_RULES and ensemble.neighbours is None:
        return "it keeps no training rows, as it would if trained with this rule as its `voting`"
    if name in COMPETENCE_RULES and ensemble.competence is None:
        return "it has no record on rows that its members did not train on, as it would if trained with this rule"
    return None


def completed(ensemble: "Ensemble", rule: Rule) -> Rule:
    """With the ensemble's own settings where it has none. Raises InvalidInput if it does not fit."""
    name, veto_class, veto_votes = rule
    if reason := obstacle(ensemble, name):
        raise InvalidInput(
            f"The voting rule {quote(name)} does not fit this model: {reason}. "
            f"Use one of: {', '.join(ensemble.rules())}.",
            "voting_rule_does_not_fit",
        )
    if name in VETO_RULES:
        veto_class = ensemble.veto_class if veto_class is None else veto_class
        veto_votes = veto_votes or ensemble.veto_votes
    check_veto(name, veto_class is not None, veto_votes or 1, len(ensemble.weights))
    return Rule(name, veto_class, veto_votes)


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


def own_weights(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    return Weighting(ensemble.members, ensemble.weights[None])


def majority(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    return Weighting(ensemble.members.hardened(), ensemble.weights[None])


def by_distance(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    assert ensemble.locality is not None
    distances = ensemble.locality.distances(matrix)
    return Weighting(ensemble.members, ensemble.locality.shares(distances), distances)


def by_competence(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    assert ensemble.competence is not None
    return Weighting(ensemble.members, ensemble.competence.weights[None])


def dynamic(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    """Tsymbal, Pechenizkiy and Cunningham 2006: members count by how well they did near the row."""
    assert ensemble.competence is not None
    assert ensemble.neighbours is not None
    merits = ensemble.neighbours.local_merits(ensemble.members, matrix)
    say = np.fmax(merits if len(ensemble.base) > 1 else 1 / (LEAST_ERROR + np.abs(merits)), 0)
    if rule.name == "dynamic_voting":
        return Weighting(ensemble.members, shares(say))
    n_chosen = 1 if rule.name == "dynamic_selection" else -(-len(ensemble.members) // 2)
    return Weighting(ensemble.members, shares(say, among=_best(merits, ensemble.competence, n_chosen)))


def _best(merits: Floats, competence: Competence, count: int) -> Flags:
    """Each row's best members. Of equal ones, those that are better overall; NaN comes last."""
    overall = np.argsort(-competence.weights, kind="stable")
    ranking = overall[np.argsort(-merits[:, overall], axis=1, kind="stable")[:, :count]]
    chosen = np.zeros(merits.shape, np.bool_)
    np.put_along_axis(chosen, ranking, True, axis=1)
    return chosen


def veto(ensemble: "Ensemble", matrix: Floats, rule: Rule) -> Weighting:
    """Where a veto holds, the vetoers share the weight equally; elsewhere the ensemble votes as it usually does."""
    usual = ensemble.voting if ensemble.voting not in VETO_RULES else "distance" if ensemble.locality else "soft"
    weighting = METHODS[usual](ensemble, matrix, Rule(usual))
    chosen = ensemble.members.top_classes(matrix, len(ensemble.base))
    vetoers = chosen == rule.veto_class
    holds = vetoers.sum(axis=1) >= rule.veto_votes
    if rule.name == "trusted_veto":
        assert ensemble.competence is not None
        holds &= _more_trusted(vetoers, chosen, ensemble.competence)
    return weighting._replace(weights=np.where(holds[:, None], shares(vetoers), weighting.weights))


def _more_trusted(vetoers: Flags, chosen: Integers, competence: Competence) -> Flags:
    trust = competence.trust[np.arange(len(competence.trust)), chosen]
    return (trust * vetoers).sum(axis=1) > (trust * ~vetoers).sum(axis=1)


def onnx_weights(ensemble: "Ensemble", graph: Graph, matrix: Tensor) -> tuple[Members, Tensor]:
    """The members that vote by the ensemble's own rule, and their weights."""
    name = ensemble.voting
    if name in (*DYNAMIC_RULES, *VETO_RULES):
        raise inexpressible(f"the export has no form of the voting rule {quote(name)}", 'Train with voting "soft"')
    if name == "distance" and ensemble.locality:
        return ensemble.members, ensemble.locality.onnx_weights(graph, matrix)
    # The other rules read no rows.
    members, weights, _ = METHODS[name](ensemble, np.empty((0, 0)), Rule(name))
    return members, graph.constant(weights)


METHODS: dict[str, Callable[["Ensemble", Floats, Rule], Weighting]] = {
    BOOSTED: own_weights,
    STACKED: own_weights,
    "soft": own_weights,
    "majority": majority,
    "weighted": by_competence,
    "distance": by_distance,
    **dict.fromkeys(DYNAMIC_RULES, dynamic),
    **dict.fromkeys(VETO_RULES, veto),
}
