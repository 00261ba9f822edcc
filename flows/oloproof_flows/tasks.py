"""Each stage as a Prefect task. They take handles, so no case ever passes through Prefect."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import Cancelled, State

from oloproof_core.engine import cache, lifecycle, runner
from oloproof_core.engine.context import RunContext, Shard
from oloproof_core.engine.execute import execute as execute_shard
from oloproof_core.engine.judge import judge as judge_shard
from oloproof_core.errors import ConfigError, Outage
from oloproof_core.gate.result import decide
from oloproof_core.metrics.analysis import Measurement, measure
from oloproof_core.results import CacheReport, Result
from oloproof_core.store.run import Run
from oloproof_flows.caching import SystemVersion, remember
from oloproof_flows.secrets import guarded

DEFAULT_OUTAGE_WAIT_S = 15.0

_FIRST_DELAY_S, _LONGEST_DELAY_S, _MOST_RETRIES = 2, 300, 50
NOTHING_KEPT: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "log_prints": False,
}
_GIVEN_BY_GATE: WeakKeyDictionary[RunContext, list[Result]] = WeakKeyDictionary()


def retry_options(outage_s: float) -> dict[str, Any]:
    """Task options for retries whose delays double, and add up to at most `outage_s`."""
    delays: list[float] = []
    for attempt in range(_MOST_RETRIES):
        delay = min(_FIRST_DELAY_S * 2**attempt, _LONGEST_DELAY_S)
        if sum(delays) + delay > outage_s:
            break
        delays.append(delay)
    return {
        "retries": len(delays),
        "retry_delay_seconds": delays or 0,
        "retry_condition_fn": _may_heal,
    }


def _may_heal(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Outage) and state.data.may_heal


def _named_after_shard(stage: str) -> Callable[..., str]:
    """Prefect names a task run before it starts it, so a wrong argument is first met here."""

    def name(parameters: dict[str, Any]) -> str:
        if not isinstance(shard := parameters["shard"], Shard):
            raise ConfigError(
                "`execute` and `judge` take a shard, not the run: loop over `next_shards(run)`."
            )
        return f"{stage} shard {shard.number}"

    return name


@task(task_run_name="check stored answers", **NOTHING_KEPT, **retry_options(DEFAULT_OUTAGE_WAIT_S))
def reuse(run: RunContext) -> CacheReport:
    """Take in the stored answers that the run's cache mode allows.

    Args:
        run: What `open_run` gave. Without this task, it calls the system for every case.

    Returns:
        The cache mode, and what the first check of the stored answers found.
    """
    return guarded(lambda: cache.reuse(run), run.egress)


@task(
    task_run_name=_named_after_shard("execute"),
    cache_policy=SystemVersion(),
    persist_result=True,
    result_serializer="json",
    log_prints=False,
    **retry_options(DEFAULT_OUTAGE_WAIT_S),
)
def execute(shard: Shard) -> bool | State[Any]:
    """Call the system on a shard. A retry makes only the calls that are still lacking.

    Args:
        shard: One of `next_shards(run)` or `run.shards`.

    Returns:
        True. If the run stopped first, the task run ends as Cancelled.

    Raises:
        OloproofError: The system is down or refuses the credentials, after any retries.
    """
    if not guarded(lambda: execute_shard(shard), shard.run.egress):
        return Cancelled(message="The run stopped. Finished cases are kept.")
    remember(shard, execute)
    return True


@task(
    task_run_name=_named_after_shard("judge"),
    **NOTHING_KEPT,
    **retry_options(DEFAULT_OUTAGE_WAIT_S),
)
def judge(shard: Shard) -> None:
    """Give each executed case of a shard its verdicts.

    Args:
        shard: A shard whose `execute` has finished.

    Raises:
        OloproofError: A judge's model is down or refuses the credentials, after any retries.
    """
    guarded(lambda: judge_shard(shard), shard.run.egress)


@task(task_run_name="metrics", **NOTHING_KEPT)
def metrics(run: RunContext | Run) -> Measurement:
    """Compute each metric and its interval.

    Outstanding checks, such as that of reused answers, come first and may make calls.

    Args:
        run: A run whose shards have been executed and judged.

    Returns:
        What `gate` takes.
    """
    if isinstance(run, Run):
        return guarded(lambda: measure(run), run.egress)
    return guarded(lambda: runner.metrics(run), run.egress)


@task(task_run_name="gate", **NOTHING_KEPT)
def gate(run: RunContext | Run, metrics: Measurement) -> Result:
    """End the run and decide the release.

    Args:
        run: The run. If a shard was left out, it ends as PARTIAL.
        metrics: What the `metrics` task returned.

    Returns:
        The result. A blocked release does not raise; pass the result to `final_state`.
    """
    if not isinstance(metrics, Measurement):
        raise ConfigError("`gate` takes what `metrics` returns: call `gate(run, metrics(run))`.")
    if isinstance(run, Run):
        return guarded(lambda: decide(run, metrics), run.egress)
    result = guarded(lambda: lifecycle.finalize(run, metrics), run.egress).model_copy()
    _GIVEN_BY_GATE.setdefault(run, []).append(result)
    return result


@task(task_run_name="push", **NOTHING_KEPT, **retry_options(DEFAULT_OUTAGE_WAIT_S))
def push(run: RunContext) -> Result:
    """Send a gated run to the team's workspace. A retry sends only what is still lacking.

    Args:
        run: A run that `gate` has ended.

    Returns:
        Its result, with the workspace's answer in `push`. It is blocked if a pinned policy blocks.
        The result that `gate` gave is updated to match.

    Raises:
        OloproofError: The workspace is away or refuses the run, after any retries.
    """
    with run.pushing:
        try:
            return guarded(lambda: runner.push(run), run.egress)
        finally:
            # A flow that keeps the gate's result in place of this one must not ship on it.
            if run.result is not None:
                for earlier in _GIVEN_BY_GATE.get(run, ()):
                    vars(earlier).update(vars(run.result))
