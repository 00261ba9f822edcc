"""`run` as a Prefect flow run in this process."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import typer
lazy from prefect import flow

from oloproof_core.calls.threads import in_background
from oloproof_core.config.source import Source
from oloproof_core.errors import OloproofError, as_known_error
from oloproof_core.results import Result
from oloproof_core.vocabulary import WITHHELD
from oloproof_flows.cli import exit_now
from oloproof_flows.cli.output import Outputs, say
from oloproof_flows.server import configured_api_url, drain, embedded_server, import_flows
lazy from oloproof_core.engine.options import RunOptions, checked_files
lazy from oloproof_flows.cli.progress import showing_progress
lazy from oloproof_flows.evaluation import FLOW_OPTIONS, run_tasks
lazy from oloproof_flows.opening import flow_hooks, open_in_flow
lazy from oloproof_flows.states import failed_state, final_state
lazy from oloproof_flows.tasks import DEFAULT_OUTAGE_WAIT_S

_TO_BEGIN_S, _TO_END_S = 60, 20


@dataclass
class _FlowRun:
    """Filled in before Prefect is told, so the command has a result even if the server is gone."""

    has_begun: bool = False
    outcome: Result | OloproofError | None = None

    def result(self) -> Result:
        if isinstance(self.outcome, Result):
            return self.outcome
        raise self.outcome or OloproofError("The flow run ended before it started its run.")


def run_as_flow(
    config: str, asked: Callable[[], RunOptions], dask_address: str | None, outputs: Outputs
) -> Result:
    flow_run, embedded = _FlowRun(), not configured_api_url()
    if not embedded:
        in_background(lambda: _exit_if_prefect_hangs(flow_run, outputs))
    with _embedded_server(config, asked) if embedded else nullcontext():
        options = asked()
        try:
            state = _call_flow(options, dask_address, flow_run)
            if embedded:
                drain(state.state_details.flow_run_id, "push" if options.push else "gate")
        except Exception as error:
            # Once there is a result, it stands whatever became of the server.
            if flow_run.outcome is None:
                flow_run.outcome = _server_failure(error)
    return flow_run.result()


def _call_flow(options: RunOptions, dask_address: str | None, flow_run: _FlowRun) -> Any:
    import_flows()

    @flow(**FLOW_OPTIONS)
    def evaluate(given: dict[str, Any]) -> Any:
        # `given` is only for the UI to show.
        return _evaluate(options, dask_address, flow_run)

    # Prefect stores parameters, and an override's value may be a prompt or a secret.
    shown = options.replace(overrides=dict.fromkeys(options.overrides, WITHHELD))
    state = evaluate(shown.model_dump(mode="json", exclude_defaults=True), return_state=True)
    say(f"Prefect flow run {state.state_details.flow_run_id}: {state.name}")
    return state


def _evaluate(options: RunOptions, dask_address: str | None, flow_run: _FlowRun) -> Any:
    """Not in the flow's body, which Dask pickles with its globals: a lazy import cannot be."""
    flow_run.has_begun = True
    try:
        with open_in_flow(options, flow_hooks(options, showing_progress)) as run:
            result = run_tasks(run, DEFAULT_OUTAGE_WAIT_S, dask_address)
    except Exception as error:
        flow_run.outcome = as_known_error(error).withholding_detail(False)
        return failed_state(error, options.config)
    flow_run.outcome = result
    return final_state(result)


def _exit_if_prefect_hangs(flow_run: _FlowRun, outputs: Outputs) -> None:
    """Prefect's client retries a server that has gone for minutes on end."""
    deadline = time.monotonic() + _TO_BEGIN_S
    while flow_run.outcome is None and (flow_run.has_begun or time.monotonic() < deadline):
        time.sleep(0.5)
    if flow_run.has_begun:
        time.sleep(_TO_END_S)
    say("Prefect's server is not answering, so it may not have this flow run's end.")
    try:
        outputs.conclude(flow_run.result)
    except typer.Exit as ending:
        exit_now(ending.exit_code)


def _embedded_server(config: str, asked: Callable[[], RunOptions]) -> AbstractContextManager[str]:
    """Starting takes longest, so it comes before even the engine is imported."""

    def check() -> None:
        with checked_files(asked()):  # a mistake should not have to wait for the server
            say("Starting an embedded Prefect server…")

    return embedded_server(Source.read(config, "config").folder, check)


def _server_failure(error: Exception) -> OloproofError:
    return OloproofError(
        "Could not run the flow on the Prefect server that PREFECT_API_URL or your profile names. "
        "Start the server, or pass --no-prefect.",
        as_known_error(error).detail,
    )
