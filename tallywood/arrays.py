"""Names for the array types that the library passes around, and rows in blocks that keep arrays small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


CELLS_PER_BLOCK = 2**20


def row_blocks(n_rows: int, cells_per_row: int, most_cells: int = CELLS_PER_BLOCK) -> Iterator[slice]:
    step = max(1, most_cells // cells_per_row)
    return (slice(start, start + step) for start in range(0, n_rows, step))
