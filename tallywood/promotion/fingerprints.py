"""Telling which rows a model has learnt from, in any table and any order, without keeping the rows.

A fingerprint is a hash of a row as the model reads it. Fingerprints are stored, so the hash must never change.
"""

import hashlib
import zlib
from typing import NamedTuple

import numpy as np
import polars as pl

from tallywood.analysis.evaluation import Labelled
from tallywood.arrays import Flags, Floats, Integers, row_blocks
from tallywood.splits.splitter import independent_units
from tallywood.tables.encoding.schema import Target

MOST_KEPT = 1_000_000
"""Of more rows, those with the lowest hashes are kept. Nothing is then known about a row with a higher one."""
NO_ROW = -1


class Recognised(NamedTuple):
    """For each row of some table."""

    row: Integers
    """Where it stood in the model's own table with the same label, or NO_ROW."""
    unit: Integers
    """Of that row, if the model's evaluation held it out."""
    times_learnt: Integers
    """How many learnt rows have its values, whatever their labels."""
    is_known: Flags
    """False if it is beyond the fingerprints that were kept."""


def fingerprint(labelled: Labelled, target: Target) -> pl.DataFrame:
    examples = labelled.examples
    if target.classes:
        # By name, because a class's number changes when an update adds another. The last is for an unknown class.
        names = np.array([*(zlib.crc32(key.encode()) for key in target.keys), 0], np.uint32)
        labels = names[examples.target.astype(np.int64)]
    else:
        labels = _bits(examples.target)
    factors = np.frombuffer(hashlib.shake_128(b"tallywood").digest(8 * examples.n_features), "<u8") | np.uint64(1)
    hashes = [_bits(examples.matrix[block]) @ factors for block in row_blocks(len(examples), examples.n_features)]
    return pl.DataFrame({"values": np.concatenate(hashes), "label": labels})


def remember(
    learnt: Labelled, target: Target, out_of_sample: pl.DataFrame | None, inherited: pl.DataFrame | None = None
) -> pl.DataFrame:
    """What to keep with a model. `inherited` is what was kept with the one that it was updated from."""
    units = np.zeros(len(learnt.rows), np.int64)
    if out_of_sample is not None and len(tested := np.flatnonzero(np.isin(learnt.rows, out_of_sample["row"]))):
        units[tested] = independent_units(learnt.examples.take(tested))
    fingerprints = fingerprint(learnt, target).with_columns(row=learnt.rows.astype(np.int64), unit=units)
    if inherited is not None:
        fingerprints = pl.concat([fingerprints, inherited.with_columns(row=pl.lit(NO_ROW, pl.Int64))])
    if len(fingerprints) <= MOST_KEPT:
        return fingerprints
    highest = np.partition(fingerprints["values"].to_numpy(), MOST_KEPT - 1)[MOST_KEPT - 1]
    return fingerprints.filter(pl.col("values") <= highest)


def recognise(asked: pl.DataFrame, learnt: pl.DataFrame) -> Recognised:
    """Equal rows are paired in their order, so that each learnt row stands for one row only."""
    found = (
        _numbering_equals(asked)
        .join(_numbering_equals(learnt), on=["values", "label", "nth"], how="left", maintain_order="left")
        .join(learnt.group_by("values").len(), on="values", how="left", maintain_order="left")
    )
    is_complete = len(learnt) < MOST_KEPT
    is_known = (asked["values"] <= learnt["values"].max()).to_numpy() | is_complete
    units, times = (found[name].fill_null(0).to_numpy() for name in ("unit", "len"))
    return Recognised(found["row"].fill_null(NO_ROW).to_numpy(), units, times, is_known)


def _numbering_equals(fingerprints: pl.DataFrame) -> pl.DataFrame:
    """With `nth`: how many equal ones come before each. A window in Polars is several times slower."""
    keys = fingerprints["values"].to_numpy() + fingerprints["label"].to_numpy()
    order = keys.argsort(kind="stable")
    nth = np.empty(len(keys), np.int64)
    nth[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return fingerprints.with_columns(nth=nth)


def _bits(values: Floats) -> np.ndarray:
    """In single precision, so that a row is still recognised after a trip through another file format."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # Turns -0 into 0.
    return np.where(np.isnan(single), np.uint32(0xFFFFFFFF), single.view(np.uint32))
