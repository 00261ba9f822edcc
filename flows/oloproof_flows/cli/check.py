"""`oloproof check`."""

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import (
    print_view,
    reporting_errors,
    reserve_stdout,
)
lazy from oloproof_core.config.overrides import parse_overrides
lazy from oloproof_core.engine.check import check_project
lazy from oloproof_core.engine.options import RunOptions


def check(
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    system_version: options.SystemVersion = None,
    settings: options.Set = None,
    allow_adversarial: options.AllowAdversarial = False,
) -> None:
    """Check the files, try one case, and say what this suite can decide."""
    with reporting_errors():
        reserve_stdout()
        asked = RunOptions(
            config=config,
            policy=policy,
            system_version=system_version,
            overrides=parse_overrides(settings or ()),
            allow_adversarial=allow_adversarial,
        )
        view, exit_code = check_project(asked)
        print_view(view)
        raise typer.Exit(exit_code)
