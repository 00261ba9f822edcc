"""A draft 2020-12 validator that stays off the network and puts a time limit on patterns."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from oloproof_core.errors import ConfigError, suggest
from oloproof_core.evaluators.patterns import found
from oloproof_core.jsondata import Json

_KEYWORDS = {*Draft202012Validator.VALIDATORS, "then", "else", "minContains", "maxContains"}


def build_validator(schema: Json, regex_limit_s: float) -> Any:
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ConfigError(
            f"not a valid JSON Schema at {error.json_path}: {error.message}"
        ) from None
    resource = DRAFT202012.create_resource(schema)
    _check_parts(resource, Registry().resolver_with_root(resource))

    def pattern(validator: Any, wanted: str, value: Json, _: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not found(wanted, value, regex_limit_s):
            yield ValidationError(f"does not match {wanted!r}")

    def pattern_properties(validator: Any, wanted: Json, value: Json, parent: Json) -> Any:
        # A trial under the time limit first, since jsonschema's own matching has none.
        for key in value if isinstance(value, dict) else ():
            for each in wanted:
                found(each, key, regex_limit_s)
        return Draft202012Validator.VALIDATORS["patternProperties"](
            validator, wanted, value, parent
        )

    keywords = {"pattern": pattern, "patternProperties": pattern_properties}
    limited = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    if isinstance(schema, dict):
        # Reached through `$ref: "#"`, `$schema` would switch back to the unlimited validator.
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    return limited(schema, registry=Registry())


def _check_parts(resource: Any, resolver: Any) -> None:
    part = resource.contents if isinstance(resource.contents, dict) else {}
    for key in part:
        # JSON Schema ignores unknown keywords, so `requierd` would pass every answer.
        if key not in _KEYWORDS and get_close_matches(key, _KEYWORDS, cutoff=0.87):
            raise ConfigError(f"{key!r} is no JSON Schema keyword. {suggest(key, _KEYWORDS)}")
    for reference in filter(None, (part.get("$ref"), part.get("$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            cause = f"$ref {reference!r} is not inside the schema, and nothing else is fetched."
            raise ConfigError(cause) from None
    for child in resource.subresources():
        _check_parts(child, resolver.in_subresource(child))
