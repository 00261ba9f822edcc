"""`oloproof import promptfoo-config`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.init import write_files
from oloproof_flows.cli.output import reporting_errors
from oloproof_flows.names import project_key
lazy from oloproof_core.importers.promptfoo_config.project import convert, summary

_HEADINGS = {
    False: "Notes:",
    True: "Not carried over. No run can pass until you deal with each, and delete its rule in "
    "release.yaml:",
}


def promptfoo_config(
    file: Annotated[Path, typer.Argument(help="The config.")] = Path("promptfooconfig.yaml"),
    out: Annotated[Path, typer.Option(help="The folder to put the project in.")] = Path(),
) -> None:
    """Write a project from a promptfoo config and its tests, and list what is left out."""
    with reporting_errors():
        project = convert(file, project_key(out.resolve().name))
        files = {out / name: text for name, text in project.files.items()}
        if taken := ", ".join(str(path) for path in files if os.path.lexists(path)):
            advice = "Choose another folder with --out."
            raise ConfigError(f"Nothing was written, because these exist: {taken}. {advice}")
        try:
            write_files(files)
        except ConfigError:
            for path in filter(os.path.isfile, files):
                path.unlink()
            raise
        print(f"\nImported {project.n_cases:,} case{'s' * (project.n_cases != 1)}.")
        for blocks, heading in _HEADINGS.items():
            if lines := summary(project.findings, blocks):
                print("", heading, *(f"  {line}" for line in lines), sep="\n")
        step = "" if out == Path() else f"cd {shlex.quote(str(out))} && "
        print(f"\nNext: {step}oloproof check")
