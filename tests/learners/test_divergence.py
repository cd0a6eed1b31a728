"""Boosting whose steps overshoot fails, and says why."""

import pytest
from sklearn.datasets import load_diabetes, load_wine

from tallywood import GradientBoostingClassifier, GradientBoostingRegressor
from tallywood.errors import InvalidInput
from tests.trained import houses, train_on

DIABETES, WINE = load_diabetes(return_X_y=True), load_wine(return_X_y=True)
OVERSHOOTING = {"algorithm": "gradient_boosting", "params": {"learning_rate": 3}}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("estimator", "table"),
    [
        (GradientBoostingRegressor(learning_rate=2.1), DIABETES),
        (GradientBoostingRegressor(learning_rate=3), DIABETES),
        (GradientBoostingRegressor(learning_rate=5), DIABETES),
        (GradientBoostingRegressor(learning_rate=10, n_estimators=500), DIABETES),
        (GradientBoostingRegressor(learning_rate=3, loss="absolute_error"), DIABETES),
        (GradientBoostingRegressor(learning_rate=3, loss="huber"), DIABETES),
        (GradientBoostingRegressor(learning_rate=5, early_stopping=True), DIABETES),
        (GradientBoostingClassifier(learning_rate=10), WINE),
    ],
)
def test_a_diverged_fit_names_the_learning_rate(estimator, table):
    with pytest.raises(InvalidInput, match=r"diverged.*Lower `learning_rate`"):
        estimator.fit(*table)


def test_a_diverged_member_fails_the_whole():
    with pytest.raises(InvalidInput, match="diverged"):
        train_on(houses(), "price", algorithm="voting", params={"estimators": ["linear", OVERSHOOTING]})


def test_large_steps_that_still_converge_are_let_be():
    assert GradientBoostingRegressor(learning_rate=1.9, n_estimators=100).fit(*DIABETES).score(*DIABETES) > 0.9
    assert GradientBoostingClassifier(learning_rate=2, n_estimators=100).fit(*WINE).score(*WINE) == 1


def test_a_constant_target_has_not_diverged():
    assert GradientBoostingRegressor().fit(DIABETES[0], [0.1] * 442).predict(DIABETES[0]) == pytest.approx(0.1)
