"""What the library raises when the caller's input is at fault."""

from collections.abc import Sequence
from typing import TypedDict


class Fault(TypedDict, total=False):
    """One bad cell or field. `row` counts from 0 in JSON, `line` from 1 in a file."""

    part: str
    row: int
    line: int
    column: str
    message: str


class InvalidInput(ValueError):
    """The message names the cause and the remedy; `code` is stable, for programs."""

    def __init__(self, detail: str, code: str = "invalid_input", faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.faults = list(faults)


class TooLarge(InvalidInput):
    """The input is past a stated limit of size."""

    def __init__(self, detail: str, code: str = "too_large", faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail, code, faults)
