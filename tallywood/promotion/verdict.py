"""The reasons, if any, to hold a new model back from callers of the one that is served."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tallywood.metrics import METRICS, Metric, Outcomes, is_worse, p_value
from tallywood.promotion.compatibility import breaking_changes, lost_options
from tallywood.promotion.unseen import Contender, Paired, pair
from tallywood.tables.cells import Cells
from tallywood.tables.messages import counted

SIGNIFICANCE = 0.01
"""Two-sided, and stricter than elsewhere: this test runs at every retraining, and a false alarm stops a release."""
SEED_ALLOWANCE = 0.02
"""Fits also differ by their seeds, which a test on rows cannot see. A gap must pass this share of what is at stake."""
FOLD_ALLOWANCE = 0.1
"""Likewise, for a fit that lacked the rows which it held out, against a model that had its whole table."""
NEXT_TO_NOTHING = 0.1
"""With this share of the served model's skill or less, a model is no better than its baseline."""

SKIPPED = (
    "The test of whether it is worse than the served version was skipped: no labelled rows are known that neither "
    "learnt from. Train with a `validation_dataset` to have later versions tested on it."
)


@dataclass(frozen=True)
class Verdict:
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Tables(NamedTuple):
    """Where labelled rows may be found. Each is read only if it is needed."""

    validation: Callable[[], Cells] | None = None
    """Given with the new model, to measure it on."""
    training: Callable[[], Cells] | None = None
    """What the new model was trained on."""
    earlier_validation: Callable[[], Cells] | None = None
    earlier_training: Callable[[], Cells] | None = None
    """What the served model was trained on."""


def judge(new: Contender, served: Contender, tables: Tables, threads: int = 1) -> Verdict:
    reasons = breaking_changes(new.model, served.model) + _no_better_than_baseline(new, served)
    warnings = lost_options(new.model, served.model)
    recent, earlier = _unseen_rows(new, served, tables, threads)
    worse = _clearly_worse(_metric_of(served), recent, earlier)
    # A model from elsewhere may have learnt the rows. That can only flatter it, so a loss counts and a pass does not.
    is_tested = bool(recent or (earlier and new.fingerprints is not None))
    return Verdict(reasons + worse, warnings if worse or is_tested else [*warnings, SKIPPED])


def _metric_of(contender: Contender) -> Metric:
    model = contender.model
    return replace(model, metric_name=contender.metrics.get("metric", model.metric_name)).metric


def _no_better_than_baseline(new: Contender, served: Contender) -> list[str]:
    metric = _metric_of(new)
    if metric.name == "f1":  # Blind guesses beat every constant's F1.
        metric = METRICS["balanced_accuracy"]
    # Only a model of the same kind of loss has a deviance or a pinball loss.
    served_metric = metric if metric.name in METRICS else _metric_of(served)
    ours, theirs = _skill(metric, new.metrics), _skill(served_metric, served.metrics)
    # The served model's skill must be more than noise, or another seed could tip the balance.
    if not (theirs > served.metrics.get("rows", 1) ** -0.5 and ours <= NEXT_TO_NOTHING * theirs):
        return []
    score, baseline = new.metrics[metric.name], new.metrics[f"baseline_{metric.name}"]
    return [
        f"It does no better than its baseline, which gives every row the same answer: {metric.title} {score:.4g} "
        f"against {baseline:.4g}. The served version does."
    ]


def _skill(metric: Metric, metrics: dict[str, Any]) -> float:
    """0 at the baseline and 1 at a perfect score; NaN if that was not measured."""
    score, baseline = metrics.get(metric.name), metrics.get(f"baseline_{metric.name}")
    if score is None or baseline is None or not _error(metric, baseline):
        return math.nan
    return 1 - _error(metric, score) / _error(metric, baseline)


def _error(metric: Metric, score: float) -> float:
    return score if metric.is_loss else 1 - score


def _unseen_rows(new: Contender, served: Contender, tables: Tables, threads: int) -> tuple[list[Paired], list[Paired]]:
    """Those that came with the new model, and those from before. Its validation rows, if any will do, decide alone."""
    if tables.validation and (rows := pair(new, served, tables.validation(), True, [], threads)):
        return [rows], []
    found: list[Paired] = []

    def add(read: Callable[[], Cells] | None, is_validation: bool) -> None:
        if read and (rows := pair(new, served, read(), is_validation, found, threads)):
            found.append(rows)

    # What the served model learnt from is needed to use anything but validation rows.
    is_known = served.fingerprints is not None
    add(tables.training if is_known and new.out_of_sample is not None else None, False)
    n_recent = len(found)
    add(tables.earlier_validation, True)
    add(tables.earlier_training if is_known and served.out_of_sample is not None else None, False)
    return found[:n_recent], found[n_recent:]


def _clearly_worse(metric: Metric, recent: list[Paired], earlier: list[Paired]) -> list[str]:
    # Better on the new rows and worse on the old ones: the world has changed, and the new model has followed.
    if not (recent or earlier) or any(is_worse(metric, rows.served, rows.new) for rows in recent):
        return []
    served, new = _joined([rows.served for rows in recent + earlier]), _joined([rows.new for rows in recent + earlier])
    constant = metric.baseline(served.target, served.weights, served.n_classes, served.exposure)
    ours, theirs, baseline = (_error(metric, metric.score(rows)) for rows in (new, served, served.answering(constant)))
    # The served model's lead over the baseline would excuse too much where it is nearly perfect.
    at_stake = min(abs(baseline - theirs), 2 * theirs)
    handicapped = max(sum(rows.handicapped for rows in recent + earlier), 0) / len(new.target)
    margin = at_stake * (SEED_ALLOWANCE + FOLD_ALLOWANCE * handicapped)
    if not (ours - theirs > margin and p_value(metric, new, served) < SIGNIFICANCE):
        return []
    return [
        f"It is worse than the served version by more than chance: {metric.title} {metric.score(new):.4g} against "
        f"{metric.score(served):.4g}, on {counted(len(new.target), 'row')} that neither learnt from."
    ]


def _joined(parts: Sequence[Outcomes]) -> Outcomes:
    exposures = [part.exposure for part in parts if part.exposure is not None]
    return Outcomes(
        np.concatenate([part.target for part in parts]),
        np.concatenate([part.predicted for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([np.asarray(part.units) * len(parts) + place for place, part in enumerate(parts)]),
        exposure=np.concatenate(exposures) if exposures else None,
        answers=np.concatenate([part.labels for part in parts]),
    )
