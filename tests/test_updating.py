from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pytest

from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.updating import update
from tests.trained import TARGETS, ask, cells_of, houses, new_rows, train_on, trained


def online(frame, target, params=None, **spec):
    params = {"n_estimators": 12, **(params or {})}
    return train_on(frame, target, algorithm="online_forest", params=params, evaluation="none", **spec).model


@pytest.fixture
def updated(tmp_path):
    def learn(model, frame, **limits):
        result = update(model, cells_of(frame, tmp_path), Run(threads=1), Limits(**limits))
        result.model.check()
        return result

    return learn


def labels(model, rows):
    return [prediction["label"] for prediction in ask(model, model.schema.encode_rows(rows).matrix)]


@pytest.mark.parametrize("target", TARGETS)
def test_a_saved_model_learns_on_as_the_original_would(target, updated, tmp_path):
    model = trained(target, "online_forest").model
    model.save(tmp_path / "before")
    direct = updated(model, houses(seed=2)).model
    updated(Model.load(tmp_path / "before"), houses(seed=2)).model.save(tmp_path / "after")
    options = {"paths": True, "explain": True, "voting": "weighted"}
    rows = new_rows(model)
    assert ask(Model.load(tmp_path / "after"), rows, **options) == ask(direct, rows, **options) != ask(model, rows)
    model.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "before").read_bytes()


def test_votes_and_contributions_add_up_after_an_update(updated):
    model = updated(trained("price", "online_forest").model, houses(seed=2)).model
    for prediction in ask(model, new_rows(model), votes=True, explain=True, interval=0.9):
        value = pytest.approx(prediction["value"])
        assert sum(vote["weight"] * vote["value"] for vote in prediction["votes"]["trees"]) == value
        assert prediction["baseline"] + sum(prediction["contributions"].values()) == value


@pytest.mark.parametrize(("old", "new"), [(["m", "z"], "a"), ([3, 7], 5), ([0.5, 2.0], 1.25)])
def test_new_classes_and_categories_are_learnt_and_old_ones_kept(old, new, updated):
    frame = pl.DataFrame({"town": ["Bath", "Ely"] * 100, "kind": old * 100})
    result = updated(online(frame, "kind"), pl.DataFrame({"town": ["York", " york", "York"] * 60, "kind": [new] * 180}))
    assert result.model.target.classes == sorted([*old, new])
    assert result.model.schema.columns[0].categories == ["Bath", "Ely", "York"]
    assert labels(result.model, [{"town": "York"}]) == [new]
    assert len(result.warnings) == 2

    mixed = pl.DataFrame({"town": ["Bath", "Ely", "York"] * 60, "kind": [*old, new] * 60})
    model = updated(result.model, mixed).model
    assert labels(model, [{"town": town} for town in ("Bath", "Ely", "York")]) == [*old, new]


def test_a_veto_and_trust_follow_their_class_when_it_is_renumbered(updated):
    model = online(houses(), "grade", {"voting": "trusted_veto", "veto_class": "low"}, features=["area", "town"])
    after = updated(model, houses(1).with_columns(grade=pl.lit("awful"))).model
    assert after.target.classes[after.ensemble.veto_class] == "low"
    assert np.array_equal(after.ensemble.competence.trust[:, 1:], model.ensemble.competence.trust)


def test_metrics_are_those_of_the_model_before_the_update(updated):
    model, frame = trained("sold", "online_forest").model, houses(seed=2)
    right = np.equal(
        [each["label"] for each in ask(model, model.schema.encode_frame(frame).matrix)], frame["sold"].to_list()
    )
    assert updated(model, frame).metrics["accuracy"] == pytest.approx(right.mean())


@pytest.mark.parametrize("target", TARGETS)
def test_one_row_is_an_update(target, updated):
    result = updated(trained(target, "online_forest").model, houses(1))
    assert result.model.ensemble.members.rows_learnt == 301
    assert msgspec.json.decode(msgspec.json.encode(result.metrics)) == result.metrics


def test_an_update_reads_the_weights_and_skips_rows_without_a_target(updated):
    model = online(
        pl.DataFrame({"x": [0, 1] * 50, "y": 0.5 + np.arange(100) % 2, "w": 1}),
        "y",
        task="regression",
        weight_column="w",
    )
    rows = pl.DataFrame({"x": 0, "y": [10.0, 1e6, None] * 50, "w": [1e5, 0, 1] * 50})
    result = updated(model, rows)
    assert result.model.ensemble.predict(np.zeros((1, 1)))[0, 0] == pytest.approx(10, abs=0.01)
    assert result.warnings == ['Left out 100 rows with no weight or no value for "y".']
    with pytest.raises(InvalidInput, match="weights"):
        updated(model, rows.with_columns(w=-1))


@pytest.mark.parametrize(
    ("target", "change", "message"),
    [
        ("sold", {"sold": pl.lit("maybe")}, "cannot join"),
        ("grade", {"grade": pl.lit(None, pl.String)}, "Update with labelled rows"),
        ("grade", {"grade": pl.lit("fourth")}, "more than 3 classes"),
        ("price", {"price": pl.lit(float("inf"))}, "up to|infinite"),
        ("price", {"area": pl.lit("big")}, 'Line 2, column "area"'),
    ],
)
def test_rows_that_cannot_be_learnt_are_refused(target, change, message, updated):
    with pytest.raises(InvalidInput, match=message):
        updated(trained(target, "online_forest").model, houses(5).with_columns(**change), max_classes=3)


def test_other_models_are_not_updated(updated):
    with pytest.raises(InvalidInput, match="Only an online forest"):
        updated(trained("sold").model, houses())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tally_leaves", 0),
        ("tally_outputs", 3),
        ("tried_features", 99),
        ("tried_tests", 65_504),
        ("weights", 0),
        ("sums", 1),
        ("seen", -1),
        ("squares", np.nan),
    ],
)
def test_a_file_with_unfit_leaf_statistics_is_refused(field, value, tmp_path):
    model = trained("grade", "online_forest").model
    first, *others = model.ensemble.members.memories
    damaged = replace(first, **{field: np.full_like(getattr(first, field), value)})
    members = replace(model.ensemble.members, memories=(damaged, *others))
    replace(model, ensemble=replace(model.ensemble, members=members)).save(tmp_path / "model")
    with pytest.raises(InvalidInput, match="damaged"):
        Model.load(tmp_path / "model")


def test_a_category_becomes_common_once_its_rows_in_all_batches_reach_ten(tmp_path):
    def batch(n_rare):
        return pl.DataFrame({"town": ["Bath"] * 20 + ["Ely"] * n_rare, "y": np.arange(20 + n_rare) / 7})

    model = train_on(batch(6), "y", algorithm="online_forest", params={"n_estimators": 2}, evaluation="none").model
    nine, ten = (update(model, cells_of(batch(more), tmp_path), Run(), Limits()).model for more in (3, 4))

    assert nine.common_categories[0].tolist() == [True, False]
    assert ten.common_categories[0].tolist() == [True, True]
