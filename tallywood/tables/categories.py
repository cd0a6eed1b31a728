"""Which spellings are the same category."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

import polars as pl

from tallywood.tables.messages import listed, quote
from tallywood.tables.parsing import text_counts
from tallywood.tables.spelling import tidy

Category = str | bool

_NUMERAL = re.compile(r"[-+]?[0-9]{1,40}(?:\.[0-9]{1,40})?(?:e[-+]?[0-9]{1,3})?")


def loose_key(text: str) -> str | Decimal:
    """Equal for texts that differ only in letter case, or that write the same number."""
    folded = text.casefold()
    return Decimal(folded) if _NUMERAL.fullmatch(folded) else folded


def by_frequency(counts: dict[str, int]) -> list[str]:
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def clean_categories(
    name: str, texts: pl.Series, counts: dict[str, int], missing: Collection[str]
) -> tuple[pl.Series, dict[str, int], list[str]]:
    """Trim cells, blank the missing ones and fold stray spellings. Also returns new counts and warnings."""
    cleaned: dict[str, str | None] = {text: tidy(text) for text in counts}
    tidy_counts = Counter[str]()
    for text, category in cleaned.items():
        if category is not None and category not in missing:
            tidy_counts[category] += counts[text]
    strays, rivals = _other_cases(tidy_counts)
    for text, category in cleaned.items():
        cleaned[text] = strays.get(category, category) if category in tidy_counts else None

    warnings = []
    if strays:
        meant = sorted(set(strays.values()))
        warnings.append(f"Column {quote(name)}: read the stray {listed(sorted(strays))} as {listed(meant)}.")
    if rivals:
        warnings.append(
            f"Column {quote(name)}: {listed(sorted(rivals))} differ only in letter case, and are kept apart."
        )
    changed = {text: category for text, category in cleaned.items() if text != category}
    if not changed:
        return texts, counts, warnings
    texts = texts.replace(pl.Series(list(changed)), pl.Series(values=list(changed.values()), dtype=pl.String))
    return texts, text_counts(texts), warnings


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
        groups[text.casefold()].append(text)
    return [group for group in groups.values() if len(group) > 1]
