"""Named locks that end with their process. A RUNNING run whose lock is free has died."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
