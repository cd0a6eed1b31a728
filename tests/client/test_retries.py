import httpx
import pytest

from tallywood import Client, ServiceError
from tallywood.client import Unreachable
from tests.service.harness import FLOWER


def lose_every_other_answer(number, body, forward):
    answer = forward()
    return None if number % 2 else answer


def test_lost_answers_make_no_second_version(proxy, api, iris_file, name):
    proxy.meddle = lose_every_other_answer
    Client(proxy.url).train(iris_file, "species", params={"n_estimators": 3}, evaluation="none")

    assert proxy.seen[:4] == [("POST", "/api/v1/datasets")] * 2 + [("POST", "/api/v1/models")] * 2
    assert len(api.get(f"/models/{name}").json()["versions"]) == 1


def test_an_import_or_a_deletion_is_not_sent_twice(proxy, client, tmp_path, name):
    proxy.meddle = lambda number, body, forward: forward() and None
    file = client.model("iris").download(tmp_path / "model")

    with pytest.raises(Unreachable, match="may have worked"):
        Client(proxy.url).import_model(name, file)
    with pytest.raises(Unreachable):
        Client(proxy.url).delete_model(name)
    assert [method for method, _ in proxy.seen] == ["POST", "DELETE"]


@pytest.mark.parametrize(("status", "tries"), [(502, 2), (500, 1), (404, 1), (200, 1)])
def test_only_passing_trouble_is_tried_again(proxy, status, tries):
    proxy.meddle = lambda number, body, forward: httpx.Response(status, text="<html>")

    with pytest.raises(ServiceError, match="not as Tallywood does"):
        Client(proxy.url, retries=1).models()
    assert len(proxy.seen) == tries


def test_a_starting_service_is_waited_for(proxy):
    starting = httpx.Response(503, json={"detail": "Starting.", "code": "starting"})
    proxy.meddle = lambda number, body, forward: starting if number == 1 else forward()

    assert Client(proxy.url, retries=0).health() == {"status": "ok"}


def test_batches_shrink_to_fit_and_stay_with_one_version(proxy, api, name):
    api.train_quickly(name)
    api.train_quickly(name, seed=1)
    rows = [{**FLOWER, "petal_length": n / 10, "petal_width": n / 30} for n in range(70)]

    def refuse_large_then_roll_back(number, body, forward):
        if len(body) > 2_000:
            return httpx.Response(413)
        answer = forward()
        api.put(f"/models/{name}/aliases/default", json={"version": 1}).raise_for_status()
        return answer

    proxy.meddle = refuse_large_then_roll_back
    answer = Client(proxy.url).predict(name, rows)

    assert answer == api.predict(name, rows, version=2).json()
    assert answer["predictions"] != api.predict(name, rows).json()["predictions"]
