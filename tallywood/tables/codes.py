"""Digits that name something, and that a number would not keep as they are written."""

import re

import polars as pl


def _above(limit: int) -> str:
    """A pattern for the whole numbers above a limit."""
    digits = str(limit)
    as_long = [
        f"{digits[:at]}[{int(digit) + 1}-9][0-9]{{{len(digits) - at - 1}}}"
        for at, digit in enumerate(digits)
        if digit != "9"
    ]
    return f"(?:[0-9]{{{len(digits) + 1},}}|{'|'.join(as_long)})"


_SURE = rf"^\s*(?:0[0-9]+|\+?{_above(2**63 - 1)}|-{_above(2**63)})\s*$"
"""With leading zeros, or past 64 bits."""
PHONE_DIGITS = 9
"""The fewest after its plus."""
_LIKELY = rf"^\s*(?:0[0-9]+[.,][0-9]+|\+[1-9](?: ?[0-9]){{{PHONE_DIGITS - 1},14}})\s*$"
"""A diagnosis such as 008.45, or a phone number."""
CODE = re.compile(f"{_SURE}|{_LIKELY}")


def judge_codes(texts: pl.Series, marked: pl.Series) -> tuple[bool, str | None]:
    """Whether a column holds codes, and a cell that leaves doubt. `marked` has at least its cells that match CODE."""
    sure, likely = (marked.filter(marked.str.contains(pattern)) for pattern in (_SURE, _LIKELY))
    if len(sure) and not texts.str.contains(r"^\s*-?[0-9]*[.,][0-9]+\s*$").any():
        return True, None
    # Only quantities go below zero.
    if len(likely) and not texts.str.contains(r"^\s*[-−][0-9]").any():
        return True, likely[0]
    return False, sure[0] if len(sure) else None
