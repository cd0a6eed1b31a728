"""What a predict key can get out of a real server."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from tallywood import load
from tests.releases.make import ROWS as HOUSES
from tests.releases.test_releases import RELEASES
from tests.service.harness import problem

RANDOM = np.random.default_rng(0)
COLUMNS = ["age", "income", "debt"]
PEOPLE = RANDOM.uniform([18, 10_000, 0], [90, 200_000, 50_000], (300, 3)).round(1)
EMPLOYERS = ["Acme"] * 120 + ["Initech"] * 125 + ["Ten"] * 10 + [f"rare{number}" for number in range(5)] * 9
ROW = dict(zip(COLUMNS, PEOPLE.mean(axis=0).tolist(), strict=True))
DETAILS = ["votes", "paths", "explain"]


@pytest.fixture(scope="module")
def keys(new_deployment):
    with new_deployment("sqlite") as deployment:
        server = deployment.serve()
        admin = server.client(deployment.run("keys", "create").stdout.strip())
        shop = server.client(deployment.run("keys", "create", "--scope", "predict", "--name", "shop").stdout.strip())
        people = pl.DataFrame(PEOPLE, COLUMNS).with_columns(employer=pl.Series(EMPLOYERS), y=RANDOM.normal(size=300))
        admin.upload("people", people.write_csv().encode()).raise_for_status()
        admin.train("default", "people", "y", features=COLUMNS, evaluation="none")
        admin.train("paper", "people", "y", features=COLUMNS, evaluation="none", params={"centroid_rows": 1})
        for file in RELEASES[0].rglob("model.tallywood"):
            model = load(file).model
            name = f"old-{model.algorithm}-{model.ensemble.voting}-{model.target.name}"
            admin.post(f"/models/{name}/import", files={"file": file.read_bytes()}).raise_for_status()
        yield admin, shop


@pytest.fixture
def admin(keys):
    return keys[0]


@pytest.fixture
def shop(keys):
    return keys[1]


def rows_recovered(api, name):
    """Each squared distance is a parabola in each column, and its lowest point is the centroid."""
    steps = np.array([20.0, 50_000, 10_000])
    probes = PEOPLE.mean(axis=0) + np.vstack([np.zeros(3), np.diag(steps), -np.diag(steps)])
    answer = api.predict(name, pl.DataFrame(probes, COLUMNS).to_dicts(), votes=True).raise_for_status().json()
    squares = np.array([[vote["distance"] for vote in each["votes"]["trees"]] for each in answer["predictions"]]) ** 2
    middle, above, below = squares[0], squares[1:4], squares[4:]
    centroids = probes[0] - steps * ((above - below) / (2 * (above + below - 2 * middle))).T
    return int((cdist(centroids / steps, PEOPLE / steps).min(axis=1) < 1e-3).sum())


def test_distances_give_away_the_rows_of_the_papers_method_and_none_by_default(admin, shop):
    assert rows_recovered(admin, "paper") == 100
    assert rows_recovered(shop, "default") == 0


def test_a_model_that_holds_rows_gives_a_predict_key_no_reasons(shop):
    problem(shop.predict("paper", [ROW], reasons=1), 403, "holds_rows")
    assert "reasons" in shop.predict("default", [ROW], reasons=1).json()["predictions"][0]


@pytest.mark.parametrize("option", DETAILS)
def test_a_model_that_holds_rows_gives_a_predict_key_no_details_by_any_route(admin, shop, option):
    csv = {"content": pl.DataFrame([ROW]).write_csv(), "headers": {"Content-Type": "text/csv"}}
    tensor = {"name": "rows", "datatype": "FP64", "shape": [1, 3], "data": [*ROW.values()]}
    infer = shop.base_url.join("/v2/models/paper/infer")

    assert "centroid_rows" in problem(shop.predict("paper", [ROW], **{option: True}), 403, "holds_rows")["detail"]
    problem(shop.predict("paper", [ROW] * 2_000, **{option: True}), 403, "holds_rows")
    problem(shop.post("/models/paper/predict", params={option: True}, json={"rows": [ROW]}), 403, "holds_rows")
    problem(shop.post("/models/paper/predict", params={option: True}, **csv), 403, "holds_rows")
    assert shop.post(infer, json={"inputs": [tensor], "parameters": {option: True}}).status_code == 403
    assert shop.post(infer, json={"inputs": [tensor]}).status_code == 200
    assert shop.predict("paper", [ROW]).status_code == 200
    assert shop.predict("default", [ROW], **{option: True}).status_code == 200
    assert admin.predict("paper", [ROW], **{option: True}).status_code == 200


@pytest.mark.parametrize(("name", "status"), [("paper", 403), ("default", 200)])
def test_a_download_and_an_import_change_nothing(admin, shop, name, status):
    file = admin.get(f"/models/{name}/versions/1/file").content
    admin.post(f"/models/{name}-copy/import", files={"file": file}).raise_for_status()
    assert shop.predict(f"{name}-copy", [ROW], votes=True).status_code == status


@pytest.mark.parametrize(
    "name", ["flt-distance-grade", "flt-dynamic_voting-price", "random_forest-dynamic_selection-grade"]
)
def test_released_models_with_centroids_or_neighbours_hold_rows(shop, name):
    problem(shop.predict(f"old-{name}", HOUSES, votes=True), 403, "holds_rows")
    assert shop.predict(f"old-{name}", HOUSES).status_code == 200


def category_conditions(api, name, rows):
    """For each row."""
    predictions = api.predict(name, rows, paths=True).raise_for_status().json()["predictions"]
    paths = ([step for vote in each["votes"]["trees"] for step in vote["path"]] for each in predictions)
    return [[step for step in steps if step["operator"] in ("in", "not in")] for steps in paths]


def named(conditions):
    return {category for condition in conditions for category in condition["value"]}


def test_paths_name_only_common_categories_and_the_rows_own(admin, shop):
    admin.train("employers", "people", "y", algorithm="random_forest", evaluation="none")
    rows = [ROW | {"employer": employer} for employer in ("Acme", "rare3", "never seen")]
    whole, shown = (category_conditions(api, "employers", rows) for api in (admin, shop))

    assert named(whole[0]) == set(EMPLOYERS)
    assert named(shown[0]) == named(shown[2]) == {"Acme", "Initech", "Ten"}
    assert named(shown[1]) - {"Acme", "Initech", "Ten"} == {"rare3"}
    for row, conditions, originals in zip(rows, shown, whole, strict=True):
        for condition, original in zip(conditions, originals, strict=True):
            assert len(condition["value"]) + condition.get("unnamed", 0) == len(original["value"])
            assert (row["employer"] in condition["value"]) == (row["employer"] in original["value"])


def test_a_released_model_has_no_counts_so_its_paths_name_only_the_rows_own_category(admin, shop):
    whole, shown = (category_conditions(api, "old-gradient_boosting-boosted-price", HOUSES) for api in (admin, shop))

    assert named(whole[2])
    assert [named(each) <= {row["town"]} for row, each in zip(HOUSES, shown, strict=True)] == [True] * 3
