"""Dates as people write them, and the features that learners get from them.

An instant is a count of microseconds since 1970. With `local`, it is the time that the clock shows, whatever its zone.
Without, a zone is converted to UTC. A period, such as a month or a quarter, is its first day.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from tallywood.arrays import Floats

Part = Literal["instant", "month", "day", "weekday", "hour"]
PARTS: tuple[Part, ...] = ("instant", "month", "day", "weekday", "hour")

MICROSECONDS = 1_000_000
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_ZONES = (timedelta(hours=-12), timedelta(hours=14))
"""The offsets in use. Past them, 09:00-17:00 can only be a span of hours."""
PIVOT, _SHEET_PIVOT = 69, 30
"""The first two-digit year of the 1900s, by the C standard and in spreadsheets."""
_EXCEL_DAY_OF_EPOCH = 25_569
LIKELY_SERIALS = (7_306, 73_051)
"""A spreadsheet's day numbers from 1920 to 2100."""
_DATE_NAME = re.compile(
    r"(?i:^day$|(?:^|[\W_])(?:(?:birth)?date|datetime|timestamp|dob|datum|fecha)(?:$|[\W_]))|[a-z]Date$"
)
_AMOUNT_NAME = re.compile(r"(?i:(?:^|[\W_])to[\W_]date)|ToDate")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<first>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?,?(?P=mark) ?(?P<third>[0-9]{1,4})"
    r"(?:(?:,? |t)(?P<hour>[0-9]{1,2})(?P<gap>[:.])(?P<minute>[0-9]{2})"
    r"(?:(?P=gap)(?P<seconds>[0-9]{2}(?:[.,][0-9]+)?))? ?(?:(?P<half>[ap])(?:m|\. ?m\.))? ?(?:z|utc|gmt)?"
    # Only GMT or UTC shows that -5:00 is a zone, and not the end of a shift from 9:00.
    r"(?:(?P<zone_sign>(?<=gmt|utc)[-+]|[-+](?=[0-9]{2}))"
    r"(?P<zone_hours>[0-9]{1,2}):?(?P<zone_minutes>[0-9]{2})?(?: \([a-z ]+\))?)?)?"
)
_RUN_TOGETHER = re.compile(r"^([0-9]{2})([a-z]{3})([0-9]{4}|[0-9]{2})(?::|$)")
"""As SAS and Stata write dates: 31JAN2024:13:05:00."""
_SPAN = re.compile(r" [0-9]{1,2}:[0-9]{2} ?-[0-9]{2}:[0-9]{2}$")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2}:[^Mm]*$)")
ZONE = re.compile(r"(?i):[0-9.,]+ ?(?:[ap]m )?((?:z|utc|gmt)?[-+][0-9:]+|z|utc|gmt)(?: \([a-z ]+\))?\s*$")
_OFFSET = re.compile(r"([-+])([0-9]{1,2}?):?([0-9]{2})?$")

_YEAR = r"(?:fy ?)?(?P<year>(?:1[89]|2[01])[0-9]{2})"
_ANY_YEAR = r"(?:fy ?)?(?P<year>(?:1[89]|2[01])?[0-9]{2})"
_NAMED_PART = r"(?P<kind>[qhmw]|cw|kw|wk|week|quarter|qtr) ?(?P<number>[0-9]{1,2})"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/_](?P<number>[0-9]{{1,2}})",
        rf"(?P<number>[0-9]{{1,2}})[-/]{_YEAR}",
        rf"{_YEAR}[-/ _]?(?P<month>[a-z]{{3,9}})",
        rf"(?P<month>[a-z]{{3,9}})\.?,?(?:[-/']| '|(?= ?[0-9]{{4}}) ?){_ANY_YEAR}",
        rf"{_YEAR}[-/ :._]?{_NAMED_PART}(?:-(?P<weekday>[1-7]))?",
        rf"{_NAMED_PART},?[-/ ]{_YEAR}",
        rf"(?P<kind>[qh])(?P<number>[1-4])(?:[-/ '_]| '|(?=fy|[0-9]{{4}})){_ANY_YEAR}",
        rf"(?P<number>[1-4])(?P<kind>[qh])[- ']?{_ANY_YEAR}",
        r"(?:fy ?|(?=[0-9]{2}q))(?P<year>(?:19|20)?[0-9]{2})(?:[- ]?(?P<kind>[qh])(?P<number>[1-4]))?",
    )
]
_DAYS_FROM_TO = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}")
"""As ISO 8601 writes any period, and pandas a week."""
_MONTHS_IN = {"m": 1, "q": 3, "quarter": 3, "qtr": 3, "h": 6}
SUMMER_TIME = 60
"""Offsets this many minutes apart may be those of one place."""


