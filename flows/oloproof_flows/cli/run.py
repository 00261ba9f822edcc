"""`oloproof run`."""

from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_core.vocabulary import CacheMode
from oloproof_flows.cli import options
from oloproof_flows.cli.job import run_in_cloud
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    Outputs,
    print_json,
    print_view,
    reporting_errors,
    reserve_stdout,
)
from oloproof_flows.server import configured_api_url
lazy from oloproof_core.config.overrides import parse_overrides
lazy from oloproof_core.engine.estimate import quote_run
lazy from oloproof_core.engine.hooks import local_hooks
lazy from oloproof_core.engine.lifecycle import open_run
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.engine.runner import run_stages
lazy from oloproof_core.results import Result
lazy from oloproof_flows.cli.progress import showing_progress
lazy from oloproof_flows.cli.run_as_flow import run_as_flow

OnlyForTry = Annotated[str | None, typer.Option(hidden=True)]


def run(
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    prefect: options.Prefect = None,
    cache: Annotated[CacheMode | None, options.CACHE] = None,
    system_version: options.SystemVersion = None,
    settings: options.Set = None,
    max_runtime: options.MaxRuntime = None,
    baseline: options.Baseline = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the shards on this Dask scheduler's workers."),
    ] = None,
    allow_adversarial: options.AllowAdversarial = False,
    push: options.Push = False,
    cloud: Annotated[
        bool, Flag("--cloud", help="Queue it as a job on the workspace's workers.")
    ] = False,
    follow: options.Follow = False,
    estimate: Annotated[
        bool, Flag("--estimate", help="Only quote the run, from an earlier one.")
    ] = False,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
    limit: OnlyForTry = None,
    case: OnlyForTry = None,
    where: OnlyForTry = None,
    failed: OnlyForTry = None,
) -> None:
    """Run the suite, judge the answers and gate the release."""

    def asked() -> RunOptions:
        if any(each is not None for each in (limit, case, where, failed)):
            raise ConfigError(
                "A release is decided on the whole suite. To run some of its cases, give "
                "--limit, --case, --where or --failed to `oloproof try`."
            )
        return RunOptions(
            config=config,
            policy=policy,
            system_version=system_version,
            cache=cache,
            max_runtime_s=max_runtime,
            baseline=baseline,
            push=push,
            allow_adversarial=allow_adversarial,
            overrides=parse_overrides(settings or ()),
        )

    with reporting_errors(as_json):
        if follow and not cloud:
            raise ConfigError("--follow goes with --cloud.")
        reserve_stdout()
        if estimate:
            quote = quote_run(asked())
            print_json(quote.model_dump(mode="json")) if as_json else print_view(quote.view())
            return
    outputs = Outputs(as_json, summary, junit)
    if cloud:
        run_in_cloud(asked, follow, outputs)
        return

    # The options are checked in here, so that a wrong one is reported in --junit's file too.
    def decide() -> Result:
        if not (dask or (configured_api_url() if prefect is None else prefect)):
            return _run_in_process(asked())
        return run_as_flow(config, asked, dask, outputs)

    outputs.conclude(decide)


def _run_in_process(asked: RunOptions) -> Result:
    with open_run(asked, local_hooks(asked.push, showing_progress)) as run:
        return run_stages(run)
