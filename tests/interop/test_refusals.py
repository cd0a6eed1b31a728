import io
import json
import pickle
import re
from dataclasses import replace

import joblib
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallywood
from tallywood.ensemble import model_file
from tallywood.errors import InvalidInput
from tallywood.interop.importing import read_model
from tallywood.interop.names import Names
from tallywood.limits import Limits
from tallywood.promotion.trial import try_loaded
from tests.interop.checks import table, target_of

ROWS, SCORE = table(n_rows=120, categories=False, missing=False)
AMOUNT, CLASSES = target_of(SCORE, "amount"), target_of(SCORE, "four")
LIGHT, FEW = {"n_estimators": 2, "verbose": -1, "n_jobs": 1}, {"n_estimators": 2, "n_jobs": 1}


class CatBoostClassifier:
    __module__ = "catboost.core"


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda: lightgbm.LGBMRegressor(linear_tree=True, **LIGHT).fit(ROWS, SCORE), "linear leaves"),
        (lambda: lightgbm.LGBMRegressor(reg_sqrt=True, **LIGHT).fit(ROWS, AMOUNT), "reg_sqrt"),
        (lambda: lightgbm.LGBMRanker(**LIGHT).fit(ROWS, CLASSES, group=[120]), "ranking"),
        (lambda: lightgbm.LGBMClassifier(objective="multiclassova", **LIGHT).fit(ROWS, CLASSES), "multiclassova"),
        (lambda: lightgbm.LGBMRegressor(objective=lambda y, p: (p - y, y * 0 + 1), **LIGHT).fit(ROWS, SCORE), "custom"),
        (lambda: xgboost.XGBRanker(**FEW).fit(ROWS, CLASSES, group=[120]), "ranking"),
        (lambda: xgboost.XGBRegressor(booster="gblinear", **FEW).fit(ROWS, SCORE), "gblinear"),
        (lambda: xgboost.XGBRegressor(**FEW).fit(ROWS, ROWS), "several targets"),
        (lambda: xgboost.XGBClassifier(multi_strategy="multi_output_tree", **FEW).fit(ROWS, CLASSES), "vector leaves"),
        (lambda: xgboost.XGBClassifier(objective="binary:hinge", **FEW).fit(ROWS, CLASSES > 1), "binary:hinge"),
        (lambda: ensemble.RandomForestRegressor(2).fit(ROWS, ROWS), "several targets"),
        (
            lambda: ensemble.GradientBoostingRegressor(n_estimators=2, init=DummyRegressor()).fit(ROWS, SCORE),
            "init=None",
        ),
        (lambda: ensemble.AdaBoostRegressor(n_estimators=2).fit(ROWS, SCORE), "AdaBoostRegressor"),
        (lambda: make_pipeline(StandardScaler(), ensemble.ExtraTreesRegressor(2)).fit(ROWS, SCORE), "standardscaler"),
        (CatBoostClassifier, "CatBoost model"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(fit, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        tallywood.convert(fit())
    assert refusal.value.code == "unsupported_model"


def test_other_files_are_told_what_they_are():
    compressed = io.BytesIO()
    joblib.dump(Ridge(), compressed, compress=3)
    for content, words in [
        (pickle.dumps(Ridge()), "tallywood.convert"),
        (compressed.getvalue(), "is a pickle"),
        (b"CBM1\0\0", "CatBoost"),
        (b'{"features_info": {}, "oblivious_trees": []}', "CatBoost"),
        (b'{"name": "tree", "tree_info": []}', "save_model"),
        (b"a,b\n1,2\n", "not a model file"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            tallywood.load(content)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"classes": ["a", "b"]}, "has 4 classes"),
        ({"classes": ["a", "b", "c", 4]}, "of one type"),
        ({"columns": ["a", "a", "b"]}, "different name"),
        ({"categories": {"colour": ["red"]}}, '"colour"'),
    ],
)
def test_names_must_fit_the_model(names, words):
    with pytest.raises(InvalidInput, match=words):
        tallywood.convert(ensemble.ExtraTreesClassifier(1).fit(ROWS, CLASSES), **names)


@pytest.fixture(scope="module")
def files():
    rows, score = table(n_rows=120)
    labels = target_of(score, "two")
    light = lightgbm.LGBMClassifier(min_data_per_group=2, num_leaves=5, **LIGHT).fit(rows, labels).booster_
    extreme = xgboost.XGBClassifier(enable_categorical=True, max_depth=2, **FEW).fit(rows, labels).get_booster()
    text = re.sub("(?s)parameters:.*end of parameters", "", light.model_to_string())
    return {"text": text.encode(), "json": bytes(extreme.save_raw("json")), "ubj": bytes(extreme.save_raw("ubj"))}


def damaged(content, random):
    at = random.integers(len(content))
    if random.random() < 0.1:
        return content[:at]
    if random.random() < 0.3 or b"\0" in content:
        return content[:at] + random.bytes(1) + content[at + 1 :]
    start, end = random.choice([each.span() for each in re.finditer(rb"-?\d[\d.Ee+-]*", content)])
    odd = ["0", "1", "-1", "-7", "3", "999999999", "1" + "0" * 30, "1e999", "NaN", "", "null", "[]", "[[1]]", "0.5"]
    return content[:start] + random.choice(odd).encode() + content[end:]


@pytest.mark.parametrize("form", ["text", "json", "ubj"])
def test_a_damaged_file_is_refused_or_gives_a_model_that_is_safe_to_use(files, form):
    random, n_refused = np.random.default_rng(0), 0
    for _ in range(400):
        try:
            model = read_model(damaged(files[form], random), Names(), Limits())
            try_loaded(tallywood.load(model_file.write(model)).model)
        except InvalidInput:
            n_refused += 1
    assert 40 < n_refused < 400


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"left_children": [0, 3, 5, -1, -1, -1, -1]}, "does not exist"),
        ({"left_children": [1, 1, 5, -1, -1, -1, -1]}, "the same node"),
        ({"split_indices": [0, 0, 5, 0, 0, 0, 0]}, "column"),
        ({"sum_hessian": [1.0]}, "differ in length"),
    ],
)
def test_a_tree_that_is_no_tree_is_refused(files, change, words):
    document = json.loads(files["json"])
    document["learner"]["gradient_booster"]["model"]["trees"][0] |= change
    with pytest.raises(InvalidInput, match=words):
        tallywood.load(json.dumps(document).encode())


@pytest.mark.parametrize("content", [b"{i\x01a" + b"[" * 10**5, b'{"a":' + b"[" * 10**5, b"{i\x01a[$d#L" + b"\x0f" * 8])
def test_endless_nesting_and_counts_are_refused(content):
    with pytest.raises(InvalidInput, match="cannot be read"):
        tallywood.load(content)


def test_a_model_files_features_must_read_columns_and_give_codes_that_exist(files):
    model = tallywood.load(files["json"]).model
    trees = model.ensemble.members
    sources, codes = trees.bins.sources, trees.bins.category_codes
    for change in (
        {"sources": sources + 1},
        {"category_codes": codes + 9},
        {"category_codes": codes[1:]},
        {"category_codes": None},
    ):
        members = replace(trees, bins=replace(trees.bins, **change))
        with pytest.raises(InvalidInput, match="damaged"):
            tallywood.load(model_file.write(replace(model, ensemble=replace(model.ensemble, members=members))))
