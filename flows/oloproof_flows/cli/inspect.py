"""`oloproof inspect`."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    print_json,
    print_result,
    print_view,
    reporting_errors,
)
lazy from oloproof_core.gate.result import as_decided
lazy from oloproof_core.reports.cases import Selection
lazy from oloproof_core.reports.tries import as_tried, tally_view
lazy from oloproof_core.store.lookup import stored_run


def inspect(
    run: options.RunName = "latest",
    failures: Annotated[
        bool, Flag("--failures", help="Show the cases that failed or erred.")
    ] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Show one case in full.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most failing cases to show.")] = 20,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Show a run as it was decided, its failing cases, or one case."""
    with reporting_errors(as_json), stored_run(run, config, experiments=True) as stored:
        if case is None and not failures and stored.row.experiment:
            tried = as_tried(stored)
            document = tried.model_dump(mode="json", exclude={"cases"})
            print_json(document) if as_json else print_view(tally_view(tried))
            return
        if case is None and not failures:
            print_result(as_decided(stored), as_json)
            return
        cases = Selection.failures(stored, limit) if case is None else Selection.of(stored, case)
        if as_json:
            print_json(cases.document())
        else:
            print_view(cases.view())
