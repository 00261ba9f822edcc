"""The `oloproof-workspace` command."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import reporting_errors, say

if TYPE_CHECKING:
    from oloproof_workspace.workspace import Options, Workspace

# In the environment and not an option, because it holds a password.
DATABASE_URL = "OLOPROOF_WORKSPACE_DATABASE_URL"

app = typer.Typer(
    help=f"Host a team's workspace. It uses SQLite unless {DATABASE_URL} names a PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[Path, typer.Option(metavar="DIR", help="Where its files are kept.")]
Email = Annotated[str, typer.Option(help="Whose it is. An account is made if there is none.")]
RoleName = Literal["owner", "admin", "member", "reviewer"]
Url = Annotated[str | None, typer.Option(help="Its address, as browsers and commands reach it.")]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", help="A private address that jobs may call. Repeatable."),
]
AtOnce = Annotated[int, typer.Option(min=0, help="How many jobs this machine runs at once.")]


@app.command()
def serve(
    data: Data,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8400,
    host: Annotated[str, typer.Option(help="Any but loopback needs --url.")] = "127.0.0.1",
    url: Url = None,
    allow_host: AllowHost = None,
    max_runtime: Annotated[
        float, typer.Option(min=1, max=86_400, help="The longest that a job may run, in seconds.")
    ] = 86_400,
    workers: AtOnce = 2,
    jobs: Annotated[bool, Flag(help="Take managed jobs.")] = True,
) -> None:
    """Serve the pages and the API, and run managed jobs."""
    with reporting_errors():
        from oloproof_core.calls.access import is_private_channel
        from oloproof_flows.server import listen

        local = f"http://{f'[{host}]' if ':' in host else host}"
        if not (url or is_private_channel(local)):
            raise ConfigError(
                "Beyond loopback, put it behind https and give that address as --url."
            )
        listener = listen(port, host)
        address = url or f"{local}:{listener.getsockname()[1]}"
        with _opened(data, address, allow_host, max_runtime if jobs else 0) as workspace:
            from oloproof_workspace.server import serve_forever

            serve_forever(workspace, listener, workers)


@app.command()
def worker(
    data: Data,
    url: Url = None,
    allow_host: AllowHost = None,
    workers: AtOnce = 2,
    follow_parent: Annotated[bool, Flag(hidden=True)] = False,
) -> None:
    """Run managed jobs. It needs the workspace's database and worker.key, and PREFECT_API_URL."""
    with _opened(data, url, allow_host) as workspace, suppress(KeyboardInterrupt):
        if not os.environ.get("PREFECT_API_URL"):
            raise ConfigError("Set PREFECT_API_URL to the Prefect server that the workspace uses.")
        from oloproof_workspace.jobs.worker import end_with_parent, work

        if follow_parent:
            end_with_parent()
        work(workspace, os.environ.get(DATABASE_URL), max(workers, 1))


@app.command()
def token(
    data: Data,
    email: Email,
    role: Annotated[RoleName, typer.Option(case_sensitive=False)] = "member",
    name: str = "token",
) -> None:
    """Print a new token for the API, and nothing else."""
    with _opened(data) as workspace:
        from oloproof_workspace.auth import team
        from oloproof_workspace.auth.accounts import Role, locked
        from oloproof_workspace.history import OPERATOR

        if not name.isprintable():
            raise ConfigError("--name takes one line of printable text.")
        with locked(workspace):
            account = team.add(workspace, OPERATOR, email, Role(role))
            if (held := Role(account.role)).rank < Role(role).rank:
                raise ConfigError(
                    f"{account.email} is {held.with_article}, so no token of theirs is more."
                )
            print(team.make_token(workspace, OPERATOR, account.email, Role(role), name))


@app.command()
def invite(
    data: Data,
    email: Email,
    role: Annotated[
        RoleName | None,
        typer.Option(
            case_sensitive=False,
            help="Without it, an account keeps its role, and a new one is a Member.",
        ),
    ] = None,
    url: Url = None,
) -> None:
    """Print a link at which someone chooses their password, or resets it."""
    with _opened(data, url) as workspace:
        from oloproof_workspace.auth import team
        from oloproof_workspace.auth.accounts import Role, checked_email, locked
        from oloproof_workspace.history import OPERATOR
        from oloproof_workspace.models import Account

        with locked(workspace):
            link = team.invite(workspace, OPERATOR, email, Role(role) if role else None)
            account = workspace.get(Account, email=checked_email(email))
        say(f"{account.email} is {Role(account.role).with_article}.")
        if account.password_hash:
            say("Using this link resets their password, and ends their sessions and tokens.")
        print(link)


@contextmanager
def _opened(
    data: Path, url: str | None = None, allowed: list[str] | None = None, max_runtime_s: float = 0
) -> Iterator[Workspace]:
    with reporting_errors():
        try:
            import_module("argon2")
        except ImportError:
            raise ConfigError("Install oloproof-flows with its `workspace` extra.") from None
        from oloproof_workspace.workspace import Workspace

        if not data.exists():
            say(f"Making a new workspace in {data}.")
        options = _options(data, url, allowed or [], max_runtime_s)
        with closing(Workspace(data, os.environ.get(DATABASE_URL), options)) as workspace:
            yield workspace


def _options(data: Path, url: str | None, allowed: list[str], max_runtime_s: float) -> Options:
    from oloproof_core.push.client import checked_url
    from oloproof_workspace.workspace import URL_FILE, Options

    for each in allowed:
        if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", each):
            raise ConfigError(f"--allow-host takes an exact HOST:PORT, not {each!r}.")
    if not url and (data / URL_FILE).exists():
        url = (data / URL_FILE).read_text()
    return Options(checked_url(url or Options.url), tuple(map(str.lower, allowed)), max_runtime_s)


def main() -> None:
    app()


if __name__ == "__main__":
    main()
