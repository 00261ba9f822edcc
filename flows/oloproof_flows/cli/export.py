"""`oloproof export`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_core.vocabulary import NO_BASELINE
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.gate.result import as_decided
lazy from oloproof_core.push.bundle import write_bundle
lazy from oloproof_core.reports import cases
lazy from oloproof_core.store.lookup import stored_run
lazy from oloproof_core.store.run import Run


def export(
    run: options.RunName = "latest",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A new CSV, TSV, JSONL, JSON or YAML file; by default results.csv."
        ),
    ] = None,
    bundle: Annotated[
        Path | None,
        typer.Option(metavar="FILE.olo", help="Write this instead, for `--baseline` to take."),
    ] = None,
    unless_blocked: Annotated[
        bool,
        Flag(
            "--unless-blocked",
            help="Write no bundle if more than the lack of a baseline blocked the run.",
        ),
    ] = False,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Write each case's input, answer and verdicts to a file, or the run as a bundle."""
    with reporting_errors():
        if bundle and out:
            raise ConfigError("Give --out or --bundle, not both.")
        if unless_blocked and not bundle:
            raise ConfigError("--unless-blocked goes with --bundle.")
        with stored_run(run, config, experiments=not bundle) as stored:
            if bundle:
                print(_export_bundle(stored, bundle, unless_blocked))
                return
            out = out or Path("results.csv")
            print(f"Wrote {cases.export(stored, out):,} rows of {stored.id} to {out}.")


def _export_bundle(run: Run, path: Path, unless_blocked: bool) -> str:
    result = as_decided(run)
    blocking = (each for each in result.decisions if each.state in run.policy.block_on)
    is_blocked = bool(result.stop) or any(NO_BASELINE not in each.reasons for each in blocking)
    if is_blocked and unless_blocked:
        return f"{run.id} was blocked, so {path} is left as it was."
    left_out = ", ".join(write_bundle(run, path)) or "nothing"
    warning = " That run was blocked, so it is a low bar." * is_blocked
    return f"Wrote {run.id} to {path}.{warning} Left out, by `egress:`: {left_out}."
