"""Giving each column one type, from all its rows."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells, holds_text, place
from tallywood.tables.messages import counted, listed, nearest, quote
from tallywood.tables.options import ColumnType, DecimalMark, ReadOptions
from tallywood.tables.table import (
    Column,
    Table,
    describe_categories,
    describe_instants,
    describe_numbers,
    has_words,
    is_id_name,
    names_rows,
)
from tallywood.tables.values.categories import Coded, clean_categories
from tallywood.tables.values.convert import BadCells, as_text, parse_instants, parse_numbers, zones_of
from tallywood.tables.values.dates import (
    LIKELY_SERIALS,
    SUMMER_TIME,
    is_date_name,
    read_date_or_period,
    zone_name,
)
from tallywood.tables.values.detect import (
    CURRENCY,
    FEW_VALUES,
    Guess,
    check_dates,
    guess_dates,
    guess_durations,
    guess_numbers,
    looks_like_quantities,
    may_be,
    only_currency,
    sample_of,
)
from tallywood.tables.values.durations import read_duration
from tallywood.tables.values.numbers import CODE, judge_codes, read_scaled
from tallywood.tables.values.spelling import ALWAYS_MISSING, BOOLEANS, MARKERS, Spelling

HANDFUL = 5
_RARELY_REPEATED = 0.9
_OFTEN_NEW = 0.2
"""The share of values that come just once is also the share of future ones that no category would know."""


class Verdict(NamedTuple):
    type: ColumnType | None
    """None for words, which are categories or text depending on how often they repeat."""
    spelling: Spelling
    undecided: str | None = None


def type_cells(
    cells: Cells, options: ReadOptions, count_measurements: bool = True, each: Callable[..., Iterable[Any]] = map
) -> Table:
    """`each` maps over the columns, and may take several at once."""
    for name in options.types:
        if name not in cells.columns:
            raise InvalidInput(
                f"`types` names the column {quote(name)}, which the table lacks." + nearest(name, cells.columns),
                "unknown_column",
            )
    typist = _Typist(cells, options, count_measurements)
    # Every column is judged before any is converted: its neighbours show a file's markers and decimal mark.
    verdicts = list(each(typist.judge, cells.columns))
    typed = list(each(typist.convert, cells.columns, verdicts))
    frame = pl.DataFrame([series.alias(column.name) for series, column in typed])
    return Table(frame, [column for _, column in typed], list(chain(cells.warnings, *typist.warnings.values())))


class _Typist:
    def __init__(self, cells: Cells, options: ReadOptions, count_measurements: bool) -> None:
        self.cells = cells
        self.options = options
        self.count_measurements = count_measurements
        self.base = Spelling(missing=tuple(options.missing or ()))
        self.warnings: dict[str, list[str]] = {name: [] for name in cells.columns}
        self.markers = set(cells.markers)
        self.decimal_marks: set[DecimalMark] = set()

    def judge(self, name: str) -> Verdict:
        series = self.cells.columns[name]
        stated = self.options.types.get(name) or self.cells.declared.get(name)
        if stated in ("category", "text"):
            return Verdict(stated, self.base)
        if name in self.cells.meanings and self.cells.meanings[name].dtype == pl.Duration:
            return Verdict("number", self.base.model_copy(update={"duration": True}))
        if stated == "datetime":
            series = self.cells.meanings.get(name, series)
        if series.dtype == pl.Datetime or (name in self.cells.meanings and not stated):
            return Verdict(stated or "datetime", self._with_zones(name, self.base, zones_of(series)))
        if stated == "datetime":
            texts = as_text(series)
            sample = sample_of(texts, self.base)
            guess = guess_dates(texts, sample, self.base, self.options)
            guess.spelling = guess.spelling.model_copy(update={"serial_dates": bool(guess.strays)})
            return self._dates(name, guess, sample)
        if not holds_text(series):
            if series.dtype.is_float():
                self.decimal_marks.add(".")
            return Verdict(stated or ("number" if series.dtype.is_numeric() else "category"), self.base)
        return self._judge_texts(name, series, must_be_numbers=stated == "number")

    def _judge_texts(self, name: str, series: pl.Series, must_be_numbers: bool) -> Verdict:
        """The reading that fits the most cells wins; of two that tie, the earlier."""
        sample = sample_of(series, self.base)
        best = None
        for guess in self._guesses(name, series, sample, must_be_numbers):
            if best is None or guess.fitting > best.fitting:
                best = guess
            if not best.strays:
                break
        if best is None or not (must_be_numbers or self._accept(name, best)):
            if not (self.warnings[name] or is_id_name(name)) and looks_like_quantities(sample):
                self.warnings[name].append(
                    f"Column {quote(name)} looks like quantities or dates, such as {quote(sample[0])}, but is read as "
                    "words, so their order is lost. Write plain numbers in one unit, or dates such as 2024-01-31; "
                    "if they are names, set `types` to category."
                )
            return Verdict(None, self.base)
        if best.kind == "dates":
            return self._dates(name, best, sample)
        if best.kind == "durations":
            cell = next(filter(read_duration, sample), "0:00")
            self._warn(name, f"read as seconds, so that {quote(cell)} is {best.spelling.number(cell)}.")
        elif best.marked is not None:
            best.spelling = best.spelling.model_copy(update={"currency": only_currency(self.cells, name, best.marked)})
            if code := best.doubtful_code:
                self._warn(name, f"read {quote(code)} as a number, like the fractions. Set `types` if it is a code.")
        return self._numbers(name, best, sample)

    def _guesses(self, name: str, series: pl.Series, sample: list[str], must_be_numbers: bool) -> Iterator[Guess]:
        if must_be_numbers:
            yield guess_numbers(as_text(series), sample, self.base, self.options.decimal)
        elif may_be(read_scaled, sample) and (guess := self._guess_digits(name, as_text(series), sample)):
            yield guess
        if may_be(read_duration, sample) and (guess := guess_durations(as_text(series), self.base)):
            yield guess
        if not must_be_numbers and may_be(read_date_or_period, sample):
            yield guess_dates(as_text(series), sample, self.base, self.options)

    def _guess_digits(self, name: str, texts: pl.Series, sample: list[str]) -> Guess | None:
        """None if the cells are codes."""
        # One search for both, since most columns have neither.
        marked = texts.filter(texts.str.contains(f"{CODE.pattern}|{CURRENCY}"))
        are_codes, doubtful = judge_codes(texts, marked)
        if are_codes and doubtful:
            self._warn(name, f"kept cells such as {quote(doubtful)} as codes. Set `types` if they are numbers.")
        if are_codes or self._are_strings_by_choice(texts):
            return None
        guess = guess_numbers(texts, sample, self.base, self.options.decimal)
        guess.marked, guess.doubtful_code = marked, doubtful
        return guess

    def _dates(self, name: str, guess: Guess, sample: list[str]) -> Verdict:
        self._warn(name, *check_dates(self.cells, name, sample, self.options.day_first, guess.spelling.pivot))
        zones = zones_of(self.cells.columns[name]) if zones_of(sample) else []
        return Verdict("datetime", self._with_zones(name, guess.spelling, zones))

    def _with_zones(self, name: str, spelling: Spelling, zones: list[int]) -> Spelling:
        if zones and zones[-1] - zones[0] > SUMMER_TIME:
            self._warn(
                name,
                f"times from {zone_name(zones[0])} to {zone_name(zones[-1])} are each read as their clocks show them. "
                "If the moment matters more than the hour of the day, write them in one zone.",
            )
        return spelling.model_copy(update={"local_time": True, "zones": tuple(zones)})

    def _numbers(self, name: str, guess: Guess, sample: list[str]) -> Verdict:
        self.markers |= guess.markers
        if guess.mixes_percent:
            self._warn(name, "only some cells have a percent sign. 12% is read as 12, not as 0.12.")
        if guess.pointed and self.cells.separator is None:
            # A number cell of a workbook or of JSON has a point, whatever was typed as text beside it.
            return Verdict("number", guess.spelling, guess.pointed)
        if not guess.undecided and (guess.spelling.decimal or any("." in text for text in sample)):
            self.decimal_marks.add(guess.spelling.decimal or ".")
        return Verdict("number", guess.spelling, guess.undecided)

    def _are_strings_by_choice(self, texts: pl.Series) -> bool:
        """Whether a format that has numbers holds a few whole ones as text."""
        if not self.cells.has_strings or texts.n_unique() > FEW_VALUES:
            return False
        return texts.cast(pl.Int64, strict=False).null_count() == texts.null_count()

    def _accept(self, name: str, guess: Guess) -> bool:
        """A handful of other cells are mistakes, which conversion reports. More make a category."""
        n_strays = sum(guess.strays.values())
        if guess.fitting and n_strays <= HANDFUL and n_strays * 2 <= guess.fitting:
            return True
        if n_strays and guess.fitting >= n_strays:
            texts = as_text(self.cells.columns[name])
            row = int(texts.is_in(list(guess.strays)).arg_true()[0])
            where = place(self.cells.fault(row, name, ""))
            self.warnings[name].append(
                f"Column {quote(name)} is mostly {guess.kind} but is not read as such, because of "
                f"{counted(n_strays, 'cell')} such as {quote(texts[row])} on {where}. It is a category; "
                "if those cells mean no value, list them in `missing`."
            )
        return False

    def convert(self, name: str, verdict: Verdict) -> tuple[pl.Series, Column]:
        series, spelling = self.cells.columns[name], verdict.spelling
        try:
            if verdict.type == "datetime":
                series = parse_instants(self.cells.meanings.get(name, series), spelling)
                return series, describe_instants(name, series, spelling)
            if verdict.type != "number":
                return self._words(name, series if holds_text(series) else as_text(series), verdict.type)
            if verdict.undecided:
                spelling = spelling.model_copy(update={"decimal": self._settle(name, verdict.undecided, spelling)})
            series = parse_numbers(series, spelling)
        except BadCells as error:
            remedy = " To keep such cells, make the column a category with `types`; to blank them, use `missing`."
            raise error.located(self.cells, name, "" if "could" in str(error.reasons) else remedy) from None
        if self._holds_day_numbers(name, series, spelling):
            self._warn(
                name, f"read numbers such as {series.min()!s} as a spreadsheet's dates. Set `types` if they are not."
            )
            return self.convert(
                name, Verdict("datetime", spelling.model_copy(update={"serial_dates": True, "local_time": True}))
            )
        if spelling.unit not in ("", "%"):
            self._warn(name, f"read as numbers, without the unit {quote(spelling.unit)}.")
        return series, describe_numbers(name, series, spelling, self.count_measurements)

    def _holds_day_numbers(self, name: str, numbers: pl.Series, spelling: Spelling) -> bool:
        """Whether these are dates from a spreadsheet whose cells had lost their format."""
        if self.cells.has_strings or name in self.options.types or not is_date_name(name):
            return False
        is_bare = not (spelling.unit or spelling.duration or spelling.scaled)
        return is_bare and bool(numbers.count() and numbers.cast(pl.Float64).is_between(*LIKELY_SERIALS).all())

    def _warn(self, name: str, *messages: str) -> None:
        self.warnings[name] += [f"Column {quote(name)}: {message}" for message in messages]

    def _settle(self, name: str, cell: str, spelling: Spelling) -> DecimalMark | None:
        """The decimal mark of a column whose own cells leave it in doubt."""
        if self.options.decimal:
            return self.options.decimal
        separator = self.cells.separator
        if self.decimal_marks == {","} and separator not in (",", None):
            self._warn(
                name,
                f"read {quote(cell)} with a decimal comma, like the other columns. Set `decimal` if that is wrong.",
            )
            return ","
        if "," not in cell and spelling.decimal != "," and (separator != ";" or self.decimal_marks == {"."}):
            return None
        raise BadCells({cell: 'could have a decimal mark or a thousands mark. Set `decimal` to "." or ",".'})

    def _words(self, name: str, texts: pl.Series, stated: ColumnType | None) -> tuple[pl.Series, Column]:
        if stated == "text" or (stated is None and _is_text(name, texts)):
            texts = as_text(texts).str.strip_chars()
            texts = texts.set(texts.is_in([*ALWAYS_MISSING, *self.base.missing]).fill_null(False), None)
            distinct = texts.n_unique() - texts.has_nulls()
            column = Column(name=name, type="text", missing=texts.null_count(), distinct=distinct)
            column.identifier = names_rows(name, texts)
            return texts, column

        coded = Coded.of(texts)
        if self.cells.declared.get(name) == "category":
            values, counts = coded.renamed({text: text for text in coded.texts if text not in self.base.missing})
            column = describe_categories(name, len(texts), counts, self.base)
            column.identifier = (
                name not in self.options.types and len(counts) > _RARELY_REPEATED * len(texts) > FEW_VALUES
            )
            return values, column
        uses = coded.counts()
        markers = self.markers.difference(ALWAYS_MISSING) if self.options.missing is None else set()
        if found := markers.intersection(map(str.strip, uses)):
            self._warn(
                name,
                f"read {listed(sorted(found))} as missing, as among the numbers. "
                "If it is a category, set `missing` to [].",
            )
        elif self.options.missing is None and stated is None:
            markers |= _markers_among_booleans(uses)
        missing = (*self.base.missing, *sorted(markers))
        names, warnings = clean_categories(name, uses, {*ALWAYS_MISSING, *missing})
        may_be_boolean = self.cells.columns[name].dtype == pl.Boolean or not self.cells.has_strings
        boolean = may_be_boolean and bool(names) and all(each.lower() in BOOLEANS for each in names.values())
        if boolean:
            names = {text: category.lower() for text, category in names.items()}
        else:
            self.warnings[name] += warnings
        values, counts = coded.renamed(names)
        column = describe_categories(name, len(texts), counts, Spelling(missing=missing, boolean=boolean))
        return values.cast(pl.String) == "true" if boolean else values, column


def _markers_among_booleans(texts: Collection[str]) -> set[str]:
    """The NA of R or the NULL of SQL, in a column that is otherwise true and false."""
    if len(texts) > FEW_VALUES:
        return set()
    words = {text.strip() for text in texts}.difference(ALWAYS_MISSING)
    markers = {word for word in words if word.lower() in MARKERS}
    return markers if {word.lower() for word in words - markers} == BOOLEANS.keys() else set()


def _is_text(name: str, texts: pl.Series) -> bool:
    """Whether values hardly repeat, as with IDs, or are words that often come just once, as with typed answers."""
    sample = [text for text in texts.gather_every(max(1, len(texts) // 200)).to_list() if text and text.strip()]
    is_wordy = len(set(sample)) > FEW_VALUES and has_words(sample)
    if len(set(sample)) < (_OFTEN_NEW if is_wordy else 0.5) * len(sample):
        return False
    values = as_text(texts).drop_nulls().rename("text").value_counts()
    counts = values.filter(~pl.col("text").str.strip_chars().is_in(ALWAYS_MISSING))["count"]
    present, distinct = int(counts.sum()), len(counts)
    if present <= FEW_VALUES:
        return distinct == present > 2 and (is_id_name(name) or name.lower() == "name")
    is_often_new = distinct > FEW_VALUES and (counts == 1).sum() > _OFTEN_NEW * present
    return distinct > _RARELY_REPEATED * present or (is_often_new and is_wordy)
