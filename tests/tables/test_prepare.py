import json

import numpy as np
import polars as pl
import pytest

from tallywood.errors import InvalidInput
from tallywood.features.encoding import prepare_encoded
from tallywood.limits import Limits
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame


def csv(**columns):
    return pl.DataFrame(columns).write_csv()


def labelled(*labels):
    return "x,y\n" + "".join(f"{row % 2},{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    ("content", "classes", "keys"),
    [
        (labelled(1, 0), [0, 1], ["0", "1"]),
        (labelled(1, -1), [-1, 1], ["-1", "1"]),
        (labelled(1.5, 0.5), [0.5, 1.5], ["0.5", "1.5"]),
        (labelled("TRUE", "FALSE"), [False, True], ["false", "true"]),
        (labelled("Yes", "No"), ["No", "Yes"], ["No", "Yes"]),
        (labelled("02", "01"), ["01", "02"], ["01", "02"]),
        (labelled(2**60 + 1, 2**60), [2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
        ('[{"x": 0, "y": "2"}, {"x": 1, "y": "1"}]', ["1", "2"], ["1", "2"]),
    ],
)
def test_labels_keep_their_type_and_spelling(prepared, content, classes, keys):
    result = prepared(content)
    stored = type(result.target).model_validate_json(result.target.model_dump_json())
    assert json.dumps(stored.classes) == json.dumps(classes)
    assert stored.keys == keys
    assert result.examples.target.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "task", "warns"),
    [
        (["a", "b", "c"], "classification", False),
        ([1, 2, 3], "classification", True),
        (range(20), "classification", True),
        (range(21), "regression", False),
        ([1, 2, 2.5], "regression", False),
    ],
)
def test_the_task_follows_the_targets_values(prepared, labels, task, warns):
    result = prepared(labelled(*labels))
    assert result.target.task == task
    assert any("`task`" in warning for warning in result.warnings) == warns


def test_a_stated_task_wins(prepared):
    examples = prepared(labelled(5, 7), task="regression").examples
    assert (examples.n_classes, examples.target.tolist()) == (0, [5, 7])


def test_rows_without_a_target_are_left_out_and_counted(prepared):
    result = prepared("x,y\nonly,\nb,u\nb,?\na,v\n")
    assert result.rows.tolist() == [1, 3]
    assert result.schema.features[0].categories == ["a", "b"]
    assert "2 rows" in result.warnings[0]


@pytest.mark.parametrize(
    ("content", "roles", "code"),
    [
        (labelled("a", "a"), {}, "one_class"),
        (labelled("", ""), {}, "invalid_target"),
        (labelled("a", "b"), {"task": "regression"}, "invalid_target"),
        (labelled(1.5, 2, "inf"), {}, "invalid_target"),
        (labelled(1.5, 2, -1e200), {}, "invalid_target"),
        (labelled("2024-01-01", "2024-01-02"), {}, "invalid_target"),
        (labelled("a", "b", "c"), {"limits": Limits(max_classes=2)}, "too_many_classes"),
        (labelled("a", "b"), {"target": "z"}, "unknown_column"),
        (labelled("a", "b"), {"ignore": ["z"]}, "unknown_column"),
        (labelled("a", "b"), {"ignore": ["x"]}, "no_features"),
        (labelled("a", "b"), {"features": ["x", "y"]}, "invalid_input"),
        *((f"x,w,y\n1,1,a\n2,{w},b\n", {"weight_column": "w"}, "invalid_weights") for w in ("-1", "", "inf", "q")),
        ("x,w,y\n1,1,a\n2,0,b\n", {"weight_column": "w"}, "one_class"),
    ],
)
def test_what_cannot_be_learnt_is_refused(prepared, content, roles, code):
    with pytest.raises(InvalidInput) as caught:
        prepared(content, **roles)
    assert caught.value.code == code


def test_a_class_may_have_one_row_and_declared_classes_none(prepared):
    result = prepared("@relation r\n@attribute x real\n@attribute y {a,b,c}\n@data\n1,a\n2,a\n3,c\n")
    assert result.target.classes == ["a", "c"]
    assert result.examples.target.tolist() == [0, 0, 1]


def test_weights_and_groups_are_no_features(prepared):
    result = prepared("x,w,g,y\n1,2,p,a\n2,0,q,a\n3,0.5,,b\n4,1,p,b\n5,1,,b\n", weight_column="w", group_column="g")
    assert result.schema.encoder.names == ["x"]
    assert result.examples.weights.tolist() == [2, 0.5, 1, 1]
    assert result.examples.groups.tolist() == [0, 1, 0, 2]


