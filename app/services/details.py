"""What a version records about its model. Apart from the registry, so that a job's process loads no database code."""

from typing import Any

from tallywood.ensemble.model import Model

COLUMN_FIELDS = {"name", "type", "categories", "optional"}


def describe(model: Model) -> dict[str, Any]:
    return {
        "columns": [column.model_dump(include=COLUMN_FIELDS) for column in model.schema.columns],
        "classes": model.target.classes or None,
        "n_trees": len(model.ensemble.members),
        "voting_rules": model.ensemble.rules(),
    }
