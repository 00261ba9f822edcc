"""Runs: starting, ending and finding them."""

import math
import re
import time
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from sqlalchemy import bindparam, select

from oloproof_core.config.overrides import of_the_system
from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import canonical, digest
from oloproof_core.results import Pushed, Result, Stop
from oloproof_core.store.database import AnySelect, Store
from oloproof_core.store.tables import RUNS, RunRow
from oloproof_core.vocabulary import IMPORTED, Completeness, Experiment, RunStatus, StopReason

_LATEST = re.compile(r"(latest|monitor)(?:~([0-9]{1,9}))?")
_EXISTS = select(RUNS.c.id).where(RUNS.c.id == bindparam("id"))
_DIED = Stop(reason=StopReason.PROCESS_DIED, message="The run's process died before it finished.")


def is_imported(run: RunRow) -> bool:
    """By its criteria, which a push and a bundle carry whatever `egress:` says."""
    return any(each["type"] == IMPORTED for each in run.criteria)


def is_unmerged(git: dict[str, Any] | None) -> bool:
    """Whether a run's checkout is known to be off the default branch."""
    return (git or {}).get("is_default_branch") is False


def add(store: Store, run: RunRow) -> None:
    store.write(RUNS.insert(), [run.model_dump()])


def update(store: Store, run_id: str, **values: Any) -> None:
    store.write(RUNS.update().where(RUNS.c.id == run_id).values(**values))


def mark_stopped(store: Store, run_id: str, stop: Stop) -> None:
    _end(store, run_id, status=stop.reason.status, stop=stop.model_dump(mode="json"))


def mark_complete(store: Store, run_id: str, status: RunStatus) -> None:
    _end(store, run_id, status=status, completeness=Completeness.COMPLETE)


def _end(store: Store, run_id: str, **values: Any) -> None:
    """End a run, unless it has ended already."""
    still_running = RUNS.update().where(RUNS.c.id == run_id, RUNS.c.status == RunStatus.RUNNING)
    store.write(still_running.values(finished_at=time.time(), **values))


def running(store: Store) -> list[str]:
    return [id for (id,) in store.rows(select(RUNS.c.id).where(RUNS.c.status == RunStatus.RUNNING))]


def mark_dead_runs(store: Store) -> None:
    """Mark as stopped each RUNNING run whose process no longer holds its lock."""
    for run_id in running(store):
        if not store.locks.is_held(run_id):
            mark_stopped(store, run_id, _DIED)
            store.locks.discard(run_id)


def save_result(store: Store, result: Result) -> None:
    update(store, result.run_id, **columns_of(result))


def columns_of(result: Result) -> dict[str, Any]:
    document = result.model_dump(mode="json")
    return {"result": document, "digest": digest(canonical(document))}


def get(store: Store, run_id: str) -> RunRow:
    return store.matching(RunRow, id=run_id)[0]


def exists(store: Store, run_id: str) -> bool:
    return bool(store.rows(_EXISTS, id=run_id))


def recent(
    store: Store, project: str, limit: int, skip: int = 0, experiments: bool = False
) -> list[RunRow]:
    # Sorting whole rows would read every result in the store.
    newest = _newest_first(project, experiments).with_only_columns(RUNS.c.id)
    page = RUNS.c.id.in_(newest.limit(limit).offset(skip).correlate(None))
    return _fetch(store, select(RUNS).where(page).order_by(RUNS.c.started_at.desc()))


def ids(store: Store, project: str, experiment: Experiment | None = None) -> list[str]:
    """Of the release runs, or of one kind of experiment, newest first."""
    found = _newest_first(project, experiments=True).where(RUNS.c.experiment == experiment)
    return [id for (id,) in store.rows(found.with_only_columns(RUNS.c.id))]


def names(store: Store, project: str) -> list[tuple[str, str | None, str | None]]:
    """The id, version and kind of experiment of every run, newest first."""
    columns = RUNS.c.id, RUNS.c.declared_version, RUNS.c.experiment
    listed = _newest_first(project, experiments=True).with_only_columns(*columns)
    return [(id, version, experiment) for id, version, experiment in store.rows(listed)]


def earlier_attempts(store: Store, run: RunRow) -> list[RunRow]:
    """The partial runs, newest first, that the same flow run made since its last complete one."""
    if run.flow_run_id is None:
        return []
    same = _newest_first(run.project).where(RUNS.c.flow_run_id == run.flow_run_id)
    attempts = _fetch(store, same.where(RUNS.c.id != run.id))
    return list(takewhile(lambda each: each.completeness == Completeness.PARTIAL, attempts))


def of_same_system(store: Store, run: RunRow) -> Iterator[RunRow]:
    """The other runs of its system version, newest first."""
    same = RUNS.c.system_version == run.system_version, RUNS.c.id != run.id
    return _one_by_one(store, _newest_first(run.project).where(*same))


def pin(store: Store, project: str, run_id: str | None) -> None:
    store.write(
        RUNS.update().where(RUNS.c.project == project).values(pinned=RUNS.c.id == (run_id or ""))
    )


def forget_baseline(store: Store, run_id: str) -> None:
    store.write(RUNS.update().where(RUNS.c.baseline_id == run_id).values(baseline_id=None))


