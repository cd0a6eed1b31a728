"""Linear, SVM, PLS and naive Bayes members. scikit-learn fits them, and only their coefficients are kept.

It is imported on first use: that takes a second, and most models never need it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.members.linear import Linear, LinearKind
from tallywood.ensemble.scaling import Design
from tallywood.learners.base.trainer import Trainer, one_blas_thread
from tallywood.tables.preparing.examples import Examples

NEVER = -1e100
"""The score of a class that is not in a member's sample."""
LEAST_VARIANCE = 0.01
"""Naive Bayes adds this share of a column's variance to each class's, so that no class is a spike."""
SPARSE_SHARE = 0.2
"""With fewer cells than this other than 0, as one-hot columns make it, an iterative solver does best to skip them."""


class Line(NamedTuple):
    slopes: Floats
    """Outputs × columns."""
    intercepts: Floats


class Sample(NamedTuple):
    columns: Floats
    target: np.ndarray
    """Values, or the numbers from 0 of the classes that are present."""
    weights: Floats
    n_classes: int
    one_hot: Flags


class Standardised:
    """A design's columns and a regression's target, centred and in standard deviations, for penalties to be fair."""

    def __init__(self, examples: Examples, weights: Floats) -> None:
        self.design = Design.fit(examples.matrix, examples.categories)
        self.columns = self.design.columns(examples.matrix).astype(np.float64)
        centre, spread = _moments(self.columns, weights)
        self.centre, self.spread = np.where(self.design.one_hot, 0, centre), np.where(self.design.one_hot, 1, spread)
        self.columns -= self.centre
        self.columns /= self.spread
        self.origin, self.unit = 0.0, 1.0
        if not examples.n_classes:
            size = np.abs(examples.target).max() or 1.0
            self.origin, self.unit = (float(size * moment) for moment in _moments(examples.target / size, weights))
        self.target: np.ndarray = (examples.target - self.origin) / self.unit

    def restored(self, line: Line) -> Line:
        """The same line, from the design's own columns to the target's own units."""
        slopes = line.slopes / self.spread
        return Line(slopes * self.unit, (line.intercepts - np.vecdot(slopes, self.centre)) * self.unit + self.origin)

    def restored_parabola(self, line: Line) -> Line:
        """The same for class scores whose slopes go on with those of the squared columns."""
        slopes, curves = np.hsplit(line.slopes, 2)
        offset = self.centre / self.spread
        straight = self.restored(Line(slopes - 2 * curves * offset, line.intercepts - np.vecdot(curves, offset**2)))
        return Line(np.hstack([straight.slopes, curves / self.spread**2]), straight.intercepts)


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    return mean, np.where(spread > 1e-15, spread, 1.0)


class LinearTrainer(Trainer[Line]):
    def __init__(self, examples: Examples, kind: LinearKind, setting: float) -> None:
        """`setting` is the number of components for PLS, and else the penalty or the smoothing."""
        super().__init__(examples)
        self.data, self.kind, self.setting = Standardised(examples, self.weights), kind, setting

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> Line:
        data, rows, n_outputs = self.data, np.flatnonzero(weights), self.examples.n_outputs
        width, powers = len(data.design), 2 if self.kind == "naive_bayes" else 1
        columns = np.arange(width) if features is None else np.flatnonzero(np.isin(data.design.features, features))
        columns = columns[np.ptp(data.columns[np.ix_(rows, columns)], axis=0) > 0]
        outputs, target, n_classes = np.zeros(1, np.int64), data.target[rows], 0
        if self.examples.n_classes:
            outputs, target = np.unique(target.astype(np.int64), return_inverse=True)
            n_classes = len(outputs)
        sample = Sample(
            data.columns[np.ix_(rows, columns)], target, weights[rows], n_classes, data.design.one_hot[columns]
        )

        line = Line(np.zeros((n_outputs, powers * width)), np.full(n_outputs, NEVER))
        with one_blas_thread():
            if len(columns) and np.ptp(target):
                places = np.concatenate([columns + power * width for power in range(powers)])
                line.slopes[np.ix_(outputs, places)], line.intercepts[outputs] = FITS[self.kind](sample, self.setting)
            else:
                line.intercepts[outputs] = _prior(sample)
            return data.restored(line) if powers == 1 else data.restored_parabola(line)

    def join(self, pieces: Sequence[Line]) -> Linear:
        slopes, intercepts = (np.stack(part) for part in zip(*pieces, strict=True))
        return Linear(self.kind, self.data.design, slopes, intercepts)


