"""Reusing stored answers in a run, as far as its cache mode and its system version allow."""

import secrets

from oloproof_core.engine.concurrency import had_varying_load, reads_times
from oloproof_core.engine.context import RunContext
from oloproof_core.engine.rejudge import rejudge_baseline
from oloproof_core.engine.spot_check import SpotCheck
from oloproof_core.results import CacheReport
from oloproof_core.store import cached_answers, executions, runs
from oloproof_core.store.database import Store
from oloproof_core.store.run import EarlyStopping, Run
from oloproof_core.vocabulary import CacheCheck, CacheMode, Completeness

_PROMPT_RESUME_S = 15 * 60  # any later, and the system may have been redeployed in between


def reuse(run: RunContext) -> CacheReport:
    """Apply the run's cache mode. Without this step, a run calls the system for every case.

    With no build version, stored answers are linked to the run here and checked later by
    `recheck`, once the rules can be decided on them.
    """
    rejudge_baseline(run)  # first, because what is checked depends on the comparison
    store, row, mode = run.store, run.row, run.stored.cache_report.mode
    if row.experiment:
        if mode is not CacheMode.REFRESH:
            cached_answers.link_for_an_experiment(store, row, run.suite.size)
        return run.stored.cache_report
    if mode is CacheMode.REFRESH:
        # Left in place, old answers would mix with new ones if this run stopped half-way.
        attempts = [each.id for each in runs.earlier_attempts(store, row)]
        cached_answers.forget(store, row.system_version, attempts)
    if not cached_answers.count(store, row):
        return run.stored.cache_report
    _keep_the_order(run)
    _keep_latencies_apart(run)
    if mode is CacheMode.TRUST:
        cached_answers.link(store, row, run.suite.size)
    else:
        _link_to_verify(run)
    run.budget.save()
    return run.stored.cache_report


def needs_every_case(run: Run) -> bool:
    """Whether a rule bears no failure, or compares a quantile. No sample can check either."""
    quantiles = {spec.id for spec in run.specs.values() if spec.statistic == "quantile"}
    return any(
        (rule.max_failures == 0 and not rule.scope) or (rule.compares and rule.metric in quantiles)
        for rule in run.policy.rules
    )


def discard_stale(run: RunContext, except_from: list[str]) -> None:
    """The system has changed: drop its stored answers, but for those of some runs."""
    cached_answers.forget(run.store, run.row.system_version, [run.id, *except_from])
    run.unlink(range(run.suite.size), except_from)
    run.report_cache(system_changed=True)
    # The change may be a fix for the very cases that the old order showed first.
    run.reorder(secrets.randbits(31))


def drop_unchecked(run: RunContext) -> None:
    """Take reused answers out of a run that ends before checking them. They stay cached."""
    if run.reuse_needs_check:
        run.unlink(range(run.suite.size), run.trusted_run_ids)
        run.reuse_needs_check = False


def _keep_latencies_apart(run: RunContext) -> None:
    """A metric must never read a latency that was taken while the concurrency moved."""
    if had_varying_load(run.stored):
        return
    is_steady = _steadiness_of_sources(run.stored)
    if all(is_steady.values()):
        return
    if reads_times(run.stored.specs.values()):
        steady = [run_id for run_id in is_steady if is_steady[run_id]]
        cached_answers.forget(run.store, run.row.system_version, steady)
    else:
        run.mark_adaptive()  # it may become a baseline


def holds_unusable_latencies(run: Run) -> bool:
    """Whether `reuse` would ask cached cases again, for a metric that reads their latency."""
    return reads_times(run.specs.values()) and not all(_steadiness_of_sources(run).values())


def _steadiness_of_sources(run: Run) -> dict[str, bool]:
    """For each run that got this version's cached answers, whether its load was steady."""
    sources = cached_answers.source_runs(run.store, run.row.system_version)
    return {run_id: _had_steady_load(run.store, run_id) for run_id in sources}


def _had_steady_load(store: Store, run_id: str) -> bool:
    """If the run has been pruned, those that reused its answers have taken over its mark."""
    holders = [run_id] if runs.exists(store, run_id) else cached_answers.reusers(store, run_id)
    return any(not had_varying_load(Run.load(store, each)) for each in holders)


def _link_to_verify(run: RunContext) -> None:
    store, row, is_build = run.store, run.row, run.project.is_build
    resumed = _resumed_runs(run)
    if not is_build and needs_every_case(run.stored):
        cached_answers.forget(store, row.system_version, [run.id, *resumed])
        run.report_cache(check=CacheCheck.EVERY_CASE)
    run.reuse_needs_check, run.trusted_run_ids = True, []
    cached_answers.link(store, row, run.suite.size)
    check = SpotCheck(run, None if is_build else resumed)
    try:
        check.ask()
    finally:
        run.store_leaks()
    if run.stopping.is_set():
        return
    if check.count:
        run.report_cache(check=CacheCheck.SPOT, verification_calls=check.count)
    if changed := check.shows_change():
        discard_stale(run, [])
    check.keep_answers(changed)
    run.reuse_needs_check, run.trusted_run_ids = not (is_build or changed), resumed


def _resumed_runs(run: RunContext) -> list[str]:
    """The partial runs that this one continues, with at most 15 minutes between any two."""
    chain, began_at = [], run.row.started_at
    for earlier in runs.of_same_system(run.store, run.row):
        if earlier.completeness == Completeness.COMPLETE:
            break
        if answered_at := executions.last_answered_at(run.store, earlier.id):
            if began_at - answered_at > _PROMPT_RESUME_S:
                break
            chain.append(earlier.id)
            began_at = earlier.started_at
    return chain


def _keep_the_order(run: RunContext) -> None:
    """Reuse the last run's order and predictions: new ones would be another chance to stop."""
    for earlier in runs.of_same_system(run.store, run.row) if run.stored.early_stopping else ():
        if earlier.early_stopping:
            if earlier.policy.get("early_stopping_seed") == run.policy.early_stopping_seed:
                plan = EarlyStopping(**earlier.early_stopping)
                run.reorder(plan.seed, plan.predictions if earlier.suite == run.row.suite else None)
            return
