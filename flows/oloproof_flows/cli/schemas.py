"""`oloproof schemas`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli.init import write_files
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.engine import settings


def schemas(
    folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path("schemas"),
) -> None:
    """Write this version's JSON Schemas of oloproof.yaml and release.yaml, for your editor."""
    with reporting_errors():
        write_files({folder / name: text for name, text in settings.schemas().items()})
