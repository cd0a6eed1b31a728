"""A blend of boosting, forests and a linear model, chosen on held-out rows.

The members are added up before the link, so the blend is still one sum, with votes, paths and contributions.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.links import LINKS
from tallywood.ensemble.members.submodels import Submodels
from tallywood.ensemble.voting.rules import BOOSTED, STACKED
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.tree import Count
from tallywood.learners.boosting.params import GradientBoostingParams, trees_per_round
from tallywood.learners.boosting.sizing import Pilots
from tallywood.learners.calibration import PilotFold, Scaling, fit_scaling, pilot_folds, run_pilots, unseen_rows
from tallywood.learners.forests.shrinkage import MOST_CLASSES_SHRUNK
from tallywood.learners.monotonic import MonotonicParams, with_directions
from tallywood.learners.selection.submodel import Submodel, shared_notes
from tallywood.metrics import METRICS, Outcomes, choose_metric
from tallywood.run import Run
from tallywood.splits.splitter import FOLDS
from tallywood.tables.preparing.examples import Examples

CANDIDATES: list[tuple[str, dict[str, Any]]] = [
    ("gradient_boosting", {"max_leaf_nodes": 20}),
    ("gradient_boosting", {"max_leaf_nodes": 5}),
    ("extra_trees", {"max_features": 0.5, "shrinkage": 3.0}),
    ("gradient_boosting", {"max_leaf_nodes": 80}),
    ("linear", {}),
    ("gradient_boosting", {"max_leaf_nodes": 8, "splitter": "random"}),
    ("gradient_boosting", {"max_leaf_nodes": 12, "splitter": "best", "max_features": 0.5, "subsample": 0.8}),
    ("random_forest", {"max_features": 0.3, "shrinkage": 20.0}),
]
"""The most useful first: a large table tries only some."""
FEWEST_CANDIDATES = 4
SEARCH_WORK, FIT_WORK = 40_000_000, 150_000_000
"""In cells × trees to a round, summed over the candidates that are tried, and over those that are fitted."""
PILOT_ROWS, ROWS_TESTED, PILOT_TREES = 20_000, 4_000, 40
MOST_LINEAR_CELLS = 2_000_000
BLEND_STEPS = 10


class AutoParams(MonotonicParams):
    time_budget: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """Caps the seconds for the search, the fit and the evaluation. If it is reached, the clock shapes the model."""
    max_members: Annotated[int, Field(ge=1, le=5)] = 5
    """How many candidates the blend may hold. With 1 the model is the best single candidate."""
    max_trees: Count = 100_000
    """Over all members. By default the service's limit."""

    def within(self, max_trees: int, n_classes: int) -> Self:
        return self.unless_given(max_trees=min(max_trees, self.max_trees))

    def tree_count(self, n_classes: int) -> int:
        return max(self.max_trees, trees_per_round(n_classes))

    def sharing_time(self, share: float) -> Self:
        return self.model_copy(update={"time_budget": self.time_budget and self.time_budget * share})


class Entry(NamedTuple):
    member: Submodel
    scaling: Scaling
    """From what the member gives to a term of the blend."""
    totals: Floats
    """That term on the held-out rows."""
    refit_seconds: float = 0.0


class OutOfTime(Exception):
    pass


