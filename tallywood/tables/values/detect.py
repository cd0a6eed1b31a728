"""Finding out whether a column of text holds numbers or dates, and how they are spelt.

A sample spares columns of words the full attempt; every verdict for a type rests on all rows.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from tallywood.tables.cells import MOST_FAULTS, Cells, refusal
from tallywood.tables.messages import quote
from tallywood.tables.options import DecimalMark, ReadOptions
from tallywood.tables.values.convert import BadCells, as_text, leftovers, plain_instants, plain_numbers
from tallywood.tables.values.dates import WrittenDate, has_doubtful_century, may_be_span, read_date, year_first_spans
from tallywood.tables.values.numbers import CURRENCIES, Numeral, read_numeral
from tallywood.tables.values.spelling import MARKERS, Spelling

FEW_VALUES = 20
_SAMPLE = 60
_CHANGES_VALUE = re.compile(r"(?:[kKMB]|(?i:mn|bn|mio|mrd|thousand|million|billion|lakh|crore|cr|dr))s?\.?")
"""Words of scale or sign: a cell with one is not comparable with a cell without."""


@dataclass
class Guess:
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
    shown = Counter(_proven_mark(numeral) for text in set(sample) if (numeral := read_numeral(text)))
    sampled_mark = "," if shown[","] > shown["."] else "." if shown["."] else None
    plain = plain_numbers(texts, sampled_mark)
    others, markers = _split_off_missing(leftovers(texts, plain), base)
    numerals = {text: numeral for text in others if (numeral := read_numeral(text.strip()))}

    units = Counter(numeral.unit for numeral in numerals.values() if numeral.unit)
    unit = max(sorted(units), key=units.__getitem__, default="")
    # A word after a few whole numbers, as in "3 stars", is a label. So is one after a few of the cells.
    labels = units[unit] <= FEW_VALUES and all(isinstance(each.point, int) for each in numerals.values())
    has_bare_cells = plain.count() > 0 or any(not each.unit for each in numerals.values())
    if unit != "%" and (labels or len(units) > 1 or (has_bare_cells and _CHANGES_VALUE.fullmatch(unit))):
        unit = ""
    numerals = {text: numeral for text, numeral in numerals.items() if numeral.unit in ("", unit)}
    # So is a minus after a few whole numbers, as in the grade "2-".
    signed_last = [text for text in numerals if text.rstrip().endswith("-") and text.lstrip()[0].isdigit()]
    if (
        signed_last
        and len(signed_last) <= FEW_VALUES
        and not any("." in text or "," in text for text in [*sample, *signed_last])
    ):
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
        base.model_copy(update={"decimal": mark if vouches else None, "unit": unit}),
        plain.count() + sum(others[text] for text in numerals),
        {text: count for text, count in others.items() if text not in numerals},
        markers,
        min(doubtful) if doubtful and mark is None else None,
        _unvouched_point(numerals) if mark == "," else None,
        unit == "%" and bool((plain != 0).any()),
    )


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
    sampled = [date for text in set(sample) if (date := read_date(text))]
    given = options.day_first
    plain = plain_instants(texts, _proven_order(sampled, None) if given is None else given)
    others, markers = _split_off_missing(leftovers(texts, plain), base)
    dates = {text: date for text in others if (date := read_date(text.strip()))}
    # The sample comes first, as what is left over is mostly the cells that disagree with it.
    day_first = _proven_order(sampled, _proven_order(dates.values(), None)) if given is None else given
    return Guess(
        base.model_copy(update={"day_first": day_first}),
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


def check_dates(cells: Cells, name: str, sample: list[str], day_first: bool | None) -> list[str]:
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
        warnings.append(f"read the year of {quote(late)} as in the 2000s. Write four digits if it is not.")
    if shift := next(filter(may_be_span, sample), None):
        warnings.append(f"read the end of {quote(shift)} as a time zone. Set `types` to category if it is an hour.")
    return warnings
