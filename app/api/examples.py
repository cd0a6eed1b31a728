"""Requests shown in /docs. They run as they are on the table that `tallywood serve --demo` uploads."""

from fastapi.openapi.models import Example

from tallywood.learners.catalog import ALGORITHMS

FLOWER = {"sepal_length": 6.2, "sepal_width": 2.7, "petal_length": 4.9, "petal_width": 1.7}
FLOWER_CSV = f"{','.join(FLOWER)}\n{','.join(map(str, FLOWER.values()))}\n"

TRAINING_EXAMPLES = {
    name: Example(
        summary=name,
        description=algorithm.summary,
        value={"name": "iris", "dataset": "iris", "target": "species", "algorithm": name, "params": {}},
    )
    for name, algorithm in ALGORITHMS.items()
}

INGEST_EXAMPLES = {
    "datasets": Example(summary="Stack stored datasets", value={"name": "iris-twice", "datasets": ["iris", "iris"]}),
    "source": Example(
        summary="Read a folder, once TALLYWOOD_SOURCES lists it",
        value={"name": "sales", "source": "s3://bucket/sales/"},
    ),
}

DECISION_EXAMPLES = [
    {"decision": {"threshold": {"virginica": 0.2}}},
    {"decision": {"costs": {"virginica": {"versicolor": 10}}}},
]

PREDICTION_EXAMPLES = {
    "votes": Example(summary="With every tree's vote", value={"rows": [FLOWER], "votes": True}),
    "plain": Example(summary="The answer alone", value={"rows": [FLOWER]}),
    "paths": Example(summary="With the rules behind each vote", value={"rows": [FLOWER], "paths": True}),
    "reasons": Example(summary="With reasons", value={"rows": [FLOWER], "reasons": 3, "explain_class": "virginica"}),
}
