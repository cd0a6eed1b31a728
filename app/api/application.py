"""Putting the HTTP application together."""

from functools import cache, partial
from importlib.metadata import version

from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from app.api import datasets, jobs, models, overview
from app.api.access import Gate
from app.api.errors import AnswerErrors, answer_errors
from app.api.openapi import build_document
from app.api.paths import DOCS_ASSETS
from app.api.predict import Predictions
from app.services.runtime import Runtime

ROUTERS = [datasets.router, models.router, jobs.router, overview.algorithms_router, overview.health_router]


def create_application(runtime: Runtime) -> ASGIApp:
    """Outermost first: errors, access, the prediction route, then FastAPI for everything else."""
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
    return AnswerErrors(Gate(Predictions(api, runtime), runtime.directory))
