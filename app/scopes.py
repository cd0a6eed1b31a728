"""What an API key may do."""

from enum import StrEnum


class KeyScope(StrEnum):
    PREDICT = "predict"
    ADMIN = "admin"
