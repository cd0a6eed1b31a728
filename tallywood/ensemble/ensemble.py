"""The one trained form: a prediction is link(base + Σ weight × scores), and the votes are the terms of that sum."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.links import LINKS
from tallywood.ensemble.members.base import Members, check_array
from tallywood.ensemble.voting.centroids import ANONYMOUS_ROWS
from tallywood.ensemble.voting.competence import Competence, Neighbours
from tallywood.ensemble.voting.locality import Locality
from tallywood.ensemble.voting.rules import (
    METHODS,
    Rule,
    Weighting,
    averages,
    check_veto,
    completed,
    obstacle,
    onnx_weights,
)
from tallywood.run import in_threads

BLOCK_ROWS = 5_000
BLOCK_VOTES = 4_000_000
"""Rows go through in blocks, which keeps them in cache and bounds the memory for weights that vary by row."""
THREAD_VOTES = 100_000
"""Fewer votes than this take less time than starting a thread."""
EXPLAINED_NODES_PER_TASK = 5_000_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: Members
    weights: Floats
    base: Floats
    link: str
    """A name in `LINKS`."""
    voting: str
    locality: Locality | None = None
    veto_class: int | None = None
    veto_votes: int = 1
    is_monotonic: bool = False
    """Whether it keeps to monotonic constraints, which no voting rule may then break."""
    competence: Competence | None = None
    neighbours: Neighbours | None = None
    scale: float = 1.0
    """Multiplies the weights of a forest whose vote is calibrated by a softmax."""
    exposure_feature: int | None = None
    """Under the `exp` link, the feature whose logarithm is part of each row's base."""

    def under(self, rule: Rule | None) -> "Ensemble":
        """A calibration holds only for the ensemble's own rule. Another gives its plain average."""
        if rule is None or rule.name == self.voting or self.scale == 1:
            return self
        return replace(self, link="identity", base=np.zeros_like(self.base), scale=1.0)

    def never_negative(self) -> "Ensemble":
        """With its values stopped at 0, if they could go below."""
        return replace(self, link="non_negative") if self.can_be_negative() else self

    def can_be_negative(self) -> bool:
        has_negative_term = min(self.base.min(), self.weights.min()) < 0 or self.members.can_be_negative()
        return self.link == "identity" and bool(has_negative_term)

    def offsets(self, matrix: Floats) -> Floats:
        """Per row, what its exposure adds to the base."""
        return np.zeros(len(matrix)) if self.exposure_feature is None else np.log(matrix[:, self.exposure_feature])

    def rules(self) -> list[str]:
        """The voting rules that fit."""
        return [name for name in METHODS if obstacle(self, name) is None]

    @cached_property
    def holds_rows(self) -> bool:
        """Whether training rows could be worked out from the votes."""
        return (
            (self.locality is not None and self.locality.centroid_rows < ANONYMOUS_ROWS)
            or (self.neighbours is not None and self.neighbours.holds_rows())
            or any(each.holds_rows for each in self.members.submodels())
        )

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

    def weigh(self, matrix: Floats, rule: Rule | None = None) -> Weighting:
        """Who votes on these rows, and with what weight."""
        members, weights, distances = self._weigh(matrix, rule)
        weights = weights * self.under(rule).scale
        if self.locality is not None and distances is None:
            distances = self.locality.distances(matrix)
        return Weighting(members, np.broadcast_to(weights, (len(matrix), len(self.weights))), distances)

    def contributions(
        self, matrix: Floats, outputs: Integers, rule: Rule | None = None, threads: int = 1
    ) -> tuple[Floats, Floats]:
        """Each row's baseline, and rows × features: the trees' Shapley values, summed with the row's vote weights.

        They add up to the row's given output before the link.
        """
        blocks = list(row_blocks(len(matrix), self.members.explained_nodes(), EXPLAINED_NODES_PER_TASK))
        shares = np.empty((len(matrix), matrix.shape[1] + 1))

        def explain(rows: slice) -> None:
            shares[rows] = self.output_contributions(matrix[rows], outputs[rows], rule)
            if self.members.scores_log_odds():
                # So that the class with no score of its own is explained too, by its log-odds against the other.
                shares[rows] -= self.output_contributions(matrix[rows], 1 - outputs[rows], rule)

        in_threads(explain, blocks, threads)
        return shares[:, -1], shares[:, :-1]

    def output_contributions(self, matrix: Floats, outputs: Integers, rule: Rule | None = None) -> Floats:
        """Rows × (features, then the baseline)."""
        members, weights, _ = self.weigh(matrix, rule)
        shares = members.contributions(matrix, weights, outputs)
        shares[:, -1] += self.under(rule).base[outputs]
        if self.exposure_feature is not None:
            shares[:, self.exposure_feature] += self.offsets(matrix)
        return shares

    def onnx_predict(self, graph: Graph, matrix: Tensor) -> Tensor:
        members, weights = onnx_weights(self, graph, matrix)
        totals = graph.add("Mul", members.onnx_total(graph, matrix, weights, len(self.base)), float(self.scale))
        if self.exposure_feature is not None:
            totals = graph.add("Add", totals, graph.add("Log", graph.columns(matrix, [self.exposure_feature])))
        return LINKS[self.link].onnx(graph, graph.add("Add", totals, self.base))

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.members.check(categories, n_outputs)
        check_array("the members' weights", self.weights, np.float64, len(self.members))
        check_array("the base scores", self.base, np.float64, n_outputs)
        if not len(self.members) or self.voting not in self.rules():
            raise ValueError("the ensemble has no members, or a voting rule that does not fit it")
        if self.link not in LINKS or not 0 < self.scale < np.inf:
            raise ValueError("its link is unknown, or its scale out of range")
        if self.exposure_feature not in (None, *range(len(categories) if self.link == "exp" else 0)):
            raise ValueError("its exposure does not exist, or does not fit its link")
        if self.locality is not None:
            self.locality.check(categories, len(self.members))
        if self.competence is not None:
            self.competence.check(len(self.members), n_outputs)
        if self.neighbours is not None:
            self.neighbours.check(self.members, categories)
        check_veto(self.voting, self.veto_class is not None, self.veto_votes, len(self.members))
        if self.veto_class not in (None, *range(n_outputs)):
            raise ValueError("the class of the veto does not exist")

    def _weigh(self, matrix: Floats, rule: Rule | None) -> Weighting:
        rule = self._own_rule if rule is None else completed(self, rule)
        return METHODS[rule.name](self, matrix, rule)

    @cached_property
    def _own_rule(self) -> Rule:
        return completed(self, Rule(self.voting))

    @cached_property
    def _base_row(self) -> Floats:
        """NumPy adds arrays of one shape in half the time, which a single row notices."""
        return self.base[None]

    def _predict_block(self, matrix: Floats, rule: Rule | None) -> Floats:
        members, weights, _ = self._weigh(matrix, rule)
        predicted = self.under(rule).finish(members.total(matrix, weights))
        return predicted if self.exposure_feature is None else predicted * matrix[:, self.exposure_feature, None]

    def finish(self, totals: Floats) -> Floats:
        """From the members' weighted sum, which is overwritten, to the prediction."""
        if self.scale != 1:
            totals *= self.scale
        totals += self._base_row
        # Rounding can carry a unanimous vote for a class just past 1.
        return np.minimum(totals, 1.0, out=totals) if self._averages_classes else LINKS[self.link].apply(totals)

    @cached_property
    def _averages_classes(self) -> bool:
        return self.link == "identity" and len(self.base) > 1 and averages(self)
