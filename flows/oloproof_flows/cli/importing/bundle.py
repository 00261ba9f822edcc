"""`oloproof import validations`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.push.bundle import take_validations
lazy from oloproof_core.reports.wording import counted
lazy from oloproof_core.store.lookup import open_store, project_name, read_config


def validations(
    bundle: Annotated[Path, typer.Argument(metavar="FILE.olo", help="From `export --bundle`.")],
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Take the judges' validations from a bundle, so that they can gate in this store too."""
    with reporting_errors():
        source = read_config(config)
        with open_store(source) as store:
            count = take_validations(bundle, store, project_name(source))
        print(f"The store now has {counted(count, 'validation')} of the evaluators in {bundle}.")
