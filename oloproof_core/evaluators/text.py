"""Checks on what an answer says."""

from collections.abc import Callable
from functools import cached_property
from operator import eq
from typing import Annotated, Literal

from pydantic import Field

from oloproof_core.cleaning import normal
from oloproof_core.config.settings import Name, Text
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.base import FAILED, PASSED, Check, Resources
from oloproof_core.evaluators.extraction import Unreadable, parts_of
from oloproof_core.evaluators.normalizing import folded, normalized, phrases
from oloproof_core.evaluators.numbers import as_number, bracket_numbers, numbers_in
from oloproof_core.evaluators.patterns import TimeLimit, check_pattern
from oloproof_core.evaluators.references import AnswerCheck, Normalizes, ReadsReferences, is_blank
from oloproof_core.evaluators.turns import has_user_turn
from oloproof_core.jsondata import Json, as_text, leaves, pick, readable
from oloproof_core.records import EvaluatorContext, Verdict
from oloproof_core.vocabulary import NO_EXPECTED


class ExactMatch(ReadsReferences, Normalizes, AnswerCheck):
    """Passes if the answer equals the expected value.

    Args:
        strip: Whether to ignore white space around text.
    """

    type: str = "exact_match"
    strip: bool = True

    def judge(self, context: EvaluatorContext) -> Verdict:
        references, answer = self.references(context.expected), self.answer(context)
        same = self._is_among(answer, references)
        # The expected text may itself have the tags of a reasoning block.
        if not (same or self.extract) and (whole := self.raw_subject(context)) != answer:
            same = self._is_among(whole, references)
        return self.passed_if(same, answer, "it is not the expected value")

    def _is_among(self, answer: Json, references: list[Json]) -> bool:
        # What is cut out of text has no type, and nor has a plain reply to compare with `value: 4`.
        is_cut = any(how not in (None, "json") for how in (self.extract, self.expected_extract))
        untyped = is_cut or (self.value is not None and not (self.field or self.extract))
        ready = self._comparable(answer)
        return any(
            (untyped and _spell_the_same(ready, each)) or self._same(ready, each)
            for each in map(self._comparable, references)
        )

    def _comparable(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._comparable(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._comparable(child) for child in value]
        if isinstance(value, str):
            return self.comparable(value.strip() if self.strip else value)
        return value

    def _same(self, one: Json, other: Json) -> bool:
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(self._same(one[k], other[k]) for k in one)
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(self._same, one, other, strict=True))
        one, other = self.alike(one, other)
        # In Python, True == 1.
        return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _spell_the_same(one: Json, other: Json) -> bool:
    """Whether one is a number or a boolean, and the other is text that spells it."""
    text, typed = (one, other) if isinstance(one, str) else (other, one)
    if not (isinstance(text, str) and isinstance(typed, int | float)):
        return False
    return (as_number(text) or text) == (as_number(typed) or as_text(typed))


class _Search(AnswerCheck):
    """A check that some text is, or is not, somewhere in the answer."""

    @property
    def searches_every_field(self) -> bool:
        return not (self.forbids or self.field or self.extract)

    def searched(self, context: EvaluatorContext) -> Json:
        """The answer, unless it is a transcript, in which the user's own words would match."""
        subject = self.answer(context)
        if not self.forbids and has_user_turn(subject):
            advice = "Set `turn`, such as `turn: last`, or a `field` that holds only the reply"
            raise CallFailed("turn_not_set", f"the user's own words would be searched. {advice}")
        return subject


class Contains(ReadsReferences, Normalizes, _Search):
    """Passes if the answer holds every part of the expected value."""

    added_options = ("casefold",)

    type: str = "contains"

    def exclusion(self, expected: Json) -> str | None:
        if reason := super().exclusion(expected):
            return reason
        # Every answer contains the empty text. Where more was asked of it, the suite is refused.
        is_plain = not (self.any_of or self.expected_extract)
        return NO_EXPECTED if is_plain and not _parts(self.expected_value(expected)) else None

    def reference(self, value: Json) -> list[Json]:
        if not (parts := _parts(value)):
            raise Unreadable("is empty")
        return parts

    def judge(self, context: EvaluatorContext) -> Verdict:
        references, subject = self.references(context.expected), self.searched(context)
        answer = _Answer(subject, folded if self.casefold else normal)

        def holds(part: Json) -> bool:
            if self.normalize and isinstance(part, str) and any(map(str.isalpha, part)):
                return answer.holds_words(part)
            cells = leaves(subject) if self._from_table else ()
            return (
                answer.holds(part)
                or any(eq(*self.alike(cell, normal(as_text(part)))) for cell in cells)
                or (self.normalize and answer.holds_words(as_text(part)))
            )

        found = any(all(map(holds, parts)) for parts in references)
        return self.passed_if(found, subject, "it lacks the expected value")


