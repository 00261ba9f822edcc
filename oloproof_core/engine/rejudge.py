"""Judging a baseline's stored answers again, with the evaluators of the run that it is set beside.

The system is never called. Judges are, within the project's budget.
"""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from oloproof_core.calls.access import Access
from oloproof_core.config.source import Given, Source
from oloproof_core.engine.budget import BudgetTracker
from oloproof_core.engine.concurrency import had_varying_load
from oloproof_core.engine.context import RunContext
from oloproof_core.engine.judge import EvaluatorRunner
from oloproof_core.engine.project import Project
from oloproof_core.engine.workers import Workers
from oloproof_core.errors import ConfigError, OloproofError
from oloproof_core.metrics.comparison import Pairing
from oloproof_core.metrics.frame import Frame
from oloproof_core.results import Spending, Stop
from oloproof_core.store import executions, judgments, outcomes, rejudged, runs, spending
from oloproof_core.store.database import in_chunks
from oloproof_core.store.run import Run

_WHAT_IS_JUDGED = frozenset({"raw_inputs", "raw_outputs", "artifacts", "span_names"})


def rejudge_baseline(run: RunContext) -> None:
    """If its evaluators or metrics differ from the run's. A second call does nothing."""
    if run.stopping.is_set() or not (run.hooks.rejudges and _needs_judging(run.stored)):
        return
    try:
        copy_id = _earlier_copy(run.stored) or _judge(run.stored, run.workers, run.stopping.is_set)
    finally:
        run.budget.save()
    if copy_id:
        run.compare_on(copy_id)


def with_baseline_rejudged(run: Run, config: Given, access: Callable[[], Access] = Access) -> Run:
    """The same for a stored run, if the project's evaluators are still the ones that judged it."""
    if _needs_judging(run) and (project := _project_of(run, config, access)):
        return run.with_columns(rejudged_id=_judge_outside_a_run(run, project))
    return run


def _needs_judging(run: Run) -> bool:
    baseline = None if run.row.experiment or runs.is_imported(run.row) else run.baseline
    # A bundle may lack its answers. Judged as blanks they would all fail, and anything would pass.
    if not baseline or _WHAT_IS_JUDGED.intersection(baseline.row.withheld):
        return False
    unlike = set(run.unlike(baseline)) - _unmeasurable(run, baseline)
    return bool(unlike and Pairing(Frame(run), Frame(baseline)).covers_the_suite)


def _unmeasurable(run: Run, baseline: Run) -> set[str]:
    """Latencies that our own load may have raised would let a slower candidate pass."""
    times = {name for name, spec in run.specs.items() if spec.may_be_a_time}
    return times if had_varying_load(baseline) else set()


def _earlier_copy(run: Run) -> str | None:
    """Not if a judge failed on some of it: one bad minute must not weigh on every later run."""
    assert run.baseline_id
    if not (copy_id := rejudged.newest(run.store, run.row, run.baseline_id)):
        return None
    copy = Run.load(run.store, copy_id)
    judges = {spec.id for spec in copy.criteria if spec.model} & set(copy.rejudged_criteria)
    errors = outcomes.errors_by_cause(run.store, copy.row)
    return None if any(each.criterion in judges for each in errors) else copy_id


def _judge(run: Run, workers: Workers, is_stopped: Callable[[], bool]) -> str | None:
    """Returns the id of the baseline's copy, unless it was stopped first."""
    store, baseline = run.store, run.baseline
    assert baseline
    unchanged = {spec.id for spec in run.criteria}.difference(run.unlike(baseline))
    copy = rejudged.start(store, run.row, baseline.row, unchanged)
    left_out = _unmeasurable(run, baseline)
    copy.declared_metrics = [each for each in copy.declared_metrics if each["id"] not in left_out]
    keep, recall = partial(judgments.add, store, copy), partial(judgments.cached, store)
    runner = EvaluatorRunner(workers, keep, recall, copy.system_version)
    # The others are not compared, and today's evaluators may be unable to read them.
    paired = sorted(Pairing(Frame(run), Frame(baseline)).baseline_positions.values())
    for positions in in_chunks(paired):
        done = {tuple(row[:3]) for row in judgments.of_cases(store, copy, positions)}
        for page in executions.evidence(store, copy, positions):
            runner.judge(page, done)
            if is_stopped():
                return None
    copy.finished_at = time.time()
    runs.add(store, copy)
    return copy.id


def _project_of(run: Run, config: Given, access: Callable[[], Access]) -> Project | None:
    """Today's project, if its evaluators are those that judged the run."""
    try:
        project = Project(Source.read(config, "config"), run.row.declared_version, access)
    except ConfigError:
        assert run.baseline
        compared = {rule.metric for rule in run.policy.rules if rule.compares}
        if compared.intersection(run.unlike(run.baseline)):
            raise
        return None  # no decision depends on it
    today, then = ([s.definition() for s in each.criteria] for each in (project, run))
    return project if today == then else None


def _judge_outside_a_run(run: Run, project: Project) -> str:
    """It has a budget of its own, as a run would."""
    stops: list[Stop] = []

    def stop(why: Stop) -> None:
        stops.append(why)
        workers.halt()

    account = f"{run.id}_{time.time_ns()}"
    spending.put(run.store, account, Spending())
    budget = BudgetTracker(project, run.store, account, stop)
    with closing(Workers(project, lambda: None, budget)) as workers:
        if copy_id := _judge(run, workers, lambda: bool(stops)):
            return copy_id
    raise OloproofError(
        f"The baseline was not judged again in full. {stops[0].message} The verdicts so far are "
        "kept, so compare again to go on."
    )
