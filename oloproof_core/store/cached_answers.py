"""The answer cache: pointers to the answers and errors of earlier runs of a system version."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import and_, func, literal, select

from oloproof_core.records import EvaluatorContext
from oloproof_core.store.database import AnySelect, Store, among, in_chunks
from oloproof_core.store.executions import evidence_columns, experiments_of, leaks_of
from oloproof_core.store.tables import CACHED_ANSWERS, CASES, EXECUTIONS, RUNS, RunRow
from oloproof_core.vocabulary import SECRET_IN_ANSWER

_A, _C, _E = CACHED_ANSWERS.c, CASES.c, EXECUTIONS.c


_USAGE = ("latency_ms", "ttft_ms", "input_tokens", "output_tokens")

Usage = dict[str, Any]


class Cached(NamedTuple):
    evidence: EvaluatorContext
    usage: Usage


def sample(
    store: Store, run: RunRow, size: int, from_runs: Sequence[str] | None = None
) -> list[tuple[int, int]]:
    """The positions and replicates of some answers that this run could reuse, drawn at random."""
    pointers = select(_C.position, _A.replicate).select_from(_pointed_to(run))
    if from_runs is not None:
        pointers = pointers.where(_A.run_id.in_(from_runs))
    drawn = store.rows(pointers.order_by(func.random()).limit(size))
    return [(position, replicate) for position, replicate in drawn]


def count(store: Store, run: RunRow) -> int:
    return int(store.rows(select(func.count()).select_from(_pointed_to(run)))[0][0])


def source_runs(store: Store, system_version: str) -> list[str]:
    """The runs that got this version's cached answers."""
    sources = select(_A.run_id).where(_A.system_version == system_version).distinct()
    return [run_id for (run_id,) in store.rows(sources)]


def reusers(store: Store, run_id: str) -> list[str]:
    """The stored runs that hold answers which this one got."""
    holders = select(_E.run_id).where(_E.source_run_id == run_id)
    return [each for (each,) in store.rows(select(RUNS.c.id).where(RUNS.c.id.in_(holders)))]


def read(store: Store, run: RunRow, position: int, replicate: int) -> Cached | None:
    columns = evidence_columns(EXECUTIONS, EXECUTIONS).add_columns(*(_E[name] for name in _USAGE))
    statement = _cached(run, columns).where(_C.position == position, _A.replicate == replicate)
    for row in store.rows(statement):
        split = len(EvaluatorContext._fields)
        return Cached(
            EvaluatorContext._make(row[:split]), dict(zip(_USAGE, row[split:], strict=True))
        )
    return None


def link(store: Store, run: RunRow, size: int, *versions: str) -> None:
    """Add every cached answer for the suite's `size` cases to the run, without copying content.

    Of those that several `versions` hold for one call, the newest is taken.
    """
    own = {"run_id": literal(run.id), "position": _C.position}
    copied = {c.name: c for c in _E if c.name not in (*own, "output", "artifacts")}
    columns = own | copied
    for some in in_chunks(range(size)):
        answers = _cached(run, select(*columns.values()), *versions).where(among(_C.position, some))
        if len(versions) > 1:
            answers = answers.order_by(_E.answered_at.desc())
        insert = store.insert(EXECUTIONS).from_select(list(columns), answers)
        store.write(insert.on_conflict_do_nothing())


def link_for_an_experiment(store: Store, run: RunRow, size: int) -> None:
    """Add the newest answers of releases and experiments. After an error, it is asked again."""
    link(store, run, size, run.system_version, experiments_of(run.system_version))
    errors = _E.cause.is_not(None), _E.cause != SECRET_IN_ANSWER, _E.source_run_id != run.id
    store.write(EXECUTIONS.delete().where(_E.run_id == run.id, *errors))


def link_leaks(store: Store, run: RunRow, size: int) -> None:
    """Add this version's credential leaks to the run, so that no cache mode can retry them away."""
    version = leaks_of(run.system_version)
    if store.rows(select(_A.run_id).where(_A.system_version == version).limit(1)):
        link(store, run, size, version)


def forget(store: Store, system_version: str, except_from: Sequence[str] = ()) -> None:
    """Drop this version's answers from the cache, except those from the runs in `except_from`."""
    stale = _A.system_version == system_version, _A.run_id.not_in(except_from)
    # Lock rows in the order that runs write them, so that PostgreSQL cannot deadlock.
    locked = select(_A.case_key).where(*stale).order_by(_A.case_key, _A.replicate).with_for_update()
    store.write(CACHED_ANSWERS.delete().where(*stale, _A.case_key.in_(locked.correlate(None))))


def _pointed_to(run: RunRow, *versions: str) -> Any:
    same_call = and_(_A.system_version.in_(versions or [run.system_version]), _A.case_key == _C.key)
    in_this_run = and_(_C.suite == run.suite, _A.replicate < run.replicates)
    return CASES.join(CACHED_ANSWERS, and_(same_call, in_this_run))


def _cached(run: RunRow, columns: AnySelect, *versions: str) -> AnySelect:
    target = and_(_E.run_id == _A.run_id, _E.position == _A.position, _E.replicate == _A.replicate)
    return columns.select_from(_pointed_to(run, *versions).join(EXECUTIONS, target))
