"""Nothing that a person chose is lost or changed unseen."""

import pytest
from playwright.sync_api import expect

from tests.console.looking import choose_file, labelled, press, region
from tests.service.harness import as_csv, iris_csv

pytestmark = pytest.mark.slow

DROP_TWO = """zone => {
    const dataTransfer = new DataTransfer();
    for (const name of ["one.csv", "two.csv"]) dataTransfer.items.add(new File(["n\\n1\\n"], name));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def visits(rows=120):
    cells = [[n % 17, n % 5, 1 + n % 3, f"p{n % 12}", n % 17 // 4] for n in range(rows)]
    return as_csv(["x", "leak", "weight", "patient", "score"], cells)


@pytest.mark.parametrize("leaves", [None, 7])
def test_another_version_starts_from_the_whole_request_even_on_another_dataset(page, server, api, name, leaves):
    api.upload(name, visits())
    api.upload(f"{name}-new", visits(130))
    request = {
        "algorithm": "gradient_boosting",
        "params": {"n_estimators": 4, "max_leaf_nodes": leaves, "max_depth": 3, "monotonic_cst": {"x": 1}},
        "task": "regression",
        "ignore": ["leak"],
        "weight_column": "weight",
        "group_column": "patient",
        "time_column": "",
        "metric": "mae",
        "seed": 5,
    }
    api.train(name, name, "score", **request)
    api.delete(f"/datasets/{name}").raise_for_status()
    page.goto(f"{server.url}/#/models/{name}/1/report")
    page.get_by_role("link", name="Train another version").click()
    expect(region(page, "Train another version")).to_contain_text("is gone")
    labelled(page, "Dataset").select_option(f"{name}-new")
    labelled(page, "seed").fill("6")
    press(page, "Train")
    expect(labelled(page, "Version")).to_have_value("2")
    first, second = (version["request"] for version in api.get(f"/models/{name}").json()["versions"])
    assert first.items() >= request.items()
    assert second == first | {"dataset": f"{name}-new", "seed": 6}

    page.get_by_role("link", name="Versions").click()
    expect(page.get_by_role("row", name="Version 2")).to_contain_text("seed=6")
    press(page, f"Delete version {api.get(f'/models/{name}').json()['default_version']}")
    expect(page.get_by_role("dialog")).to_contain_text("This version is being served")


def test_the_form_outlasts_another_algorithm_and_a_failed_job(page, server, api, name):
    api.upload(name, visits())
    api.upload(f"{name}-bad", b"x,leak,weight,patient,score\nmany,1,1,p1,1\n")
    page.goto(f"{server.url}/#/datasets/{name}")
    press(page, "Untick all")
    labelled(page, "Learn from x").check()
    labelled(page, "n_estimators").fill("6")
    labelled(page, "Algorithm").select_option("gradient_boosting")
    page.get_by_text("Task and evaluation").click()
    labelled(page, "validation_dataset").fill(f"{name}-bad")
    labelled(page, "learning_rate").fill("0,05")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("decimals take a point")
    labelled(page, "learning_rate").fill("0.05")
    press(page, "Train")
    press(page, "Go back")
    for label, value in {"Algorithm": "gradient_boosting", "n_estimators": "6", "learning_rate": "0.05"}.items():
        expect(labelled(page, label)).to_have_value(value)
    expect(labelled(page, "Learn from x")).to_be_checked()
    expect(labelled(page, "Learn from leak")).not_to_be_checked()


def test_the_form_outlasts_a_change_of_dataset(page, server, api, name):
    api.upload(name, iris_csv())
    page.goto(f"{server.url}/#/datasets/iris/iris/1")
    labelled(page, "Learn from sepal_width").uncheck()
    labelled(page, "Dataset").select_option(name)
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(labelled(page, "Learn from sepal_width")).not_to_be_checked()


def test_a_stored_file_is_read_again_with_its_earlier_options(page, server, api, name):
    api.upload(name, b"age,zip\n-999,1\n30,2\n", missing="-999").raise_for_status()
    page.goto(f"{server.url}/#/datasets/{name}")
    page.get_by_text("Read wrongly?").click()
    labelled(page, "types").fill('{"zip": "category"}')
    press(page, "Read the file again")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name}-2")
    assert api.get(f"/datasets/{name}-2").json()["options"] == {"missing": ["-999"], "types": {"zip": "category"}}
    assert [row["age"] for row in api.get(f"/datasets/{name}-2/rows").json()["items"]] == [None, 30]


def test_a_second_file_is_refused_aloud(page, server, name):
    page.goto(server.url)
    page.locator(".drop-zone").evaluate(DROP_TWO)
    expect(page.get_by_role("alert")).to_contain_text("one file at a time")
    held = []
    page.route("**/api/v1/datasets", lambda route: held.append(route))
    choose_file(page, f"{name}.csv", b"n\n1\n")
    expect(page.get_by_role("status")).to_contain_text("Reading")
    choose_file(page, "second.csv", b"n\n2\n")
    expect(page.get_by_role("alert")).to_contain_text("second.csv was not read")
    held[0].continue_()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def test_a_job_is_watched_again_after_a_gap_in_the_network(page, server, api, name):
    job = api.submit_slow(name)
    page.goto(f"{server.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("status")).to_contain_text("% done")
    page.route("**/api/v1/jobs/**", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.unroute("**/api/v1/jobs/**")
    press(page, "Cancel job")
    expect(page.get_by_role("status")).to_contain_text("Cancelled")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_first_page_shows_what_was_added_since(page, server, api, name):
    page.goto(server.url)
    expect(region(page, "Datasets")).to_be_visible()
    api.upload(f"0-0-{name}", b"n\n1\n")
    expect(region(page, "Datasets")).to_contain_text(f"0-0-{name}")
    api.delete(f"/datasets/0-0-{name}").raise_for_status()
    expect(region(page, "Datasets")).not_to_contain_text(f"0-0-{name}")
