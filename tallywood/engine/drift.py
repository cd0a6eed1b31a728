"""Whether a tree's error on rows that it has not learnt has risen well above the lowest that it sustained."""

from tallywood.engine.jit import Array, inline

JUDGED, LASTING, LOWEST, RISE = range(4)
HEALTH_SIZE = 4
RECENT_ROWS, LASTING_ROWS = 100, 500
YOUNG_ROWS = 200
"""Until it has been judged on this many rows, a tree is left alone."""
MOST_RISE = 0.2
"""Of an error rate: four standard errors of the recent mean, and room for a lowest rate that was luck."""
RISE_PER_FOLD = 0.4
"""Makes an absolute error that is up by half count as that much."""


@inline
def note_error(health: Array, error: float, is_rate: bool) -> None:
    health[JUDGED] += 1
    health[LASTING] += (error - health[LASTING]) / min(health[JUDGED], LASTING_ROWS)
    if health[JUDGED] <= YOUNG_ROWS:
        health[LOWEST] = health[LASTING]
        return
    rise = error - health[LOWEST]
    if rise and not is_rate:
        # Capped, so that one outlier cannot fell a tree.
        rise = RISE_PER_FOLD * min(rise / health[LOWEST], 2.0)
    health[RISE] += (rise - health[RISE]) / RECENT_ROWS
    health[LOWEST] = min(health[LOWEST], health[LASTING])


@inline
def has_drifted(health: Array) -> bool:
    return health[RISE] > MOST_RISE
