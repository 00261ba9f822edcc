"""`oloproof monitor`."""

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import print_json, print_view, reporting_errors, reserve_stdout
lazy from oloproof_core.engine.hooks import local_hooks
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.monitoring.monitor import run_monitor
lazy from oloproof_core.monitoring.outcome import view_of_monitored
lazy from oloproof_flows.cli.progress import showing_progress


def monitor(
    config: options.Config = options.DEFAULT_CONFIG,
    max_runtime: options.MaxRuntime = None,
    as_json: options.AsJson = False,
) -> None:
    """Judge a random sample of the new production logs, and watch for drift.

    It runs in this process. `oloproof serve` runs it daily as a flow, which also notifies.
    """
    with reporting_errors(as_json):
        reserve_stdout()
        asked = RunOptions(config=config, max_runtime_s=max_runtime)
        found = run_monitor(asked, local_hooks(False, showing_progress))
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print_view(view_of_monitored(found))
    raise typer.Exit(found.exit_code)
