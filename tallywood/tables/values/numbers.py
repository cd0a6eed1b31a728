"""Numbers as people write them, and the codes that only look like numbers."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from tallywood.tables.options import DecimalMark

Number = int | float

CURRENCIES = "$€£¥₹₩₽"
_DRESSED = re.compile(
    rf"(?P<sign>[-+(]?)(?P<currency>[{CURRENCIES}]?) *(?P<inner_sign>[-(]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]+)?)(?P<last_sign>-?)"
    rf"(?P<unit> ?[%{CURRENCIES}]| [^\W\d][^\s\d]{{0,9}}| ?°[CF]?)?(?P<close>\)?)"
)
_ACCOUNTING_ZERO = re.compile(rf"[{CURRENCIES}] *-|- *[{CURRENCIES}]")
# Thousands come in threes, or in India's twos before a last three.
_GROUPED = r"(?:[1-9][0-9]{{0,2}}(?:[{0}' ][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?=\.|$)|[0-9]*)"
_WITH_POINT = re.compile(_GROUPED.format(",") + r"(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WITH_COMMA = re.compile(_GROUPED.format(".") + r"(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_POINT_TO_PLAIN = str.maketrans("", "", ",' ")
_COMMA_TO_PLAIN = str.maketrans(",", ".", ".' ")
_LONGEST = 100
_SCALE_WORDS = {
    10**3: "k thousand thousands tsd",
    10**5: "lakh lakhs",
    10**6: "m mm mn mln mil mio million millions",
    10**7: "crore crores",
    10**9: "b bn bln bil mrd billion billions",
    10**12: "t tn trn trillion trillions",
}
_SCALES = {word: scale for scale, words in _SCALE_WORDS.items() for word in words.split()}
_SCALED = re.compile(
    rf"(?P<before>.*[0-9])(?P<word> ?(?:{'|'.join(_SCALES)}))\.?(?P<after>(?: ?[{CURRENCIES}]| \w+)?\)?)", re.IGNORECASE
)
SURE_DECIMAL = {
    mark: re.compile(rf"[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})[^0-9.,]*$|(?:^[^0-9]*0|[0-9]{{4}})[{mark}][0-9]")
    for mark in ".,"
}
"""For each mark, the numbers in which it cannot stand between thousands."""
POINT_OR_THOUSANDS = re.compile(r"^\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*$")


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None where it cannot be."""

    point: Number | None
    comma: Number | None
    unit: str = ""
    usual_mark: DecimalMark | None = None
    """For a price such as `$1,200`, the mark that holds unless its column shows the other."""
    currency: str = ""
    scale: str = ""
    """A word such as the M of `$3.2M`, with any space before it."""

    @property
    def ambiguous(self) -> bool:
        return self.point is not None and self.comma is not None and self.point != self.comma


def plain_number(text: str) -> Number | None:
    """A number as programs write it. Whole numbers stay exact while they fit 64 bits."""
    if "_" in text:
        return None
    try:
        value = float(text)
    except ValueError:
        return None
    if math.isnan(value):
        return None
    is_whole = len(text) < _LONGEST and text.lstrip("+-").isdigit()
    return whole if is_whole and -(2**63) <= (whole := int(text)) < 2**63 else value


def read_numeral(text: str) -> Numeral | None:
    """Both readings of a trimmed cell such as `1.234,5`, `12%` or `($1,200)`; None if it is no number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    plain = plain_number(text)
    if plain is not None and "." not in text:
        return Numeral(plain, plain)
    match = _DRESSED.fullmatch(text) if len(text) < _LONGEST else None
    if match is None and _ACCOUNTING_ZERO.fullmatch(text):
        return Numeral(0, 0)
    signs = match["sign"] + match["inner_sign"] + match["last_sign"] if match else ""
    if match is None or ("(" in signs) != bool(match["close"]) or (match["last_sign"] and len(signs) > 1):
        return None if plain is None else Numeral(plain, None)

    digits, unit = match["digits"], (match["unit"] or "").strip()
    sign = "-" if signs.strip("+") else ""
    point = plain_number(sign + digits.translate(_POINT_TO_PLAIN)) if _WITH_POINT.fullmatch(digits) else None
    comma = plain_number(sign + digits.translate(_COMMA_TO_PLAIN)) if _WITH_COMMA.fullmatch(digits) else None
    if point is None and comma is None:
        return None
    currency = match["currency"] or (unit if unit in CURRENCIES else "")
    if not currency:
        return Numeral(point, comma, unit)
    # $1,200 and 1.200 € are mostly thousands. Those who write 1,659 € have a decimal comma, as on a fuel price.
    usual: DecimalMark | None = None
    if currency == "€" and "." in digits:
        usual = ","
    elif match["currency"] and "," in digits:
        usual = "."
    return Numeral(point, comma, "" if unit == currency else unit, usual, currency)


def read_scaled(text: str) -> Numeral | None:
    """As `read_numeral`, and also `$3.2M`, `850K` or `1,5 Mio. €`."""
    match = _SCALED.fullmatch(text.replace("\xa0", " ")) if len(text) < _LONGEST else None
    numeral = read_numeral(match["before"] + match["after"]) if match else None
    if match is None or numeral is None:
        return read_numeral(text)
    scale = scale_of(match["word"])
    point, comma = (
        None if each is None else exact(Decimal(repr(each)) * scale) for each in (numeral.point, numeral.comma)
    )
    # Nobody writes thousands of millions: the point in €1.250M is a decimal mark.
    usual = None if numeral.usual_mark == "," else numeral.usual_mark
    return numeral._replace(point=point, comma=comma, usual_mark=usual, scale=match["word"])


def scale_of(word: str) -> int:
    return _SCALES.get(word.strip().casefold(), 1)


def exact(value: Decimal) -> Number:
    """A whole number if it is one and fits 64 bits."""
    return int(value) if abs(value) < 2**63 and value == int(value) else float(value)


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
