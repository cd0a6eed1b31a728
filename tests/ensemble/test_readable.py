from datetime import datetime

import msgspec
import polars as pl
import pytest

from tallywood.ensemble.paths import readable_tree
from tallywood.errors import InvalidInput
from tests.trained import FOUR_ALGORITHMS, ask, houses, train_on, trained


def holds(condition, row):
    """What a reader would make of a condition, given the row as they sent it."""
    cell, operator, value = row[condition["column"]], condition["operator"], condition.get("value")
    if cell is None:
        return condition["or_missing"]
    if operator in ("is missing", "is not missing"):
        return operator == "is not missing"
    if operator in ("in", "not in"):
        return (cell in value) == (operator == "in")
    if isinstance(cell, datetime):
        value = datetime.fromisoformat(value).replace(tzinfo=None)
    return (cell <= value) == (operator == "<=")


def walk(tree, row):
    node = tree["nodes"][0]
    while "condition" in node:
        node = tree["nodes"][node["left"] if holds(node["condition"], row) else node["right"]]
    return node


def read(model, index):
    return msgspec.json.decode(msgspec.json.encode(readable_tree(model, index)))


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
def test_following_a_readable_tree_by_hand_reaches_the_leaf_that_voted(algorithm):
    model = train_on(
        houses(), "grade", features=["area", "town", "noise"], algorithm=algorithm, params={"n_estimators": 5}
    ).model
    rows = houses(100, seed=1)
    trees = [read(model, index) for index in range(len(model.ensemble.members))]
    predictions = ask(model, model.schema.encode_frame(rows).matrix, votes=True)
    for row, prediction in zip(rows.to_dicts(), predictions, strict=True):
        for vote in prediction["votes"]["trees"]:
            leaf = walk(trees[vote["tree"]], row)
            assert (leaf["node"], leaf["label"], leaf["scores"]) == (vote["leaf"], vote["label"], vote["scores"])


def test_a_row_meets_every_condition_on_its_path_in_its_own_units():
    model, rows = trained("price").model, houses(40, seed=1)
    seen = set()
    for row, prediction in zip(
        rows.to_dicts(), ask(model, model.schema.encode_frame(rows).matrix, paths=True), strict=True
    ):
        for condition in (condition for vote in prediction["votes"]["trees"] for condition in vote["path"]):
            seen.add(condition["column"])
            assert "part" in condition or holds(condition, row)
    assert seen == {"area", "town", "noise", "listed"}


def test_a_split_on_being_missing_reads_as_such():
    frame = pl.DataFrame({"x": [0.5, 1.5, None] * 10, "y": ["known", "known", "unknown"] * 10})
    model = train_on(frame, "y", params={"n_estimators": 1}).model
    rows = [{"x": 1e9}, {"x": None}]
    paths = [
        each["votes"]["trees"][0]["path"] for each in ask(model, model.schema.encode_rows(rows).matrix, paths=True)
    ]
    assert [[condition["operator"] for condition in path] for path in paths] == [["is not missing"], ["is missing"]]


@pytest.mark.parametrize("index", [-1, 12])
def test_a_tree_that_the_model_lacks_is_refused(index):
    with pytest.raises(InvalidInput, match="0 to 11"):
        readable_tree(trained("price").model, index)
