"""Threads that share the work inside one tree, where a task lasts microseconds and a lock would cost more.

The leader posts a task for each shard on a board. A helper takes its own shard's if it gets there first, and the
leader takes whatever is left, so a helper that has lost its core holds nobody up.
"""

import sys
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tallywood.engine.jit import Array, inline
from tallywood.engine.simd import Typed

IDLE, TAKEN, DISMISSED, FIRST_TASK = range(4)
CACHE_LINE = 16
SPINS_PER_YIELD = 256

_yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def new_board(n_shards: int) -> Array:
    return np.full((n_shards, CACHE_LINE), IDLE, np.int64)


def _first_cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0]).data


@intrinsic
def read_post(typing: Any, post: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_first_cell(context, builder, signature, values), "acquire", 8)

    return types.int64(post), emit


@intrinsic
def replace_post(typing: Any, post: Any, old: Any, new: Any) -> Typed:
    """Atomically; says whether the post still held the old value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = _first_cell(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(cell, values[1], values[2], "acq_rel", "acquire"), 1)

    return types.boolean(post, types.int64, types.int64), emit


@inline
def await_post(post: Array, busy: int) -> int:
    """Spin until the post is something else than `busy`."""
    spins, state = 0, read_post(post)
    while state == busy:
        spins, state = spins + 1, read_post(post)
        if spins % SPINS_PER_YIELD == 0:
            _yield_core()
    return state
