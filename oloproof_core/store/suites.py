"""Suites and their cases."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from oloproof_core.datasets.suite import Suite
from oloproof_core.jsondata import digest
from oloproof_core.records import Case
from oloproof_core.store.database import PAGE_BYTES, Store
from oloproof_core.store.tables import CASES, SUITES, SuiteRow

_IDS = select(CASES.c.case_id).where(
    CASES.c.suite == bindparam("suite"), CASES.c.position.in_(bindparam("positions"))
)


def is_held(store: Store, suite: str) -> bool:
    return bool(store.rows(select(SUITES.c.digest).where(SUITES.c.digest == suite)))


def save(store: Store, suite: Suite) -> None:
    if is_held(store, suite.digest):
        return
    for rows in _batches(suite):
        store.add_rows(CASES, rows)
    finish(store, SuiteRow(**{name: getattr(suite, name) for name in SuiteRow.model_fields}))


def finish(store: Store, summary: SuiteRow) -> None:
    store.write(store.insert(SUITES).on_conflict_do_nothing(), [summary.model_dump()])


def discard(store: Store, suite: str) -> None:
    store.write(SUITES.delete().where(SUITES.c.digest == suite))
    store.write(CASES.delete().where(CASES.c.suite == suite))


def note_duplicates(store: Store, suite: str, duplicates: Sequence[tuple[int, int]]) -> None:
    """Record which cases are duplicates, only once, so that a later push cannot hide them."""
    if get(store, suite).duplicates is None:
        store.write(SUITES.update().where(SUITES.c.digest == suite).values(duplicates=duplicates))


def get(store: Store, suite: str) -> SuiteRow:
    return store.matching(SuiteRow, digest=suite)[0]


def position_of(store: Store, suite: str, case_id: str) -> int | None:
    rows = store.rows(
        select(CASES.c.position).where(CASES.c.suite == suite, CASES.c.case_id == case_id)
    )
    return rows[0].position if rows else None


def case_ids(store: Store, suite: str, positions: Sequence[int]) -> tuple[str, ...]:
    found = store.rows(_IDS, suite=suite, positions=list(positions)) if positions else ()
    return tuple(sorted(case_id for (case_id,) in found))


def column(store: Store, suite: str, field: str) -> Iterator[Any]:
    """One field of every case, in order of position."""
    cells = select(CASES.c["meta" if field == "metadata" else field]).where(CASES.c.suite == suite)
    return (cell for rows in store.batches(cells.order_by(CASES.c.position)) for (cell,) in rows)


def cases(store: Store, suite: str) -> Iterator[Case]:
    whole = select(CASES.c.position, *(CASES.c[name] for name in Case._fields))
    for page in store.pages(whole.where(CASES.c.suite == suite), [CASES.c.position]):
        yield from (Case._make(row[1:]) for row in page)


def pair(store: Store, new: str, old: str, whole_case: bool) -> list[tuple[int, int, bool]]:
    """For each id in both suites: its two positions, and whether the case is unchanged."""
    compared = [CASES.c.digest] if whole_case else [CASES.c.key, CASES.c.expected]

    def fingerprints(suite: str) -> Iterator[tuple[str, int, str]]:
        cases = select(CASES.c.position, CASES.c.case_id, *compared).where(CASES.c.suite == suite)
        for page in store.pages(cases, [CASES.c.position]):
            yield from ((case_id, position, digest(*rest)) for position, case_id, *rest in page)

    before = {case_id: (position, content) for case_id, position, content in fingerprints(old)}
    return [
        (position, before[case_id][0], before[case_id][1] == content)
        for case_id, position, content in fingerprints(new)
        if case_id in before
    ]


def _batches(suite: Suite) -> Iterable[list[dict[str, Any]]]:
    rows, size = [], 0
    for position, case in enumerate(suite):
        rows.append({"suite": suite.digest, "position": position, **case._asdict()})
        size += 500 + len(case.input) + len(case.expected) + len(case.meta)
        if size > PAGE_BYTES or position == suite.size - 1:
            yield rows
            rows, size = [], 0
