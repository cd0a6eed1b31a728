import numpy as np
import pandas as pd
import pytest

from tallywood.errors import InvalidInput
from tallywood.predictor import Predictor
from tests.loans import COSTS, FEATURES, loans
from tests.trained import houses, train_on, trained


@pytest.fixture(scope="module", params=["flt", "random_forest", "gradient_boosting", "adaboost"])
def predictor(request):
    spec = {"algorithm": request.param, "params": {"n_estimators": 25}, "evaluation": "none"}
    return Predictor(train_on(loans(), "outcome", features=FEATURES, **spec).model)


def test_contributions_for_a_fixed_class_add_up_to_it_whatever_the_label(predictor):
    answers = predictor.with_decision(COSTS).predictions(loans(100, seed=1), explain_class="bad")
    totals = [each["baseline"] + sum(each["contributions"].values()) for each in answers]
    risks = [each["probabilities"]["bad"] for each in answers]

    assert {each["label"] for each in answers} == {"bad", "good"}
    assert np.diff(np.array(totals)[np.argsort(risks)]).min() > -1e-6


def test_reasons_are_the_strongest_pushes_toward_the_class_and_no_others(predictor):
    rows = loans(100, seed=1).to_dicts()
    answers = predictor.predictions(rows, explain=True, explain_class="bad", reasons=2)

    for row, answer in zip(rows, answers, strict=True):
        pushes = sorted(answer["contributions"].items(), key=lambda pair: -pair[1])[:2]
        assert answer["reasons"] == [
            {"column": name, "value": row[name], "contribution": push} for name, push in pushes if push > 1e-12
        ]
    assert {len(each["reasons"]) for each in answers} == {0, 1, 2}


def test_with_no_class_given_reasons_are_about_the_decided_label(predictor):
    strict, rows = predictor.with_decision({"threshold": {"bad": 0}}), loans(20, seed=1)
    assert strict.predictions(rows, reasons=3) == strict.predictions(rows, reasons=3, explain_class="bad")


def test_a_value_is_the_cell_as_it_was_sent():
    predictor = Predictor(trained("price").model)
    row = houses().row(0, named=True) | {"area": " 199.50", "town": "ELY"}
    [answer] = predictor.predictions([row], reasons=2)
    assert [(each["column"], each["value"]) for each in answer["reasons"]] == [("area", " 199.50"), ("town", "ELY")]

    frame = pd.DataFrame([row], index=[7])
    assert predictor.predictions(frame, reasons=2) == [answer]
    with pytest.raises(InvalidInput, match="no class to explain"):
        predictor.predictions(frame, explain_class="dear")
