"""The check that an answer has the right shape."""

from typing import Any

from pydantic import Field

from oloproof_core.config.source import Source
from oloproof_core.evaluators.base import PASSED, Check, Resources
from oloproof_core.jsondata import canonical
from oloproof_core.records import Sample, Verdict


class JsonSchema(Check):
    explains_with = "raw_outputs"

    type: str = "json_schema"
    definition: Any = Field(alias="schema")
    _validator: Any

    def _load(self, given: Resources) -> str:
        from oloproof_core.evaluators.schema_validator import build_validator  # slow to import

        schema = self.definition
        if isinstance(schema, str):
            schema = Source.read(given.folder / schema, "schema").data  # JSON is YAML too
        self._validator = build_validator(schema, given.limits.regex_s)
        return canonical(schema)

    def files(self) -> dict[str, str]:
        return {"schema": self.definition} if isinstance(self.definition, str) else {}

    def check(self, sample: Sample) -> Verdict:
        error = next(self._validator.iter_errors(self.subject(sample)), None)
        if error is None:
            return PASSED
        return Verdict(0.0, detail=f"{error.json_path}: {error.message}")
