import asyncio
from functools import partial

import numpy as np
import pytest

from app.services.serving import Batcher
from tests.service.harness import FLOWER, at_once


def together(batcher, *requests, cancelled=None):
    async def ask():
        tasks = [asyncio.create_task(batcher.run(model, np.array(rows))) for model, rows in requests]
        await asyncio.sleep(0)
        if cancelled is not None:
            tasks[cancelled].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return [result[0] if isinstance(result, list | tuple) else result for result in asyncio.run(ask())]


@pytest.fixture
def calls():
    return []


@pytest.fixture
def batcher(calls):
    """Its models are numbers, which divide the rows."""

    def divide(model, rows):
        calls.append(model)
        return ([row / model for row in rows.tolist()],)

    return Batcher(divide)


def test_each_model_is_called_once_and_each_caller_gets_its_own_rows(batcher, calls):
    assert together(batcher, (2, [2, 4]), (10, [10]), (2, [6]), (10, [20, 30])) == [[1, 2], [1], [3], [2, 3]]
    assert calls == [2, 10]


def test_a_failure_reaches_only_the_callers_of_that_model(batcher):
    first, other, second = together(batcher, (0, [1]), (2, [4]), (0, [1]))
    assert (type(first), other, type(second)) == (ZeroDivisionError, [2], ZeroDivisionError)


def test_a_caller_that_has_left_does_not_disturb_the_others(batcher):
    assert together(batcher, (2, [2]), (2, [4]), (2, [6]), cancelled=1)[::2] == [[1], [3]]


def test_batching_resumes_after_a_lone_caller(batcher, calls):
    together(batcher, (2, [2]))
    assert together(batcher, *[(1, [row]) for row in range(100)]) == [[row] for row in range(100)]
    assert len(calls) < 50


def test_callers_at_the_same_moment_get_the_answers_that_they_get_alone(api, server):
    def ask(number):
        flowers = [{**FLOWER, "petal_length": 2 + number / 4 + row} for row in range(1 + number % 3)]
        columns = [
            {"name": name, "datatype": "FP64", "shape": [len(flowers)], "data": [each[name] for each in flowers]}
            for name in FLOWER
        ]
        inferred = api.post(f"{server.url}/v2/models/iris/infer", json={"inputs": columns})
        return [each.raise_for_status().json() for each in (api.predict("iris", flowers), inferred)]

    alone = [ask(number) for number in range(16)]
    for _ in range(10):
        assert at_once(*(partial(ask, number) for number in range(16))) == alone
