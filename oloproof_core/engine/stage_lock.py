"""Keeping judging apart from calls whose latency a metric reads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

_STOP_CHECK_S = 0.1


class StageLock:
    """Any number of shards may be in one stage, but none enters while others are in the other.

    A check takes processor time from the calls, and a judge may share the system's server. Unless
    the run `is_timed`, and once it is stopping, nothing waits.
    """

    def __init__(self, is_timed: bool, stopping: threading.Event) -> None:
        self._is_timed, self._stopping = is_timed, stopping
        self._changed = threading.Condition()
        self._stage, self._shards = "execute", 0

    @contextmanager
    def __call__(self, stage: Literal["execute", "judge"]) -> Iterator[None]:
        with self._changed:
            while self._shards and self._stage != stage and self._must_wait():
                self._changed.wait(_STOP_CHECK_S)
            self._stage, self._shards = stage, self._shards + 1
        try:
            yield
        finally:
            with self._changed:
                self._shards -= 1
                self._changed.notify_all()

    def _must_wait(self) -> bool:
        return self._is_timed and not self._stopping.is_set()
