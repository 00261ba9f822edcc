"""JSON Schemas of oloproof.yaml and release.yaml, for editors to complete and check them."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from oloproof_core.config.policy import Policy
from oloproof_core.evaluators.retrieval import AtK
from oloproof_core.project.settings import ProjectSettings

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def schemas() -> dict[str, str]:
    """The text of each, by file name."""
    documents = {
        name: {
            "$schema": _ForEditors.schema_dialect,
            **model.model_json_schema(schema_generator=_ForEditors),
            "title": f"{name}.yaml",
        }
        for name, model in (("oloproof", ProjectSettings), ("release", Policy))
    }
    return {
        f"{name}.schema.json": json.dumps(each, indent=1) + "\n" for name, each in documents.items()
    }


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        described.pop("description", None)  # docstrings are for maintainers
        properties = described["properties"]
        for each in (part for whole in properties.values() for part in whole.get("anyOf", [whole])):
            each.update({new: each.pop(old) for old, new in _BOUNDS.items() if old in each})
        if "type" in properties:
            properties["type"] = {"const": model.model_fields["type"].default}
            optional = {"criterion"} if issubclass(model, AtK) else set()
            described["required"] = sorted({"type", *described.get("required", ())} - optional)
        return described