class WrittenDate(NamedTuple):
    """A cell's instant if the day comes first, and if the month does; None where it cannot."""

    day_first: int | None
    month_first: int | None


def _instant_of(moment: datetime, local: bool = False) -> int:
    if moment.tzinfo:
        moment = (moment if local else moment.astimezone(UTC)).replace(tzinfo=None)
    return (moment - _EPOCH) // timedelta(microseconds=1)


def is_date_name(name: str) -> bool:
    """As `Order Date` is, and `sales_to_date` is not."""
    return _DATE_NAME.search(name) is not None and _AMOUNT_NAME.search(name) is None


def instant_of_serial(days: float) -> int | None:
    """A spreadsheet's day number, to the second."""
    return round((days - _EXCEL_DAY_OF_EPOCH) * _DAY) * MICROSECONDS if 0 < days < 200_000 else None


def iso_text(instant: int) -> str:
    unit: Literal["D", "s", "us"] = "us" if instant % MICROSECONDS else "s" if instant % (_DAY * MICROSECONDS) else "D"
    return str(np.datetime_as_string(np.datetime64(instant, "us"), unit))


def read_date(text: str, local: bool = False) -> WrittenDate | None:
    """Both readings of a trimmed cell; None if it is no date."""
    if _ISO.match(text) and (instant := _from_iso(text, local)) is not None:
        return WrittenDate(instant, instant)
    match = _written(text)
    # Without seconds, 10.30 after a date could as well be an amount.
    if match is None or (match["gap"] == "." and not match["seconds"]):
        return None
    first, second, third = match["first"], match["second"], match["third"]
    if first in _MONTHS:
        readings = [_instant(third, first, second, match, local)] * 2
    elif len(first) == 4:
        readings = [_instant(first, second, third, match, local)] * 2
    elif second in _MONTHS:
        readings = [_instant(third, second, first, match, local)] * 2
    elif match["mark"] == " " or (match["mark"] == "." and len(third) < 4 and len(first + second) < 4):
        # 1.2.10 is a version number.
        return None
    else:
        readings = [_instant(third, second, first, match, local), _instant(third, first, second, match, local)]
    return None if readings == [None, None] else WrittenDate(*readings)


def read_date_or_period(text: str, local: bool = False) -> WrittenDate | None:
    if written := read_date(text, local):
        return written
    if days := _DAYS_FROM_TO.fullmatch(text):
        return read_date(days[1])
    if (period := _period(text)) is None:
        return None
    year, number, kind = int(_full_year(period["year"])), int(period.get("number") or 1), period.get("kind") or "m"
    try:
        if kind in _MONTHS_IN:
            month = _MONTHS[period["month"]] if "month" in period else (number - 1) * _MONTHS_IN[kind] + 1
            start = datetime(year, month, 1)
        else:
            start = datetime.fromisocalendar(year, number, int(period.get("weekday") or 1))
    except (KeyError, ValueError):
        return None
    return WrittenDate(_instant_of(start), _instant_of(start))


def _period(text: str) -> dict[str, str] | None:
    text = text.lower()
    return next((match.groupdict() for pattern in _PERIODS if (match := pattern.fullmatch(text))), None)


def may_be_month_and_day(text: str) -> bool:
    """As `Jan-19`, which is read as a month of 2019."""
    period = _period(text) or {}
    return "month" in period and len(period["year"]) == 2 and period["year"] <= "31" and "'" not in text


def offset_minutes(zone: str) -> int:
    """Of what ZONE captures."""
    offset = _OFFSET.search(zone)
    return int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0)) if offset else 0


