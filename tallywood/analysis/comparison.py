"""Which of several candidates is best on a table, and whether the differences are more than luck."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from tallywood.analysis.candidates import Candidate, Learner, count_features
from tallywood.analysis.measures import figure
from tallywood.analysis.subjects import Subjects
from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.features.encoding import prepare_encoded
from tallywood.limits import Limits
from tallywood.metrics import SIGNIFICANCE, Loss, Metric, Outcomes
from tallywood.metrics.catalog import metric_of
from tallywood.metrics.significance import proofs_of_skill
from tallywood.run import Run
from tallywood.splits.splitter import Fold, Splitter, on_folds
from tallywood.tables.messages import quote
from tallywood.tables.preparing.domains import check_target
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.roles import Roles, check_exposure_column, plan
from tallywood.tables.table import Column, Table

MOST_CANDIDATES = 20
MOST_FOLDS = 20
MOST_REPEATS = 20


class _SharedRoles(Roles):
    """With the loss whose metric judges all candidates."""

    judging: Loss | None

    @property
    def loss(self) -> Loss | None:
        return self.judging


def _shared_roles(roles: Roles, candidates: Sequence[Candidate]) -> Roles:
    """Candidates of different losses go by RMSE, unless `metric` asks for that of the first that has its own."""
    losses, given = [each.loss for each in candidates], roles.model_dump(include=set(Roles.model_fields))
    own = [loss for loss in losses if loss]
    if own and len(set(losses)) > 1:
        given["metric"] = roles.metric or "rmse"
    fitting = [loss for loss in own if metric_of(loss).name == roles.metric]
    return _SharedRoles(**given, judging=next(iter(fitting + own), None))


def check_comparison(
    columns: list[Column], roles: Roles, candidates: Sequence[Candidate], folds: int, repeats: int, limits: Limits
) -> None:
    """Raise InvalidInput for whatever can be known without the rows."""
    for name, count, least, most in (
        ("candidates", len(candidates), 2, MOST_CANDIDATES),
        ("folds", folds, 2, MOST_FOLDS),
        ("repeats", repeats, 1, MOST_REPEATS),
    ):
        if not least <= count <= most:
            raise InvalidInput(f"A comparison takes {least} to {most} {name}, not {count}.", "invalid_comparison")
    planned = plan(columns, _shared_roles(roles, candidates), limits)
    for candidate in candidates:
        learner = candidate.learner(count_features(planned, columns), planned.n_classes, limits)
        learner.check_constraints(planned, columns, roles)
        if roles.exposure_column is not None:
            check_exposure_column(roles.exposure_column, "number", candidate.loss)


def compare(
    table: Table, roles: Roles, candidates: Sequence[Candidate], folds: int, repeats: int, run: Run, limits: Limits
) -> dict[str, Any]:
    """Cross-validate every candidate on the same folds. The run's seed draws them."""
    check_comparison(table.columns, roles, candidates, folds, repeats, limits)
    prepared = prepare_encoded(table, _shared_roles(roles, candidates), limits)
    for candidate in candidates:
        check_target(candidate.loss, roles.target, prepared.examples.target, prepared.rows)
    splitter = Splitter.of(prepared.examples)
    examples = splitter.examples
    learners = [candidate.learner(examples.n_features, examples.n_classes, limits) for candidate in candidates]
    metric, warnings = _common_metric(learners, examples)
    # There is only one way to split by time, and repeating it would add no evidence.
    repeats = 1 if splitter.forward else repeats
    random = np.random.default_rng(run.seed)
    splits = [fold for _ in range(repeats) for fold in splitter.folds(folds, random)]
    by_metric = _cross_validate(learners, [candidate.seed for candidate in candidates], metric, examples, splits, run)
    scored = by_metric[0]
    scores = scored.candidates

    names, best = _names(candidates), int((metric.sign * scores).mean(axis=1).argmin())
    pairs = list(combinations(range(len(candidates)), 2))
    p_values = holm(np.array([scored.p_value(scores[a] - scores[b]) for a, b in pairs]))
    matches = [a + b - best for (a, b), p in zip(pairs, p_values, strict=True) if best in (a, b) and p >= SIGNIFICANCE]
    skilled = [all(each.beats_baseline(place) for each in by_metric) for place in range(len(candidates))]
    subjects = Subjects.find(table, roles, replace(prepared, examples=examples), random)
    return {
        "metric": metric.name,
        "folds": len(splits) // repeats,
        "repeats": repeats,
        "held_out": splitter.description,
        "time_column": prepared.time_column,
        "baseline": float(scored.baseline.mean()),
        "candidates": [
            {
                "name": name,
                "algorithm": learner.algorithm.name,
                "params": learner.params.model_dump(mode="json"),
                "mean": float(row.mean()),
                "std": float(row.std(ddof=1)),
                "scores": row.tolist(),
                "beats_baseline": has_skill,
            }
            for name, learner, row, has_skill in zip(names, learners, scores, skilled, strict=True)
        ],
        "pairs": [
            {
                "first": names[a],
                "second": names[b],
                "difference": float((scores[a] - scores[b]).mean()),
                "p_value": p_value,
                "significant": p_value < SIGNIFICANCE,
            }
            for (a, b), p_value in zip(pairs, p_values.tolist(), strict=True)
        ],
        "best": names[best],
        "verdict": _verdict(names, best, matches, skilled, scored),
        "warnings": prepared.warnings + warnings + _subject_warnings(subjects),
    }


