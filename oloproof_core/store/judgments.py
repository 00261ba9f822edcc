"""Each evaluator's verdict on each execution of a run."""

import time
from collections.abc import Collection, Iterator, Sequence
from uuid import uuid4

from sqlalchemy import ColumnElement, bindparam, func, select, tuple_

from oloproof_core.jsondata import digest
from oloproof_core.records import Judgment, Usage, Verdict
from oloproof_core.store.database import AnyRow, Store, among, in_chunks
from oloproof_core.store.executions import experiments_of
from oloproof_core.store.tables import EXECUTIONS, JUDGMENTS, RunRow
from oloproof_core.vocabulary import SECRET_IN_ANSWER

_E, _J = EXECUTIONS.c, JUDGMENTS.c
_FEW = 2000
_OF_A_CRITERION = select(_J.position, _J.replicate, _J.value, _J.reason, _J.positive).where(
    _J.run_id == bindparam("run_id"), _J.criterion == bindparam("criterion")
)


def add(store: Store, run: RunRow, judgments: Sequence[Judgment]) -> None:
    run_id, now = run.id, time.time()
    rows = [
        {
            "run_id": run_id,
            "criterion": criterion,
            "position": position,
            "replicate": replicate,
            "value": verdict.value,
            "reason": verdict.reason,
            "detail": verdict.detail,
            "positive": verdict.positive,
            **verdict.usage._asdict(),
            "digest": digest(key, verdict.value, verdict.reason),
            "cache_key": (experiments_of(key) if run.experiment else key) if reusable else None,
            "judged_at": now,
        }
        for criterion, position, replicate, verdict, key, reusable in judgments
    ]
    store.add_rows(JUDGMENTS, rows)


def drop_unanswered(store: Store, run: RunRow, positions: Sequence[int]) -> None:
    """Remove verdicts whose answers have left the run."""
    executed = select(_E.position).where(
        _E.run_id == run.id, _E.position == _J.position, _E.replicate == _J.replicate
    )
    set_aside(store, run, positions, ~executed.correlate(JUDGMENTS).exists())


def set_aside(
    store: Store, run: RunRow, positions: Sequence[int], *only: ColumnElement[bool]
) -> None:
    """Take the verdicts on these cases out of the run. Cacheable ones stay in the cache."""
    for some in in_chunks(positions):
        which = *_on(run, some), *only
        paid_for = JUDGMENTS.update().where(*which, _J.cache_key.is_not(None))
        store.write(paid_for.values(run_id=f"{run.id}/{uuid4().hex}"))
        store.write(JUDGMENTS.delete().where(*which))


def drop(store: Store, run: RunRow, positions: Sequence[int]) -> None:
    """Take out the verdicts on a few cases, so that they are judged again."""
    store.write(JUDGMENTS.delete().where(*_on(run, positions)))


def drop_on_leaks(store: Store, run: RunRow) -> list[int]:
    """Remove the verdicts on cases that leaked a credential, and return their positions."""
    leaks = select(_E.position, _E.replicate).where(
        _E.run_id == run.id, _E.cause == SECRET_IN_ANSWER
    )
    positions = sorted({position for position, _ in store.rows(leaks)})
    for some in in_chunks(positions):
        on_a_leak = tuple_(_J.position, _J.replicate).in_(leaks.where(among(_E.position, some)))
        store.write(JUDGMENTS.delete().where(*_on(run, some), on_a_leak))
    return positions


def cached(store: Store, keys: Collection[str], experiments: bool = False) -> dict[str, Verdict]:
    """The newest verdict under each key that has one. An experiment's are only for another."""
    stored_as = {key: key for key in keys} | {experiments_of(k): k for k in keys if experiments}
    found = select(_J.cache_key, _J.value, _J.detail, *(_J[name] for name in Usage._fields)).where(
        _J.cache_key.in_(stored_as)
    )
    rows = store.rows(found.order_by(_J.judged_at))
    return {
        stored_as[key]: Verdict(value, detail=detail, usage=Usage(*usage))
        for key, value, detail, *usage in rows
    }


def of_cases(store: Store, run: RunRow, positions: Sequence[int]) -> Sequence[AnyRow]:
    verdicts = select(_J.criterion, _J.position, _J.replicate, _J.value, _J.reason, _J.detail)
    return store.rows(verdicts.where(*_on(run, positions)))


def of_criterion(
    store: Store, run: RunRow, criterion: str, most: int
) -> Iterator[Sequence[AnyRow]]:
    """In batches. If there can be at `most` a few, they are read without opening a cursor."""
    key = {"run_id": run.id, "criterion": criterion}
    if most > _FEW:
        return store.batches(_OF_A_CRITERION, **key)
    return filter(None, [store.rows(_OF_A_CRITERION, **key)])


def models(store: Store, run: RunRow, criterion: str) -> list[str]:
    """Return the models that gave this criterion's verdicts."""
    served = select(_J.model).distinct().where(_J.run_id == run.id, _J.criterion == criterion)
    return sorted(model for (model,) in store.rows(served.where(_J.value.is_not(None))) if model)


def count(store: Store, run: RunRow, positions: Sequence[int] | None = None) -> int:
    """Return how many executions the criterion with the fewest verdicts has judged."""
    which = [_J.run_id == run.id] if positions is None else _on(run, positions)
    counts = store.rows(select(func.count()).where(*which).group_by(_J.criterion))
    return int(min(counts)[0]) if len(counts) == len(run.criteria) else 0


def _on(run: RunRow, positions: Sequence[int]) -> list[ColumnElement[bool]]:
    # Naming the criteria lets the primary key find the positions.
    criteria = _J.criterion.in_([criterion["id"] for criterion in run.criteria])
    return [_J.run_id == run.id, criteria, among(_J.position, positions)]
