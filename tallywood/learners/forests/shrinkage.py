"""Full trees learn their rows' noise. So leaves are drawn toward their ancestors, as far as held-out rows ask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.engine.forest.shrinkage import shrink_leaves
from tallywood.engine.nodes import LEAF
from tallywood.engine.numerics import softmax
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.trees import Trees
from tallywood.learners.algorithm import Fitted, Params
from tallywood.learners.calibration import (
    FEWEST_MEMBERS_CALIBRATED,
    PILOT_ROWS,
    Scaling,
    fit_scaling,
    pilot_folds,
    run_pilots,
    unseen_rows,
)
from tallywood.metrics import Outcomes, choose_metric
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

STRENGTHS = (0.0, 0.3, 1.2, 5.0, 20.0, 80.0, 320.0, 2_000.0, 1e5)
UNTESTED_STRENGTH = 0.3
"""Where no row can be held out: enough that no class is called impossible."""
PILOT_TREES = 30
PILOT_SHARE = 0.25
"""Of the progress."""
MOST_CLASSES_SHRUNK = 10
"""A shrunk leaf scores every class. With more, that would swell the model and its votes, so only the link adapts."""
SOFTMAX_MARGIN = 0.96
"""A plain average is easier to read, so the softmax has to bring the loss down to this share of its."""
MOST_STRETCH = 1.2
"""An average of many trees leans toward the mean, so a regression's leaves may be spread out this much."""
LEVELS_PER_LOG_ODDS, MOST_LOG_ODDS = 256, 24


class ShrinkageParams(Params):
    shrinkage: Annotated[float, Field(ge=0, le=1e9)] | None = None
    """In rows: a split of that many counts half. By default it is calibrated, or else 0."""
    calibrate: bool | None = None
    """Let held-out rows choose the shrinkage, and how sure the vote is. By default with 20 trees or more."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self.with_defaults(
            calibrate=self.can_shrink() and self.tree_count(n_classes) >= FEWEST_MEMBERS_CALIBRATED
        )
        return super(ShrinkageParams, params).resolved(n_features, n_classes)

    def can_shrink(self) -> bool:
        """Whether the members are trees with scores in their leaves."""
        return True


Shrinking = TypeVar("Shrinking", bound=ShrinkageParams)


def with_calibration(fit: Callable[[Examples, Shrinking, Run], Fitted]) -> Callable[[Examples, Shrinking, Run], Fitted]:
    """Grow a small forest first, to choose the shrinkage and the link of the real one."""

    @wraps(fit)
    def fit_calibrated(examples: Examples, params: Shrinking, run: Run) -> Fitted:
        params = params.resolved(examples.n_features, examples.n_classes)
        if not params.calibrate:
            return fit(examples, params, run)
        if not (folds := pilot_folds(examples, PILOT_ROWS, run)):
            return fit(examples, params.with_defaults(shrinkage=UNTESTED_STRENGTH), run)
        is_open = params.shrinkage is None and params.can_shrink() and examples.n_classes <= MOST_CLASSES_SHRUNK
        strengths = STRENGTHS if is_open else (params.shrinkage or 0.0,)
        n_trees = min(params.tree_count(examples.n_classes), PILOT_TREES, *(len(fold.learnt) for fold in folds))
        small = params.model_copy(update={"n_estimators": n_trees, "shrinkage": 0.0})

        def pilot(learnt: Examples, unseen: Examples, share: Run) -> Floats:
            return _totals_by_strength(fit(learnt, small, share).ensemble, unseen.matrix, strengths)

        unseen, totals = unseen_rows(folds), run_pilots(pilot, folds, run.part(0, PILOT_SHARE))
        best, scaling = (_for_classes if examples.n_classes else _for_values)(totals, strengths, unseen, examples)
        fitted = fit(examples, params.model_copy(update={"shrinkage": strengths[best]}), run.part(PILOT_SHARE, 1))
        ensemble = _scaled(fitted.ensemble, scaling, examples) if scaling else fitted.ensemble
        return replace(fitted, ensemble=ensemble, notes=fitted.notes | {"chosen": {"shrinkage": strengths[best]}})

    return fit_calibrated


def shrunk(trees: Trees, strength: float) -> Trees:
    leaves = np.flatnonzero(trees.feature == LEAF)
    values = shrink_leaves(trees.starts, trees.feature, trees.cover, trees.node_scores(leaves), strength)
    rows = np.arange(len(leaves))
    if trees.width == 2:
        values, rows = _shared_levels(values)
    test = trees.test.copy()
    test[leaves] = rows + (trees.width if trees.width > 1 else 0)
    return replace(trees, test=test, values=values)


def _shared_levels(shares: Floats) -> tuple[Floats, np.ndarray]:
    """Two classes' odds rounded to 0.2%, so that millions of leaves share a few thousand rows that stay in cache."""
    logs = np.log(np.maximum(shares, np.exp(-MOST_LOG_ODDS)))
    levels = np.rint((logs[:, 1] - logs[:, 0] + MOST_LOG_ODDS) * LEVELS_PER_LOG_ODDS).astype(np.intp)
    is_used = np.bincount(levels) > 0
    log_odds = np.flatnonzero(is_used) / LEVELS_PER_LOG_ODDS - MOST_LOG_ODDS
    return 1 / (1 + np.exp(np.outer(log_odds, [1, -1]))), (np.cumsum(is_used) - 1)[levels]


