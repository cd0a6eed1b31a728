"""The best model within a time budget: candidates are tried on held-out rows, and the best blend is kept."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.submodels import Submodels
from tallywood.learners.algorithm import Fitted
from tallywood.learners.monotonic import MonotonicParams, with_directions
from tallywood.learners.selection.submodel import Submodel, score_submodels, shared_notes
from tallywood.run import Run
from tallywood.splits.splitter import Fold, Method, Splitter, on_folds, tested_rows
from tallywood.tables.examples import Examples

SMALL_TABLE = 3_000
MOST_TREES = 20_000
"""Per candidate, so that boosting on hundreds of classes cannot make a model too large to serve."""
MOST_LINEAR_CELLS = 300_000
"""A linear model's fit cannot be stopped at a deadline."""


def _boosting(rounds: int, rate: float, leaves: int, **others: Any) -> tuple[str, dict[str, Any]]:
    return "gradient_boosting", {"n_estimators": rounds, "learning_rate": rate, "max_leaf_nodes": leaves, **others}


SMALL_FIRST: list[tuple[str, dict[str, Any]]] = [
    ("random_forest", {}),
    ("linear", {}),
    _boosting(200, 0.05, 8, max_features=0.5, subsample=0.8, min_samples_leaf=5, l2_regularization=1),
    ("extra_trees", {"n_estimators": 200}),
    ("flt", {"rotate": True}),
    ("naive_bayes", {}),
    _boosting(300, 0.1, 3, min_samples_leaf=5, l2_regularization=1),
    ("rotation_forest", {}),
    ("flt", {}),
    ("linear", {"alpha": 0.03}),
    ("linear", {"alpha": 30}),
    ("adaboost", {}),
    ("flt", {"rotate": True, "splitter": "random", "n_estimators": 200}),
    _boosting(800, 0.03, 12, max_features=0.3, subsample=0.7, min_samples_leaf=3),
    ("bagging", {"estimator": "model_tree", "n_estimators": 20}),
    ("random_forest", {"min_samples_leaf": 5, "max_features": 0.5}),
]

LARGE_FIRST: list[tuple[str, dict[str, Any]]] = [
    ("random_forest", {"n_estimators": 20, "min_samples_leaf": 2}),
    _boosting(100, 0.1, 31, l2_regularization=1),
    _boosting(1000, 0.05, 48, max_features=0.6, l2_regularization=1, early_stopping=True, n_iter_no_change=30),
    ("flt", {}),
    _boosting(300, 0.05, 16, max_features=0.6, l2_regularization=1),
    ("extra_trees", {"max_features": 0.6}),
    _boosting(600, 0.06, 127, max_features=0.6, min_samples_leaf=10),
    ("flt", {"rotate": True}),
    ("random_forest", {"min_samples_leaf": 5, "max_features": 0.4}),
    _boosting(1500, 0.05, 8, max_features=0.6, subsample=0.8),
    ("linear", {}),
]


def candidates_for(examples: Examples) -> list[Submodel]:
    """The candidates for a table of this size, less whatever does not fit its task."""
    n_classes = examples.n_classes
    unfit = {"model_tree" if n_classes else "naive_bayes"}
    if examples.matrix.size > MOST_LINEAR_CELLS:
        unfit.add("linear")
    tried = SMALL_FIRST if len(examples) <= SMALL_TABLE else LARGE_FIRST
    members = [
        Submodel(algorithm=name, params=params) for name, params in tried if params.get("estimator", name) not in unfit
    ]
    return [member for member in members if member.parsed(n_classes)[1].tree_count(n_classes) <= MOST_TREES]


def under_constraints(candidates: list[Submodel], params: MonotonicParams, n_classes: int) -> list[Submodel]:
    """Those that can keep to the monotonic constraints, each told to. A blend of them keeps to them too."""
    if not params.constraints:
        return candidates
    given = params.model_dump(include=set(MonotonicParams.model_fields), exclude_none=True)
    able = [member for member in candidates if isinstance(member.parsed(n_classes)[1], MonotonicParams)]
    return [member.model_copy(update={"params": member.params | given}) for member in able]


BLEND_STEPS = 20


class AutoParams(MonotonicParams):
    time_budget: Annotated[float, Field(gt=0, le=86_400)] = 20
    """Seconds for the search, the final fit and the evaluation together. It ends sooner once all is tried."""
    max_members: Annotated[int, Field(ge=1, le=5)] = 5
    """How many candidates the blend may hold. With 1 the model is the best single candidate."""

    def tree_count(self, n_classes: int) -> int:
        """`MOST_TREES` bounds the candidates."""
        return self.max_members

    def sharing_time(self, share: float) -> Self:
        return self.model_copy(update={"time_budget": self.time_budget * share})


class Entry(NamedTuple):
    member: Submodel
    predictions: Floats
    """On the held-out rows."""
    refit_seconds: float


class OutOfTime(Exception):
    pass


