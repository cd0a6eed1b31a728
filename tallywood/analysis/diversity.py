"""How good an ensemble's members are alone, and how alike (Breiman, Random Forests, 2001)."""

import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.voting.rules import averages
from tallywood.tables.preparing.examples import Examples


def diversity(ensemble: Ensemble, unseen: Examples) -> dict[str, float]:
    """Nothing for a single member, or for boosting, whose members are not meant to predict alone."""
    members = ensemble.members
    if len(members) < 2 or len(unseen) < 2 or not averages(ensemble):
        return {}
    blocks = row_blocks(len(unseen), len(members) * unseen.n_outputs)
    scores = (members.scores(unseen.matrix[rows]) for rows in blocks)
    if not unseen.n_classes:
        return residual_diversity(np.concatenate(list(scores))[:, :, 0] - unseen.target[:, None])
    votes = np.concatenate([block.argmax(axis=2) for block in scores])
    return vote_diversity(votes, unseen.target.astype(np.int64), unseen.n_classes)


def pair_disagreement(ensemble: Ensemble, matrix: Floats) -> Floats:
    """Per row, the share of pairs of members that vote differently, or the mean square of their difference."""
    members, n_outputs = ensemble.members, len(ensemble.base)
    if n_outputs == 1:
        return 2 * members.scores(matrix)[:, :, 0].var(axis=1, ddof=1)
    return 1 - _agreeing_pairs(_count_votes(members.top_classes(matrix, n_outputs), n_outputs))


def _count_votes(votes: Integers, n_classes: int) -> Integers:
    places = votes + np.arange(len(votes))[:, None] * n_classes
    return np.bincount(places.ravel(), minlength=len(votes) * n_classes).reshape(len(votes), n_classes)


def _agreeing_pairs(counts: Integers) -> Floats:
    n_members = counts.sum(axis=1)
    return (counts * (counts - 1)).sum(axis=1) / (n_members * (n_members - 1))


def vote_diversity(votes: Integers, truth: Integers, n_classes: int) -> dict[str, float]:
    """From rows × members of class numbers."""
    counts = _count_votes(votes, n_classes)
    agreeing_pairs = _agreeing_pairs(counts)

    counts[np.arange(len(votes)), truth] = -1
    # A member's raw margin is 1 for the true class, −1 for the row's best rival, and else 0.
    raw = (votes == truth[:, None]).astype(float) - (votes == counts.argmax(axis=1)[:, None])
    return {
        "strength": float(raw.mean()),
        "correlation": _mean_correlation(raw - raw.mean(axis=0)),
        "disagreement": float(1 - agreeing_pairs.mean()),
        "member_accuracy": float((votes == truth[:, None]).mean()),
    }


def residual_diversity(residuals: Floats) -> dict[str, float]:
    """From rows × members of errors."""
    return {
        "correlation": _mean_correlation(residuals),
        "disagreement": float(np.sqrt(2 * residuals.var(axis=1, ddof=1).mean())),
        "member_rmse": float(np.sqrt((residuals**2).mean(axis=0)).mean()),
    }


def error_bound(strength: float, correlation: float) -> float | None:
    return correlation * (1 - strength**2) / strength**2 if strength > 0 else None


def _mean_correlation(deviations: Floats) -> float:
    """The variance of the members' mean, over the square of their mean standard deviation."""
    usual = np.sqrt((deviations**2).mean(axis=0)).mean()
    return float((deviations.mean(axis=1) ** 2).mean() / usual**2) if usual else 1.0
