"""What holds for the four main algorithms on any table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from tallywood.ensemble.voting.rules import Rule
from tests.examples import examples_of, fit, mixed_examples

every_algorithm = pytest.mark.parametrize("algorithm", ["flt", "random_forest", "adaboost", "gradient_boosting"])


@st.composite
def awkward_examples(draw):
    n_rows, n_classes = draw(st.integers(1, 40)), draw(st.sampled_from([0, 2, 3, 9]))
    numbers = draw(arrays(np.float64, (n_rows, 2)))
    category = draw(arrays(np.float64, n_rows, elements=st.sampled_from([0, 1, 2, 299, np.nan])))
    targets = st.integers(0, n_classes - 1) if n_classes else st.floats(-1e100, 1e100)
    target = draw(arrays(np.float64, n_rows, elements=targets))
    weights = draw(arrays(np.float64, n_rows, elements=st.floats(1e-30, 1e30)))
    return examples_of(np.column_stack([numbers, category]), target, n_classes, [0, 0, 300], weights)


@every_algorithm
@settings(max_examples=60, derandomize=True, deadline=None)
@given(examples=awkward_examples())
def test_any_table_gives_a_valid_model_whose_votes_add_up(algorithm, examples):
    ensemble = fit(algorithm, examples, n_estimators=4).ensemble
    ensemble.check(examples.categories, examples.n_outputs)
    for rule in (None, *(Rule(name) for name in ensemble.rules() if "veto" not in name)):
        weighting = ensemble.weigh(examples.matrix, rule)
        totals = ensemble.base + np.einsum("rm,rmk->rk", weighting.weights, weighting.members.scores(examples.matrix))
        answers = ensemble.predict(examples.matrix, rule)
        assert np.isfinite(answers).all()
        expected = softmax(totals, axis=1) if ensemble.link == "softmax" else totals
        np.testing.assert_allclose(answers, expected, atol=1e-9 * (1 + np.abs(examples.target).max()))
        if examples.n_classes:
            np.testing.assert_allclose(answers.sum(axis=1), 1)


@every_algorithm
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_neither_threads_nor_a_rows_company_change_its_answer(algorithm, n_classes):
    examples, rows = mixed_examples(6000, n_classes), mixed_examples(11_000, n_classes, seed=1).matrix
    one, three = (fit(algorithm, examples, threads=threads, n_estimators=10).ensemble for threads in (1, 3))
    batch = one.predict(rows)
    np.testing.assert_array_equal(three.predict(rows, threads=3), batch)
    np.testing.assert_array_equal([one.predict(rows[[row]])[0] for row in range(40)], batch[:40])


@every_algorithm
def test_row_weights_decide_between_rows_that_disagree(algorithm):
    examples = examples_of(np.repeat([0, 1], 200), np.tile([0, 1], 200), 2, weights=[9, 1] * 100 + [1, 9] * 100)
    probabilities = fit(algorithm, examples).ensemble.predict(np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(probabilities, [[0.9, 0.1], [0.1, 0.9]], atol=0.03)


def test_a_unanimous_vote_is_a_probability_of_no_more_than_one():
    examples = examples_of(np.arange(100) // 50, np.arange(100) // 50, 2)
    assert fit("random_forest", examples, calibrate=False).ensemble.predict(examples.matrix).max() == 1


@pytest.mark.parametrize("algorithm", ["flt", "random_forest"])
def test_another_seed_gives_another_forest(algorithm):
    examples, rows = mixed_examples(200, 0), mixed_examples(20, 0, seed=1).matrix
    first, second = (fit(algorithm, examples, seed=seed, n_estimators=3).ensemble.predict(rows) for seed in (0, 1))
    assert not np.array_equal(first, second)
