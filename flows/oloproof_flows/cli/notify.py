"""`oloproof notify`."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.store.lookup import project_name
lazy from oloproof_flows.deployments import automations
lazy from oloproof_flows.deployments.client import connected


def notify(
    block: Annotated[str, typer.Argument(help="A notification block: slack-webhook/releases.")],
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Have Prefect send a message when a deployment's run is blocked, partial or crashed."""
    with reporting_errors(), connected() as client:
        for name in automations.install(client, project_name(config), block):
            print(f"Installed the automation {name!r}")
