"""What an evaluator is. Its fields are its options."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import ConfigDict

from oloproof_core.config.limits import Limits
from oloproof_core.config.model import Name, Settings, Text
from oloproof_core.config.policy import Criterion
from oloproof_core.errors import CallFailed
from oloproof_core.jsondata import ABSENT, Json, canonical, digest, paths, pick
from oloproof_core.records import Sample, Verdict

PASSED, FAILED = Verdict(1.0), Verdict(0.0)


class Evaluator(Settings, ABC):
    model_config = ConfigDict(frozen=False)

    revision: ClassVar[int] = 1  # raise it when the same options come to give other verdicts

    type: str
    criterion: Name
    on_execution_error: Literal["missing", "fail"] = "missing"
    field: Text | None = None

    def prepare(self, folder: Path, limits: Limits) -> Criterion:
        """Load whatever the options point to. Raises ConfigError."""
        options = self.model_dump(exclude={"criterion", "on_execution_error", "callable"})
        return Criterion(
            id=self.criterion,
            type=self.type,
            version=digest(self.revision, canonical(options), self._load(folder, limits)),
            is_rate=True,
            range=(0, 1),
            errors_fail=self.on_execution_error == "fail",
            deterministic=True,
        )

    def _load(self, folder: Path, limits: Limits) -> str:
        """Returns a digest of what it read, which becomes part of the evaluator's version."""
        return ""

    def applies_to(self, expected: Json) -> bool:
        """False if a case with this `expected` lacks the gold value that is needed."""
        return True

    def subject(self, sample: Sample) -> Json:
        value = pick(sample.output, self.field)
        if value is ABSENT:
            known = ", ".join(list(paths(sample.output))[:20]) or "no fields"
            raise CallFailed("field_missing", f"the output lacks {self.field!r}; it has {known}")
        return value


class Check(Evaluator):
    """A quick, pure test of an answer. Running it costs less than looking its verdict up."""

    @abstractmethod
    def check(self, sample: Sample) -> Verdict: ...


class Judge(Evaluator):
    """Calls out for its verdict, so calls are limited by `concurrency.judge` and cached."""

    @abstractmethod
    def reads(self, sample: Sample) -> str:
        """Everything about the sample that the verdict may depend on."""

    @abstractmethod
    async def judge(self, sample: Sample) -> Verdict: ...


class GoldCheck(Check):
    """A check against the case's expected value."""

    expected_field: Text | None = None

    def gold(self, expected: Json) -> Json:
        if expected is None:
            return ABSENT
        default = self.field if isinstance(expected, dict) else None
        return pick(expected, self.expected_field or default)

    def applies_to(self, expected: Json) -> bool:
        return self.gold(expected) is not ABSENT
