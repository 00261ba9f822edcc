"""Storing executions as they finish, at less than a transaction each."""

import asyncio
from contextlib import suppress
from time import monotonic

from oloproof_core.calls.retrying import Outcome
from oloproof_core.errors import CallFailed, StoreError
from oloproof_core.records import Answer, Call, Execution
from oloproof_core.runs.live import LiveRun
from oloproof_core.store import executions
from oloproof_core.store.database import PAGE_BYTES

_INTERVAL_S = 0.02  # the most that kill -9 can lose


class ExecutionWriter:
    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._pending: list[Execution] = []
        self._size = 0
        self._due_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def keep(self, call: Call, outcome: Outcome[Answer]) -> None:
        result, attempts, latency_ms = outcome
        if isinstance(result, CallFailed):
            execution = Execution(call, None, result.cause, result.detail, None, attempts)
        else:
            timed = latency_ms if self._run.project.system.is_live else None
            execution = Execution(call, result, None, None, timed, attempts)
            self._size += len(result.output) + len(result.artifacts)
        self._pending.append(execution)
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
            run = self._run
            executions.add(run.store, run.row, self._pending, cache=run.project.system.is_live)
            self._pending, self._size = [], 0
            self._due_at = monotonic() + _INTERVAL_S

    def _flush_on_time(self) -> None:
        # The rows stay pending, so the next flush fails too, where the error has somewhere to go.
        with suppress(StoreError):
            self.flush()
