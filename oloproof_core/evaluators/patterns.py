"""Regular expressions that give up after a time limit, in Python's dialect or JavaScript's.

JSON Schema's patterns are JavaScript's. The libraries that match those natively cannot be given a
time limit, so they are respelt for the `regex` library.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from time import thread_time
from typing import Any

lazy import regex

from oloproof_core.errors import CallFailed, ConfigError

_SEARCHES_PER_ANSWER = 10

_SPACE = r"\t-\r\p{Zs}\u2028\u2029\ufeff"
_NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
    r"\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
_SETS = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "0-9A-Z_a-z",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    r"\s": _SPACE,
    r"\S": _NOT_SPACE,
}
# The empty property keeps a hyphen beside a set from making a range.
_IN_BRACKETS = {name: rf"\P{{Any}}{members}\P{{Any}}" for name, members in _SETS.items()} | {
    "[": r"\["
}
_OUTSIDE_BRACKETS = {name: f"[{members}]" for name, members in _SETS.items()} | {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "[]": "(?!)",
    "[^]": "(?s:.)",
}
_ESCAPE = (
    r"\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}"
    r"|\\u\{[\da-fA-F]{1,6}\}|\\c[A-Za-z]|\\k<\w+>|\\."
)
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|[$.]", re.DOTALL)
_MEMBER = re.compile(rf"{_ESCAPE}|\[", re.DOTALL)

# Patterns that compile, but whose checks would pass whatever the answer. A path such as /etc/ or
# /users/\d+/ is not taken for JavaScript's /…/, and nor is C:\\data for a doubled backslash.
_SLIPS = {
    r"\A/(?!\w+/\Z)(?:\\.|[^/\\])++/(?:g?i?m?|ig)\Z": (
        "write the pattern without the slashes around it, and `casefold: true` for the flag i. "
        "If it is meant to begin with a slash, write [/]."
    ),
    r"(?<!\\)\\\\[dsw][{+*]|\A\\\\b.*\\\\b\Z": (
        r"outside double quotes, write one backslash, as in '\d+'. To match a backslash, "
        r"write [\\]."
    ),
    r"\A\||(?<!\\)\|\Z": "the pattern begins or ends with |, so it matches any answer.",
}


class TimeLimit:
    """For one answer: `search_s` for each search, and ten times that for all the work.

    It counts the thread's processor time, which a busy machine does not use up.
    """

    def __init__(self, search_s: float) -> None:
        self._search_s = search_s
        self._end = thread_time() + search_s * _SEARCHES_PER_ANSWER

    def check(self) -> None:
        if thread_time() > self._end:
            total = self._search_s * _SEARCHES_PER_ANSWER
            detail = f"the check took more than {total:g} s (ten times limits.regex_s)"
            raise CallFailed("check_timeout", detail)

    def found(self, pattern: str, text: str, casefold: bool = False) -> bool:
        with self._searching():
            return compiled(pattern, casefold).search(text, timeout=self._search_s) is not None

    def captures(self, pattern: str, text: str) -> list[str]:
        """Of each match that is not empty, the first group that took part, or else all of it."""
        with self._searching():
            matches = compiled(pattern).finditer(text, timeout=self._search_s)
            return [
                next((group for group in each.groups() if group is not None), each[0])
                for each in matches
                if each[0]
            ]

    @contextmanager
    def _searching(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except TimeoutError:
            detail = f"matching took more than {self._search_s:g} s (limits.regex_s)"
            raise CallFailed("regex_timeout", detail) from None


def check_pattern(pattern: str, casefold: bool) -> None:
    """Raise ConfigError if a check's pattern is not valid, or cannot be what was meant."""
    compiled(pattern, casefold)
    for slip, advice in _SLIPS.items():
        if re.search(slip, pattern):
            raise ConfigError(advice)


@lru_cache(maxsize=1024)
def compiled(pattern: str, casefold: bool = False) -> Any:
    # Either would leave a pattern that never matches, and so a check for leaks that always passes.
    if "\b" in pattern:
        raise ConfigError(r"in double quotes, \b is a backspace. Put the pattern in single quotes.")
    if pattern.endswith("\n") and not pattern.startswith("(?x"):
        raise ConfigError(r"the pattern ends in a line break. Start its block with |- or write \n.")
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE if casefold else 0)
    except (regex.error, RecursionError) as error:
        raise ConfigError(f"not a valid regular expression: {error}.") from None


@lru_cache(maxsize=1024)
def from_ecma(pattern: str) -> str:
    return _TOKEN.sub(lambda token: _OUTSIDE_BRACKETS.get(token[0]) or _other(token[0]), pattern)


def _other(token: str) -> str:
    if token.startswith("["):
        members = _MEMBER.sub(lambda each: _IN_BRACKETS.get(each[0]) or _other(each[0]), token[1:])
        return f"[{members}"
    if len(token) == 2:
        return token
    if token.startswith(r"\k"):
        return f"(?P={token[3:-1]})"
    if token.startswith(r"\c"):
        code = ord(token[2]) % 32
    elif token.endswith("}"):
        code = int(token[3:-1], 16)
    else:
        code = ord(bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be"))
    return rf"\U{code:08x}"
