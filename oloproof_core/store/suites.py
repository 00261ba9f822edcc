"""Suites and their cases."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select

from oloproof_core.datasets.suite import Suite
from oloproof_core.store.database import PAGE_BYTES, Store
from oloproof_core.store.tables import CASES, SUITES, SuiteRow


def save(store: Store, suite: Suite) -> None:
    if store.rows(select(SUITES.c.digest).where(SUITES.c.digest == suite.digest)):
        return
    for rows in _batches(suite):
        store.write(store.insert(CASES).on_conflict_do_nothing(), rows)
    summary = {name: getattr(suite, name) for name in SuiteRow.model_fields}
    store.write(store.insert(SUITES).on_conflict_do_nothing(), [summary])


def get(store: Store, digest: str) -> SuiteRow:
    return SuiteRow(**store.rows(select(SUITES).where(SUITES.c.digest == digest))[0]._mapping)


def position_of(store: Store, suite: str, case_id: str) -> int | None:
    rows = store.rows(
        select(CASES.c.position).where(CASES.c.suite == suite, CASES.c.case_id == case_id)
    )
    return rows[0].position if rows else None


def _batches(suite: Suite) -> Iterable[list[dict[str, Any]]]:
    rows, size = [], 0
    for position, case in enumerate(suite):
        rows.append({"suite": suite.digest, "position": position, **case._asdict()})
        size += 500 + len(case.input) + len(case.expected) + len(case.meta)
        if size > PAGE_BYTES or position == suite.size - 1:
            yield rows
            rows, size = [], 0
