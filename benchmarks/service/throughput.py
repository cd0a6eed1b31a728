"""Requests a second, beside other model servers. Each in turn has one core, and wrk another."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import joblib
import msgspec

from benchmarks import measure
from benchmarks.options import Options
from benchmarks.peers.scikit import Forest
from benchmarks.peers.servers import MODEL_FILE, PEER_SERVERS, tensor
from benchmarks.report.markdown import counted
from benchmarks.results import Figure, Quality, Score
from benchmarks.service import servers, wrk
from benchmarks.service.servers import Server, predict_path
from benchmarks.service.workload import MODEL, Workload
from tallywood.ensemble.model import Model


class Traffic(NamedTuple):
    rows: int
    clients: int

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')}, {counted(self.clients, 'client')}"


TRAFFIC = [Traffic(1, 1), Traffic(1, 32), Traffic(1_000, 1)]
START_UP = "start-up"
DRIFT_ROUNDS = 3


class DenseForest(Forest):
    # JSON has no NaN.
    takes_missing = False


def seconds_per_request(
    seconds: int, core: int, server: Server, path: str, bodies: list[Any], traffic: Traffic
) -> float:
    for body in bodies[:20]:
        server.send(path, msgspec.json.encode(body))
    done = wrk.load(server.url(path), bodies, traffic.clients, seconds, core)
    return done.seconds / done.requests


def compare(options: Options) -> Iterator[Figure]:
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    work = Workload.of(options)
    forest = DenseForest(work.split.train, "random_forest", {"n_estimators": work.trees}, options.threads)
    forest.fit()
    matrix, their_quality = forest.encode(work.split.test.matrix), measure.quality(forest, work.split.test)

    load = partial(seconds_per_request, options.seconds, client_core)

    peers: dict[object, dict[str, Score | str]] = {each: {} for each in [*TRAFFIC, START_UP]}
    for package, peer in PEER_SERVERS.items():
        if package not in options.environments:
            for scores in peers.values():
                scores[peer.name] = "not installed"
            continue
        with servers.scratch() as folder:
            joblib.dump(forest.model.set_params(n_jobs=1), folder / MODEL_FILE)
            with peer.serve(options.environments[package] / "bin", folder, server_core) as server:
                peers[START_UP][peer.name] = Score(server.start_seconds)
                for traffic in TRAFFIC:
                    path = peer.path.format("batched" if traffic.clients > 1 else "plain")
                    bodies = [peer.body(matrix[rows]) for rows in work.batches(traffic.rows)]
                    peers[traffic][peer.name] = Score(load(server, path, bodies, traffic), their_quality)

    with servers.tallywood(server_core) as service:
        answers = work.serve(service).predict(work.test.drop(work.target))["predictions"]
        is_right = [each["label"] == label for each, label in zip(answers, work.test[work.target], strict=True)]
        our_quality = Quality(100 * fmean(is_right))
        setting = (
            f"{work}; the server on one core and wrk on another. Tallywood's forest is {our_quality.accuracy:.1f}% "
            f"accurate, and the peers' {their_quality.accuracy:.1f}%."
        )

        def rate(title: str, seconds: float, others: dict[str, Score | str], is_floor: bool = False) -> Figure:
            return Figure(title, work.name, Score(seconds, our_quality), others, is_floor, "seconds a request", setting)

        named = {each: load(service, predict_path(MODEL), work.bodies(each.rows), each) for each in TRAFFIC}
        yield from (rate(f"/predict, {traffic}", ours, peers[traffic]) for traffic, ours in named.items())
        for traffic in TRAFFIC:
            bodies = [tensor(matrix[rows], "probabilities") for rows in work.batches(traffic.rows)]
            yield rate(f"/v2, {traffic}", load(service, f"/v2/models/{MODEL}/infer", bodies, traffic), peers[traffic])
        voted = load(service, predict_path(MODEL), work.bodies(1, votes=True), TRAFFIC[0])
        yield rate(f"/predict with votes, {TRAFFIC[0]}", voted, {"without": Score(named[TRAFFIC[0]])}, is_floor=True)
        yield Figure(START_UP, "one core", Score(service.start_seconds), peers[START_UP], setting=setting)


def with_drift_counts(options: Options) -> Iterator[Figure]:
    """Beside the same forest with no training counts, whose rows are neither counted nor checked."""
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    work, plain = Workload.of(options), "uncounted"
    setting = f"{work}; the server on one core and wrk on another."
    with servers.tallywood(server_core) as service, servers.scratch() as folder:
        counted_model, bodies = work.serve(service), work.bodies(1)
        file = counted_model.download(folder / "forest.tallywood")
        replace(Model.load(file), reference=None).save(file)
        service.client.import_model(plain, file)
        for traffic in TRAFFIC[:2]:
            costs: dict[str, list[float]] = {plain: [], MODEL: []}
            for name in (plain, MODEL) * DRIFT_ROUNDS:
                service.send(predict_path(name), msgspec.json.encode(bodies[0]))
                done = wrk.load(service.url(predict_path(name)), bodies, traffic.clients, options.seconds, client_core)
                # The last flush belongs to the cost. This call makes it.
                costs[name].append((done.seconds + measure.timed(counted_model.drift)) / done.requests)
            title, on, off = f"/predict, counting drift, {traffic}", Score(min(costs[MODEL])), Score(min(costs[plain]))
            yield Figure(title, work.name, on, {"without": off}, True, "seconds a request", setting)
