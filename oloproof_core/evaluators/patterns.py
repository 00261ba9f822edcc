"""Regular expressions that give up after a time limit."""

from functools import lru_cache
from typing import Any

from oloproof_core.errors import CallFailed, ConfigError


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    import regex

    # Either would leave a pattern that never matches, and so a check for leaks that always passes.
    if "\b" in pattern:
        raise ConfigError(r"in double quotes, \b is a backspace. Put the pattern in single quotes.")
    if pattern.endswith("\n") and not pattern.startswith("(?x"):
        raise ConfigError(r"the pattern ends in a line break. Start its block with |- or write \n.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ConfigError(f"not a valid regular expression: {error}.") from None


def found(pattern: str, text: str, limit_s: float) -> bool:
    try:
        return compiled(pattern).search(text, timeout=limit_s) is not None
    except TimeoutError:
        detail = f"matching took more than {limit_s:g} s (limits.regex_s)"
        raise CallFailed("regex_timeout", detail) from None
