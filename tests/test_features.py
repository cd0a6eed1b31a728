"""Columns of many categories and of text are learnt from, and no row's features know its own target."""

import msgspec
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

from tallywood import GradientBoostingClassifier, load
from tallywood.analysis.dependence import partial_dependence
from tallywood.ensemble import model_file
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.features.encoding import prepare_encoded
from tallywood.features.text import TextSource, _terms_of
from tallywood.interop.onnx_export import to_onnx
from tallywood.learners.catalog import ALGORITHMS
from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tests.test_estimators import in_pandas
from tests.test_onnx import assert_same_answers
from tests.trained import ask, train_on

WORDS = [first + second for first in ("ba", "do", "ki", "lu", "me", "po") for second in ("ran", "tel", "vis", "mon")]
LEVELS = np.random.default_rng(0).uniform(0, 100, 600)


def shops(n_rows=6000, seed=1):
    random = np.random.default_rng(seed)
    shop = random.integers(600, size=n_rows)
    sales = LEVELS[shop] + random.normal(size=n_rows)
    return pl.DataFrame({"shop": [f"s{each}" for each in shop], "x": random.normal(size=n_rows), "sales": sales})


def reviews(n_rows=400, seed=1):
    random = np.random.default_rng(seed)
    liked = random.random(n_rows) < 0.5
    texts = [
        " ".join(random.permutation([*random.choice(WORDS, 5), "Splendid" if each else "dreadful"])) for each in liked
    ]
    return pl.DataFrame({"review": texts, "x": random.normal(size=n_rows), "liked": liked})


def encoded(frame, **roles):
    return prepare_encoded(table_from_frame(frame), Roles(target=frame.columns[-1], **roles), Limits())


@pytest.fixture(scope="module")
def shop_model():
    return train_on(shops(), "sales", params={"n_estimators": 10}, evaluation="holdout")


@pytest.fixture(scope="module")
def review_model():
    return train_on(reviews(), "liked", params={"n_estimators": 10}).model


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_from_many_categories_and_from_text(algorithm):
    spec = {"algorithm": algorithm, "evaluation": "holdout"}
    spec["params"] = {"time_budget": 1e-6} if algorithm == "auto" else {"n_estimators": 30}
    # A third of a random subspace's trees get the column's means. The others get its share, or its 254 commonest.
    least = 0.7 if algorithm == "random_subspace" else 0.95
    assert train_on(shops(), "sales", features=["shop"], **spec).metrics["r2"] > least
    assert train_on(reviews(), "liked", features=["review"], **spec).metrics["accuracy"] > least


def test_such_a_column_is_one_column_and_its_rules_read_in_the_targets_units(shop_model):
    model = shop_model.model
    assert [each["column"] for each in shop_model.report["importance"]] == ["shop", "x"]
    [prediction] = ask(model, model.schema.encode_rows([{"shop": "s7", "x": 0}]).matrix, paths=True, explain=True)
    assert list(prediction["contributions"]) == ["shop", "x"]
    rules = [rule for vote in prediction["votes"]["trees"] for rule in vote["path"] if rule.get("part") == "mean"]
    assert rules
    assert all((LEVELS[7] - rule["value"]) * (1 if rule["operator"] == ">" else -1) > -2 for rule in rules)

    curve = partial_dependence(model, model.schema.encode_frame(shops(50)).matrix, "shop", points=5)["points"]
    assert [each["value"] for each in curve] == pytest.approx([LEVELS[int(each["at"][1:])] for each in curve], abs=3)


def test_an_unseen_category_counts_as_missing_and_gets_the_mean():
    model = train_on(shops(), "sales", evaluation="none").model
    unseen, missing = ask(model, model.schema.encode_rows([{"shop": each, "x": 0} for each in ("new", None)]).matrix)
    assert unseen == missing
    assert unseen["value"] == pytest.approx(LEVELS.mean(), abs=10)


@pytest.mark.parametrize("frame", [shops(2000), reviews().with_columns(pl.col("liked").cast(float) * 50 + pl.col("x"))])
def test_test_rows_have_features_that_owe_nothing_to_their_targets(frame):
    examples = encoded(frame).examples
    train, test = np.arange(300), np.arange(300, 400)
    before = examples.divide(train, test)
    examples.target[test] += 1000
    for first, second in zip(before, examples.divide(train, test), strict=True):
        np.testing.assert_array_equal(first.matrix, second.matrix)


@pytest.mark.parametrize("keeps_apart", ["copies", "groups"])
def test_copies_and_groups_do_not_tell_each_other_their_targets(keeps_apart):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"code": [f"c{n}" for n in range(300)], "x": random.normal(size=300), "y": random.normal(size=300)}
    )
    frame, roles = pl.concat([frame] * 4), {}
    if keeps_apart == "groups":
        frame, roles = (
            frame.select("code", pl.col("code").alias("site"), pl.col("y") + random.random(1200)),
            {"group_column": "site"},
        )
    assert np.ptp(encoded(frame, **roles).examples.matrix[:, 1]) < 1e-9


def test_on_a_time_line_a_row_knows_only_the_past():
    frame = shops(3000).select("shop", pl.int_range(3000).alias("day"), "sales")
    first, second = (
        encoded(frame.with_columns(pl.col("sales") + (pl.col("day") >= 2700) * jump), time_column="day").examples.matrix
        for jump in (0, 1)
    )
    # The overall mean and the smoothing move a little. A shop's own later rows would move it by a tenth.
    assert np.nanstd(first[:2600, 1] - second[:2600, 1]) < 0.02


