"""The vote view's marks, read back from the page and held against the API's own answer."""

import json
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.looking import drawn_marks, enter_row, labelled, marks, press, region
from tests.needs import require_curl
from tests.service.harness import as_csv, diabetes_csv, iris_csv

pytestmark = pytest.mark.slow

DOUBTFUL = {"sepal_length": 6.0, "sepal_width": 2.6, "petal_length": 4.9, "petal_width": 1.65}


@pytest.fixture
def show(page, server, api):
    """Opens a model's vote view on a row, and gives the API's prediction for it."""

    def show(name, row=DOUBTFUL, **options):
        page.goto(f"{server.url}/#/models/{name}")
        enter_row(page, row)
        return api.predict(name, [row], votes=True, **options).json()["predictions"][0]

    return show


def field(items, name):
    return np.array([item[name] for item in items])


def correlation(one, other):
    return np.corrcoef(one, other)[0, 1]


def test_local_trees_are_coloured_by_vote_sized_by_weight_and_placed_by_distance(page, show):
    votes = show("iris")["votes"]["trees"]
    drawn = drawn_marks(page)
    labels, colours = field(votes, "label"), field(drawn, "colour")
    assert len(set(zip(labels, colours, strict=True))) == len(set(labels)) == len(set(colours)) > 1
    assert correlation(field(drawn, "r") ** 2, field(votes, "weight")) == pytest.approx(1)
    x, y = (float(page.locator(".origin").get_attribute(name)) for name in ("cx", "cy"))
    reach = np.hypot(field(drawn, "x") - x, field(drawn, "y") - y)
    assert correlation(reach, field(votes, "distance")) == pytest.approx(1)


def test_boosted_trees_trace_the_lead_of_the_answer(page, api, show, name):
    api.train(name, algorithm="gradient_boosting", params={"n_estimators": 10}, evaluation="none")
    prediction = show(name)
    second, first = sorted(prediction["probabilities"], key=prediction["probabilities"].get)[-2:]
    votes = prediction["votes"]["trees"]
    steps = [vote["weight"] * (vote["scores"].get(first, 0) - vote["scores"].get(second, 0)) for vote in votes]
    assert correlation(field(drawn_marks(page), "y"), np.cumsum(steps)) == pytest.approx(-1)
    log_odds = np.log(prediction["probabilities"][first] / prediction["probabilities"][second])
    expect(region(page, "Prediction")).to_contain_text(f"to {log_odds:.4g}.")


def test_a_regressions_trees_stand_at_their_values(page, api, show, name):
    api.upload("diabetes", diabetes_csv())
    api.train(name, "diabetes", "progression", algorithm="random_forest", params={"n_estimators": 20})
    row = api.get("/datasets/diabetes/rows?limit=1").json()["items"][0]
    del row["progression"]
    prediction = show(name, row, interval=0.9)
    values = field(prediction["votes"]["trees"], "value")
    assert correlation(field(drawn_marks(page), "x"), values) == pytest.approx(1)
    expect(region(page, "Prediction")).to_contain_text("{:.4g} to {:.4g}".format(*prediction["interval"]))


def test_a_clicked_tree_shows_its_own_rules(page, api, show, name):
    api.train(name, algorithm="random_forest", params={"n_estimators": 7}, evaluation="none")
    for vote in show(name, paths=True)["votes"]["trees"]:
        marks(page).filter(has_text=f"Tree {vote['tree']}:").click()
        rules = [f"{rule['column']} {rule['operator']} {rule['value']:g}".replace("<=", "≤") for rule in vote["path"]]
        expect(labelled(page, "Rules").get_by_role("listitem")).to_have_text(rules)


def test_contributions_are_listed_largest_first(page, show):
    contributions = show("iris", explain=True)["contributions"]
    order = sorted(contributions, key=lambda column: -abs(contributions[column]))
    lines = [f"{column} {DOUBTFUL[column]}{contributions[column]:+.1%}".replace("-", "−") for column in order]
    expect(region(page, "Why this answer").get_by_role("listitem")).to_have_text(lines)


def test_another_voting_rule_weighs_the_trees_anew(page, show):
    show("iris")
    labelled(page, "Voting rule").select_option("soft")
    enter_row(page, {})
    assert len(set(field(drawn_marks(page), "r"))) == 1


def test_a_member_that_is_an_ensemble_opens_to_its_own_votes(page, api, show, name):
    params = {"estimators": ["random_forest", "linear"], "n_estimators": 6}
    api.train(name, algorithm="voting", params=params, evaluation="none")
    show(name)
    refusal = api.predict(name, explain=True).json()["detail"]
    expect(region(page, "Why this answer")).to_contain_text(refusal.replace("`", ""))
    marks(page).filter(has_text="Random forest").click()
    press(page, "See its own votes")
    expect(marks(page)).to_have_count(6)
    press(page, "Back to all members")
    expect(marks(page)).to_have_count(2)


