"""The route for the history."""

from typing import Annotated

from fastapi import Query

from ...services import history
from ...services.backend import Page
from ...services.history import Event, EventFilter
from ..routing import TheBackend, resource

router = resource("/events", "Models")


@router.get("")
def list_events(wanted: Annotated[EventFilter, Query()], backend: TheBackend) -> Page[Event]:
    """Who trained, imported, updated, promoted or deleted what, the newest first."""
    return history.list_page(backend, wanted)
