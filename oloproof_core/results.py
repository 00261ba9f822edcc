"""What a run comes to. `Result` is the document that `--json` prints."""

from collections.abc import Collection
from datetime import datetime
from math import inf
from typing import Self

from pydantic import BaseModel, ConfigDict

from oloproof_core.vocabulary import (
    CacheMode,
    Completeness,
    DecisionState,
    ReleaseAction,
    RunStatus,
    StopReason,
)


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Interval(Document):
    lower: float | None
    upper: float | None

    @property
    def ends(self) -> tuple[float, float]:
        return -inf if self.lower is None else self.lower, inf if self.upper is None else self.upper


class Metric(Document):
    id: str
    is_rate: bool
    n_total: int
    n_eligible: int
    n_observed: int
    n_missing: int
    exclusions: dict[str, int]
    estimate: float | None
    interval: Interval | None = None
    method: str | None = None
    no_method: tuple[str, ...] = ()  # why no interval is admitted, as reason codes
    unvalidated: bool = False
    n_failures: int | None = None
    n_possible_failures: int | None = None  # counting every case that is not known to pass


class Decision(Document):
    rule_id: str
    metric: str
    requirement: str
    state: DecisionState
    reasons: tuple[str, ...]
    estimate: float | None
    interval: Interval | None
    method: str | None


class CacheReport(Document):
    mode: CacheMode
    reused: int = 0
    executed: int = 0
    oldest_reused_at: datetime | None = None
    verification_calls: int = 0
    system_changed: bool = False


class ErrorGroup(Document):
    criterion: str | None  # None if it was the system that failed
    cause: str
    count: int
    example_case: str
    detail: str | None


class Stop(Document):
    reason: StopReason
    message: str
    detail: str | None = None


class Result(Document):
    run_id: str
    project: str
    system: str
    system_version: str | None
    started_at: datetime
    status: RunStatus
    completeness: Completeness
    release_action: ReleaseAction
    exit_code: int
    confidence_level: float
    decisions: tuple[Decision, ...]
    metrics: tuple[Metric, ...]
    cache: CacheReport
    errors: tuple[ErrorGroup, ...]
    stop: Stop | None
    n_cases: int
    replicates: int
    repeated_inputs: int

    @property
    def allowed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        # Otherwise `assert evaluate()` would pass whatever the gate said.
        return self.allowed

    def decision(self, rule_id: str) -> Decision:
        return {each.rule_id: each for each in self.decisions}[rule_id]

    def metric(self, metric_id: str) -> Metric:
        return {each.id: each for each in self.metrics}[metric_id]

    def for_egress(self, egress: Collection[str]) -> Self:
        """A copy that may leave the machine."""
        if "error_detail" in egress:
            return self
        withheld = {"detail": None}
        errors = tuple(group.model_copy(update=withheld) for group in self.errors)
        stop = self.stop and self.stop.model_copy(update=withheld)
        return self.model_copy(update={"errors": errors, "stop": stop})
