"""`oloproof import otel`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_text, reporting_errors, say
lazy from oloproof_core.importers.otel import import_otel, settings_for
lazy from oloproof_core.reports.blocks import printable


def otel(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OTLP JSON, which may be gzipped.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new .jsonl file to write.")] = Path(
        "production.jsonl"
    ),
    skip_uncaptured: Annotated[
        bool,
        Flag(
            "--skip-uncaptured", help="Leave out traces with no content. Otherwise they are errors."
        ),
    ] = False,
) -> None:
    """Turn OpenTelemetry GenAI traces into cases with recorded answers, and print the YAML."""
    with reporting_errors():
        for remark in import_otel(files, out, skip_uncaptured):
            say(printable(remark))
        say("To judge them, put this in oloproof.yaml:\n")
        print_text(settings_for(out).rstrip())
