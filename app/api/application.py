"""Putting the HTTP application together."""

from functools import cache, partial
from importlib.metadata import version

from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from app.api import datasets, diagnostics, jobs, metrics, models, overview, transfer
from app.api.access import Gate
from app.api.errors import AnswerErrors, answer_errors
from app.api.observing import Observer
from app.api.open_inference import OpenInference
from app.api.openapi import build_document
from app.api.paths import DOCS_ASSETS
from app.api.predict import Predictions
from app.services.runtime import Runtime

ROUTERS = [
    datasets.router,
    models.router,
    transfer.router,
    diagnostics.router,
    jobs.router,
    overview.algorithms_router,
    overview.health_router,
    metrics.router,
]


def create_application(runtime: Runtime) -> ASGIApp:
    """Outermost first: logs and metrics, errors, access, the prediction routes, then FastAPI for everything else."""
    api = FastAPIOffline(
        title="Tallywood",
        version=version("tallywood"),
        redoc_url=None,
        static_url=DOCS_ASSETS,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: runtime.running(),
    )
    api.state.runtime = runtime
    answer_errors(api)
    for router in ROUTERS:
        api.include_router(router)
    api.openapi = cache(partial(build_document, api))  # type: ignore[method-assign]
    return Observer(AnswerErrors(Gate(Predictions(OpenInference(api, runtime), runtime), runtime.directory)))
