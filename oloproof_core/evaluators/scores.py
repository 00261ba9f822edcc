"""Checks that give or compare a number: `numeric`, `score`, and the overlap of two texts."""

import re
import string
from abc import abstractmethod
from collections import Counter
from fractions import Fraction
from math import inf
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
lazy from rapidfuzz.distance import LCSseq

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.settings import Number, problem
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.base import Resources
from oloproof_core.evaluators.chrf import chrf
from oloproof_core.evaluators.extraction import Unreadable
from oloproof_core.evaluators.normalizing import words
from oloproof_core.evaluators.numbers import number_of
from oloproof_core.evaluators.references import (
    AnswerCheck,
    Normalizes,
    ReadsReferences,
    TextScore,
    quoted,
    reference_number,
)
from oloproof_core.jsondata import Json
from oloproof_core.records import EvaluatorContext, Verdict

_SQUAD_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SQUAD_ARTICLES = re.compile(r"\b(?:a|an|the)\b")

# Each is about a second of work.
_MOST_PAIRS_OF_WORDS = 10**10
_MOST_CHRF_CHARS = 200_000


def _no_percentage(value: Any) -> Any:
    if isinstance(value, str) and "%" in value:
        raise problem("is an absolute difference. For a percentage, use `relative_tolerance`.")
    return value


class Numeric(ReadsReferences, AnswerCheck):
    """Passes if the answer is the expected number, within either tolerance.

    Args:
        tolerance: The largest difference that passes.
        relative_tolerance: The same, as a share of the expected number.
    """

    type: str = "numeric"
    tolerance: Annotated[Number, Field(ge=0), BeforeValidator(_no_percentage)] = 0
    relative_tolerance: Annotated[Number, Field(ge=0, lt=1)] = 0

    def reference(self, value: Json) -> Json:
        return reference_number(value)

    def judge(self, context: EvaluatorContext) -> Verdict:
        references, answer = self.references(context.expected), self.answer(context)
        if (number := number_of(answer)) is None:
            if self.extract:
                raise Unreadable(f"gave {quoted(answer)}, which is not a number")
            raise Unreadable("is not a number. `extract: last_number` takes one out of prose")
        # In floats, 1.1 is not within 0.1 of 1.
        absolute, relative = Fraction(str(self.tolerance)), Fraction(str(self.relative_tolerance))
        near = any(abs(number - each) <= max(absolute, relative * abs(each)) for each in references)
        return self.passed_if(near, answer, "it is not the expected number")


class Score(AnswerCheck):
    """Takes the number at `field` as the answer's score.

    Args:
        range: The lowest and the highest score, with None for an open end.
        lower_is_better: Whether the score is a loss or a risk.
    """

    _not_options = frozenset({"deterministic", "timeout_s"})

    type: str = "score"
    range: tuple[Number | None, Number | None] = (0, 1)
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.range
        self._low, self._high = -inf if low is None else low, inf if high is None else high
        self.require_scorable("range", self._low, self._high)
        if self.extract and self.range[self.lower_is_better] is None:
            raise problem("needs a worst score, for an answer with nothing to extract.", "range")

    def prepare(self, given: Resources) -> MetricSpec:
        score = {"is_rate": False, "range": self.range, "lower_is_better": self.lower_is_better}
        return super().prepare(given).model_copy(update=score)

    def unreadable(self, why: Unreadable) -> Verdict:
        return super().unreadable(why)._replace(value=self.range[self.lower_is_better])

    def judge(self, context: EvaluatorContext) -> Verdict:
        answer = self.answer(context)
        if (number := number_of(answer)) is None:
            raise CallFailed("bad_score", f"{quoted(answer)} is not a number")
        if not self._low <= (score := float(number)) <= self._high:
            raise CallFailed("bad_score", f"{score:g} is outside the `range`")
        return Verdict(score)


class _Overlap(TextScore, Normalizes, AnswerCheck):
    def judge(self, context: EvaluatorContext) -> Verdict:
        references = [self.comparable(each) for each in self.references(context.expected)]
        answer = self.answer_text(context)
        text = self.comparable(answer)
        # This also covers a reference such as "*", which has no words to share.
        is_same = text.strip() in map(str.strip, references)
        return self.scored(1.0 if is_same else self.best(text, references), answer)

    @abstractmethod
    def best(self, answer: str, references: list[str]) -> float: ...


class TokenF1(_Overlap):
    """SQuAD's F1 of the words that the answer shares with the expected text.

    Args:
        threshold: The lowest score that passes. Without it, the metric is the mean score.
    """

    type: str = "token_f1"

    def best(self, answer: str, references: list[str]) -> float:
        said = self._counted(answer)
        size = said.total()
        counts = map(self._counted, references)
        return max(_f1((each & said).total(), size, each.total()) for each in counts)

    def _counted(self, text: str) -> Counter[str]:
        if not self.normalize:
            text = _SQUAD_ARTICLES.sub(" ", text.lower().translate(_SQUAD_PUNCTUATION))
        return Counter(text.split())


class RougeL(_Overlap):
    """The F-measure of the longest common subsequence of words, with no stemming.

    Args:
        threshold: The lowest score that passes. Without it, the metric is the mean score.
    """

    type: str = "rouge_l"

    def best(self, answer: str, references: list[str]) -> float:
        said, wanted = self._words(answer), [self._words(each) for each in references]
        if len(said) * sum(map(len, wanted)) > _MOST_PAIRS_OF_WORDS:
            raise Unreadable("and the expected text are too long for rouge_l")
        return max(_f1(LCSseq.similarity(each, said), len(said), len(each)) for each in wanted)

    def _words(self, text: str) -> list[str]:
        return text.split() if self.normalize else words(text.lower())


class Chrf(_Overlap):
    """sacreBLEU's chrF of the answer, divided by 100.

    Args:
        threshold: The lowest score that passes. Without it, the metric is the mean score.
    """

    type: str = "chrf"

    def best(self, answer: str, references: list[str]) -> float:
        if len(answer) + sum(map(len, references)) > _MOST_CHRF_CHARS:
            raise Unreadable("and the expected text are too long for chrf")
        return max(chrf(answer, each) for each in references)


def _f1(shared: int, size: int, other_size: int) -> float:
    return 2 * shared / (size + other_size) if shared else 0.0
