"""`oloproof sign-off`."""

from contextlib import closing
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.accept import HostedRunName, hosted_id
from oloproof_flows.cli.output import print_text, reporting_errors
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.reports.blocks import printable


def sign_off(
    run: HostedRunName,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it may ship all the same.")],
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Let a run that the workspace blocks ship all the same. For an Owner or Admin."""
    with reporting_errors():
        path = f"/api/runs/{hosted_id(run, config)}/sign-off"
        with closing(Connection.signed_in()) as workspace:
            print_text(printable(workspace.ask("POST", path, {"reason": reason})["confirmation"]))
