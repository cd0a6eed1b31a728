"""Durations and times of day as people write them. Both are read as seconds, a time of day from midnight."""

import re
from collections.abc import Collection
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from tallywood.tables.values.numbers import Number, exact

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_YEAR = 365 * _DAY + _DAY // 4
_UNIT_WORDS = {
    Decimal("1e-9"): "ns",
    Decimal("1e-6"): "us µs μs microsecond microseconds",
    Decimal("1e-3"): "ms msec millisecond milliseconds",
    Decimal(1): "s sec secs second seconds",
    Decimal(_MINUTE): "m min mins minute minutes",
    Decimal(_HOUR): "h hr hrs hour hours",
    Decimal(_DAY): "d day days",
    Decimal(7 * _DAY): "w wk wks week weeks",
    Decimal(_YEAR // 12): "mo mos month months",
    Decimal(_YEAR): "y yr yrs year years",
}
_UNITS = {word: seconds for seconds, words in _UNIT_WORDS.items() for word in words.split()}
_AMOUNT = r"[0-9]{1,12}(?:\.[0-9]+|,[0-9]{1,2})?"
_TERM = re.compile(rf"({_AMOUNT}) ?([^\W\d]++)")
_TERMS = re.compile(rf"(?:{_TERM.pattern}\.?,? ?(?:and )?)+")
_ISO = re.compile(rf"p(?P<date>(?:{_AMOUNT}[ymwd])*)(?:t(?P<time>(?:{_AMOUNT}[hms])+))?")
_CLOCK = re.compile(
    r"(?:(?P<days>-?[0-9]{1,6})(?: ?d(?:ays?)?,? \+?|[.:](?=[0-9]{2}:[0-9]{2}:))"
    r"|(?P<sheet_day>1899-12-31|1900-0[12]-[0-9]{2}) )?"
    r"(?P<first>[0-9]{1,6})(?:[:h](?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?P<fraction>[.,][0-9]+)?)?"
    r"(?: ?(?P<half>[ap])\.? ?m\.?)?"
    # Without seconds, 09:00-17:00 is a span of hours.
    r"(?: ?(?:z|utc|gmt|(?(third)[-+]|\+)(?:0[0-9]|1[0-4])(?::?[0-9]{2})?))?"
)
SHEET_DAY_ZERO = date(1899, 12, 31)
"""A spreadsheet's times and durations come as dates that count from here."""
_LONGEST = 100


class Duration(NamedTuple):
    seconds: Number
    form: str
    """Its one unit, such as `h`; or `:` for a clock, and `+` for several units."""


def read_duration(text: str, minutes_first: bool = False) -> Duration | None:
    """A trimmed cell such as `1:23:45`, `1:05 PM`, `1h 30m` or `PT90M`. `minutes_first` settles `3:45`."""
    if len(text) > _LONGEST:
        return None
    text = " ".join(text.lower().split())
    # Python writes a negative span as whole days back, then a time forwards: -1 day, 23:00:00.
    sign, bare = (-1, text[1:]) if text.startswith("-") else (1, text)
    if (clock := _CLOCK.fullmatch(text) or _CLOCK.fullmatch(bare)) and (clock["second"] or clock["half"]):
        seconds = _clock_seconds(clock, minutes_first)
        return None if seconds is None else Duration(exact(seconds if clock["days"] else sign * seconds), ":")
    if iso := _ISO.fullmatch(bare):
        terms = _TERM.findall(iso["date"].replace("m", "mo") + (iso["time"] or ""))
    else:
        terms = _TERM.findall(bare) if _TERMS.fullmatch(bare) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        return None
    if len(terms) > 1 and _UNITS[terms[0][1]] == _YEAR and terms[1][1] == "m":
        terms[1] = (terms[1][0], "mo")
    total = sum((Decimal(amount.replace(",", ".")) * _UNITS[unit] for amount, unit in terms), Decimal())
    return Duration(exact(sign * total), "+" if iso or len(terms) > 1 else _UNIT_WORDS[_UNITS[terms[0][1]]].split()[0])


def _clock_seconds(clock: re.Match[str], minutes_first: bool) -> Decimal | None:
    first, second, third = (int(clock[field] or 0) for field in ("first", "second", "third"))
    fraction = Decimal((clock["fraction"] or "0").replace(",", "."))
    if _has_two_fields(clock) and (minutes_first or clock["fraction"]):
        return first * _MINUTE + second + fraction
    if clock["half"]:
        if first > 12:
            return None
        first = first % 12 + (12 if clock["half"] == "p" else 0)
    try:
        days = (date.fromisoformat(clock["sheet_day"]) - SHEET_DAY_ZERO).days if clock["sheet_day"] else 0
    except ValueError:
        return None
    return (days + int(clock["days"] or 0)) * _DAY + first * _HOUR + second * _MINUTE + third + fraction


def _has_two_fields(clock: re.Match[str]) -> bool:
    """As `3:45`, with nothing to show whether it starts with hours or minutes."""
    return clock[0].removesuffix(clock["fraction"] or "") == f"{clock['first']}:{clock['second']}"


def starts_with_minutes(texts: Collection[str]) -> bool:
    """Whether `3:45` is minutes and seconds: beside `3:45.2`, or in a column that runs from `59:30` on to `1:00:10`."""
    clocks = [clock for text in texts if (clock := _CLOCK.fullmatch(text.strip().lstrip("-"))) and clock["second"]]
    short = [clock for clock in clocks if _has_two_fields(clock)]
    if not short or any(clock["fraction"] for clock in short):
        return bool(short)
    highest = max(int(clock["first"]) for clock in short)
    hours = [int(clock["first"]) for clock in clocks if clock["third"]]
    return 24 < highest < 60 or (highest < 60 and bool(hours) and max(hours) < min(highest, 10))


def is_sheet_date(text: str) -> bool:
    """Whether only a spreadsheet's duration of more than a day would be written so. It may also be a real date."""
    return text.startswith("1900-")
