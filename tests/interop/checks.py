"""Tables to fit other libraries on, and what every converted model must do."""

import operator

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import tallywood
from tallywood.ensemble import model_file
from tallywood.interop.onnx_export import to_onnx

TOWNS = ["York", "Ely", "Bath", "Hull", "Leeds", "St Ives"]


def table(seed=0, n_rows=400, categories=True, missing=True):
    """Rows, and a score that depends on each column."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "area": random.normal(size=n_rows) * 10.0 ** random.integers(-2, 5),
            "rooms": random.integers(-2, 4, n_rows).astype(float),
            "age": random.exponential(size=n_rows).round(2),
        }
    )
    score = rows.area / rows.area.std() + (rows.rooms == 0) + np.sin(3 * rows.age) + random.normal(size=n_rows) / 3
    if categories:
        rows.insert(1, "town", pd.Categorical(random.choice(TOWNS, n_rows), TOWNS))
        rows["floor"] = pd.Categorical(random.choice([10, 20, 35], n_rows))
        score += rows.town.isin(["Ely", "Leeds"]) * 1.5 - (rows.floor == 20)
    if missing:
        for name in ["age", "town"][: 1 + categories]:
            is_missing = random.random(n_rows) < 0.15
            rows[name], score = rows[name].mask(is_missing), score + 2 * is_missing
    return rows, score.to_numpy()


def target_of(score, kind):
    ranks = score.argsort().argsort() / len(score)
    return {
        "value": score,
        "amount": np.exp(score / 2),
        "share": ranks,
        "two": (ranks > 0.6).astype(int),
        "four": (ranks * 4).astype(int),
    }[kind]


def at_thresholds(rows, thresholds, missing=True, seed=0):
    """The rows; then many with numbers on a threshold, or next to one in either precision; then some with gaps."""
    random = np.random.default_rng(seed)
    probes = pd.concat([rows] * 4, ignore_index=True)
    for name, exact in thresholds.items():
        exact = np.array([each for each in exact if abs(each) < 1e30] or [0.0], float)
        singles = exact.astype(np.float32)
        up, down = (np.nextafter(singles, np.float32(side)).astype(float) for side in (np.inf, -np.inf))
        ties = np.concatenate([exact, singles, (singles + up) / 2, (singles + down) / 2])
        values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), up, down, [0]])
        changed = random.random(len(probes)) < 0.6
        probes.loc[changed, name] = random.choice(values, changed.sum())
    gaps = rows.mask(random.random(rows.shape) < 0.3 * missing)
    return pd.concat([rows, probes, gaps], ignore_index=True)


def answers(predictor, rows):
    return predictor.predict_proba(rows) if len(predictor.classes_) else predictor.predict(rows)


def assert_same_answers(predictor, rows, expected, tolerance=1e-9):
    """Also after the model has been through its file."""
    if expected.ndim == 1 and len(predictor.classes_):
        expected = np.column_stack([1 - expected, expected])
    for each in (predictor, tallywood.load(model_file.write(predictor.model))):
        np.testing.assert_allclose(answers(each, rows), expected, rtol=tolerance, atol=tolerance)


def assert_same_contributions(predictor, rows, expected, tolerance=1e-9):
    """`expected` is rows × outputs × (columns, then the baseline). One output of two classes is for the second."""
    expected = np.reshape(expected, (len(rows), -1, len(predictor.columns) + 1))
    classes = predictor.classes_.tolist()
    if len(classes) == 2 and expected.shape[1] == 1:
        expected = np.concatenate([-expected, expected], axis=1)
    for prediction, by_output in zip(predictor.predictions(rows, explain=True), expected, strict=True):
        ours = [*map(prediction["contributions"].get, predictor.columns), prediction["baseline"]]
        theirs = by_output[classes.index(prediction["label"]) if classes else 0]
        assert ours == pytest.approx(theirs, rel=tolerance, abs=tolerance)


def assert_paths_are_true(predictor, rows):
    tests = {
        "<=": operator.le,
        ">": operator.gt,
        "in": lambda value, names: str(value) in names,
        "not in": lambda value, names: str(value) not in names,
        "is missing": lambda value, _: False,
        "is not missing": lambda value, _: True,
    }
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    n_conditions = 0
    for row, votes in zip(records, predictor.votes(records, paths=True), strict=True):
        for condition in (condition for vote in votes["trees"] for condition in vote["path"]):
            value, n_conditions = row[condition["column"]], n_conditions + 1
            meets = (
                condition["or_missing"]
                if value is None
                else tests[condition["operator"]](value, condition.get("value"))
            )
            assert meets, (row, condition)
    assert n_conditions


def assert_onnx_agrees(predictor, rows):
    inputs = {
        name: np.array(["" if pd.isna(each) else str(each) for each in column.astype(object)], object)[:, None]
        if column.dtype == "category"
        else column.to_numpy(float)[:, None]
        for name, column in rows.items()
    }
    exported = onnxruntime.InferenceSession(to_onnx(predictor.model)).run(None, inputs)[-1]
    np.testing.assert_allclose(exported, answers(predictor, rows), rtol=1e-9, atol=1e-12)


def assert_reads_and_exports(predictor, rows):
    assert_paths_are_true(predictor, rows.iloc[:: len(rows) // 40])
    assert_onnx_agrees(predictor, rows)


def many_shops(n_shops=900, n_rows=6_000):
    random = np.random.default_rng(0)
    shops = random.integers(n_shops, size=n_rows)
    rows = pd.DataFrame(
        {"shop": pd.Categorical([f"shop {each}" for each in shops]), "area": random.normal(size=n_rows)}
    )
    return rows, random.normal(size=n_shops)[shops] + np.sin(9 * rows.area.to_numpy())


def features_per_column(predictor):
    return np.bincount(predictor.model.ensemble.members.bins.sources)
