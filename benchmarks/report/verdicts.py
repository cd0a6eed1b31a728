"""The targets and whether each is met, and the cases that Tallywood loses."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from benchmarks.report.markdown import amount, grouped, times
from benchmarks.report.summary import Summary
from benchmarks.results import Figure

EQUAL_POINTS, EQUAL_ERROR = 0.2, 0.01
"""Speed counts only while the mean accuracy and RMSE are this close to the peers'."""
LOST_POINTS, LOST_ERROR, LOST_LOG_LOSS = 1, 0.03, 0.05
"""On one data set, smaller gaps than these come and go with the split."""

Figures = dict[str, list[Figure]]
"""By suite."""


class Verdict(NamedTuple):
    goal: str
    measured: str
    outcome: str


class Target(NamedTuple):
    title: str
    suite: str
    work: str
    """A pattern."""
    bound: float

    def verdict(self, figures: Figures) -> Verdict | None:
        found = [figure for figure in figures.get(self.suite, []) if fnmatchcase(figure.work, self.work)]
        # A figure whose peers all sat out says nothing.
        found = [figure for figure in found if figure.scores or not figure.others]
        return self.judge(found) if found else None

    def judge(self, figures: list[Figure]) -> Verdict:
        raise NotImplementedError


class Lead(Target):
    """So many times better than the best peer in the mean, never worse, and at equal quality."""

    def judge(self, figures: list[Figure]) -> Verdict:
        summary = Summary(figures)
        faults = {
            "too small a lead": summary.lead < self.bound,
            f"behind on {summary.worst.variant}": summary.worst.lead < 1,
            f"accuracy {summary.accuracy_gap:+.2f} points": summary.accuracy_gap < -EQUAL_POINTS,
            f"RMSE {summary.error_gap:+.1%}": summary.error_gap > EQUAL_ERROR,
        }
        missed = ", ".join(filter(faults.get, faults))
        return Verdict(f"{self.bound:g}×", times(summary.lead), f"**missed**: {missed}" if missed else "met")


class Ceiling(Target):
    """At worst so many times its floor, or so much where it has none."""

    def judge(self, figures: list[Figure]) -> Verdict:
        if figures[0].scores:
            worst = 1 / Summary(figures).worst.lead
            goal, measured = f"{self.bound:g}×", times(worst)
        else:
            worst = max(figure.ours.cost for figure in figures)
            goal, measured = (amount(cost, figures[0].unit) for cost in (self.bound, worst))
        return Verdict(f"at most {goal}", measured, "met" if worst <= self.bound else "**missed**")


TARGETS = [
    Lead("train a random forest", "training", "forest", 3),
    Lead("train extra trees", "training", "extra-trees", 3),
    Lead("train FLT", "training", "flt", 8),
    Lead("train gradient boosting, one thread", "training", "boosting-1-thread", 3),
    Lead("train gradient boosting", "training", "boosting", 3),
    Lead("train AdaBoost", "training", "adaboost", 10),
    Lead("train a rotation forest", "training", "rotation", 10),
    Lead("train an online forest", "training", "online", 10),
    Lead("a forest's file size", "training", "file size", 5),
    Lead("a forest's peak memory in training", "training", "peak memory", 2),
    Lead("predict 100 rows, forest", "prediction", "forest, 100 rows", 3),
    Lead("predict 10,000 rows, forest", "prediction", "forest, 10,000 rows", 3),
    Lead("predict 100 rows, boosting", "prediction", "boosting*, 100 rows", 2),
    Lead("predict 10,000 rows, boosting", "prediction", "boosting*, 10,000 rows", 2),
    Lead("predict 100 rows, imported model", "prediction", "imported, 100 rows", 4),
    Lead("predict 10,000 rows, imported model", "prediction", "imported, 10,000 rows", 4),
    Lead("contributions", "prediction", "contributions*", 2),
    Lead("HTTP, one row from one client", "http", "/predict, 1 row, 1 client", 25),
    Lead("HTTP, one row from 32 clients", "http", "/predict, 1 row, 32 clients", 6),
    Lead("HTTP, 1,000 rows", "http", "/predict, 1,000 rows, 1 client", 4),
    Ceiling("importing 1,000 trees", "http", "import, *", 1),
    Ceiling("a request with votes, over one without", "http", "*with votes*", 3),
    Ceiling("uploading a CSV, over `polars.read_csv`", "http", "*upload*", 3),
    Ceiling("iris, from the training request to a prediction", "http", "iris*", 1),
    Ceiling("one row's p99 while a job trains, over idle", "http", "*p99*", 5),
    Ceiling("a cheap request beside three of the costliest", "http", "the longest wait*", 0.25),
    Ceiling("the API process's memory meanwhile", "http", "the API process*", 1.5e9),
    Ceiling("memory to upload and train on 5 million rows", "http", "peak memory*", 24e9),
]


def losses(figures: Figures) -> Iterator[tuple[str, str, str]]:
    """The suite, the work, and where a peer is ahead."""
    for suite, found in figures.items():
        for work, rivalled in grouped((each for each in found if not each.is_floor), lambda each: each.work).items():
            summary = Summary(rivalled)
            # `prediction` has the same models as `training`.
            lost = list(_costlier(summary))
            lost += [] if suite == "prediction" else _less_accurate(summary)
            if lost:
                yield suite, work, "; ".join(lost)


def _costlier(summary: Summary) -> Iterator[str]:
    return (f"{each.variant}: {times(each.lead)} {each.fastest}" for each in summary.figures if each.lead < 1)


def _less_accurate(summary: Summary) -> Iterator[str]:
    yield from (f"{name}: accuracy {gap:+.1f} points" for name, gap in summary.points.items() if gap < -LOST_POINTS)
    yield from (f"{name}: RMSE {ratio - 1:+.1%}" for name, ratio in summary.errors.items() if ratio > 1 + LOST_ERROR)
    ours, theirs = summary.log_losses
    if ours > theirs * (1 + LOST_LOG_LOSS):
        yield f"mean log loss {ours:.3f} against {theirs:.3f}"
