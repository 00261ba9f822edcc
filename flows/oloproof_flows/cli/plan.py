"""`oloproof plan`."""

from oloproof_flows.cli import options
from oloproof_flows.cli.gate import gated_run
from oloproof_flows.cli.output import (
    print_json,
    print_view,
    reporting_errors,
)
lazy from oloproof_core.gate.result import decide
lazy from oloproof_core.reports.advice import plan_view


def plan(
    run: options.RunName = "latest",
    baseline: options.Baseline = None,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
) -> None:
    """Say how many more cases would settle each undecided rule, and what they would cost."""
    with reporting_errors(as_json):
        with gated_run(run, baseline, config, policy) as stored:
            result = decide(stored)
            document = result.model_dump(mode="json", include={"run_id", "completeness", "plans"})
        if as_json:
            print_json(document)
        else:
            print_view(plan_view(result))
