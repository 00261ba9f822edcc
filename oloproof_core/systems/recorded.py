"""A system that replays answers from a file."""

from pathlib import Path

from oloproof_core.config.limits import Limits
from oloproof_core.datasets.rows import read_rows
from oloproof_core.datasets.spool import Spool
from oloproof_core.errors import CallFailed, ConfigError
from oloproof_core.jsondata import digest
from oloproof_core.records import Answer, Call, Usage
from oloproof_core.scrubbing import Scrubber
from oloproof_core.systems.base import System, make_answer

_FIELDS = frozenset({"case_id", "output", "artifacts", "usage"})


class RecordedSystem(System):
    is_live = False

    def __init__(self, path: Path, limits: Limits) -> None:
        self._spool = Spool()
        self._tickets: dict[str, int | None] = {}
        digests = []
        for row in read_rows(path, limits):
            row.require(["case_id", "output"], _FIELDS)
            case_id, output = row.name("case_id"), row.data["output"]
            if case_id is None or case_id in self._tickets:
                raise row.error(f"each row needs a case_id of its own, and {case_id!r} is not.")
            extras = [row.data.get(field) or {} for field in ("artifacts", "usage")]
            if not all(isinstance(extra, dict) for extra in extras):
                raise row.error("'artifacts' and 'usage' should be objects.")
            answer = make_answer(output, *extras)
            flat = (*answer[:2], *answer.usage)
            self._tickets[case_id] = None if output is None else self._spool.put(flat)
            digests.append(digest(case_id, *flat))
        if not digests:
            raise ConfigError(f"{path}: there are no answers in this file.")
        self.identity = {"answers": digest(*sorted(digests))}
        self.scrubber = Scrubber()

    async def _answer(self, call: Call) -> Answer:
        if (ticket := self._tickets.get(call.case_id)) is None:
            raise CallFailed("not_recorded", "the file of answers has no output for this case id")
        output, artifacts, *usage = self._spool.get(ticket)
        return Answer(output, artifacts, Usage(*usage))

    async def close(self) -> None:
        self._spool.close()
