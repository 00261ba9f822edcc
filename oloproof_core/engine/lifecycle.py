"""Opening a run, and leaving it in a true state however it ends."""

import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from oloproof_core.config.git import checkout_of
from oloproof_core.config.overrides import without_secrets
from oloproof_core.config.policy import Policy
from oloproof_core.datasets.exports import FROM_TABLE
from oloproof_core.engine.cache import drop_unchecked
from oloproof_core.engine.concurrency import adaptive_bounds
from oloproof_core.engine.context import RunContext, stop_for
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.judge import judge, rejudge_leaked_cases
from oloproof_core.engine.options import RunOptions, checked_files
from oloproof_core.engine.project import Project
from oloproof_core.engine.regate import choice_for_a_new_run, find_baseline
from oloproof_core.engine.staleness import described, files_digest
from oloproof_core.gate.result import UNFINISHED, decide
from oloproof_core.jsondata import digest
from oloproof_core.metrics.analysis import Measurement, measure
from oloproof_core.metrics.drift import with_drift
from oloproof_core.metrics.figures import figures_of
from oloproof_core.push.sending import with_receipt
from oloproof_core.reports.cases import with_rows
from oloproof_core.results import Pushed, Result, Spending, Stop
from oloproof_core.store import cached_answers, judgments, runs, spending, suites
from oloproof_core.store.locks import OPENING
from oloproof_core.store.lookup import open_store
from oloproof_core.store.run import EarlyStopping, Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import ADAPTIVE, Completeness, Experiment, RunStatus, StopReason

_LAST_JUDGING_S = 3.0


@contextmanager
def open_run(options: RunOptions, hooks: Hooks) -> Iterator[RunContext]:
    """A new run. On leaving, it has ended and has a stored result, PARTIAL if it was cut short."""
    with ExitStack() as stack:
        stack.enter_context(sigterm_as_interrupt())
        opening = stack.enter_context(ExitStack())
        with checked_files(options, hooks) as (project, policy, suite):
            store = hooks.store or stack.enter_context(open_store(project.source))
            opening.enter_context(store.locks.exclusive(OPENING))
            suites.save(store, suite)
        row = new_row(options, project, policy, suite.digest)
        del suite  # its index is large, and the store has the cases now
        stack.callback(store.locks.discard, row.id)
        stack.enter_context(store.locks.exclusive(row.id))
        stored = Run(store, row, policy, project.settings.egress, project.prices)
        if options.baseline and (baseline := find_baseline(stored, options.baseline)):
            choice = choice_for_a_new_run(options.baseline)
            stored = stored.with_columns(baseline_id=baseline.id).with_choice(choice)
        run = RunContext(stored, project, hooks, options.push)
        stack.callback(run.workers.close)
        try:
            spending.put(store, run.id, Spending())
            runs.add(store, run.row)
            cached_answers.link_leaks(store, run.row, run.suite.size)
            opening.close()
            if stored.early_stopping and stored.baseline_id:
                run.reorder(stored.early_stopping.seed)
            if options.max_runtime_s:
                stack.enter_context(_deadline(run, options.max_runtime_s))
            for watcher in hooks.watchers:
                stack.enter_context(watcher(run))
            yield run
        except BaseException as error:
            run.stop(stop_for(error))
            raise
        finally:
            if run.result is None:
                wind_down(run)
                finalize(run)


def finalize(run: RunContext, measurement: Measurement | None = None) -> Result:
    """End the run, decide it and store its result. A second call returns the same result."""
    if run.decided is not None:
        return run.decided
    run.store_prices()
    _mark_ended(run)
    measurement = measurement or measure(run.stored)
    result = with_rows(decide(run.stored, measurement), run.store)
    if run.row.nightly or run.row.experiment == Experiment.MONITOR:
        result = with_drift(result, measurement)
    runs.update(run.store, run.id, figures=figures_of(run.stored, result).model_dump(mode="json"))
    if run.policy.rules:  # with none, it would read as allowed
        runs.save_result(run.store, result)
    run.decided = run.result = result
    if run.needs_push:  # so that a push that never happens cannot read as one that allowed it
        run.result = with_receipt(run.stored, result, Pushed(error="It was interrupted."))
    if run.hooks.on_end:
        run.hooks.on_end(run.stored)
    return result