def pinned(store: Store, project: str) -> RunRow | None:
    return next(iter(_fetch(store, _newest_first(project).where(RUNS.c.pinned))), None)


def history(
    store: Store,
    project: str,
    before: float | None = None,
    status: RunStatus | None = None,
    since: float | None = None,
) -> Iterator[RunRow]:
    """The runs that have a result, oldest first. Those `since` a time are taken to be few."""
    matching = _with_results(project, before).where(RUNS.c.started_at >= (since or 0))
    if status:
        matching = matching.where(RUNS.c.status == status)
    oldest_first = matching.order_by(None).order_by(RUNS.c.started_at)
    return iter(_fetch(store, oldest_first)) if since else _one_by_one(store, oldest_first)


def last_receipt(store: Store, project: str) -> Pushed | None:
    found = _newest_first(project).where(RUNS.c.pushed).with_only_columns(RUNS.c.receipt)
    return next((Pushed(**receipt) for (receipt,) in store.rows(found) if receipt), None)


def last_decided(store: Store, project: str, before: float | None, limit: int) -> list[RunRow]:
    return _fetch(store, _with_results(project, before).limit(limit))


def last_nights(
    store: Store, project: str, like: RunRow | None, limit: int, complete: bool = False
) -> list[RunRow]:
    """Those before the run `like`, of the same system. With no run, of the project file's."""
    nights = _with_results(project, like.started_at if like else None).where(RUNS.c.nightly)
    whole = RUNS.c.completeness == Completeness.COMPLETE
    rows = _one_by_one(store, nights.where(whole) if complete else nights)
    overrides = of_the_system(like.overrides if like else None)
    return list(islice((row for row in rows if of_the_system(row.overrides) == overrides), limit))


def last_monitored(
    store: Store, project: str, before: float | None, limit: int, complete: bool = False
) -> list[RunRow]:
    """The monitor runs that have a result, newest first."""
    found = _monitor_runs(project).where(RUNS.c.digest.is_not(None))
    found = found.where(RUNS.c.started_at < (before or math.inf))
    whole = RUNS.c.completeness == Completeness.COMPLETE
    return _fetch(store, (found.where(whole) if complete else found).limit(limit))


def find(
    store: Store,
    project: str,
    name: str,
    running: bool = False,
    version: str | None = None,
    experiments: bool = False,
) -> RunRow:
    """Find a run by its id, a unique part of it, `latest` or `latest~N`.

    `version` limits the search to runs of that system version. An experiment is never `latest`,
    and is refused unless `experiments` allows it. `monitor` and `monitor~N` name monitor runs.
    """
    latest = _LATEST.fullmatch(name)
    listed = _newest_first(project, experiments=not latest)
    if latest and latest[1] == Experiment.MONITOR:
        listed = _monitor_runs(project)
    if version is not None:
        listed = listed.where(RUNS.c.declared_version == version.strip())
    if latest:
        matching = listed.offset(int(latest[2] or 0)).limit(1)
    else:
        matching = listed.where(RUNS.c.id.contains(name, autoescape=True)).limit(5)
    found = _fetch(store, matching) if name and name.isprintable() else []
    if len(found) > 1:
        raise ConfigError(f"{name!r} could mean {', '.join(run.id for run in found)}.")
    if found and found[0].status == RunStatus.RUNNING and not running:
        raise ConfigError(f"The run {found[0].id} is still running. Try again when it has ended.")
    if not found:
        of_version = "" if version is None else f" of the system version {version!r}"
        is_monitor = latest and latest[1] == Experiment.MONITOR
        maker = "`oloproof monitor`" if is_monitor else "`oloproof run` or `oloproof import`"
        raise ConfigError(
            f"The project {project!r} has no run {name!r}{of_version}. "
            f"`oloproof runs` lists its runs and {maker} makes one."
        )
    if found[0].experiment and not experiments:
        raise ConfigError(
            f"{found[0].id} was made by `oloproof {found[0].experiment}`, so it decides nothing. "
            "`oloproof run` makes a run that does."
        )
    return found[0]


def _newest_first(project: str, experiments: bool = False) -> AnySelect:
    listed = select(RUNS).where(RUNS.c.project == project, ~RUNS.c.pruned)
    listed = listed if experiments else listed.where(RUNS.c.experiment.is_(None))
    return listed.order_by(RUNS.c.started_at.desc())


def _monitor_runs(project: str) -> AnySelect:
    return _newest_first(project, experiments=True).where(RUNS.c.experiment == Experiment.MONITOR)


def _with_results(project: str, before: float | None) -> AnySelect:
    earlier = RUNS.c.started_at < (before or time.time())
    return _newest_first(project).where(RUNS.c.digest.is_not(None), earlier)


def _fetch(store: Store, statement: AnySelect) -> list[RunRow]:
    return store.load(RunRow, statement)


def _one_by_one(store: Store, statement: AnySelect) -> Iterator[RunRow]:
    """Each row is read only when it is asked for."""
    return (get(store, run_id) for (run_id,) in store.rows(statement.with_only_columns(RUNS.c.id)))
