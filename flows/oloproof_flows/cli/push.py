"""`oloproof push`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    print_json,
    print_text,
    reporting_errors,
    reserve_stdout,
    say,
    say_which_run,
)
lazy from oloproof_core.engine.staleness import require_current
lazy from oloproof_core.push import sending
lazy from oloproof_core.push.documents import PushDocuments
lazy from oloproof_core.reports.blocks import printable
lazy from oloproof_core.reports.notes import on_the_push
lazy from oloproof_core.store.lookup import stored_run


def push(
    run: options.RunName = "latest",
    dry_run: Annotated[
        bool, Flag("--dry-run", help="Print each request's body, and send nothing.")
    ] = False,
    gate: Annotated[bool, Flag("--gate", help="Exit on the workspace's decision.")] = False,
    system_version: options.OfVersion = None,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Send a run to the workspace, with no content but what `egress:` lists."""
    with reporting_errors(as_json):
        if dry_run and gate:
            raise ConfigError("A dry run gets no decision, so it cannot be used with --gate.")
        with stored_run(run, config, system_version) as stored:
            say_which_run(stored.row)
            if dry_run:
                with closing(PushDocuments(stored)) as sent:
                    _print_bodies(sent.bodies(), as_json)
                say(f"Nothing was sent. Withheld: {', '.join(sent.withheld) or 'nothing'}.")
                return
            pushed = sending.to_workspace(stored)
            if gate and pushed.exit_code == 0:
                reserve_stdout()
                require_current(stored, run, config, system_version)
        document = {"run_id": stored.id, **pushed.model_dump(mode="json")}
        if as_json:
            print_json(document)
        else:
            print_text(printable(on_the_push(pushed, stored.id)))
        if gate:
            raise typer.Exit(5 if pushed.exit_code is None else pushed.exit_code)


def _print_bodies(bodies: Iterator[bytes], as_json: bool) -> None:
    for number, body in enumerate(bodies):
        json_prefix = "," if number else '{"requests": ['
        print_text((json_prefix if as_json else "") + body.decode())
    if as_json:
        print_text("]}")
