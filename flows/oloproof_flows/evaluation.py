"""The `evaluate` flow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import State

from oloproof_core.errors import as_known_error
from oloproof_core.pipeline import lifecycle
from oloproof_core.pipeline.conductor import Interrupted, Stages, conduct
from oloproof_core.pipeline.request import Request
from oloproof_core.results import Result
from oloproof_core.runs.live import LiveRun
from oloproof_core.runs.stored import CONFIG_FILE
from oloproof_core.vocabulary import CacheMode
from oloproof_flows import observer, tasks
from oloproof_flows.artifacts import publish
from oloproof_flows.states import error_state, final_state


@contextmanager
def open_run(
    config: str = CONFIG_FILE,
    policy: str | None = None,
    *,
    system_version: str | None = None,
    cache: CacheMode | str = CacheMode.VERIFY,
    max_runtime_s: float | None = None,
) -> Iterator[LiveRun]:
    """A run for the tasks to work on. However the block ends, the run ends with it."""
    request = Request(config, policy, system_version, cache, max_runtime_s, flow_run.id)
    with lifecycle.open_run(request) as run:
        yield run


@flow(name="evaluate", persist_result=False)
def evaluate(
    config: str = CONFIG_FILE,
    policy: str | None = None,
    system_version: str | None = None,
    cache: CacheMode = CacheMode.VERIFY,
    max_runtime_s: float | None = None,
    outage_wait_s: float = tasks.DEFAULT_OUTAGE_WAIT_S,
) -> State[Any]:
    """Run a suite against a system, judge the answers and gate the release."""
    onlooker = observer.current.get(observer.Observer())
    try:
        with (
            open_run(
                config,
                policy,
                system_version=system_version,
                cache=cache,
                max_runtime_s=max_runtime_s,
            ) as run,
            onlooker.watching(run),
        ):
            onlooker.outcome = result = _conduct(run, outage_wait_s)
    except Exception as error:
        onlooker.outcome = known = as_known_error(error)
        return error_state(known)
    return final_state(result)


def _conduct(run: LiveRun, outage_wait_s: float) -> Result:
    retries = tasks.riding_out(outage_wait_s)
    stages = Stages(
        reuse=tasks.reuse.with_options(**retries),
        execute=tasks.execute.with_options(**retries),
        judge=tasks.judge,
        metrics=tasks.metrics,
        gate=tasks.gate,
    )
    try:
        result = conduct(run, stages)
    except Interrupted as interrupted:
        result = interrupted.result
    if result.stop:  # so it did not go through the gate task
        publish(result.for_egress(run.egress))
    return result