def _mark_ended(run: RunContext) -> None:
    """The store has the last word on whether a run is complete."""
    needed = run.stored.cases_needed
    if judgments.count(run.store, run.row) < needed * run.row.replicates:
        runs.mark_stopped(run.store, run.id, UNFINISHED)
    else:
        status = RunStatus.DECIDED_EARLY if needed < run.suite.size else RunStatus.DECIDED
        runs.mark_complete(run.store, run.id, status)


def wind_down(run: RunContext) -> None:
    """Let the calls in flight land, then judge what has finished, both within a time limit."""
    run.workers.end_calls()
    drop_unchecked(run)
    # Judging may be the very thing that broke. What it leaves undone counts as missing.
    with _timer(_LAST_JUDGING_S, run.workers.end_judging), suppress(Exception):
        rejudge_leaked_cases(run)
        for shard in run.shards:
            if shard.end <= run.stored.cases_needed:
                judge(shard)
    run.workers.end_judging()
    run.budget.save()


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Unless something, such as Prefect, already handles SIGTERM."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _deadline(run: RunContext, seconds: float) -> AbstractContextManager[None]:
    message = f"The run reached its time limit of {seconds:g} s."
    return _timer(seconds, lambda: run.stop(Stop(reason=StopReason.DEADLINE, message=message)))


@contextmanager
def _timer(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), action)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def new_row(options: RunOptions, project: Project, policy: Policy, suite: str) -> RunRow:
    checkout = options.checkout or checkout_of(project.source.folder)
    is_adaptive = project.system.is_live and bool(adaptive_bounds(project, options.experiment))
    traits = {FROM_TABLE: project.from_table, ADAPTIVE: is_adaptive}
    return RunRow(
        id=options.run_id or f"run_{secrets.token_hex(6)}",
        project=project.settings.project,
        started_at=time.time(),
        status=RunStatus.RUNNING,
        completeness=Completeness.PARTIAL,
        suite=suite,
        replicates=project.settings.replicates,
        system=project.settings.system.name,
        declared_version=project.declared_version,
        system_version=project.system_version,
        flow_run_id=options.flow_run_id,
        criteria=[criterion.model_dump(mode="json") for criterion in project.criteria],
        declared_metrics=[each.model_dump(mode="json") for each in project.specs if each.sources],
        slices=list(project.settings.slices),
        min_slice_support=project.settings.min_slice_support,
        pricing=[price.model_dump() for price in project.settings.pricing],
        nightly=options.nightly,
        experiment=options.experiment,
        overrides=without_secrets(project.source.overrides) or None,
        early_stopping=options.schedule or _early_stopping(policy, project, options.nightly),
        policy=policy.model_dump(mode="json"),
        config=described(project.source) | {name: True for name in traits if traits[name]},
        cache={"mode": str(options.cache_mode(project))},
        files=files_digest(project.source),
        resume_command=options.resume_command(project),
        git=checkout.model_dump() if checkout else None,
    )


def _early_stopping(policy: Policy, project: Project, nightly: bool) -> dict[str, Any] | None:
    """Each version has its own order, so that fixing the failures of one start is not enough."""
    chosen = policy.early_stopping_seed
    # Without a build version, each run may meet another system.
    is_one_system = (project.is_build or not project.system.is_live) and not nightly
    seed = secrets.randbits(31)
    if is_one_system or chosen is not None:
        seed = int(digest(chosen, project.system_version)[:7], 16)
    plan = EarlyStopping.new(seed, policy.early_stopping_batch_size)
    return plan.model_dump(exclude_defaults=True) if policy.early_stopping else None
