import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tallywood
from tallywood import FLTClassifier, FLTRegressor, OnlineForestClassifier, OnlineForestRegressor, load
from tallywood.errors import InvalidInput
from tallywood.learners.catalog import ALGORITHMS
from tests.trained import TARGETS, houses, train_on, trained

ESTIMATORS = [getattr(tallywood, name) for name in tallywood.__all__ if name.endswith(("Classifier", "Regressor"))]
WEIGHTS_ARE_NOT_COPIES = {
    "check_sample_weight_equivalence_on_dense_data": "Rows are drawn as rows; rounding settles tied splits."
}
WEIGHTS_ARE_COPIES = {"AdaBoostClassifier", "GradientBoostingClassifier", "GradientBoostingRegressor"}


def small(kind=FLTClassifier, **params):
    return kind(**{"n_estimators": 8, "random_state": 0, "n_jobs": 1} | params)


def features(n_rows=300, seed=0):
    return houses(n_rows, seed).drop(TARGETS)


def in_pandas(frame, **dtypes):
    return pd.DataFrame(frame.to_dict(as_series=False)).astype(dtypes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_own_checks_pass(kind):
    expected = {} if kind.__name__ in WEIGHTS_ARE_COPIES else WEIGHTS_ARE_NOT_COPIES
    results = check_estimator(kind(n_estimators=20, n_jobs=1), expected_failed_checks=expected)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_trains_the_model_that_the_service_would(kind):
    target = "grade" if is_classifier(kind()) else "price"
    fields = ALGORITHMS[kind.algorithm].params.model_fields
    own = ["exposure_column"] if kind is tallywood.GradientBoostingRegressor else []
    if is_classifier(kind()):
        own = ["decision"]
    else:
        fields = [name for name in fields if name != "class_weight"]
    assert list(inspect.signature(kind).parameters) == [*fields, *own, "random_state", "n_jobs"]

    spec = {"algorithm": kind.algorithm, "params": {"n_estimators": 8}, "seed": 7, "evaluation": "none"}
    served = train_on(houses(), target, features=features().columns, **spec).model
    estimator = small(kind, random_state=7).fit(features(), houses()[target])
    predicted = estimator.predict_proba if is_classifier(estimator) else lambda rows: estimator.predict(rows)[:, None]
    new = features(seed=1)
    assert np.array_equal(predicted(new), served.ensemble.predict(served.schema.encode_frame(new).matrix))


@pytest.mark.parametrize("columns", [["area", "noise"], ["area", "town", "big"], ["area", "town", "listed"]])
def test_every_kind_of_frame_gives_the_same_answers_for_one_row_or_many(columns):
    towns = houses()["town"].set(houses()["noise"] > 1, None)
    frame = houses().with_columns(town=towns, big=pl.col("noise") > 0).select(columns)
    forms = [frame, in_pandas(frame)]
    if "town" in columns:
        forms += [
            frame.cast({"town": dtype}) for dtype in (pl.Categorical, pl.Enum(["York", "Ely", "Hull", "Bath", "-"]))
        ]
        forms += [in_pandas(frame, town=dtype, area="Float64") for dtype in ("category", "string", object)]
    labels = houses()["grade"]
    expected = small().fit(frame, labels).predict_proba(frame)

    for fitted_on in forms:
        model = small().fit(fitted_on, labels)
        assert model.feature_names_in_.tolist() == columns
        for rows in [*forms, frame.select(columns[::-1]), frame.to_dicts()]:
            assert np.array_equal(model.predict_proba(rows), expected)
            assert np.array_equal(model.predict_proba(rows[:40]), expected[:40])
            assert np.array_equal(model.predict_proba(rows[7:8]), expected[7:8])


def test_categories_split_by_subsets_and_an_unseen_one_counts_as_missing():
    frame = pd.DataFrame({"code": pd.Categorical(np.arange(120) % 6)})
    model = small(max_depth=1).fit(frame, np.arange(120) % 2)
    assert model.predict(frame[:6]).tolist() == [0, 1, 0, 1, 0, 1]
    with pytest.warns(UserWarning, match="never saw"):
        unseen = model.predict_proba(pd.DataFrame({"code": [99]}))
    assert np.array_equal(unseen, model.predict_proba([{"code": None}]))


def test_a_short_frame_with_odd_cells_reads_as_a_long_one_does():
    waits = np.arange(100).astype("timedelta64[s]").astype("timedelta64[ns]")
    columns = {"wait": waits, "word": np.array([b"a", b"b"] * 50)}
    for name, values in columns.items():
        model = small(FLTRegressor).fit({name: values}, np.arange(100.0))
        assert np.array_equal(model.predict({name: values[:5]}), model.predict({name: values})[:5])


def test_no_column_is_dropped_as_an_id():
    frame = pd.DataFrame(
        {"id": np.arange(100), "name": [f"row {n}" for n in range(100)], "huge": 2**60 + np.arange(100)}
    )
    for column in frame:
        model = small().fit(frame[[column]], frame["id"] >= 50)
        assert model.score(frame, frame["id"] >= 50) == 1


def test_numbers_written_as_text_are_numbers():
    frame = pd.DataFrame({"charge": [" ", *(f"{n}.5" for n in range(99))]})
    model = small(FLTRegressor).fit(frame, np.arange(100.0))
    assert model.predict([{"charge": 70.4}])[0] == pytest.approx(71)


def test_a_grid_search_over_a_pipeline_finds_the_deeper_trees():
    rows, labels = load_iris(return_X_y=True)
    grid = {"fltclassifier__max_depth": np.array([1, 4]), "fltclassifier__max_features": np.array([4])}
    search = GridSearchCV(make_pipeline(StandardScaler(), small()), grid, cv=3).fit(rows, labels)
    assert search.best_params_["fltclassifier__max_depth"] == 4
    assert search.best_score_ > 0.9


def test_a_bad_parameter_is_named_when_fitting():
    rows, labels = load_iris(return_X_y=True)
    model = small().fit(rows, labels)
    with pytest.raises(ValueError, match="max_depth"):
        model.set_params(max_depth=0).fit(rows, labels + 1)
    with pytest.raises(NotFittedError):
        model.predict(rows)
    with pytest.raises(TypeError, match="depth"):
        FLTClassifier(depth=3)


@pytest.mark.parametrize("labels", [["a", None], ["a", np.nan], [1.0, np.nan]])
def test_a_missing_label_is_refused(labels):
    with pytest.raises(ValueError, match="NaN"):
        small().fit(np.eye(4), pd.Series(labels * 2))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(pd.Categorical(list("baba"), categories=list("cba"))),
        pd.Series(pd.Categorical([7, 3, 7, 3])),
        pd.Series([True, False, True, False]),
        pl.Series(list("baba"), dtype=pl.Categorical),
        np.array(list("baba"), object),
        [2.0, 1.0, 2.0, 1.0],
    ],
)
def test_labels_come_back_as_they_were_given(labels):
    rows = [[0], [1], [0], [1]]
    model = small().fit(rows, labels)
    assert model.classes_.tolist() == sorted(set(labels))
    assert model.predict(rows).tolist() == list(labels)


