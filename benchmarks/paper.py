"""The experiment of Armano and Tamponi (2018): FLT against other ensembles, by repeated cross-validation."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
from scipy.stats import rankdata, wilcoxon
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks import data, measure
from benchmarks.contender import Contender, Tallywood
from benchmarks.options import Options
from benchmarks.peers import scikit
from benchmarks.report import markdown
from tallywood.arrays import Floats, Integers
from tallywood.learners.base.tree import UNLIMITED

LARGE_ROWS = 3_000


class OneHotForest(scikit.OneHot, scikit.DefaultForest): ...


class OneHotBagging(scikit.OneHot, scikit.Bagging): ...


class OneHotAdaBoost(scikit.OneHot, scikit.AdaBoost): ...


PUBLISHED: dict[str, Any] = {"centroid_rows": 1}
"""In the paper, each centroid is a training row. As everywhere here, nothing is calibrated."""
METHODS: dict[str, tuple[type[Contender], str, dict[str, Any]]] = {
    "flt": (Tallywood, "flt", PUBLISHED),
    "control": (Tallywood, "flt", PUBLISHED | {"bandwidth": 1e6, "voting": "soft"}),
    "flt-equal-vote": (Tallywood, "flt", PUBLISHED | {"voting": "soft"}),
    "flt-bandwidth-0.25": (Tallywood, "flt", PUBLISHED | {"bandwidth": 0.25}),
    "flt-bandwidth-0.25-equal-vote": (Tallywood, "flt", PUBLISHED | {"bandwidth": 0.25, "voting": "soft"}),
    "flt-bandwidth-4": (Tallywood, "flt", PUBLISHED | {"bandwidth": 4}),
    "flt-gaussian": (Tallywood, "flt", PUBLISHED | {"kernel": "gaussian"}),
    "flt-local-skill": (Tallywood, "flt", PUBLISHED | {"voting": "dynamic_voting"}),
    "flt-rotate": (Tallywood, "flt", PUBLISHED | {"rotate": True}),
    "rotation-forest": (Tallywood, "rotation_forest", {}),
    "forest": (Tallywood, "random_forest", {}),
    "bagging": (Tallywood, "bagging", {}),
    "adaboost": (Tallywood, "adaboost", {"max_depth": UNLIMITED}),
    "extra-trees": (Tallywood, "extra_trees", {}),
    "subspace": (Tallywood, "random_subspace", {}),
    "adaboost-default": (Tallywood, "adaboost", {}),
    "boosting": (Tallywood, "gradient_boosting", {}),
    "online": (Tallywood, "online_forest", {}),
    "voting": (Tallywood, "voting", {}),
    "stacking": (Tallywood, "stacking", {}),
    "sklearn-forest": (OneHotForest, "random_forest", {}),
    "sklearn-bagging": (OneHotBagging, "bagging", {}),
    "sklearn-adaboost": (OneHotAdaBoost, "adaboost", {"max_depth": UNLIMITED}),
}
REFERENCES = ["flt", "control", "sklearn-forest"]


def run(options: Options) -> None:
    methods = options.chosen(METHODS)
    for trees in ([options.trees] if options.trees else [10, 100]) if methods else []:
        note = (
            "Accuracy in percent by stratified cross-validation, the same folds for all. "
            f"Repeats × folds: {options.plan}, or {options.large_plan} from {LARGE_ROWS:,} rows. "
            "scikit-learn gets categories one-hot."
        )
        print(f"\n### {trees} trees\n\n{note}\n\n{markdown.heading(['data', *methods])}", flush=True)
        summarise(methods, np.array(list(cross_validate(options, methods, trees))))


def cross_validate(options: Options, methods: list[str], trees: int) -> Iterator[Floats]:
    with ProcessPoolExecutor(options.threads, get_context("spawn")) as pool:
        for name in data.names(options, data.PAPER):
            examples = data.load(options.folder, name, options.rows).examples
            if not examples.n_classes:
                continue
            rows = np.random.default_rng(0).permutation(len(examples))[: options.rows]
            repeats, n_folds = options.large_plan if len(rows) >= LARGE_ROWS else options.plan
            splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=repeats, random_state=0)
            with warnings.catch_warnings(action="ignore"):  # Some classes have fewer rows than there are folds.
                folds = [(rows[train], rows[test]) for train, test in splitter.split(rows, examples.target[rows])]
            scores = pool.map(partial(score_fold, options, name, methods, trees), range(len(folds)), folds)
            accuracies = np.mean(list(scores), axis=0).round(2)
            print(markdown.row([name, *(f"{accuracy:.2f}" for accuracy in accuracies)]), flush=True)
            yield accuracies


def score_fold(
    options: Options, name: str, methods: list[str], trees: int, seed: int, fold: tuple[Integers, Integers]
) -> list[float]:
    train, test = map(data.load(options.folder, name, options.rows).examples.take, fold)
    accuracies = []
    for kind, algorithm, settings in map(METHODS.__getitem__, methods):
        contender = kind(train, algorithm, settings | {"n_estimators": trees}, 1, seed)
        with warnings.catch_warnings(action="ignore"):  # scikit-learn doubts that 24 classes are classes.
            contender.fit()
        accuracies.append(measure.quality(contender, test).accuracy)
    return accuracies


def summarise(methods: list[str], accuracies: Floats) -> None:
    """`accuracies` is data sets × methods."""
    if not len(accuracies):
        return
    by_method = dict(zip(methods, accuracies.T, strict=True))
    references = [name for name in REFERENCES if name in methods]
    note = "Wins / ties / losses over the data sets, with the p-value of Wilcoxon's signed-rank test, uncorrected."
    columns = ["method", "mean accuracy", "mean rank", *(f"against {name}" for name in references)]
    print(f"\n### Summary\n\n{note}\n\n{markdown.heading(columns)}")
    for name, rank in zip(methods, rankdata(-accuracies, axis=1).mean(axis=0), strict=True):
        records = ["" if other == name else record(by_method[name] - by_method[other]) for other in references]
        print(markdown.row([name, f"{by_method[name].mean():.2f}", f"{rank:.1f}", *records]))


def record(gaps: Floats) -> str:
    chance = wilcoxon(gaps.round(2)).pvalue if gaps.any() else 1.0
    return f"{(gaps > 0).sum()} / {(gaps == 0).sum()} / {(gaps < 0).sum()} (p = {chance:.2g})"
