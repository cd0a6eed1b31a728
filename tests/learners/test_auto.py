import numpy as np
import polars as pl
import pytest

from tallywood.ensemble import model_file
from tallywood.learners.selection.auto import CANDIDATES, Entry, choose_blend
from tallywood.learners.selection.submodel import Submodel
from tallywood.limits import Limits
from tallywood.run import Run
from tests.examples import examples_of, fit, mixed_examples
from tests.trained import TARGETS, ask, houses, new_rows, train_on


def entry(error, seconds=0.0, algorithm="flt"):
    return Entry(Submodel(algorithm=algorithm), None, np.full((4, 1), error), seconds)


ZEROS = examples_of(np.zeros(4), np.zeros(4))


def test_a_straight_line_is_left_to_the_linear_model_but_for_one_tree_model():
    matrix = np.random.default_rng(0).normal(size=(80, 3))
    fitted = fit("auto", examples_of(matrix, matrix @ [3, -2, 1]))
    board = fitted.notes["leaderboard"]
    assert (board[0]["algorithm"], board[0]["weight"], len(board)) == ("linear", 0.9, len(CANDIDATES))
    assert [each["rmse"] for each in board] == sorted(each["rmse"] for each in board)
    assert fitted.ensemble.predict(np.array([[1.0, 0, 0]]))[0, 0] == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("target", TARGETS)
def test_the_blend_is_one_sum_with_paths_and_contributions(target):
    ignore = [other for other in TARGETS if other != target]
    noisy = houses().with_columns(pl.col("area") + 30 * pl.col("noise"))
    model = train_on(noisy, target, algorithm="auto", ignore=[*ignore, "noise"], evaluation="none").model
    assert len(model.ensemble.members.submodels()) > 1

    for prediction in ask(model, new_rows(model, 5), paths=True, explain=True):
        votes, explained = prediction["votes"], prediction["baseline"] + sum(prediction["contributions"].values())
        assert any(tree.get("path") for member in votes["trees"] for tree in member.get("votes", {}).get("trees", []))
        if target == "price":
            total = votes["base"] + sum(vote["weight"] * vote["value"] for vote in votes["trees"])
            assert [total, explained] == pytest.approx([prediction["value"]] * 2)
            continue
        totals = np.array(
            [
                base + sum(vote["weight"] * vote["scores"].get(key, 0) for vote in votes["trees"])
                for key, base in votes["base"].items()
            ]
        )
        assert np.exp(totals) / np.exp(totals).sum() == pytest.approx(list(prediction["probabilities"].values()))
        assert explained == pytest.approx(np.ptp(totals) if target == "sold" else totals.max())


def test_the_same_seed_gives_the_same_file_on_any_threads():
    spec = {"algorithm": "auto", "ignore": ["sold", "price"], "evaluation": "none"}
    files = {
        model_file.write(train_on(houses(), "grade", run=Run(threads=threads), **spec).model) for threads in (1, 2)
    }
    assert len(files) == 1


def test_it_keeps_within_the_limit_on_trees():
    trained = train_on(houses(), "grade", algorithm="auto", evaluation="none", limits=Limits(max_trees=60))
    models = trained.model.ensemble.members.submodels() or [trained.model.ensemble]
    assert sum(len(each.members) for each in models) <= 60


@pytest.mark.parametrize("n_rows", [200, 4000])
def test_a_budget_too_small_for_any_search_still_gives_a_model(n_rows):
    examples = mixed_examples(n_rows, 3)
    fitted = fit("auto", examples, time_budget=1e-6)
    assert len(fitted.notes["leaderboard"]) == 1
    assert np.mean(fitted.ensemble.predict(examples.matrix).argmax(axis=1) == examples.target) > 0.7


@pytest.mark.parametrize(
    ("max_members", "seconds", "expected"), [(5, 99, [0.8, 0.2, 0]), (1, 99, [1, 0, 0]), (5, 5, [1, 0, 0])]
)
def test_the_blend_cancels_errors_as_far_as_members_and_time_allow(max_members, seconds, expected):
    entries = [entry(1.0, 1), entry(-4.0, 10), entry(5.0, 1)]
    np.testing.assert_allclose(choose_blend(ZEROS, entries, max_members, seconds), expected)


def test_with_no_time_left_the_quickest_candidate_with_trees_is_kept():
    entries = [entry(9.0, 0.5), entry(1.0, 3), entry(0.0, 0.1, "linear")]
    assert choose_blend(ZEROS, entries, 5, seconds=-1).tolist() == [1, 0, 0]


def test_on_pure_noise_it_reports_chance():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(600, 5))).with_columns(y=pl.Series(random.permutation(600) % 2))
    trained = train_on(frame, "y", algorithm="auto")
    assert trained.metrics["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert trained.report["leaderboard"]
