"""Counts, amounts and quantiles, exposures, and targets that are never negative."""

from functools import cache

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from tallywood import GradientBoostingRegressor
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import compare
from tallywood.analysis.dependence import partial_dependence
from tallywood.analysis.evaluation import evaluate
from tallywood.engine.boosting.regression import tweedie_gradients, weighted_quantile
from tallywood.ensemble.intervals import disagreement
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.interop.onnx_export import to_onnx
from tallywood.limits import Limits
from tallywood.promotion.trial import try_loaded
from tallywood.promotion.unseen import Contender
from tallywood.promotion.verdict import Tables, judge
from tallywood.run import Run
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tests.trained import ask, cells_of, train_on

FEATURES = ["region", "age"]
FEW_ROUNDS = {"n_estimators": 30, "max_leaf_nodes": 4, "learning_rate": 0.3}


@cache
def policies(n_rows=3000, seed=0):
    """`region` has enough categories to gain features, which move the exposure's place in the matrix."""
    random = np.random.default_rng(seed)
    age, region, years = (
        random.uniform(18, 80, n_rows),
        random.integers(20, size=n_rows),
        random.uniform(0.1, 2, n_rows),
    )
    rate = np.exp(1 - age / 30 + (region % 2) / 2)
    claims = random.poisson(rate * years)
    return pl.DataFrame(
        {
            "region": [f"r{each}" for each in region],
            "years": years,
            "age": age,
            "claims": claims,
            "cost": random.gamma(2 * claims, 500),
            "size": random.gamma(3, 1000 * rate * years),
            "rate": rate,
        }
    )


def boosted(target, params, frame=None, **spec):
    spec = {"features": FEATURES, "algorithm": "gradient_boosting"} | spec
    return train_on(policies() if frame is None else frame, target, params=params, **spec)


@cache
def claims_model():
    return boosted("claims", {"loss": "poisson"} | FEW_ROUNDS, exposure_column="years")


def predict(model, frame):
    return model.ensemble.predict(model.schema.encode_frame(frame).matrix)[:, 0]


@pytest.mark.parametrize("seed", range(30))
def test_a_weighted_quantile_is_numpys(seed):
    random = np.random.default_rng(seed)
    size = random.choice([1, 2, 10, 30, 1000])
    values = random.normal(size=size).round(random.integers(4))
    weights = random.integers(0, 4, size) if seed % 2 else np.ones(size)
    weights[0] = 1
    for share in (0.01, 0.1, 0.5, 0.9, 0.999):
        expected = np.quantile(values, share, weights=weights, method="inverted_cdf")
        assert weighted_quantile(values, weights.astype(np.float32), share) == expected


@pytest.mark.parametrize("power", [1.0, 1.3, 2.0])
def test_gradients_are_the_slopes_of_half_the_deviance(power):
    target, scores = np.array([0.5, 1, 7], np.float32), np.array([0.3, -2, 1])
    gradients, hessians = np.empty((2, 3), np.float32)
    tweedie_gradients(target, scores, power, np.full(3, 2, np.float32), gradients, hessians)
    for value, score, gradient in zip(target.tolist(), scores, gradients, strict=True):
        low, high = (mean_tweedie_deviance([value], [np.exp(score + step)], power=power) for step in (-1e-5, 1e-5))
        assert gradient == pytest.approx((high - low) / 2e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("target", "params", "power", "unit"),
    [
        ("claims", {"loss": "poisson"}, 1, 1),
        ("cost", {"loss": "tweedie", "tweedie_power": 1.3}, 1.3, 1000),
        ("size", {"loss": "gamma"}, 2, 3000),
    ],
)
def test_a_model_that_sizes_itself_finds_the_rate_and_reports_its_deviance(target, params, power, unit, tmp_path):
    new = policies(2000, seed=1)
    trained = boosted(target, params, exposure_column="years", validation=cells_of(new, tmp_path))
    predicted, metrics, years = predict(trained.model, new), trained.metrics, policies()["years"].to_numpy()
    assert np.abs(np.log(predicted / (unit * new["rate"] * new["years"]).to_numpy())).mean() < 0.2
    assert (metrics["metric"], metrics["beats_baseline"], trained.warnings) == ("deviance", True, [])
    assert metrics["deviance"] == pytest.approx(mean_tweedie_deviance(new[target], predicted, power=power))
    rate = (policies()[target].to_numpy() * years ** (1 - power)).sum() / (years ** (2 - power)).sum()
    baseline = mean_tweedie_deviance(new[target], rate * new["years"], power=power)
    assert metrics["baseline_deviance"] == pytest.approx(baseline)


