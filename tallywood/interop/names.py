"""What other libraries' models leave unsaid: the target, the classes, and at times the columns and categories."""

import math
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.tables.encoding.schema import Label, Target, label_key
from tallywood.tables.messages import counted
from tallywood.tables.values.spelling import tidy

LIBRARIES = ("lightgbm", "xgboost", "scikit-learn")
"""The `algorithm` of a model from elsewhere."""
UNNAMED_TARGET = "target"

TargetName = Annotated[str, Field(min_length=1, max_length=1_000)]
CategoryNames = dict[str, Annotated[list[Label], Field(min_length=1)]]


class Names(BaseModel):
    target: TargetName | None = None
    classes: list[Label] | None = None
    """In the model's order."""
    columns: list[str] | None = None
    """In the model's order."""
    categories: CategoryNames | None = None
    """By column, in the order of their codes."""

    def columns_for(self, own: list[str]) -> list[str]:
        if self.columns is None:
            return own
        if not len(own) == len(self.columns) == len(set(map(tidy, self.columns))):
            raise InvalidInput(
                f"The model has {counted(len(own), 'column')}. Give `columns` a different name for each."
            )
        return list(map(tidy, self.columns))

    def classes_for(self, own: list[Label]) -> list[Label]:
        if self.classes is None:
            return own
        if not own and self.classes:
            raise InvalidInput("The model is a regression, which has no classes. Leave out `classes`.")
        if (
            not len(own) == len(self.classes) == len(set(map(label_key, self.classes)))
            or len(set(map(type, self.classes))) > 1
        ):
            raise InvalidInput(
                f"The model has {len(own):,} classes. Give `classes` as many different values of one type."
            )
        if any(isinstance(label, float) and not math.isfinite(label) for label in self.classes):
            raise InvalidInput("A class cannot be NaN or infinite. Give `classes` other values.")
        return self.classes


def renamed(model: Model, names: Names) -> Model:
    """Raises InvalidInput for names that do not fit it."""
    own_columns, target = model.schema.encoder.names, model.target
    columns, classes = names.columns_for(own_columns), names.classes_for(target.classes)
    name = tidy(names.target or target.name)
    if names.categories is not None:
        raise InvalidInput("A Tallywood file has its categories already. Leave out `categories`.")
    if model.algorithm not in LIBRARIES and (columns, repr(classes)) != (own_columns, repr(target.classes)):
        raise InvalidInput("Tallywood trained this model, so it has its names. Leave out `classes` and `columns`.")
    if (name, columns, repr(classes)) == (target.name, own_columns, repr(target.classes)):
        return model
    named = [column.model_copy(update={"name": new}) for column, new in zip(model.schema.columns, columns, strict=True)]
    target = Target(name=name, task=target.task, classes=classes, spelling=target.spelling)
    return replace(model, schema=replace(model.schema, columns=named), target=target)
