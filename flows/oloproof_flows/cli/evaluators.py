"""`oloproof evaluators`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_json, print_view, reporting_errors, reserve_stdout, say
lazy from oloproof_core.config.source import Source
lazy from oloproof_core.engine.known_bad import judge_known_bad
lazy from oloproof_core.gate.preference import run_to_label, run_to_validate
lazy from oloproof_core.metrics import labels as validation
lazy from oloproof_core.metrics.labels import criterion_to_label, status
lazy from oloproof_core.reports.listings import status_view
lazy from oloproof_core.store.runs import is_imported

app = typer.Typer(
    name="evaluators", help="See and change which evaluators may gate.", no_args_is_help=True
)


@app.command("list")
def list_(
    run: options.OfRun = "latest",
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
) -> None:
    """Show whether each of a run's evaluators is validated, and so may gate."""
    with reporting_errors(as_json):
        with run_to_validate(run, None, config, policy) as stored:
            found = [status(stored, spec) for spec in stored.criteria]
        documents = {"evaluators": [each.model_dump(mode="json") for each in found]}
        if as_json:
            print_json(documents)
        else:
            print_view(status_view(stored, found))


@app.command()
def validate(
    criterion: options.Criterion = None,
    run: options.OfRun = "latest",
    known_bad: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also have it judge these answers, which should fail."),
    ] = None,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure an evaluator against the labels. Exits 3 unless it may then gate this run."""
    with reporting_errors(as_json):
        with run_to_validate(run, criterion, config, policy) as stored:
            if known_bad and is_imported(stored.row):
                raise ConfigError(
                    "An imported scorer cannot be called from here, so --known-bad cannot test "
                    "it. Import and label a run that has failures."
                )
            if known_bad:
                reserve_stdout()
                spec, source = criterion_to_label(stored, criterion), Source.read(config, "config")
                count = judge_known_bad(stored, spec, source, known_bad)
                say(f"Judged {count:,} distinct known-bad answers.")
            found = validation.validate(stored, criterion)
        view = status_view(stored, [found])
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print_view(view)
        raise typer.Exit(3 if found.reasons else 0)


@app.command()
def retire(
    criterion: str,
    undo: Annotated[bool, Flag("--undo", help="Bring it back.")] = False,
    run: options.OfRun = "latest",
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Stop this version of an evaluator from deciding: its rules go to a person."""
    with reporting_errors():
        with run_to_label(run, criterion, config) as stored:
            found = validation.retire(stored, criterion, retired=not undo)
        print_view(status_view(stored, [found]))
