"""`oloproof init`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.options import DEFAULT_CONFIG
from oloproof_flows.cli.output import reporting_errors
lazy from oloproof_core.store.lookup import POLICY_FILE, project_name
lazy from oloproof_flows.pipelines import pipeline_file
lazy from oloproof_flows.project_template import project_named_after, template_files

_AFTER_A_PIPELINE = (
    "set the variables that the top of {path} names, and commit it to the default branch.\n"
    "A regression blocks a pull request only if release.yaml has a rule on it, such as\n"
    "  - {{id: no-worse, metric: METRIC, kind: non_inferiority, margin: 0.1}}"
)


def init(
    folder: Annotated[Path, typer.Argument(help="Where to put the project.")] = Path(),
    example: Annotated[
        Literal["router", "chat", "rag", "agent", "conversation"],
        typer.Option(case_sensitive=False, help="The kind of system. Each runs without a model."),
    ] = "router",
    ci: Annotated[
        Literal["github", "gitlab"] | None,
        typer.Option(
            case_sensitive=False,
            help="Also write a pipeline that gates pull requests; in a project, only that.",
        ),
    ] = None,
) -> None:
    """Write a working project: a small system, its cases, a policy and deployments."""
    with reporting_errors():
        name, files = project_named_after(folder.resolve().name), {}
        if ci and (config := folder / DEFAULT_CONFIG).exists():
            name = project_name(config)
        elif ci and (folder / POLICY_FILE).exists():
            raise ConfigError(
                f"The pipeline runs a suite, and there is no {config}. To gate another tool's "
                "results, end your own job with `oloproof import TOOL FILE --gate`."
            )
        else:
            files = _project_files(folder, name, example)
        step = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        next_step = f"{step}oloproof run"
        if ci:
            path, text = pipeline_file(ci, folder, name)
            files[path] = text
            next_step = _AFTER_A_PIPELINE.format(path=path)
            if ci == "gitlab" and path.name != ".gitlab-ci.yml":
                next_step += f"\nName {path.name} under `include:` in your .gitlab-ci.yml."
        if taken := [str(path) for path in files if path.exists()]:
            raise ConfigError(f"Nothing was written, because these exist: {', '.join(taken)}.")
        write_files(files)
        print(f"\nNext: {next_step}")


def _project_files(folder: Path, name: str, example: str) -> dict[Path, str]:
    files = {folder / path: text for path, text in template_files(name, example).items()}
    if (theirs := folder / "prefect.yaml").exists():
        files[theirs.with_name("prefect.oloproof.yaml")] = files.pop(theirs)
    return files


def write_files(files: dict[Path, str]) -> None:
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path}")
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be written: {error.strerror}.") from None
