"""The prediction log with several API processes, on each kind of database and storage."""

from functools import partial

import pytest

from tests.service.harness import FLOWER, at_once, iris_csv, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_every_process_logs_routes_and_erases_alike_and_a_stop_loses_nothing(new_deployment, backend):
    with new_deployment(backend, api_key="a-key", threads=1) as deployment:
        first, pair = at_once(deployment.serve, partial(deployment.serve, "--no-worker", "--processes", "2"))
        api = first.client("a-key")
        api.upload("iris", iris_csv()).raise_for_status()
        api.train_quickly("m")
        api.train_quickly("m")
        api.put("/models/m/logging", json={"keep": "rows"}).raise_for_status()
        api.put("/models/m/aliases/default", json={"version": 1, "challenger": {"version": 2, "share": 0.5}})

        def ask(caller):
            with (pair if caller else first).client("a-key") as own:
                own.get("/models/m").raise_for_status()  # Whatever this process answers next is current.
                answers = [
                    own.post(
                        "/models/m/predict", json={"rows": [FLOWER] * 2}, headers={"X-Routing-Key": str(key)}
                    ).json()
                    for key in range(25)
                ]
            return [(each["id"], answer["version"]) for answer in answers for each in answer["predictions"]]

        def total(field):
            return sum(each[field] for each in api.get("/models/m/performance").json()["versions"])

        seen = at_once(*(partial(ask, caller) for caller in range(6)))
        versions = dict(each for one in seen for each in one)
        assert len(versions) == 300
        assert len({tuple(version for _, version in one) for one in seen}) == 1
        assert set(versions.values()) == {1, 2}
        api.post("/models/m/outcomes", json={"outcomes": [{"id": each, "actual": "setosa"} for each in versions]})
        until(lambda: total("rows") == 300)
        until(lambda: "tallywood_log_written_total 250.0" in api.get(f"{pair.url}/metrics").text)
        for each in list(versions)[::60]:
            found = api.get(f"/models/m/log/{each}").json()
            assert (found["version"], found["row"], found["key"]) == (versions[each], FLOWER, "TALLYWOOD_API_KEY")

        pair.client("a-key").predict("m", [FLOWER] * 2, ids=["erased", "last"]).raise_for_status()
        api.delete("/models/m/log/erased")
        pair.stop()
        assert [api.get(f"/models/m/log/{each}").status_code for each in ("erased", "last")] == [404, 200]
        assert total("predictions") == 301
        replayed = api.finished(api.post("/models/m/replay", json={"version": 1}))["result"]
        assert (replayed["rows"], replayed["outcomes"]) == (301, 300)
        assert api.finished(api.post("/models/m/log/dataset", json={"name": "live"}))["result"]["rows"] == 300

        api.delete("/models/m").raise_for_status()
        deployment.await_tidiness()
        assert "Unexpected error" not in first.log + pair.log
