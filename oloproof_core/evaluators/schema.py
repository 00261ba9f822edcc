"""The check that an answer has the right shape."""

from typing import Any

from oloproof_core.config.source import read_data
from oloproof_core.evaluators.base import PASSED, Resources
from oloproof_core.evaluators.references import AnswerCheck
from oloproof_core.jsondata import canonical
from oloproof_core.records import EvaluatorContext, Verdict
lazy from oloproof_core.evaluators.schema_validator import SchemaValidator


class JsonSchema(AnswerCheck):
    """Passes if the answer is valid under a JSON Schema.

    Args:
        schema: The schema, or the path of a JSON or YAML file that holds it.
    """

    type: str = "json_schema"
    schema: Any

    def _load(self, given: Resources) -> str:
        schema = self.schema
        if isinstance(schema, str):
            schema = read_data(given.folder / schema)
        self._validator = SchemaValidator(schema, given.limits)
        return canonical(schema)

    def _versioned_options(self) -> dict[str, Any]:
        options = super()._versioned_options()
        options["definition"] = options.pop("schema")  # the key in every stored version
        return options

    def files(self) -> dict[str, str]:
        return {"schema": self.schema} if isinstance(self.schema, str) else {}

    def judge(self, context: EvaluatorContext) -> Verdict:
        problem = self._validator.problem(self.answer(context))
        return Verdict(0.0, detail=problem) if problem else PASSED
