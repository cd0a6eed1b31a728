"""A thread pool for the work inside one tree, where a task lasts microseconds and a lock would cost more.

The main thread writes a task into each shard's slot. A worker takes its own shard's if it gets there first, and the
main thread takes whatever is left, so a worker that has lost its core holds nobody up.
"""

import sys
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tallywood.engine.jit import Array, inline
from tallywood.engine.simd import Typed

IDLE, RUNNING, STOP, FIRST_TASK = range(4)
SLOT_WORDS = 16
"""Keeps each slot on cache lines of its own."""
SPINS_PER_YIELD = 256

_yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def new_task_slots(n_shards: int) -> Array:
    return np.full((n_shards, SLOT_WORDS), IDLE, np.int64)


def _first_word(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0]).data


@intrinsic
def atomic_load(typing: Any, slot: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_first_word(context, builder, signature, values), "acquire", 8)

    return types.int64(slot), emit


@intrinsic
def compare_and_swap(typing: Any, slot: Any, old: Any, new: Any) -> Typed:
    """Says whether the slot still held the old value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = _first_word(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(word, values[1], values[2], "acq_rel", "acquire"), 1)

    return types.boolean(slot, types.int64, types.int64), emit


@inline
def spin_while(slot: Array, value: int) -> int:
    """Wait until the slot holds something else, and give that."""
    spins, found = 0, atomic_load(slot)
    while found == value:
        spins, found = spins + 1, atomic_load(slot)
        if spins % SPINS_PER_YIELD == 0:
            _yield_core()
    return found
