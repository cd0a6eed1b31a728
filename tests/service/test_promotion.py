"""Which version is served: `promote`, and versions that are held back."""

from functools import partial

import polars as pl
import pytest

from app.jobs import leases, train
from app.problems import Oversized
from app.services import datasets, parsing, promotion, registry
from app.services.review import carry_out
from app.storage import ORIGINAL_FILE
from app.worker import handlers
from tallywood.tables.options import ReadOptions
from tests.promotion.tables import GOOD, POOR, loans, with_shuffled_labels
from tests.service.harness import FLOWER, PATIENCE_SECONDS, diabetes_csv, problem

APPLICANT = {"a": 0.1, "b": 0.2, "c": 0.3}


def served(api, name):
    return api.predict(name, [FLOWER | APPLICANT]).raise_for_status().json()["version"]


def version(api, name, number):
    return api.get(f"/models/{name}/versions/{number}").raise_for_status().json()


def promote(api, name, number, alias="default"):
    api.put(f"/models/{name}/aliases/{alias}", json={"version": number}).raise_for_status()


def update(api, name, dataset="iris", **request):
    return api.post(f"/models/{name}/update", json={"dataset": dataset, **request})


def import_file(api, name, file, **fields):
    return api.post(f"/models/{name}/import", files={"file": file}, data=fields)


def test_a_version_that_is_not_to_be_promoted_is_never_served_whatever_is_deleted(api, name):
    api.train_quickly(name)
    api.train_quickly(name, promote=False)
    promote(api, name, 2, alias="trial")
    assert (served(api, name), api.predict(name, version="trial").json()["version"]) == (1, 2)

    api.delete(f"/models/{name}/versions/1").raise_for_status()
    assert "aliases/default" in problem(api.predict(name), 409, "not_promoted")["detail"]
    model = api.get(f"/models/{name}").json()
    assert (model["default_version"], model["versions"][0]["needs_promotion"]) == (None, True)

    promote(api, name, 2)
    api.delete(f"/models/{name}/aliases/default").raise_for_status()
    assert served(api, name) == 2


def test_a_model_with_nothing_to_serve_can_be_deleted(api, name):
    api.train_quickly(name, promote=False)
    api.delete(f"/models/{name}").raise_for_status()

    problem(api.predict(name), 404)


def test_promote_moves_the_default_alias_only_if_there_is_one(api, name):
    api.train_quickly(name, promote=True)
    assert api.get(f"/models/{name}").json()["aliases"] == {}

    promote(api, name, 1)
    api.train_quickly(name)
    assert served(api, name) == 1
    api.train_quickly(name, promote=True)
    assert (served(api, name), api.get(f"/models/{name}").json()["aliases"]) == (3, {"default": 3})


def test_an_import_takes_promote(api, name):
    file = api.get("/models/iris/versions/1/file").content
    import_file(api, name, file).raise_for_status()
    assert import_file(api, name, file, promote="false").json()["needs_promotion"]
    assert served(api, name) == 1

    promote(api, name, 1)
    import_file(api, name, file, promote="true").raise_for_status()
    assert served(api, name) == 3
    assert "promote" in problem(import_file(api, name, file, promote="soon"), 422)["detail"]
    assert "promote" in problem(import_file(api, name, file, promoted="true"), 422)["detail"]


def test_updates_pass_over_a_version_until_it_is_promoted(api, name):
    api.train_quickly(name, algorithm="online_forest", promote=False)
    problem(update(api, name), 409, "not_promoted")
    promote(api, name, 1)
    api.train_quickly(name, algorithm="flt", promote=False)
    api.finished(update(api, name, promote=False))
    api.finished(update(api, name, promote=True))

    assert [version(api, name, number)["updated_from"] for number in (3, 4)] == [1, 1]
    assert served(api, name) == 4


def train_on(api, name, frame, recipe=GOOD, **request):
    dataset = f"{name}-{frame.hash_rows().sum() % 10**9}"
    api.upload(dataset, frame.write_csv().encode()).raise_for_status()
    return api.train(name, dataset, "y", **recipe, **request) | {"dataset": dataset}


@pytest.mark.parametrize(
    ("frame", "recipe", "reason"),
    [
        (loans().with_columns(d=pl.col("a") * pl.col("b")), GOOD, 'leave out "d"'),
        (loans().with_columns(y=(pl.col("y") == "good").cast(pl.Int64)), GOOD, "labels differently"),
        (with_shuffled_labels(loans()), GOOD, "no better than its baseline"),
        (loans(), POOR, "worse than the served version"),
    ],
    ids=["more columns", "recoded labels", "shuffled labels", "a poor recipe"],
)
def test_a_bad_version_is_held_back_with_its_reason_and_the_way_to_promote_it(api, name, frame, recipe, reason):
    train_on(api, name, loans())
    warnings = " ".join(train_on(api, name, frame, recipe)["warnings"])

    assert served(api, name) == 1
    assert reason in version(api, name, 2)["held_back"][0]
    assert reason in warnings
    assert f"tallywood promote {name} 2" in warnings
    promote(api, name, 2)
    assert api.get(f"/models/{name}").json()["default_version"] == 2


def test_sound_retraining_goes_live_and_promote_overrules_a_verdict(api, name):
    train_on(api, name, loans())
    assert train_on(api, name, pl.concat([loans(100, seed=1), loans()]), seed=1)["warnings"] == []
    assert (served(api, name), version(api, name, 2)["held_back"]) == (2, [])

    train_on(api, name, loans(), POOR, promote=True)
    assert (served(api, name), version(api, name, 3)["held_back"]) == (3, [])


