"""Putting a shard's cases to the system, and storing each answer as it arrives."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from time import monotonic

from oloproof_core.calls.retries import Outcome
from oloproof_core.engine.context import Shard
from oloproof_core.errors import CallFailed, StoreError
from oloproof_core.records import Answer, Call, Execution
from oloproof_core.store import executions
from oloproof_core.store.database import PAGE_BYTES

_INTERVAL_S = 0.02  # the most that kill -9 can lose


def execute(shard: Shard) -> bool:
    """Make the calls that the shard still lacks, storing each as it finishes.

    Returns False if the run stopped first. After an Outage, calling it again resumes.
    """
    run = shard.run
    with run.in_stage("execute"):
        return not run.stopping.is_set() and run.workers.thread.run(_execute(shard))


def as_execution(call: Call, outcome: Outcome[Answer], is_timed: bool = True) -> Execution:
    result, attempts, latency_ms = outcome
    if isinstance(result, CallFailed):
        return Execution(call, None, result.cause, result.detail, None, attempts)
    took_ms = latency_ms if is_timed else result.latency_ms
    return Execution(call, result, None, None, took_ms, attempts)


async def _execute(shard: Shard) -> bool:
    run, is_live = shard.run, shard.run.project.system.is_live
    writer = Writer[Execution](partial(executions.add, run.store, run.row, cache=is_live))

    def keep(call: Call, outcome: Outcome[Answer]) -> None:
        answer = (execution := as_execution(call, outcome, is_live)).answer
        writer.add(execution, len(answer.output) + len(answer.artifacts) if answer else 0)

    lacking = executions.outstanding(run.store, run.row, shard.positions)
    calls = takewhile(lambda _: not shard.is_spared, lacking)
    try:
        return await run.workers.system.run(calls, keep, shard.mark_drained)
    finally:
        writer.flush()
        run.store_leaks()
        run.budget.save()


class Writer[Record]:
    def __init__(self, save: Callable[[list[Record]], None]) -> None:
        self._save = save
        self._pending: list[Record] = []
        self._size = 0
        self._due_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, record: Record, size: int = 0) -> None:
        self._pending.append(record)
        self._size += size
        wait = self._due_at - monotonic()
        if wait <= 0 or self._size > PAGE_BYTES:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(wait, self._flush_on_time)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._pending:
            self._save(self._pending)
            self._pending, self._size = [], 0
            self._due_at = monotonic() + _INTERVAL_S

    def _flush_on_time(self) -> None:
        # The rows stay pending, so the next flush fails too, where the error has somewhere to go.
        with suppress(StoreError):
            self.flush()
