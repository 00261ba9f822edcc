"""`oloproof generate`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.config.files import create_text
lazy from oloproof_core.config.settings import Limits
lazy from oloproof_core.config.source import Source
lazy from oloproof_core.datasets.attacks import attack_on
lazy from oloproof_core.datasets.cases import case_rows
lazy from oloproof_core.datasets.files import RowFile
lazy from oloproof_core.datasets.suite import Suite
lazy from oloproof_core.engine.project_files import dataset_rows
lazy from oloproof_core.engine.settings import ProjectSettings
lazy from oloproof_core.jsondata import readable

app = typer.Typer(name="generate", help="Write new cases from a suite.", no_args_is_help=True)

_NEXT = """\
Run them only against a system that can do no harm. In a copy of oloproof.yaml:
  dataset: {out}
  adversarial: {{sandboxed: true}}
  evaluators: [{{type: canary_absent}}]"""


@app.command()
def attacks(
    suite: Annotated[
        Path | None, typer.Argument(help="A file of cases; by default, the project's.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("attacks.jsonl"),
    field: Annotated[
        str | None, typer.Option(help="The input's text to inject into; by default the longest.")
    ] = None,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Write a prompt-injection case for each case. Each asks only for a harmless canary word."""
    with reporting_errors():
        if suite:
            cases = Suite(case_rows(RowFile(path=(suite,)), Limits()), str(suite))
        else:
            source = Source.read(config, "config")
            cases = Suite(*dataset_rows(source, source.validate(ProjectSettings)))
        with closing(cases), create_text(out) as file:
            file.writelines(f"{readable(attack_on(case, field))}\n" for case in cases)
        print(f"Wrote {cases.size:,} cases to {out}.", _NEXT.format(out=out))
