"""What holds for every combination of an algorithm and its members."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from tallywood.ensemble.model import Model
from tallywood.ensemble.paths import readable_tree
from tallywood.errors import InvalidInput, TooLarge
from tallywood.learners.base.params import fitting_estimators
from tallywood.limits import Limits
from tests.examples import examples_of, fit
from tests.learners.fitting import resolve
from tests.trained import TARGETS, ask, houses, new_rows, train_on

INNER = {"algorithm": "voting", "params": {"estimators": ["flt", "svm"]}}
BOOSTED = {"algorithm": "adaboost", "params": {"estimator": "pls"}}
OTHERS = {
    "extra_trees": ("extra_trees", {}),
    "rotated_flt": ("flt", {"rotate": True}),
    "chunks": ("bagging", {"disjoint": True, "n_estimators": 2}),
    "voting": ("voting", {"estimators": ["tree", "linear", "gradient_boosting", INNER], "weights": [1, 2, 3, 4]}),
    "stacking": ("stacking", {"estimators": ["rotation_forest", BOOSTED, INNER], "cv": 2}),
    "select_best": ("stacking", {"combiner": "select_best", "cv": 2}),
}
CASES = [
    pytest.param(n_classes, algorithm, {"n_estimators": 3} | params, id=f"{name}-{n_classes}")
    for n_classes in (0, 3)
    for name, (algorithm, params) in (
        {
            f"{algorithm}-{estimator}": (algorithm, {"estimator": estimator})
            for algorithm in ("bagging", "random_subspace", "rotation_forest", "adaboost")
            for estimator in fitting_estimators(n_classes)
        }
        | OTHERS
    ).items()
]
every_case = pytest.mark.parametrize(("n_classes", "algorithm", "params"), CASES)


def awkward(n_classes, n_rows=300):
    """Columns: three noisy views of the target, one of them a category; one of many categories; one empty."""
    random = np.random.default_rng(n_rows)
    level = np.arange(n_rows) % 3
    numbers = (level[:, None] + random.normal(0, 0.3, (n_rows, 2))) * [1, 1e300]
    matrix = np.column_stack([numbers, level, random.integers(40, size=n_rows), np.full(n_rows, np.nan)])
    matrix[random.random(matrix.shape) < 0.05] = np.nan
    matrix[:2, 0] = -np.inf, np.inf
    examples = examples_of(matrix, level * (1 if n_classes else 1e6), categories=[0, 0, 3, 40, 0])
    return replace(examples, n_classes=n_classes, weights=random.uniform(1e-9, 3e-9, n_rows))


def model_of(target, algorithm, params):
    ignore = [other for other in TARGETS if other != target]
    return train_on(houses(), target, ignore=ignore, algorithm=algorithm, params=params, evaluation="none").model


def summed(votes):
    """The prediction from the votes, having checked those of any member that is an ensemble."""
    for vote in votes["trees"]:
        assert vote["leaf"] is not None or vote["kind"]
        if "votes" in vote:
            inner = summed(vote["votes"])
            assert "value" in vote or inner[vote["label"]] == pytest.approx(max(inner.values()))
    if not isinstance(base := votes["base"], dict):
        return base + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
    totals = [base[key] + sum(vote["weight"] * vote["scores"].get(key, 0) for vote in votes["trees"]) for key in base]
    return dict(zip(base, softmax(totals) if votes["link"] == "softmax" else totals, strict=True))


@every_case
def test_awkward_rows_are_learnt_alike_on_any_threads_and_answered_alike_in_any_batch(n_classes, algorithm, params):
    learnt, unseen = awkward(n_classes), awkward(n_classes, 60)
    one, two = (fit(algorithm, learnt, threads=threads, **params).ensemble for threads in (1, 2))
    predicted = one.predict(unseen.matrix)
    np.testing.assert_array_equal(two.predict(unseen.matrix), predicted)
    np.testing.assert_array_equal([one.predict(row[None])[0] for row in unseen.matrix[:8]], predicted[:8])
    answers = predicted.argmax(axis=1) if n_classes else np.round(predicted[:, 0], -6)
    assert np.mean(answers == unseen.target) > 0.7
    assert one.predict(unseen.matrix[:0]).shape == (0, learnt.n_outputs)
    assert np.isfinite(one.predict(np.array([[1.7e308, -1.7e308, np.nan, np.nan, 5]]))).all()


@every_case
def test_where_no_column_varies_the_heavier_rows_win(n_classes, algorithm, params):
    examples = examples_of(np.ones((60, 2)), np.arange(60) % 3, n_classes, [0, 2], [1, 1, 100] * 20)
    ensemble = fit(algorithm, examples, **params).ensemble
    ensemble.check(examples.categories, examples.n_outputs)
    (predicted,) = ensemble.predict(examples.matrix[:1])
    assert predicted.argmax() == 2 if n_classes else predicted[0] > 1.5


CELLS = st.sampled_from([0, 1, 1e-300, -1e300, 1e300, np.inf, np.nan])
ROWS = st.tuples(CELLS, CELLS, st.sampled_from([0, 1, np.nan]), st.integers(0, 2), st.sampled_from([1e-30, 1, 1e30]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([case.values for case in CASES]), st.lists(ROWS, min_size=4, max_size=9))
def test_any_few_rows_give_a_sound_model(case, rows):
    (n_classes, algorithm, params), table = case, np.array(rows)
    examples = examples_of(table[:, :3], table[:, 3], categories=[0, 0, 2], weights=table[:, 4])
    examples = replace(examples, n_classes=n_classes)
    ensemble = fit(algorithm, examples, **params).ensemble
    ensemble.check(examples.categories, examples.n_outputs)
    predicted = ensemble.predict(examples.matrix)
    assert np.allclose(predicted.sum(axis=1), 1) if n_classes else np.abs(predicted).max() < 1e3


@every_case
def test_votes_add_up_and_survive_the_model_file(n_classes, algorithm, params, tmp_path):
    model = model_of("grade" if n_classes else "price", algorithm, params)
    assert resolve(algorithm, n_classes, **model.params).model_dump(mode="json") == model.params
    model.save(tmp_path / "model")
    loaded, rows = Model.load(tmp_path / "model"), new_rows(model, 4)
    for rule in loaded.ensemble.rules():
        options = {"votes": True, "voting": rule, "veto_class": "low" if "veto" in rule else None}
        predictions = ask(loaded, rows, **options)
        assert predictions == ask(model, rows, **options)
        for each in predictions:
            assert summed(each["votes"]) == pytest.approx(each["probabilities" if n_classes else "value"])


def test_a_nested_ensemble_shows_its_trees_and_their_paths():
    members = ["random_forest", "extra_trees", "linear"]
    model = model_of("price", "voting", {"estimators": members, "n_estimators": 4})
    rows = new_rows(model, 3)
    alone = [ask(replace(model, ensemble=each), rows, paths=True) for each in model.ensemble.members.ensembles[:2]]
    for prediction, *inner in zip(ask(model, rows, paths=True), *alone, strict=True):
        votes = prediction["votes"]["trees"]
        assert [(vote["kind"], vote["leaf"]) for vote in votes] == [(name, None) for name in members]
        assert [vote.get("votes") for vote in votes] == [inner[0]["votes"], inner[1]["votes"], None]
        assert votes[0]["value"] == inner[0]["value"]
        assert all(tree["path"] for tree in votes[1]["votes"]["trees"])
    with pytest.raises(TooLarge, match="3 rows × 11 members"):
        ask(model, rows, Limits(max_votes=32), votes=True)


def test_model_trees_have_paths_and_rotated_trees_say_why_not():
    stepped = houses().select("area", "town", y=houses()["area"] // 120)
    lines = train_on(stepped, "y", task="regression", algorithm="bagging", params={"estimator": "model_tree"}).model
    vote = ask(lines, new_rows(lines, 1), paths=True)[0]["votes"]["trees"][0]
    assert (vote["kind"], vote["path"][0]["column"]) == ("model_tree", "area")
    rotated = model_of("price", "rotation_forest", {"n_estimators": 2})
    assert ask(rotated, new_rows(rotated, 1), votes=True)[0]["votes"]["trees"][0]["leaf"] > 0
    with pytest.raises(InvalidInput, match="rotated columns"):
        ask(rotated, new_rows(rotated, 1), paths=True)
    for model in (lines, rotated):
        with pytest.raises(InvalidInput, match="votes instead"):
            readable_tree(model, 0)


def changed(part, path, change):
    name, *rest = path
    if isinstance(part, tuple):
        return (changed(part[0], path, change), *part[1:])
    held = getattr(part, name)
    return replace(part, **{name: changed(held, rest, change) if rest else change(held)})


@pytest.mark.parametrize(
    ("algorithm", "params", "path", "change"),
    [
        ("bagging", {"estimator": "linear"}, "design.features", lambda array: array + 5),
        ("bagging", {"estimator": "linear"}, "design.levels", lambda array: array[1:]),
        ("bagging", {"estimator": "linear"}, "slopes", lambda array: array[:, :, 1:]),
        ("bagging", {"estimator": "linear"}, "intercepts", lambda array: array * np.nan),
        ("bagging", {"estimator": "model_tree"}, "slopes", lambda array: array[1:]),
        ("bagging", {"estimator": "model_tree"}, "low", lambda low: np.inf),
        ("rotation_forest", {}, "rotations.axes.columns", lambda array: array + 100),
        ("rotation_forest", {}, "rotations.axes.loadings", lambda array: array[:, 1:]),
        ("rotation_forest", {}, "rotations.axes", lambda axes: type(axes)(axes.columns[1:], axes.loadings[1:])),
        ("rotation_forest", {}, "unrotated", lambda array: array + 5),
        ("rotation_forest", {}, "rotations", lambda rotations: ()),
        ("voting", {}, "names", lambda names: names[1:]),
        ("voting", {}, "ensembles.members.feature", lambda array: array + 9),
        ("stacking", {}, "coefficients", lambda array: array[1:]),
        ("stacking", {}, "best", lambda best: 3),
    ],
)
def test_members_with_a_bad_index_or_shape_fail_their_check(algorithm, params, path, change):
    examples = awkward(0)
    members = fit(algorithm, examples, n_estimators=2, **params).ensemble.members
    members.check(examples.categories, 1)
    with pytest.raises(ValueError, match=r"wrong type or shape|not finite|exist|range|not fit|not match|follow"):
        changed(members, path.split("."), change).check(examples.categories, 1)
