"""Which spellings are the same category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple, Self, cast

import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.tables.messages import listed, quote
from tallywood.tables.values.convert import as_text
from tallywood.tables.values.spelling import tidy

Category = str | bool

_NUMERAL = re.compile(r"[-+]?[0-9]{1,40}(?:\.[0-9]{1,40})?(?:e[-+]?[0-9]{1,3})?")


def _folded(text: str) -> str:
    """Without what slips in when a word is typed: letter case, full-width letters, a closing full stop."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def loose_key(text: str) -> str | Decimal:
    """Equal for texts that write the same word or the same number."""
    folded = _folded(text)
    return Decimal(folded) if _NUMERAL.fullmatch(folded) else folded


def by_frequency(counts: dict[str, int]) -> list[str]:
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


class Coded(NamedTuple):
    """A column as its distinct texts and each row's position among them; one past the end is missing."""

    texts: list[str]
    codes: Integers

    @classmethod
    def of(cls, series: pl.Series) -> Self:
        if isinstance(series.dtype, pl.Enum):
            texts = series.dtype.categories.to_list()
        elif series.dtype == pl.Boolean:
            texts, series = ["false", "true"], series.cast(pl.UInt8)
        else:
            if not isinstance(series.dtype, pl.Categorical):
                series = as_text(series).cast(pl.Categorical(pl.Categories.random()))
            texts = cast(pl.Categorical, series.dtype).categories.to_series().fill_null("").to_list()
        codes = series.to_physical()
        if codes.has_nulls():
            codes = codes.cast(pl.UInt32).fill_null(len(texts))
        return cls(texts, codes.to_numpy())

    def counts(self) -> dict[str, int]:
        """Of the texts that some row has."""
        counts = np.bincount(self.codes, minlength=len(self.texts)).tolist()
        return {text: count for text, count in zip(self.texts, counts, strict=False) if count}

    def renamed(self, names: Mapping[str, str]) -> tuple[pl.Series, dict[str, int]]:
        """An Enum column and its counts. A text without a name becomes missing."""
        counts = Counter[str]()
        for text, count in self.counts().items():
            if text in names:
                counts[names[text]] += count
        lookup = pl.Series(values=[*map(names.get, self.texts), None], dtype=pl.Enum(by_frequency(counts)))
        return lookup.gather(pl.Series(self.codes).cast(pl.UInt32)), counts


def clean_categories(name: str, uses: Mapping[str, int], missing: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The category of each text that is not missing, with stray spellings folded in, and warnings."""
    cleaned = {text: category for text in uses if (category := tidy(text)) not in missing}
    counts = Counter[str]()
    if len(set(map(_folded, cleaned.values()))) < len(set(cleaned.values())):
        for text, category in cleaned.items():
            counts[category] += uses[text]
    strays, rivals = _other_cases(counts)

    warnings = []
    if strays:
        meant = sorted(set(strays.values()))
        warnings.append(f"Column {quote(name)}: read the stray {listed(sorted(strays))} as {listed(meant)}.")
    if rivals:
        warnings.append(f"Column {quote(name)}: {listed(sorted(rivals))} are nearly the same word, and are kept apart.")
    return {text: strays.get(category, category) for text, category in cleaned.items()}, warnings


def _other_cases(counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """Rare spellings with the common one that they stand for, and spellings that are all common."""
    strays, rivals = {}, []
    for group in _same_but_for_case(counts):
        usual, *others = by_frequency({text: counts[text] for text in group})
        rare = sum(counts[text] for text in others)
        if rare * 20 <= counts[usual] or (counts[others[0]] <= 2 and counts[others[0]] * 4 <= counts[usual]):
            strays.update(dict.fromkeys(others, usual))
        else:
            rivals += group
    return strays, rivals


def _same_but_for_case(texts: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[_folded(text)].append(text)
    return [group for group in groups.values() if len(group) > 1]
