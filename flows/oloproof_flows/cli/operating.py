"""The commands for running unattended."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof_core.vocabulary import CacheMode
from oloproof_flows.cli import options
from oloproof_flows.cli.deciding import Outputs
from oloproof_flows.cli.output import reporting_errors, say
from oloproof_flows.names import on_demand_deployment

if TYPE_CHECKING:
    from oloproof_core.results import Result


def serve(
    config: options.Config = options.DEFAULT_CONFIG,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the local server.")] = 4200,
    cron: Annotated[str | None, typer.Option(help="When the nightly run is due.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris.")] = None,
) -> None:
    """Serve the nightly, on-demand and re-gate deployments, until Ctrl-C.

    Starts a local Prefect server with its UI, unless PREFECT_API_URL names one.
    """
    with reporting_errors(), ExitStack() as stack:
        from oloproof_core.runs.stored import project_name
        from oloproof_flows.server import project_server

        project, path = project_name(config), Path(config).absolute()
        if not os.environ.get("PREFECT_API_URL"):
            say("Starting a local Prefect server…")
            url = stack.enter_context(project_server(path.parent, port, ui=True))
            say(f"Its UI is at {url.removesuffix('/api')}. In another terminal:")
            say(f"  PREFECT_API_URL={url} oloproof trigger")

        from oloproof_flows import serving

        served = serving.deployments(path, project, cron, timezone)
        say("\n".join(f"Serving {each.flow_name}/{each.name}" for each in served))
        os.chdir(path.parent)
        serving.serve_forever(served)


def trigger(
    deployment: Annotated[
        str | None, typer.Argument(help="By default, the project's on-demand deployment.")
    ] = None,
    system_version: options.SystemVersion = None,
    cache: Annotated[CacheMode | None, options.CACHE] = None,
    max_runtime: options.MaxRuntime = None,
    baseline: options.Baseline = None,
    policy: Annotated[str | None, typer.Option(help="A policy file on the worker.")] = None,
    run: Annotated[str | None, typer.Option(help="For a re-gate: the stored run.")] = None,
    push: options.Push = False,
    timeout: Annotated[
        float | None, typer.Option(min=1, help="Cancel if there is no verdict in so many seconds.")
    ] = None,
    patience: Annotated[
        float, typer.Option(min=1, help="Seconds to bear with no worker, or with a silent one.")
    ] = 45,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Start a flow run on a worker, follow it, and exit on its gate."""

    def follow() -> "Result":
        from oloproof_core.pipeline.lifecycle import sigterm_as_interrupt
        from oloproof_core.pipeline.request import Request
        from oloproof_core.runs.stored import project_name
        from oloproof_flows import remote

        Request(
            system_version=system_version, max_runtime_s=max_runtime, baseline=baseline
        ).check_options()
        given = {
            "system_version": system_version,
            "cache": cache,
            "max_runtime_s": max_runtime,
            "baseline": baseline,
            "policy": policy,
            "run": run,
            "push": push or None,
        }
        name = deployment or on_demand_deployment(project_name(config))
        with sigterm_as_interrupt(), remote.connected() as client:
            found = remote.find_deployment(client, name)
            following = remote.Trigger(client, found, say, patience, timeout)
            return following.run({key: value for key, value in given.items() if value is not None})

    Outputs(as_json, summary, junit).conclude(follow)


def notify(
    block: Annotated[str, typer.Argument(help="A notification block: slack-webhook/releases.")],
    config: options.Config = options.DEFAULT_CONFIG,
) -> None:
    """Have Prefect send a message when a deployment's run is blocked, partial or crashed."""
    with reporting_errors():
        from oloproof_core.runs.stored import project_name
        from oloproof_flows import automations, remote

        with remote.connected() as client:
            for name in automations.install(client, project_name(config), block):
                print(f"Installed the automation {name!r}")
