"""Gradient boosted trees (Friedman 2001), with Newton steps on histograms."""

from dataclasses import replace

import numpy as np

from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.voting.rules import BOOSTED
from tallywood.learners.algorithm import Fitted, tree_notes
from tallywood.learners.base.tree import TrainingSet
from tallywood.learners.boosting.objectives import objective_for
from tallywood.learners.boosting.params import FEWEST_ROUNDS, GradientBoostingParams
from tallywood.learners.boosting.rounds import EarlyStopping, boost
from tallywood.learners.boosting.sizing import PILOT_ROWS, SMALL, Pilots, choose_size
from tallywood.learners.calibration import PILOTS, pilot_folds
from tallywood.learners.monotonic import with_directions
from tallywood.metrics import choose_metric
from tallywood.run import Run
from tallywood.splits.splitter import Splitter
from tallywood.tables.preparing.domains import check_target
from tallywood.tables.preparing.examples import Examples


@with_directions
def fit(examples: Examples, params: GradientBoostingParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    if loss := params.measured_loss:
        check_target(loss, "target", examples.target)
        examples = replace(examples, chosen_metric=examples.chosen_metric or choose_metric(None, 0, loss))
    data = TrainingSet.of(examples, run.threads)
    variants, stopping, learns = [params], None, None
    notes: dict[str, object] = {}
    if params.sizes_itself:
        variants, run = _sized(examples, params, run.part(0, 0.5)), run.part(0.5, 1)
        chosen = variants[0].model_dump(include={"n_estimators", "learning_rate"})
        notes["chosen"] = chosen | {"max_leaf_nodes": [each.max_leaf_nodes for each in variants]}
    elif params.early_stopping and (
        fold := Splitter.of(examples).holdout(params.validation_fraction, run.random(PILOTS))
    ):
        stopping = EarlyStopping(data, fold.test, examples.metric, params.n_iter_no_change)
        learns = np.bincount(fold.train, minlength=len(data)) > 0

    objective = objective_for(data, params)
    rounds = boost(data, objective, variants, run, stopping, learns)
    grown = [tree for trees in rounds for tree in trees]
    trees = Trees.join(data.bins, grown, examples.n_outputs, objective.outputs * len(rounds))
    trees = replace(trees, values=trees.values * objective.unit)
    weights = np.full(len(trees), variants[0].learning_rate, np.float64)
    if stopping:
        notes["rounds"] = [{"validation_loss": loss} for loss, _ in stopping.losses]
    ensemble = Ensemble(trees, weights, objective.base, objective.link, BOOSTED, exposure_feature=data.exposure_feature)
    return Fitted(ensemble, tree_notes(grown) | notes)


def _sized(examples: Examples, params: GradientBoostingParams, run: Run) -> list[GradientBoostingParams]:
    if folds := pilot_folds(examples, PILOT_ROWS, run):
        return choose_size(Pilots(examples, folds, run.threads), params, run)
    # With no row to hold out, nothing can be chosen.
    params = params.with_defaults(n_estimators=min(FEWEST_ROUNDS, params.most_rounds), learning_rate=0.1)
    return [params.model_copy(update={"max_leaf_nodes": SMALL}) if params.max_leaf_nodes == "auto" else params]
