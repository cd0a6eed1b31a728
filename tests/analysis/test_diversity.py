from itertools import combinations

import numpy as np
import pytest

from tallywood.analysis.diversity import residual_diversity, vote_diversity


def test_strength_correlation_and_disagreement_follow_breimans_definitions():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=200)
    votes = np.where(
        random.random((200, 15)) < random.random((200, 1)), truth[:, None], random.integers(3, size=(200, 15))
    )

    shares = np.stack([(votes == label).mean(axis=1) for label in range(3)], axis=1)
    rivals = np.array(
        [max((k for k in range(3) if k != y), key=row.__getitem__) for row, y in zip(shares, truth, strict=True)]
    )
    margins = shares[range(200), truth] - shares[range(200), rivals]
    p1, p2 = (votes == truth[:, None]).mean(axis=0), (votes == rivals[:, None]).mean(axis=0)
    assert vote_diversity(votes, truth, 3) == pytest.approx(
        {
            "strength": margins.mean(),
            "correlation": margins.var() / np.sqrt(p1 + p2 - (p1 - p2) ** 2).mean() ** 2,
            "disagreement": np.mean([(a != b).mean() for a, b in combinations(votes.T, 2)]),
            "member_accuracy": p1.mean(),
        }
    )


def test_errors_that_are_half_shared_have_a_correlation_of_a_half():
    random = np.random.default_rng(0)
    figures = residual_diversity(random.normal(size=(5_000, 1)) + random.normal(size=(5_000, 200)))
    assert figures == pytest.approx({"correlation": 0.5, "disagreement": 2**0.5, "member_rmse": 2**0.5}, abs=0.02)
