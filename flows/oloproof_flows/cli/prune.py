"""`oloproof prune`."""

from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_json, reporting_errors
lazy from oloproof_core.engine.prune import prune as prune_runs
lazy from oloproof_core.reports.wording import counted, some_of


def prune(
    keep: Annotated[
        int,
        typer.Option(
            min=1, help="How many of the newest runs to keep, and as many tries and sweeps."
        ),
    ],
    dry_run: Annotated[bool, Flag("--dry-run", help="Remove nothing.")] = False,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Remove old runs, but nothing that a kept run, the baseline or a label rests on."""
    with reporting_errors(as_json):
        pruned = prune_runs(config, keep, dry_run)
        if as_json:
            print_json(pruned.model_dump())
            return
        count = len(pruned.removed)
        names = f": {some_of(pruned.removed, count)}" if count else ""
        verb = "Would remove" if dry_run else "Removed"
        print(f"{verb} {counted(count, 'run')}{names}.")
        if sweeps := pruned.removed_sweeps:
            print(f"{verb} {counted(len(sweeps), 'sweep')}: {some_of(sweeps, len(sweeps))}.")
        for run_id, why in pruned.spared.items():
            print(f"Kept {run_id}, because {why}.")
