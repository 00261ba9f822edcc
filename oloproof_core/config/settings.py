"""The base of every settings class, the field types that they share, and the limits on input."""

import os
import re
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from oloproof_core.config.unsupported import type_to_use, why_unsupported
from oloproof_core.errors import ConfigError, suggest

MB = 1_000_000
MAX_YAML_NESTING = 100


def problem(message: str, *at: str | int) -> PydanticCustomError:
    """Make a validation error with our own message. `at` is the path to the faulty setting."""
    return PydanticCustomError("problem", "{message}", {"message": message, "at": at})


class Settings(BaseModel):
    """Refuses every key that it would not act on."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = {field.alias or name for name, field in cls.model_fields.items()}
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                unknown = f"unknown setting. {suggest(str(key), known)}"
                raise problem(why_unsupported(key) or unknown, key)
        return data


class WrittenFloat(float):
    """A float that remembers its spelling, so that `version: 1.10` can stay 1.10."""

    text: str


def _as_written(value: Any) -> Any:
    if isinstance(value, WrittenFloat):
        return value.text
    return str(value).lower() if isinstance(value, int | float) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise problem("should be a number.")
    if isinstance(value, str) and value.rstrip().endswith("%"):
        # Parsed with an exponent, because 80.1 / 100 is not the float 0.801.
        return value.rstrip().removesuffix("%").strip() + "e-2"
    if isinstance(value, str) and re.fullmatch(r"\$[\d.]+|[\d.]+ ?[a-zA-Z]+", value):
        raise problem("should be a number without a unit. Latencies are in ms, and costs in USD.")
    return value


def typed_as(*types: str, **keywords: Any) -> WithJsonSchema:
    """Widen a field's JSON Schema, so that editors accept all that its validator does."""
    return WithJsonSchema({"type": list(types), **keywords})


Text = Annotated[str, BeforeValidator(_as_written), typed_as("string", "number", "boolean")]
Name = Annotated[Text, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
FormatVersion = Annotated[
    Literal["1"], BeforeValidator(_as_written), WithJsonSchema({"enum": [1, "1"]})
]
Number = Annotated[float, BeforeValidator(_number), typed_as("number", "string", pattern="% *$")]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=0)]


def one_of_types(*classes: type[Settings]) -> PlainValidator:
    """Validates a mapping as the class whose `type` it names."""
    by_type = {each.model_fields["type"].default: each for each in classes}

    def validate(data: Any) -> Settings:
        return by_type[known_type(data, by_type)].model_validate(data)

    return PlainValidator(validate, json_schema_input_type=reduce(or_, classes))


def known_type(data: Any, known: Collection[str]) -> str:
    """The `type` of a mapping of settings, which must be one of `known`."""
    if not isinstance(data, dict) or "type" not in data:
        raise problem(f"needs a `type`, one of {', '.join(known)}.")
    if (name := str(data["type"])) not in known:
        unknown = f"the type {name!r} is not supported. {type_to_use(name) or suggest(name, known)}"
        raise problem(why_unsupported(name) or unknown, "type")
    return name


def refuse_repeats(names: list[str], section: str, field: str, taken: Iterable[str] = ()) -> None:
    seen = set(taken)
    for index, name in enumerate(names):
        if name in seen:
            raise problem(f"{name!r} is used twice; each must be unique.", section, index, field)
        seen.add(name)


class Limits(Settings):
    response_mb: Positive = 10
    case_mb: Positive = 10
    nesting: Annotated[int, Field(ge=1, le=250)] = 100
    regex_s: Positive = 1


def yaml_limit_bytes() -> int:
    """The size limit on YAML files. It is a variable because it applies before any is read."""
    try:
        return int(float(os.environ.get("OLOPROOF_YAML_MB", 1)) * MB)
    except ValueError, OverflowError:
        raise ConfigError("OLOPROOF_YAML_MB should be a number of megabytes.") from None
