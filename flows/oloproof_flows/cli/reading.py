"""The commands that read the store and call nothing."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import print_json, print_result, print_view, reporting_errors


def gate(
    run: options.RunName = "latest",
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
) -> None:
    """Decide a stored run under today's policy, and exit on the decision."""
    with reporting_errors(as_json):
        from oloproof_core.gate.stage import gate
        from oloproof_core.metrics import measure
        from oloproof_core.runs.stored import run_to_gate

        with run_to_gate(run, config, policy) as stored:
            result = gate(stored, measure(stored))
        print_result(result, as_json)
        raise typer.Exit(result.exit_code)


def runs(
    config: options.Config = options.DEFAULT_CONFIG,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """List the project's runs, newest first."""
    with reporting_errors(as_json):
        from oloproof_core.reports.history import history_view, run_document
        from oloproof_core.runs.stored import recent_runs

        documents = [run_document(row) for row in recent_runs(config, limit)]
        print_json({"runs": documents}) if as_json else print_view(history_view(documents))


def inspect(
    run: options.RunName = "latest",
    failures: Annotated[
        bool, typer.Option("--failures", help="Show the cases that failed or erred.")
    ] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Show one case in full.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most failing cases to show.")] = 20,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Show a run as it was decided, its failing cases, or one case."""
    with reporting_errors(as_json):
        from oloproof_core.reports.cases import Selection
        from oloproof_core.reports.history import as_decided
        from oloproof_core.runs.stored import stored_run

        with stored_run(run, config) as stored:
            if case is None and not failures:
                print_result(as_decided(stored), as_json)
                return
            cases = (
                Selection.failures(stored, limit) if case is None else Selection.of(stored, case)
            )
            print_json(cases.document()) if as_json else print_view(cases.view())
