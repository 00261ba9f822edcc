from collections.abc import Sequence
from datetime import UTC, datetime

from oloproof_core.gate.release import release
from oloproof_core.gate.rules import decide
from oloproof_core.results import CacheReport, Metric, Result, Stop
from oloproof_core.runs.stored import Run
from oloproof_core.store import executions, failures, judgments, runs
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import Completeness, RunStatus, StopReason

_UNFINISHED = Stop(
    reason=StopReason.UNFINISHED,
    message="The run was gated before every shard had been executed and judged.",
)


def gate(run: Run, metrics: Sequence[Metric]) -> Result:
    """Decide the release. A run that has no result yet ends here, with this one."""
    row = _row_at_the_end(run)
    stop = Stop.model_validate(row.stop) if row.stop else None
    by_id = {metric.id: metric for metric in metrics}
    decisions = tuple(decide(rule, by_id[rule.metric], run.policy) for rule in run.policy.rules)
    action, exit_code = release([each.state for each in decisions], stop, run.policy)
    result = Result(
        run_id=run.id,
        project=row.project,
        system=row.system,
        system_version=row.declared_version,
        started_at=datetime.fromtimestamp(row.started_at, UTC),
        status=stop.reason.status if stop else RunStatus.DECIDED,
        completeness=Completeness.PARTIAL if stop else Completeness.COMPLETE,
        release_action=action,
        exit_code=exit_code,
        confidence_level=run.policy.confidence_level,
        decisions=decisions,
        metrics=tuple(metrics),
        cache=_cache_report(run, row),
        errors=tuple(failures.by_cause(run.store, row)),
        stop=stop,
        n_cases=run.suite.size,
        replicates=row.replicates,
        repeated_inputs=run.suite.repeated_inputs,
    )
    if run.is_ours and row.result is None:
        runs.save_result(run.store, result)
    return result


def _row_at_the_end(run: Run) -> RunRow:
    """The store has the last word on whether a run is complete."""
    row = runs.get(run.store, run.id)
    if row.status != RunStatus.RUNNING:
        return row
    if judgments.count(run.store, row) == run.n_calls * len(run.criteria):
        runs.mark_complete(run.store, run.id)
    else:
        runs.mark_stopped(run.store, run.id, _UNFINISHED)
    return runs.get(run.store, run.id)


def _cache_report(run: Run, row: RunRow) -> CacheReport:
    tally = executions.tally(run.store, row)
    counts = {
        "reused": tally.reused,
        "executed": tally.finished - tally.reused,
        "oldest_reused_at": tally.oldest_reused_at,
    }
    return CacheReport.model_validate(row.cache | counts)