def test_a_version_is_judged_after_the_served_ones_dataset_is_deleted_and_outlasts_it_unserved(api, name):
    api.delete(f"/datasets/{train_on(api, name, loans())['dataset']}").raise_for_status()
    train_on(api, name, loans().reverse(), POOR)
    api.delete(f"/models/{name}/versions/1").raise_for_status()

    problem(api.predict(name, [APPLICANT]), 409, "not_promoted")


def test_a_job_says_when_no_rows_could_test_it(api, name):
    assert api.train_quickly(name)["warnings"] == []
    assert "skipped" in api.train_quickly(name)["warnings"][0]


def test_an_import_is_held_back_too(api, name):
    train_on(api, name, loans())
    train_on(api, f"{name}-poor", loans(), POOR)
    imported = import_file(api, name, api.get(f"/models/{name}-poor/versions/1/file").content).json()

    assert "worse" in imported["held_back"][0]
    assert f"tallywood promote {name} 2" in " ".join(imported["warnings"])
    assert served(api, name) == 1


def test_updates_are_judged_on_the_validation_dataset_and_pass_over_a_bad_one(api, name):
    tables = {"check": loans(seed=1), "more": loans(seed=2), "reversed": loans(3_000, seed=3, slope=-1)}
    for role, frame in tables.items():
        api.upload(f"{name}-{role}", frame.write_csv().encode()).raise_for_status()
    online = {"algorithm": "online_forest", "params": {"n_estimators": 10}}
    train_on(api, name, loans(), online, validation_dataset=f"{name}-check")
    for response in [update(api, name, f"{name}-{role}") for role in ("more", "reversed", "more")]:
        api.finished(response)

    versions = api.get(f"/models/{name}").json()["versions"]
    assert [bool(each["held_back"]) for each in versions] == [False, False, True, False]
    assert [each["updated_from"] for each in versions] == [None, 1, 2, 2]


@pytest.mark.parametrize("rate", [3, 5])
def test_a_diverged_job_fails_and_leaves_no_version(api, name, rate):
    api.upload("diabetes", diabetes_csv()).raise_for_status()
    response = api.submit(
        name, "diabetes", "progression", algorithm="gradient_boosting", params={"learning_rate": rate}
    )
    job = api.job(response.json(), wait=PATIENCE_SECONDS)

    assert (job["state"], job["error_code"]) == ("failed", "diverged")
    assert "learning_rate" in job["error"]
    problem(api.get(f"/models/{name}"), 404)


class Bench:
    """Runs jobs in this process, so that a test decides when each is published."""

    def __init__(self, backend, folder):
        self.backend, self._folder = backend, folder

    def finish_training(self, name, **request):
        """Gives the step that publishes it."""
        train.submit(self.backend, train.TrainRequest(name=name, dataset="loans", target="y", **request), None)
        claim = leases.claim_next(self.backend)
        (scratch := self._folder / claim.job_id).mkdir()

        def ask(work):
            return handlers.work((work, scratch), self.backend.settings, lambda _: None)

        publish = partial(leases.publish, self.backend, claim, ask(claim))
        return lambda ask=ask: promotion.once_reviewed(publish, ask)

    def state(self, name):
        model = registry.get_model(self.backend, name)
        return model.default_version, [each.version for each in model.versions if each.held_back]


@pytest.fixture(scope="module")
def bench(new_deployment):
    with new_deployment() as deployment:
        backend, folder = deployment.backend(), deployment.folder / "upload"
        folder.mkdir()
        loans().write_csv(folder / ORIGINAL_FILE)
        upload = datasets.Upload("loans", folder, ReadOptions())
        datasets.add(backend, upload, lambda request: parsing.work(request, backend.settings, lambda _: None))
        yield Bench(backend, deployment.folder)


def test_a_version_is_judged_against_one_that_was_published_while_it_trained(bench, name):
    first, second = bench.finish_training(name, **GOOD), bench.finish_training(name, **POOR)
    first()
    second()

    assert bench.state(name) == (1, [2])


def test_a_review_is_done_again_if_another_version_took_over_meanwhile(bench, name):
    bench.finish_training(name, **POOR)()
    waiting, last = [bench.finish_training(name, **GOOD)], bench.finish_training(name, **POOR)

    def review_while_another_is_published(review):
        while waiting:
            waiting.pop()()
        return carry_out(review, bench.backend.settings.data_dir, bench.backend.settings)

    last(review_while_another_is_published)
    assert bench.state(name) == (2, [3])


@pytest.mark.parametrize(("promote", "expected"), [(None, 3), (True, 2)])
def test_a_version_that_finishes_late_takes_over_only_if_told_to(bench, name, promote, expected):
    bench.finish_training(name, **GOOD)()
    late = bench.finish_training(name, promote=promote, **GOOD)
    bench.finish_training(name, **GOOD)()
    late()

    assert bench.state(name) == (expected, [])


def test_a_first_version_is_not_held_back_for_finishing_last(bench, name):
    first = bench.finish_training(name, **POOR)
    bench.finish_training(name, **GOOD)()
    first()

    assert bench.state(name) == (2, [])


def test_a_review_that_fails_keeps_the_version_and_holds_it_back(bench, name):
    def run_out_of_memory(review):
        raise Oversized("The work passed its memory limit.", "memory_limit")

    bench.finish_training(name, **GOOD)()
    bench.finish_training(name, **GOOD)(run_out_of_memory)

    assert bench.state(name) == (1, [2])
