"""A run in progress, and its shards."""

import threading
from collections import deque
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from oloproof_core.engine.budget import BudgetTracker
from oloproof_core.engine.concurrency import Share, is_timed
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.project import Project
from oloproof_core.engine.stage_lock import StageLock
from oloproof_core.engine.tracking import StageTracker, Submitted
from oloproof_core.engine.workers import Workers
from oloproof_core.errors import ConfigError, Outage, as_known_error
from oloproof_core.metrics.predictions import predictions_for
from oloproof_core.records import Call, Execution
from oloproof_core.results import Result, Stop
from oloproof_core.store import executions, judgments, runs
from oloproof_core.store.run import Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import ADAPTIVE, SECRET_IN_ANSWER, StopReason

# Small enough that judging overlaps execution, large enough to repay a Prefect task run.
_SHARD_CALLS = range(50, 501)
_SHARDS_WANTED, _SHARDS_WITH_A_MODEL_JUDGE = 16, 64

CANCELLED = Stop(reason=StopReason.CANCELLED, message="The run was cancelled.")


class Progress(NamedTuple):
    total: int
    finished: int
    reused: int
    errors: int
    judged: int

    def __str__(self) -> str:
        return (
            f"{self.finished:,} of {self.total:,} finished, {self.judged:,} judged, "
            f"{self.reused:,} reused, {self.errors:,} error{'s' * (self.errors != 1)}"
        )


def progress_of(run: Run) -> Progress:
    tally, judged = executions.tally(run.store, run.row), judgments.count(run.store, run.row)
    return Progress(run.n_calls, tally.finished, tally.reused, tally.errors, judged)


