"""The one trained form: a prediction is link(base + Σ weight × scores), and the votes are the terms of that sum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.numerics import softmax
from tallywood.ensemble.members.base import Members, check_array
from tallywood.ensemble.scaling import Locality
from tallywood.ensemble.voting.competence import Neighbours, Skill
from tallywood.ensemble.voting.rules import METHODS, VETO_RULES, Ballot, Rule, check_veto, obstacle
from tallywood.errors import InvalidInput
from tallywood.run import in_threads
from tallywood.tables.messages import quote

BLOCK_ROWS = 5_000
BLOCK_VOTES = 4_000_000
"""Rows go through in blocks, which keeps them in cache and bounds the memory for weights that vary by row."""
THREAD_VOTES = 100_000
"""Fewer votes than this take less time than starting a thread."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: Members
    weights: Floats
    base: Floats
    link: Literal["identity", "softmax"]
    voting: str
    locality: Locality | None = None
    veto_class: int | None = None
    veto_votes: int = 1
    skill: Skill | None = None
    neighbours: Neighbours | None = None

    def rules(self) -> list[str]:
        """The voting rules that fit."""
        return [name for name in METHODS if obstacle(self, name) is None]

    def predict(self, matrix: Floats, rule: Rule | None = None, threads: int = 1) -> Floats:
        """Rows × outputs: class probabilities, or one value."""
        if len(matrix) == 1:
            return self._predict_block(matrix, rule)
        n_members = len(self.weights)
        per_thread = max(-(-len(matrix) // threads), THREAD_VOTES // n_members, 1)
        size = min(per_thread, BLOCK_ROWS, max(BLOCK_VOTES // n_members, 1))
        if len(matrix) <= size:
            return self._predict_block(matrix, rule)
        blocks = np.array_split(matrix, -(-len(matrix) // size))
        return np.concatenate(in_threads(lambda block: self._predict_block(block, rule), blocks, threads))

    def ballot(self, matrix: Floats, rule: Rule | None = None) -> Ballot:
        """Who votes on these rows, and with what weight."""
        members, weights, distances = self._ballot(matrix, rule)
        if self.locality is not None and distances is None:
            distances = self.locality.distances(matrix)
        return Ballot(members, np.broadcast_to(weights, (len(matrix), len(self.weights))), distances)

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.members.check(categories, n_outputs)
        check_array("the members' weights", self.weights, np.float64, len(self.members))
        check_array("the base scores", self.base, np.float64, n_outputs)
        if not len(self.members) or self.voting not in self.rules():
            raise ValueError("the ensemble has no members, or a voting rule that does not fit it")
        if self.locality is not None:
            self.locality.check(categories, len(self.members))
        if self.skill is not None:
            self.skill.check(len(self.members), n_outputs)
        if self.neighbours is not None:
            self.neighbours.check(self.members, categories)
        check_veto(self.voting, self.veto_class is not None, self.veto_votes, len(self.members))
        if self.veto_class not in (None, *range(n_outputs)):
            raise ValueError("the class of the veto does not exist")

    def _ballot(self, matrix: Floats, rule: Rule | None) -> Ballot:
        rule = self._own_rule if rule is None else self._completed(rule)
        return METHODS[rule.name](self, matrix, rule)

    @cached_property
    def _own_rule(self) -> Rule:
        return self._completed(Rule(self.voting))

    def _completed(self, rule: Rule) -> Rule:
        """With the ensemble's own settings where it has none. Raises InvalidInput if it does not fit."""
        name, veto_class, veto_votes = rule
        if reason := obstacle(self, name):
            raise InvalidInput(
                f"The voting rule {quote(name)} does not fit this model: {reason}. "
                f"Use one of: {', '.join(self.rules())}.",
                "voting_rule_does_not_fit",
            )
        if name in VETO_RULES:
            veto_class = self.veto_class if veto_class is None else veto_class
            veto_votes = veto_votes or self.veto_votes
        check_veto(name, veto_class is not None, veto_votes or 1, len(self.weights))
        return Rule(name, veto_class, veto_votes)

    @cached_property
    def _base_row(self) -> Floats:
        """NumPy adds arrays of one shape in half the time, which a single row notices."""
        return self.base[None]

    def _predict_block(self, matrix: Floats, rule: Rule | None) -> Floats:
        members, weights, _ = self._ballot(matrix, rule)
        totals = members.total(matrix, weights)
        totals += self._base_row
        if self.link == "softmax":
            return softmax(totals)
        # Rounding can carry a unanimous vote just past 1.
        return np.minimum(totals, 1.0, out=totals) if len(self.base) > 1 else totals
