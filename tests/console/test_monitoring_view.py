"""The Monitoring view, from a model that has answered nothing to one with drift, outcomes and a challenger."""

import json
from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import expect

from tallywood.ensemble import model_file
from tests.console.looking import labelled, press, region
from tests.trained import houses, trained

pytestmark = pytest.mark.slow

READ_BARS = "lines => lines.map(line => [...line.children].map(bar => bar.getBoundingClientRect().width))"


def add(api, name, algorithm="random_forest", **changes):
    file = model_file.write(replace(trained("price", algorithm).model, **changes))
    api.post(f"/models/{name}/import", files={"file": file}).raise_for_status()


def test_a_model_goes_from_empty_cards_to_drift_outcomes_and_a_challenger(page, server, api, name):
    add(api, name)
    page.goto(f"{server.url}/#/models/{name}/1/report")
    page.get_by_role("link", name="Monitoring").click()
    expect(region(page, "Traffic")).to_contain_text("No rows were counted")
    expect(region(page, "Drift")).to_contain_text("Once rows are sent")
    expect(region(page, "Champion and challenger")).to_contain_text("No challenger")
    press(page, "Turn the log on")
    expect(region(page, "Live metrics")).to_contain_text("No outcomes in this period")
    expect(region(page, "History")).to_contain_text("keep=answers")

    add(api, name, "gradient_boosting")
    api.put(f"/models/{name}/aliases/default", json={"version": 1, "challenger": {"version": 2, "share": 0.5}})
    sent = houses(600, seed=1).with_columns(pl.col("area") + 60, pl.col("town").replace("Ely", "Leeds"))
    outcomes = []
    for batch in sent.iter_slices(10):
        answers = api.predict(name, json.loads(batch.write_json())).json()["predictions"]
        outcomes += [{"id": each["id"], "actual": price} for each, price in zip(answers, batch["price"], strict=True)]
    api.post(f"/models/{name}/outcomes", json={"outcomes": outcomes}).raise_for_status()
    drift, performance = (api.get(f"/models/{name}/{part}").json() for part in ("drift", "performance"))
    press(page, "Refresh")

    expect(region(page, "Traffic")).to_contain_text(f"answered {drift['rows']} rows")
    expect(region(page, "Drift")).to_contain_text("2 of 4 columns drifted")
    bins = next(each["bins"] for each in drift["columns"] if each["column"] == "area")
    widths = [width for pair in labelled(page, "area").locator(".twin").evaluate_all(READ_BARS) for width in pair]
    shares = [each[side] for each in bins for side in ("training", "sent")]
    assert widths == pytest.approx([share * max(widths) / max(shares) for share in shares], abs=0.5)
    expect(labelled(page, "RMSE by day").locator(".dot")).to_have_count(2)
    (contest,) = performance["challengers"]
    for side in ("champion", "challenger"):
        expect(labelled(page, side.title())).to_contain_text(f"{contest[side]['rows']} outcomes")

    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_version_with_no_training_counts_is_given_some(page, server, api, name):
    add(api, name, reference=None)
    api.upload(name, houses().write_csv().encode()).raise_for_status()
    page.goto(f"{server.url}/#/models/{name}/1/monitoring")
    labelled(page, "Training rows").select_option(name)
    press(page, "Count these rows")

    expect(region(page, "Drift")).to_contain_text("Once rows are sent")
    expect(region(page, "History")).to_contain_text("Drift reference set")
