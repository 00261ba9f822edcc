"""The built-in evaluators. A new one is a class and a line in BUILT_IN."""

from typing import Annotated, Any

from pydantic import PlainValidator

from oloproof_core.config.model import problem
from oloproof_core.errors import suggest
from oloproof_core.evaluators.base import Evaluator
from oloproof_core.evaluators.function import Python
from oloproof_core.evaluators.schema import JsonSchema
from oloproof_core.evaluators.text import Contains, ExactMatch, Regex

BUILT_IN: tuple[type[Evaluator], ...] = (
    ExactMatch,
    Contains,
    Regex,
    JsonSchema,
    Python,
)

_BY_TYPE = {each.model_fields["type"].default: each for each in BUILT_IN}


def _by_type(data: Any) -> Evaluator:
    if not isinstance(data, dict) or "type" not in data:
        raise problem(f"an evaluator needs a `type`, one of {', '.join(_BY_TYPE)}.")
    if (name := str(data["type"])) not in _BY_TYPE:
        raise problem(f"the type {name!r} is not supported. {suggest(name, _BY_TYPE)}", "type")
    return _BY_TYPE[name].model_validate(data)


AnyEvaluator = Annotated[Evaluator, PlainValidator(_by_type)]
