"""The column that a model predicts."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from tallywood.arrays import Floats
from tallywood.tables.cells import Cells
from tallywood.tables.parsing import BadCells
from tallywood.tables.readers import UNSEEN, CategoryReader, NumberReader
from tallywood.tables.roles import Task
from tallywood.tables.spelling import Spelling

Label = bool | int | float | str


def label_key(label: Label) -> str:
    """A label as text, as JSON writes it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


class Target(BaseModel):
    name: str
    task: Task
    classes: list[Label] = []
    """Sorted, each with the type that it had in training; empty for regression."""
    spelling: Spelling = Spelling()

    @cached_property
    def keys(self) -> list[str]:
        return list(map(label_key, self.classes))

    def encode_cells(self, cells: Cells) -> Floats:
        """Values or class numbers: NaN where missing, and -1 for a class that training never saw."""
        series = cells.column(self.name)
        if self.classes and isinstance(self.classes[0], str | bool):
            return CategoryReader(self.classes, self.spelling).series(series)
        origin = self.classes[0] if self.classes and type(self.classes[0]) is int else 0
        reader = NumberReader(self.spelling, origin if abs(origin) > 2**53 else 0)
        try:
            values = np.array(reader.series(series))
        except BadCells as error:
            raise error.located(cells, self.name) from None
        if not self.classes:
            return values
        classes = np.array(
            [float(label) if not reader.origin else int(label) - reader.origin for label in self.classes]
        )
        codes = np.searchsorted(classes, values).clip(max=len(classes) - 1)
        return np.where(np.isnan(values), np.nan, np.where(classes[codes] == values, codes, UNSEEN))
