import lightgbm
import numpy as np
import pandas as pd
import pytest

import tallywood
from tallywood.ensemble.answers import PredictOptions, predict_and_answer
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tests.interop import checks
from tests.interop.checks import assert_same_answers, assert_same_contributions, table, target_of

QUIET = {"verbose": -1, "num_threads": 1, "min_data_per_group": 2, "min_data_in_leaf": 3, "cat_smooth": 1}
OBJECTIVES = [
    *(("value", {"objective": name}) for name in ("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
    *(("amount", {"objective": name}) for name in ("poisson", "gamma", "tweedie")),
    ("share", {"objective": "cross_entropy"}),
    ("two", {"objective": "binary"}),
    ("two", {"objective": "binary", "sigmoid": 0.7, "is_unbalance": True}),
    ("two", {"objective": "multiclass", "num_class": 2}),
    ("four", {"objective": "multiclass", "num_class": 4}),
]
OPTIONS = [
    {},
    {"boosting": "dart", "drop_rate": 0.5},
    {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7},
    {"zero_as_missing": True},
    {"use_missing": False},
    {"max_bin": 1_000, "min_data_in_bin": 1, "extra_trees": True},
    {"boost_from_average": False, "max_cat_to_onehot": 10},
]


def train(rows, target, rounds=8, **params):
    return lightgbm.train(QUIET | params, lightgbm.Dataset(rows, target), rounds)


def probes(booster, rows):
    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    return checks.at_thresholds(rows, dict(list(splits.groupby("split_feature").threshold)))


@pytest.mark.parametrize("seed", range(2 * len(OBJECTIVES)))
def test_any_objective_and_options_answer_and_explain_as_lightgbm_does(seed):
    kind, params = OBJECTIVES[seed % len(OBJECTIVES)]
    options = OPTIONS[(seed + seed // len(OBJECTIVES) * 3) % len(OPTIONS)]
    rows, score = table(seed)
    booster = train(rows, target_of(score, kind), **params, **options)
    ours, rows = tallywood.load(booster.model_to_string().encode()), probes(booster, rows)
    if "zero_as_missing" in options:
        # The one known gap, which the docs state: LightGBM also takes numbers between 0 and ±1e-35 for missing.
        numbers = rows.select_dtypes("number")
        rows[numbers.columns] = numbers.mask(numbers.abs() < float(np.float32(1e-35)), 0)

    assert_same_answers(ours, rows, booster.predict(rows))
    # LightGBM explains the plain sum of its trees.
    scale = params.get("sigmoid", 1) / (booster.current_iteration() if options.get("boosting") == "rf" else 1)
    shares = booster.predict(rows[::40], pred_contrib=True) * scale
    if params.get("num_class") == 2:  # Either of two classes is explained by its log odds.
        shares = np.diff(shares.reshape(len(shares), 2, -1), axis=1)
    assert_same_contributions(ours, rows[::40], shares)
    checks.assert_onnx_agrees(ours, rows)
    if "zero_as_missing" not in options:
        checks.assert_paths_are_true(ours, rows[::60])


def test_a_column_may_have_more_categories_and_thresholds_than_a_byte_holds():
    rows, score = checks.many_shops()
    booster = train(rows, score, 25, max_bin=5_000, min_data_in_bin=1, num_leaves=63, cat_l2=1)
    ours, rows = tallywood.convert(booster), probes(booster, rows[:1_000])
    assert checks.features_per_column(ours).min() > 1
    assert_same_answers(ours, rows, booster.predict(rows))
    assert_same_contributions(ours, rows[::200], booster.predict(rows[::200], pred_contrib=True))
    checks.assert_reads_and_exports(ours, rows)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")  # Its successor takes no labels of text.
def test_a_wrapper_keeps_its_labels_and_its_best_iteration():
    rows, score = table()
    labels = np.array(["low", "middle", "high", "top"])[target_of(score, "four")]
    model = lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.6, verbose=-1, n_jobs=1, early_stopping_round=3)
    model.fit(rows[:300], labels[:300], eval_set=[(rows[300:], labels[300:])])
    ours = tallywood.convert(model)
    assert len(ours.model.ensemble.members) == 4 * model.best_iteration_ < 240
    assert_same_answers(ours, rows, model.predict_proba(rows))
    assert ours.predict(rows).tolist() == model.predict(rows).tolist()


def test_a_frame_may_keep_the_names_that_lightgbm_changed_or_never_had():
    rows, score = table(categories=False)
    rows.columns = ["floor area", "n_rooms", "age in years"]
    for learnt in (rows, rows.to_numpy()):
        booster = train(learnt, score)
        assert_same_answers(tallywood.convert(booster), rows, booster.predict(learnt))


def test_categories_given_as_numbers_and_ones_never_seen():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.choice([0, 3, 40, 700], 300), random.normal(size=300)])
    data = lightgbm.Dataset(rows, (rows[:, 0] % 2 == 0) + rows[:, 1], categorical_feature=[0])
    booster = lightgbm.train(QUIET, data, 5)
    rows[:4, 0] = [np.nan, -1, 5, 9_000]
    with pytest.warns(UserWarning, match="never saw"):
        assert_same_answers(tallywood.convert(booster), rows, booster.predict(rows))


def test_ordered_and_constant_categories_and_booleans_keep_their_names():
    rows, score = table()
    rows["town"] = rows.town.cat.as_ordered()
    rows["country"], rows["garden"] = pd.Categorical(["UK"] * len(rows)), score > 1
    rows["rooms"] += 0.5
    booster = train(rows, score, 20)
    assert booster.feature_importance()[[1, 6]].all()
    ours = tallywood.convert(booster)
    assert_same_answers(ours, rows, booster.predict(rows))
    assert_same_answers(ours, rows.to_dict("records"), booster.predict(rows))


def test_categories_that_could_be_either_columns_must_be_named():
    random = np.random.default_rng(0)
    sizes = pd.Categorical(random.choice(["S", "L"], 200), ["S", "L"], ordered=True)
    rows = pd.DataFrame({"count": random.integers(2, size=200), "size": sizes})
    booster = train(rows, rows["count"] + 2.0 * (sizes == "L"))
    with pytest.raises(InvalidInput, match="Give `categories`"):
        tallywood.convert(booster)
    assert_same_answers(tallywood.convert(booster, categories={"size": ["S", "L"]}), rows, booster.predict(rows))


def test_a_model_that_never_split_and_a_file_with_windows_line_ends():
    rows, score = table(categories=False)
    booster = train(rows, score, min_data_in_leaf=1_000)
    ours = tallywood.load(booster.model_to_string().replace("\n", "\r\n").encode())
    assert_same_answers(ours, rows, booster.predict(rows))


def test_a_caller_who_may_not_read_rows_is_told_no_category_but_its_own():
    rows, score = checks.many_shops()
    model = tallywood.convert(train(rows, score, 25, num_leaves=63, cat_l2=1)).model
    matrix = model.schema.encode_frame(rows[:1]).matrix
    _, (prediction,) = predict_and_answer(model, matrix, PredictOptions(paths=True), Limits(), hide_rare=True)
    conditions = [each for vote in prediction.votes["trees"] for each in vote.path if each["column"] == "shop"]
    assert {name for each in conditions for name in each["value"]} == {rows.shop[0]}
