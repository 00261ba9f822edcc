"""`oloproof prefer`."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import print_json, print_view, reporting_errors, reserve_stdout
lazy from oloproof_core.engine.prefer import judge_pairs
lazy from oloproof_core.reports.preference import preference_view
lazy from oloproof_flows.cli.progress import showing_progress


def prefer(
    a: Annotated[str, typer.Argument(metavar="A", help="The run whose win rate is measured.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare it with.")],
    min_win_rate: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Gate on this bar. Without it, nothing is decided."),
    ] = None,
    max_runtime: options.MaxRuntime = None,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
) -> None:
    """Have a judge compare two runs' answers, in both orders, and give A's win rate."""
    with reporting_errors(as_json):
        reserve_stdout()
        watchers = (showing_progress,)
        found, _ = judge_pairs((a, b), config, policy, min_win_rate, max_runtime, watchers)
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print_view(preference_view(found))
        raise typer.Exit(found.exit_code)
