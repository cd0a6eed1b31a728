"""The terms of a text, as hashes: its words, its pairs of words, runs of four letters, and the text as a whole.

Stored models know terms only by these hashes, so what counts as a term, and how it is hashed, must never change.
"""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, unsigned

HASH_BITS = 20
RUN = 4
"""Runs of letters let a misspelt or inflected word count as the one that it resembles."""
WORD, PAIR, LETTERS, WHOLE = range(1, 5)


@inline
def is_letter(char: int) -> bool:
    return 97 <= char <= 122 or 48 <= char <= 57 or 0xC0 <= char < 0x2000


@inline
def stands_alone(char: int) -> bool:
    """`!`, `?`, emoji, and the signs of scripts that put no space between words."""
    return char == 33 or char == 63 or char >= 0x2600


@inline
def mixed(state: int, value: int) -> int:
    state = (unsigned(state) ^ unsigned(value)) * unsigned(0x9E3779B97F4A7C15)
    return state ^ (state >> unsigned(29))


@inline
def bucket(state: int, kind: int) -> int:
    return mixed(state, kind) >> unsigned(64 - HASH_BITS)


@inline
def add_letter_runs(word: Array, terms: Array, count: int) -> int:
    """A run may begin just before the word or end just after it."""
    for first in range(-1, len(word) + 2 - RUN):
        state = unsigned(0)
        for place in range(first, first + RUN):
            state = mixed(state, word[place] if 0 <= place < len(word) else unsigned(32))
        terms[count] = bucket(state, LETTERS)
        count += 1
    return count


@inline
def add_terms(chars: Array, terms: Array, count: int) -> int:
    start, previous, whole = 0, unsigned(0), unsigned(0)
    while start < len(chars):
        end = start
        while end < len(chars) and is_letter(chars[end]):
            end += 1
        if end == start and not stands_alone(chars[start]):
            start += 1
            continue
        end, word = max(end, start + 1), unsigned(0)
        for char in chars[start:end]:
            word = mixed(word, char)
        terms[count], terms[count + 1] = bucket(word, WORD), bucket(mixed(mixed(previous, PAIR), word), PAIR)
        count = add_letter_runs(chars[start:end], terms, count + 2)
        start, previous, whole = end, word, mixed(whole, word)
    terms[count] = bucket(whole, WHOLE)
    return count + 1


@kernel
def hash_terms(chars: Array, starts: Array) -> tuple[Array, Array]:
    """From texts end to end, as lower-case code points: their terms end to end, and where each text's terms start."""
    terms, term_starts = np.empty(2 * len(chars) + len(starts), np.int32), np.zeros(len(starts), np.int64)
    for text in range(len(starts) - 1):
        term_starts[text + 1] = add_terms(chars[starts[text] : starts[text + 1]], terms, term_starts[text])
    return terms[: term_starts[-1]], term_starts


@kernel
def sum_term_rows(terms: Array, starts: Array, row_of_term: Array, table: Array) -> Array:
    """For each text, the sum of its terms' rows of the table. A term that has none has the row −1."""
    sums = np.zeros((len(starts) - 1, table.shape[1]))
    for text in range(len(sums)):
        for term in terms[starts[text] : starts[text + 1]]:
            row = row_of_term[unsigned(term)]
            for column in range(table.shape[1] if row >= 0 else 0):
                sums[text, column] += table[unsigned(row), column]
    return sums
