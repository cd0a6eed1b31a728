from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

from tallywood.errors import InvalidInput
from tallywood.interop.onnx_export import to_onnx
from tallywood.tables.values.spelling import Spelling
from tests.trained import train_on

TARGETS = {"flag", "grade", "amount"}


@cache
def table(n_rows=1200, seed=0):
    """Every kind of column matters to the targets, and every one has missing values."""
    random = np.random.default_rng(seed)
    size, town, shop = random.normal(size=n_rows), random.integers(5, size=n_rows), random.integers(300, size=n_rows)
    fine, hours = random.integers(4, size=n_rows), random.integers(-900_000, 900_000, size=n_rows)
    gap = random.random(n_rows) < 0.3
    amount = size + town % 2 + shop % 3 + fine + gap + (hours % 24 > 11) + (hours // 24 % 7 > 3)
    frame = pl.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.02, np.inf, size),
            "past float32": 1 + fine * 1e-12,
            "gap": np.where(gap, np.nan, random.integers(2, size=n_rows)),
            "constant": np.ones(n_rows),
            "town": np.array(["Bath", "Ely", "Hull", "York", "Zürich"])[town],
            "_1": [f"shop {number}" for number in shop],
            "open": town > 2,
            "when": [datetime(1970, 1, 1) + timedelta(hours=int(hour)) for hour in hours],
        }
    )
    blanked = [column.set(pl.Series(random.random(n_rows) < 0.05), None) for column in frame]
    grade = np.array(["low", "middle", "high"])[np.digitize(amount, [3, 5])]
    return pl.DataFrame(blanked).with_columns(flag=amount > 4, grade=grade, amount=1e9 + amount)


def fit(target, algorithm="flt", **params):
    ignore = sorted(TARGETS - {target})
    return train_on(table(), target, ignore=ignore, algorithm=algorithm, params=params, evaluation="none").model


def awkward_rows():
    """Numbers on, just under and just over every threshold of `gap` and `past float32`, and far outside the data."""
    rows = table(400, seed=1)
    edges = np.array([0.5, *(1 + (step + 0.5) * 1e-12 for step in range(3))])
    odd = [*edges, *np.nextafter(edges, 0), *np.nextafter(edges, 2), np.inf, -np.inf, 1e4, -1e300, np.nan]
    changed = [
        rows.head(len(odd)).with_columns(pl.Series(name, odd)) for name in ("size", "past float32", "gap", "constant")
    ]
    return pl.concat([rows, *changed, rows.head(20).with_columns(town=pl.lit("Atlantis"))])


def feed(model, rows):
    inputs = {}
    for column in model.schema.columns:
        values = rows[column.name]
        if column.type == "category":
            inputs[column.name] = values.cast(pl.String).fill_null("").to_numpy()
        else:
            inputs[column.name] = (values.dt.epoch("s") if column.type == "datetime" else values).cast(float).to_numpy()
    return {name: values.reshape(-1, 1) for name, values in inputs.items()}


def assert_same_answers(model, rows):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [
        (column.name, ["rows", 1]) for column in model.schema.columns
    ]
    expected = model.ensemble.predict(model.schema.encode_frame(rows).matrix)
    if not model.target.classes:
        np.testing.assert_allclose(session.run(["value"], feed(model, rows))[0], expected[:, 0], atol=1e-5, rtol=1e-14)
        return
    labels, probabilities = session.run(["label", "probabilities"], feed(model, rows))
    np.testing.assert_allclose(probabilities, expected, atol=1e-6, rtol=0)
    is_top = expected > expected.max(axis=1, keepdims=True) - 1e-13
    numbers = model.decide(expected) if model.decision else is_top.argmax(axis=1)
    assert labels.tolist() == [model.target.classes[number] for number in numbers]


@pytest.mark.parametrize(
    "decision",
    [{"threshold": {"high": 0.3}}, {"threshold": {"middle": 0.7}}, {"costs": {"high": {"low": 9, "middle": 4}}}],
)
def test_the_decision_sets_the_label_even_where_hard_votes_land_on_its_boundary(decision):
    plain, rows = fit("grade", "random_forest", n_estimators=10, voting="majority"), awkward_rows()
    model = plain.deciding(decision)
    predicted = plain.ensemble.predict(plain.schema.encode_frame(rows).matrix)
    assert (model.decide(predicted) != plain.decide(predicted)).any()
    assert_same_answers(model, rows)


@pytest.mark.parametrize("target", sorted(TARGETS))
@pytest.mark.parametrize(
    "algorithm",
    ["flt", "random_forest", "extra_trees", "adaboost", "gradient_boosting", "rotation_forest", "online_forest"],
)
def test_onnx_runtime_gives_the_models_answers(algorithm, target):
    assert_same_answers(fit(target, algorithm, n_estimators=6), awkward_rows())


@pytest.mark.parametrize(
    ("target", "algorithm", "params"),
    [
        ("grade", "flt", {"kernel": "gaussian", "bandwidth": 0.3}),
        ("grade", "flt", {"rotate": True}),
        ("grade", "flt", {"voting": "majority", "max_depth": 3}),
        ("grade", "random_forest", {"voting": "weighted"}),
        ("grade", "random_forest", {"min_samples_leaf": 5000}),
        ("grade", "bagging", {"estimator": "naive_bayes"}),
        ("flag", "adaboost", {"estimator": "linear"}),
        ("amount", "random_subspace", {"estimator": "pls"}),
        ("amount", "bagging", {"estimator": "model_tree"}),
    ],
)
def test_other_rules_and_members_are_exported_too(target, algorithm, params):
    assert_same_answers(fit(target, algorithm, n_estimators=4, **params), awkward_rows())


@pytest.mark.parametrize("target", ["grade", "amount"])
@pytest.mark.parametrize("algorithm", ["voting", "stacking"])
def test_models_made_of_models_are_exported(algorithm, target):
    members = [{"algorithm": name, "params": {"n_estimators": 3}} for name in ("flt", "gradient_boosting")]
    assert_same_answers(fit(target, algorithm, estimators=members), awkward_rows())


def test_a_value_on_any_threshold_goes_the_same_way():
    model = fit("amount", "random_forest", n_estimators=4)
    bins = model.ensemble.members.bins
    edges = bins.edges[: bins.starts[1]]
    values = np.concatenate([edges, np.nextafter(edges, np.inf)])
    assert_same_answers(model, table().head(len(values)).with_columns(size=values))


def test_a_number_that_marks_missing_values_is_missing():
    model = fit("amount", n_estimators=4)
    columns = [each.model_copy(update={"spelling": Spelling(missing=("-999",))}) for each in model.schema.columns]
    model = replace(model, schema=replace(model.schema, columns=columns))
    assert_same_answers(model, table().head(50).with_columns(gap=-999.0))


def test_what_cannot_be_expressed_is_refused_with_its_cause():
    numbers = np.arange(40)
    refused = {
        "dynamic_voting": fit("flag", "random_forest", n_estimators=4, voting="dynamic_voting"),
        "veto": fit("flag", n_estimators=4, voting="veto", veto_class=True),
        "2\\^53": train_on(pl.DataFrame({"x": 2**60 + numbers, "y": numbers}), "y", evaluation="none").model,
        '"value"': train_on(pl.DataFrame({"value": numbers, "y": numbers}), "y", evaluation="none").model,
    }
    for cause, model in refused.items():
        with pytest.raises(InvalidInput, match=cause):
            to_onnx(model)
