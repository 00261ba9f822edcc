"""From a run's metrics to its result. Nothing here writes to the store."""

from datetime import UTC, datetime

from oloproof_core.gate.decisions import decide_all
from oloproof_core.gate.planning import plans
from oloproof_core.gate.rules import release
from oloproof_core.metrics.analysis import Measurement, measure
from oloproof_core.metrics.classifier import classifier_tables
from oloproof_core.results import CacheReport, Checkout, EarlyStop, Result, Stop
from oloproof_core.store import executions, outcomes, runs, spending
from oloproof_core.store.run import Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import Completeness, RunStatus, StopReason

UNFINISHED = Stop(
    reason=StopReason.UNFINISHED,
    message="The run was gated before every shard had been executed and judged.",
)


def decide(run: Run, measurement: Measurement | None = None) -> Result:
    """Decide a run that has ended, under its `policy` and against its `baseline`."""
    measurement = measurement or measure(run)
    row, comparison = runs.get(run.store, run.id), measurement.comparison
    stop = Stop.model_validate(row.stop) if row.stop else None
    if row.status == RunStatus.RUNNING:
        stop = UNFINISHED
    decisions = decide_all(measurement)
    action, exit_code = release(
        decisions, stop or (comparison.baseline_stop if comparison else None), run.policy
    )
    cache, early_stop = _cache_report(run, row), None
    if run.cases_needed < run.suite.size:  # calls may have gone on past the last analysis
        made = max(run.cases_needed * row.replicates, cache.reused + cache.executed)
        early_stop = EarlyStop(cases_run=run.cases_needed, calls_saved=run.n_calls - made)
    return Result(
        run_id=run.id,
        project=row.project,
        system=row.system,
        system_version=row.declared_version,
        overrides=row.overrides or {},
        git=Checkout(**row.git) if row.git else None,
        started_at=datetime.fromtimestamp(row.started_at, UTC),
        status=RunStatus(row.status),
        completeness=Completeness(row.completeness),
        release_action=action,
        exit_code=exit_code,
        confidence_level=run.policy.confidence_level,
        decisions=tuple(decisions),
        metrics=tuple(measurement.metrics),
        slices=tuple(measurement.slices),
        weak_slices=tuple(measurement.weak_slices),
        classifier=classifier_tables(measurement.frame),
        comparison=comparison,
        plans=() if stop else tuple(plans(measurement, decisions)),
        early_stop=early_stop,
        spending=spending.of_run(run.store, run.id),
        cache=cache,
        errors=tuple(outcomes.errors_by_cause(run.store, row)),
        stop=stop,
        resume_command=row.resume_command if stop else None,
        n_cases=run.suite.size,
        replicates=row.replicates,
        repeated_inputs=0 if run.suite.grouped else run.suite.repeated_inputs,
    )


def _cache_report(run: Run, row: RunRow) -> CacheReport:
    tally = executions.tally(run.store, row)
    counts = {
        "reused": tally.reused,
        "executed": tally.finished - tally.reused,
        "errors_reused": tally.errors_reused,
        "retried": tally.retried,
        "oldest_reused_at": tally.oldest_reused_at,
    }
    return CacheReport.model_validate(row.cache | counts)


def as_decided(run: Run) -> Result:
    """The result that the run ended with. One whose process died has none, and is decided now."""
    return Result.model_validate(run.row.result) if run.row.result else decide(run)