def test_constant_missing_and_infinite_values_reach_the_matrix(prepared):
    matrix = prepared("same,empty,far,y\n7,,inf,a\n7,,-inf,b\n").examples.matrix
    np.testing.assert_array_equal(matrix, [[7, np.nan, np.inf], [7, np.nan, -np.inf]])


def test_thousands_of_categories_are_ranked_by_frequency(prepared):
    shops = [f"s{number}" for number in range(5000)] * 2 + ["s77"] * 5 + ["s9"] * 2
    result = prepared(csv(shop=shops, y=np.arange(len(shops)) % 3 == 0))
    categories = result.schema.features[0].categories
    assert (len(categories), categories[:2]) == (5000, ["s77", "s9"])
    assert [categories[int(code)] for code in result.examples.matrix[:, 0]] == shops


@pytest.mark.parametrize("start", [1_700_000_000, 1_700_000_000_000_000_000])
def test_large_integers_are_told_apart(prepared, start):
    result = prepared(csv(t=[start, start + 1, start + 2], y=["a", "b", "a"]))
    column = result.examples.matrix[:, 0]
    assert np.diff(column).tolist() == [1, 1]
    assert result.schema.features[0].threshold(column[1]) == start + 1
    assert result.schema.encode_rows([{"t": start + 1}, {"t": str(start + 2)}]).matrix[:, 0].tolist() == [*column[1:]]


def test_dates_give_the_instant_and_calendar_parts(prepared):
    result = prepared("when,y\n2024-02-29 13:30:00,a\n1969-12-31 23:00:00,b\n,a\n")
    assert [feature.part for feature in result.schema.features] == ["instant", "month", "day", "weekday", "hour"]
    expected = [[1709213400, 2, 29, 4, 13], [-3600, 12, 31, 3, 23], [np.nan] * 5]
    np.testing.assert_array_equal(result.examples.matrix, expected)
    assert result.schema.features[0].threshold(1709213400) == "2024-02-29T13:30:00"


def test_ids_are_left_out_unless_named_and_text_is_optional(prepared):
    rows = np.arange(60)
    content = csv(
        PassengerId=rows + 1,
        who=[f"Person {row}" for row in rows],
        note=[f"it was said {row % 40} times that day" for row in rows],
        paid=rows,
        shop_id=rows % 7,
        y=rows % 2,
    )
    result = prepared(content)
    assert [column.name for column in result.schema.columns] == ["note", "paid", "shop_id"]
    assert result.schema.encoder.needed == ["paid", "shop_id"]
    assert '"PassengerId", "who".' in result.warnings[0]
    assert prepared(content, features=["who", "PassengerId"]).examples.categories.tolist() == [0, 60]


@pytest.mark.parametrize("kind", ["classes", "rare class", "quantity"])
def test_a_column_that_gives_the_target_away_is_named(kind):
    random = np.random.default_rng(0)
    signal = random.normal(size=5000)
    target = {"classes": np.digitize(signal, [-1, 1]), "rare class": signal > 2.4, "quantity": signal}[kind]
    columns = {
        "honest": signal + random.normal(size=5000) / 3,
        "constant": np.zeros(5000),
        "copy": np.exp(signal) if kind == "quantity" else target.astype(str),
        "y": target,
    }
    order = np.argsort(signal)
    table = table_from_frame({name: values[order] for name, values in columns.items()})
    assert 'given away by "copy".' in prepare_encoded(table, Roles(target="y"), Limits()).warnings[-1]


def test_an_array_trains_as_it_is():
    array = np.random.default_rng(0).normal(size=(600, 3))
    array[5, 1] = np.nan
    result = prepare_encoded(table_from_frame(array, {"y": np.arange(600) % 2}), Roles(target="y"), Limits())
    np.testing.assert_array_equal(result.examples.matrix, array)
    np.testing.assert_array_equal(result.schema.encode_frame(array).matrix, array)
    assert result.examples.matrix.flags.c_contiguous
    assert result.warnings == []


def test_declared_categories_that_name_each_row_are_left_out(prepared):
    names = [f"n{row}" for row in range(40)]
    header = f"@relation r\n@attribute who {{{','.join(names)}}}\n@attribute x real\n@attribute y {{0,1}}\n@data\n"
    result = prepared(header + "".join(f"{name},1,{row % 2}\n" for row, name in enumerate(names)))
    assert [column.name for column in result.schema.columns] == ["x"]
