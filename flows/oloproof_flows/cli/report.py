"""`oloproof report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.config.files import replace_text
lazy from oloproof_core.engine.regate import against, run_to_gate
lazy from oloproof_core.gate.result import as_decided, decide
lazy from oloproof_core.reports.html import report as html_report
lazy from oloproof_core.reports.run_views import verdict_of
lazy from oloproof_core.store.lookup import stored_run


def report(
    run: options.RunName = "latest",
    html: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    include_content: Annotated[
        bool, Flag("--include-content", help="Add inputs, answers and error messages.")
    ] = False,
    baseline: options.Baseline = None,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Decide the run again, under this policy.")
    ] = None,
) -> None:
    """Write one offline page for a run, or for its comparison with a baseline."""
    with reporting_errors():
        with ExitStack() as stack:
            stored = stack.enter_context(stored_run(run, config, experiments=policy is None))
            result, was = as_decided(stored), None
            said = verdict_of(stored.row).text if stored.row.experiment else result.release_action
            if stored.row.experiment and baseline is not None:
                stored = against(stored, baseline)
                result = decide(stored)
            elif policy is not None or baseline is not None:
                stored = stack.enter_context(run_to_gate(stored.id, config, policy, baseline))
                result, was = decide(stored), result
                said = f"decided again as {result.release_action}; it was {was.release_action}"
            with replace_text(html) as file:
                file.writelines(html_report(stored, result, include_content, was))
        print(f"Wrote {html}: {result.run_id}, {said}.")