def test_a_bad_value_is_named_until_it_is_mended(page, show):
    show("iris")
    enter_row(page, {"petal_width": "wide"})
    expect(page.get_by_role("alert")).to_contain_text('"wide" is not a number')
    enter_row(page, {"petal_width": ""})
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_model_answers_after_its_dataset_is_deleted(page, api, show, name):
    api.upload(name, iris_csv())
    api.train_quickly(name, dataset=name)
    api.delete(f"/datasets/{name}").raise_for_status()
    label = show(name)["label"]
    expect(region(page, "Prediction").locator(".figure")).to_have_text(label)


def test_a_loaded_row_and_its_command_keep_quotes_and_long_numbers(page, server, api, name):
    require_curl()
    column = "it's $(echo x)"
    api.upload(name, as_csv([column, "late"], [[2**60 + n % 20, n % 20 >= 10] for n in range(60)]))
    api.train_quickly(name, dataset=name, target="late")
    page.goto(f"{server.url}/#/models/{name}")
    for number, label in [(10, False), (11, True)]:
        labelled(page, "Row number").fill(str(number))
        press(page, "Load row")
        expect(labelled(page, column)).to_have_value(str(2**60 + number - 1))
        enter_row(page, {})
        expect(region(page, "Prediction").locator(".figure")).to_have_text(json.dumps(label))
        answer = subprocess.run(["sh", "-c", page.locator("pre").text_content()], capture_output=True, check=True)
        assert json.loads(answer.stdout)["predictions"][0]["label"] is label


def test_a_huge_forest_is_drawn_by_a_sample_and_counted_in_full(page, api, show, name):
    api.train(name, algorithm="random_forest", params={"n_estimators": 1200, "max_depth": 2}, evaluation="none")
    tally = show(name)["votes"]["tally"]
    expect(page.locator(".total")).to_have_text("1,200")
    expect(page.locator(".legend li")).to_contain_text([f"{label}: {n:,} tree" for label, n in tally.items()])
    assert marks(page).count() < 610


def test_boosting_that_starts_from_zero_is_still_a_running_sum(page, api, show, name):
    api.upload(name, as_csv(["x", "y"], [[n % 40, n % 40 - 19.5] for n in range(80)]))
    api.train(name, name, "y", algorithm="gradient_boosting", params={"n_estimators": 5}, evaluation="none")
    prediction = show(name, {"x": 35})
    assert prediction["votes"]["base"] == 0
    expect(region(page, "Prediction")).to_contain_text(f"goes from 0 to {prediction['value']:.4g}.")
    expect(page.locator(".legend li")).to_contain_text(["Raises it"])


def test_a_rule_keeps_the_digits_that_decide_it(page, api, show, name):
    api.upload(name, as_csv(["at", "late"], [[1_700_000_000 + n % 20, n % 20 >= 13] for n in range(60)]))
    api.train_quickly(name, dataset=name, target="late")
    show(name, {"at": 1_700_000_005})
    expect(labelled(page, "Rules")).to_have_text("at ≤ 1700000012.5")


def test_an_axis_tells_close_values_apart(page, api, show, name):
    api.upload(name, as_csv(["x", "year"], [[n % 40, 2020 + n % 40 / 40] for n in range(80)]))
    api.train(name, name, "year", algorithm="gradient_boosting", params={"n_estimators": 5}, evaluation="none")
    show(name, {"x": 35})
    drawn_marks(page)
    texts = page.locator('.chart text[text-anchor="end"]').all_text_contents()
    levels = [float(text.replace(",", "")) for text in texts]
    assert 2020.4 < levels[0] < levels[-1] < 2021
    assert np.diff(levels) == pytest.approx(levels[1] - levels[0])


def test_the_names_of_members_that_agree_do_not_overlap(page, api, show, name):
    api.upload(name, as_csv(["x", "y"], [[n % 40, n % 40 + n / 100] for n in range(80)]))
    params = {"estimators": ["random_forest", "extra_trees", "flt", "bagging", "linear"], "n_estimators": 5}
    api.train(name, name, "y", algorithm="voting", params=params, evaluation="none")
    show(name, {"x": 1000})
    assert len(drawn_marks(page)) == 5
    boxes = page.locator(".chart .strong").evaluate_all("tags => tags.map(tag => tag.getBoundingClientRect().toJSON())")
    assert len(boxes) == 6
    assert min(box["left"] for box in boxes) >= page.locator(".chart").bounding_box()["x"]
    for upper, lower in pairwise(sorted(boxes, key=lambda box: box["top"])):
        assert upper["bottom"] <= lower["top"]


def test_a_column_that_is_mostly_missing_starts_out_missing(page, server, api, name):
    rows = [["" if n % 4 else "AB"[n % 8 // 4], n % 5 if n % 10 else "", n % 2 == 0] for n in range(40)]
    api.upload(name, as_csv(["cabin", "age", "saved"], rows))
    api.train_quickly(name, dataset=name, target="saved")
    page.goto(f"{server.url}/#/models/{name}")
    expect(labelled(page, "age")).to_have_value("2")
    expect(labelled(page, "cabin").locator("option:checked")).to_have_text("(missing)")
