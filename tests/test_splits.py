from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallywood.splits.copies import find_originals, with_copies
from tallywood.splits.splitter import Splitter
from tallywood.tables.preparing.examples import Examples


def examples_of(matrix, target, n_classes=2):
    matrix = np.ascontiguousarray(matrix, dtype=float)
    categories = np.zeros(matrix.shape[1], np.int64)
    return Examples(matrix, categories, np.asarray(target, float), n_classes, np.ones(len(matrix)))


def noise(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return examples_of(random.normal(size=(n_rows, 4)), random.integers(2, size=n_rows))


def folds_of(splitter, method="cross_validation"):
    return splitter.split(method, np.random.default_rng(0)).folds


def test_cross_validation_tests_each_row_once_with_classes_spread_evenly():
    examples = examples_of(noise(100).matrix, [0] * 90 + [1] * 10)
    folds = folds_of(Splitter.of(examples))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(100))
    assert [examples.target[fold.test].sum() for fold in folds] == [2] * 5


@pytest.mark.parametrize(("n_rows", "method", "tested"), [(500, "cross_validation", 500), (12_000, "holdout", 2_400)])
def test_the_size_of_the_table_picks_the_method(n_rows, method, tested):
    split = Splitter.of(noise(n_rows)).split("auto", np.random.default_rng(0))
    assert (split.method, sum(len(fold.test) for fold in split.folds)) == (method, tested)


def test_copies_share_a_unit_even_with_missing_values():
    examples = noise(200)
    examples.matrix[::3, 1] = np.nan
    units = find_originals(examples.take(np.tile(np.arange(200), 2)))
    assert units.tolist() == list(range(200)) * 2


def test_repeats_among_few_distinct_values_are_no_copies():
    matrix = np.random.default_rng(0).integers(3, size=(2_000, 5))
    assert len(set(find_originals(examples_of(matrix, matrix[:, 0] > 0)))) == 2_000


def answers(n_rows, choices, seed=0):
    """Rows of a questionnaire, with a random label for each way to fill it in."""
    random = np.random.default_rng(seed)
    chosen = random.integers(choices, size=(n_rows, len(choices)))
    return examples_of(chosen, random.integers(2, size=choices)[tuple(chosen.T)])


@pytest.mark.parametrize(
    ("examples", "counts"),
    [
        (noise(300), [200] * 5 + [1] * 295),
        (noise(30), [50] * 30),
        (answers(600, [45, 2, 4, 4, 3]), [3] * 600),
        (answers(100, [3, 3, 4, 5]), [10] * 100),
        (answers(600, [45, 2, 4, 4, 3]), [12] * 50 + [1] * 550),
    ],
)
def test_copies_stay_together_however_many_there_are(examples, counts):
    records = np.repeat(np.arange(len(examples)), counts)
    units = find_originals(examples.take(records))
    assert len(set(zip(records, units, strict=True))) == len(examples)


@pytest.mark.parametrize(("choices", "minority"), [([3, 3, 4, 5], 50), ([4] * 5, 200), ([2] * 10, 60)])
def test_an_oversampled_class_is_found_where_chance_repeats_rows_too(choices, minority):
    random = np.random.default_rng(0)
    records = np.r_[minority:800, random.integers(minority, size=800 - minority)]
    units = find_originals(examples_of(answers(800, choices).matrix, np.arange(800) < minority).take(records))
    assert len(set(zip(records, units, strict=True))) == len(set(records))
    assert len(set(units[: 800 - minority])) == 800 - minority


def test_columns_that_follow_from_others_do_not_turn_natural_repeats_into_copies():
    codes = answers(3_000, [4, 4, 3]).matrix.astype(int)
    one_hot = np.hstack([np.eye(4)[codes[:, 0]], np.eye(4)[codes[:, 1]], codes[:, 2:]])
    for matrix in (one_hot, codes[:, [0, 0, 0, 1, 1, 2]], codes[:, [0, 0, 0]]):
        assert len(set(find_originals(examples_of(matrix, codes[:, 0] % 2)))) == 3_000


def test_rounded_targets_that_meet_within_a_shop_are_no_copies():
    random = np.random.default_rng(0)
    shops = random.integers(100, size=2_500)
    sales = (random.normal(0, 10, 100)[shops] + random.normal(size=2_500)).round(1)
    assert len(set(find_originals(examples_of(shops[:, None], sales, n_classes=0)))) > 2_450


def test_copies_once_marked_stay_together_when_their_features_are_encoded_apart():
    marked = with_copies(noise(100).take(np.tile(np.arange(100), 2)))
    encoded = replace(marked, matrix=noise(200, seed=1).matrix).take(np.arange(10, 200))
    fold = Splitter.of(encoded).holdout(0.1, np.random.default_rng(0))
    assert not set((fold.train + 10) % 100) & set((fold.test + 10) % 100)
    assert 18 <= len(fold.test) <= 20


def test_equal_rows_with_different_targets_are_no_copies():
    examples = examples_of(np.tile(noise(100).matrix, (2, 1)), [0] * 100 + [1] * 100)
    assert len(set(find_originals(examples))) == 200


def test_the_latest_rows_are_held_out_where_there_is_a_date():
    times = np.random.default_rng(0).permutation(np.repeat(np.arange(50.0), 4))
    times[times == 7] = np.nan
    split = Splitter.of(replace(noise(200), times=times)).split("auto", np.random.default_rng(0))
    (fold,) = split.folds
    assert sorted(set(times[fold.test])) == list(range(40, 50))
    assert (len(fold.train), split.description) == (160, "the latest rows")


def test_groups_that_began_together_can_still_be_parted():
    groups, times = np.repeat(np.arange(20), 5), np.tile(np.arange(5.0), 20)
    times[groups == 3] += 1
    (fold,) = folds_of(Splitter.of(replace(noise(100), groups=groups, times=times)), "holdout")
    assert len(fold.test) == 20
    assert 3 in groups[fold.test]


def test_one_group_gives_no_folds():
    assert folds_of(Splitter.of(replace(noise(30), groups=np.zeros(30, int)))) == []


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 80), st.booleans(), st.booleans(), st.sampled_from(["holdout", "cross_validation"]))
def test_no_copy_group_or_later_row_is_ever_learnt_from(n_rows, grouped, dated, method):
    random = np.random.default_rng(n_rows)
    records = np.r_[np.arange(n_rows), np.arange(0, n_rows, 4)]
    examples = examples_of(random.normal(size=(n_rows, 20)), np.arange(n_rows) % 2).take(records)
    groups = random.integers(n_rows, size=len(records)) if grouped else None
    times = (records // 2).astype(float) if dated else None
    for fold in folds_of(Splitter.of(replace(examples, groups=groups, times=times)), method):
        assert min(len(fold.train), len(fold.test)) > 0
        assert not set(records[fold.train]) & set(records[fold.test])
        if grouped:
            assert not set(groups[fold.train]) & set(groups[fold.test])
        elif dated and n_rows > 2:
            assert times[fold.train].max() < times[fold.test].min()
