"""Points that stand for groups of rows must tell of no single one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.examples import examples_of, fit


def centroids_of(matrix, categories=None, **params):
    """Centroids × features, in the table's own units."""
    examples = examples_of(matrix, np.arange(len(matrix)) % 2, 2, categories)
    locality = fit("flt", examples, **{"n_estimators": 40, "max_depth": 1} | params).ensemble.locality
    space, centroids = locality.space, locality.centroids.T
    return np.where(space.categorical, centroids, space.low + centroids * (space.high - space.low))


@pytest.mark.parametrize("copies", [1, 12])
def test_a_centroid_is_the_mean_of_ten_distinct_neighbours_however_often_each_was_copied(copies):
    random = np.random.default_rng(0)
    clusters = 100 * np.eye(4)[:, None] + random.random((4, 10, 4))
    rows = clusters.reshape(40, 4)
    distances = cdist(centroids_of(rows.repeat(random.integers(1, copies + 1, 40), axis=0)), clusters.mean(axis=1))

    assert distances.min(axis=1).max() < 1e-3
    assert distances.min(axis=0).max() < 1e-3


def test_no_row_is_in_two_groups():
    rows = np.random.default_rng(0).random((39, 3))
    assert len(np.unique(centroids_of(rows), axis=0)) == 3


@pytest.mark.parametrize("others", [0, np.nan, np.linspace(1, 2, 100)], ids=["sparse", "missing", "outlier"])
def test_a_value_that_only_one_row_of_a_group_has_does_not_show(others):
    rows = np.column_stack([np.arange(100) // 10 + np.arange(100) / 1e4] * 30 + [np.zeros(100) + others])
    rows[[5, 55], -1] = 7_000, 9_000
    shown = centroids_of(rows)[:, -1]

    assert np.all((shown < 2) | np.isclose(shown, np.nanmean(rows[:, -1])))


def test_on_categories_alone_no_centroid_is_a_row_or_has_a_rare_category():
    rows = np.random.default_rng(0).choice(6, (300, 5), p=[0.6, 0.3, 0.07, 0.01, 0.01, 0.01]).astype(float)
    centroids = centroids_of(rows, np.full(5, 6))

    assert cdist(centroids, rows).min() > 0
    assert set(centroids[centroids >= 0]) <= {0, 1, 2}
    assert (centroids >= 0).any()


ROWS = np.random.default_rng(0).random((200, 3))
SMALL_GROUPS = {"algorithm": "flt", "params": {"centroid_rows": 9}}


@pytest.mark.parametrize(
    ("algorithm", "params", "rows", "expected"),
    [
        ("flt", {}, ROWS, False),
        ("flt", {}, ROWS[:10], False),
        ("flt", {}, ROWS[:9].repeat(20, axis=0), True),
        ("flt", {"centroid_rows": 9, "voting": "soft"}, ROWS, True),
        ("flt", {"voting": "dynamic_voting"}, ROWS, False),
        ("bagging", {"estimator": "linear", "voting": "dynamic_voting"}, ROWS, False),
        ("random_forest", {"voting": "dynamic_selection"}, ROWS, True),
        ("random_forest", {}, ROWS, False),
        ("voting", {"estimators": ["flt", "tree"]}, ROWS, False),
        (
            "stacking",
            {"estimators": [{"algorithm": "voting", "params": {"estimators": [SMALL_GROUPS, "tree"]}}, "tree"]},
            ROWS,
            True,
        ),
    ],
)
def test_which_models_hold_rows(algorithm, params, rows, expected):
    examples = examples_of(rows, np.arange(len(rows)) % 2, 2)
    assert fit(algorithm, examples, n_estimators=4, **params).ensemble.holds_rows is expected


def test_a_dynamic_rule_keeps_no_rows_values():
    examples = examples_of(ROWS, ROWS.sum(axis=1))
    kept = fit("bagging", examples, estimator="linear", voting="dynamic_voting").ensemble.neighbours
    points, counts = np.unique(kept.points.T, axis=0, return_counts=True)

    assert counts.min() >= 10
    assert cdist(points, kept.space.place(ROWS).T).min() > 1e-3
