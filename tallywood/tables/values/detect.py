"""Finding out whether a column of text holds numbers or dates, and how they are spelt.

A sample spares columns of words the full attempt; every verdict for a type rests on all rows.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import polars as pl

from tallywood.tables.cells import MOST_FAULTS, Cells, refusal
from tallywood.tables.messages import quote
from tallywood.tables.options import DecimalMark, ReadOptions
from tallywood.tables.values.convert import BadCells, as_text, leftovers, plain_instants, plain_numbers, plain_seconds
from tallywood.tables.values.dates import (
    PIVOT,
    WrittenDate,
    find_pivot,
    has_doubtful_century,
    may_be_month_and_day,
    may_be_span,
    read_date,
    read_date_or_period,
    with_century,
    year_first_spans,
)
from tallywood.tables.values.durations import is_sheet_date, read_duration, starts_with_minutes
from tallywood.tables.values.numbers import CURRENCIES, Numeral, plain_number, read_numeral, read_scaled, scale_of
from tallywood.tables.values.spelling import MARKERS, Spelling

FEW_VALUES = 20
_SAMPLE = 60
_CHANGES_VALUE = re.compile(r"(?:[kKMB]|(?i:mn|bn|mio|mrd|thousand|million|billion|lakh|crore|cr|dr))s?\.?")
"""Words of scale or sign: a cell with one is not comparable with a cell without."""
_ALSO_UNITS = ("m", "mm", "t", " m", " mm", " t", " mil", " K", " M", " B", " T", "B", "b", "T")
"""Alone in a column, these words of scale are as likely metres, kelvins or part of a code."""
_FEWEST_QUANTITIES = 10
_QUANTITY = re.compile(
    r"\W*(?:(?:[A-Z]{3}|Rs\.?|kr) |[A-Z]{1,2}\$ ?|(?i:about|approx|ca|over|under|up to|day|week|wk|month|year|fy|"
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|spring|summer|autumn|fall|winter|[^\W\d]+(?=\W+(?:19|20)[0-9]{2}$))"
    r"[a-z]*\W*)?(?:[0-9]++(?:[.,][0-9]+)*+[^0-9]{0,12}){1,4}"
)
"""Up to four numbers with short words between, after nothing but a currency, a hedge or a word of the calendar."""
_KEY = re.compile(r"[0-9]+|(?![0-9]{4}-[0-9]{2}-)[-+()0-9 ]{11,}|[0-9]{5}-[0-9]{4}|[0-9]+(?:\.[0-9]+){3}")
"""Bare codes, and the numbers of phones, postcodes and networks."""
_MOST_SHAPES = 12


@dataclass
class Guess:
    kind: Literal["numbers", "durations", "dates"]
    spelling: Spelling
    fitting: int
    """How many cells hold a value of the type."""
    strays: dict[str, int]
    """Cells that hold something else."""
    markers: set[str]
    """Cells such as NA that stand for no value."""
    undecided: str | None = None
    """A cell such as `1,234` that nothing in the column settles."""
    pointed: str | None = None
    """A cell such as `1.234` among decimal commas, where no other cell shows that points mark thousands."""
    mixes_percent: bool = False
    """Whether only some cells have a percent sign."""
    marked: pl.Series | None = None
    """The cells that may be codes or have a currency, if they were looked for."""
    doubtful_code: str | None = None
    """A cell such as `038` that is read as a number."""


def sample_of(texts: pl.Series, spelling: Spelling) -> list[str]:
    """Trimmed cells that hold a value, from all over the column."""
    present = texts.drop_nulls() if texts.has_nulls() else texts
    cells = (cell.strip() for cell in present.gather_every(max(1, len(present) // _SAMPLE)).to_list())
    return [cell for cell in cells if not spelling.is_missing(cell)]


def may_be(read: Callable[[str], object], sample: list[str]) -> bool:
    readable = {text for text in set(sample) if read(text) is not None}
    return sum(text in readable for text in sample) * 4 >= len(sample)


def _split_off_missing(cells: dict[str, int], spelling: Spelling) -> tuple[dict[str, int], set[str]]:
    present = {text: count for text, count in cells.items() if not spelling.is_missing(text.strip())}
    missing = {text.strip() for text in cells.keys() - present.keys()}
    return present, {text for text in missing if text.lower() in MARKERS}


def _proven_mark(numeral: Numeral) -> DecimalMark | None:
    return "." if numeral.comma is None else "," if numeral.point is None else None


def guess_numbers(texts: pl.Series, sample: list[str], base: Spelling, decimal: DecimalMark | None) -> Guess:
    shown = Counter(_proven_mark(numeral) for text in set(sample) if (numeral := read_scaled(text)))
    sampled_mark = "," if shown[","] > shown["."] else "." if shown["."] else None
    plain = plain_numbers(texts, sampled_mark)
    others, markers = _split_off_missing(leftovers(texts, plain), base)
    numerals = {text: numeral for text in others if (numeral := read_scaled(text.strip()))}
    scaled = _are_scaled({text: numeral for text, numeral in numerals.items() if numeral.scale})
    if not scaled:
        numerals = {
            text: kept
            for text, each in numerals.items()
            if (kept := read_numeral(text.strip()) if each.scale else each)
        }

    units = Counter(numeral.unit for numeral in numerals.values() if numeral.unit)
    unit = max(sorted(units), key=units.__getitem__, default="")
    # A word after a few whole numbers, as in "3 stars", is a label. So is one after a few of the cells.
    labels = not scaled and units[unit] <= FEW_VALUES and all(isinstance(each.point, int) for each in numerals.values())
    has_bare_cells = plain.count() > 0 or any(not each.unit for each in numerals.values())
    if unit != "%" and (labels or len(units) > 1 or (has_bare_cells and _CHANGES_VALUE.fullmatch(unit))):
        unit = ""
    numerals = {text: numeral for text, numeral in numerals.items() if numeral.unit in ("", unit)}
    # So is a minus after a few whole numbers, as in the grade "2-".
    signed_last = [text for text in numerals if text.rstrip().endswith("-") and text.lstrip()[0].isdigit()]
    if signed_last and len(signed_last) <= FEW_VALUES and not _has_fraction([*sample, *signed_last]):
        numerals = {text: numeral for text, numeral in numerals.items() if text not in signed_last}

    marks = Counter(_proven_mark(numeral) for numeral in numerals.values())
    mark: DecimalMark | None = "," if marks[","] > marks["."] else "." if marks["."] else None
    if plain.dtype.is_float() or mark is None:
        mark = "," if sampled_mark == "," else "." if sampled_mark else mark
    doubtful = [text for text, numeral in numerals.items() if numeral.ambiguous]
    usual = {numerals[text].usual_mark for text in doubtful} - {None}
    if mark is None and len(usual) == 1:
        mark = decimal or next(iter(usual))
    # Only a column that shows thousands marks or a decimal comma can vouch for a later `1,234`.
    vouches = mark == "," or bool(usual) or any("," in text for text in numerals) or _has_comma(texts, plain)
    return Guess(
        "numbers",
        base.model_copy(update={"decimal": mark if vouches else None, "unit": unit, "scaled": scaled}),
        plain.count() + sum(others[text] for text in numerals),
        {text: count for text, count in others.items() if text not in numerals},
        markers,
        min(doubtful) if doubtful and mark is None else None,
        _unvouched_point(numerals) if mark == "," else None,
        unit == "%" and bool((plain != 0).any()),
    )


def _are_scaled(amounts: dict[str, Numeral]) -> bool:
    """Whether the letters after these numbers multiply them, unlike those of `12 m`, `14B` or the labels `4K`, `8K`."""
    words = {each.scale for each in amounts.values()}
    if any(each.currency for each in amounts.values()):
        return True
    are_several = len(set(map(scale_of, words))) > 1
    if words.issubset(_ALSO_UNITS):
        return _has_fraction(amounts) and (are_several or "B" in words)
    return are_several or _are_measured(amounts)


def _has_fraction(texts: Collection[str]) -> bool:
    return any("." in text or "," in text for text in texts)


def _are_measured(texts: Collection[str]) -> bool:
    """One word after a few whole numbers, as in "3 stars" or "36 months", makes labels."""
    return len(texts) > FEW_VALUES or _has_fraction(texts)


def guess_durations(texts: pl.Series, base: Spelling) -> Guess | None:
    plain = plain_seconds(texts)
    # The longest stands for all that are plain.
    if (longest := plain.arg_max()) is not None:
        plain = plain.scatter(longest, None)
    present, markers = _split_off_missing(leftovers(texts, plain), base)
    durations = {text: duration for text in present if (duration := read_duration(text.strip()))}
    forms = {duration.form for duration in durations.values()}
    # 90 among "1h 30m" has no unit, and 45m alone may be metres.
    bare = {text: number for text in present.keys() - durations.keys() if (number := plain_number(text)) is not None}
    are_labels = len(forms) == 1 and forms.isdisjoint(":+") and not _are_measured(durations)
    may_be_metres = forms == {"m"} and not any("min" in text.lower() for text in durations)
    if any(bare.values()) or may_be_metres or are_labels or all(map(is_sheet_date, durations)):
        return None
    strays = {text: count for text, count in present.items() if text not in durations and text not in bare}
    spelling = base.model_copy(update={"duration": True, "minutes_first": starts_with_minutes(durations)})
    return Guess("durations", spelling, plain.count() + sum(present.values()) - sum(strays.values()), strays, markers)


def looks_like_quantities(sample: Collection[str]) -> bool:
    """Whether most cells are numbers in a few kinds of dress, as `5'11"`, `12kg`, `<0.5` and `10-20` are."""
    dressed = [text for text in sample if _QUANTITY.fullmatch(text) and not _KEY.fullmatch(text)]
    shapes = Counter(re.sub(r"[0-9][0-9.,]*", "0", text) for text in dressed)
    n_usual = sum(count for _, count in shapes.most_common(_MOST_SHAPES))
    return len(set(dressed)) >= _FEWEST_QUANTITIES and n_usual >= 0.8 * len(sample) and len(shapes) * 2 < len(dressed)


def _unvouched_point(numerals: dict[str, Numeral]) -> str | None:
    pointed = {text: numeral for text, numeral in numerals.items() if "." in text}
    if any(numeral.point is None or numeral.usual_mark for numeral in pointed.values()):
        return None
    return min((text for text, numeral in pointed.items() if numeral.ambiguous), default=None)


def _has_comma(texts: pl.Series, parsed: pl.Series) -> bool:
    return parsed.dtype.is_float() and texts.filter(parsed.is_not_null()).str.contains(",", literal=True).any()


def _proven_order(dates: Collection[WrittenDate], otherwise: bool | None) -> bool | None:
    """Whether the day comes first, by the dates that fit only one order."""
    only_day_first = sum(date.month_first is None for date in dates)
    only_month_first = sum(date.day_first is None for date in dates)
    return only_day_first >= only_month_first if only_day_first or only_month_first else otherwise


def guess_dates(texts: pl.Series, sample: list[str], base: Spelling, options: ReadOptions) -> Guess:
    sampled = [date for text in set(sample) if (date := read_date_or_period(text))]
    given = options.day_first
    plain = plain_instants(texts, _proven_order(sampled, None) if given is None else given, local=True)
    others, markers = _split_off_missing(leftovers(texts, plain), base)
    dates = {text: date for text in others if (date := read_date_or_period(text.strip()))}
    # The sample comes first, as what is left over is mostly the cells that disagree with it.
    day_first = _proven_order(sampled, _proven_order(dates.values(), None)) if given is None else given
    pivot = find_pivot(map(str.strip, dates)) if any(map(has_doubtful_century, sample)) else PIVOT
    return Guess(
        "dates",
        base.model_copy(update={"day_first": day_first, "pivot": pivot}),
        plain.count() + sum(others[text] for text in dates),
        {text: count for text, count in others.items() if text not in dates},
        markers,
    )


CURRENCY = r"\p{Sc}"


def only_currency(cells: Cells, name: str, marked: pl.Series) -> str:
    """The column's symbol, if any; a second is refused. `marked` has at least its cells that match CURRENCY."""
    symbols = marked.str.extract(f"({CURRENCY})").str.normalize("NFKC")
    if len(found := symbols.drop_nulls().unique(maintain_order=True)) > 1:
        reason = (
            f"is in another currency than the {found[0]} above it. Convert the amounts to one, or give the "
            "currency its own column; or set `types` to category, or to number to drop the symbols."
        )
        others = marked.filter(symbols != found[0]).head(MOST_FAULTS)
        raise BadCells(dict.fromkeys(others, reason)).located(cells, name)
    return next((symbol for symbol in found if symbol in CURRENCIES), "")


