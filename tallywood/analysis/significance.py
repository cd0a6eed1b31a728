"""Whether a difference between scores is more than luck."""

import numpy as np

from tallywood.arrays import Floats

SIGNIFICANCE = 0.05


def corrected_t_test(differences: Floats, test_share: float, resolution: float = 0) -> float:
    """Nadeau and Bengio's two-sided p-value, which allows for the overlap of the training sets.

    `test_share` is test rows per training row; at 0 this is Student's paired test. `resolution` is the smallest
    step of a score: folds that happen to differ by the same step are no proof of a variance of zero.
    """
    from scipy.special import stdtr

    variance = max(differences.var(ddof=1), resolution**2 / 4)
    if not variance:
        return float(not differences.any())
    t = abs(differences.mean()) / np.sqrt(variance * (1 / len(differences) + test_share))
    return float(2 * stdtr(len(differences) - 1, -t))


def holm(p_values: Floats) -> Floats:
    """P-values raised so that the chance of any false finding among them stays at the level tested."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
