"""Requests that would hold up the event loop.

Short ones have threads of their own, so they never wait for costly ones. Costly ones take turns, a slice of rows at a
time. Each slice is encoded at once, so its objects are few and short-lived, and no call holds the GIL for long.
"""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..config import Settings
from ..problems import Oversized, Unavailable
from ..services.serving import Cost
from .bodies import Body

SMALL_BODY_BYTES = 16_384
QUICK_SECONDS = 0.001
"""Up to these a request runs on the event loop, since a thread would only add to its time."""
SHORT_SECONDS = 0.05
SLICE_SECONDS, SLICE_BYTES = 0.1, 2**20
THREADS_PER_LANE = 2
"""Each is a rival of the event loop for the GIL. Kernels spread over the cores by themselves."""
GIL_SWITCH_SECONDS = 0.001
"""A request waits for the GIL a dozen times, which by default is 5 ms each."""
BODY_BYTE = Cost(seconds=30e-9, size=2)
SHARE_OF_FREE_MEMORY = 0.75
"""The most that a request may take, so that large ones always leave room for smaller ones."""
JSON_HEADERS = ((b"content-type", b"application/json"),)
ENCODER = msgspec.json.Encoder()

Result = TypeVar("Result")
Part = Sequence[bytes]


class Reply(NamedTuple):
    pieces: list[bytes]
    headers: Sequence[tuple[bytes, bytes]] = JSON_HEADERS


class Answer(ABC):
    """What a request asks for: items, such as rows, that can be worked out in slices."""

    n_items: int
    item_cost: Cost
    remedy = "Send at most {most:,} rows at a time, or upload them as a dataset and score that."

    @abstractmethod
    def encode(self, items: slice) -> Part:
        """What these items add to each section of the body."""

    @abstractmethod
    def assemble(self, parts: list[Part]) -> Reply: ...

    def takes_at_most(self, seconds: float) -> bool:
        return self.n_items * self.item_cost.total_seconds <= seconds


@dataclass
class Listing(Answer):
    """A JSON object of `fields` and then, under `name`, a list."""

    fields: dict[str, Any]
    name: str
    n_items: int
    item_cost: Cost
    build: Callable[[slice], list[Any]]
    remedy: str = Answer.remedy
    when_whole: Callable[[], None] = lambda: None
    """Called on the event loop, and only if every item was built."""

    def encode(self, items: slice) -> Part:
        return [json_items(self.build(items), items)]

    def assemble(self, parts: list[Part]) -> Reply:
        self.when_whole()
        return Reply([open_list(self.fields, self.name), *(part[0] for part in parts), b"]}"])


def open_list(fields: dict[str, Any], name: str) -> bytes:
    """The start of a JSON object, as far as the first item of its last field. `]}` ends it."""
    return ENCODER.encode({**fields, name: []})[:-2]


def json_items(values: list[Any], place: slice) -> bytes:
    """A stretch of a JSON list."""
    return b"".join([b"," if place.start else b"", memoryview(ENCODER.encode(values))[1:-1]])


async def send_whole(send: Send, content: bytes, headers: Sequence[tuple[bytes, bytes]] = JSON_HEADERS) -> None:
    await send(_response_start(headers, len(content)))
    await send({"type": "http.response.body", "body": content})


def _response_start(headers: Sequence[tuple[bytes, bytes]], size: int) -> dict[str, Any]:
    return {"type": "http.response.start", "status": 200, "headers": [*headers, (b"content-length", b"%d" % size)]}


class Workload:
    """One process's threads for requests, and what those in progress hold. Only the event loop touches it."""

    def __init__(self, settings: Settings) -> None:
        sys.setswitchinterval(GIL_SWITCH_SECONDS)
        self.settings = settings
        self.short_lane = ThreadPoolExecutor(THREADS_PER_LANE)
        self.costly_lane = ThreadPoolExecutor(THREADS_PER_LANE)
        self.costly: set[_Request] = set()
        self.held_bytes = 0.0

    async def answer(self, answer: Answer, receive: Receive, send: Send) -> None:
        if answer.takes_at_most(QUICK_SECONDS):
            reply = answer.assemble([answer.encode(slice(0, answer.n_items))])
            return await send_whole(send, b"".join(reply.pieces), reply.headers)
        return await self.prepare_and_answer(lambda: answer, Cost(0, 0), receive, send)

    async def prepare_and_answer(self, prepare: Callable[[], Answer], cost: Cost, receive: Receive, send: Send) -> None:
        """`cost` is that of `prepare`, which runs in a thread."""
        with _Request(self, receive, send) as request:
            request.hold(cost.size)
            await request.serve(prepare, cost.seconds)

    async def read_and_answer(
        self, read: Callable[[bytes], Answer], start: bytes, body: Body, receive: Receive, send: Send
    ) -> None:
        """`read` is given the whole body, of which `start` has arrived."""
        with _Request(self, receive, send) as request:
            chunks = [start]
            request.hold(len(start) * BODY_BYTE.size)
            while body.has_more:
                chunks.append(await body.read(SLICE_BYTES))
                request.hold(len(chunks[-1]) * BODY_BYTE.size)

            def prepare() -> Answer:
                content = b"".join(chunks)
                chunks.clear()
                return read(content)

            await request.serve(prepare, sum(map(len, chunks)) * BODY_BYTE.seconds)

    def check_size(self, answer: Answer, size: float) -> None:
        if size > (limit := self.settings.max_answer_bytes):
            most = int(0.9 * answer.n_items * limit / size)  # Items differ in size.
            remedy = answer.remedy.format(most=most) if most else "Ask for less, or raise TALLYWOOD_MAX_ANSWER_BYTES."
            raise Oversized(
                f"The answer would take about {size:,.0f} bytes, past the limit of {limit:,}. {remedy}",
                "answer_too_large",
            )