class RunContext:
    """A run in progress: its workers, its shards and its stop flag.

    `stored` is the run as the store has it now, which is what metrics and the gate read.
    """

    def __init__(
        self,
        stored: Run,
        project: Project,
        hooks: Hooks,
        push: bool = False,
        share: Share | None = None,
    ) -> None:
        self.stored, self.project, self.hooks, self.push = stored, project, hooks, push
        self.id, self.store, self.egress = stored.id, stored.store, stored.egress
        self.policy, self.suite = stored.policy, stored.suite
        self.budget = BudgetTracker(project, self.store, self.id, self.stop)
        self._leaks: deque[Call] = deque()
        answered = partial(executions.an_answered_call, self.store, self.row)
        self.workers = Workers(
            project, answered, self.budget, self._leaks.append, self.row.experiment, share
        )
        self.stopping = threading.Event()
        self.in_stage = StageLock(is_timed(project), self.stopping)
        self.stages = StageTracker(self.stopping, lambda error: self.stop(stop_for(error)))
        self.shards = self._split()
        self.stop_grace_s = 1.0  # for submitted stages to notice a stop and return
        self.shards_ahead = 2  # with calls not yet started: one being served and one ready
        self.reuse_needs_check = False  # reused answers have yet to be checked
        self.trusted_run_ids: list[str] = []  # the runs that it resumes, whose answers need none
        self.decided: Result | None = None  # by its own policy, once it has ended
        self.result: Result | None = None  # the same, with what came of its push
        self.has_tried_to_push = False
        self.pushing = threading.Lock()  # held by a task that is pushing the run
        self.was_interrupted = False  # by a signal

    @property
    def row(self) -> RunRow:
        return self.stored.row

    @property
    def needs_push(self) -> bool:
        """A run that was cancelled is not pushed; any other is, even a partial one."""
        stop = None if self.result is None else self.result.stop
        return self.push and not (stop and stop.reason is StopReason.CANCELLED)

    def track(self, *futures: Submitted) -> None:
        """Have `next_shards` wait for these stages, and stop the run if one of them fails.

        Args:
            futures: What `submit` returned for the stages of one shard, in their order.
        """
        self.stages.add(futures)

    def stop(self, stop: Stop) -> None:
        """Make no further call, and record the run as PARTIAL. Safe from any thread."""
        self.workers.halt()
        if stop == CANCELLED:
            stop = self.hooks.if_interrupted or stop
        try:
            runs.mark_stopped(self.store, self.id, stop)
        finally:
            self.stopping.set()
            self.stages.changed.set()

    def notice_stop(self) -> bool:
        """Stop too, if another process has ended the run."""
        row = runs.get(self.store, self.id)
        if row.stop and not self.stopping.is_set():
            self.stop(Stop.model_validate(row.stop))
        return self.stopping.is_set()

    def stop_early(self, cases: int) -> None:
        """The first `cases` settled the release, so the rest are not needed."""
        self._replan(stopped_after=cases)
        rest = self.stored.schedule.order[cases:]
        executions.unlink(self.store, self.row, rest)
        judgments.set_aside(self.store, self.row, rest)

    def reorder(self, seed: int, predictions: dict[str, str] | None = None) -> None:
        """Take the cases in this order, if the run may stop early.

        The method is fixed with the order: by default, from the baseline's verdicts.
        """
        if not self.stored.early_stopping:
            return
        if self.push:  # a workspace cannot trust predictions, and must decide as this run does
            predictions = {}
        elif predictions is None:
            predictions = predictions_for(self.stored)
        self._replan(seed=seed, predictions=predictions)
        self.shards = self._split()

    def unlink(self, positions: Sequence[int], except_from: Sequence[str] = ()) -> int:
        """Take reused answers out of the run, with their verdicts. Returns how many."""
        count = executions.unlink(self.store, self.row, positions, except_from)
        judgments.drop_unanswered(self.store, self.row, positions)
        return count

    def store_leaks(self) -> None:
        """A case that leaked when it was only asked again, as a check, has leaked all the same."""
        calls = {self._leaks.popleft() for _ in range(len(self._leaks))}
        if leaks := [Execution(call, None, SECRET_IN_ANSWER, None, None, 1) for call in calls]:
            executions.replace(self.store, self.row, leaks)

    def report_cache(self, **findings: object) -> None:
        report = self.stored.cache_report.model_copy(update=findings)
        self._update(cache=report.model_dump(mode="json"))

    def mark_adaptive(self) -> None:
        self._update(config=(self.row.config or {}) | {ADAPTIVE: True})

    def compare_on(self, rejudged_id: str) -> None:
        self._update(rejudged_id=rejudged_id)

    def store_prices(self) -> None:
        """So that the run is decided the same way elsewhere, and after the prices have changed."""
        if defaults := self.project.prices.defaults_for(self.stored):
            self._update(default_prices=[each.model_dump(mode="json") for each in defaults])

    def shards_for(self, positions: Sequence[int]) -> list[Shard]:
        """Further shards, for cases that are to be asked again."""
        starts = enumerate(range(0, len(positions), self._shard_size), start=len(self.shards) + 1)
        return [Shard(self, number, positions[at : at + self._shard_size]) for number, at in starts]

    def progress(self) -> Progress:
        return progress_of(self.stored)

    def _replan(self, **changes: object) -> None:
        assert self.row.early_stopping
        self._update(early_stopping=self.row.early_stopping | changes)

    def _update(self, **columns: object) -> None:
        runs.update(self.store, self.id, **columns)
        self.stored = self.stored.with_columns(**columns)

    @cached_property
    def _shard_size(self) -> int:
        has_model = any(spec.model for spec in self.stored.criteria)
        shards = _SHARDS_WITH_A_MODEL_JUDGE if has_model else _SHARDS_WANTED
        calls = min(max(self.stored.n_calls // shards, _SHARD_CALLS[0]), _SHARD_CALLS[-1])
        return max(1, calls // self.row.replicates)

    def _split(self) -> list[Shard]:
        """No shard straddles an interim analysis."""
        size, order = self._shard_size, self.stored.schedule.order
        stretches = pairwise([0, *self.stored.schedule.interim_analyses, len(order)])
        cuts = [cut for start, end in stretches for cut in range(start, end, size)]
        spans = enumerate(pairwise([*cuts, len(order)]), start=1)
        return [Shard(self, number, order[start:end], end) for number, (start, end) in spans]


class Shard:
    """Some cases of a run. Not a dataclass, so that Prefect does not walk into it."""

    def __init__(
        self, run: RunContext, number: int, positions: Sequence[int], end: int = 0
    ) -> None:
        self.run, self.number, self.positions = run, number, positions
        self.end = end  # how many cases of the run's order are done once it is
        self.drained = False  # every call has been started, so the next shard is needed
        self.is_spared = False  # the cases before it have settled the release
        self.judging = threading.Lock()

    def mark_drained(self) -> None:
        self.drained = True
        self.run.stages.changed.set()

    def is_answered(self) -> bool:
        """Whether the store holds an answer, not an error, to every call."""
        tally = executions.tally(self.run.store, self.run.row, self.positions)
        return tally.finished - tally.errors == len(self.positions) * self.run.row.replicates


def stop_for(error: BaseException) -> Stop:
    if not isinstance(error, Exception):
        return CANCELLED
    error = as_known_error(error)
    reasons = {Outage: StopReason.OUTAGE, ConfigError: StopReason.MISCONFIGURED}
    reason = reasons.get(type(error), StopReason.HARNESS_ERROR)
    return Stop(reason=reason, message=error.message, detail=error.detail)
