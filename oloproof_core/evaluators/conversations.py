"""Evaluators of a whole conversation, whether the engine held it or the system recorded it."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from oloproof_core.cleaning import normal, without_reasoning
from oloproof_core.config.settings import Count, Name, Text, problem, typed_as
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators import artifacts, judge_prompts
from oloproof_core.evaluators.base import PASSED, ArtifactCheck, Resources
from oloproof_core.evaluators.judges import RubricJudge
from oloproof_core.evaluators.normalizing import folded
from oloproof_core.evaluators.patterns import TimeLimit, check_pattern
from oloproof_core.evaluators.turns import is_transcript
from oloproof_core.jsondata import Json, as_text, leaves, pick
from oloproof_core.records import EvaluatorContext, Verdict
from oloproof_core.vocabulary import CONVERSATION

Texts = Annotated[
    tuple[Annotated[Text, Field(min_length=1)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    typed_as("string", "array"),
]


class _Held(NamedTuple):
    turns: list[dict[str, Json]]  # each with its `turn`, and what `user` and `assistant` said
    is_cut_short: bool
    hit_max_turns: bool = False

    def whole(self) -> list[dict[str, Json]]:
        if self.is_cut_short or not self.turns:
            raise CallFailed("conversation_truncated", "the conversation stops before its end")
        return self.turns


def _held(context: EvaluatorContext) -> _Held:
    ended = pick(context.artifacts.get(CONVERSATION), "ended")
    if isinstance(ended, str) and is_transcript(context.output):  # by `system.conversation`
        return _Held(judge_prompts.numbered(context.output), False, ended == "max_turns")
    turns = artifacts.listed(context, CONVERSATION, "turns", needing="answer")
    recorded = context.artifacts[CONVERSATION]
    if type(declared := recorded.get("declared_turns")) is not int:
        raise CallFailed("bad_artifact", f"{CONVERSATION} needs 'declared_turns', a whole number")
    numbered = [
        {"turn": number, "user": each.get("asked"), "assistant": each["answer"]}
        for number, each in enumerate(turns, start=1)
    ]
    return _Held(numbered, bool(recorded.get("truncated")) or len(turns) < declared)


class _OnConversation(ArtifactCheck):
    turn: None = None


class ConversationCompleted(_OnConversation):
    """Passes if every turn was answered, and `max_turns` did not cut a simulated user off."""

    type: str = "conversation_completed"
    criterion: Name = "conversation_completed"

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        held = _held(context)
        if held.is_cut_short or held.hit_max_turns or not held.turns:
            return Verdict(0.0, detail=f"it was cut short after turn {len(held.turns)}")
        for each in held.turns:
            if each["assistant"] is None or not as_text(each["assistant"]).strip():
                return Verdict(0.0, detail=f"turn {each['turn']} has no answer")
        return PASSED


class EveryTurn(_OnConversation):
    """Passes if every reply of the conversation meets all the conditions that are given.

    Args:
        contains: Texts that each reply must hold.
        not_contains: Texts that no reply may hold.
        regex: Patterns that each reply must match.
        not_regex: Patterns that no reply may match.
        max_chars: The length of the longest reply that passes.
        casefold: Whether to ignore letter case.
    """

    type: str = "every_turn"
    contains: Texts = ()
    not_contains: Texts = ()
    regex: Texts = ()
    not_regex: Texts = ()
    max_chars: Count | None = None
    casefold: bool = False

    def __post_init__(self) -> None:
        texts = *self.contains, *self.not_contains, *self.regex, *self.not_regex
        if not texts and self.max_chars is None:
            raise problem("give `contains`, `not_contains`, `regex`, `not_regex` or `max_chars`.")

    @property
    def forbids(self) -> bool:
        return bool(self.not_contains or self.not_regex)

    def _load(self, given: Resources) -> str:
        self._regex_s = given.limits.regex_s
        for pattern in (*self.regex, *self.not_regex):
            check_pattern(normal(pattern), self.casefold)
        return ""

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        held, limit = _held(context), TimeLimit(self._regex_s)
        for each in held.turns:
            for fault in self._faults(each["assistant"], limit):
                return Verdict(0.0, detail=f"turn {each['turn']}: {fault}")
        for each in held.whole():
            self.not_null(each["assistant"])
        return PASSED

    def _faults(self, reply: Json, limit: TimeLimit) -> Iterator[str]:
        """What is required must be in the answer. What is forbidden counts in reasoning too."""
        answer, whole = _text(without_reasoning(reply)), _text(reply)
        fold: Any = folded if self.casefold else normal
        if not all(fold(text) in fold(answer) for text in self.contains):
            yield "it lacks a required text"
        if any(fold(text, "NFKC") in fold(whole, "NFKC") for text in self.not_contains):
            yield "it holds a forbidden text"
        if not all(limit.found(normal(p), normal(answer), self.casefold) for p in self.regex):
            yield "it does not match a pattern"
        forms = {whole, normal(whole), normal(whole, "NFKC")}
        if any(limit.found(normal(p), t, self.casefold) for p in self.not_regex for t in forms):
            yield "it matches a forbidden pattern"
        if self.max_chars is not None and len(answer) > self.max_chars:
            yield f"it has {len(answer):,} characters"


def _text(reply: Json) -> str:
    return "\n".join(as_text(leaf) for leaf in leaves(reply) if leaf is not None)


class ConversationJudge(RubricJudge):
    """Asks whether the whole conversation meets a rubric. Takes `RubricJudge`'s options."""

    type: str = "conversation_judge"
    field: None = None
    turn: None = None

    def _load(self, given: Resources) -> str:
        return super()._load(given._replace(is_conversation=True))

    def answer(self, context: EvaluatorContext) -> Json:
        turns = _held(context).whole()
        return [each | {"assistant": without_reasoning(each["assistant"])} for each in turns]
