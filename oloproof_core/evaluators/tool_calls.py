"""The check that an agent called the right tools with the right arguments."""

from collections.abc import Iterator
from typing import Any, Literal

lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import maximum_bipartite_matching

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.settings import Name, Text, problem
from oloproof_core.errors import CallFailed, ConfigError
from oloproof_core.evaluators.base import PASSED, Check, Resources
from oloproof_core.evaluators.call_formats import NotCalls, ToolCall, calls_in, parsed
from oloproof_core.evaluators.references import Value, quoted
from oloproof_core.evaluators.trajectory import Trajectory
from oloproof_core.evaluators.turns import is_transcript, replies_in
from oloproof_core.jsondata import ABSENT, Json, pick
from oloproof_core.records import CaseContent, EvaluatorContext, Verdict
from oloproof_core.vocabulary import NO_EXPECTED, TRAJECTORY


class ToolCalls(Check):
    """Passes if the system made the expected tool calls.

    It reads the output at `field`. With no `field`, it reads the trajectory, or else the output.

    Args:
        expected_field: The dotted path of the calls in `expected`. By default, they are
            `expected.tool_calls`, or else all of `expected`.
        value: The calls that every case expects, in place of its `expected`.
        calls: With `subset`, other calls may be made too, unless none is expected.
        arguments: With `subset`, a call may have other arguments too. `ignore` compares names only.
        ordered: Whether the calls must come in the expected order.
    """

    # A detail has a tool's name, and an argument both as it was given and as it was expected.
    explains_with = "span_names"
    also_quotes = ("artifacts", "raw_outputs", "raw_inputs")
    _is_conversation = False

    type: str = "tool_calls"
    criterion: Name = "tool_calls"
    expected_field: Text | None = None
    value: Value = None
    calls: Literal["exact", "subset"] = "exact"
    arguments: Literal["exact", "subset", "ignore"] = "exact"
    ordered: bool = True

    def __post_init__(self) -> None:
        if self.value is not None and self.expected_field:
            raise problem("give `value` or `expected_field`, not both.", "value")
        try:
            _expected_calls(self.value or [])
        except NotCalls as why:
            raise problem(f"{why}.", "value") from None

    @property
    def default_turn(self) -> None:
        return None

    @property
    def reads_trajectory(self) -> bool:
        return not self.field

    def prepare(self, given: Resources) -> MetricSpec:
        self._is_conversation = given.is_conversation
        return super().prepare(given)

    def needs(self) -> str:
        return "the `expected.tool_calls` list"

    def expected_path(self) -> str | None:
        return (self.expected_field or "tool_calls") if self.value is None else None

    def exclusion(self, expected: Json) -> str | None:
        return NO_EXPECTED if self._written(expected) is None else None

    def check_case(self, case: CaseContent) -> None:
        try:
            _expected_calls(self._written(case.expected) or [])
        except NotCalls as why:
            raise ConfigError(f"the expected tool calls cannot be read: {why}.") from None

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        try:
            wanted, made = _expected_calls(self._written(context.expected)), self._made(context)
        except NotCalls as why:
            raise CallFailed("tool_calls_unreadable", str(why)) from None
        fault = next(self._faults(wanted, made), None)
        return Verdict(0.0, detail=fault) if fault else PASSED

    def _written(self, expected: Json) -> Json:
        """The expected calls as they are written, or None if the case has none."""
        if self.value is not None:
            return self.value
        found = pick(expected, self.expected_field or "tool_calls")
        if found is not ABSENT:
            return found
        if self.expected_field:
            return None
        if isinstance(whole := parsed(expected), list):
            return whole
        try:
            calls_in(whole)
        except NotCalls:  # it is for another evaluator, unless it is a call with a slip in it
            return whole if pick(whole, "name") is not ABSENT else None
        return whole

    def _made(self, context: EvaluatorContext) -> list[ToolCall]:
        if not self.field and TRAJECTORY in context.artifacts:
            return calls_in({"steps": Trajectory(context).whole().steps})
        outputs = [context.output]
        if self._is_conversation and is_transcript(context.output):
            outputs = [reply.get("content") for reply in replies_in(context.output)]
        return [call for output in outputs for call in self._calls_in_output(output)]

    def _calls_in_output(self, output: Json) -> list[ToolCall]:
        if not self.field:
            try:
                return calls_in(output)
            except NotCalls as why:
                raise NotCalls(f"no {TRAJECTORY} was recorded, and in the output {why}") from None
        parent, _, key = self.field.rpartition(".")
        found = pick(output, self.field)
        # OpenAI leaves the key out of a message that calls nothing.
        if found is ABSENT and key == "tool_calls" and is_transcript([pick(output, parent)]):
            found = pick(output, parent)
        if found is ABSENT:
            raise CallFailed("field_missing", f"the output lacks {self.field!r}")
        return [] if found is None else calls_in(found)

    def _faults(self, wanted: list[ToolCall], made: list[ToolCall]) -> Iterator[str]:
        partners = self._partners(wanted, made)
        spare = [made[at] for at in sorted(set(range(len(made))).difference(partners))]
        for call in (call for call, at in zip(wanted, partners, strict=True) if at < 0):
            namesakes = (each for each in spare if each.name == call.name)
            if near := min((self._differences(call, e) for e in namesakes), key=len, default=None):
                yield f"{call.name}: {'; '.join(near[:3])}"
            often = " often enough" * any(each.name == call.name for each in made)
            yield f"{call.name} was not called{often}; called: {_names(made)}"
        if spare and (self.calls == "exact" or not wanted):
            yield f"not expected, but called: {_names(spare)}"
        remaining = iter(made)
        if self.ordered and not all(any(self._fits(w, m) for m in remaining) for w in wanted):
            yield f"the calls are out of order; called: {_names(made)}"

    def _partners(self, wanted: list[ToolCall], made: list[ToolCall]) -> list[int]:
        """For each expected call, the index of the call that stands for it, or -1.

        Taking the first that fits could use up the only call that fits a later one.
        """
        fitting = [[self._fits(call, each) for each in made] for call in wanted]
        firsts = [row.index(True) if any(row) else -1 for row in fitting]
        taken = [at for at in firsts if at >= 0]
        if len(set(taken)) == len(taken):
            return firsts
        return list(map(int, maximum_bipartite_matching(csr_array(fitting), perm_type="column")))

    def _fits(self, wanted: ToolCall, made: ToolCall) -> bool:
        return wanted.name == made.name and not self._differences(wanted, made)

    def _differences(self, wanted: ToolCall, made: ToolCall) -> list[str]:
        if self.arguments == "ignore" or wanted.arguments is ABSENT:
            return []
        given = {} if made.arguments is ABSENT else made.arguments
        return list(self._compare(wanted.arguments, given, "arguments"))

    def _compare(self, wanted: Json, given: Json, path: str) -> Iterator[str]:
        if isinstance(wanted, dict) and isinstance(given, dict):
            for key, value in wanted.items():
                if key in given:
                    yield from self._compare(value, given[key], f"{path}.{key}")
                else:
                    yield f"{path}.{key} is missing"
            if self.arguments == "exact":
                yield from (
                    f"{path}.{key[:60]} is not expected" for key in given if key not in wanted
                )
        elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
            for index, pair in enumerate(zip(wanted, given, strict=True)):
                yield from self._compare(*pair, f"{path}.{index}")
        elif wanted != given or isinstance(wanted, bool) != isinstance(given, bool):
            yield f"{path} is {quoted(given)}, not {quoted(wanted)}"


def _expected_calls(written: Any) -> list[ToolCall]:
    """In a list, a name alone stands for a call with any arguments."""
    if isinstance(written := parsed(written), list):
        written = [{"name": each} if isinstance(each, str) else each for each in written]
    return calls_in(written)


def _names(calls: list[ToolCall]) -> str:
    return (
        ", ".join(call.name[:100] for call in calls[:20]) + ", …" * (len(calls) > 20) or "nothing"
    )
