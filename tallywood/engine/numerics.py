"""Random numbers, exp and log for kernels. The C library's exp and log would keep a loop from vectorising."""

import math

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, single, unsigned
from tallywood.engine.simd import Lanes, bits_of_floats, floats_from_bits, load, to_floats

LANE_STEPS = (np.arange(8) * 0x9E3779B9).astype(np.int32)
LN2 = math.log(2)
SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


@inline
def random_below(state: Array, bound: int) -> int:
    """A whole number from 0 up to a 32-bit bound. Advances `state[0]` (SplitMix64)."""
    state[0] += unsigned(0x9E3779B97F4A7C15)
    return hash_below(state[0], bound)


@inline
def hash_below(key: int, bound: int) -> int:
    """The same for a 64-bit key, with no state."""
    mixed = (key ^ (key >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return signed(((mixed >> unsigned(32)) * unsigned(bound)) >> unsigned(32))


@inline
def scramble(values: Lanes) -> Lanes:
    """A hash of each int32, best in its high bits."""
    mixed = values * 0x2C1B3C6D
    return (mixed ^ (mixed >> 15)) * 0x297A2D39


@inline
def random_shares(state: Array) -> Lanes:
    """Eight numbers from 0 up to 1."""
    return to_floats((scramble(load(LANE_STEPS, 0, 8) + random_below(state, 1 << 31)) >> 8) & 0xFFFFFF) * 2.0**-24


def random_state(random: np.random.Generator) -> Array:
    return np.array([random.bit_generator.random_raw()], np.uint64)


@kernel
def count_draws(n_rows: int, n_draws: int, replace: bool, seeds: Array) -> Array:
    """Seeds × rows: how often each row comes up in a sample."""
    counts = np.zeros((len(seeds), n_rows), np.uint32)
    for sample in range(len(seeds)):
        state, n_left = seeds[sample : sample + 1].copy(), n_draws
        if replace:
            for _ in range(n_draws):
                counts[sample, unsigned(random_below(state, n_rows))] += 1
        elif n_draws == n_rows:
            counts[sample] = 1
        else:
            for row in range(n_rows):
                counts[sample, row] = is_drawn = random_below(state, n_rows - row) < n_left
                n_left -= is_drawn
    return counts


@inline
def exp(value: float) -> float:
    """Of a float32, and constant beyond ±80."""
    clamped = value if value > single(-80) else single(-80)
    clamped = clamped if clamped < single(80) else single(80)
    power = np.floor(clamped * single(1 / LN2) + single(0.5))
    rest = clamped - power * single(LN2)
    series = single(1 / 24) + rest * (single(1 / 120) + rest * single(1 / 720))
    series = single(1) + rest * (single(1) + rest * (single(1 / 2) + rest * (single(1 / 6) + rest * series)))
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@inline
def log(values: Lanes) -> Lanes:
    """To float32 precision; finite at 0, so that 0 × log(0) is 0."""
    bits = bits_of_floats(values)
    power = (bits - SQRT_HALF_BITS) >> 23
    rest = floats_from_bits(bits - power * (1 << 23))
    ratio = (rest - 1) / (rest + 1)
    square = ratio * ratio
    return to_floats(power) * LN2 + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@kernel
def softmax(scores: Array) -> Array:
    """Each row of scores as probabilities, in place."""
    for row in range(len(scores)):
        top, total = -np.inf, 0.0
        for label in range(scores.shape[1]):
            top = max(top, scores[row, label])
        for label in range(scores.shape[1]):
            scores[row, label] = np.exp(scores[row, label] - top)
            total += scores[row, label]
        for label in range(scores.shape[1]):
            scores[row, label] /= total
    return scores
