"""The list of commands, in the order and under the headings that `--help` shows."""

from collections.abc import Callable
from copy import copy
from typing import Annotated
lazy from importlib.metadata import version

import typer

from oloproof_flows.cli import (
    accept,
    cases,
    check,
    collect,
    compare,
    credentials,
    evaluators,
    export,
    gate,
    generate,
    importing,
    init,
    inspect,
    job,
    labels,
    login,
    logout,
    monitor,
    notify,
    pin,
    pin_policy,
    plan,
    prefer,
    project_key,
    prune,
    push,
    report,
    run,
    runner,
    runs,
    schemas,
    serve,
    sign_off,
    sweep,
    trigger,
    try_,
    view,
)
from oloproof_flows.cli.options import Flag

app = typer.Typer(
    help="Decide, on valid intervals, whether an AI system is good enough to ship.",
    epilog="Exit codes: 0 allowed, 1 FAIL, 2 usage or configuration, 3 INSUFFICIENT_EVIDENCE, "
    "4 MANUAL_REVIEW, 5 a partial run or an internal error.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

COMMANDS: dict[str, list[Callable[..., None] | typer.Typer]] = {
    "Set up a project": [init.init, check.check, schemas.schemas, generate.app, importing.app],
    "Run and decide": [run.run, gate.gate, compare.compare, plan.plan, pin.pin],
    "Improve a system": [try_.try_, sweep.sweep, prefer.prefer, cases.app],
    "Work with stored runs": [
        runs.runs,
        view.view,
        inspect.inspect,
        report.report,
        export.export,
        prune.prune,
    ],
    "Run unattended with Prefect": [serve.serve, trigger.trigger, notify.notify, monitor.monitor],
    "Share with a team's workspace": [
        login.login,
        logout.logout,
        push.push,
        pin_policy.pin_policy,
        project_key.project_key,
        accept.accept,
        sign_off.sign_off,
        collect.collect,
        job.job,
        runner.app,
        credentials.app,
    ],
    "Validate judges": [labels.app, evaluators.app],
}

for heading, commands in COMMANDS.items():
    for command in commands:
        if isinstance(command, typer.Typer):
            app.add_typer(command, rich_help_panel=heading)
        else:
            name = command.__name__.replace("_", "-").rstrip("-")
            parser = try_.FailedMayBeBare if name in ("run", "try") else None
            app.command(name, cls=parser, rich_help_panel=heading)(command)


def app_for(arguments: list[str]) -> typer.Typer:
    """Typer builds the parser of every command, so leave the others out if one is named."""
    narrowed = copy(app)
    if named := [each for each in app.registered_commands if [each.name] == arguments[:1]]:
        narrowed.registered_commands, narrowed.registered_groups = named, []
    return narrowed


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"oloproof-flows {version('oloproof-flows')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Flag("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass
