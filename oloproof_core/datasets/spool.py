"""Values put aside for later, on disk once they outgrow a few megabytes."""

import marshal
from array import array
from tempfile import SpooledTemporaryFile
from typing import Any

_IN_MEMORY_BYTES = 8_000_000


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - closed by close()
        self._ends = array("Q", [0])

    def put(self, value: Any) -> int:
        """Returns the ticket to `get` it with. All puts come before the first get."""
        self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(value)))
        return len(self._ends) - 2

    def get(self, ticket: int) -> Any:
        start, end = self._ends[ticket : ticket + 2]
        self._file.seek(start)
        return marshal.loads(self._file.read(end - start))

    def close(self) -> None:
        self._file.close()