def fit_linear(sample: Sample, alpha: float) -> Line:
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression, Ridge

    if not sample.n_classes:
        return _line_of(Ridge(alpha), sample)
    if np.count_nonzero(sample.columns) < SPARSE_SHARE * sample.columns.size:
        sample = sample._replace(columns=csr_array(sample.columns))
    return _line_of(LogisticRegression(C=1 / alpha, max_iter=200), sample)


def fit_svm(sample: Sample, alpha: float) -> Line:
    from sklearn.svm import LinearSVC, LinearSVR

    # The dual solvers draw from one random state that all threads share.
    shared = {"C": 1 / alpha, "dual": False, "max_iter": 30, "random_state": 0}
    if sample.n_classes:
        return _calibrated(_line_of(LinearSVC(**shared), sample), sample)
    return _line_of(LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive", **shared), sample)


def fit_pls(sample: Sample, n_components: float) -> Line:
    from sklearn.cross_decomposition import PLSRegression

    targets = np.eye(sample.n_classes)[sample.target] if sample.n_classes else sample.target[:, None]
    centre, origin = (np.average(part, axis=0, weights=sample.weights) for part in (sample.columns, targets))
    # PLSRegression takes no weights. Rows scaled by their roots do the same, and with their mirror images stay centred.
    roots = np.sqrt(sample.weights / sample.weights.mean())[:, None]
    columns, targets = ((sample.columns - centre) * roots, (targets - origin) * roots)
    # Past the rank of the columns, or with no covariance to explain, a component would be rounding errors.
    rank = np.linalg.matrix_rank(columns.T @ columns, hermitian=True, rtol=1e-10)
    slopes = np.zeros((len(origin), len(centre)))
    if rank and np.abs(columns.T @ targets).max() > 1e-9:
        model = PLSRegression(min(int(n_components), rank), scale=False)
        slopes = model.fit(np.vstack([columns, -columns]), np.vstack([targets, -targets])).coef_
    line = Line(slopes, origin - slopes @ centre)
    return _calibrated(line, sample) if sample.n_classes else line


def fit_naive_bayes(sample: Sample, alpha: float) -> Line:
    """Numbers are normal within each class, which makes a class's log-likelihood a parabola in them."""
    from sklearn.naive_bayes import GaussianNB, MultinomialNB

    columns, target, weights, n_classes, one_hot = sample
    slopes, curves = np.zeros((2, n_classes, len(one_hot)))
    intercepts = _prior(sample)
    if one_hot.any():
        slopes[:, one_hot] = MultinomialNB(alpha=alpha).fit(columns[:, one_hot], target, weights).feature_log_prob_
    if not one_hot.all():
        normal = GaussianNB(var_smoothing=0).fit(columns[:, ~one_hot], target, weights)
        means, variances = normal.theta_, normal.var_ + LEAST_VARIANCE
        slopes[:, ~one_hot], curves[:, ~one_hot] = means / variances, -0.5 / variances
        intercepts -= 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1)
    return Line(np.hstack([slopes, curves]), intercepts)


FITS = {"linear": fit_linear, "svm": fit_svm, "pls": fit_pls, "naive_bayes": fit_naive_bayes}


def _prior(sample: Sample) -> Floats:
    """The intercepts that are best with no columns."""
    if sample.n_classes:
        return np.log(np.bincount(sample.target, sample.weights))
    return np.array([np.average(sample.target, weights=sample.weights)])


def _line_of(model: Any, sample: Sample) -> Line:
    model.fit(sample.columns, sample.target, sample_weight=sample.weights)
    slopes, intercepts = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    if sample.n_classes == 2:
        return Line(np.vstack([-slopes, slopes]) / 2, np.concatenate([-intercepts, intercepts]) / 2)
    return Line(slopes, intercepts)


def _calibrated(line: Line, sample: Sample) -> Line:
    """Class scores scaled so that their softmax fits the sample best. The top class stays the same."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    scores = sample.columns @ line.slopes.T + line.intercepts

    def loss(log_scale: float) -> float:
        logs = log_softmax(scores * np.exp(log_scale), axis=1)
        # Platt's softened labels: a sample that is separated perfectly must not make the member certain.
        doubt = 2 / (len(scores) + 2)
        return -sample.weights @ ((1 - doubt) * logs[np.arange(len(logs)), sample.target] + doubt * logs.mean(axis=1))

    scale = np.exp(minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 0.01}).x)
    return Line(line.slopes * scale, line.intercepts * scale)
