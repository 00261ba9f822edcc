"""Judging a conversation one reply at a time, with one verdict for the whole of it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.settings import problem
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators import artifacts
from oloproof_core.evaluators.call_formats import NotCalls, calls_in
from oloproof_core.jsondata import ABSENT, Json, encode, pick
from oloproof_core.records import EvaluatorContext, Usage, Verdict
from oloproof_core.vocabulary import CONVERSATION, EXCLUSIONS, HISTORY, TRAJECTORY

_WORDS = ("each", "any", "last")
_MOST_TURNS_NAMED = 5


def _turn(value: Any) -> Any:
    if value not in _WORDS and not (type(value) is int and value > 0):
        raise problem("should be each, any, last, or the number of a turn, from 1.")
    return value


Turn = Annotated[
    Literal["each", "any", "last"] | int,
    BeforeValidator(_turn),
    WithJsonSchema({"anyOf": [{"enum": list(_WORDS)}, {"type": "integer", "minimum": 1}]}),
]


class TurnNotHeld(CallFailed):
    def __init__(self, held: int) -> None:
        super().__init__("turn_not_held", f"turn {held + 1}: the conversation ended before it")


@dataclass(frozen=True)
class Turns:
    """Which replies an evaluator judges, and what it is shown of each."""

    which: Turn | None  # None is the whole conversation
    is_default: bool  # if so, `expected.turns` overrides `which`
    exclusion: Callable[[Json], str | None]  # the evaluator's
    calls_out: bool  # a judge or the user's code, and not a built-in check
    reads_trajectory: bool
    is_live: bool  # the transcript is ours, and not one in a provider's format

    def expected_values(self, expected: Json) -> list[Json]:
        """Those that some reply will be judged against."""
        if (values := self._expected_turns(expected)) is None:
            return [expected]
        if self.is_default or self.which in ("each", "any"):
            return values
        return [values[-1] if self.which == "last" else _of_turn(values, self.which)]

    def split(self, context: EvaluatorContext) -> dict[int, EvaluatorContext]:
        """A context for each turn to judge, by its number, or none to judge the whole."""
        values = self._expected_turns(context.expected)
        which = "each" if values and self.is_default else self.which
        if which is None:
            return {}
        messages = _messages(context.output)
        places = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        held = len(places)
        if held < (which if isinstance(which, int) else len(values or [None])):
            raise TurnNotHeld(held)
        steps = self._steps_by_turn(context, messages) if self.reads_trajectory else None
        turns = {}
        for number in _numbers(which, held):
            at = places[number - 1]
            changes = {"output_json": encode(_content(messages[at]))}
            if values:
                value = values[-1] if which == "last" else _of_turn(values, number)
                if self.exclusion(value):
                    continue
                changes["expected_json"] = encode(value)
            recorded = _artifacts_of_turn(context.artifacts, number)
            if steps is not None:
                recorded[TRAJECTORY] = recorded.get(TRAJECTORY, {}) | {"steps": steps[number]}
            if self.calls_out:
                recorded[HISTORY] = {"turn": number, "messages": messages[:at]}
            changes["artifacts_json"] = encode(recorded)
            turns[number] = context._replace(**changes)  # type: ignore[arg-type]
        return turns

    def combined(self, verdicts: Mapping[int, Verdict], spec: MetricSpec) -> Verdict:
        """The conversation's verdict, from those of its turns."""
        counted = {n: v for n, v in verdicts.items() if v.reason not in EXCLUSIONS} or verdicts
        deciding = self._deciding(counted, spec)
        first = next(iter(deciding.values()))
        value = first.value
        if value is not None and not spec.is_rate and self.which != "any":
            value = fmean(each.value for each in counted.values() if each.value is not None)
        if spec.statistic != "mean" and len(counted) > 1:
            return Verdict(None, "bad_score", "a ranking takes the score of one turn; set `turn`")
        named = list(deciding.items())[:_MOST_TURNS_NAMED]
        detail = "; ".join(f"turn {n}: {_in_words(each, spec.is_rate)}" for n, each in named)
        is_plain_pass = spec.is_rate and value and not any(each.detail for _, each in named)
        usage = Usage.total([each.usage for each in verdicts.values()])
        return first._replace(value=value, detail=None if is_plain_pass else detail, usage=usage)

    def _deciding(self, verdicts: Mapping[int, Verdict], spec: MetricSpec) -> dict[int, Verdict]:
        """The turns that settle the verdict. A missing one does so only if it could matter."""
        scores = {n: each.value for n, each in verdicts.items() if each.value is not None}
        if spec.is_rate:
            decisive = float(self.which == "any")
            if found := {n: verdicts[n] for n, score in scores.items() if score == decisive}:
                return found
        if missing := {n: each for n, each in verdicts.items() if n not in scores}:
            return missing
        if spec.is_rate:
            return dict(verdicts)
        # The best for `any`. A mean is explained by its worst turn.
        pick = max if (self.which == "any") != spec.lower_is_better else min
        number = pick(scores, key=scores.__getitem__)
        return {number: verdicts[number]}

    def _expected_turns(self, expected: Json) -> list[Json] | None:
        """`expected.turns`, if the case has it and it is meant for this evaluator."""
        values = expected.get("turns") if isinstance(expected, dict) else None
        if not (isinstance(values, list) and (self.calls_out or self.exclusion(None))):
            return None
        if self.which is None and not self.exclusion(expected):
            return None
        is_usable = any(each is not None and not self.exclusion(each) for each in values)
        return values if is_usable else None

    def _steps_by_turn(
        self, context: EvaluatorContext, messages: list[dict[str, Json]]
    ) -> dict[int, list[Json]] | None:
        steps: dict[int, list[Json]] = defaultdict(list)
        if TRAJECTORY in context.artifacts:
            for step in artifacts.steps(context):
                if type(step.get("turn")) is not int:
                    raise CallFailed("bad_artifact", f"each step in {TRAJECTORY} needs its 'turn'")
                steps[step["turn"]].append(step)
            return steps
        if not self.is_live:
            with suppress(NotCalls):
                return dict(enumerate(map(_steps_in, replies_in(messages)), start=1))
        return None


