"""`oloproof runner`."""

from contextlib import closing
from typing import Annotated
lazy import secrets
lazy import socket

import typer

from oloproof_flows.cli.output import (
    reporting_errors,
)
lazy from oloproof_core.push import local_files, signing
lazy from oloproof_core.push.client import Connection

app = typer.Typer(
    name="runner", help="Let this machine sign the runs that it makes.", no_args_is_help=True
)


@app.command()
def register(
    name: Annotated[str | None, typer.Argument(help="By default, this machine's name.")] = None,
) -> None:
    """Register this machine's signing key, making one if it has none. For an Owner or Admin."""
    with reporting_errors():
        known, name = signing.runner_key(), name or socket.gethostname()
        key = known or secrets.token_bytes(32)
        with closing(Connection.signed_in()) as workspace:
            workspace.ask(
                "POST", "/api/runners", {"name": name, "public_key": signing.public_key(key)}
            )
        print(
            f"Registered {name}. The runs that it makes from now on are signed when it pushes them."
        )
        if not known:
            path = local_files.write(signing.KEY_FILE, key.hex())
            print(f"Its key is in {path}. In CI, put that text in {signing.KEY_VARIABLE}.")
