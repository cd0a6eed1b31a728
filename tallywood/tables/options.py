"""What a user can say about how a file is to be read."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import from_json

ColumnType = Literal["number", "category", "datetime", "text"]
DecimalMark = Literal[".", ","]

SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}


class ReadOptions(BaseModel):
    """Every option can be given as text, as forms and query strings send it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    separator: str | None = Field(
        default=None, description="One character, or comma, semicolon, tab, bar or space. Default: detected."
    )
    decimal: DecimalMark | None = Field(
        default=None, description="The decimal mark of columns that could be read either way, such as 1,234."
    )
    encoding: str | None = Field(
        default=None, description="Such as shift_jis. Default: UTF-8, UTF-16 or Windows-1252, detected."
    )
    header: bool | Annotated[int, Field(ge=1, le=1000)] | None = Field(
        default=None, description="Whether a row names the columns, or its line number. Default: detected."
    )
    sheet: str | None = Field(
        default=None,
        description="A workbook's sheet, by name or number from 1. Default: the first with a table.",
    )
    missing: list[str] | None = Field(
        default=None, description="Cells that mean missing in every column: one marker or a JSON list."
    )
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is the first of February.")
    types: dict[str, ColumnType] = Field(
        default={}, description='Types by column name, such as {"zip": "category"}. Default: detected.'
    )

    @property
    def known_encoding(self) -> str | None:
        """Text that is full of a control character, as Hive's exports are, would be taken for binary data."""
        is_control = self.separator is not None and self.separator != "\t" and not self.separator.isprintable()
        return self.encoding or ("utf-8" if is_control else None)

    @property
    def respells(self) -> bool:
        """Whether it says how cells are written, and so overrides what a model learnt from its training file."""
        return bool(self.decimal or self.missing or self.day_first is not None)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = SEPARATOR_NAMES.get(value, value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
            raise ValueError("give one ASCII character, or comma, semicolon, tab, bar or space")
        return value

    @field_validator("encoding")
    @classmethod
    def _existing_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("give a text encoding, such as utf-8, utf-16 or windows-1252") from None
        return value

    @field_validator("sheet", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int) else value

    @field_validator("missing", mode="before")
    @classmethod
    def _marker_or_list(cls, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("["):
            with suppress(ValueError):
                value = from_json(value)
        if value is None:
            return None
        return [str(marker).strip() for marker in (value if isinstance(value, list | tuple) else [value])]

    @field_validator("types", mode="before")
    @classmethod
    def _object_from_text(cls, value: Any) -> Any:
        return from_json(value) if isinstance(value, str) else value or {}
