"""Tallywood in the caller's process."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from benchmarks.interfaces.sample import COMPARED, COMPARED_TREES, FOLDS, TARGET, Sample
from benchmarks.service.servers import environment
from tallywood import RandomForestClassifier
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import compare
from tallywood.analysis.evaluation import evaluate
from tallywood.limits import Limits
from tallywood.predictor import Predictor, load
from tallywood.run import Run, available_threads
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import read_table
from tallywood.training import TrainingSpec, train


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), env=environment(), check=True, capture_output=True)


def run_python(code: str) -> None:
    run(sys.executable, "-c", code)


@dataclass
class Interface:
    served: Sample
    """Its forest answers the calls that need a trained model."""

    def predict(self, sample: Sample, **options: bool) -> object:
        raise NotImplementedError

    def votes(self, sample: Sample) -> None:
        self.predict(sample, votes=True)

    def paths(self, sample: Sample) -> None:
        self.predict(sample, votes=True, paths=True)

    def contributions(self, sample: Sample) -> None:
        self.predict(sample, explain=True)


class Library(Interface):
    """On arrays and typed tables."""

    name = "library"

    @cached_property
    def predictor(self) -> Predictor:
        return load(self.served.model_file)

    def upload(self, sample: Sample) -> None:
        read_table(sample.file, ReadOptions(), Limits())

    def training(self, sample: Sample, **changes: Any) -> None:
        train(sample.table, TrainingSpec(target=TARGET, **sample.forest | changes), Run(), Limits())

    def evaluation(self, sample: Sample) -> None:
        evaluate(self.predictor.model, sample.cells, available_threads())

    def predict(self, sample: Sample, **options: bool) -> Any:
        rows = sample.matrix
        return self.predictor.predictions(rows, **options) if options else self.predictor.predict_proba(rows)

    def scoring(self, sample: Sample) -> None:
        pl.DataFrame(self.predictor.predict_proba(pl.read_csv(sample.file))).write_csv(sample.folder / "scored.csv")

    def comparison(self, sample: Sample) -> None:
        candidates = [Candidate(algorithm=name, params={"n_estimators": COMPARED_TREES}) for name in COMPARED]
        compare(sample.table, Roles(target=TARGET), candidates, FOLDS, 1, Run(), Limits())

    def loading(self, sample: Sample) -> None:
        load(sample.model_file).predict(sample.matrix[:1])

    def start_up(self, sample: Sample) -> None:
        run_python(
            f"import tallywood; tallywood.load({str(sample.model_file)!r}).predict({sample.matrix[:1].tolist()})"
        )


class Estimators(Interface):
    """On pandas frames."""

    name = "estimators"

    def training(self, sample: Sample) -> None:
        RandomForestClassifier(n_estimators=sample.trees).fit(sample.pandas, sample.labels)

    def evaluation(self, sample: Sample) -> None:
        self.served.estimator.score(sample.pandas, sample.labels)

    def predict(self, sample: Sample, **options: bool) -> Any:
        estimator = self.served.estimator
        return estimator.predictions(sample.pandas, **options) if options else estimator.predict_proba(sample.pandas)

    def loading(self, sample: Sample) -> None:
        pickle.loads(sample.pickled).predict(sample.matrix[:1])
