"""One LightGBM model in every runtime that takes it: predicting, serving, and the time that importing takes."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import tallywood
from benchmarks import data, library, measure
from benchmarks.contender import Contender, Tallywood
from benchmarks.options import Options
from benchmarks.peers.libraries import LightGbm
from benchmarks.peers.runtimes import ConvertedBoosting, IntelBoosting, OnnxBoosting, Tl2cgenBoosting
from benchmarks.peers.servers import mlserver, tensor
from benchmarks.report.markdown import counted
from benchmarks.results import Figure, Score
from benchmarks.service import servers
from benchmarks.service.servers import predict_path
from benchmarks.service.throughput import TRAFFIC, seconds_per_request
from tallywood.arrays import Floats
from tallywood.tables.preparing.examples import Examples

TABLE = "california_housing"
ROUNDS, LEAVES, TRAINING_ROWS = 300, 63, 8_000
BATCHES = (100, 10_000)
IMPORTED_TREES = 1_000
SAME_ANSWERS = 0.99
"""The share of rows on which a runtime must agree with LightGBM. Those in single precision may round a threshold."""


class Converted(ConvertedBoosting):
    name = Tallywood.name

    def fit(self) -> None:
        super().fit()
        self.model = tallywood.convert(self.model, n_jobs=self.threads)

    def encode(self, matrix: Floats) -> Floats:
        return matrix

    def predict(self, rows: Floats) -> Floats:
        return self.model.predict_proba(rows) if self.train.n_classes else self.model.predict(rows)


def _fitted(kind: type[Contender], train: Examples, rounds: int) -> Contender:
    """LightGBM trains the same trees for each kind."""
    contender: Any = kind(train, "gradient_boosting", {"n_estimators": rounds}, threads=1)
    contender.settings = lambda: {"num_leaves": LEAVES, "deterministic": True, "force_col_wise": True}
    contender.fit()
    return contender


def _table(options: Options) -> tuple[str, Examples, Examples]:
    """With no missing cells, which JSON tensors lack, and with numbers that single precision holds."""
    name = data.names(options, [TABLE, "generated_regression"])[0]
    train, test = (
        replace(each, matrix=np.nan_to_num(each.matrix).astype(np.float32).astype(np.float64))
        for each in data.split(options, name, TRAINING_ROWS)
    )
    return name, train, test


def _check_answers(runtime: str, answers: Any, original: Contender, rows: Floats) -> None:
    expected = original.scores(rows)
    given = np.reshape(answers, (len(rows), -1))
    agrees = np.isclose(given, expected[:, -given.shape[1] :], rtol=1e-4, atol=1e-4 * np.abs(expected).mean())
    if agrees.mean() < SAME_ANSWERS:
        raise RuntimeError(f"{runtime} gives LightGBM's answer for only {agrees.mean():.1%} of the rows.")


def prediction(options: Options) -> Iterator[Figure]:
    (name, train, test), rounds = _table(options), options.trees or ROUNDS
    original = _fitted(ConvertedBoosting, train, rounds)
    entered: library.Entries = {}
    for kind in (Converted, Tl2cgenBoosting, IntelBoosting, OnnxBoosting):
        try:
            entered[kind.name] = contender = _fitted(kind, train, rounds)
            _check_answers(kind.name, contender.scores(test.matrix), original, test.matrix)
        except ModuleNotFoundError:
            entered[kind.name] = "not installed"
    entered[LightGbm.name] = original
    compiled = _lleaves(options, original, test)
    for size in BATCHES:
        ours, others = library.race(entered, test, partial(library.seconds_per_call, test, size, False))
        others["lleaves"] = Score(compiled[str(size)], measure.quality(original, test)) if compiled else "not installed"
        setting = f"{counted(rounds, 'round')} of {LEAVES} leaves, 1 thread"
        yield Figure(f"imported, {counted(size, 'row')}", name, ours, others, setting=setting)


def _lleaves(options: Options, original: Contender, test: Examples) -> dict[str, float]:
    """Seconds a call, by the batch's size."""
    if "lleaves" not in options.environments:
        return {}
    with servers.scratch() as folder:
        original.model.save_model(folder / "model.txt")
        batches: dict[str, Any] = {str(size): test.matrix[library.batches_of(size, len(test))] for size in BATCHES}
        np.savez(folder / "batches.npz", **batches)
        np.save(folder / "rows.npy", test.matrix)
        timer = Path(__file__).parent / "peers" / "lleaves_timer.py"
        subprocess.run([options.environments["lleaves"] / "bin" / "python", "-I", timer, folder], check=True)
        _check_answers("lleaves", np.load(folder / "answers.npy"), original, test.matrix)
        return msgspec.json.decode((folder / "seconds.json").read_bytes())


