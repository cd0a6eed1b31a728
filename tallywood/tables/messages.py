"""Putting users' names and values into messages, briefly."""

import json
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

LONGEST_QUOTE = 60
MOST_LISTED = 5


def quote(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > LONGEST_QUOTE:
        text = text[:LONGEST_QUOTE] + "…"
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)


def listed(values: Collection[object]) -> str:
    shown = ", ".join(quote(value) for value in islice(values, MOST_LISTED))
    return shown if len(values) <= MOST_LISTED else f"{shown} and {len(values) - MOST_LISTED:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def nearest(name: str, candidates: Iterable[str]) -> str:
    """A sentence that offers the most similar name, to append to a message."""
    folded = {candidate[:LONGEST_QUOTE].casefold(): candidate for candidate in islice(candidates, 20_000)}
    matches = get_close_matches(name[:LONGEST_QUOTE].casefold(), folded, n=1, cutoff=0.4)
    return f" The nearest name is {quote(folded[matches[0]])}." if matches else ""
