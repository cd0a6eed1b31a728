import numpy as np
import polars as pl
import pytest

from tallywood.learners.selection.auto import Entry, OutOfTime, choose_blend, fit_until, try_candidate
from tallywood.learners.selection.submodel import Submodel
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.splits.splitter import Fold
from tallywood.tables.read import table_from_frame
from tallywood.training import TrainingSpec, train
from tests.examples import examples_of, fit, mixed_examples


def test_a_straight_line_is_won_by_the_linear_model():
    matrix = np.random.default_rng(0).normal(size=(80, 3))
    fitted = fit("auto", examples_of(matrix, matrix @ [3, -2, 1]), time_budget=600, max_members=1)
    board = fitted.notes["leaderboard"]
    assert (board[0]["algorithm"], board[0]["weight"]) == ("linear", 1)
    assert [entry["rmse"] for entry in board] == sorted(entry["rmse"] for entry in board)
    assert fitted.ensemble.predict(np.array([[10.0, 0, 0]]))[0, 0] == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("n_rows", [200, 4000])
def test_a_budget_too_small_for_any_search_still_gives_a_model(n_rows):
    examples = mixed_examples(n_rows, 3)
    fitted = fit("auto", examples, time_budget=1e-6)
    assert [entry["algorithm"] for entry in fitted.notes["leaderboard"]] == ["random_forest"]
    assert np.mean(fitted.ensemble.predict(examples.matrix).argmax(axis=1) == examples.target) > 0.8


def test_a_candidate_past_the_deadline_is_given_up():
    fold = Fold(np.arange(100), np.arange(100, 200))
    with pytest.raises(OutOfTime):
        try_candidate(Submodel(algorithm="flt"), mixed_examples(200, 2), [fold], deadline=0, run=Run())


@pytest.mark.parametrize(("deadline", "expected"), [(0, 1), (np.inf, 3)])
def test_past_the_deadline_only_the_heaviest_member_is_fitted(deadline, expected):
    assert len(fit_until([Submodel(algorithm="flt")] * 3, mixed_examples(50, 2), deadline, Run())) == expected


@pytest.mark.parametrize(
    ("max_members", "seconds", "expected"), [(5, 99, [0.75, 0.25, 0]), (1, 99, [1, 0, 0]), (5, 5, [1, 0, 0])]
)
def test_the_blend_cancels_errors_as_far_as_members_and_time_allow(max_members, seconds, expected):
    unseen = examples_of(np.zeros(4), np.zeros(4))
    entries = [Entry(None, np.full((4, 1), error), cost) for error, cost in [(1.0, 1), (-3.0, 10), (5.0, 1)]]
    np.testing.assert_allclose(choose_blend(unseen, entries, max_members, seconds), expected)


def test_with_no_time_left_the_best_candidate_is_kept_and_not_the_quickest():
    entries = [Entry(None, np.full((4, 1), error), cost) for error, cost in [(9.0, 0.01), (1.0, 3)]]
    assert choose_blend(examples_of(np.zeros(4), np.zeros(4)), entries, 5, seconds=-1).tolist() == [0, 1]


def test_on_pure_noise_it_reports_chance():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(600, 5))).with_columns(y=pl.Series(random.permutation(600) % 2))
    spec = TrainingSpec(target="y", algorithm="auto", params={"time_budget": 4})
    trained = train(table_from_frame(frame), spec, Run(), Limits())
    assert trained.metrics["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert trained.report["leaderboard"]
