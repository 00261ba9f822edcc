"""JSON data: strict parsing, encoding, digests and dotted paths."""

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Any, Final

Json = Any
ABSENT: Final = object()

# ASCII output keeps lone surrogates and NULs intact in any database and on any terminal.
encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
canonical = json.JSONEncoder(allow_nan=False, separators=(",", ":"), sort_keys=True).encode
readable = json.JSONEncoder(ensure_ascii=False).encode

_KEY_END = re.compile(r"[.\[]|\Z")
_LIST_STEP = re.compile(
    r"""
    \. (?P<dotted> -?\d{1,18} )
    | \.? (?= \[ (?: -?\d{1,18} | [^\[\]=]+ = [^\]]* ) \] )
      (?: \[ (?P<key>[^\[\]=]+) = (?P<wanted>[^\]]*) \] )?
      (?: \[ (?P<index>-?\d{1,18}) \] )?
    """,
    re.VERBOSE,
)


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"nested more than {limit} levels deep (limits.nesting)")


class RepeatedKey(ValueError):
    pass


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]} is not a number that JSON allows")
    return number


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise RepeatedKey(f"the key {key[:60]!r} appears twice in one object")
            seen.add(key)
    return mapping


_strict = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, object_pairs_hook=_without_repeats
)

# Python's own tools write NaN for a number that is missing.
_nan_as_null = json.JSONDecoder(
    parse_float=_finite, parse_constant=lambda _: None, object_pairs_hook=_without_repeats
)


def parse(text: str, max_depth: int) -> Json:
    """Parse text from outside. Raises ValueError for anything that is not plain JSON."""
    try:
        value = _strict.decode(text)
    except RecursionError:
        raise TooDeep(max_depth) from None
    if text.count("[") + text.count("{") > max_depth:
        check_depth(value, max_depth)
    return value


def parse_start(text: str, start: int, max_depth: int, has_nan: bool = False) -> tuple[Json, int]:
    """The value that begins at `start`, and where it ends."""
    try:
        value, end = (_nan_as_null if has_nan else _strict).raw_decode(text, start)
    except RecursionError:
        raise TooDeep(max_depth) from None
    if text.count("[", start, end) + text.count("{", start, end) > max_depth:
        check_depth(value, max_depth)
    return value, end


def check_depth(value: Json, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth):
        level = [c for node in level for c in _children(node) if isinstance(c, dict | list)]
        if not level:
            return
    raise TooDeep(max_depth)


def _children(node: Json) -> Any:
    return node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for child in _children(value):
            yield from leaves(child)
    else:
        yield value


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else readable(value)


def digest(*parts: object) -> str:
    """160 bits of SHA-256. Parts are numbers, names or encoded JSON, so none holds a NUL."""
    return sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:40]


def pick(value: Json, path: str | None) -> Json:
    """The value at a dotted path such as `choices.0.text`, or ABSENT.

    A key may itself hold dots, and `-1` is a list's last item. `content[type=text]` is the one
    item with that `type`; if there are several, `[0]` or `[-1]` after it has to say which.
    """
    found = value
    for step in path.split(".") if path else ():
        if isinstance(found, dict) and step in found:
            found = found[step]
        elif isinstance(found, list) and _is_index(step) and int(step) < len(found):
            found = found[int(step)]
        else:
            return ABSENT if step == path and step.isidentifier() else _search(value, f".{path}")
    return found


def _is_index(step: str) -> bool:
    return step.isdecimal() and len(step) <= 18  # `int` refuses thousands of digits


def _search(value: Json, rest: str) -> Json:
    """Tries each way to read `rest`, which starts with a dot or a bracket. Short keys go first."""
    if not rest:
        return value
    if isinstance(value, dict):
        for key, after in _keys(rest):
            if key in value and (found := _search(value[key], after)) is not ABSENT:
                return found
    elif isinstance(value, list) and (step := _LIST_STEP.match(rest)):
        key, wanted, index = step["key"], step["wanted"], step["index"] or step["dotted"]
        if key:
            value = [item for item in value if _has(item, key.strip(), wanted.strip(" '\""))]
        # Taking the first of several would leave the others unchecked without a word.
        if -len(value) <= int(index) < len(value) if index else len(value) == 1:
            return _search(value[int(index or 0)], rest[step.end() :])
    return ABSENT


@lru_cache(maxsize=1024)
def _keys(rest: str) -> list[tuple[str, str]]:
    """Each key that `rest` may start with, and what would follow it."""
    ends = (mark.start() for mark in _KEY_END.finditer(rest, 1))
    return [(rest[1:end], rest[end:]) for end in ends] if rest[0] == "." else []


def _has(item: Json, key: str, wanted: str) -> bool:
    return (found := pick(item, key)) is not ABSENT and as_text(found) == wanted


def first_key(path: str) -> str:
    """`input` for both `input.text` and `input[role=user].content`."""
    return _KEY_END.split(path, maxsplit=1)[0]


def prefixes(path: str) -> list[str]:
    """Each key that a path may start with: `a` and `a.b` for `a.b`."""
    return [key for key, _ in _keys(f".{path}")]


def paths(value: Json, depth: int = 3) -> Iterator[str]:
    """The dotted paths that an object offers, for messages that list what there is."""
    if isinstance(value, dict) and depth:
        for key, child in value.items():
            yield key
            yield from (f"{key}.{rest}" for rest in paths(child, depth - 1))
