"""Putting the HTTP application together."""

from functools import cache, partial
from importlib.metadata import version

from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

from ..services.runtime import Runtime
from . import DOCS_ASSETS
from .errors import AnswerErrors, answer_errors
from .inference.routes import OpenInference
from .middleware.access import Gate
from .middleware.observability import Observer
from .openapi import build_document
from .routes import datasets, diagnostics, drift, events, jobs, models, monitoring, system
from .routes.predict import Predictions
from .workload import Workload

ROUTERS = [
    datasets.router,
    models.router,
    drift.router,
    monitoring.router,
    events.router,
    diagnostics.router,
    jobs.router,
    system.algorithms_router,
    system.health_router,
    system.metrics_router,
]


def create_application(runtime: Runtime) -> ASGIApp:
    """Outermost first: logs and metrics, errors, access, the prediction routes, then FastAPI for everything else."""
    api = FastAPIOffline(
        title="Tallywood",
        version=version("tallywood"),
        docs_url=None,  # The console has that page, and signs it in.
        redoc_url=None,
        redirect_slashes=False,
        static_url=DOCS_ASSETS,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: runtime.running(),
    )
    api.state.runtime = runtime
    api.state.workload = workload = Workload(runtime.backend.settings)
    answer_errors(api)
    for router in ROUTERS:
        api.include_router(router)
    api.openapi = cache(partial(build_document, api))  # type: ignore[method-assign]
    routes = Predictions(OpenInference(_ignoring_a_last_slash(api), runtime, workload), runtime, workload)
    return Observer(AnswerErrors(Gate(routes, runtime.directory)))


def _ignoring_a_last_slash(app: ASGIApp) -> ASGIApp:
    """In place of a redirect, which would send the callers of a proxy with TLS to `http://`."""

    async def strip(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = scope["path"].removesuffix("/") or "/"
        await app(scope, receive, send)

    return strip
