"""Which of several candidates is best on a table, and whether the differences are more than luck."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from tallywood.analysis.candidates import Candidate, Learner, count_features
from tallywood.analysis.metrics import Outcomes, best_constant, main_metric, main_score
from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.splits.splitter import Splitter, on_folds
from tallywood.tables.examples import Examples
from tallywood.tables.prepare import prepare
from tallywood.tables.roles import Roles, plan
from tallywood.tables.table import Column, Table

SIGNIFICANCE = 0.05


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


MOST_CANDIDATES = 20
MOST_FOLDS = 20
MOST_REPEATS = 20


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
    planned = plan(columns, roles, limits)
    for candidate in candidates:
        candidate.learner(count_features(planned, columns), planned.n_classes, limits)


def compare(
    table: Table, roles: Roles, candidates: Sequence[Candidate], folds: int, repeats: int, run: Run, limits: Limits
) -> dict[str, Any]:
    """Cross-validate every candidate on the same folds. The run's seed draws them."""
    check_comparison(table.columns, roles, candidates, folds, repeats, limits)
    prepared = prepare(table, roles, limits)
    examples = prepared.examples
    learners = [candidate.learner(examples.n_features, examples.n_classes, limits) for candidate in candidates]
    splitter = Splitter.of(examples)
    # There is only one way to split by time, and repeating it would add no evidence.
    repeats = 1 if splitter.forward else repeats
    random = np.random.default_rng(run.seed)
    splits = [fold for _ in range(repeats) for fold in splitter.split("cross_validation", random, folds).folds]
    if len(splits) < 2:
        raise InvalidInput("The table has too few independent rows to cross-validate. Add rows.", "too_few_rows")

    score_fold = partial(_score_fold, learners, [candidate.seed for candidate in candidates])
    baselines, scores = np.split(np.transpose(on_folds(score_fold, examples, splits, run)), [1])
    merit = scores if examples.n_classes else -scores
    names, best = _names(candidates), int(merit.mean(axis=1).argmax())
    pairs = list(combinations(range(len(candidates)), 2))
    test_rows = np.mean([len(fold.test) for fold in splits])
    test_share = float(test_rows / np.mean([len(fold.train) for fold in splits]))
    resolution = float(1 / test_rows) if examples.n_classes else 0
    p_values = holm(np.array([corrected_t_test(scores[a] - scores[b], test_share, resolution) for a, b in pairs]))
    matches = [a + b - best for (a, b), p in zip(pairs, p_values, strict=True) if best in (a, b) and p >= SIGNIFICANCE]

    metric = main_metric(examples.n_classes)
    return {
        "metric": metric,
        "folds": len(splits) // repeats,
        "repeats": repeats,
        "held_out": splitter.description,
        "baseline": float(baselines.mean()),
        "candidates": [
            {
                "name": name,
                "algorithm": learner.algorithm.name,
                "params": learner.params.model_dump(mode="json"),
                "mean": float(row.mean()),
                "std": float(row.std(ddof=1)),
                "scores": row.tolist(),
            }
            for name, learner, row in zip(names, learners, scores, strict=True)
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
        "verdict": _verdict(names, best, matches, f"{metric} ({scores[best].mean():.4g})"),
        "warnings": prepared.warnings,
    }


def _score_fold(learners: list[Learner], seeds: list[int], learnt: Examples, unseen: Examples, run: Run) -> list[float]:
    """The score of the best constant, then each learner's."""
    constant = best_constant(learnt.target, learnt.weights, learnt.n_classes)
    predictions = [np.broadcast_to(constant, (len(unseen), len(constant)))]
    for learner, seed in zip(learners, seeds, strict=True):
        ensemble = learner.fit(learnt, replace(run, seed=run.seed ^ seed)).ensemble
        predictions.append(ensemble.predict(unseen.matrix, threads=run.threads))
    return [main_score(Outcomes(unseen.target, predicted, unseen.weights)) for predicted in predictions]


def _names(candidates: Sequence[Candidate]) -> list[str]:
    algorithms = [candidate.algorithm for candidate in candidates]
    return [name if algorithms.count(name) == 1 else f"{name} #{place}" for place, name in enumerate(algorithms, 1)]


def _verdict(names: list[str], best: int, matches: list[int], score: str) -> str:
    beaten = [name for place, name in enumerate(names) if place != best and place not in matches]
    sentences = [f"{names[best]} has the best mean {score}."]
    if beaten:
        sentences.append(f"It is significantly better than {', '.join(beaten)}.")
    if matches:
        rivals = ", ".join(names[place] for place in matches)
        sentences.append(f"Its lead over {rivals} could be chance: these rows do not tell them apart.")
    return " ".join(sentences)
