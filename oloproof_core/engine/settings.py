"""What oloproof.yaml may say, and its JSON Schema for editors."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, SkipJsonSchema
from pydantic_core import core_schema

from oloproof_core.config.metrics import AnyDeclared
from oloproof_core.config.policy import Policy, SlicePath
from oloproof_core.config.predictive import PredictiveSettings
from oloproof_core.config.pricing import Budget, Price
from oloproof_core.config.settings import (
    Count,
    FormatVersion,
    Limits,
    Name,
    Positive,
    Settings,
    problem,
    refuse_repeats,
    typed_as,
)
from oloproof_core.datasets.files import Layout, Paths, RowFile, is_paths
from oloproof_core.datasets.log_settings import MonitorSettings
from oloproof_core.evaluators.preference import PreferenceSettings
from oloproof_core.evaluators.settings import AnyEvaluator
from oloproof_core.systems.settings import SystemSettings
from oloproof_core.vocabulary import CacheMode, Category

Slots = Annotated[Count, Field(ge=1, le=4096)]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class Dataset(Layout):
    path: Paths | None = None
    cases: SkipJsonSchema[Any] = None  # in Python, any iterable in place of a file
    images: tuple[Name, ...] | None = None
    duplicates: Literal["count_once", "keep"] = "count_once"

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.cases is None):
            raise problem("give the `path` of a file of cases.")
        if self.cases is not None and not _holds_cases(self.cases):
            raise problem("should be a list of cases.", "cases")
        self.check_formats(self.path or ())
        return self

    @property
    def file(self) -> RowFile | None:
        layout = {name: getattr(self, name) for name in Layout.model_fields}
        return RowFile(path=self.path, **layout) if self.path else None


def _holds_cases(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _dataset(value: Any) -> Any:
    if is_paths(value):
        return {"path": value}
    if _holds_cases(value):
        return {"cases": value}
    if callable(value):
        raise problem("is a function; call it, and pass the cases that it yields.")
    if not isinstance(value, dict):
        raise problem("should be the path of a file, or `path` with `columns`.")
    return value


class Concurrency(Settings):
    """Where one is not given, engine/concurrency.py may let it find its own level instead."""

    system: Slots = 8
    judge: Slots = 4


class RateLimit(Settings):
    system: Positive | None = None
    judge: Positive | None = None


class Adversarial(Settings):
    sandboxed: bool = False


class ProjectSettings(Settings):
    version: FormatVersion = "1"
    project: Name
    dataset: Annotated[
        Dataset, BeforeValidator(_dataset, json_schema_input_type=str | list[str] | Dataset)
    ]
    system: SystemSettings
    evaluators: Annotated[tuple[AnyEvaluator, ...], Field(min_length=1)]
    preference: PreferenceSettings | None = None
    predictive: PredictiveSettings | None = None
    metrics: tuple[AnyDeclared, ...] = ()
    slices: tuple[SlicePath, ...] = ()
    min_slice_support: Count = 30
    concurrency: Concurrency = Field(default_factory=Concurrency)
    rate_limit: RateLimit = Field(default_factory=RateLimit)
    replicates: Annotated[Count, Field(ge=1, le=1000)] = 1
    cache: CacheMode = CacheMode.VERIFY
    limits: Limits = Field(default_factory=Limits)
    budget: Budget | None = None
    pricing: tuple[Price, ...] = ()
    adversarial: Adversarial = Field(default_factory=Adversarial)
    egress: tuple[Category, ...] = ()
    monitor: MonitorSettings | None = None
    matrix: Annotated[Any, typed_as("object", additionalProperties={"type": "array"})] = None
    export_key: Any = None  # written by the Oloproof tool; accepted so that its files work here

    @model_validator(mode="before")
    @classmethod
    def _fills_in_predictive_evaluators(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("evaluators"), list | tuple):
            with suppress(ValidationError):  # no block, or one that its own field refuses
                block = PredictiveSettings.model_validate(data.get("predictive"))
                return data | {"evaluators": list(map(block.filled_in, data["evaluators"]))}
        return data

    @model_validator(mode="after")
    def _has_distinct_criteria(self) -> Self:
        criteria = [each.criterion for each in self.evaluators]
        taken = [self.preference.criterion] if self.preference else []
        refuse_repeats(criteria, "evaluators", "criterion", taken=taken)
        refuse_repeats([each.id for each in self.metrics], "metrics", "id", taken=criteria)
        refuse_repeats([each.model for each in self.pricing], "pricing", "model")
        return self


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
        if "type" in properties and (name := model.model_fields["type"].default):
            properties["type"] = {"const": name}
            described["required"] = sorted({"type", *described.get("required", ())})
        if properties.get("criterion", {}).get("default") == "":  # it is worked out from `k`
            del properties["criterion"]["default"]
        return described
