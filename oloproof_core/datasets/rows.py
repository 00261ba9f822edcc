"""Rows of JSON objects, from a file or from memory, each with the place that it came from."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from oloproof_core.config.files import open_text
from oloproof_core.config.limits import MB, Limits
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.jsondata import Json, RepeatedKey, encode, parse

_NOT_BUILT = {".csv", ".tsv", ".yaml", ".yml", ".xlsx"}


class Row(NamedTuple):
    origin: str
    line: int
    data: dict[str, Json]

    def error(self, cause: str, detail: str | None = None) -> ConfigError:
        return ConfigError(f"{self.origin}:{self.line}: {cause}", detail)

    def require(self, required: Iterable[str], known: frozenset[str]) -> None:
        for key in sorted(self.data.keys() - known):
            raise self.error("an unknown field:", f"{key[:60]!r}. {suggest(key[:60], known)}")
        for key in required:
            if key not in self.data:
                raise self.error(f"the field {key!r} is required.")

    def name(self, field: str) -> str | None:
        """A field that identifies something, which people write as text or as a whole number."""
        value = self.data.get(field)
        if value is None:
            return None
        text = str(value)
        if type(value) not in (str, int) or not text.strip() or len(text) > 500:
            raise self.error(f"{field!r} should be a whole number or text of 1 to 500 characters.")
        if not text.isprintable():
            raise self.error(f"{field!r} holds a control or invisible character.")
        return text


def read_rows(path: Path, limits: Limits) -> Iterator[Row]:
    if path.suffix.lower() in _NOT_BUILT:
        raise ConfigError(f"{path}: {path.suffix} files are not supported yet; use JSON Lines.")
    with open_text(path) as file:
        lines = iter(lambda: file.readline(int(limits.case_mb * MB) + 2), "")
        yield from _parse_lines(str(path), lines, limits)


def rows_in_memory(items: Iterable[Mapping[str, Any]], limits: Limits) -> Iterator[Row]:
    return _parse_lines("dataset", map(_encoded, items), limits)


def _encoded(item: Mapping[str, Any]) -> str:
    try:
        return encode(item)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"dataset: a case is not JSON data: {error}.") from None


def _parse_lines(origin: str, lines: Iterable[str], limits: Limits) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                yield Row(origin, number, _parse_line(line.rstrip("\n"), limits))
            except RepeatedKey as error:
                raise ConfigError(f"{origin}:{number}: a key is repeated:", str(error)) from None
            except ValueError as error:
                raise ConfigError(f"{origin}:{number}: {error}.") from None


def _parse_line(line: str, limits: Limits) -> dict[str, Json]:
    if len(line.encode()) > limits.case_mb * MB:
        raise ValueError(f"this row is larger than {limits.case_mb:g} MB (limits.case_mb)")
    try:
        data = parse(line, limits.nesting)
    except json.JSONDecodeError as error:
        if "\0" in line:
            raise ValueError("this is not UTF-8 text. Save it as UTF-8") from None
        cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise ValueError(f"{cause}. Each line should be one whole JSON object") from None
    if not isinstance(data, dict):
        raise ValueError("each line should be one JSON object")
    return data
