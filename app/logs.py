"""Logging, set up alike in every process."""

import logging

from app.config import Settings


def configure_logging(settings: Settings) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("app").setLevel(settings.log_level.upper())
