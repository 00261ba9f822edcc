"""What went wrong in a run."""

from typing import Any

from sqlalchemy import ColumnElement, Table, and_, func, or_, select, union

from oloproof_core.results import ErrorGroup
from oloproof_core.store.database import Store
from oloproof_core.store.executions import with_cases
from oloproof_core.store.tables import CASES, EXECUTIONS, JUDGMENTS, RunRow
from oloproof_core.vocabulary import EXCLUSIONS, EXECUTION_FAILED

_E, _J = EXECUTIONS.c, JUDGMENTS.c
_EVALUATOR_FAILED = _J.reason.not_in([*EXCLUSIONS, EXECUTION_FAILED])


def by_cause(store: Store, run: RunRow) -> list[ErrorGroup]:
    groups = [
        *_groups(store, run, EXECUTIONS, _E.cause.is_not(None), [_E.cause]),
        *_groups(store, run, JUDGMENTS, _EVALUATOR_FAILED, [_J.reason, _J.criterion]),
    ]
    return sorted(groups, key=lambda group: (-group.count, group.cause, group.criterion or ""))


def positions(store: Store, run: RunRow) -> list[int]:
    """The cases with an error or a failed check, in order of id."""
    rates = [criterion["id"] for criterion in run.criteria if criterion["is_rate"]]
    failed = or_(and_(_J.value == 0, _J.criterion.in_(rates)), _EVALUATOR_FAILED)
    troubled = union(
        select(_E.position).where(_E.run_id == run.id, _E.cause.is_not(None)),
        select(_J.position).where(_J.run_id == run.id, failed),
    )
    cases = select(CASES.c.position).where(CASES.c.suite == run.suite)
    ordered = cases.where(CASES.c.position.in_(troubled)).order_by(CASES.c.case_id)
    return [position for (position,) in store.rows(ordered)]


def _groups(
    store: Store, run: RunRow, table: Table, failed: ColumnElement[bool], keys: list[Any]
) -> list[ErrorGroup]:
    counted = select(func.count(), func.min(table.c.position), *keys)
    groups = []
    for count, position, *values in store.rows(
        counted.where(table.c.run_id == run.id, failed).group_by(*keys)
    ):
        example = select(CASES.c.case_id, table.c.detail).select_from(with_cases(run, table))
        same = (key == value for key, value in zip(keys, values, strict=True))
        example = example.where(table.c.run_id == run.id, table.c.position == position, *same)
        case_id, detail = store.rows(example.limit(1))[0]
        cause, criterion = [*values, None][:2]
        groups.append(
            ErrorGroup(
                criterion=criterion, cause=cause, count=count, example_case=case_id, detail=detail
            )
        )
    return groups