def check_dates(cells: Cells, name: str, sample: list[str], day_first: bool | None, pivot: int) -> list[str]:
    """The warnings about years and zones. Of year first and year last, the order that spans fewer is the likelier."""
    warnings = []
    spans = year_first_spans(sample) if day_first is None else None
    if spans and spans[0] < spans[1]:
        cell = next(filter(read_date, sample), sample[0])
        row = int((as_text(cells.columns[name]).str.strip_chars() == cell).arg_true()[0])
        message = (
            f"{quote(cell)} could have the year first or last. "
            "If it is first, write it with four digits; if it is last, set `day_first`."
        )
        raise refusal([cells.fault(row, name, message)])
    if spans and spans[0] == spans[1]:
        warnings.append("read the dates with the year last. If it is first, write it with four digits.")
    if late := next(filter(has_doubtful_century, sample), None):
        century = "2000s" if with_century(late, pivot) == late else "1900s"
        warnings.append(f"read the year of {quote(late)} as in the {century}. Write four digits if it is not.")
    if sample and all(map(may_be_month_and_day, sample)):
        warnings.append(f"read {quote(sample[0])} as a month and a year. Set `types` to category if it is a day.")
    if shift := next(filter(may_be_span, sample), None):
        warnings.append(f"read the end of {quote(shift)} as a time zone. Set `types` to category if it is an hour.")
    return warnings
