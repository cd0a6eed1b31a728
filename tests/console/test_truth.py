"""What the vote view says of a row holds for that row, whatever the kind of model."""

import operator
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.looking import enter_row, labelled, marks, press, region
from tests.service.harness import as_csv

pytestmark = pytest.mark.slow

EVERY_RULE = """marks => marks.flatMap(mark => {
    mark.dispatchEvent(new Event("click"));
    return [...document.querySelectorAll(".rules li")].map(rule => rule.textContent);
})"""
SIDES = {"≤": operator.le, "at most": operator.le, ">": operator.gt, "over": operator.gt}
WORDS = ["late", "broken", "fine", "quick", "parcel", "refund", "again", "thanks", "box", "wrong"]


def orders(n=600):
    random = np.random.default_rng(0)
    for _ in range(n):
        age, port, shop = int(random.integers(18, 80)), int(random.integers(15)), int(random.integers(30) ** 2 // 30)
        note = " ".join(random.choice(WORDS, random.integers(6, 14)))
        cost = age / 20 + port % 3 + shop % 4 + note.count("broken") + 3 * (age % 7 == 0) + 3 * (port == 14)
        yield {
            "age": age if age % 7 else None,
            "port": f"p{port}" if port < 14 else None,
            "shop": f"s{shop}",
            "note": note,
            "cost": round(cost + random.normal(), 2),
        }


def holds(rule, row, rows):
    """None for a rule about a learnt number, which the row alone does not settle."""
    column, claim = rule.split(" ", 1)
    own = row[column]
    if found := re.fullmatch(r"([≤>]) (\S+)( or missing)?", claim):
        return bool(found[3]) if own is None else SIDES[found[1]](own, float(found[2]))
    if found := re.fullmatch(r"has (over|at most) (\d+) characters", claim):
        return SIDES[found[1]](len(own or ""), int(found[2]))
    if found := re.fullmatch(r"is a value that (over|at most) (\S+)% of rows have", claim):
        return SIDES[found[1]](100 * np.mean([each[column] == own for each in rows]), float(found[2]))
    if claim.startswith(("has a smoothed mean", "has wording that scores", "counts as a value")):
        return None
    if claim in ("is missing", "is not missing", "may be anything"):
        return claim != ("is not missing" if own is None else "is missing")
    negated, names, or_missing = re.fullmatch(r"is (not )?(.+?)(, or is missing)?", claim).groups()
    return bool(or_missing) if own is None else (own in re.split(" n?or ", names)) != bool(negated)


def load_row(page, number):
    labelled(page, "Row number").fill(str(number))
    press(page, "Load row")
    expect(region(page, "Row")).to_contain_text(f"Row {number}, where")
    enter_row(page, {})


def test_every_rule_shown_holds_for_its_row(page, server, api, name):
    rows = list(orders())
    api.upload(name, as_csv(list(rows[0]), [["" if cell is None else cell for cell in row.values()] for row in rows]))
    api.train(name, name, "cost", algorithm="random_forest", params={"n_estimators": 25}, evaluation="none")
    page.goto(f"{server.url}/#/models/{name}")
    gaps = [next(at for at, row in enumerate(rows) if row[column] is None) for column in ("age", "port")]
    shown = []

    def check(row):
        expect(marks(page)).to_have_count(25)
        rules = marks(page).evaluate_all(EVERY_RULE)
        assert [rule for rule in rules if holds(rule, row, rows) not in (True, None)] == []
        shown.extend(rules)

    for at in [*gaps, *range(10, 16)]:
        load_row(page, at + 1)
        check(rows[at])
    enter_row(page, {"age": "NA", "note": ""})
    check(rows[15] | {"age": None, "note": None})
    for kind in ("or missing", "port is p", "characters", "of rows have", "smoothed mean", "wording"):
        assert any(kind in rule for rule in shown), kind


def test_trees_that_agree_are_equal_to_the_prediction(page, server, api, name):
    api.upload(name, as_csv(["x", "y"], [[n, 18.1 if n < 60 else n] for n in range(120)]))
    api.train(name, name, "y", algorithm="flt", params={"n_estimators": 30, "shrinkage": 0}, evaluation="none")
    page.goto(f"{server.url}/#/models/{name}")
    enter_row(page, {"x": 3})
    expect(page.locator(".legend li")).to_have_text(["Equal to the prediction: 30 trees, 100.0% of the weight"])


def test_close_values_get_the_digits_to_differ_and_to_add_up(page, server, api, name):
    api.upload(name, as_csv(["x", "z", "year"], [[n % 40, n % 7, 2000 + n % 40 / 10 + n % 7 / 9] for n in range(200)]))
    api.train(name, name, "year", algorithm="random_forest", params={"n_estimators": 10})
    page.goto(f"{server.url}/#/models/{name}")
    enter_row(page, {"x": 33, "z": 6})
    answer = api.predict(name, [{"x": 33, "z": 6}], interval=0.9).json()["predictions"][0]
    shown = re.findall(r"\d{4}[.\d]*", page.locator(".verdict").inner_text())
    assert list(map(float, shown[:3])) == pytest.approx([answer["value"], *answer["interval"]], abs=0.006)
    why = region(page, "Why this answer")
    start, end = map(float, why.locator("p b").all_text_contents())
    steps = [float(text.replace("−", "-")) for text in why.locator(".numeric").all_text_contents()]
    assert start + sum(steps) == pytest.approx(end, abs=0.021)


def test_only_a_row_that_was_trained_on_is_called_so(page, server, api, name):
    api.upload(name, as_csv(["x", "z", "y"], [[n, n % 3, "ab"[n > 20] if n else ""] for n in range(40)]))
    api.train_quickly(name, dataset=name, target="y")
    api.train_quickly(name, dataset=name, target="y", ignore=["z"])
    page.goto(f"{server.url}/#/models/{name}/2/votes")
    load_row(page, 1)
    expect(region(page, "Row")).not_to_contain_text("training row")
    load_row(page, 3)
    expect(region(page, "Row")).to_contain_text("training row")
    labelled(page, "Version").select_option("1")
    expect(labelled(page, "z")).to_have_value("2")

    api.delete(f"/datasets/{name}").raise_for_status()
    api.upload(name, b"x,z,y\n1,2,a\n")
    page.reload()
    expect(region(page, "Row")).to_contain_text("The dataset is not here")


def test_a_calibrated_forest_is_still_a_vote(page, server, api, name):
    points = np.random.default_rng(0).normal(size=(600, 8)).round(2)
    api.upload(name, as_csv([*"abcdefgh", "late"], [[*point, point.sum() > 0] for point in points]))
    api.train(name, name, "late", algorithm="random_forest", params={"n_estimators": 40}, evaluation="none")
    answer = api.predict(name, [dict.fromkeys("abcdefgh")], votes=True).json()["predictions"][0]
    assert answer["votes"]["link"] == "softmax"
    page.goto(f"{server.url}/#/models/{name}")
    expect(page.locator(".total")).to_have_text("40")
    expect(region(page, "Prediction")).to_contain_text("The probabilities are calibrated")


def test_sums_under_a_log_link_are_called_logarithms(page, server, api, name):
    api.upload(name, as_csv(["x", "claims"], [[n % 40, n % 40 + n % 3] for n in range(120)]))
    params = {"loss": "poisson", "n_estimators": 5}
    api.train(name, name, "claims", algorithm="gradient_boosting", params=params)
    page.goto(f"{server.url}/#/models/{name}")
    enter_row(page, {"x": 35})
    logarithm = np.log(api.predict(name, [{"x": 35}]).json()["predictions"][0]["value"])
    end = re.search(r"to (\S+)\. That is the logarithm", region(page, "Prediction").inner_text())[1]
    assert float(end) == pytest.approx(logarithm, abs=0.001)
    expect(region(page, "Why this answer")).to_contain_text("the prediction's logarithm")
