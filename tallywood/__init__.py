"""Tree ensembles that show how every tree voted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tallywood.client import Client as Client
    from tallywood.client import ServiceError as ServiceError
    from tallywood.estimators.catalog import *  # noqa: F403
    from tallywood.predictor import convert as convert
    from tallywood.predictor import load as load

_ESTIMATORS = ("FLT", "RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting", "RotationForest", "OnlineForest")
_HOMES = {
    "Client": "client",
    "ServiceError": "client",
    "convert": "predictor",
    "load": "predictor",
    **{name + task: "estimators.catalog" for name in _ESTIMATORS for task in ("Classifier", "Regressor")},
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that the client loads neither Numba nor scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
