import re

import lightgbm
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.looking import choose_file, enter_row, labelled, marks, press, region
from tests.service.harness import as_csv, diabetes_csv, iris_csv

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """(zone, [name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def awkward_csv():
    """The class is MARKUP where `<script>` is over 30."""
    rows = [[n, "ab"[n % 2], MARKUP if n > 30 else "constructor"] for n in range(80)]
    return as_csv(["<script>", "__proto__", "<b>kind"], rows)


def test_from_a_key_and_a_dropped_file_to_a_promoted_version(page, deployment):
    key = "a-key-for-the-console-0123456789"
    server = deployment.serve(api_key=key)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))

    def expect_no_markup():
        assert page.locator("main script, main img").count() == 0

    page.goto(server.url)
    expect(page.get_by_role("dialog")).to_contain_text("tallywood keys create")
    labelled(page, "API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("That key was refused")
    labelled(page, "API key").fill(key)
    page.keyboard.press("Enter")

    page.locator(".drop-zone").evaluate(DROP, ["odd names.csv", awkward_csv().decode()])
    expect(region(page, "Columns")).to_contain_text("<script>")
    expect(region(page, "First rows")).to_contain_text("constructor")
    expect(labelled(page, "Column to predict")).to_have_value("<b>kind")
    expect_no_markup()
    labelled(page, "n_estimators").fill("12")
    page.get_by_text("More parameters").click()
    labelled(page, "max_features").fill("1.0")
    press(page, "Train")

    answer = region(page, "Prediction").locator(".figure")
    expect(answer).to_have_text(MARKUP)
    expect(marks(page)).to_have_count(12)
    enter_row(page, {"<script>": 3})
    expect(answer).to_have_text("constructor")
    marks(page).last.click()
    expect(labelled(page, "Rules")).to_have_text("<script> ≤ 30.5")
    expect(region(page, "Why this answer").get_by_role("listitem").first).to_contain_text("<script> 3")
    expect_no_markup()

    page.get_by_role("link", name="Report").click()
    expect(region(page, "Confusion matrix")).to_contain_text(MARKUP)
    expect(region(page, "Importance").get_by_role("listitem").first).to_contain_text("<script>")
    expect(region(page, "How it was trained")).to_contain_text("max_features=1.0")
    expect_no_markup()

    page.get_by_role("link", name="Train another version").click()
    labelled(page, "Algorithm").select_option("gradient_boosting")
    labelled(page, "Learn from __proto__").uncheck()
    press(page, "Train")
    expect(labelled(page, "Version")).to_have_value("2")
    expect(labelled(page, "<script>")).to_have_value("3")
    expect(labelled(page, "__proto__")).to_have_count(0)
    page.get_by_role("link", name="Train another version").click()
    expect(labelled(page, "Algorithm")).to_have_value("gradient_boosting")
    expect(labelled(page, "Learn from __proto__")).not_to_be_checked()
    expect(labelled(page, "Learn from <script>")).to_be_checked()
    page.go_back()
    page.get_by_role("link", name="Versions").click()
    press(page, "Promote version 1")
    expect(page.get_by_role("row", name="Version 1")).to_contain_text("served")
    assert server.client(key).get("/models/odd-names").json()["default_version"] == 1

    press(page, "Forget key")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("Send a valid API key")
    assert all(address.startswith(server.url) and key not in address for address in addresses)


def test_a_version_that_is_held_back_shows_why_and_can_be_promoted_anyway(page, server, name):
    server.api.train_quickly(name, ignore=["sepal_width"])
    server.api.train_quickly(name)
    page.goto(f"{server.url}/#/models/{name}/1/versions")
    expect(page.get_by_role("row", name="Version 2")).to_contain_text("held back")
    expect(page.get_by_text('leave out "sepal_width"')).to_be_visible()

    page.get_by_role("link", name="Version 2").click()
    expect(labelled(page, "Version")).to_have_value("2")
    press(page, "Promote anyway")
    expect(page.get_by_role("button", name="Promote anyway")).to_have_count(0)
    assert server.api.predict(name).json()["version"] == 2


def test_a_reading_option_is_offered_when_the_service_asks_for_it(page, server, name):
    page.goto(server.url)
    choose_file(page, f"{name}.csv", b"day,sales\n01/02/2024,1\n03/04/2024,2\n05/06/2024,3\n")
    expect(page.get_by_role("alert")).to_contain_text("day_first")
    expect(labelled(page, "day_first")).to_be_focused()
    page.keyboard.type("true\n")
    expect(region(page, "First rows")).to_contain_text("2024-02-01")


def test_a_file_can_be_read_again_after_a_warning(page, server, api, name):
    content = "town,n\nKöln,1\nMünchen,2\nKöln,3\n".encode("cp1252")
    page.goto(server.url)
    choose_file(page, f"{name}.csv", content)
    expect(page.locator(".warning")).to_contain_text("encoding")
    page.get_by_text("Read wrongly?").click()
    labelled(page, "encoding").fill("cp1251")
    press(page, "Read the file again")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name}-2")
    expect(region(page, "First rows")).to_contain_text("Köln".encode("cp1252").decode("cp1251"))


def test_every_algorithm_gets_a_field_for_each_parameter(page, server, api):
    page.goto(f"{server.url}/#/datasets/iris")
    under_directions = ("monotonic_cst", "monotonic_class")
    for algorithm in api.get("/algorithms").json()["items"]:
        labelled(page, "Algorithm").select_option(algorithm["name"])
        fields = region(page, "Train a model").locator("label").all_text_contents()
        assert set(algorithm["params"]["properties"]) <= {*fields, *under_directions}


def test_a_refusal_is_shown_in_the_services_words(page, server, api, name):
    page.goto(f"{server.url}/#/datasets/iris")
    labelled(page, "Model name").fill(name)
    labelled(page, "n_estimators").fill("0")
    press(page, "Train")
    detail = api.submit(name, params={"n_estimators": 0}).json()["detail"]
    expect(page.get_by_role("alert")).to_have_text(detail.removeprefix("params."))


def test_a_running_job_shows_progress_and_can_be_cancelled(page, server, api, name):
    job = api.submit_slow(name)
    page.goto(f"{server.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("status")).to_contain_text("% done")
    press(page, "Cancel job")
    expect(page.get_by_role("status")).to_contain_text("Cancelled")
    assert api.job(job)["state"] == "cancelled"


def test_the_report_shows_the_services_figures(page, server, api, name):
    api.train(name, algorithm="adaboost", params={"n_estimators": 8, "max_depth": 1}, seed=20240131)
    report = api.get(f"/models/{name}/versions/1/report").json()
    page.goto(f"{server.url}/#/models/{name}/1/report")
    expect(labelled(page, "Accuracy")).to_contain_text(f"Model{report['metrics']['accuracy']:.1%}Baseline33.3%")
    low, high = report["metrics"]["confidence_interval"]
    expect(labelled(page, "Log loss")).to_contain_text(f"Headline metric · 95% interval {low:.3f} to {high:.3f}")
    expect(region(page, "Importance")).to_contain_text("Log loss gained when a column is shuffled.")
    cells = region(page, "Confusion matrix").locator("th ~ td")
    expect(cells).to_have_text([f"{n}{n / 50:.1%}" for row in report["confusion_matrix"]["counts"] for n in row])
    expect(region(page, "Calibration").locator("circle")).to_have_count(len(report["calibration"]["bins"]))
    curve = region(page, "Boosting rounds").locator(".curve").first
    assert len(curve.get_attribute("points").split()) == len(report["rounds"])
    expect(region(page, "How it was trained")).to_contain_text("Seed20240131")


def test_deleting_asks_first(page, server, api, name):
    api.upload(name, iris_csv())
    page.goto(f"{server.url}/#/datasets/{name}")
    press(page, f"Delete {name}")
    page.keyboard.press("Escape")
    assert api.get(f"/datasets/{name}").status_code == 200
    press(page, f"Delete {name}")
    press(page, "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("See how every tree voted")
    assert api.get(f"/datasets/{name}").status_code == 404


def test_the_keyboard_alone_trains_a_model_and_reads_its_trees(page, server, api, name):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    api.upload(name, diabetes_csv())
    page.goto(f"{server.url}/#/datasets/{name}")
    tab_to(labelled(page, "n_estimators"))
    page.keyboard.type("5\n")
    tab_to(page.get_by_role("listbox", name="Votes"))
    page.keyboard.press("Home")
    for mark in marks(page).all():
        expect(mark).to_have_attribute("aria-selected", "true")
        tree = re.match(r"Tree \d+", mark.text_content())[0]
        expect(region(page, "One vote").get_by_role("heading", level=2)).to_have_text(tree)
        page.keyboard.press("ArrowRight")


def test_no_page_is_wider_than_a_phone(page, server, api, name):
    long = "a_very_long_name_" * 6
    api.upload(name, iris_csv().replace(b"species", long.encode()).replace(b"_length", long.encode()))
    api.train(name, name, long, params={"n_estimators": 10})
    page.set_viewport_size({"width": 360, "height": 740})
    for address in ["", f"datasets/{name}", *(f"models/{name}/1/{tab}" for tab in ("votes", "report", "versions"))]:
        page.goto("about:blank")
        page.goto(f"{server.url}/#/{address}")
        expect(page.locator(".card").first).to_be_visible()
        expect(page.locator(".chart:empty")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_a_search_shows_its_leaderboard(page, server, api, name):
    api.train(name, algorithm="auto", params={"time_budget": 1}, evaluation="none")
    entries = api.get(f"/models/{name}/versions/1/report").json()["leaderboard"]
    page.goto(f"{server.url}/#/models/{name}/1/report")
    rows = region(page, "Leaderboard").locator("tbody tr")
    expect(rows).to_have_count(len(entries))
    expect(rows).to_contain_text([f"{entry['accuracy']:.1%}" for entry in entries])


def test_a_job_that_has_already_ended_leads_to_its_model(page, server, api, name):
    api.train(name)
    job = next(job for job in api.get("/jobs").json()["items"] if job["model"] == name)
    page.goto(f"{server.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("listbox", name="Votes")).to_be_visible()


def test_a_long_list_comes_a_page_at_a_time(page, server, api, name):
    for number in range(26):
        api.upload(f"0-{name}-{number:02}", b"n\n1\n").raise_for_status()
    page.goto(server.url)
    links = region(page, "Datasets").get_by_role("link", name=f"0-{name}")
    expect(links).to_have_count(25)
    region(page, "Datasets").get_by_role("button", name="Show more").click()
    expect(links).to_have_count(26)


def test_the_form_says_whether_a_name_is_new(page, server, name):
    page.goto(f"{server.url}/#/datasets/iris/{name}")
    expect(region(page, "Train a model")).to_contain_text("A new model")
    labelled(page, "Model name").fill("iris")
    expect(region(page, "Train a model")).to_contain_text("Adds a version")


def test_versions_scored_on_one_validation_dataset_get_no_warning(page, server, api, name):
    api.upload(name, iris_csv() + b"1,1,1,1,setosa\n")
    few = {"params": {"n_estimators": 3}}
    api.train(name, validation_dataset="iris", **few)
    api.train(name, name, validation_dataset="iris", seed=1, **few)
    page.goto(f"{server.url}/#/models/{name}/1/versions")
    expect(page.get_by_role("row", name="Version 2")).to_be_visible()
    expect(page.locator(".warning")).to_have_count(0)
    api.train(name, **few)
    page.reload()
    expect(page.locator(".warning")).to_contain_text("not all scored on the same rows")


def test_from_a_dropped_lightgbm_file_to_its_votes(page, server, name):
    sizes = np.arange(80.0)[:, None]
    data = lightgbm.Dataset(sizes, sizes[:, 0] > 30, feature_name=["size"])
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 12)
    page.goto(server.url)
    page.locator(".drop-zone").evaluate(DROP, [f"{name}.txt", booster.model_to_string()])
    expect(labelled(page, "Model name")).to_have_value(name)
    labelled(page, "classes").fill('["small"]')
    press(page, "Import")
    expect(page.get_by_role("form", name="Import a model")).to_contain_text("The model has 2 classes")
    labelled(page, "classes").fill('["small", "large"]')
    press(page, "Import")

    expect(marks(page)).to_have_count(12)
    enter_row(page, {"size": 70})
    expect(region(page, "Prediction").locator(".figure")).to_have_text("large")
    page.get_by_role("link", name="Report").click()
    expect(region(page, "Importance")).to_contain_text("size")
