"""A run in progress, and its shards."""

import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from oloproof_core.config.policy import Policy
from oloproof_core.project import Project
from oloproof_core.results import CacheReport, Pushed, Stop
from oloproof_core.runs.harness import Harness
from oloproof_core.runs.meter import Meter
from oloproof_core.runs.stored import Run
from oloproof_core.store import executions, judgments, runs
from oloproof_core.store.database import Store
from oloproof_core.store.tables import RunRow

# Small enough that judging overlaps execution, large enough to repay a Prefect task run.
_SHARD_CALLS = range(50, 501)
_SHARDS_WANTED, _SHARDS_WITH_A_MODEL_JUDGE = 16, 64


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


class LiveRun(Run):
    is_ours = True
    destination: Callable[[Run], Pushed] | None = None  # if it is to be pushed

    def __init__(self, store: Store, row: RunRow, project: Project, policy: Policy) -> None:
        super().__init__(store, row, policy, project.settings.egress)
        self.project = project
        self.cache_mode = CacheReport.model_validate(row.cache).mode
        self.meter = Meter(project.settings, store, row.id, self.stop)
        self.harness = Harness(project, lambda: executions.an_answered_call(store, row), self.meter)
        self.stopping = threading.Event()
        self.changed = threading.Event()  # wakes whoever is conducting the shards
        self.shards = self._split()

    def stop(self, stop: Stop) -> None:
        """Make no further call, and record the run as PARTIAL. Safe from any thread."""
        self.harness.halt()
        try:
            runs.mark_stopped(self.store, self.id, stop)
        finally:
            self.stopping.set()
            self.changed.set()

    def notice_stop(self) -> bool:
        """Stop too, if another process has ended the run."""
        row = runs.get(self.store, self.id)
        if row.stop and not self.stopping.is_set():
            self.stop(Stop.model_validate(row.stop))
        return self.stopping.is_set()

    def stop_early(self, cases: int) -> None:
        """The first `cases` settled the release, so the rest are not needed."""
        assert self.early_stopping
        self.early_stopping = self.early_stopping.model_copy(update={"stopped_after": cases})
        runs.update(self.store, self.id, early_stopping=self.early_stopping.model_dump())
        executions.unlink(self.store, self.row, self.schedule.order[cases:])

    def progress(self) -> Progress:
        return progress_of(self)

    def _split(self) -> list["Shard"]:
        """No shard straddles a look."""
        has_model = any(spec.model for spec in self.criteria)
        shards = _SHARDS_WITH_A_MODEL_JUDGE if has_model else _SHARDS_WANTED
        calls = min(max(self.n_calls // shards, _SHARD_CALLS[0]), _SHARD_CALLS[-1])
        size, order = max(1, calls // self.row.replicates), self.schedule.order
        stretches = pairwise([0, *self.schedule.looks, len(order)])
        cuts = [cut for start, end in stretches for cut in range(start, end, size)]
        spans = enumerate(pairwise([*cuts, len(order)]), start=1)
        return [Shard(self, number, order[start:end], end) for number, (start, end) in spans]


class Shard:
    """Some cases of a run. Not a dataclass, so that Prefect does not walk into it."""

    def __init__(self, run: LiveRun, number: int, positions: Sequence[int], end: int = 0) -> None:
        self.run, self.number, self.positions = run, number, positions
        self.end = end  # how many cases of the run's order are done once it is
        self.drained = False  # every call has been started, so the next shard is needed
        self.judging = threading.Lock()

    def mark_drained(self) -> None:
        self.drained = True
        self.run.changed.set()

    def is_answered(self) -> bool:
        """Whether the store holds an answer, not an error, to every call."""
        tally = executions.tally(self.run.store, self.run.row, self.positions)
        return tally.finished - tally.errors == len(self.positions) * self.run.row.replicates
