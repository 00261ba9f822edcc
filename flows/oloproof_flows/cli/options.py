"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, BadParameter, Option

DEFAULT_CONFIG = "oloproof.yaml"

Flag = partial(Option, metavar="")  # or --help would show `<bool>`, as if it took a value

Config = Annotated[str, Option("--config", metavar="FILE", help="The project file.")]
Policy = Annotated[
    str | None,
    Option(
        "--policy",
        metavar="FILE",
        help="The release policy; by default release.yaml beside the project file.",
    ),
]
AsJson = Annotated[bool, Flag("--json", help="Print one JSON document and nothing else.")]
RunName = Annotated[
    str, Argument(metavar="RUN", help="A run's id, a unique part of it, latest or latest~N.")
]
SystemVersion = Annotated[
    str | None, Option(metavar="VERSION", help="The build under test, in place of system.version.")
]
OfVersion = Annotated[
    str | None, Option(metavar="VERSION", help="Take only a run of this system version.")
]
MaxRuntime = Annotated[
    float | None,
    Option("--max-runtime", metavar="SECONDS", help="Stop after this long, as a PARTIAL run."),
]
CACHE = Option(
    help="verify: reuse stored answers after asking some again. trust: reuse them with no call. "
    "refresh: execute everything. By default, `cache` in the project file, or verify.",
    case_sensitive=False,
)
Baseline = Annotated[
    str | None,
    Option(
        metavar="RUN",
        help="Compare with this run, or this .olo bundle. `auto` is the pinned run, or else the "
        "best allowed one.",
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="PATH=VALUE",
        help="Override a setting of the project file, as in system.chat.model=large. Repeatable.",
    ),
]
Prefect = Annotated[
    bool | None,
    Flag(
        help="Run as a Prefect flow run. That is the default when PREFECT_API_URL or your "
        "Prefect profile names a server; with none, an embedded one is started.",
        show_default=False,
    ),
]
AllowAdversarial = Annotated[
    bool, Flag("--allow-adversarial", help="Run generated attack cases on this system.")
]
Summary = Annotated[
    Literal["markdown"] | None,
    Option(case_sensitive=False, help="Print this instead, for a pull request or a job summary."),
]

Criterion = Annotated[
    str | None, typer.Argument(help="By default, the only one that needs validating.")
]
OfRun = Annotated[str, typer.Option("--run", metavar="RUN", help="The run whose answers to use.")]


def _not_an_option(path: Path | None) -> Path | None:
    if str(path).startswith("-"):
        raise BadParameter("it needs the name of a file.")
    return path


Junit = Annotated[
    Path | None,
    Option(metavar="FILE", callback=_not_an_option, help="Also write the rules as JUnit XML."),
]
Push = Annotated[bool, Flag("--push", help="Afterwards, send the run to the team's workspace.")]
Follow = Annotated[bool, Flag("--follow", help="Wait for the job, and exit on its gate.")]
