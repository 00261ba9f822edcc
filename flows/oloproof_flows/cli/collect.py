"""`oloproof collect`."""

from contextlib import closing
from typing import Annotated

import typer
lazy from aiohttp import web

from oloproof_flows.cli import options
from oloproof_flows.cli.output import (
    reporting_errors,
    say,
)
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.store.lookup import project_name
lazy from oloproof_flows import collector
lazy from oloproof_flows.server import listen


def collect(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8401,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Serve cases to the workspace's reviewers, on loopback, until Ctrl-C."""
    with reporting_errors():
        project = project_name(config)
        with closing(Connection.signed_in()) as workspace:
            about = workspace.ask("GET", "/api/me")
        listener = listen(port)
        app = collector.application(config, about["url"], about["grant_key"], say)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        say(f"Serving cases of {project} at {address}, to the reviewers of {about['url']}.")
        web.run_app(app, sock=listener, print=None, access_log=None)
