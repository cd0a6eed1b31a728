"""Rows in blocks, so that an array with a cell for every member and class stays small."""

from collections.abc import Iterator

CELLS_PER_BLOCK = 2**20


def row_blocks(n_rows: int, cells_per_row: int, most_cells: int = CELLS_PER_BLOCK) -> Iterator[slice]:
    step = max(1, most_cells // cells_per_row)
    return (slice(start, start + step) for start in range(0, n_rows, step))
