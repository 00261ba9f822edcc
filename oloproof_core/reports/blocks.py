"""The parts of a report. Their text is plain, and is escaped by whoever draws it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Tone = Literal["good", "bad", "unsure", "plain"]


class Toned(NamedTuple):
    text: str
    tone: Tone


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Toned]]


class Notes(NamedTuple):
    title: str
    lines: Sequence[str]  # commands in them are in `backticks`


class View(NamedTuple):
    headline: Toned
    summary: Sequence[str]
    blocks: Sequence[Table | Notes]


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot drive a terminal or break a layout."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
