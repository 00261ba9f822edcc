"""The evaluation engine and its SDK."""

# Lazy, so that a system that only records usage does not import the engine.
lazy from oloproof_core.api import (
    add_cases,
    assert_allowed,
    compare,
    evaluate,
    evaluate_async,
    format_report,
    import_results,
    monitor,
    prefer,
    sweep,
    try_cases,
)
lazy from oloproof_core.calls.user_code import record_artifact, record_usage
lazy from oloproof_core.errors import ConfigError, OloproofError
lazy from oloproof_core.evaluators.base import Evaluator
lazy from oloproof_core.evaluators.skipping import Skip
lazy from oloproof_core.gate.preference import Preference
lazy from oloproof_core.models.base import ChatModel, Image, Message, Reply
lazy from oloproof_core.monitoring.outcome import Monitored
lazy from oloproof_core.records import EvaluatorContext, Usage, Verdict
lazy from oloproof_core.reports.added import Added
lazy from oloproof_core.reports.tries import Tried
lazy from oloproof_core.results import Result, Sweep, Variant
lazy from oloproof_core.systems.base import System

__all__ = [
    "Added",
    "ChatModel",
    "ConfigError",
    "Evaluator",
    "EvaluatorContext",
    "Image",
    "Message",
    "Monitored",
    "OloproofError",
    "Preference",
    "Reply",
    "Result",
    "Skip",
    "Sweep",
    "System",
    "Tried",
    "Usage",
    "Variant",
    "Verdict",
    "add_cases",
    "assert_allowed",
    "compare",
    "evaluate",
    "evaluate_async",
    "format_report",
    "import_results",
    "monitor",
    "prefer",
    "record_artifact",
    "record_usage",
    "sweep",
    "try_cases",
]
