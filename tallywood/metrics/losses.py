"""The losses for counts, amounts and quantiles, which bring a metric of their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

LOSS_NAMES = ("poisson", "gamma", "tweedie", "quantile")
USUAL_POWER, USUAL_QUANTILE = 1.5, 0.5


@dataclass(frozen=True)
class Loss:
    name: str
    parameter: float
    """The quantile, or the power of the mean that the variance grows with."""

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self | None:
        """From an algorithm's parameters. None for any other loss."""
        if (name := params.get("loss")) not in LOSS_NAMES:
            return None
        power, quantile = params.get("tweedie_power") or USUAL_POWER, params.get("quantile") or USUAL_QUANTILE
        return cls(name, float({"poisson": 1, "gamma": 2, "tweedie": power, "quantile": quantile}[name]))

    @property
    def has_log_link(self) -> bool:
        return self.name != "quantile"
