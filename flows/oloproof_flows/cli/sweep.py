"""`oloproof sweep`."""

from contextlib import nullcontext
from typing import Annotated, Literal

import typer

from oloproof_core.errors import OloproofError
from oloproof_core.vocabulary import Experiment
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import print_json, print_view, reporting_errors, reserve_stdout, say
from oloproof_flows.server import configured_api_url, drain, embedded_server, import_flows
lazy from oloproof_core.config.overrides import parse_overrides
lazy from oloproof_core.config.source import Source
lazy from oloproof_core.engine.hooks import local_hooks
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.engine.sweep import run_sweep
lazy from oloproof_core.reports.leaderboard import leaderboard
lazy from oloproof_core.results import Sweep
lazy from oloproof_flows.sweeping import sweep_as_a_flow_run


def sweep(
    by: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="Rank by this; by default, the first rule's metric."),
    ] = None,
    exhaustive: Annotated[
        bool, Flag("--exhaustive", help="Run all cases, even on a variant shown worse.")
    ] = False,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    prefect: options.Prefect = None,
    settings: options.Set = None,
    cache: Annotated[
        Literal["trust", "refresh"],
        typer.Option(help="trust: reuse stored answers. refresh: ask again.", case_sensitive=False),
    ] = "trust",
    max_runtime: options.MaxRuntime = None,
    allow_adversarial: options.AllowAdversarial = False,
    as_json: options.AsJson = False,
) -> None:
    """Run each variant of the project's matrix, and rank them. It decides no release."""
    with reporting_errors(as_json):
        reserve_stdout()
        asked = RunOptions(
            config=config,
            policy=policy,
            cache=cache,
            overrides=parse_overrides(settings or ()),
            experiment=Experiment.SWEEP,
            max_runtime_s=max_runtime,
            allow_adversarial=allow_adversarial,
        )
        if configured_api_url() if prefect is None else prefect:
            found = _as_a_flow_run(asked, by, exhaustive)
        else:
            found = run_sweep(asked, local_hooks(False), by, exhaustive, say=say)
        print_json(found.model_dump(mode="json")) if as_json else print_view(leaderboard(found))
        raise typer.Exit(found.exit_code)


def _as_a_flow_run(asked: RunOptions, by: str | None, exhaustive: bool) -> Sweep:
    is_embedded, folder = not configured_api_url(), Source.read(asked.config, "config").folder
    with embedded_server(folder) if is_embedded else nullcontext():
        import_flows()
        state, outcome = sweep_as_a_flow_run(asked, by, exhaustive)
        say(f"Prefect flow run {state.state_details.flow_run_id}: {state.name}")
        if is_embedded and (flow_run_id := state.state_details.flow_run_id):
            drain(flow_run_id)
    if isinstance(outcome, OloproofError):
        raise outcome
    return outcome
