"""`oloproof labels`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from oloproof_flows.cli import options
from oloproof_flows.cli.output import print_view, reporting_errors
lazy from oloproof_core.gate.preference import run_to_label
lazy from oloproof_core.metrics.label_files import export_sample, import_labels
lazy from oloproof_core.metrics.labels import (
    LabelSample,
    add_labels,
    as_shown,
    choices,
    import_reviewed,
    read_label,
)
lazy from oloproof_core.push.sending import reviewed_samples
lazy from oloproof_core.reports.blocks import Toned, View
lazy from oloproof_core.store.lookup import open_store, project_name, read_config

app = typer.Typer(
    name="labels", help="Label a blind sample of a run's answers.", no_args_is_help=True
)
Size = Annotated[int, typer.Option(min=1, help="How many cases. More extends the same sample.")]


@app.command()
def export(
    criterion: options.Criterion = None,
    run: options.OfRun = "latest",
    size: Size = 100,
    out: Annotated[
        Path, typer.Option(help="The file to write: CSV, TSV, JSON, JSONL or YAML.")
    ] = Path("labels.csv"),
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Write a random sample of answers, without their verdicts, for a person to label."""
    with reporting_errors():
        with run_to_label(run, criterion, config) as stored:
            count = export_sample(sheet := LabelSample(stored, criterion), size, out)
        print(f"Wrote {count:,} answers to {out}. Working down from the top, fill in the label")
        print(f"column with {choices(sheet.spec)}. Then: oloproof labels import {out}")


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="An exported sample, with its labels.")],
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Store the labels in a file: all of them, or none if any row is wrong."""
    with reporting_errors():
        with open_store(read_config(config)) as store:
            counts = import_labels(store, project_name(config), file)
        for criterion, count in counts.items():
            print(f"Stored {count:,} labels. Next: oloproof evaluators validate {criterion}")


@app.command()
def pull(config: options.Config = options.DEFAULT_CONFIG) -> None:
    """Fetch the samples that the workspace's reviewers have finished."""
    with reporting_errors():
        samples = reviewed_samples(project_name(config))
        with open_store(read_config(config)) as store:
            print(
                "\n".join(import_reviewed(store, samples))
                or "No finished sample is of a run in this store."
            )


@app.command()
def review(
    criterion: options.Criterion = None,
    run: options.OfRun = "latest",
    size: Size = 100,
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Label the same sample in the terminal. Each label is stored as it is given."""
    with reporting_errors():
        with run_to_label(run, criterion, config) as stored, suppress(EOFError, KeyboardInterrupt):
            sheet = LabelSample(stored, criterion)
            spec = sheet.spec
            print_view(View(Toned(spec.id, "plain"), (spec.rubric or "").splitlines(), []))
            for number, item in enumerate(sheet.items(size), start=1):
                if not item.label:
                    lines = [f"{name}: {text}" for name, text in item.content.items() if text]
                    print_view(View(Toned(f"{number}. {item.case_id}", "unsure"), lines, []))
                    label = None
                    while label is None:
                        label = read_label(input(f"{choices(spec)} (Ctrl-D stops): "), spec)
                    label = as_shown(label, spec, sheet.sample, item.position)
                    add_labels(stored.store, sheet.sample, [(item.position, label, None)])
        print(f"\nNext: oloproof evaluators validate {criterion or ''}".rstrip())