def zone_name(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _short_year(text: str) -> re.Match[str] | None:
    match = _written(text)
    return match if match and len(match["first"]) != 4 and len(match["third"]) == 2 else None


def has_doubtful_century(text: str) -> bool:
    """Whether the year has two digits that a spreadsheet would put in the 1900s, and `read_date` does not."""
    match = _short_year(text)
    return match is not None and _SHEET_PIVOT <= int(match["third"]) < PIVOT


def find_pivot(texts: Iterable[str]) -> int:
    """The two-digit year that starts the 1900s: in the widest gap, so that births from 45 to 05 stay in order."""
    years = sorted({int(match["third"]) for match in map(_short_year, texts) if match})
    if not years or years[-1] < PIVOT:
        return PIVOT
    gaps = [(low, high) for low, high in pairwise([-1, *years]) if low < PIVOT and high >= _SHEET_PIVOT]
    low, high = max(gaps, key=lambda gap: gap[1] - gap[0])
    return PIVOT if high >= PIVOT else max(_SHEET_PIVOT, (low + high + 1) // 2)


def with_century(text: str, pivot: int) -> str:
    """With 19 before a two-digit year from the pivot on."""
    if pivot == PIVOT or (match := _short_year(text)) is None or int(match["third"]) < pivot:
        return text
    return f"{match.string[: match.start('third')]}19{match.string[match.start('third') :]}"


def may_be_span(text: str) -> bool:
    """Whether what `read_date` takes for a zone could be the end of a shift, as in `2024-01-31 22:00-06:00`."""
    return _SPAN.search(text) is not None


def year_first_spans(texts: Iterable[str]) -> tuple[int, int] | None:
    """If every date could start with a two-digit year: the years that they span that way, and with the year last."""
    firsts, lasts = [], []
    for match in filter(None, map(_written, texts)):
        first, second, third = match["first"], match["second"], match["third"]
        if not (
            len(first) == len(third) == 2
            and (first + second).isdigit()
            and _instant(first, second, third, match) is not None
        ):
            return None
        firsts.append(int(first))
        lasts.append(int(third))
    return (max(firsts) - min(firsts), max(lasts) - min(lasts)) if firsts else None


def _written(text: str) -> re.Match[str] | None:
    text = text.lower()
    # Spreadsheets put two spaces before a time, or a narrow one before PM.
    return _WRITTEN.fullmatch(text) or _WRITTEN.fullmatch(" ".join(_RUN_TOGETHER.sub(r"\1-\2-\3 ", text).split()))


def _full_year(year: str) -> str:
    return ("19" if int(year) >= PIVOT else "20") + year if len(year) == 2 else year


def _instant(year: str, month: str, day: str, clock: re.Match[str], local: bool = False) -> int | None:
    hour = int(clock["hour"] or 0)
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    rest = f"{clock['minute'] or '00'}:{clock['seconds'] or '00'}"
    if clock["zone_sign"]:
        rest += f"{clock['zone_sign']}{clock['zone_hours']:0>2}:{clock['zone_minutes'] or '00'}"
    return _from_iso(f"{_full_year(year)}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{hour:02}:{rest}", local)


def _from_iso(text: str, local: bool) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
        offset = moment.utcoffset()
        return _instant_of(moment, local) if offset is None or _ZONES[0] <= offset <= _ZONES[1] else None
    except (ValueError, OverflowError):
        return None


def calendar_part(seconds: Floats, part: Part) -> Floats:
    """Month from 1, day of the month from 1, weekday from Monday as 1, or hour from 0; NaN stays NaN."""
    if part == "instant":
        return seconds
    if part == "hour":
        return np.floor(seconds / 3600) % 24
    days = np.floor(seconds / _DAY)
    if part == "weekday":
        return (days + 3) % 7 + 1
    missing = np.isnan(days)
    dates = np.where(missing, 0, days).astype(np.int64).view("datetime64[D]")
    months = dates.astype("datetime64[M]")
    values = months.view(np.int64) % 12 if part == "month" else (dates - months).view(np.int64)
    return np.where(missing, np.nan, values + 1)
