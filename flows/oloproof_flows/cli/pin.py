"""`oloproof pin`."""

from typing import Annotated

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    reporting_errors,
)
lazy from oloproof_core.gate.baseline import pin_baseline


def pin(
    run: options.RunName = "latest",
    clear: Annotated[bool, Flag("--clear", help="Unpin instead.")] = False,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Pin the baseline that nightly runs and `--baseline auto` compare with, in this store.

    A workspace has a baseline of its own, which is pinned on a run's page.
    """
    with reporting_errors():
        baseline = pin_baseline(None if clear else run, config)
        how = ", as `auto` chooses it" if clear else ", pinned"
        gated = baseline and baseline.result and baseline.result["release_action"]
        print(
            f"The baseline is {baseline.id}{how}. Its gate was {gated}."
            if baseline
            else "There is no baseline."
        )
