"""An algorithm's parameters from what a user sent, or a refusal that says what it takes."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from tallywood.errors import Fault, InvalidInput
from tallywood.learners.recipe import Algorithm, Params


def parse_params(algorithm: Algorithm, given: Mapping[str, Any]) -> Params:
    try:
        return algorithm.params.model_validate(given)
    except ValidationError as error:
        raise _bad_params(algorithm, error) from error


def _bad_params(algorithm: Algorithm, error: ValidationError) -> InvalidInput:
    problems = []
    for fault in error.errors()[:10]:
        name = ".".join(["params", *map(str, fault["loc"][:1])])
        unknown = fault["type"] == "extra_forbidden"
        problems.append(f"{name}: {'there is no such parameter' if unknown else fault['msg']}.")
    return InvalidInput(
        f"{' '.join(problems)} {algorithm.name} takes: {', '.join(algorithm.params.model_fields)}.",
        "invalid_params",
        [Fault(message=problem) for problem in problems],
    )