def test_weights_count_and_rows_without_any_do_not():
    model = small(tallywood.ExtraTreesClassifier).fit(
        np.zeros((4, 1)), ["a", "b", "b", "c"], sample_weight=[6, 1, 1, 0]
    )
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[0]])[0] == pytest.approx([0.75, 0.25, 0])


def test_a_used_model_survives_cloning_pickling_and_saving(tmp_path):
    model = small().fit(in_pandas(features()), pd.Series(houses()["sold"].to_list(), name="sold"))
    rows = features(5, seed=1)
    votes, expected = model.votes(rows), model.predict_proba(rows)
    model.save(tmp_path / "houses.tallywood")
    loaded = load(tmp_path / "houses.tallywood")

    assert loaded.model.target.name == "sold"
    assert loaded.predict(rows).dtype == bool
    for copy in (pickle.loads(pickle.dumps(model)), loaded, clone(model).fit(features(), houses()["sold"])):
        assert np.array_equal(copy.predict_proba(rows), expected)
        assert copy.votes(rows) == votes
    shares = [sum(vote["weight"] * vote["scores"].get("true", 0) for vote in row["trees"]) for row in votes]
    assert shares == pytest.approx(expected[:, 1])


def test_a_loaded_model_takes_frames_arrays_and_dicts(tmp_path):
    model = trained("price").model
    model.save(tmp_path / "model")
    loaded, rows = load(tmp_path / "model"), features(5, seed=1)
    expected = model.ensemble.predict(model.schema.encode_frame(rows).matrix)[:, 0]

    for form in (rows, in_pandas(rows), rows.to_dicts(), rows.rows(), np.array(rows.rows(), object)):
        assert np.array_equal(loaded.predict(form), expected)
    low, high = loaded.predictions(rows, interval=0.9)[0]["interval"]
    assert low < expected[0] < high
    with pytest.raises(InvalidInput, match="regression"):
        loaded.predict_proba(rows)
    with pytest.raises(InvalidInput, match='"town" is absent'):
        loaded.predict(rows.drop("town"))


def test_a_model_of_an_array_takes_a_frame_by_position():
    iris = load_iris(as_frame=True)
    model = small().fit(iris.data.to_numpy(), iris.target)
    assert np.array_equal(model.predict_proba(iris.data), model.predict_proba(iris.data.to_numpy()))


def test_an_online_forest_meets_new_classes_and_categories():
    def batch(towns):
        return pl.DataFrame({"town": towns * 100}), [town.upper() for town in towns * 100]

    model = small(OnlineForestClassifier).partial_fit(*batch(["Ely", "York"]))
    model.partial_fit(*batch(["Bath", "Ely", "York"] * 3))
    assert model.classes_.tolist() == ["BATH", "ELY", "YORK"]
    assert model.score(*batch(["Bath", "Ely", "York"])) == 1


def test_classes_can_be_named_before_they_are_seen():
    model = small(OnlineForestClassifier).partial_fit([[0.0]], [2], classes=[1, 2, 3])
    assert model.predict_proba([[0.0]]).tolist() == [[0, 1, 0]]


def test_an_online_regression_gains_from_more_rows():
    rows, values = load_diabetes(return_X_y=True)
    model = small(OnlineForestRegressor, n_estimators=30).partial_fit(rows[:20], values[:20])
    before = model.score(rows[340:], values[340:])
    assert model.partial_fit(rows[20:340], values[20:340]).score(rows[340:], values[340:]) > max(before + 0.2, 0.25)


def test_names_are_imported_only_when_used():
    script = (
        "import sys, tallywood; assert 'numba' not in sys.modules; "
        "tallywood.load; assert 'numba' in sys.modules and not {'sklearn', 'onnx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