@with_directions
def fit(examples: Examples, params: AutoParams, run: Run) -> Fitted:
    started, budget = time.monotonic(), params.time_budget or np.inf
    work = examples.matrix.size * trees_per_round(examples.n_classes)
    n_members = int(
        np.clip(min(FIT_WORK // work, params.max_trees // trees_per_round(examples.n_classes)), 1, params.max_members)
    )
    folds = pilot_folds(examples, PILOT_ROWS, run, ROWS_TESTED, FOLDS)
    constraints = params.model_dump(include=set(MonotonicParams.model_fields), exclude_none=True)
    if not folds:
        boosting = GradientBoostingParams(**constraints).within(params.max_trees, examples.n_classes)
        return Submodel(algorithm="gradient_boosting", params=boosting.model_dump(exclude_unset=True)).fit(
            examples, run
        )

    search = Search(examples, folds, params.max_trees // n_members, run.threads)
    trials = [
        partial(search.attempt, name, given | constraints) for name, given in search.candidates(bool(constraints))
    ]
    entries = list(_in_turn(trials, started + budget / 3, run.part(0, 0.5)))
    weights = choose_blend(search.unseen, entries, n_members, started + budget - time.monotonic())
    heaviest_first = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    heaviest_first.sort(key=lambda place: entries[place].member.algorithm == "linear")
    fits = [partial(_fit_member, entries[place].member, examples) for place in heaviest_first]
    fitted = list(_in_turn(fits, started + budget, run.part(0.5, 1)))

    weights[heaviest_first[len(fitted) :]] = 0
    weights /= weights.sum()
    chosen = heaviest_first[: len(fitted)]
    notes = {"leaderboard": leaderboard(search.unseen, entries, weights)}
    if len(fitted) == 1 and fitted[0].ensemble.voting == BOOSTED:
        return replace(fitted[0], notes=fitted[0].notes | notes)
    blend = _blended([entries[place] for place in chosen], fitted, weights[chosen], examples.n_classes)
    return Fitted(blend, shared_notes(fitted, weights[chosen]) | notes)


def _in_turn(steps: Sequence[Callable[[Run], Any]], deadline: float, run: Run) -> Iterator[Any]:
    """The first step, and as many more as end in time. Each has a seed of its own."""

    def watch_clock(done: float) -> None:
        run.progress((place + done) / len(steps))
        if place and time.monotonic() > deadline:
            raise OutOfTime

    with suppress(OutOfTime):
        for place, step in enumerate(steps):
            watch_clock(0)
            yield step(replace(run, seed=int(run.random(place).integers(2**62)), progress=watch_clock))


def _fit_member(member: Submodel, examples: Examples, run: Run) -> Fitted:
    fitted = member.fit(examples, run)
    return replace(fitted, ensemble=replace(fitted.ensemble, members=fitted.ensemble.members.additive(examples.matrix)))


class Search:
    """Tries candidates on the same held-out rows."""

    def __init__(self, examples: Examples, folds: list[PilotFold], max_trees: int, threads: int) -> None:
        self.examples, self.folds, self.max_trees = examples, folds, max_trees
        self.pilots = Pilots(examples, folds, threads)
        self.unseen = unseen_rows(folds)
        self.rows_learnt = sum(len(fold.learnt) for fold in folds)

    def candidates(self, is_constrained: bool) -> list[tuple[str, dict[str, Any]]]:
        examples = self.examples
        work = self.rows_learnt * examples.n_features * trees_per_round(examples.n_classes)
        planned = CANDIDATES[: max(SEARCH_WORK // work, FEWEST_CANDIDATES)]
        # A linear model cannot keep to monotonic constraints.
        has_linear = not is_constrained and examples.matrix.size <= MOST_LINEAR_CELLS
        return [each for each in planned if each[0] != "linear" or has_linear]

    def attempt(self, algorithm: str, params: dict[str, Any], run: Run) -> Entry:
        started = time.monotonic()
        entry = self._boosting(params, run) if algorithm == "gradient_boosting" else self._other(algorithm, params, run)
        # A real fit has about three times a pilot's trees.
        return entry._replace(refit_seconds=3 * (time.monotonic() - started) * len(self.examples) / self.rows_learnt)

    def _boosting(self, given: dict[str, Any], run: Run) -> Entry:
        n_features, n_classes = self.examples.n_features, self.examples.n_classes
        params = GradientBoostingParams(**given).within(self.max_trees, n_classes).resolved(n_features, n_classes)
        pilot = self.pilots.try_out(params, run)
        params = self.pilots.with_more_leaves(self.pilots.sized(pilot))
        sized = params.model_dump(exclude_defaults=True, exclude={"max_rounds"})
        as_it_is = Scaling(1.0, np.zeros(self.examples.n_outputs))
        return Entry(Submodel(algorithm="gradient_boosting", params=sized), as_it_is, pilot.totals)

    def _other(self, algorithm: str, params: dict[str, Any], run: Run) -> Entry:
        member = small = Submodel(algorithm=algorithm, params=params)
        if algorithm != "linear":
            if self.examples.n_classes > MOST_CLASSES_SHRUNK:
                params = params | {"shrinkage": 0.0}
            member, small = (
                Submodel(
                    algorithm=algorithm,
                    params=params | {"n_estimators": min(trees, self.max_trees), "calibrate": False},
                )
                for trees in (100, PILOT_TREES)
            )

        def pilot(learnt: Examples, unseen: Examples, share: Run) -> Floats:
            ensemble = _fit_member(small, learnt, share).ensemble
            return ensemble.members.total(unseen.matrix, ensemble.weights[None])

        totals = run_pilots(pilot, self.folds, run)
        scaling = fit_scaling(totals, self.unseen, self.examples)
        return Entry(member, scaling, scaling.apply(totals))


def _outcomes(unseen: Examples, totals: Floats) -> Outcomes:
    return Outcomes(unseen.target, LINKS[_link(unseen.n_classes)].apply(totals.copy()), unseen.weights)


def _link(n_classes: int) -> str:
    return "softmax" if n_classes else "identity"


def _losses(unseen: Examples, totals: Floats) -> tuple[float, float]:
    """By the headline metric. The task's default one breaks a tie."""
    outcomes, proper = _outcomes(unseen, totals), choose_metric(None, unseen.n_classes)
    second = proper.loss(outcomes)
    return second if unseen.metric.name == proper.name else float(np.nan_to_num(unseen.metric.loss(outcomes))), second


def choose_blend(unseen: Examples, entries: list[Entry], max_members: int, seconds: float) -> Floats:
    """Add, again and again, the candidate that most lowers the blend's loss (Caruana et al. 2004).

    The first has trees, so that there are paths. Each joins only if all can be fitted in the time that is left.
    """
    costs = np.array([entry.refit_seconds for entry in entries])
    has_trees = np.array([entry.member.algorithm != "linear" for entry in entries])
    picks, totals = np.zeros(len(entries)), np.zeros_like(entries[0].totals)
    allowed = has_trees & (costs <= max(seconds, costs[has_trees].min()))
    for step in range(1, BLEND_STEPS + 1):
        best = min(np.flatnonzero(allowed), key=lambda at: _losses(unseen, (totals + entries[at].totals) / step))
        picks[best] += 1
        totals += entries[best].totals
        taken = picks > 0
        allowed = taken | ((costs + costs[taken].sum() <= seconds) & (taken.sum() < max_members))
    return picks / BLEND_STEPS


def _blended(entries: list[Entry], fitted: list[Fitted], shares: Floats, n_classes: int) -> Ensemble:
    members = tuple(
        replace(
            each.ensemble,
            link="identity",
            voting=STACKED if entry.member.algorithm == "linear" else each.ensemble.voting,
        )
        for entry, each in zip(entries, fitted, strict=True)
    )
    submodels = Submodels(tuple(entry.member.algorithm for entry in entries), members)
    weights = shares * [entry.scaling.scale for entry in entries]
    base = np.einsum("m,mo->o", shares, [entry.scaling.base for entry in entries])
    return Ensemble(submodels, weights, base, _link(n_classes), STACKED)


def leaderboard(unseen: Examples, entries: list[Entry], weights: Floats) -> list[dict[str, Any]]:
    """Best first. These scores chose the winner, so they flatter it; the version's metrics do not."""
    metrics = [METRICS["accuracy" if unseen.n_classes else "rmse"], unseen.metric]
    rows = []
    for entry, weight in sorted(
        zip(entries, weights.tolist(), strict=True), key=lambda pair: _losses(unseen, pair[0].totals)
    ):
        scores = {metric.name: metric.score(_outcomes(unseen, entry.totals)) for metric in metrics}
        defined = {name: score if np.isfinite(score) else None for name, score in scores.items()}
        rows.append(entry.member.model_dump() | defined | {"weight": weight, "seconds": entry.refit_seconds})
    return rows
