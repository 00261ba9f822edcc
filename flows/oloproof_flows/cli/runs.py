"""`oloproof runs`."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    output_width,
    print_json,
    print_view,
    reporting_errors,
)
lazy from oloproof_core.reports.listings import history_view, run_documents
lazy from oloproof_core.store.lookup import open_store, project_name, read_config


def runs(
    config: options.Config = options.DEFAULT_CONFIG,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 20,
    experiments: Annotated[bool, Flag(help="List tries and the variants of sweeps too.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """List the project's runs, newest first, with their main metrics, cost and latency."""
    with reporting_errors(as_json):
        source = read_config(config)
        project = project_name(source)
        with open_store(source) as store:
            documents = run_documents(store, project, limit, experiments=experiments)
        if as_json:
            print_json({"runs": documents})
        else:
            print_view(history_view(documents, output_width()))