def is_transcript(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value)


def has_user_turn(output: Json) -> bool:
    """Whether it is a transcript that holds what the user said."""
    messages = _as_messages(output)
    return isinstance(messages, list) and any(pick(each, "role") == "user" for each in messages)


def replies_in(transcript: list[dict[str, Json]]) -> list[dict[str, Json]]:
    return [message for message in transcript if message["role"] == "assistant"]


def _as_messages(output: Json) -> Json:
    return output.get("messages") if isinstance(output, dict) else output


def _messages(output: Json) -> list[dict[str, Json]]:
    messages = _as_messages(output)
    if not is_transcript(messages):
        raise CallFailed("not_a_transcript", "`turn` needs a list of {role, content} messages")
    return list(messages)


def _artifacts_of_turn(whole: dict[str, Json], number: int) -> dict[str, Json]:
    """A recorded transcript has only those of the whole conversation."""
    own = pick(whole.get(CONVERSATION), f"artifacts.{number - 1}")
    if not isinstance(own, dict):
        return dict(whole)
    return own | {kind: whole[kind] for kind in (TRAJECTORY,) if kind in whole}


def _content(reply: dict[str, Json]) -> Json:
    """As for a `chat` system, a reply that only calls tools is the empty text."""
    content = reply.get("content")
    return "" if content is None and reply.get("tool_calls") else content


def _steps_in(reply: dict[str, Json]) -> list[Json]:
    return [
        {"kind": "tool_call", "tool_name": name, "arguments": {} if given is ABSENT else given}
        for name, given in calls_in(reply)
    ]


def _numbers(which: Turn, held: int) -> range:
    if which in ("each", "any"):
        return range(1, held + 1)
    number = which if isinstance(which, int) else held
    return range(number, number + 1)


def _of_turn(values: list[Json], number: Any) -> Json:
    return values[number - 1] if number <= len(values) else None


def _in_words(verdict: Verdict, is_rate: bool) -> str:
    if verdict.value is None:
        return verdict.detail or verdict.reason or "no verdict"
    if is_rate:
        return verdict.detail or ("passed" if verdict.value else "failed")
    return ", ".join(filter(None, [f"scored {verdict.value:.4g}", verdict.detail]))
