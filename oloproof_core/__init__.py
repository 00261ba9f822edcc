"""The evaluation engine and its SDK."""

from typing import TYPE_CHECKING

from oloproof_core import lazy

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

# A system that only records usage does not import the engine.
__getattr__ = lazy.exports(__name__, __all__, ("errors", "usercode.recording", "results", "sdk"))
