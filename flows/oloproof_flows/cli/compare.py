"""`oloproof compare`."""

from typing import Annotated, Literal

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.gate import decide_stored_run, gated_run
from oloproof_flows.cli.output import Outputs, reserve_stdout, say
lazy from oloproof_core.engine.rejudge import with_baseline_rejudged
lazy from oloproof_core.monitoring.comparing import is_monitor_run, monitor_run_against
lazy from oloproof_core.reports.changes import Changes
lazy from oloproof_core.results import Result


def compare(
    candidate: Annotated[str, typer.Argument(help="The run under test.")],
    baseline: Annotated[str, typer.Argument(help="The run to compare it with, a bundle or auto.")],
    show: Annotated[
        Literal["worse", "better", "changed"] | None,
        typer.Option(case_sensitive=False, help="Print these cases, old answer beside new."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most cases that --show prints.")] = 20,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Compare two stored runs, and exit on the candidate's gate.

    They are compared case by case or, if they share next to no cases, unpaired.
    """
    outputs = Outputs(as_json, summary, junit)

    def decide() -> Result:
        opening = monitor_run_against if is_monitor_run(candidate, config) else gated_run
        with opening(candidate, baseline, config, policy) as run:
            if run.row.experiment:
                say("These are samples of production logs, so this decides no release.")
            elif run.baseline and run.unlike(run.baseline):
                reserve_stdout()
                run = with_baseline_rejudged(run, config)
            if show:
                outputs.changes = Changes.of(run, show, limit)
            return decide_stored_run(run, candidate, config)

    outputs.conclude(decide)