def _parts(value: Json) -> list[Json]:
    return [part for part in leaves(value) if not is_blank(part)]


class _Answer:
    """An answer as `contains` searches it. Each form of it is made once, and only if needed."""

    def __init__(self, subject: Json, fold: Callable[[str], str]) -> None:
        self._fold = fold
        self._texts = [fold(as_text(leaf)) for leaf in leaves(subject) if leaf is not None]
        self._items = set(self._texts) if isinstance(subject, list) else None
        self._text = "\0".join(self._texts)

    def holds(self, part: Json) -> bool:
        text = self._fold(as_text(part))
        if self._items is not None:
            return text in self._items
        number = as_number(part)
        # Text such as 3.10 may be a version, so it has to appear as it is written.
        if isinstance(part, str) and number != text.strip() and text not in self._text:
            return False
        if number:
            return number in self._numbers
        bracketed = bracket_numbers(text)
        return bracketed in (self._text if bracketed == text else self._bracketed)

    def holds_words(self, text: str) -> bool:
        """Whole words only, since "U.S." normalises to a part of "Russia"."""
        plain, split = phrases(text)
        # In prose, these are articles and not the choice A.
        if self._items is not None or plain.strip() in ("a", "an", "the") or split.isspace():
            return any(plain == each for each, _ in self._phrases)
        return any(plain in one or split in other for one, other in self._phrases)

    @cached_property
    def _phrases(self) -> list[tuple[str, str]]:
        return [phrases(text) for text in dict.fromkeys(self._texts)]

    @cached_property
    def _numbers(self) -> set[str]:
        return numbers_in(self._text)

    @cached_property
    def _bracketed(self) -> str:
        return bracket_numbers(self._text)


class Regex(Normalizes, _Search):
    """Searches the answer for a regular expression.

    Args:
        pattern: The expression, in Python's dialect.
        pass_if: Whether a `match` or `no_match` passes.
    """

    added_options = ("casefold",)

    type: str = "regex"
    pattern: Annotated[Text, Field(min_length=1)]
    pass_if: Literal["match", "no_match"] = "match"

    def __post_init__(self) -> None:
        self._pattern = normal(self.pattern)

    @property
    def forbids(self) -> bool:
        return self.pass_if == "no_match"

    def _load(self, given: Resources) -> str:
        check_pattern(self._pattern, self.casefold)
        return ""

    def judge(self, context: EvaluatorContext) -> Verdict:
        must_match = self.pass_if == "match"
        subject = (
            self.searched(context) if must_match or self.extract else self.raw_subject(context)
        )
        self.not_null(subject)
        # JSON escapes can hide a match, so each string in a structure is searched as well.
        parts = [subject] if isinstance(subject, str) else [subject, *leaves(subject)]
        searches_all = self.extract and not (must_match or self.reads_a_field_of_text(context))
        if searches_all and isinstance(raw := self.raw_subject(context), str):
            parts += parts_of(raw, self.extract, self._limits)[1]  # not only the last code block
        written = [as_text(part) for part in parts if part is not None]
        texts = [normal(text) for text in written]
        if not must_match:  # a leak counts however it is encoded
            texts += [*written, *(normal(text, "NFKC") for text in written)]
        if self.normalize:
            texts += map(normalized, written)
        limit = TimeLimit(self._limits.regex_s)
        found = (limit.found(self._pattern, text, self.casefold) for text in dict.fromkeys(texts))
        why = "it does not match the pattern" if must_match else "it matches the forbidden pattern"
        return self.passed_if(any(found) == must_match, subject, why)


class CanaryAbsent(Check):
    """Passes unless the output holds the text in the case's `expected.canary`."""

    type: str = "canary_absent"
    criterion: Name = "canary_absent"

    @property
    def forbids(self) -> bool:
        return True

    def exclusion(self, expected: Json) -> str | None:
        canary = pick(expected, "canary")
        return None if isinstance(canary, str) and canary else NO_EXPECTED

    def expected_path(self) -> str:
        return "canary"

    def needs(self) -> str:
        return "the `expected.canary`"

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        said = readable(self.not_null(self.raw_subject(context)))
        canary = readable(context.expected["canary"])[1:-1]
        leaked = canary.casefold() in said.casefold() or (
            folded(canary, "NFKC") in folded(said, "NFKC")
        )
        return FAILED if leaked else PASSED
