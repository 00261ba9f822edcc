"""Named locks that end with their process. A RUNNING run whose lock is free has died."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Engine, func, select

OPENING = "opening"  # held while records are stored that no run names yet, and while pruning


class FileLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        from filelock import FileLock  # not needed just to read a store

        with FileLock(self._folder / name, thread_local=False):
            yield

    def is_held(self, name: str) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._folder / name, blocking=False):
                return False
        except Timeout:
            return True

    def discard(self, name: str) -> None:
        """For a name that will never be locked again."""
        with suppress(OSError):
            (self._folder / name).unlink()


class AdvisoryLocks:
    """PostgreSQL frees these when the connection ends, on whichever machine it was."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        with self._session() as session:
            session.execute(select(func.pg_advisory_lock(func.hashtextextended(name, 0))))
            yield

    def is_held(self, name: str) -> bool:
        attempt = func.pg_try_advisory_xact_lock_shared(func.hashtextextended(name, 0))
        with self._engine.connect() as connection:
            return not connection.scalar(select(attempt))

    def discard(self, name: str) -> None:
        pass

    def _session(self) -> Connection:
        session = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        session.detach()  # so that closing it ends it, and does not hand its lock to the pool
        return session
