"""What cheap requests wait while the costliest that the limits allow are running."""

import re
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from threading import Event

import msgspec

from benchmarks import data, measure
from benchmarks.options import Options
from benchmarks.results import Figure
from benchmarks.service import servers
from benchmarks.service.servers import Service, predict_path
from benchmarks.service.waits import wait
from benchmarks.service.wrk import KEY
from tallywood.limits import Limits

CALLERS = 3
SHAPE = data.Shape(20_000, 14, categories=4)
SECONDS = {"explain": 6, "votes": 12}
"""Long enough for answers with votes to be finished and sent, which is when memory peaks."""
PAUSE_SECONDS = 0.02
REFUSAL_SECONDS = 3
MODEL = "crowded"


def crowded(options: Options) -> Iterator[Figure]:
    table = data.generate(SHAPE._replace(rows=options.capped(SHAPE.rows)))
    rows = table.drop("target")
    with servers.tallywood() as service:
        params = {"n_estimators": options.trees or 100}
        service.client.train(table, "target", name=MODEL, algorithm="flt", params=params, evaluation="none")
        probes = {
            "one row of JSON": partial(service.send, predict_path(MODEL), encoded(rows[:1].to_dicts())),
            "one row of CSV": partial(
                service.send, predict_path(MODEL), rows[:1].write_csv().encode(), kind="text/csv"
            ),
            "/health": partial(service.send, "/health"),
        }
        for probe in probes.values():
            probe()
        for option, seconds in SECONDS.items():
            body, count = largest_request(service, rows.to_dicts(), option)
            worst, peak, end = dict.fromkeys(probes, 0.0), 0, time.monotonic() + seconds
            with closing(Crowd(service, body)):
                while time.monotonic() < end:
                    for name, probe in probes.items():
                        worst[name] = max(worst[name], measure.timed(probe))
                    peak = max(peak, service.process.memory_info().rss)
                    time.sleep(PAUSE_SECONDS)
            beside = f"beside {CALLERS} requests for `{option}` of {count:,} rows"
            yield from (wait(f"the longest wait for {name}, {beside}", cost) for name, cost in worst.items())
            yield wait(f"the API process's peak memory, {beside}", peak, unit="bytes")


def encoded(rows: list[dict], **options: bool) -> bytes:
    return msgspec.json.encode({"rows": rows, **options})


def largest_request(service: Service, rows: list[dict], option: str) -> tuple[bytes, int]:
    """Follows each refusal's advice, until a request is at work. Gives its body and its number of rows."""
    count, patience = Limits().max_prediction_rows, None
    while True:
        body = encoded((rows * (count // len(rows) + 1))[:count], **{option: True})
        with closing(post(service, body, patience)) as connection:
            try:
                response = connection.getresponse()
            except TimeoutError:
                return body, count
            if response.status == 200:
                return body, count
            refusal = response.read().decode()
        if not (advice := re.search(r"(?:at most|can explain) ([\d,]+) rows", refusal)):
            raise RuntimeError(refusal)
        count, patience = int(advice[1].replace(",", "")), REFUSAL_SECONDS


def post(service: Service, body: bytes, timeout: float | None = None) -> HTTPConnection:
    connection = HTTPConnection(servers.HOST, service.port, timeout=timeout)
    connection.request("POST", predict_path(MODEL), body, {"Authorization": f"Bearer {KEY}"})
    return connection


class Crowd:
    """Callers that each send a request again as soon as they have read its answer, and hang up when closed."""

    def __init__(self, service: Service, body: bytes) -> None:
        self._is_over, self._sockets = Event(), list[socket.socket]()
        pool = ThreadPoolExecutor(CALLERS)
        self._callers = [pool.submit(self._keep_asking, service, body) for _ in range(CALLERS)]

    def close(self) -> None:
        self._is_over.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for caller in self._callers:
            caller.result()

    def _keep_asking(self, service: Service, body: bytes) -> None:
        while not self._is_over.is_set():
            try:
                with closing(post(service, body)) as connection:
                    self._sockets.append(connection.sock)
                    response = connection.getresponse()
                    if response.status != 200:
                        raise RuntimeError(response.read().decode())
                    while response.read(2**20):
                        pass
            except (OSError, HTTPException):
                if not self._is_over.is_set():
                    raise
