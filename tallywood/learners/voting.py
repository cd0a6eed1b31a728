"""Voting: models of different kinds, averaged equally or with given weights."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.panel import Panel
from tallywood.ensemble.voting import DYNAMIC_RULES, check_veto
from tallywood.errors import InvalidInput
from tallywood.learners.committee import CommitteeParams, shared_notes
from tallywood.learners.recipe import Fitted
from tallywood.learners.voted import VotingParams, voted
from tallywood.run import Run
from tallywood.tables.examples import Examples


class PanelParams(CommitteeParams, VotingParams):
    weights: list[Annotated[float, Field(ge=0, le=1e100)]] | None = None
    """One for each member, in any unit. By default they are equal."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        count = len(self.estimators)
        if self.weights is not None and (len(self.weights) != count or not any(self.weights)):
            raise InvalidInput(f"weights needs {count} numbers, one for each member and not all 0.", "invalid_params")
        if self.weights and self.voting in ("weighted", *DYNAMIC_RULES):
            raise InvalidInput(
                f'The voting rule "{self.voting}" finds its own weights. Leave out weights, or use "soft".',
                "invalid_params",
            )
        check_veto(self.voting, self.veto_class is not None, self.veto_votes, count)
        return super().resolved(n_features, n_classes)


@voted
def fit(examples: Examples, params: PanelParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    fitted = params.fit_members(examples, run)
    panel = Panel(params.names, tuple(each.ensemble for each in fitted))
    weights = np.array(params.weights or [1.0] * len(panel))
    weights /= weights.sum()
    ensemble = Ensemble(panel, weights, np.zeros(examples.n_outputs), "identity", params.voting)
    return Fitted(ensemble, shared_notes(fitted, weights))
