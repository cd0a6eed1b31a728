import pytest
from playwright.sync_api import expect

from tests.console.looking import enter_row, labelled, press, region
from tests.loans import COSTS, loans

pytestmark = pytest.mark.slow


def test_from_directions_to_a_saved_threshold_reasons_and_segments(page, server, api, name):
    api.upload(name, loans().write_csv().encode()).raise_for_status()
    api.upload(f"{name}-later", loans(500, seed=1).write_csv().encode()).raise_for_status()

    page.goto(f"{server.url}/#/datasets/{name}")
    expect(labelled(page, "Column to predict")).to_have_value("outcome")
    expect(page.get_by_text("Directions", exact=True)).to_be_hidden()
    labelled(page, "Algorithm").select_option("gradient_boosting")
    labelled(page, "n_estimators").fill("40")
    page.get_by_text("Directions", exact=True).click()
    labelled(page, "The prediction is the probability of").select_option("bad")
    labelled(page, "Direction of income").select_option("Only falls with it")
    labelled(page, "Direction of debt").select_option("Only rises with it")
    page.get_by_text("Task and evaluation").click()
    labelled(page, "decision").fill('{"costs": {"bad": {"good": 10}}}')
    press(page, "Train")

    expect(region(page, "Prediction")).to_contain_text("by least expected cost")
    first = api.get(f"/models/{name}/versions/1").json()
    assert (first["params"]["monotonic_cst"], first["params"]["monotonic_class"]) == ({"income": -1, "debt": 1}, "bad")
    assert first["decision"] == COSTS
    enter_row(page, {"income": 45_000, "debt": 0.8})
    expect(labelled(page, "Reasons").get_by_role("listitem").first).to_have_text("debt 0.8")

    page.get_by_role("link", name="Report").click()
    slider, save = page.get_by_role("slider", name="Threshold"), page.get_by_role("button", name="Save as a new")
    points = api.get(f"/models/{name}/versions/1/report").json()["threshold_curve"]["points"]
    thresholds = [point["threshold"] for point in points]
    expect(save).to_be_disabled()
    assert float(slider.get_attribute("aria-valuenow")) == pytest.approx(1 / 11)

    chart = slider.locator("svg").first
    chart.scroll_into_view_if_needed()
    handle, tick = (each.bounding_box() for each in (chart.locator("rect"), chart.get_by_text("40%", exact=True).last))
    page.mouse.move(handle["x"] + handle["width"] / 2, handle["y"] + 9)
    page.mouse.down()
    page.mouse.move(tick["x"] + tick["width"] / 2, handle["y"] + 60, steps=4)
    page.mouse.up()
    expect(slider).to_have_attribute("aria-valuenow", "0.4")
    page.keyboard.press("ArrowLeft")
    chosen = points[thresholds.index(0.4) - 1]
    expect(slider).to_have_attribute("aria-valuenow", str(chosen["threshold"]))
    expect(region(page, "Decision")).to_contain_text(f"Recall{chosen['recall']:.1%}")

    labelled(page, "Labelled rows").select_option(f"{name}-later")
    labelled(page, "By column").select_option("channel")
    press(page, "Measure")
    n_web = (loans(500, seed=1)["channel"] == "web").sum()
    expect(labelled(page, "Table of segments").get_by_role("row").nth(2)).to_contain_text(f"web{n_web}")

    save.click()
    expect(region(page, "Prediction")).to_contain_text("bad from 39% up")
    second = api.get(f"/models/{name}/versions/default").json()
    assert second["decision"] == {"threshold": {"bad": chosen["threshold"]}}
    assert second["metrics"]["recall"] == pytest.approx(chosen["recall"])

    page.get_by_role("link", name="Train another version").click()
    expect(labelled(page, "Direction of income")).to_have_value("-1")
    expect(labelled(page, "decision")).to_have_value('{"threshold":{"bad":0.39}}')
    labelled(page, "Column to predict").select_option("debt")
    expect(labelled(page, "decision")).to_have_value("")
    expect(labelled(page, "exposure_column").locator("option")).to_contain_text(["amount"])
