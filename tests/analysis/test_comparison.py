import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_1samp

from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import compare, corrected_t_test, holm
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import table_from_frame
from tests.trained import houses

FOREST = Candidate(algorithm="random_forest", params={"n_estimators": 10})
STUMP = Candidate(algorithm="adaboost", params={"n_estimators": 1, "max_depth": 1})


def compared(candidates, target="price", folds=5, repeats=2, frame=None, features=("area", "town", "noise"), **roles):
    table = table_from_frame(houses() if frame is None else frame)
    roles = Roles(target=target, features=list(features), **roles)
    return compare(table, roles, candidates, folds, repeats, Run(threads=1), Limits())


def test_the_corrected_test_is_students_with_the_variance_inflated_for_overlap():
    differences = np.random.default_rng(0).normal(0.01, 0.02, 20)
    assert corrected_t_test(differences, 0) == pytest.approx(ttest_1samp(differences, 0).pvalue)
    inflated = differences.mean() + (differences - differences.mean()) * np.sqrt(1 + 20 / 4)
    assert corrected_t_test(differences, 1 / 4) == pytest.approx(ttest_1samp(inflated, 0).pvalue)


def test_folds_that_all_differ_by_one_row_prove_nothing():
    assert corrected_t_test(np.full(3, 0.02), 1 / 2, resolution=0.02) > 0.05
    assert corrected_t_test(np.zeros(5), 1 / 4) == 1


def test_holm_multiplies_by_rank_and_never_falls():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("target", "metric"), [("price", "rmse"), ("grade", "accuracy")])
def test_a_forest_beats_a_stump_and_ties_with_itself(target, metric):
    result = compared([STUMP, FOREST, FOREST], target, metric=metric)
    assert (result["metric"], result["best"]) == (metric, "random_forest #2")
    assert [pair["significant"] for pair in result["pairs"]] == [True, True, False]
    assert result["candidates"][1]["scores"] == result["candidates"][2]["scores"]
    assert "significantly better than adaboost. Its lead over random_forest #3 could be chance" in result["verdict"]


def test_candidates_that_differ_only_in_seed_are_rarely_called_different():
    result = compared([FOREST.model_copy(update={"seed": seed}) for seed in range(12)])
    scores = np.array([candidate["scores"] for candidate in result["candidates"]])
    p_values = [corrected_t_test(scores[a] - scores[b], 1 / 4) for a in range(12) for b in range(a)]
    assert len(np.unique(scores, axis=0)) == 12
    assert np.mean(np.less(p_values, 0.05)) <= 0.05


@pytest.mark.parametrize("metric", [None, "auc", "average_precision"])
def test_a_stump_that_answers_the_majority_is_not_the_best_for_a_rare_class(metric):
    random = np.random.default_rng(0)
    risk, noise = random.normal(size=(2, 2_000))
    frame = pl.DataFrame({"risk": risk, "noise": noise, "y": random.logistic(size=2_000) < 1.5 * risk - 4})
    linear = Candidate(algorithm="bagging", params={"estimator": "linear", "n_estimators": 2})
    result = compared([STUMP, linear], "y", frame=frame, features=["risk", "noise"], metric=metric)
    assert (result["metric"], result["best"]) == (metric or "log_loss", "bagging")
    assert result["candidates"][1]["beats_baseline"]


@pytest.mark.parametrize("metric", ["accuracy", "f1", "log_loss"])
def test_candidates_that_are_no_better_than_a_constant_are_said_to_be_so(metric):
    frame = houses().with_columns(coin=pl.Series(np.random.default_rng(1).random(300) < 0.5))
    result = compared([STUMP, FOREST], "coin", frame=frame, metric=metric)
    assert [each["beats_baseline"] for each in result["candidates"]] == [False, False]
    assert "Every candidate did no better than the baseline" in result["verdict"]


def test_a_split_by_time_is_not_repeated():
    result = compared([STUMP, FOREST], features=["area", "listed"], repeats=3)
    assert (result["folds"], result["repeats"], result["held_out"]) == (5, 1, "the latest rows")


def test_comparisons_that_cannot_be_made_are_refused():
    with pytest.raises(InvalidInput, match="2 to 20 candidates"):
        compared([FOREST])
    with pytest.raises(InvalidInput, match="2 to 20 folds"):
        compared([STUMP, FOREST], folds=1)
    with pytest.raises(InvalidInput, match="too few independent rows"):
        compared([STUMP, FOREST], frame=houses().with_columns(site=pl.lit("a")), group_column="site")