@with_directions
def fit(examples: Examples, params: AutoParams, run: Run) -> Fitted:
    deadline = time.time() + params.time_budget
    candidates = under_constraints(candidates_for(examples), params, examples.n_classes)
    method: Method = "cross_validation" if len(examples) <= SMALL_TABLE else "holdout"
    folds = Splitter.of(examples).split(method, run.random()).folds
    if not folds:
        return candidates[0].fit(examples, run)
    unseen = examples.take(tested_rows(folds))
    quiet = replace(run, progress=lambda _: run.progress(min(1 - (deadline - time.time()) / params.time_budget, 1)))
    entries, weights = [try_candidate(candidates[0], examples, folds, np.inf, quiet)], np.ones(1)
    for member in candidates[1:]:
        refits = sum(entry.refit_seconds for entry, weight in zip(entries, weights, strict=True) if weight)
        with suppress(OutOfTime):
            entries.append(try_candidate(member, examples, folds, deadline - refits, quiet))
            weights = choose_blend(unseen, entries, params.max_members, deadline - time.time())

    heaviest_first = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    fitted = fit_until([entries[place].member for place in heaviest_first], examples, deadline, quiet)
    chosen = heaviest_first[: len(fitted)]
    weights[heaviest_first[len(fitted) :]] = 0
    weights /= weights.sum()
    notes = {"leaderboard": leaderboard(unseen, entries, weights)}
    if len(fitted) == 1:
        return replace(fitted[0], notes=fitted[0].notes | notes)
    submodels = Submodels(
        tuple(entries[place].member.algorithm for place in chosen), tuple(each.ensemble for each in fitted)
    )
    blend = Ensemble(submodels, weights[chosen], np.zeros(examples.n_outputs), "identity", "soft")
    return Fitted(blend, shared_notes(fitted, weights[chosen]) | notes)


def try_candidate(member: Submodel, examples: Examples, folds: list[Fold], deadline: float, run: Run) -> Entry:
    """Gives up as soon as it is clear that the folds and a fit on all rows would pass the deadline."""
    started = time.time()
    refit_share = len(examples) / sum(len(fold.train) for fold in folds)
    allowed = (deadline - started) / (1 + refit_share)
    per_fold = allowed / -(-len(folds) // run.threads)

    def predict_fold(learnt: Examples, unseen: Examples, share: Run) -> Floats:
        began = time.time()

        def keep_pace(done: float) -> None:
            run.progress(done)
            # The first pieces also pay for binning, so they get some slack.
            if time.time() - began > per_fold * min(done + 0.1, 1):
                raise OutOfTime

        keep_pace(0)
        ensemble = member.fit(learnt, Run(share.seed, share.threads, keep_pace)).ensemble
        return ensemble.predict(unseen.matrix, threads=share.threads)

    predictions = np.concatenate(on_folds(predict_fold, examples, folds, run))
    return Entry(member, predictions, (time.time() - started) * refit_share)


def fit_until(members: list[Submodel], examples: Examples, deadline: float, run: Run) -> list[Fitted]:
    """The first member, and as many more as end in time: how long a fit on all rows takes was only an estimate."""

    def watch_clock(done: float) -> None:
        run.progress(done)
        if time.time() > deadline:
            raise OutOfTime

    fitted = [members[0].fit(examples, run)]
    with suppress(OutOfTime):
        for member in members[1:]:
            fitted.append(member.fit(examples, replace(run, progress=watch_clock)))
    return fitted


def choose_blend(unseen: Examples, entries: list[Entry], max_members: int, seconds: float) -> Floats:
    """Add, again and again, the candidate that most lowers the blend's squared error (Caruana et al. 2004).

    The best single one is always taken. Others join only if all can be fitted again in the time that is left.
    """
    truth = np.eye(unseen.n_classes)[unseen.target.astype(np.int64)] if unseen.n_classes else unseen.target[:, None]
    scale = np.sqrt(unseen.weights / unseen.weights.max())[:, None]
    errors = np.stack([((entry.predictions - truth) * scale).ravel() for entry in entries])
    errors /= np.abs(errors).max() or 1.0
    products = np.einsum("ar,br->ab", errors, errors)
    costs = np.array([entry.refit_seconds for entry in entries])
    picks = np.zeros(len(entries))
    for _ in range(BLEND_STEPS):
        taken = picks > 0
        affordable = (costs + costs[taken].sum() <= seconds) & (taken.sum() < max_members) | ~taken.any()
        picks[np.where(taken | affordable, 2 * products @ picks + products.diagonal(), np.inf).argmin()] += 1
    return picks / BLEND_STEPS


def leaderboard(unseen: Examples, entries: list[Entry], weights: Floats) -> list[dict[str, Any]]:
    """Best first. These scores chose the winner, so they flatter it; the version's metrics do not."""
    scores, _ = score_submodels(unseen, np.stack([entry.predictions for entry in entries], axis=1))
    metric = "accuracy" if unseen.n_classes else "rmse"
    return [
        entries[place].member.model_dump()
        | {metric: float(scores[place]), "weight": float(weights[place]), "seconds": entries[place].refit_seconds}
        for place in np.argsort(-scores if unseen.n_classes else scores, kind="stable")
    ]
