"""`oloproof view`."""

import sys
from threading import Thread
from typing import Annotated
lazy import webbrowser

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_text, reporting_errors, say
lazy from oloproof_flows.viewer.server import Viewer


def view(
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="By default, a free one.")
    ] = 0,
    browser: Annotated[bool, Flag(help="In a terminal, open a browser.")] = True,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Browse the project's runs, sweeps and comparisons, on this machine only."""
    with reporting_errors():
        viewer = Viewer(config, port)

        def announce() -> None:
            print_text(viewer.address)
            say("Whoever has that address on this machine can read the cases. Ctrl-C stops it.")
            if browser and sys.stdout.isatty():
                # On a thread, because a browser's command may not return until it is closed.
                Thread(target=webbrowser.open, args=[viewer.launch_address], daemon=True).start()

        viewer.serve(announce)
