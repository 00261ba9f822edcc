"""`oloproof serve`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import reporting_errors, say
lazy from oloproof_core.store.lookup import project_name
lazy from oloproof_flows.deployments.prefect_file import config_path, plan_for
lazy from oloproof_flows.deployments.serve import serve_forever
lazy from oloproof_flows.server import configured_api_url, project_server


def serve(
    config: options.Config = options.DEFAULT_CONFIG,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the local server.")] = 4200,
    cron: Annotated[str | None, typer.Option(help="When the nightly run is due.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris.")] = None,
) -> None:
    """Serve the nightly, on-demand, re-gate and monitor deployments, until Ctrl-C.

    Starts a local Prefect server with its UI, unless PREFECT_API_URL or your profile names one.
    """
    with reporting_errors(), ExitStack() as stack:
        project_name(config)  # report a bad project file before the slow server start
        path = Path(config).absolute()
        if is_local := not configured_api_url():
            say("Starting a local Prefect server…")
            # Read the schedule while the server starts, so that a mistake is reported early.
            server = project_server(
                path.parent, port, lambda: plan_for(config_path(path), cron, timezone)
            )
            url = stack.enter_context(server)
            say(f"Its UI is at {url.removesuffix('/api')}. In another terminal:")
            say(f"  PREFECT_API_URL={url} oloproof trigger")

        serve_forever(path, cron, timezone, is_local, say)