@pytest.mark.parametrize("sizing", [{}, {"early_stopping": True, "max_leaf_nodes": 4}])
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_has_its_share_of_new_rows_below_it_and_no_warning_of_bias(quantile, sizing, tmp_path):
    new = policies(2000, seed=1)
    trained = boosted("size", {"loss": "quantile", "quantile": quantile} | sizing, validation=cells_of(new, tmp_path))
    predicted, metrics = predict(trained.model, new), trained.metrics
    assert (new["size"].to_numpy() < predicted).mean() == pytest.approx(quantile, abs=0.03)
    assert (metrics["metric"], trained.warnings) == ("pinball", [])
    assert metrics["pinball"] == pytest.approx(mean_pinball_loss(new["size"], predicted, alpha=quantile))
    constant = np.full(len(new), np.quantile(policies()["size"], quantile, method="inverted_cdf"))
    assert metrics["baseline_pinball"] == pytest.approx(mean_pinball_loss(new["size"], constant, alpha=quantile))


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "quantile"])
def test_every_loss_keeps_to_monotonic_constraints(loss):
    params = {"loss": loss, "monotonic_cst": {"age": -1}, "n_estimators": 30}
    model = boosted("size", params, evaluation="none").model
    for region in ("r0", "r1", "r7"):
        values = predict(model, {"region": [region] * 200, "age": np.linspace(10, 90, 200)})
        assert (np.diff(values) <= 0).all()
        assert values[0] > 2 * values[-1]


def test_the_prediction_is_the_exposure_times_a_rate_that_does_not_depend_on_it():
    model, rows = claims_model().model, policies(50, seed=1)
    assert model.target.task == "regression"
    rates = predict(model, rows.with_columns(years=1.0))
    assert predict(model, rows) == pytest.approx(rates * rows["years"].to_numpy())
    assert model.schema.exposure_feature not in model.ensemble.members.feature
    assert partial_dependence(model, model.schema.encode_frame(rows).matrix, "region")["points"][0]["value"] > 0


def test_votes_and_contributions_add_up_with_the_exposure():
    model, rows = claims_model().model, policies(10, seed=1)
    answers = ask(model, model.schema.encode_frame(rows).matrix, votes=True, explain=True, interval=0.9)
    for answer, years in zip(answers, rows["years"], strict=True):
        votes, shares = answer["votes"], answer["contributions"]
        total = votes["base"] + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
        assert (votes["link"], np.exp(total)) == ("exp", pytest.approx(answer["value"]))
        assert answer["baseline"] + sum(shares.values()) == pytest.approx(total)
        assert shares["years"] == pytest.approx(np.log(years))
        assert 0 <= answer["interval"][0] <= answer["value"] < answer["interval"][1]


def run_onnx(model, rows):
    inputs = {name: rows[name].to_numpy()[:, None] for name in model.schema.encoder.names}
    return onnxruntime.InferenceSession(to_onnx(model)).run(None, inputs)[0]


def test_the_model_file_and_onnx_keep_the_exposure(tmp_path):
    model, rows = claims_model().model, policies(50, seed=1)
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    try_loaded(loaded)
    assert loaded.metric.name == "deviance"
    assert predict(loaded, rows).tolist() == predict(model, rows).tolist()
    assert run_onnx(loaded, rows) == pytest.approx(predict(model, rows))