def _totals_by_strength(ensemble: Ensemble, matrix: Floats, strengths: tuple[float, ...]) -> Floats:
    """Rows × strengths × outputs: the vote, had the trees been shrunk by each."""
    weights = ensemble.weigh(matrix).weights if ensemble.voting == "distance" else ensemble.weights[None]
    if strengths == (0.0,):
        return ensemble.members.total(matrix, np.ascontiguousarray(weights))[:, None]
    groups: list[Trees] = []
    ensemble.members.map_trees(lambda trees: groups.append(trees) or trees)  # type: ignore[func-returns-value]
    leaves, first = np.asarray(ensemble.members.leaves(matrix)), 0
    totals = np.zeros((len(matrix), len(strengths), len(ensemble.base)))
    for trees in groups:
        members, first, is_leaf = slice(first, first + len(trees)), first + len(trees), trees.feature == LEAF
        scores = trees.node_scores(np.flatnonzero(is_leaf))
        reached = (np.cumsum(is_leaf) - 1)[leaves[:, members] + trees.starts[:-1]]
        for place, strength in enumerate(strengths):
            values = shrink_leaves(trees.starts, trees.feature, trees.cover, scores, strength)
            totals[:, place] += np.einsum("rt,rto->ro", weights[:, members], values.take(reached, axis=0))
    return totals


def _loss(predicted: Floats, unseen: Examples) -> float:
    return choose_metric(None, unseen.n_classes).loss(Outcomes(unseen.target, predicted, unseen.weights))


def _for_values(
    totals: Floats, strengths: tuple[float, ...], unseen: Examples, learnt: Examples
) -> tuple[int, Scaling | None]:
    best = int(np.argmin([_loss(totals[:, place], unseen) for place in range(len(strengths))]))
    # On a time line the pilot also lags behind any trend, which is no reason to spread the leaves.
    return best, fit_scaling(totals[:, best], unseen, learnt, MOST_STRETCH if learnt.times is None else 1.0)


def _for_classes(
    totals: Floats, strengths: tuple[float, ...], unseen: Examples, learnt: Examples
) -> tuple[int, Scaling | None]:
    """The place of the best strength, and the scaling of a softmax if one is worth having."""
    # Averaged, unshrunk leaves would call the truth impossible wherever no tree votes for it.
    losses = [_loss(totals[:, place], unseen) if strength else np.inf for place, strength in enumerate(strengths)]
    best = int(np.argmin(losses))
    choices: list[tuple[float, int, Scaling | None]] = [(losses[best] * SOFTMAX_MARGIN, best, None)]
    for place in sorted({0, best}):
        scaling = fit_scaling(totals[:, place], unseen, learnt)
        choices.append((_loss(softmax(scaling.apply(totals[:, place])), unseen), place, scaling))
    return min(choices, key=lambda choice: choice[0])[1:]


def _scaled(ensemble: Ensemble, scaling: Scaling, examples: Examples) -> Ensemble:
    if examples.n_classes:
        is_average = ensemble.voting in ("soft", "distance")
        return replace(ensemble, link="softmax", base=scaling.base, scale=scaling.scale) if is_average else ensemble
    stretch = partial(_stretched, scaling=scaling, low=examples.target.min(), high=examples.target.max())
    return replace(ensemble, members=ensemble.members.map_trees(stretch))


def _stretched(trees: Trees, scaling: Scaling, low: float, high: float) -> Trees:
    return replace(trees, values=np.clip(scaling.apply(trees.values), low, high))
