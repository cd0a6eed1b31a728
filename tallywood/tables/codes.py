"""Digits that name something, and that a number would not keep as they are written."""

import re


def _above(limit: int) -> str:
    """A pattern for the whole numbers above a limit."""
    digits = str(limit)
    as_long = [
        f"{digits[:at]}[{int(digit) + 1}-9][0-9]{{{len(digits) - at - 1}}}"
        for at, digit in enumerate(digits)
        if digit != "9"
    ]
    return f"(?:[0-9]{{{len(digits) + 1},}}|{'|'.join(as_long)})"


CODE = re.compile(rf"^\s*(?:0[0-9]+|\+?{_above(2**63 - 1)}|-{_above(2**63)})\s*$")
"""With leading zeros, or past 64 bits."""
