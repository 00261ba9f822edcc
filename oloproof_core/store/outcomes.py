"""Each case of a run with all that came of it, in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import and_, func, null, select

from oloproof_core.store import judgments
from oloproof_core.store.database import Store, among, in_chunks
from oloproof_core.store.executions import SOURCE, is_source
from oloproof_core.store.tables import CASES, EXECUTIONS, RunRow

_C, _E = CASES.c, EXECUTIONS.c

Verdicts = dict[str, tuple[float | None, str | None, str | None]]  # value, reason and detail


class Outcome(NamedTuple):
    """Of one replicate. A case that was never executed has one, with no status."""

    position: int
    replicate: int
    case_id: str
    status: str | None
    cause: str | None
    attempts: int | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    model: str | None
    digest: str | None
    source_run_id: str | None
    detail: str | None
    input: str | None
    expected: str | None
    meta: str | None
    output: str | None
    artifacts: str | None
    verdicts: Verdicts


def of_cases(
    store: Store, run: RunRow, positions: Sequence[int], content: bool = True
) -> Iterator[Outcome]:
    key = _C.position, func.coalesce(_E.replicate, 0)
    texts = _E.detail, _C.input, _C.expected, _C.meta, SOURCE.c.output, SOURCE.c.artifacts
    joined = CASES.outerjoin(EXECUTIONS, and_(_E.run_id == run.id, _E.position == _C.position))
    statement = select(
        *key,
        _C.case_id,
        *(_E[name] for name in Outcome._fields[3:12]),
        *(text if content else null().label(text.name) for text in texts),
    ).select_from(joined.outerjoin(SOURCE, is_source()) if content else joined)
    for some in in_chunks(positions):
        verdicts: dict[tuple[int, int], Verdicts] = defaultdict(dict)
        for criterion, position, replicate, *verdict in judgments.of_cases(store, run, some):
            verdicts[position, replicate][criterion] = tuple(verdict)
        wanted = statement.where(_C.suite == run.suite, among(_C.position, some))
        for page in store.pages(wanted, key):
            yield from (Outcome._make((*row, verdicts[row[0], row[1]])) for row in page)