def serving(options: Options) -> Iterator[Figure]:
    """Each server in turn has one core, and wrk another."""
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    (name, train, test), rounds = _table(options), options.trees or ROUNDS
    original, load = (
        _fitted(ConvertedBoosting, train, rounds),
        partial(seconds_per_request, options.seconds, client_core),
    )
    batches = {traffic: test.matrix[library.batches_of(traffic.rows, len(test))] for traffic in TRAFFIC}

    def tensors(server: servers.Server, model: str, output: str, traffic: Any) -> Score:
        path, rows = f"/v2/models/{model}/infer", test.matrix[:200]
        answer = msgspec.json.decode(server.send(path, msgspec.json.encode(tensor(rows, output))))
        _check_answers(path, answer["outputs"][0]["data"], original, rows)
        return Score(load(server, path, [tensor(each, output) for each in batches[traffic]], traffic))

    theirs: dict[Any, Score | str] = dict.fromkeys(TRAFFIC, "not installed")
    with servers.scratch() as folder:
        original.model.save_model(file := folder / "model.txt")
        if environment := options.environments.get("mlserver"):
            with mlserver(
                environment / "bin", folder, server_core, "mlserver_lightgbm.LightGBMModel", file.name
            ) as peer:
                theirs = {
                    each: tensors(peer, "batched" if each.clients > 1 else "plain", "predict", each) for each in TRAFFIC
                }
        with servers.tallywood(server_core) as service:
            service.client.import_model("imported", file)
            setting = f"The same LightGBM file in both: {counted(rounds, 'round')} of {LEAVES} leaves, on {name}."
            for traffic in TRAFFIC:
                records = [
                    [dict(zip(original.model.feature_name(), row, strict=True)) for row in rows]
                    for rows in batches[traffic].tolist()
                ]
                ours = {
                    "/v2": tensors(service, "imported", "probabilities" if train.n_classes else "value", traffic),
                    "/predict": Score(
                        load(service, predict_path("imported"), [{"rows": rows} for rows in records], traffic)
                    ),
                }
                for route, score in ours.items():
                    others = {"MLServer": theirs[traffic]}
                    yield Figure(
                        f"imported, {route}, {traffic}", name, score, others, False, "seconds a request", setting
                    )


def importing(options: Options) -> Iterator[Figure]:
    import xgboost

    (name, train, _), trees = _table(options), options.trees or IMPORTED_TREES
    booster = xgboost.train({"nthread": options.threads}, xgboost.DMatrix(train.matrix, train.target), trees)
    setting = f"{counted(trees, 'tree')}: from sending the file until the version is ready, in a running server."
    with servers.scratch() as folder, servers.tallywood() as service:
        files = {
            "LightGBM": folder / "model.txt",
            "XGBoost JSON": folder / "model.json",
            "XGBoost UBJSON": folder / "model.ubj",
        }
        _fitted(ConvertedBoosting, train, trees).model.save_model(files["LightGBM"])
        for file in list(files.values())[1:]:
            booster.save_model(file)
        numbers = iter(range(10**6))

        def send(file: Path) -> None:
            service.send_file(f"/models/model-{next(numbers)}/import", "model", file)

        first = Score(measure.timed(partial(send, files["LightGBM"])))
        yield Figure("the server's first import, which starts a process", name, first, setting=setting)
        for kind, file in files.items():
            yield Figure(f"import, {kind}", name, Score(measure.least(partial(send, file))), setting=setting)
