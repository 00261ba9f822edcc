"""Storing records as they finish, at less than a transaction each. Used on the engine's loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Generic, TypeVar

from oloproof_core.errors import StoreError
from oloproof_core.store.database import PAGE_BYTES

Record = TypeVar("Record")

_INTERVAL_S = 0.02  # the most that kill -9 can lose


class Writer(Generic[Record]):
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
