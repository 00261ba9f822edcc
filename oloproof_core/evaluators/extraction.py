"""Taking the part that is judged out of a longer text: the `extract` option."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from string import ascii_uppercase
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from oloproof_core.cleaning import normal
from oloproof_core.config.settings import Limits, problem
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.evaluators.numbers import last_number
from oloproof_core.evaluators.patterns import TimeLimit, compiled
from oloproof_core.jsondata import Json, as_text, parse
lazy from oloproof_core.evaluators.choices import choice_in

_FENCE = re.compile(r"^(?P<indent>[ \t]*+)(?P<fence>`{3,}+|~{3,}+)(?P<info>[^`\n]*+)$", re.M)
_JSON_START = re.compile(r"""\{\s*+(?:["'}]|\w++:)|\[\s*+(?:["'{\[\]\d-]|true|false|null)""")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<opens>[{\[]++)|(?P<closes>[}\]]++)', re.S)
_CITATION = re.compile(r"\[[\d, ]*+\]")


class Unreadable(Exception):
    """A value lacks what an evaluator looks for. The message never quotes the value."""


def _code_blocks(text: str) -> Iterator[str | None]:
    """Each fenced block, and None for one that is cut off."""
    opening = None
    for line in _FENCE.finditer(text):
        if not opening:
            opening = line
        elif line["fence"].startswith(opening["fence"]) and not line["info"].strip():
            code = text[opening.end() : line.start()]
            yield code.replace(f"\n{opening['indent']}", "\n")[1:].rstrip("\r\n")
            opening = None
    if opening:
        yield None


def _json_texts(text: str) -> list[str]:
    """The outermost objects and arrays, sound or not: a part of a broken one is not the answer."""
    found, end = [], 0
    while start := _JSON_START.search(text, end):
        end = _end_of_json(text, start.start())
        found.append(text[start.start() : end])
    return [each for each in found if not _CITATION.fullmatch(each)] or found


def _end_of_json(text: str, start: int) -> int:
    depth = 0
    for token in _JSON_TOKEN.finditer(text, start):
        if token.lastgroup:
            depth += len(token[0]) if token["opens"] else -len(token[0])
            if depth <= 0:
                return token.end() + depth
    return len(text)


# By name: what it finds, as a failure calls it, and how.
_NAMED: dict[str, tuple[str, Callable[[str], list[str | None] | list[str]]]] = {
    "last_number": ("number", lambda text: [last_number(text)]),
    "choice": ("single choice", lambda text: [choice_in(text)]),
    "json": ("valid JSON", _json_texts),
    "code_block": ("complete code block", lambda text: list(_code_blocks(text))),
}


def _checked(how: Any) -> Any:
    match how:
        case None:
            pass
        case str() if how not in _NAMED:
            raise problem(f"{how!r} is unknown. {suggest(how, [*_NAMED, '{regex: …}'])}")
        case {"regex": str(pattern), **others} if pattern and not others:
            try:
                compiled(pattern)
            except ConfigError as error:
                raise problem(error.message, "regex") from None
        case {"choice_from": 0 | 1, **others} if not others:
            pass
        case _ if not isinstance(how, str):
            forms = ", ".join(_NAMED)
            raise problem(f"should be {forms}, {{regex: '…'}} or {{choice_from: 0 or 1}}.")
    return how


def _mapping(key: str, schema: Json) -> Json:
    only = {"required": [key], "additionalProperties": False}
    return {"type": "object", "properties": {key: schema}, **only}


_FORMS = [
    {"enum": [*_NAMED, None]},
    _mapping("regex", {"type": "string"}),
    _mapping("choice_from", {"enum": [0, 1]}),
]
Extraction = Annotated[Any, AfterValidator(_checked), WithJsonSchema({"anyOf": _FORMS})]


def extracted(value: Json, how: Extraction, limits: Limits) -> Json:
    """The last part of the kind that `how` names. Raises Unreadable if there is none."""
    if how == "json" and value is not None:
        if not isinstance(value, str):
            return value
        with suppress(ValueError):
            return parse(value.strip(), limits.nesting)
    if value is None or isinstance(value, dict | list):
        raise Unreadable("is not text")
    what, parts = parts_of(as_text(value), how, limits)
    if parts and parts[-1] and parts[-1].strip():
        with suppress(ValueError):
            return parse(parts[-1], limits.nesting) if how == "json" else parts[-1]
    raise Unreadable(f"has no {what} to extract")


def parts_of(text: str, how: Extraction, limits: Limits) -> tuple[str, list[Any]]:
    """What `how` looks for, in words, and the text of each one that it finds."""
    if isinstance(how, str):
        what, find = _NAMED[how]
        return what, find(text)
    if "regex" in how:
        captures = TimeLimit(limits.regex_s).captures(normal(how["regex"]), normal(text))
        return "match of the pattern", captures
    letters = {str(n): letter for n, letter in enumerate(ascii_uppercase, int(how["choice_from"]))}
    return "index of a choice", [letters.get(text.strip())]
