"""Checking a run's records, from a push or a bundle, into a store. They are never cached."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Table, distinct, func, select

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import encode
from oloproof_core.metrics.values import ends_of
from oloproof_core.push.protocol import MAX_CALLS, MAX_VERDICTS, Part, RunRecord
from oloproof_core.results import Stop
from oloproof_core.store import executions, judgments, runs, spending, suites
from oloproof_core.store.database import Store
from oloproof_core.store.tables import CASES, EXECUTIONS, JUDGMENTS, SPENDING, RunRow, SuiteRow
from oloproof_core.vocabulary import Completeness, RunStatus, StopReason

_BLANK_CASE = {"input": "null", "expected": "null", "meta": "{}"}
_INCOMPLETE = Stop(
    reason=StopReason.UNFINISHED, message="The pushed records do not cover the suite."
)


def require_within_limits(run: RunRecord) -> None:
    calls = run.result.n_cases * run.replicates
    if calls > MAX_CALLS:
        raise ConfigError(f"A run may have {MAX_CALLS:,} calls at most.")
    if calls * len(run.criteria) > MAX_VERDICTS:
        raise ConfigError(f"A run may have {MAX_VERDICTS:,} verdicts at most (calls x criteria).")


def add_cases(store: Store, suite: str, part: Part) -> None:
    _insert(store, CASES, part.cases, suite=suite, **_BLANK_CASE)


def add_results(store: Store, run: RunRecord, part: Part) -> None:
    for record in (*part.executions, *part.judgments):
        if record["position"] >= run.result.n_cases or record["replicate"] >= run.replicates:
            raise ConfigError("A record lies outside the run's cases.")
    ranges = {spec.id: (*ends_of(spec), spec.is_rate) for spec in run.criteria}
    for judgment in part.judgments:
        if judgment["criterion"] not in ranges:
            raise ConfigError("A verdict names a criterion that the run lacks.")
        (low, high, is_rate), value = ranges[judgment["criterion"]], judgment.get("value")
        if value is not None and not (value in (0, 1) if is_rate else _within(value, low, high)):
            raise ConfigError("A verdict lies outside its criterion's range.")
    answers = (
        {"source_position": each["position"], **_spans(each.get("span_names")), **each}
        for each in part.executions
    )
    _insert(store, EXECUTIONS, answers, run_id=run.id, source_run_id=run.id)
    _insert(store, JUDGMENTS, part.judgments, run_id=run.id)


def discard_records(store: Store, run_id: str) -> None:
    for table in (EXECUTIONS, JUDGMENTS, SPENDING):
        store.write(table.delete().where(table.c.run_id == run_id))


def make_run(store: Store, run: RunRecord, suite: str, hidden: bool = False) -> None:
    """Write the run's row. That comes last, so that an incomplete run is never visible."""
    reported, size = run.result, run.result.n_cases
    suites.finish(store, _summary(store, suite, size, reported.repeated_inputs))
    if run.duplicates:
        if max(map(max, run.duplicates)) >= size:
            raise ConfigError("A duplicate lies outside the run's cases.")
        suites.note_duplicates(store, suite, run.duplicates)
    row = RunRow(
        **run.model_dump(mode="json", exclude={"result", "duplicates"}),
        suite=suite,
        pruned=hidden,
        status=RunStatus.DECIDED,
        completeness=Completeness.COMPLETE,
        cache=reported.cache.model_dump(mode="json"),
    )
    needed = (run.early_stopping and run.early_stopping.stopped_after) or size
    done = min(judgments.count(store, row), executions.tally(store, row).finished)
    if stop := run.stop or (_INCOMPLETE if done < needed * run.replicates else None):
        row.stop, row.status = stop.model_dump(mode="json"), stop.reason.status
        row.completeness = Completeness.PARTIAL
    elif needed < size:
        row.status = RunStatus.DECIDED_EARLY
    spending.put(store, run.id, reported.spending)
    runs.add(store, row)


def _summary(store: Store, suite: str, size: int, repeated_inputs: int) -> SuiteRow:
    c = CASES.c
    counts = func.count(), func.count(distinct(c.case_id)), func.max(c.position) + 1
    marks = func.count(c.group_id), func.count(c.time_order)
    *sizes, grouped, ordered = store.rows(select(*counts, *marks).where(c.suite == suite))[0]
    if set(sizes) != {size} or not {grouped, ordered} <= {0, size}:
        raise ConfigError("The cases do not make up the suite that the manifest describes.")
    shape: dict[str, Any] = {"grouped": bool(grouped), "time_ordered": bool(ordered)}
    return SuiteRow(digest=suite, size=size, repeated_inputs=repeated_inputs, **shape)


def _within(value: float, low: float, high: float) -> bool:
    return low - 1e-9 <= value <= high + 1e-9


def _spans(names: list[str] | None) -> dict[str, str]:
    return {"artifacts": encode({"span_names": names})} if names else {}


def _insert(store: Store, table: Table, records: Iterable[Mapping[str, Any]], **given: Any) -> None:
    blank = dict.fromkeys(table.c.keys()) | given
    rows = [{name: each.get(name, other) for name, other in blank.items()} for each in records]
    store.add_rows(table, rows)
