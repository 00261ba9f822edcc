"""`oloproof accept`."""

import re
from contextlib import closing
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import (
    print_json,
    print_text,
    reporting_errors,
)
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.reports.blocks import printable
lazy from oloproof_core.store.lookup import stored_run

HostedRunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's or a job's id, or a local run as for `push`.")
]


def accept(
    run: HostedRunName,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Pin this run's suite, evaluators and metrics in the workspace. For an Owner or Admin."""
    with reporting_errors(as_json):
        run_id = hosted_id(run, config)
        with closing(Connection.signed_in()) as workspace:
            answer = workspace.ask("POST", f"/api/runs/{run_id}/accept")
        if as_json:
            print_json({"run_id": run_id, **answer["receipt"], "accepted": answer["changes"]})
            return
        changes = ", ".join(answer["changes"])
        done = f"Accepted from {run_id}: {changes}." if changes else f"{run_id} matches the pin."
        print_text(printable(f"{done} The workspace says {answer['receipt']['headline']}."))


def hosted_id(name: str, config: str) -> str:
    if whole_id := re.fullmatch(r"(?:run|job)_([0-9a-f]{12})", name):
        return f"run_{whole_id[1]}"  # it may have run on another machine
    with stored_run(name, config) as stored:
        return stored.id
