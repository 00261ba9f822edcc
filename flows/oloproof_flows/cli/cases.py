"""`oloproof cases`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_json, print_text, reporting_errors
lazy from oloproof_core.engine.regressions import add_from_run
lazy from oloproof_core.errors import ConfigError
lazy from oloproof_core.reports.added import in_sentences

app = typer.Typer(name="cases", help="Grow a suite from what runs found.", no_args_is_help=True)


@app.command()
def add(
    run: Annotated[
        str, typer.Option("--from", metavar="RUN", help="The run or try to take them from.")
    ] = "latest",
    failures: Annotated[
        bool, Flag("--failures", help="Take those that failed a check or had an error.")
    ] = False,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take this case. Repeatable.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default, regressions.jsonl beside the suite."),
    ] = None,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Append a run's cases to a regression file, leaving out those that you have already."""
    with reporting_errors(as_json):
        if failures == bool(case):
            raise ConfigError("Give either --failures or --case ID.")
        added = add_from_run(run, case or None, to, config)
        if as_json:
            print_json(asdict(added))
        else:
            print_text("\n".join(in_sentences(added)))