def test_text_scores_are_those_of_scikit_learns_ridge():
    frame = reviews()
    texts, target = frame["review"].to_list(), frame["liked"].to_numpy() * 1.0
    source = TextSource.of(0, (), texts, np.ones(len(texts)))
    encoding, _ = source.fit(np.arange(len(texts)), target[:, None], np.ones(len(texts)), [])
    rows = source.tf_idf.toarray()
    expected = Ridge(fit_intercept=False).fit(rows, target - target.mean()).predict(rows) + target.mean()
    np.testing.assert_allclose(encoding.encode(None, texts)[:, 0], expected, atol=0.005)


def test_the_hashes_that_stored_models_know_terms_by_stay_as_they_are():
    def mixed(state, *values):
        for value in values:
            state = (state ^ value) * 0x9E3779B97F4A7C15 % 2**64
            state ^= state >> 29
        return state

    word = mixed(0, *b"ok")
    kinds = [mixed(word, 1), mixed(0, 2, word, 2), mixed(0, *b" ok ", 3), mixed(0, word, 4)]
    assert _terms_of(["  OK. "])[0].tolist() == [each >> 44 for each in kinds]


def test_text_is_read_alike_by_every_route_and_after_saving(review_model):
    rows, schema = reviews(5, seed=2).drop("liked"), Model.load(model_file.write(review_model)).schema
    expected = review_model.schema.encode_rows(rows.to_dicts()).matrix
    csv = schema.encode_csv(rows.write_csv().encode(), ReadOptions(), Limits())
    for found in (csv, schema.encode_frame(rows), schema.encode_frame(in_pandas(rows)), schema.encode_frame(rows[:1])):
        np.testing.assert_array_equal(found.matrix, expected[: len(found.matrix)])
    assert b"splendid" not in model_file.write(review_model).lower()


def test_a_misspelt_word_counts_and_a_text_that_is_left_out_is_missing(review_model):
    rows = [{"review": "SPLENDIDD!", "x": 0}, {"review": "dreadfull", "x": 0}, {"review": None, "x": 0}, {"x": 0}]
    matrix = review_model.schema.encode_rows(rows).matrix
    assert matrix[0, 1] > matrix[2, 1] > matrix[1, 1]
    np.testing.assert_array_equal(matrix[2], matrix[3])
    with pytest.raises(InvalidInput, match="is not text"):
        review_model.schema.encode_rows([{"review": ["a"], "x": 0}])


def test_onnx_has_the_categories_and_refuses_text(shop_model, review_model):
    assert_same_answers(shop_model.model, shops(50, seed=2).with_columns(pl.col("shop").replace({"s1": "new"}).shift()))
    with pytest.raises(InvalidInput, match=r"review.*`ignore`"):
        to_onnx(review_model)


def test_an_estimator_learns_from_text_as_the_service_does(tmp_path):
    frame, rows = reviews(), reviews(20, seed=2)
    estimator = GradientBoostingClassifier(random_state=0).fit(in_pandas(frame.drop("liked")), frame["liked"])
    estimator.save(tmp_path / "model")
    model = train_on(frame, "liked", algorithm="gradient_boosting", evaluation="none").model
    served = msgspec.to_builtins(ask(model, model.schema.encode_frame(rows).matrix))
    assert load(tmp_path / "model").predictions(rows) == served
    assert (estimator.predict(in_pandas(rows.drop("liked"))) == rows["liked"].to_numpy()).all()


@pytest.mark.parametrize("algorithm", ["flt", "gradient_boosting"])
@pytest.mark.parametrize("january_dip", [0, 60])
def test_next_january_follows_the_trend_unless_januaries_differ(algorithm, january_dip):
    month = np.arange(480) // 10
    sales = 100 + 5 * month - january_dip * (month % 12 == 0) + np.random.default_rng(0).normal(0, 3, 480)
    frame = pl.DataFrame({"month": [f"{2019 + each // 12}-{each % 12 + 1:02}" for each in month], "sales": sales})
    model = train_on(frame, "sales", algorithm=algorithm, evaluation="none").model
    [answer] = ask(model, model.schema.encode_rows([{"month": "2023-01"}]).matrix)
    assert answer["value"] < 310 if january_dip else answer["value"] == pytest.approx(sales[-10:].mean(), abs=2)


@pytest.mark.parametrize("form", ["ORD {:05}", "Order no {} web", "/new scans/img_{:05}.png", "paid by card {:x}9"])
def test_numbered_phrases_are_ids_and_do_not_tell_a_sorted_target(form):
    frame = reviews().select(entry=pl.Series(map(form.format, range(400))), x="x", late=np.arange(400) >= 200)
    prepared = encoded(frame)
    assert [column.name for column in prepared.schema.columns] == ["x"]
    assert 'Left out as IDs: "entry"' in prepared.warnings[0]


@pytest.mark.parametrize("entry", [reviews(600)["review"], pl.Series(range(5000, 6800, 3))], ids=["name", "serial"])
def test_oversampled_noise_scores_no_better_for_a_name_or_a_number_on_each_row(entry):
    random = np.random.default_rng(0)
    records = np.concatenate([np.arange(300), 300 + random.integers(30, size=300)])
    frame = pl.DataFrame(random.normal(size=(330, 3))[records]).with_columns(y=records >= 300)
    frame = frame.sample(fraction=1, shuffle=True, seed=0).with_columns(entry=entry)
    assert train_on(frame, "y", params={"n_estimators": 10}).metrics["accuracy"] < 0.62


def test_a_text_that_gives_the_target_away_is_named():
    frame = reviews().with_columns(pl.col("review").str.replace("Splendid", "all right"))
    frame = frame.with_columns(pl.col("review").str.replace("dreadful", "we refund"))
    assert 'given away by "review"' in encoded(frame).warnings[-1]
    assert not encoded(frame.with_columns(pl.col("liked").shuffle(seed=0))).warnings
