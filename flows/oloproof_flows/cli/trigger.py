"""`oloproof trigger`."""

from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_core.vocabulary import CacheMode
from oloproof_flows.cli import options
from oloproof_flows.cli.output import Outputs, say
lazy from oloproof_core.config.overrides import parse_overrides
lazy from oloproof_core.engine.lifecycle import sigterm_as_interrupt
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.results import Result
lazy from oloproof_core.store.lookup import project_name
lazy from oloproof_flows.deployments.client import Clock, RequestLimit, connected, find_deployment
lazy from oloproof_flows.deployments.trigger import Trigger, require_sendable
lazy from oloproof_flows.names import on_demand_deployments


def trigger(
    deployment: Annotated[
        str | None, typer.Argument(help="By default, the project's on-demand deployment.")
    ] = None,
    system_version: options.SystemVersion = None,
    cache: Annotated[CacheMode | None, options.CACHE] = None,
    settings: options.Set = None,
    max_runtime: options.MaxRuntime = None,
    baseline: options.Baseline = None,
    policy: Annotated[str | None, typer.Option(help="A policy file on the worker.")] = None,
    run: Annotated[str | None, typer.Option(help="For a re-gate: the stored run.")] = None,
    push: options.Push = False,
    timeout: Annotated[
        float | None, typer.Option(min=1, help="Cancel if there is no verdict in so many seconds.")
    ] = None,
    patience: Annotated[
        float, typer.Option(min=1, help="Seconds to wait for an absent or silent worker.")
    ] = 45,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The project file to run, of which the worker needs the same copy. "
            "By default oloproof.yaml, or the named deployment's own.",
        ),
    ] = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Start a flow run on a worker, follow it, and exit on its gate."""

    def follow() -> Result:
        overrides = parse_overrides(settings or ())
        # Refuses a wrong option here, and not later on the worker.
        RunOptions(
            system_version=system_version,
            max_runtime_s=max_runtime,
            baseline=baseline,
            overrides=overrides,
        )
        given = {
            "system_version": system_version,
            "cache": cache,
            "max_runtime_s": max_runtime,
            "baseline": baseline,
            "policy": policy,
            "run": run,
            "push": push or None,
            "overrides": overrides or None,
        }
        parameters = {key: value for key, value in given.items() if value is not None}
        if "" in (deployment, config):  # an unset shell variable must not select the default
            raise ConfigError("The deployment and --config should not be empty.")
        if deployment:
            asked, names = config, [deployment]
        else:
            asked = config or options.DEFAULT_CONFIG
            names = on_demand_deployments(project_name(asked))
        require_sendable(overrides, asked)
        clock = Clock()
        with sigterm_as_interrupt(), connected(RequestLimit(clock)) as client:
            found = find_deployment(client, *names)
            return Trigger(client, found, say, patience, timeout, clock).run(parameters, asked)

    Outputs(as_json, summary, junit).conclude(follow)
