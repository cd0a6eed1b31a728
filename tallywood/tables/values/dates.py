"""Dates as people write them, and the features that learners get from them.

An instant is a count of microseconds since 1970 in UTC; a time without a zone is taken as it stands.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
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


class WrittenDate(NamedTuple):
    """A cell's instant if the day comes first, and if the month does; None where it cannot."""

    day_first: int | None
    month_first: int | None


def instant_of(moment: date) -> int:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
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


def read_date(text: str) -> WrittenDate | None:
    """Both readings of a trimmed cell; None if it is no date."""
    if _ISO.match(text) and (instant := _from_iso(text)) is not None:
        return WrittenDate(instant, instant)
    match = _written(text)
    # Without seconds, 10.30 after a date could as well be an amount.
    if match is None or (match["gap"] == "." and not match["seconds"]):
        return None
    first, second, third = match["first"], match["second"], match["third"]
    if first in _MONTHS:
        readings = [_instant(third, first, second, match)] * 2
    elif len(first) == 4:
        readings = [_instant(first, second, third, match)] * 2
    elif second in _MONTHS:
        readings = [_instant(third, second, first, match)] * 2
    elif match["mark"] == " " or (match["mark"] == "." and len(third) < 4 and len(first + second) < 4):
        # 1.2.10 is a version number.
        return None
    else:
        readings = [_instant(third, second, first, match), _instant(third, first, second, match)]
    return None if readings == [None, None] else WrittenDate(*readings)


def has_doubtful_century(text: str) -> bool:
    """Whether the year has two digits that a spreadsheet would put in the 1900s, and `read_date` does not."""
    match = _written(text)
    return match is not None and len(match["first"]) != 4 and len(match["third"]) == 2 and "30" <= match["third"] < "69"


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


def _instant(year: str, month: str, day: str, clock: re.Match[str]) -> int | None:
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    hour = int(clock["hour"] or 0)
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    rest = f"{clock['minute'] or '00'}:{clock['seconds'] or '00'}"
    if clock["zone_sign"]:
        rest += f"{clock['zone_sign']}{clock['zone_hours']:0>2}:{clock['zone_minutes'] or '00'}"
    return _from_iso(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{hour:02}:{rest}")


def _from_iso(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
        offset = moment.utcoffset()
        return instant_of(moment) if offset is None or _ZONES[0] <= offset <= _ZONES[1] else None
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
