"""The rules that turn one cell into a value. Uploads and predictions both go through them."""

import unicodedata
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field

from tallywood.tables.options import DecimalMark
from tallywood.tables.values.dates import PIVOT, instant_of_serial, read_date_or_period, with_century
from tallywood.tables.values.durations import read_duration
from tallywood.tables.values.numbers import CURRENCIES, Number, plain_number, read_numeral, read_scaled

ALWAYS_MISSING = ("", "?")
# Missing among numbers and dates, in any letter case. Among categories they can be names.
MARKERS = frozenset(
    [
        *ALWAYS_MISSING,
        *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "-", "--", ".", "\\n"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!", "#error!"),
        *("#nv", "#wert!", "#zahl!", "#bezug!", "#n/d", "#n/b", "#valeur!", "#¡div/0!", "#¡valor!", "#valor!"),
        *("(null)", "[null]", "<null>", "0000-00-00", "0000-00-00 00:00:00", "..", "–", "—"),
    ]
)
BOOLEANS = {"true": True, "false": False}


class BadCell(ValueError):
    """The message follows the quoted cell: what is wrong with it, then the remedy."""


def tidy(text: str) -> str:
    """Without the padding and the choice of Unicode form, which nobody can see."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


class Spelling(BaseModel):
    """How the cells of one column were written in its file."""

    model_config = ConfigDict(frozen=True)

    decimal: DecimalMark | None = None
    """What settles a cell such as `1,234`; None if the column never showed it."""
    unit: str = ""
    currency: str = Field(default="", pattern=f"^[{CURRENCIES}]?$")
    """The one symbol that its amounts had. Where there is none, any is dropped."""
    scaled: bool = False
    """Whether words such as K, M and bn multiply its amounts."""
    duration: bool = False
    """Whether it holds durations or times of day, as seconds."""
    minutes_first: bool = False
    """Whether `3:45` is minutes and seconds."""
    day_first: bool | None = None
    pivot: int = PIVOT
    """The first two-digit year that is in the 1900s."""
    local_time: bool = False
    """Whether times are read as their clocks show them. Tables and models stored without this convert zones to UTC."""
    zones: tuple[int, ...] = ()
    """The offsets that its local times had, in minutes."""
    serial_dates: bool = False
    boolean: bool = False
    """Whether it has true and false. Among numbers, they are 1 and 0."""
    missing: tuple[str, ...] = ()

    def is_missing(self, text: str) -> bool:
        """For a trimmed cell among numbers or dates."""
        if text.lower() in MARKERS or text in self.missing:
            return True
        return bool(self.missing) and plain_number(text) in self.missing_numbers()

    def missing_numbers(self) -> list[Number]:
        return [number for marker in self.missing if (number := plain_number(marker)) is not None]

    def number(self, text: str) -> Number | None:
        text = text.strip()
        if self.is_missing(text):
            return None
        if self.boolean and text.lower() in BOOLEANS:
            return int(BOOLEANS[text.lower()])
        if self.duration and (duration := read_duration(text, self.minutes_first)):
            return duration.seconds
        numeral = read_scaled(text) if self.scaled else read_numeral(text)
        if numeral is None or numeral.unit not in ("", self.unit):
            if self.duration:
                raise BadCell("is not a duration or a time of day. Write it as 1:23:45, or give a number of seconds.")
            raise BadCell("is not a number. Give a number, or no value if it is unknown.")
        if self.currency and numeral.currency not in ("", self.currency):
            raise BadCell(f"is in another currency than training had. Give the amount in {self.currency}.")
        if not numeral.ambiguous:
            return numeral.comma if numeral.point is None else numeral.point
        decimal = self.decimal or numeral.usual_mark
        if decimal is None and "," in text:
            raise BadCell(f"could be {numeral.point} or {numeral.comma}. Write it without the comma, or set `decimal`.")
        return numeral.comma if decimal == "," else numeral.point

    def instant(self, text: str) -> int | None:
        text = text.strip()
        if self.is_missing(text):
            return None
        written = read_date_or_period(with_century(text, self.pivot), self.local_time)
        if written is None and self.serial_dates:
            with suppress(BadCell):
                if (instant := instant_of_serial(self.number(text) or 0)) is not None:
                    return instant
        if written is None:
            raise BadCell("is not a date. Write it as 2024-01-31, or give no value if it is unknown.")
        if self.day_first is not None:
            instant = written.day_first if self.day_first else written.month_first
            if instant is None:
                first = "day" if self.day_first else "month"
                raise BadCell(f"is not a date with the {first} first. Write it as 2024-01-31, or set `day_first`.")
            return instant
        instants = set(written) - {None}
        if len(instants) > 1:
            raise BadCell("could have the day or the month first. Write it as 2024-01-31, or set `day_first`.")
        return instants.pop()