@pytest.mark.parametrize("years", [None, 0.0, -1.0])
def test_an_exposure_that_is_not_above_zero_is_refused_with_its_row(years):
    schema, row = claims_model().model.schema, {"region": "r1", "age": 30, "years": 1}
    with pytest.raises(InvalidInput, match=r'exposure "years" must be a number above 0.* row 1 has'):
        schema.encode_rows([row, row | {"years": years}])
    with pytest.raises(InvalidInput, match="line 3 has"):
        schema.encode_csv(f"region,age,years\nr1,30,1\nr1,30,{years or ''}\n".encode(), ReadOptions(), Limits())
    frame = policies().clone()
    frame[2, "claims"], frame[7, "years"] = None, years
    with pytest.raises(InvalidInput, match="1 row: row 7 has"):
        boosted("claims", {"loss": "poisson"}, frame, exposure_column="years")


def test_an_exposure_that_never_varied_must_still_be_sent():
    frame = policies().with_columns(years=1.0)
    model = boosted("claims", {"loss": "poisson"} | FEW_ROUNDS, frame, exposure_column="years", evaluation="none").model
    with pytest.raises(InvalidInput, match='"years" is absent'):
        model.schema.encode_rows([{"region": "r1", "age": 30}])


@pytest.mark.parametrize(("loss", "value"), [("poisson", -1), ("tweedie", -0.5), ("gamma", 0)])
def test_a_target_that_a_loss_cannot_take_is_refused_with_its_rows(loss, value, tmp_path):
    frame = policies().clone()
    frame[2, "size"], frame[7, "size"], frame[90, "size"] = None, value, value
    model = boosted("size", {"loss": loss, "n_estimators": 1}, evaluation="none").model
    for attempt in (lambda: boosted("size", {"loss": loss}, frame), lambda: evaluate(model, cells_of(frame, tmp_path))):
        with pytest.raises(InvalidInput, match=f"2 rows: row 7 has {value}, row 90 has") as refusal:
            attempt()
        assert [fault["row"] for fault in refusal.value.faults] == [7, 90]


@pytest.mark.parametrize(
    ("params", "spec", "message"),
    [
        ({"loss": "poisson"}, {"algorithm": "auto"}, "is for the algorithm gradient_boosting"),
        ({}, {"algorithm": "random_forest", "exposure_column": "years"}, "needs gradient_boosting"),
        ({"loss": "quantile"}, {"exposure_column": "years"}, "needs gradient_boosting"),
        ({"loss": "poisson"}, {"exposure_column": "region"}, "must hold numbers"),
        ({"loss": "poisson"}, {"task": "classification"}, "does not fit this classification"),
        ({"loss": "poisson"}, {"metric": "pinball"}, 'with the loss "quantile"'),
        ({"loss": "poisson", "tweedie_power": 1.2}, {}, 'is for the loss "tweedie"'),
        ({"loss": "quantile", "quantile": 1}, {}, "params.quantile"),
        ({"loss": "poisson", "monotonic_cst": {"years": 1}}, {"exposure_column": "years"}, "monotonic_cst names"),
    ],
)
def test_what_does_not_fit_a_loss_is_refused(params, spec, message):
    with pytest.raises(InvalidInput, match=message):
        boosted("claims", params, **spec)


def test_a_model_that_knows_only_the_exposure_does_not_beat_its_baseline_and_is_held_back(tmp_path):
    frame = policies().with_columns(pl.col(FEATURES).shuffle(0))
    blind, served = boosted("claims", {"loss": "poisson"}, frame, exposure_column="years"), claims_model()
    assert (blind.metrics["beats_baseline"], served.metrics["beats_baseline"]) == (False, True)
    cells = cells_of(policies(2000, seed=1), tmp_path)
    verdict = judge(*(Contender(each.model, each.metrics) for each in (blind, served)), Tables(lambda: cells))
    assert ["deviance" in reason for reason in verdict.reasons] == [True, True]


