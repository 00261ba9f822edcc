"""Validating a document from outside without letting its faults fill the memory.

Pydantic keeps an error for each wrong item, so a few megabytes of them would take gigabytes.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

from pydantic import BaseModel, GetPydanticSchema, ValidationError
from pydantic_core import SchemaValidator, core_schema

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import Json
from oloproof_core.push.protocol import MAX_PART_VALUES, Part

_MOST_ERRORS = 1000
# One match for each value: all up to the next comma or opening bracket that is not in a string.
_VALUE = re.compile(rb'(?:[^"\[{,]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:[\[{,]|\Z)', re.DOTALL)


def read_part(body: bytes) -> Part:
    require_few_values(body)
    with _few_errors():
        part: Part = _failing_fast(Part).validate_json(body)
    return part


def require_few_values(part: bytes) -> None:
    """Count before parsing, because a parsed value takes some 30 times the room of its text."""
    if sum(map(part.count, b",[{")) < MAX_PART_VALUES:
        return
    if next(islice(_VALUE.finditer(part), MAX_PART_VALUES + 1, None), None):
        raise ConfigError(f"A part may hold {MAX_PART_VALUES:,} JSON values at most.")


def validated[M: BaseModel](kind: type[M], data: Json) -> M:
    with _few_errors():
        document: M = _failing_fast(kind).validate_python(data)
    return document


# For `Annotated[Model, BOUNDED]`, where a library does the validating.
BOUNDED = GetPydanticSchema(
    lambda kind, handler: core_schema.no_info_before_validator_function(
        partial(validated, kind), handler(kind)
    )
)


@contextmanager
def _few_errors() -> Iterator[None]:
    """Each unknown key is an error even when failing fast, and listing them is what costs most."""
    try:
        yield
    except ValidationError as error:
        if (count := error.error_count()) > _MOST_ERRORS:
            raise ConfigError(f"The document has {count:,} unknown or wrong fields.") from None
        raise


@cache
def _failing_fast(kind: type[BaseModel]) -> SchemaValidator:
    """A validator that leaves each collection, at any depth, at its first wrong item."""
    kind.model_rebuild()
    # Otherwise nested models would keep their own validators, which report every item.
    return SchemaValidator(_with_fail_fast(kind.__pydantic_core_schema__), _use_prebuilt=False)


def _with_fail_fast(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_with_fail_fast, schema))
    if type(schema) is not dict:
        return schema
    copy = {key: _with_fail_fast(value) for key, value in schema.items()}
    is_collection = schema.get("type") in ("list", "tuple", "set", "frozenset", "dict")
    return copy | {"fail_fast": True} if is_collection else copy
