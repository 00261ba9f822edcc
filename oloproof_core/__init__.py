"""The evaluation engine and its SDK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oloproof_core.errors import ConfigError, OloproofError
    from oloproof_core.results import Result
    from oloproof_core.sdk import assert_allowed, compare, evaluate, evaluate_async
    from oloproof_core.usercode.recording import record_artifact, record_usage

__all__ = [
    "ConfigError",
    "OloproofError",
    "Result",
    "assert_allowed",
    "compare",
    "evaluate",
    "evaluate_async",
    "record_artifact",
    "record_usage",
]

# Lazy and lightest first, so that a system that only records usage does not import the engine.
_HOMES = ("errors", "usercode.recording", "results", "sdk")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
