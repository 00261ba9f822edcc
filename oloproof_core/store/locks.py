"""Named locks that end with their process. A RUNNING run whose lock is free has died."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import SQLAlchemyError
lazy from filelock import FileLock, Timeout

from oloproof_core.calls.threads import in_background

# Held while storing records that no run refers to yet, so that pruning does not remove them.
OPENING = "opening"

_BRIEFLY_S = 1  # `is_held` takes a free lock for a moment, so `if_free` waits this long
_PING_EVERY_S = 0.5
_TO_RECONNECT_S = 2  # how long a live holder may be without its lock
_STOP_S = 1

# A lock's session is never ended for being idle, but is ended about two minutes after its machine
# vanishes. Looked up by name, because PostgreSQL before 14 has no idle_session_timeout.
_SESSION_SETTINGS = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('idle_session_timeout', '0'), ('tcp_keepalives_idle', '60'),
        ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6')
    ) AS ours (name, wanted) USING (name)
"""


class FileLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        with FileLock(self._folder / name, thread_local=False):
            yield

    @contextmanager
    def if_free(self, name: str) -> Iterator[bool]:
        """Hold the lock and yield True, or yield False if another has it."""
        with ExitStack() as stack:
            lock = FileLock(self._folder / name, timeout=_BRIEFLY_S, thread_local=False)
            with suppress(Timeout):
                stack.enter_context(lock)
            yield lock.is_locked

    def is_held(self, name: str) -> bool:
        try:
            with FileLock(self._folder / name, blocking=False):
                return False
        except Timeout:
            return True

    def discard(self, name: str) -> None:
        """Delete the lock's file. Only for a name that will never be locked again."""
        with suppress(OSError):
            (self._folder / name).unlink()


class AdvisoryLocks:
    """PostgreSQL frees these when the connection ends, on whichever machine it was."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        with closing(_AdvisoryLock(self._engine, name)) as lock:
            lock.take()
            lock.keep()
            yield

    @contextmanager
    def if_free(self, name: str) -> Iterator[bool]:
        """Hold the lock and yield True, or yield False if another has it."""
        with closing(_AdvisoryLock(self._engine, name)) as lock:
            if taken := _within(_BRIEFLY_S, lock.try_to_take):
                lock.keep()
            yield taken

    def is_held(self, name: str) -> bool:
        """Wait briefly before saying no, in case the holder is reconnecting."""
        attempt = select(func.pg_try_advisory_xact_lock_shared(func.hashtextextended(name, 0)))

        def is_held_now() -> bool:
            with self._engine.connect() as connection:
                return not connection.scalar(attempt)

        return _within(_TO_RECONNECT_S, is_held_now)

    def discard(self, name: str) -> None:
        pass


class _AdvisoryLock:
    """One lock, on a connection of its own."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self._key = engine, func.hashtextextended(name, 0)
        self._session = self._connect()
        self._released = threading.Event()
        self._keeper: Future[None] | None = None

    def take(self) -> None:
        self._session.execute(select(func.pg_advisory_lock(self._key)))

    def try_to_take(self) -> bool:
        return bool(self._session.scalar(select(func.pg_try_advisory_lock(self._key))))

    def keep(self) -> None:
        """Ping the connection so that no proxy cuts it as idle, and lock again if it is cut."""
        self._keeper = in_background(self._ping_until_released)

    def close(self) -> None:
        self._released.set()
        if self._keeper:
            wait([self._keeper], _STOP_S)  # it may be waiting for a server that has gone
        else:
            self._session.close()

    def _ping_until_released(self) -> None:
        is_ours = True
        while not self._released.wait(_PING_EVERY_S):
            try:
                if is_ours:
                    self._session.exec_driver_sql("SELECT 1")
                else:
                    is_ours = self.try_to_take()
            except SQLAlchemyError:
                is_ours = self._reconnect()
        self._session.close()

    def _reconnect(self) -> bool:
        with suppress(SQLAlchemyError):
            self._session.close()
            self._session = self._connect()
            return self.try_to_take()
        return False

    def _connect(self) -> Connection:
        session = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        session.detach()  # so that closing it ends it, and does not hand its lock to the pool
        session.exec_driver_sql(_SESSION_SETTINGS)
        return session


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met
