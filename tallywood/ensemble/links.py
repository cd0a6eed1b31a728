"""From an ensemble's weighted sum to its prediction. Predictions, votes, contributions and ONNX all read this table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.engine.numerics import softmax
from tallywood.ensemble.graph import Graph, Tensor


class Link(NamedTuple):
    apply: Callable[[Floats], Floats]
    """On rows × outputs, which it may overwrite."""
    onnx: Callable[[Graph, Tensor], Tensor]
    is_linear: bool = False
    """Contributions add up to the sum before the link, so only under a linear one can a blend pass them on."""


LINKS: dict[str, Link] = {
    "identity": Link(lambda totals: totals, lambda graph, totals: totals, is_linear=True),
    "softmax": Link(softmax, lambda graph, totals: graph.add("Softmax", totals, axis=-1)),
    "logistic": Link(
        lambda totals: np.exp(-np.logaddexp(0, -totals)), lambda graph, totals: graph.add("Sigmoid", totals)
    ),
    "exp": Link(np.exp, lambda graph, totals: graph.add("Exp", totals)),
    "non_negative": Link(
        lambda totals: np.maximum(totals, 0.0, out=totals), lambda graph, totals: graph.add("Max", totals, 0.0)
    ),
}