class _Request:
    """One request's way through the threads, and its share of the memory."""

    def __init__(self, workload: Workload, receive: Receive, send: Send) -> None:
        self._workload, self._settings = workload, workload.settings
        self._receive, self._send = receive, send
        self._lane = workload.short_lane
        self._held_bytes = 0.0

    def __enter__(self) -> "_Request":
        return self

    def __exit__(self, *_: object) -> None:
        self._workload.held_bytes -= self._held_bytes
        self._workload.costly.discard(self)

    def hold(self, size: float) -> None:
        """Count this many more bytes as the request's. One that is alone always may."""
        held, size = self._workload.held_bytes, int(size)
        if held > self._held_bytes and size > SHARE_OF_FREE_MEMORY * (self._settings.answering_memory_bytes - held):
            raise _busy()
        self._held_bytes += size
        self._workload.held_bytes += size

    async def serve(self, prepare: Callable[[], Answer], preparing_seconds: float) -> None:
        self._departure = asyncio.create_task(self._await_departure())
        try:
            if preparing_seconds > SHORT_SECONDS:
                self._become_costly()
            answer, whole = await self._step(_prepare_and_answer_if_short, prepare)
            if whole is None:
                self._become_costly()
                reply = answer.assemble(await self._encode_slices(answer))
            else:
                self._workload.check_size(answer, _size(whole))
                self.hold(_size(whole))
                reply = answer.assemble([whole])
        finally:
            self._departure.cancel()
        await self._deliver(reply)

    async def _encode_slices(self, answer: Answer) -> list[Part]:
        """The slices so far tell the size of the whole, so an answer that is too large is refused after the first."""
        parts, done, size, foreseen = [], 0, 0, 0.0
        seconds, item_size = answer.item_cost
        while done < answer.n_items:
            fitting = min(
                SLICE_BYTES / max(item_size, answer.item_cost.size), SLICE_SECONDS * self._settings.threads / seconds
            )
            items = slice(done, min(done + max(int(fitting), 1), answer.n_items))
            parts.append(await self._step(answer.encode, items))
            done, size = items.stop, size + _size(parts[-1])
            item_size = size / done
            self._workload.check_size(answer, whole := item_size * answer.n_items)
            if whole > foreseen:
                self.hold(whole - foreseen)
                foreseen = whole
        return parts

    async def _deliver(self, reply: Reply) -> None:
        """A piece at a time, as fast as the caller reads."""
        size = _size(reply.pieces)
        await self._send(_response_start(reply.headers, size))
        for piece in reply.pieces if size > SLICE_BYTES else [b"".join(reply.pieces)]:
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})
            if len(piece) >= SLICE_BYTES / 2:
                await asyncio.sleep(0)  # Sending yields only to a caller that lags.
        await self._send({"type": "http.response.body"})

    def _become_costly(self) -> None:
        self._workload.costly.add(self)
        if len(self._workload.costly) > self._settings.max_costly_requests:
            raise _busy()
        self._lane = self._workload.costly_lane

    async def _step(self, work: Callable[[Any], Result], argument: Any) -> Result:
        def work_if_wanted() -> Result:
            if self._departure.done():
                raise ClientDisconnect
            return work(argument)

        return await asyncio.get_running_loop().run_in_executor(self._lane, work_if_wanted)

    async def _await_departure(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


class WorkedResponse(Response):
    """For a FastAPI route whose answer may be large."""

    def __init__(self, workload: Workload, prepare: Callable[[], Answer], cost: Cost) -> None:
        super().__init__()
        self._workload, self._prepare, self._cost = workload, prepare, cost

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._workload.prepare_and_answer(self._prepare, self._cost, receive, send)


def _prepare_and_answer_if_short(prepare: Callable[[], Answer]) -> tuple[Answer, Part | None]:
    answer = prepare()
    return answer, answer.encode(slice(0, answer.n_items)) if answer.takes_at_most(SHORT_SECONDS) else None


def _size(pieces: Part) -> int:
    return sum(map(len, pieces))


def _busy() -> Unavailable:
    return Unavailable(
        "The server is working on as many large requests as it can hold. Try again shortly, or send fewer rows.",
        "busy",
    )
