"""The voting rule of an averaging learner: its parameters, and what it needs to have measured."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Annotated, Self, TypeVar, get_args

import numpy as np
from pydantic import Field

from tallywood.arrays import Flags, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.model import Labels
from tallywood.ensemble.voting.competence import Competence, keep_rows
from tallywood.ensemble.voting.rules import COMPETENCE_RULES, DYNAMIC_RULES, FOR_CLASSES_ONLY, RuleName, check_veto
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted, Params, check_choice
from tallywood.run import Run
from tallywood.splits.splitter import FOLDS, Fold, Splitter
from tallywood.tables.encoding.schema import Label, label_key
from tallywood.tables.preparing.examples import Examples

MOST_ROWS_JUDGED = 10_000
FEWEST_ROWS_JUDGED = 200
MOST_CELLS_JUDGED = 2_000_000
"""Rows × members, or rows × features: this bounds the time to measure competence, and the rows that a model keeps."""
RESERVING = 2**32
"""The piece of a run whose random numbers choose the judged rows; no member has this number."""


class VotingParams(Params):
    voting: RuleName = "soft"
    """How the members' votes are weighed. The dynamic rules keep training rows in the model."""
    veto_class: Label | None = None
    """For `veto` and `trusted_veto`: the class that a veto imposes."""
    veto_votes: Annotated[int, Field(ge=1)] = 1
    """How many members it takes to veto."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        if not n_classes:
            offered = get_args(type(self).model_fields["voting"].annotation)
            check_choice("voting", self.voting, [name for name in offered if name not in FOR_CLASSES_ONLY], n_classes)
        check_veto(self.voting, self.veto_class is not None, self.veto_votes, self.tree_count(n_classes))
        return super().resolved(n_features, n_classes)

    def veto_number(self, classes: Sequence[Label]) -> int | None:
        """The place of `veto_class` among the classes. Raises InvalidInput if it has none."""
        if self.veto_class is None:
            return None
        return Labels(classes, list(map(label_key, classes))).number(self.veto_class, "veto_class")

    def leaves_rows_out(self, n_rows: int) -> bool:
        """Whether each member trains on a sample, so that fitting gives `out_of_bag`."""
        return False


Voting = TypeVar("Voting", bound=VotingParams)


def with_voting_rule(fit: Callable[[Examples, Voting, Run], Fitted]) -> Callable[[Examples, Voting, Run], Fitted]:
    """Make a learner's ensemble ready for the rule that its parameters name."""

    @wraps(fit)
    def fit_for_rule(examples: Examples, params: Voting, run: Run) -> Fitted:
        veto_class = params.veto_number(examples.classes or range(examples.n_classes))
        dynamic = params.voting in DYNAMIC_RULES
        if params.voting not in COMPETENCE_RULES:
            fitted = fit(examples, params, run)
            ensemble = fitted.ensemble
        elif params.leaves_rows_out(len(examples)):
            fitted = fit(examples, params, run)
            ensemble = with_competence(fitted, examples, run, dynamic)
            if ensemble.competence is None:
                raise _too_few_rows(params.voting)
        else:
            fold = _reserve(examples, params.voting, run)
            fitted = replace(fit(examples.take(fold.train), params, run), out_of_bag=None)
            rows = _sample(fold.test, fitted.ensemble, examples, run)
            unseen = np.ones((len(rows), len(fitted.ensemble.members)), np.bool_)
            ensemble = _judged(fitted.ensemble, examples.take(rows), unseen, dynamic)
        return replace(fitted, ensemble=replace(ensemble, veto_class=veto_class, veto_votes=params.veto_votes))

    return fit_for_rule


def with_competence(fitted: Fitted, examples: Examples, run: Run, keeps_rows: bool = False) -> Ensemble:
    """The ensemble with its members' record on their out-of-bag rows, if they have any."""
    ensemble = fitted.ensemble
    if fitted.out_of_bag is None or ensemble.competence is not None:
        return ensemble
    rows = _sample(np.arange(len(examples)), ensemble, examples, run)
    unseen = np.column_stack([fitted.out_of_bag(member)[rows] for member in range(len(ensemble.members))])
    return _judged(ensemble, examples.take(rows), unseen, keeps_rows) if unseen.any() else ensemble


def _judged(ensemble: Ensemble, judged: Examples, unseen: Flags, keeps_rows: bool) -> Ensemble:
    neighbours = keep_rows(ensemble.members, ensemble.locality, judged, unseen) if keeps_rows else None
    return replace(ensemble, competence=Competence.measure(ensemble.members, judged, unseen), neighbours=neighbours)


def _sample(rows: Integers, ensemble: Ensemble, examples: Examples, run: Run) -> Integers:
    most = max(MOST_CELLS_JUDGED // max(len(ensemble.members), examples.n_features), FEWEST_ROWS_JUDGED)
    return np.sort(run.random(RESERVING).choice(rows, min(len(rows), most, MOST_ROWS_JUDGED), replace=False))


def _reserve(examples: Examples, rule: str, run: Run) -> Fold:
    """A fifth of the rows, or less of a large table; not the latest ones, which the members need most."""
    splitter = Splitter.of(replace(examples, times=None))
    folds = splitter.split("holdout", run.random(RESERVING), max(FOLDS, len(examples) // MOST_ROWS_JUDGED)).folds
    if not folds:
        raise _too_few_rows(rule)
    return folds[0]


def _too_few_rows(rule: str) -> InvalidInput:
    return InvalidInput(
        f'The voting rule "{rule}" needs rows that the members did not train on, and this table has too few. '
        'Train on more rows, or with voting "soft".',
        "too_few_rows",
    )
