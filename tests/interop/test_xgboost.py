import numpy as np
import pandas as pd
import pytest
import xgboost

import tallywood
from tallywood.errors import InvalidInput
from tests.interop import checks
from tests.interop.checks import assert_same_answers, assert_same_contributions, table, target_of

SINGLE = 1e-5
"""XGBoost adds in single precision."""
OBJECTIVES = [
    *(("value", {"objective": f"reg:{name}"}) for name in ("squarederror", "absoluteerror", "pseudohubererror")),
    ("value", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    *(("amount", {"objective": name}) for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")),
    ("amount", {"objective": "reg:squaredlogerror"}),
    ("amount", {"objective": "survival:aft"}),
    ("share", {"objective": "reg:logistic"}),
    ("two", {"objective": "binary:logistic"}),
    ("two", {"objective": "binary:logistic", "base_score": 0.2, "scale_pos_weight": 3}),
    ("four", {"objective": "multi:softprob", "num_class": 4}),
]
OPTIONS = [
    {},
    {"booster": "dart", "rate_drop": 0.4},
    {"num_parallel_tree": 3, "subsample": 0.7},
    {"tree_method": "exact", "gamma": 0.5},
    {"tree_method": "approx", "max_cat_to_onehot": 10},
    {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0, "max_bin": 1_000},
]


def matrix(rows, target=None):
    bounds = {} if target is None else {"label_lower_bound": target, "label_upper_bound": target}
    return xgboost.DMatrix(rows, target, enable_categorical=True, nthread=1, **bounds)


def train(rows, target, rounds=6, **params):
    return xgboost.train({"nthread": 1, "max_depth": 4} | params, matrix(rows, target), rounds)


def probes(booster, rows):
    splits = booster.trees_to_dataframe().dropna(subset="Split")
    return checks.at_thresholds(rows, dict(list(splits.groupby("Feature").Split)))


@pytest.mark.parametrize("seed", range(2 * len(OBJECTIVES)))
def test_any_objective_and_options_answer_and_explain_as_xgboost_does(seed):
    (kind, params), options = OBJECTIVES[seed % len(OBJECTIVES)], OPTIONS[seed % len(OPTIONS)]
    rows, score = table(seed, categories=options.get("tree_method") != "exact")
    booster = train(rows, target_of(score, kind), **params, **options)
    rows = probes(booster, rows)
    for form in ("json", "ubj"):
        ours = tallywood.load(bytes(booster.save_raw(form)))
        assert_same_answers(ours, rows, booster.predict(matrix(rows)), SINGLE)
    assert_same_contributions(ours, rows[::40], booster.predict(matrix(rows[::40]), pred_contribs=True), SINGLE)
    checks.assert_reads_and_exports(ours, rows)


def test_a_column_may_have_more_categories_and_thresholds_than_a_byte_holds():
    rows, score = checks.many_shops()
    booster = train(rows, score, 20, max_bin=5_000, max_depth=7)
    ours, rows = tallywood.convert(booster), probes(booster, rows[:1_000])
    assert checks.features_per_column(ours).min() > 1
    assert_same_answers(ours, rows, booster.predict(matrix(rows)), SINGLE)
    assert_same_contributions(ours, rows[::200], booster.predict(matrix(rows[::200]), pred_contribs=True), SINGLE)
    checks.assert_reads_and_exports(ours, rows)


def test_a_wrapper_and_its_file_end_at_the_best_iteration_and_a_booster_does_not(tmp_path):
    rows, score = table()
    labels = target_of(score, "four")
    options = {"learning_rate": 0.9, "early_stopping_rounds": 3, "enable_categorical": True, "num_parallel_tree": 2}
    model = xgboost.XGBClassifier(n_jobs=1, objective="multi:softmax", **options)
    model.fit(rows[:300], labels[:300], eval_set=[(rows[300:], labels[300:])], verbose=False)
    model.save_model(tmp_path / "model.json")
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    for ours in (tallywood.convert(model), tallywood.load(tmp_path / "model.json")):
        assert_same_answers(ours, rows, model.predict_proba(rows), SINGLE)
    assert len(tallywood.convert(booster).model.ensemble.members) == 8 * booster.num_boosted_rounds()


def test_a_wrappers_marker_of_missing_values_holds():
    rows, score = table(categories=False)
    rows = rows.fillna(-999)
    model = xgboost.XGBRegressor(n_estimators=5, missing=-999, n_jobs=1).fit(rows.to_numpy(), score)
    assert_same_answers(tallywood.convert(model), rows, model.predict(rows.to_numpy()), SINGLE)


def test_categories_without_names_go_by_their_codes():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.integers(9, size=300), random.normal(size=300)])
    rows[:30, 0] = np.nan
    model = xgboost.XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True, feature_types=["c", "q"])
    model.fit(rows, np.isin(rows[:, 0], [1, 4]) - np.isnan(rows[:, 0]) * 2.0)
    assert_same_answers(tallywood.convert(model), rows, model.predict(rows), SINGLE)


def test_names_that_xgboost_garbles_must_be_given():
    towns = ["Köln", "Mainz", "Zürich"]
    rows = pd.DataFrame({"town": pd.Categorical(towns * 20, towns)})
    booster = train(rows, [1.0, 5.0, 2.0] * 20)
    with pytest.raises(InvalidInput, match="not plain ASCII"):
        tallywood.convert(booster)
    ours = tallywood.convert(booster, categories={"town": towns})
    assert_same_answers(ours, rows, booster.predict(matrix(rows)), SINGLE)
