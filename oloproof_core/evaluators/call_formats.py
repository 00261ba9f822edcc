"""Reading tool calls from a trajectory, from OpenAI's and Anthropic's replies, or as written."""

import re
from contextlib import suppress
from typing import NamedTuple

from oloproof_core.config.settings import MAX_YAML_NESTING
from oloproof_core.jsondata import ABSENT, Json, parse, pick

_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
# Where a response or a transcript keeps its messages.
_CONTAINERS = ("tool_calls", "choices.0", "output", "messages", "message", "content")
_OTHER_ROLES = ("system", "developer", "user", "tool", "function")
# The types of block that are known not to be calls. Any other might be one, so it is not ignored.
_NOT_A_CALL = re.compile(
    r"(\w+_)?(text|thinking|result|output)|reasoning|refusal|image|compaction|mcp_list_tools"
)
# Other tools' kinds of step for a call, and those that may be a call or its result.
_CALL_KIND = re.compile(r"(\w+_)?(tool|function|mcp)[-_. ]?(call|use|invocation)s?", re.IGNORECASE)
_TOOL_KINDS = ("tool", "function", "action", "call", "execute_tool")


class ToolCall(NamedTuple):
    name: str
    arguments: Json  # ABSENT if none are written


class NotCalls(ValueError):
    """The value is in no known format, so it does not show that no tool was called."""


def calls_in(value: Json) -> list[ToolCall]:
    """The calls in a response, a message, a call, or a list of those. Raises NotCalls."""
    value = parsed(value)
    if isinstance(value, list):
        return [call for item in value if not _is_no_call(item) for call in _calls_in_object(item)]
    return _calls_in_object(value)


def calling_steps(steps: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """The calls among a trajectory's steps. Raises NotCalls if some go by another name."""
    calls = [step for step in steps if step["kind"] == "tool_call"]
    for kind in (str(step["kind"]) for step in steps if step["kind"] != "tool_call"):
        if _CALL_KIND.fullmatch(kind) or (not calls and kind.lower() in _TOOL_KINDS):
            raise NotCalls(f"a call needs the kind 'tool_call', and a step has {kind[:40]!r}")
    return calls


def parsed(value: Json) -> Json:
    """Providers and datasets often hold arguments, or whole calls, as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse(value, MAX_YAML_NESTING)
    return value


def _is_no_call(item: Json) -> bool:
    """Whether it is a block of content, or a message, of a kind that holds none."""
    if not isinstance(item, dict):
        return False
    return item.get("role") in _OTHER_ROLES or bool(_NOT_A_CALL.fullmatch(str(item.get("type"))))


def _calls_in_object(value: Json) -> list[ToolCall]:
    if not isinstance(value, dict):
        raise NotCalls("a call should be an object, such as {name, arguments}")
    if value.get("role") == "assistant":
        return _calls_in_message(value)
    steps = value.get("steps")
    if isinstance(steps, list) and all(pick(step, "kind") is not ABSENT for step in steps):
        return [_call(step) for step in calling_steps(steps)]
    if call := _as_call(value):
        return [call]
    if value.get("tool_calls", ABSENT) is None:
        return []
    for path in _CONTAINERS:
        if isinstance(inner := pick(value, path), list | dict):
            return calls_in(inner)
    raise NotCalls("an object is neither a call with a `name`, nor a reply in a known format")


def _as_call(value: dict[str, Json]) -> ToolCall | None:
    for key in ("function", "custom"):
        if isinstance(value.get(key), dict):
            return _call(value[key])
    if "name" in value or "tool_name" in value:
        return _call(value)
    kind = str(value.get("type"))
    if kind.endswith("_call"):  # a tool that OpenAI hosts, such as web_search_call
        return ToolCall(kind.removesuffix("_call"), value.get("action", ABSENT))
    return None


def _calls_in_message(message: dict[str, Json]) -> list[ToolCall]:
    content = message.get("content")
    calls = calls_in(message.get("tool_calls") or message.get("function_call") or [])
    # Some libraries list a call both ways.
    return calls or (calls_in(content) if isinstance(content, list | dict) else [])


def _call(call: dict[str, Json]) -> ToolCall:
    name = call.get("tool_name", call.get("name"))
    if not (isinstance(name, str) and name):
        raise NotCalls("a call's name should be text")
    arguments = next((call[key] for key in _ARGUMENT_KEYS if key in call), ABSENT)
    if arguments is ABSENT and "kind" not in call and call.keys() - {"name", "type", "id"}:
        # Otherwise a misspelt `arguments` would go unchecked.
        raise NotCalls("a call has other keys beside its name, but no `arguments`")
    return ToolCall(name, {} if arguments in (None, "") else parsed(arguments))
