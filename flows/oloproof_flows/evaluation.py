"""The flows. Their docstrings become the forms in Prefect's UI."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Annotated, Any
from uuid import UUID

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, State
from pydantic import WithJsonSchema

from oloproof_core.errors import OloproofError, as_known_error
from oloproof_core.pipeline.conductor import Interrupted, Stages, conduct
from oloproof_core.results import Result
from oloproof_core.runs.stored import CONFIG_FILE, Run, project_name, run_to_gate
from oloproof_core.vocabulary import CacheMode
from oloproof_flows import observer, tasks
from oloproof_flows.lateness import is_superseded
from oloproof_flows.opening import keep_store_between_runs, open_run
from oloproof_flows.publishing import publish, publish_error, try_briefly
from oloproof_flows.states import error_state, final_state

# Plain boxes in the form, where `str | None` would be a pair of tabs.
TextOrBlank = Annotated[str | None, WithJsonSchema({"type": "string"})]
SecondsOrZero = Annotated[float | None, WithJsonSchema({"type": "number", "minimum": 0})]

_PRIVATE: dict[str, Any] = {"persist_result": False, "log_prints": False}


@flow(**_PRIVATE)
def evaluate(
    config: str = CONFIG_FILE,
    policy: TextOrBlank = "",
    system_version: TextOrBlank = "",
    cache: CacheMode = CacheMode.VERIFY,
    max_runtime_s: SecondsOrZero = 0,
    outage_wait_s: float = tasks.DEFAULT_OUTAGE_WAIT_S,
    dask_address: TextOrBlank = "",
) -> State[Any]:
    """Run a suite against a system, judge the answers and gate the release.

    Args:
        config: The project file, as a path on the worker.
        policy: The release policy; by default release.yaml beside the project file.
        system_version: The build under test, in place of the version in the project file.
        cache: verify reuses stored answers after asking a few again, trust reuses them with no
            call, and refresh executes everything.
        max_runtime_s: Stop after this many seconds, as a partial run. 0 is no limit.
        outage_wait_s: How many seconds to keep retrying a system that is down.
        dask_address: A Dask scheduler whose workers should run the shards.
    """

    def decide() -> Result:
        options = {"system_version": system_version or None, "max_runtime_s": max_runtime_s or None}
        return _evaluate(
            config, policy or None, outage_wait_s, dask_address, cache=cache, **options
        )

    return _as_state(decide, config)


@flow(**_PRIVATE)
def nightly(
    config: str = CONFIG_FILE,
    policy: TextOrBlank = "",
    max_runtime_s: SecondsOrZero = 20 * 3600,
    outage_wait_s: float = 1800,
    dask_address: TextOrBlank = "",
) -> State[Any]:
    """Measure the system afresh and gate it. A retry of this flow run resumes where it stopped.

    Args:
        config: The project file, as a path on the worker.
        policy: The release policy; by default release.yaml beside the project file.
        max_runtime_s: Stop after this many seconds, so that the next night is not held up.
        outage_wait_s: How many seconds to keep retrying a system that is down.
        dask_address: A Dask scheduler whose workers should run the shards.
    """
    if try_briefly(is_superseded):
        return Cancelled(message="Skipped: another run has measured since this one was due.")
    return evaluate.fn(
        config, policy, None, CacheMode.REFRESH, max_runtime_s, outage_wait_s, dask_address
    )


@flow(**_PRIVATE)
def regate(run: str = "latest", config: str = CONFIG_FILE, policy: TextOrBlank = "") -> State[Any]:
    """Decide a stored run under today's policy. The system is not called.

    Args:
        run: A run's id, a unique part of it, latest or latest~N.
        config: The project file, as a path on the worker.
        policy: The release policy; by default release.yaml beside the project file.
    """

    def decide() -> Result:
        keep_store_between_runs(config)
        with run_to_gate(run, config, policy or None) as stored:
            _name_after(stored)
            return tasks.gate(stored, tasks.metrics(stored))

    return _as_state(decide, config)


def _evaluate(
    config: str, policy: str | None, outage_wait_s: float, dask_address: str | None, **options: Any
) -> Result:
    retries = tasks.riding_out(outage_wait_s)
    stages = Stages(
        reuse=tasks.reuse.with_options(**retries),
        execute=tasks.execute.with_options(**retries),
        judge=tasks.judge,
        metrics=tasks.metrics,
        gate=tasks.gate,
    )
    with open_run(config, policy, **options) as run, ExitStack() as stack:
        _name_after(run)
        stack.enter_context(observer.get().watching(run))
        if dask_address:
            from oloproof_flows.cluster import on_cluster

            stages = stack.enter_context(on_cluster(dask_address, run, stages, retries))
        try:
            result = conduct(run, stages)
        except Interrupted as interrupted:
            result = interrupted.result
        if result.stop:  # so it did not go through the gate task
            publish(result.for_egress(run.egress))
    return result


def _as_state(decide: Callable[[], Result], config: str) -> State[Any]:
    """No exception leaves a flow: Prefect would store its text."""
    try:
        result = decide()
    except Exception as error:
        known = as_known_error(error).withholding_detail(False)
    else:
        observer.get().outcome = result
        return final_state(result)
    observer.get().outcome = known
    if deployment.id:
        print(known, file=sys.stderr)  # the whole of it, for the worker's own log
    project = "unknown"
    with suppress(OloproofError):
        project = project_name(config)
    publish_error(known, project)
    return error_state(known)


def _name_after(run: Run) -> None:
    name = " ".join(filter(None, [run.row.project, run.row.declared_version, run.id]))

    def rename() -> None:
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(UUID(flow_run.id), re.sub(r"[/%&<>]", "-", name))

    try_briefly(rename)