def test_a_comparison_goes_by_the_loss_that_its_candidates_share():
    def compared(*losses, **roles):
        candidates = [Candidate(algorithm="gradient_boosting", params={"loss": loss} | FEW_ROUNDS) for loss in losses]
        roles = Roles(target="claims", features=FEATURES, **roles)
        return compare(table_from_frame(policies()), roles, candidates, 2, 1, Run(threads=1), Limits())

    result = compared("poisson", "poisson", exposure_column="years")
    assert result["metric"] == "deviance"
    assert result["baseline"] == pytest.approx(claims_model().metrics["baseline_deviance"], rel=0.02)
    assert compared("squared_error", "poisson")["metric"] == "rmse"
    assert compared("squared_error", "poisson", metric="deviance")["metric"] == "deviance"
    with pytest.raises(InvalidInput, match="needs gradient_boosting"):
        compared("poisson", "squared_error", exposure_column="years")


def test_an_estimator_takes_an_exposure_from_a_column_of_an_array():
    rows, claims = policies().select("age", "years").to_numpy(), policies()["claims"].to_numpy()
    model = GradientBoostingRegressor(loss="poisson", exposure_column="x1", random_state=0).fit(rows, claims)
    assert model.predict(rows * [1, 3]) == pytest.approx(3 * model.predict(rows))
    assert model.predict(rows).sum() == pytest.approx(claims.sum(), rel=0.03)
    with pytest.raises(InvalidInput, match="must be a number above 0"):
        model.predict(rows * [1, 0])


def hinge(shift=0.0):
    """Mostly 0, so that sums of trees and straight lines go below it."""
    x, z = np.random.default_rng(0).normal(size=(2, 300))
    return pl.DataFrame({"x": x, "z": z, "y": np.maximum(x, 0) * np.maximum(z, 0) + shift})


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("gradient_boosting", {"n_estimators": 19, "learning_rate": 0.5, "max_depth": 1}),
        ("bagging", {"n_estimators": 3, "estimator": "linear"}),
        ("stacking", {"n_estimators": 3, "estimators": ["linear", "svm"], "cv": 2}),
    ],
)
def test_a_target_that_is_never_negative_gets_no_negative_answer(algorithm, params):
    rows = pl.DataFrame({"x": [-3.0, 2.0], "z": [-3.0, 2.0]})
    model = train_on(hinge(), "y", algorithm=algorithm, params=params, evaluation="holdout").model
    low, high = ask(model, rows.to_numpy(), votes=True, interval=0.9)
    totals = [
        votes["base"] + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
        for votes in (low["votes"], high["votes"])
    ]
    assert totals[0] < 0
    assert (low["votes"]["link"], low["value"], low["interval"][0]) == ("non_negative", 0, 0)
    assert high["value"] == pytest.approx(totals[1])
    assert run_onnx(model, rows) == pytest.approx([0, high["value"]])

    signed = train_on(hinge(-0.01), "y", algorithm=algorithm, params=params, evaluation="holdout").model
    [answer] = ask(signed, rows.to_numpy()[:1], interval=0.9)
    assert answer["interval"][0] < answer["value"] < 0


@pytest.mark.parametrize("algorithm", ["flt", "random_forest", "rotation_forest", "online_forest", "adaboost"])
def test_averages_of_trees_keep_their_link_and_their_intervals_stop_at_zero(algorithm):
    model = train_on(hinge(), "y", algorithm=algorithm, params={"n_estimators": 20}, evaluation="holdout").model
    answers = ask(model, hinge().drop("y").to_numpy(), interval=0.9)
    assert model.ensemble.link == "identity"
    assert min(answer["value"] for answer in answers) >= 0
    assert min(answer["interval"][0] for answer in answers) == 0


def test_the_intervals_of_boosting_that_sizes_itself_have_the_served_models_scale():
    trained = boosted("size", {}, policies(400), features=["age", "years"], evaluation="cross_validation")
    spread = disagreement(trained.model.ensemble, trained.learnt.examples.matrix)
    assert 4 * trained.model.intervals.floor == pytest.approx(spread.mean())
