"""`init`: a project that works as it is."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.output import reporting_errors
from oloproof_flows.names import slug

_TEMPLATE = Path(__file__).parent.with_name("template")


def init(
    folder: Annotated[Path, typer.Argument(help="Where to put the project.")] = Path(),
) -> None:
    """Write a working project: a small system, its cases and a release policy."""
    with reporting_errors():
        name = folder.resolve().name or "project"
        files = {
            folder / path.relative_to(_TEMPLATE): path.read_text(encoding="utf-8")
            for path in sorted(_TEMPLATE.rglob("*"))
            if path.is_file() and "__pycache__" not in path.parts
        }
        if taken := [str(path) for path in files if path.exists()]:
            raise ConfigError(f"Nothing was written, because these exist: {', '.join(taken)}.")
        try:
            for path, text in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text.replace("PROJECT_NAME", slug(name)), encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"{error.filename}: cannot be written: {error.strerror}.") from None
        print(*(f"Wrote {path}" for path in files), sep="\n")
        step = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        print(f"\nNext: {step}oloproof run")
