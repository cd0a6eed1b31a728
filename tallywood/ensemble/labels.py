"""A model's classes as answers spell them."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from tallywood.errors import InvalidInput
from tallywood.tables.messages import listed, quote
from tallywood.tables.schema import Label


class Labels:
    def __init__(self, classes: Sequence[Label], keys: Sequence[str]) -> None:
        self.classes = list(classes)
        self.keys = list(keys)
        self.by_number = np.array([*classes, None], object)
        """The number −1 stands for no class."""
        self.typed = np.array(classes, object if any(isinstance(label, str) for label in classes) else None)
        """As a tensor holds them."""
        self.per_class = _object_with_keys(self.keys)
        """Makes a JSON object from one number per class."""

    def number(self, label: Label, option: str) -> int:
        """The number of the class that an option names, by its value or its text."""
        for spellings in (self.keys, self.classes):
            if label in spellings:
                return spellings.index(label)  # type: ignore[arg-type]
        raise InvalidInput(
            f"{option} {quote(label)} is not a class of this model. Use one of {listed(self.keys)}.", "unknown_class"
        )


def _object_with_keys(keys: list[str]) -> Callable[..., object]:
    # A Struct is built and encoded about twice as fast as a dict, but refuses keys that JSON must escape.
    names = {f"class_{number}": key for number, key in enumerate(keys)}
    try:
        return msgspec.defstruct("PerClass", list(names), rename=names, gc=False)
    except ValueError:
        return lambda *numbers: dict(zip(keys, numbers, strict=True))