def _common_metric(learners: list[Learner], examples: Examples) -> tuple[Metric, list[str]]:
    """All are judged alike, so class weights count only if all have the same."""
    first, *others = (learner.class_weights(examples) for learner in learners)
    if any(weights != first for weights in others):
        return examples.metric, ["The candidates differ in `class_weight`, so all are judged without class weights."]
    return examples.metric.weighing(list(first.values())) if first else examples.metric, []


@dataclass(frozen=True, eq=False)
class _FoldScores:
    metric: Metric
    baseline: Floats
    candidates: Floats
    """Candidates × folds."""
    test_rows: float
    train_rows: float

    def p_value(self, differences: Floats) -> float:
        resolution = 0 if self.metric.is_loss else 1 / self.test_rows
        return corrected_t_test(differences, self.test_rows / self.train_rows, resolution)

    def beats_baseline(self, candidate: int) -> bool:
        differences = self.candidates[candidate] - self.baseline
        return bool(self.metric.sign * differences.mean() < 0 and self.p_value(differences) < SIGNIFICANCE)


def _cross_validate(
    learners: list[Learner], seeds: list[int], metric: Metric, examples: Examples, folds: list[Fold], run: Run
) -> list[_FoldScores]:
    """By the headline metric first. A fold that leaves it undefined does not count."""
    metrics = proofs_of_skill(metric)
    scored = on_folds(partial(_score_fold, learners, seeds, metrics), examples, folds, run)
    scored = [scores for scores in scored if not np.isnan(scores).any()]
    if len(scored) < 2:
        raise InvalidInput(
            f"The table has too few independent rows to cross-validate its {metrics[0].title}. Add rows.",
            "too_few_rows",
        )
    sizes = np.mean([(len(fold.test), len(fold.train)) for fold in folds], axis=0).tolist()
    by_metric = zip(metrics, np.transpose(scored), strict=True)
    return [_FoldScores(metric, scores[0], scores[1:], *sizes) for metric, scores in by_metric]


def _score_fold(
    learners: list[Learner], seeds: list[int], metrics: list[Metric], learnt: Examples, unseen: Examples, run: Run
) -> Floats:
    """By each metric, the score of the best constant and then each learner's."""
    constant = metrics[0].baseline(learnt.target, learnt.weights, learnt.n_classes, learnt.exposure)
    predictions = [np.outer(np.ones(len(unseen)) if unseen.exposure is None else unseen.exposure, constant)]
    for learner, seed in zip(learners, seeds, strict=True):
        ensemble = learner.fit(learnt, replace(run, seed=run.seed ^ seed)).ensemble
        predictions.append(ensemble.predict(unseen.matrix, threads=run.threads))
    outcomes = [Outcomes(unseen.target, predicted, unseen.weights) for predicted in predictions]
    return np.array([[metric.score(each) for metric in metrics] for each in outcomes])


def corrected_t_test(differences: Floats, test_share: float, resolution: float = 0) -> float:
    """Nadeau and Bengio's two-sided p-value, which allows for the overlap of the training sets.

    `test_share` is test rows per training row; at 0 this is Student's paired test. `resolution` is the smallest
    step of a score: folds that happen to differ by the same step are no proof of a variance of zero.
    """
    from scipy.special import stdtr

    variance = max(differences.var(ddof=1), resolution**2 / 4)
    if not variance:
        return float(not differences.any())
    t = abs(differences.mean()) / np.sqrt(variance * (1 / len(differences) + test_share))
    return float(2 * stdtr(len(differences) - 1, -t))


def holm(p_values: Floats) -> Floats:
    """P-values raised so that the chance of any false finding among them stays at the level tested."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _names(candidates: Sequence[Candidate]) -> list[str]:
    algorithms = [candidate.algorithm for candidate in candidates]
    return [name if algorithms.count(name) == 1 else f"{name} #{place}" for place, name in enumerate(algorithms, 1)]


def _verdict(names: list[str], best: int, matches: list[int], skilled: list[bool], scored: _FoldScores) -> str:
    sentences = [f"{names[best]} has the best mean {scored.metric.title} ({figure(scored.candidates[best].mean())})."]
    if beaten := [name for place, name in enumerate(names) if place != best and place not in matches]:
        sentences.append(f"It is significantly better than {', '.join(beaten)}.")
    if matches:
        rivals = ", ".join(names[place] for place in matches)
        sentences.append(f"Its lead over {rivals} could be chance: these rows do not tell them apart.")
    if unskilled := [name for name, has_skill in zip(names, skilled, strict=True) if not has_skill]:
        who = ", ".join(unskilled) if any(skilled) else "Every candidate"
        baseline = figure(scored.baseline.mean())
        sentences.append(f"{who} did no better than the baseline, a constant answer ({baseline}), beyond chance.")
    return " ".join(sentences)


def _subject_warnings(subjects: Subjects | None) -> list[str]:
    if subjects is None:
        return []
    column = quote(subjects.column)
    return [
        f"Rows repeat each {column}, so these scores hold for those that a model has seen. "
        f"To compare on new ones, set `group_column` to {column}."
    ]
