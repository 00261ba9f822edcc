"""Slices: the cases that share a value in their metadata or their expected answer."""

import re
from typing import Annotated

from pydantic import AfterValidator

from oloproof_core.config.model import Text, problem
from oloproof_core.jsondata import ABSENT, Json, as_text, pick

_PATH = r"(?:metadata|expected)(?:\.[^=]+)?"


def _path(text: str) -> str:
    if not re.fullmatch(_PATH, text):
        raise problem(f"should be a path into metadata or expected, such as metadata.{text}.")
    return text


def _scope(text: str) -> str:
    if not re.fullmatch(f"slice/{_PATH}=.+", text):
        raise problem("should look like slice/metadata.topic=billing.")
    return text


SlicePath = Annotated[Text, AfterValidator(_path)]
Scope = Annotated[Text, AfterValidator(_scope)]


def scope_of(path: str, value: str) -> str:
    return f"slice/{path}={value}"


def split_scope(scope: str) -> tuple[str, str]:
    path, _, value = scope.removeprefix("slice/").partition("=")
    return path, value


def values_at(case: dict[str, Json], path: str) -> set[str]:
    """A case with a list there, of tags for instance, is in the slice of each."""
    value = pick(case, path)
    items = value if isinstance(value, list) else [value]
    return {as_text(item).strip() for item in items if item is not ABSENT and item is not None}
