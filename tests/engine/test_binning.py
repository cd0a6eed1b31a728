import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba import njit

from tallywood.engine.binning import Bins
from tallywood.engine.boosting.histogram import fill_histogram, lay_out
from tests.examples import mixed_examples


def codes_of(column, fitted_on=None):
    bins = Bins.fit((column if fitted_on is None else fitted_on)[:, None].copy(), np.zeros(1, np.int32))
    return bins, bins.columns(column[:, None].copy())[0, : len(column)].astype(int)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(np.float64, st.integers(1, 200)))
def test_few_values_each_get_a_bin_of_their_own(column):
    present = ~np.isnan(column)
    expected = np.zeros(len(column), int)
    expected[present] = np.unique(column[present], return_inverse=True)[1] + 1
    np.testing.assert_array_equal(codes_of(column)[1], expected)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 3000))
def test_codes_are_what_a_sorted_search_gives_also_on_the_edges(seed, n_rows):
    training = np.random.default_rng(seed).standard_cauchy(n_rows)
    edges = codes_of(training)[0].edges
    values = np.concatenate([training, edges, np.nextafter(edges, np.inf), [np.inf, -np.inf]])
    assert len(edges) == min(n_rows, 255) - 1 or len(edges) >= 246
    np.testing.assert_array_equal(codes_of(values, training)[1], np.searchsorted(edges, values) + 1)


def test_a_few_extreme_values_share_no_bin_with_the_rest():
    column = np.random.default_rng(0).normal(size=100_000)
    column[:3] = [900, 905, 910]
    codes = codes_of(column)[1]
    assert codes[:3].min() > codes[3:].max()


def test_a_value_in_most_rows_leaves_the_bins_to_the_others():
    column = np.concatenate([np.zeros(99_000), np.arange(1.0, 1001)])
    assert len(np.unique(codes_of(column)[1])) > 240


def test_values_that_differ_only_past_float32_stay_apart():
    np.testing.assert_array_equal(codes_of(1.7e9 + np.arange(5.0))[1], [1, 2, 3, 4, 5])


def test_rare_categories_share_the_last_code():
    bins = Bins.fit(np.zeros((1, 1)), np.array([5000], np.int32))
    codes = bins.columns(np.array([[0.0], [253], [254], [4999], [np.nan], [5000]]))
    assert codes[0, :6].tolist() == [1, 254, 255, 255, 0, 0]


def test_bundled_features_have_the_histograms_that_they_would_have_alone():
    random = np.random.default_rng(0)
    one_hot = np.eye(30)[random.integers(0, 30, 20_000)]
    matrix = np.column_stack([one_hot, mixed_examples(20_000, 0).matrix, random.integers(0, 3, (20_000, 6))])
    bins = Bins.fit(matrix, np.array([0] * 33 + [6, 300] + [0] * 6, np.int32))
    columns = bins.columns(matrix)
    layout = lay_out(columns, len(matrix), bins.sizes, bins.categorical)
    cells, rows = random.integers(-99, 99, len(matrix)), np.arange(1, len(matrix), 3, dtype=np.uint32)
    histogram = np.empty((2, layout.n_bins), np.int64)
    spans = np.array([[0, 1001], [1001, len(rows)]], np.uint32)
    njit(lambda a, b, c, d, e: fill_histogram(a, b, c, d, e))(layout, cells, rows, spans, histogram)
    expected = [np.bincount(column[rows], cells[rows], size) for column, size in zip(columns, bins.sizes, strict=True)]
    assert layout.codes.shape[1] < 10
    counts = [np.bincount(column[rows], minlength=size) for column, size in zip(columns, bins.sizes, strict=True)]
    np.testing.assert_array_equal(
        histogram[:, : layout.offsets[-1]], [np.concatenate(expected), np.concatenate(counts)]
    )


def test_a_flag_in_one_row_of_a_long_table_gets_its_own_bin():
    matrix = np.zeros((300_000, 8))
    matrix[np.arange(8) * 1001, np.arange(8)] = [1, -1] * 4
    codes = Bins.fit(matrix, np.zeros(8, np.int32)).columns(matrix)[:, : len(matrix)]
    np.testing.assert_array_equal(codes != codes[:, -1:], matrix.T != 0)
